"""A hypothesis in words: a diagnostic for each mistake, and the options of `read_logs` that undo them."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from offenv.checks.set_up.hypothesis import DEGREES, ROLES, Hypothesis, Role
from offenv.core.diagnostics import Diagnostic, Severity, worst_first
from offenv.core.spec import EnvSpec
from offenv.core.transitions import Transitions
from offenv.core.words import listed

_GEARING = 4.0  # a column that is off by less may have other gears or lengths than the simulator's
_MOST_NAMED = 6
_FIGURES = 6


def diagnostics(found: Hypothesis, logs: Transitions, spec: EnvSpec, clearest: int = 0) -> list[Diagnostic]:
    """Name each mistake. The first also says how to undo them all. The column `clearest` gains most."""
    named = worst_first(_mistakes(found, logs, spec, clearest))
    if not (options := _options(found)):
        return list(named)
    call = ", ".join(f"{option}={value!r}" for option, value in options.items())
    flags = " ".join(f"--{option.replace('_', '-')}={_as_flag(value)}" for option, value in options.items())
    what = "this" if len(named) == 1 else "this and the other mistakes"
    advice = f"To undo {what}, use read_logs(..., {call}), or the flag{'s' * (len(options) > 1)} {flags}"
    if spec.parts is not None:
        advice += " (with a Dict's parts in the simulator's order)"
    return [replace(named[0], message=f"{named[0].message} {advice}"), *named[1:]]


def delayed(logs: Transitions) -> Diagnostic:
    message = (
        f"Each step is explained by the previous row's action ({_some(logs.action_names)}). That is taken as "
        "a real delay. If the actions are only shifted by a step in the logs, give read_logs action_shift=-1."
    )
    return _mistake("delayed-actions", message, logs.action_names, "note")


def as_doubt(stretched: Diagnostic) -> Diagnostic:
    """Turn the finding that the actions are unscaled into a note."""
    message = f"A stronger motor would look the same as this, and is taken for the cause. {stretched.message}"
    return replace(stretched, message=message, severity="note")


def _mistakes(found: Hypothesis, logs: Transitions, spec: EnvSpec, clearest: int) -> Iterator[Diagnostic]:
    # Each of the simulator's columns, by the name of the logged one that holds it.
    seen = [logs.observation_names[source] for source in found.observation.order]
    taken = [logs.action_names[source] for source in found.action.order]
    yield from _arrangement(found, "observation", logs.observation_names, spec)
    yield from _observation_units(found, seen)
    yield from _arrangement(found, "action", logs.action_names, spec)
    yield from _action_units(found, taken, logs)
    if frame := found.frame:
        for columns, logged, wanted in ((frame.to_world, "body", "world"), (frame.to_body, "world", "body")):
            if names := [seen[column] for column in columns]:
                frames = f"the {logged}'s frame, where the simulator uses the {wanted}'s"
                yield _mistake("other-frame", f"{_look(names)} to be in {frames}.", names)
    if found.delay < 0:
        message = (
            f"The actions ({_some(taken)}) look shifted by a step: each step is explained by the next row's "
            "action, which belongs on the row of the observation that it was chosen from."
        )
        yield _mistake("shifted-actions", message, logs.action_names)
    if found.period != 1:
        period = (
            f", as if a step were {found.period * spec.dt:.2g} s and not {spec.dt:.3g} s" if spec.dt else ""
        )
        message = (
            f"The control period looks wrong: in one step {seen[clearest]} and the rest move "
            f"{found.period:.2g} times as far as in the simulator{period}. Log at the simulator's rate, or "
            "change its step."
        )
        yield _mistake("other-period", message, [seen[clearest]])


def _arrangement(found: Hypothesis, role: Role, names: Sequence[str], spec: EnvSpec) -> Iterator[Diagnostic]:
    conversion = found.of(role)
    if moved := [column for column, source in enumerate(conversion.order) if source != column]:
        how = "swapped" if len(moved) == 2 else "to be in another order than the simulator's"
        if role == "observation" and tuple(moved) in spec.quaternions:
            scalar_last = conversion.order[moved[0]] == moved[-1]
            logged, simulated = ("xyzw", "wxyz") if scalar_last else ("wxyz", "xyzw")
            how = f"like a quaternion as {logged}, where the simulator has {simulated}"
        yield _mistake(
            "swapped-columns", f"{_look([names[at] for at in moved])} {how}.", [names[at] for at in moved]
        )
    if flipped := [names[source] for source, scale, _ in conversion.entries if scale < 0]:
        yield _mistake("flipped-sign", f"{_look(flipped)} flipped in sign.", flipped)


def _observation_units(found: Hypothesis, names: Sequence[str]) -> Iterator[Diagnostic]:
    for factor, group in _by_factor(found.observation.scale, names).items():
        severity = "fatal" if max(factor, 1 / factor) > _GEARING else "warning"
        yield _mistake("other-units", _rescaled(group, factor), group, severity)
    if moved := [name for name, offset in zip(names, found.observation.offset, strict=True) if offset]:
        yield _mistake(
            "other-zero", f"{_look(moved)} to be measured from another zero than the simulator's.", moved
        )


def _action_units(found: Hypothesis, names: Sequence[str], logs: Transitions) -> Iterator[Diagnostic]:
    conversion, groups = found.action, _by_factor(found.action.scale, names)
    changed = [
        name
        for name, (_, scale, offset) in zip(names, conversion.entries, strict=True)
        if abs(scale) != 1 or offset
    ]
    if not changed:
        return
    logged, meant = (
        f"{each.min():.3g} to {each.max():.3g}" for each in (logs.command, conversion(logs.command))
    )
    message = (
        f"The actions ({_some(changed)}) look unscaled: they run from {logged}, and fit the logs as {meant}."
    )
    if any(conversion.offset):
        message += " The simulator takes an offset plus a multiple of what was logged."
    elif len(groups) == 1:
        message += f" {_rescaled(changed, *groups)}"
    yield _mistake("unscaled-actions", message, changed)


def _by_factor(scales: Sequence[float], names: Sequence[str]) -> dict[float, list[str]]:
    """Group the names by how many times too large their columns are."""
    groups: dict[float, list[str]] = {}
    for name, scale in zip(names, scales, strict=True):
        groups.setdefault(float(f"{1 / abs(scale):.4g}"), []).append(name)
    return {factor: group for factor, group in groups.items() if factor != 1}


def _rescaled(names: Sequence[str], factor: float) -> str:
    if math.isclose(max(factor, 1 / factor), DEGREES, rel_tol=1e-3):
        logged, simulated = ("degrees", "radians") if factor > 1 else ("radians", "degrees")
        return f"{_look(names)} to be in {logged}, where the simulator uses {simulated}."
    return f"{_look(names)} rescaled: about {factor:.4g} times the simulator's."


def _options(found: Hypothesis) -> dict[str, Any]:
    options: dict[str, Any] = {}
    for role in ROLES:
        conversion = found.of(role)
        options[f"{role}_order"] = _shortest(list(conversion.order), range(len(conversion)))
        for part, default in (("scale", 1), ("offset", 0)):
            values = [float(f"{value:.{_FIGURES}g}") for value in getattr(conversion, part)]
            values = [int(value) if value.is_integer() else value for value in values]
            options[f"{role}_{part}"] = _shortest(values, [default] * len(values))
    if frame := found.frame:
        options["orientation"] = list(frame.orientation)
        options["to_world_frame"], options["to_body_frame"] = list(frame.to_world), list(frame.to_body)
    options["action_shift"] = int(np.ceil(max(-found.delay, 0)))
    return {option: value for option, value in options.items() if value}


def _shortest(values: list[Any], defaults: Sequence[float]) -> Any:
    """Return one value for all columns, a list, or a mapping of the few that differ from their defaults."""
    changed = {column: value for column, value in enumerate(values) if value != defaults[column]}
    if 2 * len(changed) <= len(values):
        return changed
    return values[0] if len(set(values)) == 1 else values


def _as_flag(value: Any) -> str:
    if isinstance(value, dict):
        return ",".join(f"{column}:{each}" for column, each in value.items())
    return ",".join(map(str, value)) if isinstance(value, list) else str(value)


def _mistake(code: str, message: str, columns: Sequence[str], severity: Severity = "fatal") -> Diagnostic:
    return Diagnostic(code, message, severity, columns=tuple(columns))


def _look(names: Sequence[str]) -> str:
    return f"The column {names[0]} looks" if len(names) == 1 else f"The columns {_some(names)} look"


def _some(names: Sequence[str]) -> str:
    few = _MOST_NAMED // 2
    return listed(names if len(names) <= _MOST_NAMED else [*names[:few], f"{len(names) - few} more"])
