"""What offenv answers about one policy, and how that reads as JSON, as text and in a notebook."""

from collections.abc import Mapping
from dataclasses import MISSING, asdict, dataclass, field, fields
from html import escape
from typing import Any

from offenv.core import metric_text, notebook, text
from offenv.core.diagnostics import Diagnostic, Verdict
from offenv.core.errors import InputError
from offenv.core.metrics import RETURN, TERMINATION, Condition, MetricEstimate, spell_range, worst_of
from offenv.core.parameter_text import findings
from offenv.core.parameters import Contribution, FittedParameter
from offenv.core.uncertainty import Uncertainty
from offenv.core.words import counted, decimals_for, listed, suggestion

FORMAT_VERSION = 1
HEADLINES = {
    "supported": "supported",
    "weak": "weak: treat this estimate with care",
    "unsupported": "these logs cannot tell (unsupported)",
}
_TINTS = {"supported": "#2e9e5b33", "weak": "#e0a00040", "unsupported": "#d6393940"}


@dataclass(frozen=True)
class Region:
    """A box of observations and actions that the estimate leans on, and that the logs say little about."""

    ranges: dict[str, tuple[float, float]] = field(hash=False)  # by column name
    share: float  # of the uncertainty that comes from sparse logs, or of the information on the parameter
    logged_share: float  # of the logged steps
    parameter: str | None = None  # that logs from here would pin down
    effect: float | None = None  # how far its interval alone moves the return, either way

    def __str__(self) -> str:
        where = listed([f"{name} {spell_range(*ends)}" for name, ends in self.ranges.items()])
        if self.parameter is not None:
            return (
                f"{where}, to pin down {self.parameter}, which leaves the return free by ±{self.effect:.2g}"
            )
        return f"{where} ({self.share:.0%} of what is unknown, {self.logged_share:.0%} of the logs)"


@dataclass(frozen=True)
class Estimate:
    """A policy's expected return on the real system, and how far the logs support it."""

    value: float
    interval: tuple[float, float]  # for the expectation, not for single episodes
    sim_value: float
    verdict: Verdict
    reasons: tuple[str, ...]  # the messages of those `diagnostics` that bear on the answer
    method: str
    confidence: float
    logs_value: float  # the logged episodes' own mean return, under whatever controlled them
    episodes: int
    overlap: float  # the share of the policy's discounted steps that are near logged ones
    gamma: float
    horizon: int | None  # None is infinite
    seed: int
    name: str | None = None
    termination_probability: float | None = None  # these three are None unless a method runs episodes
    quantiles: dict[float, float] | None = field(default=None, hash=False)  # of single returns, by level
    lower_tail_mean: float | None = None  # of the worst tenth of episodes
    own_returns: tuple[float, ...] = ()  # of the policy's own real episodes
    log_next: tuple[Region, ...] = ()
    evidence: dict[str, Any] | None = field(default=None, hash=False, repr=False)  # what a report draws
    quick: bool = False
    device: str | None = None  # where networks train; None in a stored result that did not say
    diagnostics: tuple[Diagnostic, ...] = ()  # the most severe first; empty in a stored result without them
    parameters: dict[str, FittedParameter] = field(default_factory=dict, hash=False, repr=False)
    contributions: tuple[Contribution, ...] = field(
        default=(), repr=False
    )  # they add up to value - sim_value
    uncertainty: Uncertainty | None = field(default=None, repr=False)  # None in a stored result without it
    metrics: dict[str, MetricEstimate] = field(default_factory=dict, hash=False, repr=False)
    conditions: tuple[Condition, ...] = field(default=(), repr=False)  # column by column, low to high

    def worst_case(self, metric: str = RETURN) -> Condition | None:
        """Return the condition in which a metric is predicted to be worst, or None if there are none."""
        if metric not in (known := [RETURN, *self.metrics]):
            raise InputError(f"There is no metric {metric!r}. {suggestion(metric, known)}")
        return worst_of(self.conditions, metric)

    def to_dict(self) -> dict[str, Any]:
        """Ready for JSON; what `--json` prints."""
        return {"format_version": FORMAT_VERSION, **plain(asdict(self))}

    @classmethod
    def from_dict(cls, stored: Mapping[str, Any]) -> "Estimate":
        check_version(stored)
        required = [f.name for f in fields(cls) if f.default is MISSING and f.default_factory is MISSING]
        if missing := [name for name in required if name not in stored]:
            raise InputError(
                f"This is not an offenv estimate: it has no {missing[0]!r}. Pass what to_dict gave."
            )
        given = {f.name: stored[f.name] for f in fields(cls) if f.name in stored}
        given |= {name: tuple(given.get(name, ())) for name in ("interval", "reasons", "own_returns")}
        if given.get("quantiles") is not None:
            given["quantiles"] = {float(level): value for level, value in given["quantiles"].items()}
        given["log_next"] = tuple(
            Region(**each | {"ranges": {name: tuple(ends) for name, ends in each["ranges"].items()}})
            for each in given.get("log_next", ())
        )
        given["diagnostics"] = tuple(
            Diagnostic(**each | {key: tuple(each[key]) for key in ("episodes", "columns")})
            for each in given.get("diagnostics", ())
        )
        given["parameters"] = {
            name: FittedParameter(**each | {key: tuple(each[key]) for key in ("interval", "trades_off_with")})
            for name, each in given.get("parameters", {}).items()
        }
        given["contributions"] = tuple(
            Contribution(**each | {"parameters": tuple(each["parameters"])})
            for each in given.get("contributions", ())
        )
        if given.get("uncertainty") is not None:
            given["uncertainty"] = Uncertainty(**given["uncertainty"])
        given["metrics"] = {name: MetricEstimate.from_dict(m) for name, m in given.get("metrics", {}).items()}
        given["conditions"] = tuple(map(Condition.from_dict, given.get("conditions", ())))
        return cls(**given)

    def __str__(self) -> str:
        return describe(self)

    def _repr_html_(self) -> str:
        return _html(self)


