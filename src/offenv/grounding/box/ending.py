"""When a corrected episode terminates, for a simulator with no `score` to say so."""

from dataclasses import dataclass

import numpy as np
from scipy.special import expit, logit

from offenv.core.arrays import Array
from offenv.learning import losses
from offenv.learning.folds import MEMBERS, Split
from offenv.learning.network import Networks
from offenv.learning.scaling import Scaling
from offenv.learning.training import train

_MOST_LIMITS = 12
_FEWEST_DISAGREEMENTS = 3


@dataclass(frozen=True, eq=False)
class Limits:
    """Terminates outside a box, as most tasks do: a pole too far over, a goal line, a torso too low."""

    low: Array
    high: Array

    @classmethod
    def none(cls, width: int) -> "Limits":
        return cls(np.full(width, -np.inf), np.full(width, np.inf))

    @classmethod
    def fit(cls, observation: Array, terminated: Array, tolerance: float) -> "Limits | None":
        """The fewest limits that account for the terminations, but for `tolerance` of them; else None."""
        signed = np.concatenate([observation, -observation], axis=1)
        bounds = np.full(signed.shape[1], np.inf)
        survivors, ends = signed[~terminated], signed[terminated]
        if not len(survivors):
            return None
        allowed = int(tolerance * len(ends))
        # A few survivors may lie beyond a limit, as measurements do.
        spared = min(allowed // 2, len(survivors) - 1)
        edge = -np.partition(-survivors, spared, axis=0)[spared]
        for _ in range(_MOST_LIMITS):
            beyond = ends > edge
            face = int(np.argmax(beyond.sum(axis=0)))
            if not beyond[:, face].any():
                break
            bounds[face] = (edge[face] + ends[beyond[:, face], face].min()) / 2
            ends = ends[~beyond[:, face]]
        high, low = np.split(bounds, 2)
        limits = cls(-low, high)
        # Any few points can be fenced off; a true limit is crossed again and again.
        telling = terminated.sum() >= 2 * np.isfinite(bounds).sum()
        return limits if telling and np.sum(limits.broken(observation) != terminated) <= 2 * allowed else None

    def broken(self, observation: Array) -> Array:
        return np.any((observation < self.low) | (observation > self.high), axis=-1)


@dataclass(frozen=True, eq=False)
class Hazard:
    """The chance of a termination that the simulator knows nothing of."""

    scaling: Scaling
    networks: Networks
    log_odds: float
    share: float

    def __call__(self, place: Array, members: Array) -> Array:
        inputs, log_odds = np.clip(self.scaling(place), -5, 5), np.full(len(place), self.log_odds)
        for member in np.unique(members):
            log_odds[members == member] += self.networks.predict(member, inputs[members == member])[:, 0]
        return self.share * expit(log_odds)


@dataclass(frozen=True, eq=False)
class Ending:
    simulated: Limits
    real: Limits
    hazard: Hazard | None = None
    reprieve: float = 0.0  # the share of the simulator's other terminations that do not really happen

    @property
    def changed(self) -> bool:
        moved = not (
            np.array_equal(self.real.low, self.simulated.low)
            and np.array_equal(self.real.high, self.simulated.high)
        )
        return moved or self.hazard is not None or self.reprieve > 0

    def chance(
        self, reached: Array, twin: Array, twin_terminated: Array, place: Array, members: Array
    ) -> Array:
        """Limits are applied to the corrected observation; any other termination is the twin's to call."""
        chance = (twin_terminated & ~self.simulated.broken(twin)) * (1 - self.reprieve)
        if self.hazard is not None:
            chance += (1 - chance) * self.hazard(place, members)
        return np.where(self.real.broken(reached), 1.0, chance)


@dataclass(frozen=True, eq=False)
class Endings:
    """The evidence, by logged step."""

    reached: Array
    terminated: Array
    place: Array
    twins: Array  # (repeats, rows, columns)
    twins_terminated: Array
    imminent: Array  # the simulator terminates one step later from where the real episode ended
    steps_left: Array  # until the real episode terminated; infinite if it never did


def fit_ending(evidence: Endings, simulated: Limits | None, split: Split, rng: np.random.Generator) -> Ending:
    """Keep the simulator's rule unless the logs plainly contradict it."""
    boxed = simulated is not None
    simulated = simulated or Limits.none(evidence.reached.shape[1])
    called = evidence.twins_terminated & ~simulated.broken(evidence.twins)
    expected = np.where(simulated.broken(evidence.reached), 1.0, called.mean(axis=0))
    missed = (evidence.terminated & ~evidence.imminent) * (1 - expected)
    false_alarms = (evidence.steps_left > 2) * expected
    excess, total = missed.sum() - false_alarms.sum(), missed.sum() + false_alarms.sum()
    # Where the twins disagree among themselves, misses and false alarms are both to be expected.
    by_chance = bool((called.any(axis=0) != called.all(axis=0)).any())
    if boxed and not by_chance:
        wrong = np.sum(simulated.broken(evidence.reached) != evidence.terminated)
        real = (
            Limits.fit(evidence.reached, evidence.terminated, 0.15)
            if wrong >= _FEWEST_DISAGREEMENTS
            else None
        )
        if real is not None and 3 * np.sum(real.broken(evidence.reached) != evidence.terminated) <= wrong:
            return Ending(simulated, _where_tested(real, simulated, evidence))
    if abs(excess) < (3 * np.sqrt(total) if by_chance else 0) or abs(excess) < _FEWEST_DISAGREEMENTS:
        return Ending(simulated, simulated)
    if excess < 0:
        return Ending(
            simulated, simulated, reprieve=float(min(-excess / max(called.mean(axis=0).sum(), 1), 1))
        )
    return Ending(
        simulated, simulated, _fit_hazard(evidence.place, missed, excess / missed.sum(), split, rng)
    )


def _where_tested(real: Limits, simulated: Limits, evidence: Endings) -> Limits:
    """The real limits, and the simulator's on the sides where no logged episode tested them."""
    survivors = evidence.reached[~evidence.terminated]
    low = np.where(np.isfinite(real.low) | (survivors < simulated.low).any(axis=0), real.low, simulated.low)
    high = np.where(
        np.isfinite(real.high) | (survivors > simulated.high).any(axis=0), real.high, simulated.high
    )
    return Limits(low, high)


def _fit_hazard(place: Array, missed: Array, share: float, split: Split, rng: np.random.Generator) -> Hazard:
    scaling, log_odds = Scaling.of(place), float(logit(np.clip(missed.mean(), 1e-9, 1 - 1e-9)))
    weights = 1.0 * (split.member_fold[split.unit] != np.arange(MEMBERS)[:, None])
    targets = np.column_stack([missed, np.full(len(missed), log_odds)])
    networks = train(
        losses.logistic_with_offset,
        scaling(place),
        targets,
        weights,
        rng,
        steps=1000,
        hidden=32,
        outputs=1,
        label="Learning when episodes end",
    )
    return Hazard(scaling, networks, log_odds, float(share))
