"""What `offenv inspect` prints."""

import glob
import json
import shlex
from collections.abc import Mapping
from typing import Any

from offenv.core import text
from offenv.core.words import counted

_MOST_NAMES = 200


def describe_inspection(found: Mapping[str, Any]) -> str:
    lines = _what_was_read(found) if found["episodes"] else [f"{found['path']} gives no episodes yet."]
    if found["problems"]:
        lines += ["", "Problems:", *text.bullets(found["problems"])]
    if faults := [_printable(each["message"]) for each in found["diagnostics"]]:
        lines += ["", "Faults, and what an evaluation does about them:", *text.bullets(faults)]
    if not found["episodes"]:
        rows = [("Column", "Least", "Most", "Hz")] + [
            (
                _printable(each["name"]),
                *("" if each[key] is None else f"{each[key]:.4g}" for key in ("least", "most", "rate")),
            )
            for each in found["available"][:_MOST_NAMES]
        ]
        lines += ["", *text.aligned(rows, "<>>>")]
        if len(found["available"]) > _MOST_NAMES:
            lines.append("...")
        for each in found["available"]:
            if "holds" in each:
                lines.append(_printable(f"{each['name']} holds {', '.join(each['holds'][:_MOST_NAMES])}"))
    if suggested := found["suggested"]:
        used = ", and used above" if found["episodes"] else ""
        lines += [
            "",
            f"A mapping, guessed from the names{used}. Check it, and put the columns in the simulator's "
            "order:",
        ]
        flags = [
            f"--{'policy-column' if key == 'policy' else key.replace('_', '-')} "
            + shlex.quote(
                _printable(",".join(map(_as_pattern, value)) if isinstance(value, list) else str(value))
            )
            for key, value in suggested.items()
        ]
        lines += ["", f"  {' '.join(flags)}", "", "Or in a study file:", "", "  [logs]"]
        lines += [
            f"  {key} = {json.dumps(value, ensure_ascii=False)}"
            for key, value in {"path": found["path"], **suggested}.items()
        ]
    return "\n".join(lines)


def _what_was_read(found: Mapping[str, Any]) -> list[str]:
    def spread(values: Mapping[str, float]) -> str:
        return "{least:.6g} to {most:.6g}, median {median:.6g}".format(**values)

    facts = [
        ("Episodes", f"{found['episodes']:,}, of which {found['terminated']:,} terminated"),
        ("Lengths", f"{spread(found['lengths'])}; {counted(found['steps'], 'step')} in all"),
        ("Rate", f"{found['rate']:.4g} Hz" if found["rate"] else "unknown: there is no time column"),
        ("Returns", spread(found["returns"]) if found["returns"] else "none: there are no rewards"),
        ("Policies", ", ".join(map(_printable, found["policies"][:_MOST_NAMES])) or "not named"),
    ]
    columns = [("Column", "Role", "Least", "Most")] + [
        (_printable(each["name"]), each["role"], f"{each['least']:.4g}", f"{each['most']:.4g}")
        for each in found["columns"]
    ]
    return [*text.aligned(facts, "<<"), "", *text.aligned(columns, "<<>>")]


def _as_pattern(name: str) -> str:
    """A comma would split the name in two, so a glob stands for it."""
    return glob.escape(name).replace(",", "?") if "," in name else name


def _printable(name: str) -> str:
    """A name from a file must not reach the terminal as an escape sequence."""
    return name if name.isprintable() else repr(name)
