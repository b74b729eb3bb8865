"""A gate for CI: requirements on estimates, each judged by the bound of an interval."""

import math
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field

from offenv.core.comparison import Comparison
from offenv.core.errors import InputError
from offenv.core.gate import GateCheck
from offenv.core.metrics import RETURN, TERMINATION, MetricEstimate
from offenv.core.results import Estimate
from offenv.core.words import listed, suggestion

_VERDICTS = ("supported", "weak")  # that can be required, the stricter first


@dataclass(frozen=True)
class Gate:
    """What must hold of every policy, except the one that the others are to beat."""

    require: str | None = None
    minimum: Mapping[str, float] = field(default_factory=dict)
    maximum: Mapping[str, float] = field(default_factory=dict)
    better_than: str | None = None

    def validate(self, metrics: Collection[str], policies: Collection[str], logged: Collection[str]) -> None:
        """Refuse, before any long fit, a gate that names what the run will not have."""
        if self.require not in (None, *_VERDICTS):
            raise InputError(f"--require is {self.require!r}. Give supported, or weak to accept that too.")
        known = [RETURN, TERMINATION, *metrics]
        for name in (*self.minimum, *self.maximum):
            if name not in known:
                raise InputError(f"The gate names no metric of this run: {name!r}. {suggestion(name, known)}")
        if self.better_than is None:
            return
        if self.better_than not in (names := list(dict.fromkeys([*policies, *logged]))):
            raise InputError(
                f"--better-than names {self.better_than!r}, which is neither one of the policies nor a "
                f"controller in the logs. {suggestion(self.better_than, names[:40])}"
            )
        if list(policies) == [self.better_than]:
            raise InputError(f"{self.better_than!r} cannot be better than itself. Name another policy.")

    def judge(
        self, result: Estimate | Comparison, logged: Mapping[str, tuple[float, float]]
    ) -> list[GateCheck]:
        """Check each requirement. `logged` has the real mean return of controllers, and its half-width."""
        estimates = result if isinstance(result, Comparison) else {result.name or "The policy": result}
        checks = []
        for name, estimate in estimates.items():
            if name != self.better_than:
                found = [*self._verdicts(estimate), *self._bounds(estimate)]
                found += self._lead(result, name, estimate, logged)
                checks += [GateCheck(name, *each) for each in found]
        return checks

    def _verdicts(self, estimate: Estimate) -> Iterator[tuple[str, bool, str]]:
        """The verdict is required of the return, and of each metric that has a bound."""
        if self.require is None:
            return
        accepted = _VERDICTS[: _VERDICTS.index(self.require) + 1]
        bounded = [name for name in dict.fromkeys([*self.minimum, *self.maximum]) if name != RETURN]
        for name in (RETURN, *bounded):
            metric = _metric(estimate, name)
            said = f"The verdict is {metric.verdict}."
            if metric.verdict not in accepted:
                doubts = [each.message for each in estimate.diagnostics if each.severity != "note"]
                said += f" {[*metric.reasons, *doubts][0]}"
            yield f"{name} is {' or '.join(accepted)}", metric.verdict in accepted, said

    def _bounds(self, estimate: Estimate) -> Iterator[tuple[str, bool, str]]:
        for sign, side, limits in ((">=", 0, self.minimum), ("<=", 1, self.maximum)):
            for name, limit in limits.items():
                metric, requirement = _metric(estimate, name), f"{name} {sign} {limit:g}"
                if metric.verdict == "unsupported":
                    yield requirement, False, "These logs cannot tell."
                    continue
                bound = metric.interval[side]
                said = f"The interval's {('lower', 'upper')[side]} bound is {bound:.4g}"
                yield (
                    requirement,
                    bound <= limit if side else bound >= limit,
                    f"{said}, and the estimate {metric.value:.4g}.",
                )

    def _lead(
        self,
        result: Estimate | Comparison,
        name: str,
        estimate: Estimate,
        logged: Mapping[str, tuple[float, float]],
    ) -> Iterator[tuple[str, bool, str]]:
        if (other := self.better_than) is None:
            return
        unknown = [name] if estimate.verdict == "unsupported" else []
        if isinstance(result, Comparison) and other in result:
            lead, (low, _), _ = result.difference(name, other)
            unknown += [other] if result[other].verdict == "unsupported" else []
        else:
            mean, noise = logged[other]
            lead = estimate.value - mean
            low = lead - math.hypot(estimate.value - estimate.interval[0], noise)
        said = f"The lower bound of its lead is {low:+.4g}, and the estimate {lead:+.4g}."
        if unknown:
            said = f"These logs cannot tell how {listed(unknown)} will do."
        yield f"better than {other}", low > 0 and not unknown, said


def _metric(estimate: Estimate, name: str) -> MetricEstimate:
    if name == RETURN:
        return MetricEstimate(estimate.value, estimate.interval, estimate.sim_value, estimate.verdict)
    return estimate.metrics[name]
