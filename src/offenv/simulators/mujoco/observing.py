"""Makes the observer that `MujocoSimulator`'s `observe` describes."""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from offenv.core.arrays import Array
from offenv.core.errors import InputError, users_code
from offenv.simulators.mujoco.library import FREE, Data, Model, mujoco
from offenv.simulators.mujoco.observer import Observer
from offenv.simulators.mujoco.robot import Robot
from offenv.simulators.mujoco.signals import COMMANDS, Signal, named_signal, of_commands, of_coordinates


def make_observer(model: Model, observe: Any, commands: int) -> Observer:
    """The commands come last, unless a list of names gives them another place."""
    last = [of_commands(commands)] if commands else []
    if observe is None:
        return Observer(model, [of_coordinates(model, "", np.arange(model.nq + model.nv)), *last], None)
    if callable(observe):
        function: Callable[..., Any] = observe
        signal = _of_function(model, function)
        return Observer(model, [signal, *last], function if signal.coordinates is None else None)

    names = list(observe) if isinstance(observe, Iterable) and not isinstance(observe, str) else []
    if not (names and all(isinstance(name, str) for name in names) and len(set(names)) == len(names)):
        raise InputError(
            f"observe is {observe!r}. Give a list of different names, such as ['joint_positions'], or a "
            "function observe(data)."
        )
    if COMMANDS in names and not commands:
        raise InputError(f"observe has {COMMANDS!r}, but there are none. Give commands=[(low, high), ...].")
    robot = Robot(model)
    signals = [last[0] if name == COMMANDS else named_signal(robot, name) for name in names]
    observer = Observer(model, signals if COMMANDS in names else signals + last, None)
    for joint in np.flatnonzero((model.jnt_type == FREE) & np.isin(model.jnt_bodyid, robot.bodies)).tolist():
        observer.keep_standing(robot, joint)
    return observer


def _of_function(model: Model, observe: Callable[[Data], Array]) -> Signal:
    """Tries the function in a few states, to see whether each column is an entry of `qpos` or `qvel`."""
    rng, data, matches = np.random.default_rng(0), mujoco.MjData(model), []
    with users_code("The simulator's observe", "It is called as observe(data), and returns one flat array."):
        for _ in range(3):
            mujoco.mj_resetDataKeyframe(model, data, 0) if model.nkey else mujoco.mj_resetData(model, data)
            mujoco.mj_integratePos(model, data.qpos, rng.uniform(-1, 1, model.nv), 0.1)
            data.qvel[:] = rng.uniform(-1, 1, model.nv)
            mujoco.mj_forward(model, data)
            coordinates = np.concatenate([data.qpos, data.qvel])
            matches.append(np.isclose(np.ravel(observe(data))[:, None], coordinates, 1e-6, 0))
        always = np.all(matches, axis=0)
    if always.any(axis=1).all():
        return of_coordinates(model, "", always.argmax(axis=1))
    return Signal("", [f"obs_{column}" for column in range(len(always))])
