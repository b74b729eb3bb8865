"""What it costs an answer that the policy goes where the logs do not."""

import math
from dataclasses import dataclass

from offenv.core.diagnostics import Diagnostic
from offenv.core.metrics import RETURN
from offenv.estimators.problem import Problem, RawEstimate
from offenv.grounding.fitted import has_identified_physics
from offenv.rollouts.run import Rollouts

_OWN_OVERLAP = 0.95  # about the overlap that a logged controller's next episodes would have
# Below the first the verdict is at best "weak". Below the second only identified physics can carry an answer.
# Below the third, a residual that was never tried on a second controller is not used. All are judgements.
_GOOD_OVERLAP, _LEAST_OVERLAP, _NO_OVERLAP = 0.85, 0.5, 0.1


@dataclass(frozen=True, eq=False)
class Extrapolation:
    """What may not hold in the steps that are unlike the logs.

    With identified physics that is the learnt residual. Without, it is the whole of the answer.
    """

    diagnostics: list[Diagnostic]
    share: float = 0.0  # of what is in doubt
    plain: Rollouts | None = None  # without what was learnt
    blind: bool = False  # nothing carries the answer
    instead: Rollouts | None = None  # those that give the value, if the learnt residual is withheld

    def error(self, raw: RawEstimate, metric: str, whole: float) -> float:
        """Return a standard error for a metric. `whole` is what is at stake if nothing is known of it."""
        if self.plain is None:
            return 0.0
        (plain, plain_noise), value, noise = self.plain.mean_of(metric), raw.value, 0.0
        if raw.rollouts is not None:
            mean, noise = raw.rollouts.mean_of(metric)
            value, noise = raw.value if metric == RETURN else mean, math.hypot(plain_noise, noise)
        at_stake = math.sqrt(max((value - plain) ** 2 - noise**2, 0))
        return self.share * (max(at_stake, whole) if self.blind else at_stake)


def share_in_doubt(overlap: float) -> float:
    """It is squared, since the first steps to leave the logs are still near them."""
    return 0.0 if overlap >= _GOOD_OVERLAP else (1 - overlap / _OWN_OVERLAP) ** 2


def about_the_overlap(raw: RawEstimate, overlap: float) -> Diagnostic:
    if overlap >= _GOOD_OVERLAP:
        return Diagnostic("overlap", f"The logs overlap {overlap:.0%} of where this policy goes.", "note")
    physics, rests_on = _has_physics(raw), "the simulator"
    if physics:
        rests_on = "the identified physics, which knows of nothing that the logs never met"
    message = (
        f"The logs overlap only {overlap:.0%} of where this policy goes; elsewhere the estimate rests on "
        f"{rests_on}. Log a controller that behaves more like it."
    )
    return Diagnostic("low-overlap", message, "warning" if physics or overlap >= _LEAST_OVERLAP else "fatal")


def beyond_the_logs(problem: Problem, raw: RawEstimate, simulated: Rollouts, overlap: float) -> Extrapolation:
    found, instead = [about_the_overlap(raw, overlap)], None
    if overlap >= _GOOD_OVERLAP:
        return Extrapolation(found)
    plain = simulated if raw.without_learning is None else raw.without_learning()
    untried = raw.without_learning is not None and len(set(problem.logs.controllers)) == 1
    if untried and overlap < _NO_OVERLAP and plain is not raw.rollouts:
        instead = plain if _has_physics(raw) else simulated
        message = (
            "The learnt correction comes from one controller, which went elsewhere, so it is left out of the "
            f"value. With it, that would be {raw.value:.4g}."
        )
        found.append(Diagnostic("correction-withheld", message))
    return Extrapolation(found, share_in_doubt(overlap), plain, found[0].severity == "fatal", instead)


def _has_physics(raw: RawEstimate) -> bool:
    return raw.model is not None and has_identified_physics(raw.model)
