"""The termination stage: when a corrected episode ends, for a simulator with no `score` to say so."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.special import expit, logit

from offenv.core.arrays import Array
from offenv.core.spec import clip_to
from offenv.grounding.box.data import FitData
from offenv.grounding.box.features import state_action
from offenv.grounding.box.stage import Prediction, Stage
from offenv.learning import losses
from offenv.learning.folds import MEMBERS, Split, training_weights
from offenv.learning.members import by_member
from offenv.learning.network import Networks
from offenv.learning.scaling import Scaling
from offenv.learning.significance import significant
from offenv.learning.training import train
from offenv.rollouts.probing import ends_next, random_action_rollouts
from offenv.storage.archive import stored

_MOST_LIMITS = 12  # more than any of Gymnasium's tasks has
_FEWEST_DISAGREEMENTS = 3  # between the logs and the simulator's rule, before the rule is changed
_CLEAR = 3.0  # standard errors, where a random simulator disagrees with the logs by chance too


@stored("limits", "low", "high")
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
        """Find the fewest limits that explain all but `tolerance` of the terminations; else None."""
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


@stored("hazard", "scaling", "networks", "log_odds", "share")
@dataclass(frozen=True, eq=False)
class Hazard:
    """The chance of a termination that the simulator knows nothing of."""

    scaling: Scaling
    networks: Networks
    log_odds: float
    share: float

    def __call__(self, where: Array, members: Array) -> Array:
        inputs, log_odds = np.clip(self.scaling(where), -5, 5), np.empty(len(where))
        for member, rows in by_member(members):
            log_odds[rows] = self.log_odds + self.networks.predict(member, inputs[rows])[..., 0]
        return self.share * expit(log_odds)


@stored("termination", "simulated", "real", "hazard", reprieve="false_rate")
@dataclass(frozen=True, eq=False)
class TerminationStage(Stage):
    """Applies limits to the corrected state. The simulator calls any other termination."""

    simulated: Limits  # the simulator's own, found by probing it
    real: Limits
    hazard: Hazard | None = None
    false_rate: float = 0.0  # the share of the simulator's other terminations that do not really happen

    @classmethod
    def fit(cls, data: FitData) -> Self | None:
        if data.sim.can_score:
            return None
        stage, steps = cls(*_fit_rule(data)), data.steps

        def chance(repeat: int, measured: Array) -> Array:
            reached = steps.state_estimate(repeat, measured)
            where, members = state_action(data.spec, reached, steps.applied), steps.rows.split.held_out_by
            return stage.chance(
                reached, steps.predicted[repeat], steps.sim_terminated[repeat], where, members
            )

        steps.termination_chance = chance
        return stage

    @property
    def changes(self) -> tuple[str, ...]:
        moved = (self.real.low != self.simulated.low).any() or (self.real.high != self.simulated.high).any()
        return ("termination",) if moved or self.hazard is not None or self.false_rate > 0 else ()

    def describe(self) -> list[str]:
        return ["another rule for termination"] if self.changes else []

    def chance(
        self, reached: Array, simulated: Array, sim_terminated: Array, where: Array, members: Array
    ) -> Array:
        """Return the probability that each step terminates, given its corrected and its simulated outcome."""
        chance = (sim_terminated & ~self.simulated.broken(simulated)) * (1 - self.false_rate)
        if self.hazard is not None:
            chance += (1 - chance) * self.hazard(where, members)
        return np.where(self.real.broken(reached), 1.0, chance)

    def correct(self, state: None, prediction: Prediction) -> None:
        step, reached = prediction, prediction.outcome()[1]
        where = state_action(step.spec, reached, step.applied)
        chance = self.chance(reached, step.sim_observation, step.sim_terminated, where, step.members)
        step.terminated = step.rng.random(len(chance)) < chance


def _fit_rule(data: FitData) -> tuple[Limits, Limits, Hazard | None, float]:
    """Return the fields of the stage. The simulator's rule is kept unless the logs plainly contradict it."""
    steps, logs = data.steps, data.logs
    explored, ended = random_action_rollouts(data.base, logs, data.budget, data.rng)
    own = Limits.fit(
        np.concatenate([explored, steps.predicted[0]]), np.append(ended, steps.sim_terminated[0]), 0.005
    )
    simulated = own or Limits.none(explored.shape[1])
    reached, terminated = steps.state_estimate(0, steps.real), logs.terminated[steps.kept]
    # A termination that the simulator calls a step late, or up to two steps early, is no disagreement.
    imminent, last_actions = (
        np.zeros(len(reached), bool),
        clip_to(data.spec.action_space, steps.applied[terminated]),
    )
    imminent[terminated] = ends_next(data.base, reached[terminated], last_actions, data.rng)
    ends = logs.terminated[logs.first_rows + logs.lengths - 1]
    steps_left = (np.where(ends, logs.lengths, np.inf)[logs.episode] - 1 - logs.time)[steps.kept]

    called = steps.sim_terminated & ~simulated.broken(steps.predicted)
    expected = np.where(simulated.broken(reached), 1.0, called.mean(axis=0))
    missed, false_alarms = (terminated & ~imminent) * (1 - expected), (steps_left > 2) * expected
    excess, total = missed.sum() - false_alarms.sum(), missed.sum() + false_alarms.sum()
    # Where the repeats disagree among themselves, misses and false alarms are both to be expected.
    by_chance = bool((called.any(axis=0) != called.all(axis=0)).any())
    wrong = np.sum(simulated.broken(reached) != terminated)
    if own is not None and not by_chance and wrong >= _FEWEST_DISAGREEMENTS:
        real = Limits.fit(reached, terminated, 0.15)
        if real is not None and 3 * np.sum(real.broken(reached) != terminated) <= wrong:
            return simulated, _where_tested(real, simulated, reached[~terminated]), None, 0.0
    if abs(excess) < _FEWEST_DISAGREEMENTS or (
        by_chance and not significant(abs(excess), np.sqrt(total), _CLEAR)
    ):
        return simulated, simulated, None, 0.0
    if excess < 0:
        return simulated, simulated, None, float(min(-excess / max(called.mean(axis=0).sum(), 1), 1))
    where = state_action(data.spec, reached, steps.applied)
    return (
        simulated,
        simulated,
        _fit_hazard(where, missed, excess / missed.sum(), steps.rows.split, data.rng),
        0.0,
    )


def _where_tested(real: Limits, simulated: Limits, survivors: Array) -> Limits:
    """Return the real limits, and the simulator's on the sides where no logged episode tested them."""
    low = np.where(np.isfinite(real.low) | (survivors < simulated.low).any(axis=0), real.low, simulated.low)
    high = np.where(
        np.isfinite(real.high) | (survivors > simulated.high).any(axis=0), real.high, simulated.high
    )
    return Limits(low, high)


def _fit_hazard(where: Array, missed: Array, share: float, split: Split, rng: np.random.Generator) -> Hazard:
    scaling, log_odds = Scaling.of(where), float(logit(np.clip(missed.mean(), 1e-9, 1 - 1e-9)))
    weights = training_weights(split.held_out_by, MEMBERS)
    targets = np.column_stack([missed, np.full(len(missed), log_odds)])
    networks = train(
        losses.logistic_with_offset,
        scaling(where),
        targets,
        weights,
        rng,
        steps=1000,
        hidden=32,
        outputs=1,
        label="Learning when episodes end",
    )
    return Hazard(scaling, networks, log_odds, float(share))
