"""Sync for Gymnasium's MuJoCo environments, v4 and v5. Imported only once such an environment exists.

Only `qpos` and `qvel` are set. Contact forces, inertias and fingertip positions follow from them at the next
step; the unobserved position on the floor, actuator states and the solver's warm start are kept.
"""

import math
from collections.abc import Callable
from typing import Any

import mujoco as _mujoco
import numpy as np

from offenv.core.arrays import Array
from offenv.simulators.gym.family import Family, nearest_angle
from offenv.simulators.joint_names import joint_names

mujoco: Any = _mujoco  # its compiled functions have no type stubs
Write = Callable[[Any, Array], None]

_SPEED_LIMIT = 10.0  # where Hopper, Walker2d and InvertedDoublePendulum clip the velocities they report
_STEP_COSTS = {
    "inverted_pendulum": 30,
    "inverted_double_pendulum": 70,
    "reacher": 40,
    "pusher": 60,
    "swimmer": 70,
    "hopper": 100,
    "walker2d": 120,
    "half_cheetah": 40,
    "ant": 210,
    "humanoid": 260,
    "humanoidstandup": 390,
}
# How many leading coordinates, the position on the floor, the observation may leave out.
_FLOOR_COORDINATES = {
    "inverted_pendulum": 0,
    "hopper": 1,
    "walker2d": 1,
    "half_cheetah": 1,
    "swimmer": 2,
    "ant": 2,
    "humanoid": 2,
    "humanoidstandup": 2,
}
# Their reward uses where the bodies were before the step, or their sync does.
_READ_BODY_POSITIONS = {
    "ant_v4",
    "ant_v5",
    "humanoid_v4",
    "humanoid_v5",
    "reacher_v4",
    "pusher_v4",
    "pusher_v5",
}


def mujoco_family(env: Any, stock_class: Any, *, customised: bool) -> Family | None:
    """`customised` says that the user's own code runs too, and may read anything from the scene."""
    module = stock_class.__module__.rpartition(".")[2]
    name, _, version = module.rpartition("_")
    if version not in ("v4", "v5") or name not in _STEP_COSTS:
        return None
    known = _coordinates(env, name) if name in _FLOOR_COORDINATES else _fixed_layout(env, name)
    if known is None:
        return None
    write, members = known
    if customised or module in _READ_BODY_POSITIONS:
        write = _moving_bodies(write, mujoco.mj_forward if customised else mujoco.mj_kinematics)
    members["observation_names"] += [
        f"obs_{column}" for column in range(len(members["observation_names"]), len(stock_class._get_obs(env)))
    ]
    lift = _lift_limits if not customised and _only_commands_are_limited(env) else None
    return Family(stock_class._get_obs, write, _STEP_COSTS[name], members, lift_limits=lift)


def _only_commands_are_limited(env: Any) -> bool:
    """And at the action space's own bounds, so that lifting the limits changes nothing within it."""
    model, space = env.model, env.action_space
    bounds = np.column_stack([space.low, space.high])
    same = bounds.shape == model.actuator_ctrlrange.shape and np.allclose(bounds, model.actuator_ctrlrange)
    others = (model.actuator_forcelimited, model.actuator_actlimited, model.jnt_actfrclimited)
    return same and not any(limited.any() for limited in others)


def _lift_limits(env: Any) -> None:
    env.model.opt.disableflags |= int(mujoco.mjtDisableBit.mjDSBL_CLAMPCTRL)


def _moving_bodies(write: Write, refresh: Callable[[Any, Any], None]) -> Write:
    """After a step, body positions lag `qpos` by part of a substep, and rewards are differences of them.

    So move them as far as the sync moves the true positions: recomputing them would drop the lag.
    """

    def write_and_move(env: Any, observation: Array) -> None:
        model, data = env.model, env.data
        frames, centres, warm_start = data.xpos.copy(), data.xipos.copy(), data.qacc_warmstart.copy()
        write_from = data.qpos.copy()
        write(env, observation)  # before anything is recomputed: Pusher's needs the lagging positions
        write_to = data.qpos.copy()
        data.qpos[:] = write_from
        mujoco.mj_kinematics(model, data)
        frames -= data.xpos
        centres -= data.xipos
        data.qpos[:] = write_to
        refresh(model, data)
        data.xpos[:] += frames
        data.xipos[:] += centres
        data.qacc_warmstart[:] = warm_start

    return write_and_move


