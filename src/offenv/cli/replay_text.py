"""A logged stretch beside its replays, as sparklines."""

import sys
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from offenv.core import text

_BARS, _WIDTH = "▁▂▃▄▅▆▇█", 17
_HEADINGS = {"logged": "Real", "simulated": "Simulator", "grounded": "Corrected"}


def replay_lines(evidence: Mapping[str, Any] | None) -> list[str]:
    """Give nothing unless the simulator was corrected, and only the errors if the terminal has no bars."""
    replay = (evidence or {}).get("replay")
    if not replay or "grounded" not in replay["columns"][0]["traces"]:
        return []
    kinds = _HEADINGS if _can_print(_BARS) else {}
    rows = [("Replayed", *kinds.values(), "RMS error")]
    for each in replay["columns"]:
        drawn = (_sparkline(each["traces"][kind], each["traces"]) for kind in kinds)
        rows.append((each["column"], *drawn, "{simulated:.2g} -> {grounded:.2g}".format(**each["errors"])))
    first, steps = replay["first_step"], len(replay["columns"][0]["traces"]["logged"]) - 1
    note = f"Episode {replay['episode']}, steps {first} to {first + steps}, replayed in open loop."
    return ["", *text.aligned(rows, "<" * len(rows[0])), note]


def _sparkline(values: Sequence[float], traces: Mapping[str, Sequence[float]]) -> str:
    """A column's traces share one scale, which a replay that diverges does not stretch far."""
    real, every = np.array(traces["logged"]), np.concatenate([*traces.values()])
    room = np.ptp(real) / 2 or np.inf
    low, high = max(every.min(), real.min() - room), min(every.max(), real.max() + room)
    steps = np.linspace(0, len(real) - 1, min(_WIDTH, len(real))).round().astype(int)
    heights = (np.array(values)[steps[steps < len(values)]] - low) / (high - low or 1)
    return "".join(_BARS[level] for level in np.clip(heights * len(_BARS), 0, len(_BARS) - 1).astype(int))


def _can_print(characters: str) -> bool:
    try:
        characters.encode(sys.stdout.encoding or "ascii")
    except UnicodeEncodeError:
        return False
    return True
