import gymnasium
import numpy as np
import pytest
from gymnasium.spaces import Box
from gymnasium.utils.env_checker import check_env
from simulators.carts import Cart, Table

from offenv.core.errors import InputError
from offenv.simulators.as_env import SimulatorEnv


class Counter:
    observation_space = Box(0, 2.5, (1,))
    action_space = Box(-1, 1, (1,))

    def reset(self, n, rng):
        return np.zeros((n, 1)), np.zeros((n, 1))

    def step(self, x, action, rng):
        x = x + action
        return x, x, x[:, 0], x[:, 0] < 0


@pytest.mark.filterwarnings("ignore:.*Box observation space")
@pytest.mark.parametrize("simulator", [Cart(gusts=1, max_batch=1), Table(), Counter()])
def test_passes_gymnasiums_checker(simulator):
    check_env(SimulatorEnv(simulator, 10), skip_render_check=True)


def test_clips_and_truncates():
    env = SimulatorEnv(Counter(), 3)
    env.reset(seed=0)
    steps = [env.step(np.array([9.0])) for _ in range(3)]
    assert [(obs[0], *rest) for obs, *rest, _ in steps] == [
        (1, 1, False, False),
        (2, 2, False, False),
        (2.5, 3, False, True),
    ]
    assert steps[0][0].dtype == np.float32


def test_terminates():
    env = SimulatorEnv(Counter(), None)
    env.reset()
    assert env.step([-1])[2:4] == (True, False)


def test_refuses_misuse():
    env = SimulatorEnv(Table(), 5)
    with pytest.raises(gymnasium.error.ResetNeeded):
        env.step(0)
    env.reset()
    with pytest.raises(InputError, match="does not fit"):
        env.step(2)
