"""Each copy runs with its own values of the free parameters, however they were declared."""

import cloudpickle
import gymnasium
import numpy as np
import pytest
from gymnasium.spaces import Box, Dict

import offenv
from offenv.simulators.open import open_simulator


class Cart:
    """It moves by push / mass - drag each step."""

    observation_space = action_space = Box(-np.inf, np.inf, (1,))

    def __init__(self, push=1.0):
        self.push = push
        self.free_parameters = {
            "mass": (2, 1, 4),
            "drag/left": offenv.Parameter(0, 0, 1, "m", group="drag"),
            "drag/right": offenv.Parameter(0.25, 0, 1, "m", group="drag"),
        }

    def reset(self, n, rng, parameters=None):
        p = parameters or {"mass": np.full(n, 2.0), "drag/left": 0.0, "drag/right": 0.25}
        return self.push / p["mass"] - p["drag/left"] - p["drag/right"], np.zeros((n, 1))

    def step(self, moves, action, rng):
        return moves, moves[:, None], np.zeros(len(moves)), np.zeros(len(moves), bool)


def moves(sim, n, **parameters):
    rng = np.random.default_rng(0)
    state, _ = sim.reset(n, rng, {name: np.array(values) for name, values in parameters.items()})
    return sim.step(state, np.zeros((n, 1)), rng, np.ones(n, bool)).observation.ravel().tolist()


def test_parameters_left_out_are_nominal():
    sim = open_simulator(Cart())
    assert sim.free_parameters["mass"] == offenv.Parameter(2, 1, 4)
    assert moves(sim, 2) == [0.25, 0.25]
    assert moves(sim, 2, mass=[1, 4]) == [0.75, 0]


def test_a_choice_selects_by_name_or_group_and_overrides_ranges():
    assert open_simulator(Cart(), {}).free_parameters == {}
    sim = open_simulator(Cart(), {"drag": (0.125, 0, 0.5), "drag/right": None})
    assert sim.free_parameters == {
        "drag/left": offenv.Parameter(0.125, 0, 0.5, "m", group="drag"),
        "drag/right": offenv.Parameter(0.25, 0, 1, "m", group="drag"),
    }
    assert moves(sim, 1) == [0.125]


def test_a_factorys_keywords_mix_with_its_simulators_own_parameters():
    sim = cloudpickle.loads(cloudpickle.dumps(open_simulator(Cart, {"push": (2, 0, 8), "mass": None})))
    assert moves(sim, 1) == [0.75]
    assert moves(sim, 4, push=[8, 2, 8, 4], mass=[1, 2, 4, 4]) == [7.75, 0.75, 1.75, 0.75]


def test_parameters_pass_through_a_dict_observation():
    class DictCart(Cart):
        observation_space = Dict({"x": Cart.observation_space})

        def reset(self, n, rng, parameters=None):
            state, observation = super().reset(n, rng, parameters)
            return state, {"x": observation}

        def step(self, state, action, rng):
            state, observation, *rest = super().step(state, action, rng)
            return state, {"x": observation}, *rest

    sim = open_simulator(DictCart, {"push": (1, 0, 8), "mass": None})
    assert moves(sim, 2, push=[8, 1], mass=[4, 1]) == [1.75, 0.75]


def cartpole(length):
    env = gymnasium.make("CartPole-v1")
    env.unwrapped.length = length
    return env


def wrapped_pendulum(g):
    return gymnasium.wrappers.TransformReward(gymnasium.make("Pendulum-v1", g=g), lambda reward: 2 * reward)


@pytest.mark.parametrize(
    ("source", "name", "make"),
    [
        ("Pendulum-v1", "g", lambda g: gymnasium.make("Pendulum-v1", g=g)),
        (cartpole, "length", cartpole),
        (wrapped_pendulum, "g", wrapped_pendulum),
    ],
)
def test_an_environments_keyword_is_set_copy_by_copy(source, name, make):
    sim, rng, values = (
        open_simulator(source, {name: (2, 1, 9)}),
        np.random.default_rng(0),
        [7.0, 2.0, 7.0, 3.0],
    )
    state, start = sim.reset(4, rng, {name: np.array(values)})
    action = np.ones((4, *sim.spec.action_space.shape), sim.spec.action_space.dtype)
    step = sim.step(sim.sync(state, start[::-1]), action, rng, np.ones(4, bool))
    for row, value in enumerate(values):
        env, seen = make(value), start[::-1][row]
        env.reset(seed=0)
        env.unwrapped.state = seen if len(seen) == 4 else np.array([np.arctan2(seen[1], seen[0]), seen[2]])
        observation, reward, *_ = env.step(action[row])
        np.testing.assert_allclose(step.observation[row], observation, atol=1e-5)
        assert step.reward[row] == pytest.approx(reward, abs=1e-5)


@pytest.mark.parametrize(
    ("source", "parameters", "message"),
    [
        (Cart(), {"mas": None}, "no free parameter 'mas'. Did you mean 'mass'"),
        (Cart(), {"mass": (1, 2, 3)}, "wrong for 'mass'.*in that order"),
        (Cart(), {"mass": (1, np.nan, 3)}, "three finite numbers"),
        (Cart(), {"mass": 3}, r"Give \(nominal, low, high\)"),
        (Cart(), ["mass"], "Give a mapping"),
        ("Pendulum-v1", {"gravity": (10, 5, 20)}, "gravity"),
        (lambda: gymnasium.make("Pendulum-v1"), {"g": (10, 5, 20)}, "from keyword arguments"),
        (type("Old", (Cart,), {"reset": lambda self, n, rng: None})(), None, "parameters=None"),
    ],
)
def test_mistakes_are_named(source, parameters, message):
    with pytest.raises(offenv.InputError, match=message):
        open_simulator(source, parameters)
