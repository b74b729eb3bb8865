"""Metrics besides the return: how a user defines one, and what offenv answers about it."""

from collections.abc import Callable, Mapping
from dataclasses import KW_ONLY, dataclass, field
from typing import Any, Literal, get_args

from offenv.core.diagnostics import Verdict
from offenv.core.errors import InputError
from offenv.core.words import decimals_for

Reduction = Literal["sum", "mean", "max", "min", "last", "ever"]
REDUCTIONS: tuple[str, ...] = get_args(Reduction)
RETURN, TERMINATION = "return", "termination"


@dataclass(frozen=True)
class Metric:
    """A number for each step, and how an episode's steps become one number.

    Args:
        function: `function(obs, action, next_obs)` of a batch of steps, with one value for each. If it has a
            fourth argument called `state`, it also gets the simulator's own state after the step.
        reduce: "sum" is discounted like the reward. "mean", "max", "min" and "last" are not. "ever" is
            whether any step's value is true, so its expectation is a probability.
        higher_is_better: Decides which condition is named the worst. By default a metric is a cost.
    """

    function: Callable[..., Any]
    reduce: Reduction = "sum"
    _: KW_ONLY
    higher_is_better: bool = False

    def __post_init__(self) -> None:
        if not callable(self.function):
            raise InputError(
                f"A metric is {self.function!r}. Give a function(obs, action, next_obs) of a batch of steps."
            )
        if self.reduce not in REDUCTIONS:
            raise InputError(f"A metric's reduce is {self.reduce!r}. Give one of {', '.join(REDUCTIONS)}.")


@dataclass(frozen=True)
class MetricEstimate:
    """A metric's expectation on the real system. The first five fields are as an `Estimate`'s."""

    value: float
    interval: tuple[float, float]
    sim_value: float
    verdict: Verdict
    reasons: tuple[str, ...] = ()  # those that the estimate of the return does not give already
    reduce: Reduction = "sum"
    higher_is_better: bool = False

    @classmethod
    def from_dict(cls, stored: Mapping[str, Any]) -> "MetricEstimate":
        given: dict[str, Any] = {**stored, **{key: tuple(stored[key]) for key in ("interval", "reasons")}}
        return cls(**given)

    def spell(self, number: float) -> str:
        """Write a value of this metric, to the precision of its interval."""
        if self.reduce == "ever":
            return f"{number:.1%}"
        return f"{number:.{decimals_for(self.value, *self.interval)}f}"


@dataclass(frozen=True)
class Condition:
    """The episodes that start within a range of one column, such as a command, and how they turn out."""

    column: str
    range: tuple[float, float]
    share: float  # of the policy's episodes
    logged_episodes: int  # that start in the range
    metrics: dict[str, MetricEstimate] = field(hash=False)  # "return" first

    @classmethod
    def from_dict(cls, stored: Mapping[str, Any]) -> "Condition":
        metrics = {name: MetricEstimate.from_dict(each) for name, each in stored["metrics"].items()}
        given: dict[str, Any] = {**stored, "range": tuple(stored["range"]), "metrics": metrics}
        return cls(**given)

    def __str__(self) -> str:
        return f"{self.column} {spell_range(*self.range)}"


def spell_range(low: float, high: float) -> str:
    places = max(decimals_for(high - low) - 2, 0)
    return f"at {low:.6g}" if low == high else f"from {low:.{places}f} to {high:.{places}f}"


def worst_of(conditions: tuple[Condition, ...], metric: str) -> Condition | None:
    """Return the condition in which the metric is predicted to be worst."""

    def goodness(condition: Condition) -> float:
        each = condition.metrics[metric]
        return each.value if each.higher_is_better else -each.value

    return min(conditions, key=goodness, default=None)