def _set_clipped(velocity: Array, observed: Array) -> None:
    """Move by the observation minus our own, which keeps any speed beyond what the sensor reports."""
    velocity -= np.minimum(np.maximum(velocity, -_SPEED_LIMIT), _SPEED_LIMIT)
    velocity += observed


def _coordinates(env: Any, name: str) -> tuple[Write, dict[str, Any]]:
    """For observations that begin with `qpos` and `qvel`, whatever the model file."""
    excluded = getattr(env, "_exclude_current_positions_from_observation", True)
    skipped = _FLOOR_COORDINATES[name] if excluded else 0
    positions = env.model.nq - skipped
    velocities = slice(positions, positions + env.model.nv)
    clipped = name in ("hopper", "walker2d")

    def write(env: Any, observation: Array) -> None:
        env.data.qpos[skipped:] = observation[:positions]
        if clipped:
            _set_clipped(env.data.qvel, observation[velocities])
        else:
            env.data.qvel[:] = observation[velocities]

    position_names, velocity_names = joint_names(env.model)
    quaternions = [
        range(column, column + 4)
        for column, label in enumerate(position_names[skipped:])
        if label.endswith(".qw")
    ]
    return write, {"observation_names": position_names[skipped:] + velocity_names, "quaternions": quaternions}


def _fixed_layout(env: Any, name: str) -> tuple[Write, dict[str, Any]] | None:
    """For observations whose columns are tied to the stock model's joints."""
    joints, speeds = joint_names(env.model)
    if name == "inverted_double_pendulum" and len(joints) == 3:
        names = [
            "x",
            "sin_hinge",
            "sin_hinge2",
            "cos_hinge",
            "cos_hinge2",
            "x_dot",
            "hinge_dot",
            "hinge2_dot",
        ]
        return _write_double_pendulum, {"observation_names": names}
    if name == "reacher" and len(joints) == 4:
        names = ["cos_joint0", "cos_joint1", "sin_joint0", "sin_joint1", "target_x", "target_y"]
        names += ["joint0_dot", "joint1_dot", "fingertip_error_x", "fingertip_error_y"]
        return _write_reacher, {"observation_names": names, "exogenous": [4, 5]}
    if name == "pusher" and joints[7:] == ["obj_slidey", "obj_slidex", "goal_slidey", "goal_slidex"]:
        places = [f"{body}_{axis}" for body in ("fingertip", "object", "goal") for axis in "xyz"]
        return _write_pusher, {
            "observation_names": joints[:7] + speeds[:7] + places,
            "exogenous": [20, 21, 22],
        }
    return None


def _write_double_pendulum(env: Any, observation: Array) -> None:
    x, sin1, sin2, cos1, cos2 = observation[:5].tolist()
    qpos = env.data.qpos
    qpos[:] = x, nearest_angle(cos1, sin1, qpos[1]), nearest_angle(cos2, sin2, qpos[2])
    _set_clipped(env.data.qvel, observation[5:8])


def _write_reacher(env: Any, observation: Array) -> None:
    cos0, cos1, sin0, sin1, target_x, target_y = observation[:6].tolist()
    qpos = env.data.qpos
    # The elbow has soft stops at 3 rad. It can overshoot past pi, but only a small move may follow it
    # there: for a large one, the short way round leads through the stop.
    elbow = nearest_angle(cos1, sin1, qpos[1])
    if not abs(elbow - qpos[1]) < 0.3:
        elbow = math.atan2(sin1, cos1)
    qpos[:] = nearest_angle(cos0, sin0, qpos[0]), elbow, target_x, target_y
    env.data.qvel[:2] = observation[6:8]


def _write_pusher(env: Any, observation: Array) -> None:
    data = env.data
    data.qpos[:7], data.qvel[:7] = observation[:7], observation[7:14]
    # Each body slides on a y joint, then an x joint.
    data.qpos[7:9] += (observation[17:19] - data.body("object").xpos[:2])[::-1]
    data.qpos[9:11] += (observation[20:22] - data.body("goal").xpos[:2])[::-1]
