"""Metrics and conditions as tables and sentences."""

from collections.abc import Mapping
from typing import NamedTuple

from offenv.core import notebook, text
from offenv.core.metrics import RETURN, TERMINATION, Condition, MetricEstimate, worst_of


class Section(NamedTuple):
    title: str
    table: text.Table
    sides: str
    sentences: list[str]

    def lines(self) -> list[str]:
        return ["", *text.aligned(self.table, self.sides), *text.bullets(self.sentences)]

    def html(self) -> str:
        return notebook.table_html(self.table, self.sides) + notebook.list_html(self.sentences)


def predicted(metric: MetricEstimate) -> str:
    """Spell the value. An event that no rollout showed gets its upper bound, and never a bare zero."""
    if metric.verdict == "unsupported":
        return "cannot tell"
    if metric.reduce == "ever" and metric.value < 0.0005:
        return f"under {metric.spell(metric.interval[1])}"
    return metric.spell(metric.value)


def bounds(metric: MetricEstimate) -> str:
    return " to ".join(map(metric.spell, metric.interval))


def cell(metric: MetricEstimate, with_doubt: bool = True) -> str:
    """Spell the value, its interval and any doubt, for a table that has one cell for them."""
    value = predicted(metric)
    value += f" ({bounds(metric)})" if value == metric.spell(metric.value) else ""
    return f"{value}, weak" if with_doubt and metric.verdict == "weak" else value


def shown(metrics: Mapping[str, MetricEstimate]) -> list[str]:
    """Name the metrics to print. Termination alone is left out if the method says nothing of it."""
    silent = len(metrics) == 1 and metrics[TERMINATION].verdict == "unsupported"
    return [] if silent else list(metrics)


def metric_table(metrics: Mapping[str, MetricEstimate], confidence: float) -> text.Table:
    rows = [
        (name, predicted(each), bounds(each), each.spell(each.sim_value), each.verdict)
        for name, each in metrics.items()
        if name in shown(metrics)
    ]
    return rows and [("Metric", "Predicted", text.interval_label(confidence), "Simulator", "Verdict"), *rows]


def metric_reasons(metrics: Mapping[str, MetricEstimate]) -> list[str]:
    return [f"{name}: {reason}" for name in shown(metrics) for reason in metrics[name].reasons]


def condition_table(conditions: tuple[Condition, ...]) -> text.Table:
    """A row for each condition: the return with its interval, and the other metrics' values."""
    if not conditions:
        return []
    others = [name for name in conditions[0].metrics if name != RETURN]
    rows = [("Episodes that start with", "Logged", RETURN, "Interval", *others)]
    for each in conditions:
        own, rest = each.metrics[RETURN], (predicted(each.metrics[name]) for name in others)
        rows.append((str(each), str(each.logged_episodes), predicted(own), bounds(own), *rest))
    return rows


def worst_cases(conditions: tuple[Condition, ...]) -> list[str]:
    """Name the worst condition for each metric that differs among them."""
    said = []
    for name in conditions[0].metrics if conditions else ():
        worst = worst_of(conditions, name)
        if worst is not None and len({each.metrics[name].value for each in conditions}) > 1:
            own = worst.metrics[name]
            said.append(f"The worst case for {name} is {worst}: {predicted(own)} ({bounds(own)}).")
    return said


def sections(
    metrics: Mapping[str, MetricEstimate], conditions: tuple[Condition, ...], confidence: float
) -> list[Section]:
    """Return the metrics' table and the conditions', each with its sentences, unless it is empty."""
    found = []
    if table := metric_table(metrics, confidence):
        found.append(Section("Metrics", table, "<>>><", metric_reasons(metrics)))
    if table := condition_table(conditions):
        found.append(Section("By condition", table, "<" + ">" * (len(table[0]) - 1), worst_cases(conditions)))
    return found
