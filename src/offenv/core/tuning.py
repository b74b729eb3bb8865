"""What `tune` answers, and how that reads as JSON, as text and in a notebook."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from typing import Any

from offenv.core import comparison, notebook, text
from offenv.core.comparison import Comparison
from offenv.core.diagnostics import Verdict
from offenv.core.errors import InputError
from offenv.core.results import FORMAT_VERSION, check_version, plain
from offenv.core.words import counted, decimals_for, listed

START, FOUND = "start", "found"  # the names in the comparison
SIDES = "<>>>"
_AT_THE_END = 0.02  # of a setting's range


@dataclass(frozen=True)
class Gain:
    """How much higher the real return is with some settings than with the starting ones."""

    value: float
    interval: tuple[float, float]
    verdict: Verdict  # the worse of the two estimates'


@dataclass(frozen=True)
class Tuning:
    """The settings to use, and the evidence for them.

    Attributes:
        settings: Those that the search found, if they are clearly better. Otherwise the starting ones.
        gain: Of `settings`. It is exactly zero if they are the starting ones.
        start: The starting settings.
        found: The search's best, whether or not they were accepted.
        found_gain: Of those.
        ranges: That were searched.
        comparison: Of "start" and "found", from the episodes that the search did not see.
        searched_episodes: The numbers of the other episodes.
        progress: The search's own score in each generation: the lowest, median and highest.
    """

    settings: dict[str, float]
    gain: Gain
    start: dict[str, float]
    found: dict[str, float]
    found_gain: Gain
    ranges: dict[str, tuple[float, float]] = field(repr=False)
    comparison: Comparison = field(repr=False)
    searched_episodes: tuple[int, ...] = field(repr=False)
    progress: tuple[tuple[float, ...], ...] = field(repr=False)

    @property
    def improved(self) -> bool:
        """Whether the settings that were found replace the starting ones."""
        return self.settings != self.start

    def to_dict(self) -> dict[str, Any]:
        gains = {"gain": asdict(self.gain), "found_gain": asdict(self.found_gain)}
        stored = plain(vars(self) | gains) | {"comparison": self.comparison.to_dict()}
        return {"format_version": FORMAT_VERSION, "improved": self.improved, **stored}

    @classmethod
    def from_dict(cls, stored: Mapping[str, Any]) -> "Tuning":
        check_version(stored)
        if "gain" not in stored:
            raise InputError("This is not an offenv tuning: it has no 'gain'. Pass what to_dict gave.")
        gain, found_gain = (
            Gain(**stored[key] | {"interval": tuple(stored[key]["interval"])})
            for key in ("gain", "found_gain")
        )
        return cls(
            *(stored["settings"], gain, stored["start"], stored["found"], found_gain),
            ranges={name: tuple(ends) for name, ends in stored["ranges"].items()},
            comparison=Comparison.from_dict(stored["comparison"]),
            searched_episodes=tuple(stored["searched_episodes"]),
            progress=tuple(map(tuple, stored["progress"])),
        )

    def __str__(self) -> str:
        said = map(text.paragraph, conclusions(self))
        return "\n".join(
            [*said, "", *text.aligned(table(self), SIDES), "", method(self), "", str(self.comparison)]
        )

    def _repr_html_(self) -> str:
        parts = [*map(notebook.paragraph_html, conclusions(self)), notebook.table_html(table(self), SIDES)]
        estimates = notebook.table_html(comparison.table(self.comparison), comparison.SIDES)
        return notebook.fragment([*parts, notebook.paragraph_html(method(self)), estimates])


def table(tuning: Tuning) -> text.Table:
    rows = [
        (name, f"{tuning.start[name]:.4g}", f"{tuning.found[name]:.4g}", f"{low:.4g} to {high:.4g}")
        for name, (low, high) in tuning.ranges.items()
    ]
    return [("Setting", "Start", "Found", "Range"), *rows]


def conclusions(tuning: Tuning) -> list[str]:
    gain, found = tuning.found_gain, tuning.comparison[FOUND]
    value, low, high = (f"{x:+.{decimals_for(*gain.interval)}f}" for x in (gain.value, *gain.interval))
    gained = f"{value} ({text.interval_label(found.confidence)} {low} to {high})"
    if found.verdict == "unsupported":
        return ["Keep the starting settings. These logs cannot tell how the settings found would do."]
    if not tuning.improved:
        kept = f"Keep the starting settings. The settings found may be no better: they gain {gained}."
        advice = "Real episodes of the starting settings may decide it. Log some, and give their `name`."
        return [kept, advice] if gain.value > 0 and not tuning.comparison[START].own_returns else [kept]
    said = [f"Use the settings found. They raise the real return by {gained}."]
    said += (
        ["The verdict is not `supported`, so read the reasons below."] if gain.verdict != "supported" else []
    )
    if ends := [name for name, limits in tuning.ranges.items() if _at_an_end(tuning.found[name], *limits)]:
        said.append(f"The search reached the end of the range of {listed(ends)}.")
    return said


def method(tuning: Tuning) -> str:
    searched, checked = len(tuning.searched_episodes), tuning.comparison[FOUND].episodes
    return (
        f"The search used {counted(searched, 'logged episode')}. These estimates use the other {checked:,}."
    )


def _at_an_end(value: float, low: float, high: float) -> bool:
    """A positive range may span decades, so there the value must also be near the end for its size."""
    size = min(high - low, 5 * value) if low > 0 else high - low
    return min(value - low, high - value) < _AT_THE_END * size
