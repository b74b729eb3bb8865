"""Short seeded runs of a simulator. It has no `observe`, so a sync is judged by the steps that follow."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from offenv.core.arrays import Array
from offenv.core.protocols import BatchedSimulator

# From the step number, the rows being run and their observations to what to sync to, or None for no sync.
Targets = Callable[[int, slice, Array], Array | None]


@dataclass(frozen=True)
class Run:
    observation: Array  # (steps + 1, rows, ...), each as it was before any sync
    reward: Array  # (steps, rows)
    stepped: Array  # (steps, rows): the copy had not terminated before this step


def row_count(sim: BatchedSimulator) -> int:
    """As many copies as a fraction of a second allows."""
    return int(np.clip(2400 / sim.step_cost, 32, 256))


def run(sim: BatchedSimulator, actions: Array, seed: int, targets: Targets | None = None) -> Run:
    """Play `actions`, of shape `(steps, rows, ...)`, one batch of rows after another."""
    batches = [
        _run_batch(sim, actions, slice(first, first + sim.max_batch), seed, targets)
        for first in range(0, actions.shape[1], sim.max_batch)
    ]
    return Run(*(np.concatenate(parts, axis=1) for parts in zip(*batches, strict=True)))


def _run_batch(
    sim: BatchedSimulator, actions: Array, rows: slice, seed: int, targets: Targets | None
) -> tuple[Array, Array, Array]:
    rng = np.random.default_rng([seed, rows.start])
    actions = actions[:, rows]
    state, observation = sim.reset(actions.shape[1], rng)
    observations = np.repeat(observation[None], len(actions) + 1, axis=0)
    rewards, stepped = np.zeros(actions.shape[:2]), np.zeros(actions.shape[:2], dtype=bool)
    active = np.ones(actions.shape[1], dtype=bool)
    for step, action in enumerate(actions):
        target = targets(step, rows, observation) if targets else None
        if target is not None:
            state = sim.sync(state, target)
        state, observation, rewards[step], terminated = sim.step(state, action, rng, active)
        observations[step + 1], stepped[step] = observation, active
        active = active & ~terminated
        if not active.any():
            break
    return observations, rewards, stepped
