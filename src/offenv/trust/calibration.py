"""Scale intervals by how a backtest's did on the user's own system: split conformal prediction."""

import json
import math
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any

from scipy.special import ndtri, stdtrit

from offenv.core.backtest import Backtest, Real
from offenv.core.diagnostics import Diagnostic
from offenv.core.errors import InputError
from offenv.core.results import Estimate

_MALFORMED = (ValueError, KeyError, TypeError, AttributeError, RecursionError)
_LARGEST_SCORE = 1e6  # of a miss by an interval with no width


@dataclass(frozen=True)
class Calibration:
    """The factor by which each backtested policy's interval would just have held its real mean."""

    scores: dict[str, float]
    confidence: float  # of those intervals
    method: str
    current: bool  # the intervals were made as today's are

    @classmethod
    def of(cls, source: Any) -> "Calibration":
        """Take a backtest, or the path of its JSON."""
        backtest = source if isinstance(source, Backtest) else _read(source)
        first = next(iter(backtest.estimates.values()))
        scores = {name: _score(each, backtest.real[name]) for name, each in backtest.estimates.items()}
        return cls(scores, first.confidence, first.method, first.uncertainty is not None)

    def require_method(self, method: str) -> None:
        if method != self.method:
            raise InputError(
                f"calibration is a backtest of the method {self.method!r}, and this run uses {method!r}. "
                "Run the backtest with the same method."
            )

    def factor(self, name: str | None, confidence: float, dof: float) -> tuple[float, list[Diagnostic]]:
        """Return the factor on the interval of the policy `name`, whose own score is left out."""
        scores = sorted(score for other, score in self.scores.items() if other != name)
        count, rank = len(scores), math.ceil((len(scores) + 1) * confidence - 1e-9)
        levels = float(stdtrit(dof, (1 + self.confidence) / 2) / stdtrit(dof, (1 + confidence) / 2))
        if rank <= count:
            factor = scores[rank - 1] * levels
            message = f"A backtest of {count} other policies scales the interval by {factor:.2g}."
            found = [Diagnostic("calibrated", message, "note")]
        else:
            factor = max([1.0, *(score * levels for score in scores)])
            message = (
                f"Too few policies to calibrate a {100 * confidence:.4g}% interval: that takes "
                f"{math.ceil(confidence / (1 - confidence) - 1e-9)}, and the backtest has {count} others, "
                f"which vouch for {count / (count + 1):.0%}. The interval is "
                + (f"scaled by {factor:.2g}, to hold their worst miss." if factor > 1 else "left as it is.")
            )
            found = [Diagnostic("too-few-to-calibrate", message)]
        if not self.current:
            message = "The backtest is from an offenv whose intervals were made otherwise. Run it again."
            found.append(Diagnostic("outdated-calibration", message))
        return factor, found


def _score(estimate: Estimate, real: Real) -> float:
    """Return the miss in half-widths. A real mean's own noise explains some of it, and is not scaled up."""
    half_width = max(abs(end - estimate.value) for end in estimate.interval)
    half_width /= (estimate.uncertainty and estimate.uncertainty.calibration) or 1.0
    noise, quantiles = real.half_width, estimate.quantiles
    if quantiles is not None:  # three equal returns do not mean that there is no scatter
        scatter = (quantiles[0.95] - quantiles[0.05]) / (2 * float(ndtri(0.95)))
        modelled = float(ndtri((1 + estimate.confidence) / 2)) * scatter / math.sqrt(real.episodes)
        noise = math.hypot(noise, modelled) / math.sqrt(2)
    miss = abs(real.value - estimate.value)
    if miss <= (reach := math.hypot(half_width, noise)):
        return miss / reach if reach else 0.0
    return min(math.sqrt(miss**2 - noise**2) / (half_width or 1e-300), _LARGEST_SCORE)


def _read(source: Any) -> Backtest:
    advice = "Pass what offenv.backtest returned, or the file from offenv backtest ... --json > backtest.json"
    if not isinstance(source, str | PathLike):
        raise InputError(f"calibration is of type {type(source).__name__}. {advice}")
    try:
        backtest = Backtest.from_dict(json.loads(Path(source).read_bytes()))
        if not backtest.estimates or backtest.estimates.keys() != backtest.real.keys():
            raise ValueError("its estimates and real returns are not of the same policies")
    except OSError as error:
        raise InputError(f"Cannot read {source}: {error.strerror}. Check the path.") from None
    except InputError as error:
        raise InputError(f"{source}: {error}") from None
    except _MALFORMED as error:
        raise InputError(f"{source} is not a whole backtest ({error}). {advice}") from None
    return backtest
