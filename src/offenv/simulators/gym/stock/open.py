"""Decides whether equations may stand in for the environments that a function makes."""

import pickle
from collections.abc import Callable
from importlib import import_module
from types import SimpleNamespace
from typing import Any

import gymnasium
import numpy as np

from offenv.simulators.gym.stock.batch import Equations, StockBatch
from offenv.simulators.gym.stock.keywords import VariedEquations
from offenv.simulators.gym.survey import Survey
from offenv.simulators.gym.wrappers import is_bookkeeping, layers_of
from offenv.simulators.keywords import Keywords
from offenv.simulators.random_actions import as_sample, random_actions

# From the module under gymnasium.envs. Of the v4 environments, the others are rewarded differently.
_EQUATIONS = {
    "classic_control.pendulum": "classic.Pendulum",
    "classic_control.cartpole": "classic.CartPole",
    "mujoco.half_cheetah_v4": "mujoco_tasks.HalfCheetah",
    "mujoco.half_cheetah_v5": "mujoco_tasks.HalfCheetah",
    "mujoco.swimmer_v4": "mujoco_tasks.Swimmer",
    "mujoco.swimmer_v5": "mujoco_tasks.Swimmer",
    "mujoco.hopper_v5": "mujoco_tasks.Hopper",
    "mujoco.walker2d_v5": "mujoco_tasks.Walker",
    "mujoco.inverted_pendulum_v5": "mujoco_tasks.InvertedPendulum",
    "mujoco.reacher_v5": "mujoco_tasks.Reacher",
}
_COPIES_COMPARED = 64
_EPISODES, _STEPS = 3, 20
_PLAIN = (bool, int, float, str, tuple, list, np.number, np.ndarray)


def open_stock(
    first: gymnasium.Env, make: Callable[[], gymnasium.Env], survey: Survey, keywords: Keywords | None
) -> StockBatch | None:
    """None unless the copies are unwrapped and all alike, and a live one steps as the equations do.

    The keywords become its own free parameters if the equations can take them copy by copy.
    """
    name = _EQUATIONS.get(type(first.unwrapped).__module__.removeprefix("gymnasium.envs."))
    if name is None or survey.family is None or survey.customised or survey.setter is not None:
        return None
    env: Any = make()
    parameters = _parameters(env)
    if env.unwrapped is first.unwrapped or any(
        _parameters(make()) != parameters for _ in range(_COPIES_COMPARED - 1)
    ):
        return None
    env, (module, _, kind) = env.unwrapped, name.partition(".")
    settings = _settings(env)
    try:
        equations = getattr(import_module(f"offenv.simulators.gym.stock.{module}"), kind)(settings)
        if not _agree(equations, env, survey.family.revive):
            return None
        if keywords is not None and module == "classic":
            equations = VariedEquations(type(equations), keywords, settings)
            if not _agree_across(equations, keywords, survey.family.revive):
                return None
    except (AttributeError, ValueError):  # another release of Gymnasium, or a model of another shape
        return None
    return _batch(equations, env, survey)


def stock_like(stock: StockBatch, env: gymnasium.Env, survey: Survey) -> StockBatch:
    """The same equations, with the settings of another environment from the same factory."""
    kind: Any = type(stock.equations)
    return _batch(kind(_settings(env.unwrapped)), env.unwrapped, survey)


def _batch(equations: Equations, env: Any, survey: Survey) -> StockBatch:
    lift_limits = survey.family and survey.family.lift_limits
    if lift_limits is not None:
        lift_limits(env)
    return StockBatch(equations, survey.members, unlimited=lift_limits is not None)


def _parameters(env: gymnasium.Env) -> bytes:
    *wrappers, base = layers_of(env)
    bare = all(map(is_bookkeeping, wrappers))
    return pickle.dumps((str(type(base)), bare, list(vars(base)), _settings(base)))


def _settings(env: Any) -> SimpleNamespace:
    """The environment itself would not do: a MuJoCo one forgets every change to it when it is pickled."""
    own = {name: value for name, value in vars(env).items() if isinstance(value, _PLAIN) or name == "model"}
    return SimpleNamespace(**own | {"dt": getattr(env, "dt", None)})


def _agree_across(equations: Equations, keywords: Keywords, revive: Callable[[Any], None]) -> bool:
    """A factory may do more with a keyword than set constants, so try the ends of the ranges too."""
    for values in zip(*((each.low, each.high) for each in keywords.free.values()), strict=True):
        env = keywords.maker(values)()
        *wrappers, base = layers_of(env)
        parameters = {name: np.array([value]) for name, value in zip(keywords.free, values, strict=True)}
        if not (
            all(map(is_bookkeeping, wrappers)) and _agree(equations, base, revive, parameters=parameters)
        ):
            return False
    return True


def _agree(equations: Equations, env: Any, revive: Callable[[Any], None], **parameters: Any) -> bool:
    def close(ours: Any, theirs: Any) -> bool:
        return bool(np.allclose(ours[0], theirs, rtol=1e-5, atol=1e-5))

    for seed in range(_EPISODES):
        states, observation = equations.reset(1, np.random.default_rng(seed), **parameters)
        if not close(observation, env.reset(seed=seed)[0]):
            return False
        for action in random_actions(env.action_space, _STEPS, np.random.default_rng(seed)):
            action = as_sample(env.action_space, action)
            states, *ours = equations.step(states, np.array([action]))
            if not all(map(close, ours, env.step(action))):
                return False
            revive(env)
    return True
