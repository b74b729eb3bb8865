"""An interval and a verdict for each metric, from the rollouts and the checks that the return has had."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

from scipy.special import betaincinv, stdtrit

from offenv.core.arrays import Array
from offenv.core.diagnostics import Diagnostic, verdict_of, worst_first
from offenv.core.metrics import RETURN, MetricEstimate
from offenv.core.results import Estimate
from offenv.core.words import counted
from offenv.rollouts.metrics import StepMetric, metric_scale
from offenv.rollouts.run import Rollouts, member_spread
from offenv.trust.evaluation import Evaluation
from offenv.trust.interval import about_the_width
from offenv.trust.own import combine, own_metrics

# These findings concern the return alone. All others bear on every metric.
_OF_THE_RETURN = ("wide-interval", "large-reward-error", "large-bias-correction", "split-ensemble")


@dataclass(frozen=True, eq=False)
class ModelledMetric:
    """A metric in the model: its episodes, and how far the model itself may be off."""

    metric: StepMetric
    episodes: Array
    simulated: Array  # the episodes of the uncorrected simulator
    error: float  # a standard error
    degrees_of_freedom: float
    logged_episodes: float  # how many whole ones the logged steps amount to
    inherited: tuple[Diagnostic, ...]
    own: tuple[Diagnostic, ...] = ()

    def estimate(self, confidence: float) -> MetricEstimate:
        value, sim_value = float(self.episodes.mean()), float(self.simulated.mean())
        found, scale = list(self.own), metric_scale(self.metric, self.episodes, self.simulated)
        if verdict_of(self.inherited) != "unsupported":
            low, high = self._interval(0.9)  # the verdict does not depend on the confidence asked for
            found += about_the_width((high - low) / 2, scale, abs(value - sim_value), "this metric")
        return MetricEstimate(
            value,
            self._interval(confidence),
            sim_value,
            verdict_of([*self.inherited, *found]),
            tuple(each.message for each in worst_first(found)),
            self.metric.reduce,
            self.metric.higher_is_better,
        )

    def _interval(self, confidence: float) -> tuple[float, float]:
        value, n = float(self.episodes.mean()), len(self.episodes)
        quantile = float(stdtrit(self.degrees_of_freedom, (1 + confidence) / 2))
        if self.metric.reduce != "ever":
            reach = quantile * math.hypot(self.error, self.episodes.std(ddof=1) / math.sqrt(n))
            return value - reach, value + reach
        low, high = clopper_pearson(self.episodes, confidence)
        # One episode in N + 1 meets something rarer than any of N logged ones did, which no model holds.
        unseen, model = 1 / (self.logged_episodes + 1), quantile * self.error
        return (
            max(value - math.hypot(value - low, model, unseen * value), 0.0),
            min(value + math.hypot(high - value, model, unseen * (1 - value)), 1.0),
        )


def clopper_pearson(events: Array, confidence: float) -> tuple[float, float]:
    """Return the exact interval for the probability of an event, from whether each trial had it."""
    n, k, tail = len(events), int(events.sum()), (1 - confidence) / 2
    low = float(betaincinv(k, n - k + 1, tail)) if k else 0.0
    return low, float(betaincinv(k + 1, n - k, 1 - tail)) if k < n else 1.0


def modelled_metrics(evaluation: Evaluation, model: Estimate) -> dict[str, ModelledMetric]:
    """Gather each metric's errors. `model` is the return's estimate, before real episodes join it."""
    problem, raw, simulated = evaluation.problem, evaluation.raw, evaluation.simulated
    assert model.uncertainty is not None
    inherited = tuple(each for each in model.diagnostics if each.code not in _OF_THE_RETURN)
    logged, found = max(len(problem.logs) / problem.objective.steps, problem.logs.episodes / 2), {}
    for name, metric in problem.metrics.items():
        rollouts, plain = evaluation.behind_the_value, simulated.metrics[name]
        episodes, own = rollouts.metrics[name], tuple(_about_the_metric(evaluation, metric))
        scale = metric_scale(metric, episodes, plain)
        parts = (
            model.uncertainty.parts
            if name == RETURN
            else _parts(evaluation, name, scale, model.uncertainty.scale)
        )
        if name != RETURN and ("doubt" in model.uncertainty.parts or verdict_of(own) == "unsupported"):
            parts["doubt"] = max(scale / 2, abs(episodes.mean() - plain.mean()))
        # A backtest of returns is reason to widen a metric's interval, but not to narrow it.
        error = math.hypot(*(each for part, each in parts.items() if part != "rollouts"))
        error *= max(model.uncertainty.calibration, 1.0)
        found[name] = ModelledMetric(
            metric, episodes, plain, error, raw.degrees_of_freedom, logged, inherited, own
        )
    return found


def estimate_metrics(
    evaluation: Evaluation, modelled: dict[str, ModelledMetric], confidence: float
) -> dict[str, MetricEstimate]:
    """Estimate every metric but the return, and join the policy's own real episodes to each."""
    found = {name: each.estimate(confidence) for name, each in modelled.items() if name != RETURN}
    for name, real in own_metrics(evaluation).items():
        if name != RETURN:
            found[name] = _with_own_episodes(found[name], modelled[name].episodes, real, confidence)
    return found


