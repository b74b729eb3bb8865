"""What offenv answers about real trials: which to run, and where the policies stand after them."""

from collections.abc import Iterator, Mapping
from dataclasses import asdict, dataclass, field
from typing import Any

from offenv.core import notebook, text
from offenv.core.comparison import Comparison
from offenv.core.errors import InputError
from offenv.core.results import FORMAT_VERSION, check_version, plain
from offenv.core.standings import (
    Batch,
    Outcome,
    Risk,
    Standing,
    formatter,
    percent,
    prediction,
    real_episodes,
    risk_label,
)
from offenv.core.words import listed

SIDES, PLAN_SIDES = "<>>>>>><", "<>>>><"
_SUMMARY = ("best", "clear", "proven", "regret", "notes", "return_range", "assumed_range")


@dataclass(frozen=True)
class Trials(Mapping[str, Standing]):
    """Each policy's standing by name, after some real episodes. `plan` and `update` go on from it."""

    standings: dict[str, Standing]
    best: str | None  # the policy to choose now; None if none is judged
    clear: bool  # its probability of being best has reached the comparison's confidence
    proven: bool  # the trials alone show that it is best, at that confidence
    regret: float  # the return that choosing it now is expected to lose, against the best
    notes: tuple[str, ...]  # where the trials contradict the comparison
    return_range: tuple[float | None, float | None]  # as the user gave it
    assumed_range: tuple[float, float] | None  # what `real_interval` assumes, if no limits are known
    comparison: Comparison = field(repr=False)
    batches: tuple[Batch, ...] = field(repr=False)

    def __getitem__(self, name: str) -> Standing:
        return self.standings[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self.standings)

    def __len__(self) -> int:
        return len(self.standings)

    @property
    def confidence(self) -> float:
        return next(iter(self.comparison.values())).confidence

    @property
    def ranking(self) -> tuple[str, ...]:
        """The names, highest value first, but those that are not judged last."""
        return tuple(sorted(self, key=lambda name: (not self[name].judged, -self[name].value)))

    @property
    def probability_best(self) -> dict[str, float]:
        return {name: each.probability_best for name, each in self.items()}

    def to_dict(self) -> dict[str, Any]:
        """Ready for JSON; what `--json` prints."""
        return {
            "format_version": FORMAT_VERSION,
            "trials": {name: plain(asdict(each)) for name, each in self.items()},
            **{key: plain(getattr(self, key)) for key in _SUMMARY},
            "batches": [{"file": each.file, "outcomes": plain(each.outcomes)} for each in self.batches],
            "comparison": self.comparison.to_dict(),
        }

    @classmethod
    def from_dict(cls, stored: Mapping[str, Any]) -> "Trials":
        _require(stored, "trials")
        comparison = Comparison.from_dict(stored["comparison"])
        keys = Standing.__dataclass_fields__
        return cls(
            {name: Standing(*(_frozen(stored["trials"][name][key]) for key in keys)) for name in comparison},
            **{key: _frozen(stored[key]) for key in _SUMMARY},
            comparison=comparison,
            batches=tuple(
                Batch(tuple(Outcome(*row) for row in each["outcomes"]), each["file"])
                for each in stored["batches"]
            ),
        )

    def __str__(self) -> str:
        return _text(table(self), SIDES, [*conclusions(self), legend(self)])

    def _repr_html_(self) -> str:
        return _html(table(self), SIDES, [*conclusions(self), legend(self)])


@dataclass(frozen=True)
class Plan:
    """Which policies to run on the real system, and how often."""

    episodes: dict[str, int]  # of each policy that gets any, the most informative first
    excluded: tuple[str, ...]
    trials: Trials = field(repr=False)  # where the policies stand before these episodes

    @property
    def risk(self) -> dict[str, Risk]:
        """For each planned policy, whether an episode is likely to terminate, as by a fall."""
        return {name: self.trials[name].risk for name in self.episodes}

    def to_dict(self) -> dict[str, Any]:
        """Ready for JSON; what `--json` prints."""
        rows = [{"policy": name, "episodes": n, "risk": self.risk[name]} for name, n in self.episodes.items()]
        plan = {"format_version": FORMAT_VERSION, "plan": rows, "excluded": list(self.excluded)}
        return plan | self.trials.to_dict()

    @classmethod
    def from_dict(cls, stored: Mapping[str, Any]) -> "Plan":
        _require(stored, "plan")
        episodes = {row["policy"]: row["episodes"] for row in stored["plan"]}
        return cls(episodes, tuple(stored["excluded"]), Trials.from_dict(stored))

    def __str__(self) -> str:
        return _text(plan_table(self), PLAN_SIDES, advice(self))

    def _repr_html_(self) -> str:
        return _html(plan_table(self), PLAN_SIDES, advice(self))


