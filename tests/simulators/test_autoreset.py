import gymnasium
import numpy as np
import pytest
from gymnasium.vector import AutoresetMode

from offenv.simulators.open import open_simulator


@pytest.mark.parametrize("mode", list(AutoresetMode))
def test_a_wrapped_vector_environment_ends_episodes_as_single_ones_do_in_any_autoreset_mode(mode):
    envs = gymnasium.make_vec("CartPole-v1", 12, "sync", {"autoreset_mode": mode})
    sim = open_simulator(gymnasium.wrappers.vector.TransformReward(envs, lambda reward: 2 * reward))
    seed, rng = int(np.random.default_rng(0).integers(2**31)), np.random.default_rng(0)
    state, obs = sim.reset(9, rng)
    returns, alive, last = np.zeros(9), np.ones(9, bool), obs
    for time in range(100):
        state, obs, reward, terminated = sim.step(state, np.full(9, time % 2), rng, alive)
        returns, last[alive], alive = returns + reward, obs[alive], alive & ~terminated

    for copy in range(9):
        env, steps, terminated = gymnasium.make("CartPole-v1"), 0, False
        env.reset(seed=seed + copy)
        while not terminated and steps < 100:
            expected, _, terminated, _, _ = env.step(steps % 2)
            steps += 1
        assert returns[copy] == 2 * steps and last[copy] == pytest.approx(expected)
    assert len(set(returns)) > 3
