"""Gymnasium's Reacher, whose real links have another length."""

from dataclasses import replace
from functools import partial
from typing import Any

import gymnasium
import numpy as np

from offenv.bench.paper.base_policies import Dithered, trained
from offenv.bench.paper.experiment import Experiment
from offenv.bench.task import Task
from offenv.core.arrays import Array

GAMMA, HORIZON = 0.99, 150
_LINK = 0.1


def make(link: float = _LINK) -> gymnasium.Env:
    """The joints and the fingertip move. Masses stay: beside the motors' own inertia they are negligible."""
    env: Any = gymnasium.make("Reacher-v5", max_episode_steps=HORIZON, reward_control_weight=0.1)
    for body in ("body1", "fingertip"):
        env.unwrapped.model.body(body).pos[0] += link - _LINK
    return env


def reach(gains: Array, obs: Array) -> Array:
    """Linear in the joints' speeds, and in the torques that would pull the fingertip toward the target."""
    shoulder, elbow = np.arctan2(obs[:, 2:4], obs[:, :2]).T
    miss = (obs[:, 8] + 1j * obs[:, 9]) / _LINK
    upper, fore = np.exp(1j * shoulder), np.exp(1j * (shoulder + elbow))
    pulls = [np.imag(np.conj(arm) * miss) for arm in (upper + fore, fore)]
    return np.clip(np.column_stack([*pulls, obs[:, 6:8] / 10]) @ gains, -1, 1)


def _tasks(link: float, delta: float) -> dict[str, Task]:
    noisy = partial(Dithered, partial(reach, trained("reacher")))
    return {
        str(alpha): Task(make, partial(make, link), noisy(alpha), {"behaviour": noisy(delta)}, HORIZON, GAMMA)
        for alpha in (0.0, 0.1, 0.2)
    }


EXPERIMENT = Experiment(
    "Reacher",
    _tasks,
    gap=0.075,
    delta=0.5,
    swept_target="0.1",
    deltas=(0.4, 0.5, 0.6),
    gaps=(0.125, 0.075, 0.05, 0.03),
    gap_percent=lambda link: 100 * (1 - link / _LINK),
    gap_label="Links, % shorter than the simulator's",
)
# The paper's other lengths. At 0.075 m the gap's gains and losses nearly cancel in the return.
OTHER_LINKS = {
    f"reacher-{link}": replace(EXPERIMENT, title=f"Reacher, {link} m", gap=link, deltas=(), gaps=())
    for link in (0.05, 0.125)
}
