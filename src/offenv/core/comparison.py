"""What offenv answers about several policies."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, NamedTuple

from offenv.core import metric_text, notebook, text
from offenv.core.errors import InputError
from offenv.core.parameter_text import findings, gap_sentence
from offenv.core.results import FORMAT_VERSION, Estimate, check_version, plain
from offenv.core.words import counted, decimals_for, listed

SIDES = "<>>>><"
_GAPS = "The predicted return less the simulator's, and its largest parts (± is rollout noise):"


@dataclass(frozen=True)
class Ranking:
    """In the order in which the policies were given."""

    probability_best: tuple[float, ...]
    half_widths: tuple[tuple[float, ...], ...]  # of the interval for each pair's difference


class Difference(NamedTuple):
    value: float
    interval: tuple[float, float]
    clear: bool  # the interval leaves out zero, and neither estimate is unsupported


class Comparison(Mapping[str, Estimate]):
    """Estimates by name, in the order given. As text, a table with the highest first."""

    def __init__(self, estimates: Mapping[str, Estimate], ranking: Ranking) -> None:
        self._estimates, self._ranking = dict(estimates), ranking

    def __getitem__(self, name: str) -> Estimate:
        return self._estimates[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._estimates)

    def __len__(self) -> int:
        return len(self._estimates)

    def __repr__(self) -> str:
        return f"Comparison({self._estimates!r})"

    @property
    def ranking(self) -> tuple[str, ...]:
        """The names, highest estimate first."""
        return tuple(sorted(self, key=lambda name: -self[name].value))

    @property
    def probability_best(self) -> dict[str, float]:
        return dict(zip(self, self._ranking.probability_best, strict=True))

    def difference(self, name: str, other: str) -> Difference:
        """How much higher `name`'s real return is than `other`'s."""
        names = list(self)
        if unknown := [each for each in (name, other) if each not in self]:
            raise InputError(
                f"No policy is called {unknown[0]!r}. Choose from {listed([*map(repr, names)])}."
            )
        value = self[name].value - self[other].value
        half_width = self._ranking.half_widths[names.index(name)][names.index(other)]
        clear = abs(value) > half_width and "unsupported" not in (self[name].verdict, self[other].verdict)
        return Difference(value, (value - half_width, value + half_width), clear)

    def to_dict(self) -> dict[str, Any]:
        return {
            "format_version": FORMAT_VERSION,
            "estimates": {name: each.to_dict() for name, each in self.items()},
            "ranking": list(self.ranking),
            # A list, since a tool that rewrites JSON may sort the keys above.
            "pairing": {
                "names": list(self),
                "probability_best": plain(self._ranking.probability_best),
                "half_widths": plain(self._ranking.half_widths),
            },
            "probability_best": self.probability_best,
        }

    @classmethod
    def from_dict(cls, stored: Mapping[str, Any]) -> "Comparison":
        check_version(stored)
        if "pairing" not in stored:
            raise InputError("This is not an offenv comparison: it has no 'pairing'. Pass what to_dict gave.")
        pairing = stored["pairing"]
        ranking = Ranking(tuple(pairing["probability_best"]), tuple(map(tuple, pairing["half_widths"])))
        return cls(
            {name: Estimate.from_dict(stored["estimates"][name]) for name in pairing["names"]}, ranking
        )

    def __str__(self) -> str:
        first = next(iter(self.values()))
        logs = f"{_number(self, first.logs_value)}, the mean of {counted(first.episodes, 'episode')}"
        lines = [*text.aligned(table(self), SIDES), "", *map(text.paragraph, conclusions(self))]
        lines += [f"The logs' own return is {logs}."]
        lines += [
            *(line for each in metric_sections(self) for line in each.lines()),
            "",
            f"Why ({first.method}):",
        ]
        lines += [*text.bullets(_reasons(self)), *findings(first.parameters, first.confidence).lines()]
        return "\n".join([*lines, *(["", _GAPS, *text.bullets(gaps)] if (gaps := _gaps(self)) else [])])

    def _repr_html_(self) -> str:
        why = f"<details><summary>Why</summary>{notebook.list_html(_reasons(self))}</details>"
        first, gaps = next(iter(self.values())), _gaps(self)
        parts = [notebook.table_html(table(self), SIDES), notebook.list_html(conclusions(self))]
        parts += [*(section.html() for section in metric_sections(self)), why]
        parts.append(findings(first.parameters, first.confidence).html())
        parts += [notebook.paragraph_html(_GAPS), notebook.list_html(gaps)] if gaps else []
        return notebook.fragment(parts)


def table(comparison: Comparison) -> text.Table:
    interval = text.interval_label(next(iter(comparison.values())).confidence)
    rows = [("Policy", "Predicted", interval, "Best", "Simulator", "Verdict")]
    for name in sorted(comparison.ranking, key=lambda name: comparison[name].verdict == "unsupported"):
        each, best = comparison[name], f"{comparison.probability_best[name]:.0%}"
        value, low, high, simulated = (
            _number(comparison, x) for x in (each.value, *each.interval, each.sim_value)
        )
        value = "cannot tell" if each.verdict == "unsupported" else value
        rows.append((name, value, f"{low} to {high}", best, simulated, each.verdict))
    return rows


def conclusions(comparison: Comparison) -> list[str]:
    """Say who leads, which neighbours further down cannot be told apart, and who cannot be judged."""
    unknown = [name for name in comparison.ranking if comparison[name].verdict == "unsupported"]
    said = [f"These logs cannot tell how {listed(unknown)} will do."] if unknown else []
    if len(judged := [name for name in comparison.ranking if name not in unknown]) < 2:
        return said
    best, *others = judged
    among = " of the others" if unknown else ""
    if rivals := [name for name in others if not comparison.difference(best, name).clear]:
        said.append(f"{best} is highest{among}, but cannot be told apart from {listed(rivals)}.")
    else:
        lead = comparison.difference(best, others[0])
        value, low, high = (_number(comparison, each) for each in (lead.value, *lead.interval))
        said.append(f"{best} is best{among}: it beats {others[0]} by {value} ({low} to {high}).")
    tied = [
        f"{upper} from {lower}"
        for upper, lower in pairwise(others)
        if lower not in rivals and not comparison.difference(upper, lower).clear
    ]
    return said + ([f"The logs cannot tell {', or '.join(tied)}."] if tied else [])


def metric_sections(comparison: Comparison) -> list[metric_text.Section]:
    """A column for each metric, with each policy's reasons and worst case below."""
    estimates = {name: comparison[name] for name in comparison.ranking}
    metrics = list(dict.fromkeys(key for e in estimates.values() for key in metric_text.shown(e.metrics)))
    if not metrics:
        return []
    rows, said = [("Policy", *metrics)], []
    for name, each in estimates.items():
        rows.append((name, *(metric_text.cell(each.metrics[key]) for key in metrics)))
        worst = [] if each.verdict == "unsupported" else metric_text.worst_cases(each.conditions)[:1]
        said += [f"{name}: {sentence}" for sentence in (*metric_text.metric_reasons(each.metrics), *worst)]
    return [metric_text.Section("Metrics", rows, "<" + ">" * len(metrics), said)]


def _reasons(comparison: Comparison) -> list[str]:
    first = comparison[comparison.ranking[0]]
    shared = [reason for reason in first.reasons if all(reason in e.reasons for e in comparison.values())]
    own = [(name, reason) for name in comparison.ranking for reason in comparison[name].reasons]
    return shared + [f"{name}: {reason}" for name, reason in own if reason not in shared]


def _gaps(comparison: Comparison) -> list[str]:
    parts = {name: comparison[name].contributions for name in comparison.ranking}
    return [f"{name}: {gap_sentence(own)}" for name, own in parts.items() if own]


def _number(comparison: Comparison, value: float) -> str:
    return f"{value:.{decimals_for(*(end for each in comparison.values() for end in each.interval))}f}"
