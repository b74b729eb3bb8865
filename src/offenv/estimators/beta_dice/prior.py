"""The weights that the solver starts from and is pulled toward: beta, made safe to lean on."""

from dataclasses import dataclass

import numpy as np

from offenv.core.arrays import Array
from offenv.core.objective import Objective
from offenv.estimators.beta import Beta, thin
from offenv.estimators.beta_dice.reweighting import effective_number

_EVEN_SHARE = 0.2
_POWERS = (1.0, 0.7, 0.5, 0.35, 0.25)
_HEALTHY_SHARE = 0.3  # of the rows, as an effective sample size
_FEWEST_ENTRIES, _MOST_ENTRIES = 30_000, 80_000
_MOST_TIMES_A_ROW = 8


@dataclass(frozen=True, eq=False)
class Prior:
    """Entries, each a logged row at a time."""

    rows: Array
    times: Array
    weights: Array
    power: float  # to which beta was raised

    @property
    def effective_rows(self) -> float:
        return effective_number(np.bincount(self.rows, self.weights))


def soften(beta: Beta, usable: Array, objective: Objective, rng: np.random.Generator) -> Prior:
    """Flatten beta until enough rows carry weight, and spread some weight over every row and time.

    w multiplies these weights, so without that share it could never reach what the simulator does not.
    """
    rows, steps = np.flatnonzero(usable), objective.horizon or 1
    wanted = min(max(len(rows), min(_FEWEST_ENTRIES, _MOST_TIMES_A_ROW * len(rows))), _MOST_ENTRIES)
    # Small logs still need every time of a long horizon.
    wanted = max(wanted, min(20 * steps, _FEWEST_ENTRIES))
    even_rows = np.tile(rows, max(wanted // len(rows), 1))
    cumulative = np.cumsum(objective.gamma ** np.arange(steps))
    quantiles = (rng.permutation(len(even_rows)) + rng.random()) / len(even_rows)
    even_times = np.searchsorted(cumulative, quantiles * cumulative[-1])
    even = np.full(len(even_rows), _EVEN_SHARE * beta.weights.sum() / len(even_rows))

    kept = usable[beta.rows]
    times, weights = beta.times[kept], beta.weights[kept]
    pairs = np.concatenate([beta.rows[kept] * steps + times, even_rows * steps + even_times])
    pairs, entry = np.unique(pairs, return_inverse=True)

    def mixed(power: float) -> Prior:
        flat = weights**power
        flat *= np.bincount(times, weights)[times] / np.bincount(times, flat)[times]
        together = np.bincount(entry, np.concatenate([(1 - _EVEN_SHARE) * flat, even]))
        return Prior(pairs // steps, pairs % steps, together, power)

    healthy = (prior for prior in map(mixed, _POWERS) if prior.effective_rows >= _HEALTHY_SHARE * len(rows))
    prior = next(healthy, None) or mixed(_POWERS[-1])
    kept, weights = thin(prior.weights, wanted, rng)
    return Prior(prior.rows[kept], prior.times[kept], weights, prior.power)
