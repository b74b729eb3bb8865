"""What offenv answers, and how that reads as text and JSON."""

import textwrap
from collections.abc import Iterator, Mapping
from dataclasses import asdict, dataclass, fields
from typing import Any, Literal

from offenv.core.errors import InputError
from offenv.core.words import counted, decimals_for

FORMAT_VERSION = 1
Verdict = Literal["supported", "weak", "unsupported"]

_HEADLINES = {
    "supported": "supported",
    "weak": "weak: treat this estimate with care",
    "unsupported": "unsupported: these logs cannot tell",
}
_WIDTH = 88


@dataclass(frozen=True)
class Estimate:
    """A policy's expected return on the real system, and how far the logs support it."""

    value: float
    interval: tuple[float, float]  # for the expectation, not for single episodes
    sim_value: float
    verdict: Verdict
    reasons: tuple[str, ...]
    method: str
    confidence: float
    logs_value: float  # the logged episodes' own mean return, under whatever controlled them
    episodes: int
    overlap: float  # the share of the policy's discounted steps that are near logged ones
    gamma: float
    horizon: int | None  # None is infinite
    seed: int
    name: str | None = None

    def to_dict(self) -> dict[str, Any]:
        """Ready for JSON; what `--json` prints."""
        lists = {"interval": list(self.interval), "reasons": list(self.reasons)}
        return {"format_version": FORMAT_VERSION, **asdict(self), **lists}

    @classmethod
    def from_dict(cls, stored: Mapping[str, Any]) -> "Estimate":
        version = stored.get("format_version")
        if isinstance(version, int) and version > FORMAT_VERSION:
            raise InputError(
                f"This result has format_version {version}, newer than this offenv. Upgrade offenv."
            )
        names = [field.name for field in fields(cls)]
        if missing := [name for name in ("format_version", *names) if name not in stored]:
            raise InputError(
                f"This is not an offenv estimate: it has no {missing[0]!r}. Pass what to_dict gave."
            )
        given: dict[str, Any] = {name: stored[name] for name in names}
        given.update(interval=tuple(stored["interval"]), reasons=tuple(stored["reasons"]))
        return cls(**given)

    def __str__(self) -> str:
        return describe(self)


def describe(estimate: Estimate, truth: float | None = None) -> str:
    low, high = estimate.interval
    places = decimals_for(estimate.value, low, high)
    rows = [
        (
            "Real return",
            estimate.value,
            f"{estimate.confidence * 100:.4g}% interval {low:.{places}f} to {high:.{places}f}",
        ),
        *([("Truth", truth, "which offenv did not see")] if truth is not None else []),
        ("Simulator alone", estimate.sim_value, ""),
        ("The logs' own", estimate.logs_value, f"mean of {counted(estimate.episodes, 'episode')}"),
    ]
    width = max(len(f"{value:.{places}f}") for _, value, _ in rows)
    lines = [f"{label:<17}{value:>{width}.{places}f}   {remark}".rstrip() for label, value, remark in rows]
    verdict = f"Verdict ({estimate.method}): {_HEADLINES[estimate.verdict]}"
    return "\n".join([*lines, "", verdict, *_bullets(estimate.reasons)])


class Comparison(Mapping[str, Estimate]):
    """Estimates by name, in the order given. As text, a table with the highest first."""

    def __init__(self, estimates: Mapping[str, Estimate]) -> None:
        self._estimates = dict(estimates)

    def __getitem__(self, name: str) -> Estimate:
        return self._estimates[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._estimates)

    def __len__(self) -> int:
        return len(self._estimates)

    def __repr__(self) -> str:
        return f"Comparison({self._estimates!r})"

    def to_dict(self) -> dict[str, Any]:
        return {
            "format_version": FORMAT_VERSION,
            "estimates": {name: e.to_dict() for name, e in self.items()},
        }

    def __str__(self) -> str:
        ranked = sorted(self.items(), key=lambda item: -item[1].value)
        first = ranked[0][1]
        number = f"{{:.{decimals_for(*(end for e in self.values() for end in e.interval))}f}}".format
        table = [("Policy", "Real return", f"{first.confidence * 100:.4g}% interval", "Simulator", "Verdict")]
        table += [
            (name, number(e.value), " to ".join(map(number, e.interval)), number(e.sim_value), e.verdict)
            for name, e in ranked
        ]
        widths = [max(map(len, column)) for column in zip(*table, strict=True)]
        lines = [
            "   ".join(
                f"{cell:{side}{width}}" for cell, side, width in zip(row, "<>>><", widths, strict=True)
            ).rstrip()
            for row in table
        ]
        shared = [reason for reason in first.reasons if all(reason in e.reasons for e in self.values())]
        own = [f"{name}: {reason}" for name, e in ranked for reason in e.reasons if reason not in shared]
        episodes = counted(first.episodes, "episode")
        logs = f"The logs' own return is {number(first.logs_value)}, the mean of {episodes}."
        return "\n".join([*lines, "", logs, "", f"Why ({first.method}):", *_bullets([*shared, *own])])


def _bullets(sentences: Any) -> list[str]:
    return [
        textwrap.fill(text, _WIDTH, initial_indent="  - ", subsequent_indent="    ") for text in sentences
    ]
