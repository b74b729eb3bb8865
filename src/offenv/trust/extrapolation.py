"""What it costs an answer that the policy goes where the logs do not."""

import math
from typing import NamedTuple

from offenv.core.diagnostics import Diagnostic
from offenv.estimators.problem import Problem, RawEstimate
from offenv.grounding.fitted import has_identified_physics
from offenv.rollouts.run import Rollouts
from offenv.rollouts.scale import logged_level

_OWN_OVERLAP = 0.95  # about the overlap that a logged controller's next episodes would have
# Below the first the verdict is at best "weak". Below the second only identified physics can carry an answer.
# Below the third, a residual that was never tried on a second controller is not used. All are judgements.
_GOOD_OVERLAP, _LEAST_OVERLAP, _NO_OVERLAP = 0.85, 0.5, 0.1


class Extrapolation(NamedTuple):
    value: float
    error: float  # a standard error
    diagnostics: list[Diagnostic]


def beyond_the_logs(
    problem: Problem, raw: RawEstimate, simulated: Rollouts, overlap: float, scale: float
) -> Extrapolation:
    """Allow for what may not hold in the steps that are unlike the logs.

    With identified physics that is the learnt residual. Without, it is the whole of the return.
    """
    if overlap >= _GOOD_OVERLAP:
        note = Diagnostic("overlap", f"The logs overlap {overlap:.0%} of where this policy goes.", "note")
        return Extrapolation(raw.value, 0.0, [note])
    # Squared, since the first steps to leave the logs are still near them.
    share, value = (1 - overlap / _OWN_OVERLAP) ** 2, raw.value
    physics = raw.model is not None and has_identified_physics(raw.model)
    plain = simulated if raw.without_learning is None else raw.without_learning()
    noise = 0.0 if raw.rollouts is None else math.hypot(plain.standard_error, raw.rollouts.standard_error)
    at_stake = math.sqrt(max((value - plain.value) ** 2 - noise**2, 0))
    if not physics and overlap < _LEAST_OVERLAP:
        at_stake = max(at_stake, scale, abs(value - logged_level(problem.logs, problem.objective)))

    rests_on = "the simulator"
    if physics:
        rests_on = "the identified physics, which knows of nothing that the logs never met"
    message = (
        f"The logs overlap only {overlap:.0%} of where this policy goes; elsewhere the estimate rests on "
        f"{rests_on}. Log a controller that behaves more like it."
    )
    found = [
        Diagnostic("low-overlap", message, "warning" if physics or overlap >= _LEAST_OVERLAP else "fatal")
    ]
    untried = raw.without_learning is not None and len(set(problem.logs.controllers)) == 1
    if untried and overlap < _NO_OVERLAP and plain is not raw.rollouts:
        value = (plain if physics else simulated).value
        message = (
            "The learnt correction comes from one controller, which went elsewhere, so it is left out of the "
            f"value. With it, that would be {raw.value:.4g}."
        )
        found.append(Diagnostic("correction-withheld", message))
    return Extrapolation(value, share * at_stake, found)
