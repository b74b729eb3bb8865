"""A study file: the options of a command, in TOML. Its paths start from its own folder."""

import re
import tomllib
import unicodedata
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import msgspec

from offenv.cli.log_options import CONVERSIONS, READING
from offenv.cli.metric_options import split_reduction
from offenv.core.errors import InputError
from offenv.core.options import ABOUT, HINTS
from offenv.core.words import suggestion

_COLUMNS, _TEXT_OR_TABLE = str | list[str], str | dict[str, Any]
# Tables whose keys are one command's own flags.
_COMMANDS: dict[str, dict[str, Any]] = {
    "trials": {"comparison": str, "outcomes": str, "budget": int},
    "gate": {"require": str, "min": dict, "max": dict, "better_than": str},
    "tune": {"make_policy": str, "settings": dict, "generations": int},
    "train": {"steps": int, "copies": int, "penalty": float, "trained": str},
}
_PATHS = ("report", "grounded", "calibration", "comparison", "outcomes", "trained")
# The type of each key, by table. Options and [logs] come from the schemas that the flags come from.
_KINDS: dict[str, dict[str, Any]] = {
    "": HINTS
    | {"report": str, "grounded": str, "calibration": str, "allow_pickle": bool}
    | {"sim": _TEXT_OR_TABLE, "logs": _TEXT_OR_TABLE, "policies": dict, "by": _COLUMNS | dict[str, str]}
    | dict.fromkeys(_COMMANDS, dict),
    "sim": {"source": str, "options": dict},
    "logs": {"path": str}
    | {
        key.removesuffix("_column"): _COLUMNS if hint in (str | None, list[str] | None) else hint
        for key, hint in READING.items()
    }
    | dict.fromkeys(CONVERSIONS, Any),  # `read_logs` checks these
    "policies": {"source": str, "rollouts": str, "normalization": str | bool}
    | {"rescale_actions": bool, "deterministic": bool},
    "metrics": {"source": str, "reduce": str, "higher_is_better": bool},
} | _COMMANDS
_KEYWORDS = ("method", "starts", "beta", "readout", "ended_early", "reduce")
# What pasting from a web page leaves: no-break spaces and a Markdown fence. The group spares quoted text.
_PASTED = re.compile(r"""("(?:\\.|[^"\\\n])*"|'[^'\n]*')|[\xa0\u202f]|^```\w*""", re.MULTILINE)


def read_study(path: Path) -> dict[str, Any]:
    """By the names of the command's options. `policies` has each policy's own, by its name."""

    def section(value: Any, kind: str, where: str, short: str) -> dict[str, Any]:
        """Text stands for a table that has only the key `short`."""
        table = {short: value} if isinstance(value, str) else value
        return _checked(table, _KINDS[kind], f"{path}{f', [{where}]' if where else ''}")

    def beside(reference: Any) -> Any:
        if not isinstance(reference, str):
            return reference
        return str(Path.home() / reference[2:] if reference.startswith("~/") else path.parent / reference)

    def if_file(reference: Any) -> Any:
        return beside(reference) if isinstance(reference, str) and ".py:" in reference else reference

    study = section(_parse(path), "", "", "")
    sim, logs = (
        section(study.pop("sim", {}), "sim", "sim", "source"),
        section(study.pop("logs", {}), "logs", "logs", "path"),
    )
    source = sim.get("source", "")
    study["sim"] = beside(source) if source.lower().endswith(".xml") else if_file(source) or None
    study["sim_options"] = {key: if_file(value) for key, value in sim.get("options", {}).items()}
    study["logs"] = beside(logs.pop("path", None))
    for table in _COMMANDS:
        study |= section(study.pop(table, {}), table, table, "")
    study |= {key: beside(study.get(key)) for key in _PATHS}
    study |= {"policy_column" if key == "policy" else key: if_file(value) for key, value in logs.items()}
    study |= {"minimum": study.pop("min", None), "maximum": study.pop("max", None)}
    study["make_policy"], by = if_file(study.get("make_policy")), study.get("by")
    study["by"] = (
        {k: if_file(v) for k, v in by.items()}
        if isinstance(by, dict)
        else [by]
        if isinstance(by, str)
        else by
    )
    for name, value in (study.get("metrics") or {}).items():
        metric = section(value, "metrics", f"metrics.{name}", "source")
        if "source" not in metric:
            raise InputError(f"{path}, [metrics.{name}] has no source. Name its function, as file.py:name.")
        prefix, source = split_reduction(metric["source"])
        study["metrics"][name] = prefix | metric | {"source": if_file(source)}
    policies = {}
    for name, value in study.pop("policies", {}).items():
        policy = section(value, "policies", f"policies.{name}", "source")
        if "source" not in policy:
            raise InputError(f"{path}, [policies.{name}] has no source. Name its file, or file.py:name.")
        if policy.get("normalization") == "none":  # as the flag spells it
            policy["normalization"] = False
        is_module = ":" in policy["source"] and ".py:" not in policy["source"]
        policies[name] = {
            key: each if key == "source" and is_module else beside(each) for key, each in policy.items()
        }
    return {key: value for key, value in study.items() if value is not None} | {"policies": policies}


def _parse(path: Path) -> dict[str, Any]:
    try:
        text = path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. Check the path.") from None
    except UnicodeDecodeError as error:
        raise InputError(f"{path} is not in UTF-8, as TOML must be: {error}. Save it as UTF-8.") from None
    try:
        return tomllib.loads(_PASTED.sub(lambda found: found[1] or " ", text))
    except tomllib.TOMLDecodeError as error:
        number = re.search(r"at line (\d+)", str(error))
        line = text.split("\n")[int(number[1]) - 1][:200] if number else ""
        advice = "Put a Windows path in single quotes." if "\\" in line else "Correct it there."
        raise InputError(f"{path} is not TOML: {error}{line and f', in {line!a}'}. {advice}") from None


def _checked(table: Any, kinds: Mapping[str, Any], where: str) -> dict[str, Any]:
    """Gives the table with each value in its own type, so that a number may be in quotes."""
    if not isinstance(table, dict):
        raise InputError(f"{where} should be text or a table, not {table!r}.")
    checked = {}
    for key, value in table.items():
        if key not in kinds:
            homes = [home for home, keys in _KINDS.items() if key in keys]
            place = homes and (
                f"It belongs under [{homes[0]}]." if homes[0] else "It belongs above the first table."
            )
            raise InputError(f"{where}: there is no key {key!r}. {place or suggestion(key, list(kinds))}")
        if key in _KEYWORDS and isinstance(value, str):
            value = unicodedata.normalize("NFKC", value).lower().strip(" .")
        try:
            checked[key] = msgspec.convert(value, kinds[key], strict=False)
        except msgspec.ValidationError as error:
            problem = f"should be {ABOUT[key]['wanted']}" if key in ABOUT else f"has the wrong type. {error}"
            raise InputError(f"{where}: {key} is {value!r}, and {problem}.") from None
    return checked
