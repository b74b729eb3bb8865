"""The arm in MuJoCo, nominal or as the stand-in for a real one, and the nominal arm in Gazebo."""

import os
import tempfile
from dataclasses import dataclass, replace
from functools import cache, partial
from importlib import import_module
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
from gymnasium.spaces import Box

from offenv.bench.paper.kinova import arm
from offenv.core.arrays import Array
from offenv.simulators.factory import call_factory
from offenv.simulators.gazebo.simulator import GazeboSimulator

# The stand-in's faults. They are plausible for such an arm, and measured on none.
_FRICTION = np.repeat([2.0, 0.6], [4, 3])  # N m
_ROTOR_INERTIA = np.repeat([0.5, 0.15], [4, 3])  # kg m^2
_PAYLOAD = 0.8  # kg, which the arm does not compensate
_ENCODER_NOISE = np.repeat([5e-4, 1e-2], 7)  # rad, rad/s


def start(n: int, rng: np.random.Generator) -> Array:
    return np.hstack([arm.HOME + rng.uniform(-0.2, 0.2, (n, 7)), np.zeros((n, 7))])


def score(goal: Array, obs: Array, action: Array, next_obs: Array) -> tuple[Array, Array]:
    """Minus the hand's distance, in metres, from where it is at the joint angles `goal`."""
    return -np.linalg.norm(arm.hand(next_obs[:, :7]) - arm.hand(goal[None]), axis=1), np.zeros(len(obs), bool)


@cache
def physics(stand_in: bool) -> Any:
    mujoco: Any = call_factory(partial(import_module, "mujoco"))
    spec = mujoco.MjSpec.from_string(arm.urdf())
    spec.option.timestep = arm.DT / arm.SUBSTEPS
    for body in spec.bodies[1:]:
        body.gravcomp = 1
    if stand_in:
        spec.body("link_7").add_body(
            pos=arm.FLANGE, ipos=[0, 0, 0], mass=_PAYLOAD, inertia=[1e-3] * 3, explicitinertial=True
        )
        spec.compiler.fusestatic = False
    model = spec.compile()
    if stand_in:
        model.dof_frictionloss[:], model.dof_armature[:] = _FRICTION, _ROTOR_INERTIA
        mujoco.mj_setConst(model, mujoco.MjData(model))
    return model


@dataclass(frozen=True, eq=False)
class _State:
    joints: Array  # (n, 14)
    measured: Array
    pending: Array  # the command that the stand-in has yet to obey


@dataclass(frozen=True, eq=False)
class Kinova:
    goal: Array
    stand_in: bool = False

    dt: ClassVar = arm.DT
    observation_space: ClassVar = Box(-np.inf, np.inf, (14,), np.float64)
    action_space: ClassVar = Box(-arm.SPEED_LIMIT, arm.SPEED_LIMIT, dtype=np.float64)
    observation_names: ClassVar = (*arm.JOINTS, *(f"{joint}_dot" for joint in arm.JOINTS))
    step_cost: ClassVar = 100.0

    def reset(self, n: int, rng: np.random.Generator) -> tuple[_State, Array]:
        physics(self.stand_in)
        joints = start(n, rng)
        state = _State(joints, self._measure(joints, rng), np.zeros((n, 7)))
        return state, state.measured

    def step(self, state: _State, action: Array, rng: np.random.Generator) -> tuple[Any, ...]:
        mujoco: Any = import_module("mujoco")
        model, torques = physics(self.stand_in), arm.SERVO_GAIN * (state.pending if self.stand_in else action)
        timed = np.column_stack([np.zeros(len(action)), state.joints])
        path, _ = import_module("mujoco.rollout").rollout(
            model,
            mujoco.MjData(model),
            timed,
            torques[:, None].repeat(arm.SUBSTEPS, axis=1),
            control_spec=mujoco.mjtState.mjSTATE_QFRC_APPLIED,
        )
        measured = self._measure(path[:, -1, 1:], rng)
        return (
            _State(path[:, -1, 1:], measured, action),
            measured,
            *self.score(state.measured, action, measured),
        )

    def sync(self, state: _State, obs: Array) -> _State:
        return replace(state, joints=state.joints + obs - state.measured, measured=obs)

    def score(self, obs: Array, action: Array, next_obs: Array) -> tuple[Array, Array]:
        return score(self.goal, obs, action, next_obs)

    def _measure(self, joints: Array, rng: np.random.Generator) -> Array:
        return joints + _ENCODER_NOISE * rng.standard_normal(joints.shape) if self.stand_in else joints


def in_gazebo(goal: Array) -> GazeboSimulator:
    with tempfile.TemporaryDirectory() as folder:
        (model := Path(folder) / "gen3.urdf").write_text(arm.urdf(), encoding="utf-8")
        return GazeboSimulator(
            model,
            arm.JOINTS,
            dt=arm.DT,
            substeps=arm.SUBSTEPS,
            action_limit=arm.SPEED_LIMIT,
            effort_per_action=arm.SERVO_GAIN,
            gravity=0.0,
            start=start,
            score=partial(score, goal),
            python=os.environ.get("GAZEBO_PYTHON"),
        )