def table(trials: Trials) -> text.Table:
    interval = text.interval_label(trials.confidence)
    rows = [("Policy", "Predicted", interval, "Best", "Trials", "Their mean", "Trials alone", "Terminates")]
    number = formatter(trials.values())
    for name in trials.ranking:
        each = trials[name]
        rows.append((name, *prediction(each, number), *real_episodes(each, number), risk_label(each)))
    return rows


def plan_table(plan: Plan) -> text.Table:
    trials, number = plan.trials, formatter(plan.trials.values())
    rows = [("Run", "Episodes", "Predicted", text.interval_label(trials.confidence), "Best", "Terminates")]
    for name, count in plan.episodes.items():
        rows.append((name, str(count), *prediction(trials[name], number), risk_label(trials[name])))
    return rows


def conclusions(trials: Trials) -> list[str]:
    """Say who leads and on what that rests, who cannot be judged, and what the comparison got wrong."""
    unknown = [name for name in trials.ranking if not trials[name].judged]
    said = [f"Only a trial can tell how {listed(unknown)} will do."] if unknown else []
    if (best := trials.best) is None or len(trials) == 1:
        return [*said, *trials.notes]
    chance = f"with a probability of {percent(trials[best].probability_best)}"
    if trials.proven:
        lead = f"{best} is best: the trials alone show it, at {100 * trials.confidence:.4g}% confidence."
    elif trials.clear:
        lead = f"{best} is best, {chance}. That rests on the comparison: the trials alone do not show it."
    else:
        lead = f"{best} leads, but is best only {chance}."
    if not trials.proven:
        lead += f" Choosing it now has an expected regret of {formatter(trials.values())(trials.regret)}."
    return [lead + ("" if trials[best].returns else " It has had no trial."), *said, *trials.notes]


def advice(plan: Plan) -> list[str]:
    """Warn of the episodes that may end badly, and then say where things stand."""
    warnings = {
        "likely": "Likely to terminate, as by a fall: {}. Protect the hardware, or exclude what you must.",
        "unknown": "The risk of a fall is unknown for {}. Take the same care as if it were likely.",
    }
    said = [
        sentence.format(listed(names))
        for risk, sentence in warnings.items()
        if (names := [name for name in plan.episodes if plan.risk[name] == risk])
    ]
    said += [f"You excluded {listed(plan.excluded)}."] if plan.excluded else []
    return said + conclusions(plan.trials)


def legend(trials: Trials) -> str:
    said = (
        'The interval and "Best" rest on the comparison and all the trials. "Trials alone" holds whenever '
        "you stop, even if the comparison is wrong."
    )
    if trials.assumed_range is None:
        return said
    low, high = map(formatter(trials.values()), trials.assumed_range)
    return (
        f"{said} With no range given, it takes single returns to be normal, or to lie from {low} to {high}."
    )


def _text(rows: text.Table, sides: str, sentences: list[str]) -> str:
    return "\n".join([*text.aligned(rows, sides), "", *map(text.paragraph, sentences)]).rstrip()


def _html(rows: text.Table, sides: str, sentences: list[str]) -> str:
    return notebook.fragment([notebook.table_html(rows, sides), notebook.list_html(sentences)])


def _require(stored: Mapping[str, Any], key: str) -> None:
    check_version(stored)
    if key not in stored:
        raise InputError(f"This is not offenv's {key}: it has no {key!r}. Pass what to_dict gave.")


def _frozen(value: Any) -> Any:
    return tuple(value) if isinstance(value, list) else value
