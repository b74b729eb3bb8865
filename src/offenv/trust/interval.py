"""From the parts of an error to an interval, and whether that is narrow enough to act on."""

from dataclasses import replace

import numpy as np
from scipy.special import stdtrit

from offenv.core.diagnostics import Diagnostic, verdict_of, worst_first
from offenv.core.results import Estimate
from offenv.core.uncertainty import Uncertainty
from offenv.trust.calibration import Calibration

Range = tuple[float, float]
_WIDE = 0.3  # a half-width beyond this share of the return's scale is "weak"; a judgement
_REASSURING = ("overlap", "multi-step-error")  # notes that change nothing once the logs cannot tell


def half_width(uncertainty: Uncertainty, confidence: float) -> float:
    quantile = float(stdtrit(uncertainty.degrees_of_freedom, (1 + confidence) / 2))
    return quantile * uncertainty.standard_error * uncertainty.calibration


def with_interval(estimate: Estimate, possible: Range, calibration: Calibration | None = None) -> Estimate:
    """Give an estimate the interval and the verdict that its `uncertainty` calls for, and a calibration."""
    uncertainty, confidence = estimate.uncertainty, estimate.confidence
    assert uncertainty is not None
    found = [each for each in estimate.diagnostics if each.code != "wide-interval"]
    if calibration is not None:
        factor, more = calibration.factor(estimate.name, confidence, uncertainty.degrees_of_freedom)
        # A backtest of sound answers is no reason to narrow one that is unsound.
        factor = max(factor, 1.0) if verdict_of(found) == "unsupported" else factor
        uncertainty, found = replace(uncertainty, calibration=factor), found + more
    # The verdict does not depend on the confidence that was asked for.
    width, judged = half_width(uncertainty, 0.9), estimate.method != "simulator"
    if judged and verdict_of(found) != "unsupported":
        found += about_the_width(width, uncertainty.scale, abs(estimate.value - estimate.sim_value))
    estimate = replace(estimate, uncertainty=uncertainty)
    return answered(estimate, estimate.value, half_width(uncertainty, confidence), possible, found)


def answered(
    estimate: Estimate, value: float, reach: float, possible: Range, found: list[Diagnostic]
) -> Estimate:
    """Return the estimate with this value, half-width and diagnostics, and the verdict of those."""
    idle = _REASSURING if verdict_of(found) == "unsupported" else ()
    low, high = np.clip([value - reach, value + reach], *possible)
    return replace(
        estimate,
        value=float(np.clip(value, low, high)),
        interval=(float(low), float(high)),
        verdict=verdict_of(found),
        reasons=tuple(each.message for each in worst_first(found) if each.code not in idle),
        diagnostics=worst_first(found),
    )


def about_the_width(
    width: float, scale: float, correction: float, of: str = "the return"
) -> list[Diagnostic]:
    """Judge a half-width at 90% against what is at stake."""
    if not width > _WIDE * scale > 0:
        return []
    if width > max(scale, correction):
        message = "The interval is too wide to act on. Log more episodes, of controllers like this policy."
        return [Diagnostic("wide-interval", message, "fatal")]
    message = f"The interval is wide for the size of {of}. More episodes would narrow it."
    return [Diagnostic("wide-interval", message)]
