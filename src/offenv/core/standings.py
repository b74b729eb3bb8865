"""Real episodes' outcomes, where they leave one policy, and how that reads in a table."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Literal, NamedTuple

from offenv.core.words import decimals_for

Risk = Literal["likely", "possible", "unlikely", "unknown"]
Formatter = Callable[[float], str]


class Outcome(NamedTuple):
    """One real episode."""

    policy: str
    value: float  # its return
    terminated: bool | None = None  # None if nobody said


class Batch(NamedTuple):
    """The outcomes of one update."""

    outcomes: tuple[Outcome, ...]
    file: str | None = None  # the name of the table that held them


@dataclass(frozen=True)
class Standing:
    """One policy's real expected return, from the comparison and every policy's trials."""

    value: float
    interval: tuple[float, float]
    probability_best: float
    returns: tuple[float, ...]  # of its own trials
    real_interval: tuple[float, float] | None  # a confidence sequence from those alone; None if too few
    termination_probability: float | None  # of its next episode; None if the risk is unknown
    risk: Risk  # that its next episode terminates
    judged: bool  # False if the comparison cannot tell, and it has had no trial: `value` is then a guess


def formatter(standings: Iterable[Standing]) -> Formatter:
    return f"{{:.{decimals_for(*(end for each in standings for end in each.interval))}f}}".format


def percent(chance: float) -> str:
    """Never as a certainty, which no number of trials gives."""
    return ">99%" if chance > 0.99 else "<1%" if chance < 0.01 else f"{chance:.0%}"


def prediction(standing: Standing, number: Formatter) -> tuple[str, str, str]:
    value = number(standing.value) if standing.judged else "cannot tell"
    return value, " to ".join(map(number, standing.interval)), percent(standing.probability_best)


def real_episodes(standing: Standing, number: Formatter) -> tuple[str, str, str]:
    if not (count := len(standing.returns)):
        return "0", "", ""
    alone = " to ".join(map(number, standing.real_interval)) if standing.real_interval else "too few"
    return str(count), number(sum(standing.returns) / count), alone


def risk_label(standing: Standing) -> str:
    chance = standing.termination_probability
    return standing.risk if chance is None else f"{standing.risk} ({percent(chance)})"
