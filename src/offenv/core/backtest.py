"""How well offenv predicted logged policies from the other policies' episodes."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass
from typing import Any

from offenv.core import notebook, text
from offenv.core.errors import InputError
from offenv.core.results import FORMAT_VERSION, Estimate, check_version
from offenv.core.words import decimals_for

SIDES, SCORE_SIDES = "<>>>>><", "<>>>>"


@dataclass(frozen=True)
class Real:
    """A policy's held-out episodes."""

    value: float  # their mean return
    half_width: float  # of that mean, at the backtest's confidence
    episodes: int


@dataclass(frozen=True)
class Scores:
    mean_absolute_error: float
    rank_correlation: float | None  # Spearman's; None with under three policies, or if all are level
    regret: float  # the best real return, less that of the policy that was ranked first
    coverage: float  # the share of intervals that hold the real mean, allowing for its own noise


@dataclass(frozen=True)
class Backtest:
    estimates: dict[str, Estimate]  # each from logs without that policy's episodes
    real: dict[str, Real]
    scores: Scores
    sim_scores: Scores

    def to_dict(self) -> dict[str, Any]:
        return {
            "format_version": FORMAT_VERSION,
            "estimates": {name: each.to_dict() for name, each in self.estimates.items()},
            "real": {name: asdict(each) for name, each in self.real.items()},
            "scores": asdict(self.scores),
            "sim_scores": asdict(self.sim_scores),
        }

    @classmethod
    def from_dict(cls, stored: Mapping[str, Any]) -> "Backtest":
        check_version(stored)
        if "real" not in stored:
            raise InputError("This is not an offenv backtest: it has no 'real'. Pass what to_dict gave.")
        return cls(
            {name: Estimate.from_dict(each) for name, each in stored["estimates"].items()},
            {name: Real(**each) for name, each in stored["real"].items()},
            Scores(**stored["scores"]),
            Scores(**stored["sim_scores"]),
        )

    def __str__(self) -> str:
        return "\n".join(
            [*text.aligned(score_table(self), SCORE_SIDES), "", *text.aligned(table(self), SIDES)]
        )

    def _repr_html_(self) -> str:
        tables = (score_table(self), SCORE_SIDES), (table(self), SIDES)
        return notebook.fragment(notebook.table_html(*each) for each in tables)


def score_table(backtest: Backtest) -> text.Table:
    rows = [("", "Mean absolute error", "Rank correlation", "Regret", "Coverage")]
    for label, each in (("offenv", backtest.scores), ("Simulator alone", backtest.sim_scores)):
        correlation = "none" if each.rank_correlation is None else f"{each.rank_correlation:.3f}"
        error, regret = (_number(backtest, value) for value in (each.mean_absolute_error, each.regret))
        rows.append((label, error, correlation, regret, f"{each.coverage:.0%}"))
    return rows


def table(backtest: Backtest) -> text.Table:
    interval = text.interval_label(next(iter(backtest.estimates.values())).confidence)
    rows = [("Policy", "Episodes", "Real", "Predicted", interval, "Simulator", "Verdict")]
    for name, real in sorted(backtest.real.items(), key=lambda item: -item[1].value):
        each = backtest.estimates[name]
        numbers = (real.value, real.half_width, each.value, *each.interval, each.sim_value)
        mean, noise, value, low, high, simulated = (_number(backtest, number) for number in numbers)
        rows.append(
            (
                name,
                str(real.episodes),
                f"{mean} ± {noise}",
                value,
                f"{low} to {high}",
                simulated,
                each.verdict,
            )
        )
    return rows


def _number(backtest: Backtest, value: float) -> str:
    return f"{value:.{decimals_for(*(real.value for real in backtest.real.values()))}f}"
