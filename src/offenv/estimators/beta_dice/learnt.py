"""Critic features learnt in the simulator, which knows the shape of the policy's value if not its level.

The policy's own rollouts seldom go where the logs do, nor show what a bad state is worth. So each rollout
here begins with a detour of logged actions, and the policy has to recover from it.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from offenv.core.arrays import Array
from offenv.core.errors import InputError
from offenv.core.protocols import Policy
from offenv.estimators.problem import Problem
from offenv.learning import losses
from offenv.learning.folds import grouped_folds, training_weights
from offenv.learning.network import Networks
from offenv.learning.scaling import Scaling
from offenv.learning.training import train
from offenv.rollouts.occupancy import Occupancy
from offenv.rollouts.run import roll_out

_DETOUR = 1 / 6  # of the horizon, at most
_MEMBERS, _FOLDS, _STEPS = 2, 5, 2500
_FEWEST_ROWS = 200
_FARTHEST = 8.0  # in standard deviations


@dataclass(frozen=True, eq=False)
class LearntCritic:
    """Networks that approximate the policy's Q function in the simulator."""

    scaling: Scaling
    networks: Networks

    def __call__(self, points: Array) -> tuple[Array, Array]:
        """The value, standardised, and the last hidden layers. Columns after the action are ignored."""
        scaled = self.scaling(points[:, : len(self.scaling.mean)])
        scaled = np.clip(scaled, -_FARTHEST, _FARTHEST).astype(np.float32)
        layers = [self.networks.features(member, scaled) for member in range(_MEMBERS)]
        last = zip(layers, self.networks.weights[-1], self.networks.biases[-1], strict=True)
        return np.mean([layer @ weight + bias for layer, weight, bias in last], axis=0), np.hstack(layers)


def learn_critic(
    problem: Problem, policy: Policy, usual: Occupancy, time_left: Array, rng: np.random.Generator
) -> LearntCritic | None:
    """Regress the simulator's returns after detours on the state and action; None if it cannot be run.

    `time_left` is the share of the discounted horizon that each step still has before it.
    """
    if not problem.can_simulate:
        return None
    logs, objective, spec = problem.logs, problem.objective, problem.sim.spec
    longest = int(_DETOUR * objective.steps) + 1
    detouring = _Detouring(
        policy, np.concatenate([logs.observation, usual.observation]), logs.action, longest
    )
    try:
        steps = roll_out(
            detouring,
            problem.sim,
            objective,
            rng,
            problem.budget,
            allowance=problem.budget.critic_rollouts,
            label="Recovering from detours",
        ).occupancy
    except InputError:  # nobody promised that the simulator and the policy survive a detour
        return None
    since = steps.time - np.concatenate(detouring.lengths)[steps.episode]
    rows = np.flatnonzero((since >= -1) & (since < longest))  # from the detour's last action on
    if len(rows) < _FEWEST_ROWS:
        return None
    # A few rollouts that run away would otherwise be all that the networks learn.
    rewards = np.concatenate([[0.0], logs.reward, usual.reward]) * objective.mass
    returns = steps.return_to_go[rows] / time_left[np.minimum(steps.time[rows], len(time_left) - 1)]
    returns = np.clip(returns, rewards.min(), rewards.max())[:, None]
    points = spec.encode(steps.observation[rows], steps.action[rows])
    scaling = Scaling.of(points)
    inputs = np.clip(scaling(points), -_FARTHEST, _FARTHEST)
    weights = training_weights(grouped_folds(steps.episode[rows], _FOLDS), _MEMBERS)
    targets = Scaling.of(returns)(returns)
    networks = train(losses.squared, inputs, targets, weights, rng, steps=_STEPS, label="Learning a critic")
    return LearntCritic(scaling, networks)


class _Detouring:
    """Takes logged actions at random for a while, or until it leaves the range of what has been `seen`."""

    has_memory = True

    def __init__(self, policy: Policy, seen: Array, actions: Array, longest: int) -> None:
        self._policy, self._actions, self._longest = policy, actions, longest
        self.step_cost, self.sees_images = policy.step_cost, policy.sees_images
        self._low, self._high = seen.min(axis=0), seen.max(axis=0)
        self.lengths: list[Array] = []  # of each episode's detour, by batch

    def reset(self, n: int) -> tuple[Any, int]:
        return self._policy.reset(n), 0

    def act(self, memory: Any, observation: Array, rng: np.random.Generator) -> tuple[Any, Array]:
        (inner, time), n = memory, len(observation)
        if time == 0:
            self.lengths.append(rng.integers(self._longest + 1, size=n))
        lengths = self.lengths[-1]
        outside = ((observation < self._low) | (observation > self._high)).reshape(n, -1).any(axis=1)
        lengths[outside] = np.minimum(lengths[outside], time)
        inner, action = self._policy.act(inner, observation, rng)
        if (astray := time < lengths).any():
            action[astray] = rng.choice(self._actions, astray.sum())
            inner = self._policy.remember(inner, action)
        return (inner, time + 1), action

    def remember(self, memory: Any, command: Array) -> Any:
        return self._policy.remember(memory[0], command), memory[1]