def check_version(stored: Mapping[str, Any]) -> None:
    version = stored.get("format_version")
    if not isinstance(version, int):
        raise InputError("This is not an offenv result: it has no 'format_version'. Pass what to_dict gave.")
    if version > FORMAT_VERSION:
        raise InputError(f"This result has format_version {version}, newer than this offenv. Upgrade offenv.")


def plain(value: Any) -> Any:
    """As JSON would give it back: lists for tuples, and text for keys."""
    if isinstance(value, dict):
        return {str(key): plain(item) for key, item in value.items()}
    return [plain(item) for item in value] if isinstance(value, list | tuple) else value


def figures(estimate: Estimate, truth: float | None = None) -> text.Table:
    """Rows of a label, a number and a remark, the answer first."""
    (low, high), own = estimate.interval, estimate.own_returns
    number = f"{{:.{decimals_for(estimate.value, low, high)}f}}".format
    interval = f"{text.interval_label(estimate.confidence)} {number(low)} to {number(high)}"
    rows = [
        (
            "A guess only" if estimate.verdict == "unsupported" else "Predicted return",
            number(estimate.value),
            interval,
        )
    ]
    if truth is not None:
        rows.append(("Truth", number(truth), "which offenv did not see"))
    if own:
        rows.append(("Its real runs", number(sum(own) / len(own)), f"mean of {counted(len(own), 'episode')}"))
    rows.append(("Simulator alone", number(estimate.sim_value), ""))
    rows.append(
        ("The logs' own", number(estimate.logs_value), f"mean of {counted(estimate.episodes, 'episode')}")
    )
    return rows


def single_episodes(estimate: Estimate) -> str | None:
    """Left out when the logs cannot tell: a chance of failure must not be read off a guess."""
    quantiles, tail, chance = estimate.quantiles, estimate.lower_tail_mean, estimate.termination_probability
    if quantiles is None or tail is None or estimate.verdict == "unsupported":
        return None
    number = f"{{:.{decimals_for(*quantiles.values(), tail)}f}}".format
    ending = f" {chance:.1%} terminate." if chance else ""
    if (ends := estimate.metrics.get(TERMINATION)) is not None:
        ending = f" The chance of termination is {metric_text.cell(ends, with_doubt=False)}."
    return (
        f"Nine single episodes in ten return {number(quantiles[0.05])} to {number(quantiles[0.95])}, and the "
        f"worst tenth average {number(tail)}.{ending}"
    )


def metric_sections(estimate: Estimate) -> list[metric_text.Section]:
    """Termination alone needs no table. It and the conditions are left out when the logs cannot tell."""
    guess = estimate.verdict == "unsupported"
    metrics = {} if len(estimate.metrics) == 1 and (guess or single_episodes(estimate)) else estimate.metrics
    return metric_text.sections(metrics, () if guess else estimate.conditions, estimate.confidence)


def sources_of_error(estimate: Estimate) -> str | None:
    """Name the parts of the interval. None if the logs cannot tell, or real episodes have a say."""
    if estimate.uncertainty is None or estimate.verdict == "unsupported" or estimate.own_returns:
        return None
    return str(estimate.uncertainty) or None


def describe(estimate: Estimate, truth: float | None = None) -> str:
    rows = figures(estimate, truth)
    width = max(len(number) for _, number, _ in rows)
    numbers = [f"{label:<17}{number:>{width}}   {remark}".rstrip() for label, number, remark in rows]
    reasons = text.bullets(estimate.reasons)
    if estimate.verdict == "unsupported":
        lines = [f"These logs cannot tell. Verdict ({estimate.method}): unsupported", *reasons, "", *numbers]
    else:
        lines = [*numbers, "", f"Verdict ({estimate.method}): {HEADLINES[estimate.verdict]}", *reasons]
    if sources := sources_of_error(estimate):
        lines += ["", text.paragraph(sources)]
    if single := single_episodes(estimate):
        lines += ["", text.paragraph(single)]
    lines += [line for section in metric_sections(estimate) for line in section.lines()]
    if estimate.log_next and estimate.verdict != "supported":
        lines += ["", "Log next:", *text.bullets(map(str, estimate.log_next))]
    return "\n".join(
        [*lines, *findings(estimate.parameters, estimate.confidence, estimate.contributions).lines()]
    )


def _html(estimate: Estimate) -> str:
    verdict = escape(f"{HEADLINES[estimate.verdict]}, by {estimate.method}")
    numbers = [notebook.table_html(figures(estimate), "<><", header=False)]
    judged = [
        f'<p><b style="background:{_TINTS[estimate.verdict]};padding:.2em .5em">{verdict}</b></p>',
        notebook.list_html(estimate.reasons),
    ]
    parts = [
        *(judged + numbers if estimate.verdict == "unsupported" else numbers + judged),
        *map(notebook.paragraph_html, filter(None, [sources_of_error(estimate), single_episodes(estimate)])),
        *(section.html() for section in metric_sections(estimate)),
        findings(estimate.parameters, estimate.confidence, estimate.contributions).html(),
    ]
    if estimate.log_next:
        parts.append(
            f"<details><summary>Log next</summary>{notebook.list_html(map(str, estimate.log_next))}</details>"
        )
    return notebook.fragment(parts)
