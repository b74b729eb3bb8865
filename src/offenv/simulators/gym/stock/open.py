"""Decides whether equations may stand in for the environments that a function makes."""

import pickle
from collections.abc import Callable
from importlib import import_module
from importlib.util import find_spec
from types import SimpleNamespace
from typing import Any

import gymnasium
import numpy as np

from offenv.simulators.gym.stock.batch import StockBatch, TaskBatch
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
    "mujoco.ant_v5": "mujoco_tasks.Ant",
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
    env, (module, _, kind), revive = env.unwrapped, name.partition("."), survey.family.revive
    if module == "mujoco_tasks" and find_spec("mujoco.batch") is None:
        return None
    try:
        equations = getattr(import_module(f"offenv.simulators.gym.stock.{module}"), kind)
        batch_type = StockBatch if module == "classic" else TaskBatch
        stock, settings = _batch(batch_type, equations, env, survey), _settings(env)
        if not _agree(stock, env, revive):
            return None
        if keywords is not None and module == "classic":
            stock = StockBatch(
                VariedEquations(equations, keywords, settings), survey.members, stock._unlimited
            )
            if not _agree_across(stock, keywords, revive):
                return None
    except (AttributeError, ValueError):  # another release of Gymnasium, or a model of another shape
        return None
    return stock


def stock_like(stock: StockBatch, env: gymnasium.Env, survey: Survey) -> StockBatch:
    """The same equations, with the settings of another environment from the same factory."""
    return _batch(type(stock), type(stock.equations), env.unwrapped, survey)


def _batch(
    batch_type: type[StockBatch], equations: Callable[[Any], Any], env: Any, survey: Survey
) -> StockBatch:
    lift_limits = survey.family and survey.family.lift_limits
    if lift_limits is not None:
        lift_limits(env)
    return batch_type(equations(_settings(env)), survey.members, unlimited=lift_limits is not None)


def _parameters(env: gymnasium.Env) -> bytes:
    *wrappers, base = layers_of(env)
    bare = all(map(is_bookkeeping, wrappers))
    return pickle.dumps((str(type(base)), bare, list(vars(base)), _settings(base)))


def _settings(env: Any) -> SimpleNamespace:
    """The environment itself would not do: a MuJoCo one forgets every change to it when it is pickled."""
    own = {name: value for name, value in vars(env).items() if isinstance(value, _PLAIN) or name == "model"}
    return SimpleNamespace(**own | {"dt": getattr(env, "dt", None)})


def _agree_across(stock: StockBatch, keywords: Keywords, revive: Callable[[Any], None]) -> bool:
    """A factory may do more with a keyword than set constants, so try the ends of the ranges too."""
    for values in zip(*((each.low, each.high) for each in keywords.free.values()), strict=True):
        env = keywords.maker(values)()
        *wrappers, base = layers_of(env)
        parameters = {name: np.array([value]) for name, value in zip(keywords.free, values, strict=True)}
        if not (all(map(is_bookkeeping, wrappers)) and _agree(stock, base, revive, parameters=parameters)):
            return False
    return True


def _agree(stock: StockBatch, env: Any, revive: Callable[[Any], None], **parameters: Any) -> bool:
    def close(ours: Any, theirs: Any) -> bool:
        return bool(np.allclose(ours[0], theirs, rtol=1e-5, atol=1e-5))

    for seed in range(_EPISODES):
        rng = np.random.default_rng(seed)
        state, observation = stock.reset(1, rng, **parameters)
        if not close(observation, env.reset(seed=seed)[0]):
            return False
        for action in random_actions(env.action_space, _STEPS, np.random.default_rng(seed)):
            state, *ours = stock.step(state, np.array([action]), rng, np.ones(1, bool))
            if not all(map(close, ours, env.step(as_sample(env.action_space, action)))):
                return False
            revive(env)
    return True
