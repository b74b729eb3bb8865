"""Stand-ins for Gymnasium's Hopper, Walker2d and Ant, with its starts, observations, rewards and endings."""

# MuJoCo has no type stubs.
# pyright: reportAttributeAccessIssue=false

from abc import abstractmethod
from importlib.resources import files
from typing import Any, ClassVar

import gymnasium
import mujoco
import numpy as np
from gymnasium.spaces import Box
from mujoco.batch import Batch

from offenv.bench.walking.faults import BASE, Faults, draw_faults
from offenv.bench.walking.robot import Copies, StandIn
from offenv.core.arrays import Array


class Walker(StandIn):
    """A robot that is paid for its forward speed and for staying up, less the cost of its actions."""

    gymnasium_id: ClassVar[str]
    gymnasium_options: ClassVar[dict[str, Any]] = {}
    xml: ClassVar[str]
    horizon: ClassVar[int] = 300
    frame_skip: ClassVar[int] = 4
    action_cost: ClassVar[float] = 1e-3
    unobserved: ClassVar[int] = 1  # how many of the first entries of qpos

    def __init__(self, faults: Faults) -> None:
        super().__init__(self._spec(), faults, self.frame_skip)
        width = self.model.nq + self.model.nv - self.unobserved
        self.observation_space = Box(-np.inf, np.inf, (width,), np.float64)
        self.action_space = Box(-1.0, 1.0, (self.model.nu,), np.float32)

    @classmethod
    def drawn(cls, seed: int, *, parameters_only: bool = False) -> "Walker":
        model = cls._spec().compile()
        dt = model.opt.timestep * cls.frame_skip
        return cls(draw_faults(model, dt, seed, parameters_only=parameters_only))

    @classmethod
    def simulator(cls) -> gymnasium.Env:
        """Make Gymnasium's own environment, which knows of no fault."""
        return gymnasium.make(cls.gymnasium_id, max_episode_steps=cls.horizon, **cls.gymnasium_options)

    @classmethod
    def _spec(cls) -> mujoco.MjSpec:
        return mujoco.MjSpec.from_file(str(files("gymnasium") / "envs" / "mujoco" / "assets" / cls.xml))

    def starts(self, n: int, rng: np.random.Generator) -> tuple[Array, Array]:
        qpos = self.model.qpos0 + rng.uniform(-0.005, 0.005, (n, self.model.nq))
        return qpos, rng.uniform(-0.005, 0.005, (n, self.model.nv))

    def observe(self, qpos: Array, qvel: Array, previous: Array | None, rng: np.random.Generator) -> Array:
        return np.hstack([qpos[:, self.unobserved :], np.clip(qvel, -10, 10)])

    def outcome(self, before: Array, action: Array, state: Copies) -> tuple[Array, Array]:
        speed = (self.position(state.physics)[:, 0] - before[:, 0]) / self.dt
        healthy = self.healthy(state.physics.qpos, state.physics.qvel)
        return speed + healthy - self.action_cost * np.sum(action**2, axis=1), ~healthy

    @abstractmethod
    def healthy(self, qpos: Array, qvel: Array) -> Array: ...


class Hopper(Walker):
    gymnasium_id, xml = "Hopper-v5", "hopper.xml"

    def healthy(self, qpos: Array, qvel: Array) -> Array:
        bounded = (np.abs(np.hstack([qpos[:, 2:], qvel])) < 100).all(axis=1)
        return bounded & (qpos[:, 1] > 0.7) & (np.abs(qpos[:, 2]) < 0.2)


class Walker2d(Walker):
    gymnasium_id, xml = "Walker2d-v5", "walker2d_v5.xml"

    def healthy(self, qpos: Array, qvel: Array) -> Array:
        return (qpos[:, 1] > 0.8) & (qpos[:, 1] < 2.0) & (np.abs(qpos[:, 2]) < 1.0)


class Ant(Walker):
    """It has no force sensors, so contact forces are in neither its observation nor its reward."""

    gymnasium_id, xml = "Ant-v5", "ant.xml"
    gymnasium_options: ClassVar = {"include_cfrc_ext_in_observation": False, "contact_cost_weight": 0.0}
    horizon, frame_skip, action_cost, unobserved = 80, 5, 0.5, 2

    def starts(self, n: int, rng: np.random.Generator) -> tuple[Array, Array]:
        qpos = self.model.qpos0 + rng.uniform(-0.1, 0.1, (n, self.model.nq))
        return qpos, 0.1 * rng.standard_normal((n, self.model.nv))

    def observe(self, qpos: Array, qvel: Array, previous: Array | None, rng: np.random.Generator) -> Array:
        return np.hstack([qpos[:, self.unobserved :], qvel])

    def position(self, physics: Batch) -> Array:
        """Gymnasium's Ant reads the torso's `xpos`, which differs a little from `qpos` after a step."""
        return physics.xpos[:, BASE].copy()

    def healthy(self, qpos: Array, qvel: Array) -> Array:
        return (qpos[:, 2] >= 0.2) & (qpos[:, 2] <= 1.0)


WALKERS: dict[str, type[Walker]] = {"hopper": Hopper, "walker2d": Walker2d, "ant": Ant}