def _parts(evaluation: Evaluation, name: str, scale: float, return_scale: float) -> dict[str, float]:
    raw, rollouts = evaluation.raw, evaluation.behind_the_value
    parts = dict(raw.metric_errors.get(name, {}))
    if "resampling" in parts:  # the main rollouts are many more, and show what is rare
        parts["resampling"] = max(
            parts["resampling"], member_spread(rollouts.metrics[name], rollouts.members)
        )
    if raw.uses_logs and raw.rollouts is not None:
        parts["extrapolation"] = evaluation.extrapolation.error(raw, name, scale)
    if evaluation.problem.metrics[name].reads_state and (plain := _without_learning(evaluation)) is not None:
        # The hidden state has missed a correction that may be as large, for its size, as the return's.
        own, of_return = (abs(rollouts.mean_of(each)[0] - plain.mean_of(each)[0]) for each in (name, RETURN))
        parts["hidden_state"] = max(own, scale * min(of_return / (return_scale or math.inf), 1))
    return parts


def _without_learning(evaluation: Evaluation) -> Rollouts | None:
    """Return the rollouts without the learnt terms in the dynamics, or None if there are none."""
    raw = evaluation.raw
    plain = evaluation.simulated if raw.without_learning is None else raw.without_learning()
    return None if plain is evaluation.behind_the_value else plain


def _about_the_metric(evaluation: Evaluation, metric: StepMetric) -> Iterator[Diagnostic]:
    objective = evaluation.problem.objective
    if evaluation.raw.rollouts is None:
        message = (
            f"The method {evaluation.method!r} corrects only the return, so this is the simulator's own "
            "value. The method 'grounded' corrects every metric, and needs a simulator that can sync."
        )
        yield Diagnostic("metric-not-corrected", message, "fatal")
    if metric.reduce != "sum" and objective.steps != objective.horizon:
        message = (
            f"It covers the first {objective.steps:,} steps only, after which the discount leaves nothing of "
            "a return. Give gamma=1 and a horizon to cover whole episodes."
        )
        yield Diagnostic("metric-cut-short", message)
    if metric.reads_state and _without_learning(evaluation) is not None:
        message = (
            "It reads state that is not logged. The learnt correction moves only what is observed, and the "
            "rest of the state follows only through the simulator."
        )
        yield Diagnostic("metric-not-logged", message)
    elif metric.reads_state:
        message = "It reads state that is not logged, so no log has checked it directly."
        yield Diagnostic("metric-not-logged", message, "note")


def _with_own_episodes(
    model: MetricEstimate, modelled: Array, real: Array, confidence: float
) -> MetricEstimate:
    reach = max(abs(end - model.value) for end in model.interval)
    both, mean = combine(real, modelled, model.value, reach, confidence), float(real.mean())
    value, interval = both.value, (both.value - both.half_width, both.value + both.half_width)
    contradicts, alone = both.contradicts, both.rests_on_them
    if model.reduce == "ever":
        low, high = clopper_pearson(real, confidence)
        contradicts = not low <= model.value <= high
        alone = contradicts or high - low < model.interval[1] - model.interval[0]
        value, interval = (mean, (low, high)) if alone else (model.value, model.interval)
    said = f"The policy's own {counted(len(real), 'real episode')} give {model.spell(mean)}"
    if contradicts:
        said += f", which contradicts the model's {model.spell(model.value)}. The estimate is theirs alone"
    verdict = model.verdict
    if contradicts or alone:
        verdict = "unsupported" if len(real) == 1 else "weak" if verdict == "unsupported" else verdict
        verdict = "weak" if contradicts and verdict == "supported" else verdict
    return replace(
        model, value=value, interval=interval, verdict=verdict, reasons=(f"{said}.", *model.reasons)
    )
