from copy import deepcopy

import numpy as np
import pytest
from grounding.stored_groundings import FOLDER
from grounding.systems import Walk
from grounding.test_vector_env import Fenced, grounded_on_itself
from gymnasium.spaces import Box, Dict

import offenv
from offenv.bench.machines import Ledge

pytest.importorskip("stable_baselines3")

from stable_baselines3 import PPO

from offenv.grounding.training import ppo


def test_it_follows_stable_baselines_conventions():
    env = offenv.GroundedSimulator.load(FOLDER / "v2-sampled.npz", Fenced()).as_sb3_env(8, 6)
    env.seed(3)
    first, rng, time, ends = env.reset(), np.random.default_rng(0), np.zeros(8), set()
    for _ in range(40):
        obs, reward, done, infos = env.step(rng.uniform(-3, 3, (8, 1)))
        time += 1
        for row, info in enumerate(infos):
            last = info.get("terminal_observation", obs[row])
            assert ("terminal_observation" in info) == done[row] and info["disagreement"] > 0
            assert reward[row] == np.float32(last[0])
            fell, timed_out = abs(last[1]) > 0.4, time[row] == 6 or info["cut_short"]
            assert done[row] == (fell or timed_out) and info["TimeLimit.truncated"] == (
                timed_out and not fell
            )
            ends.add((bool(fell), bool(timed_out)))
        assert (np.abs(obs[done, 1]) <= 0.5).all()
        time[done] = 0
    assert len(ends) == 4
    env.seed(3)
    assert (env.reset() == first).all() and (env.reset() != first).all()
    assert env.get_attr("action_space", 0) == [Fenced.action_space] and not env.has_attr("action_masks")


class Dial:
    """It pays for an action that matches x. Neither is near zero or of unit size."""

    observation_space = Dict({"x": Box(-np.inf, np.inf, (1,), np.float64), "a": Box(-1, 1, (2,), np.float64)})
    action_space = Box(-100, 300, (1,), np.float64)

    def reset(self, n, rng):
        obs = {"x": rng.uniform(1000, 1200, (n, 1)), "a": rng.uniform(-1, 1, (n, 2))}
        return obs, obs

    def step(self, obs, action, rng):
        return obs, obs, -np.abs(obs["x"] - 1000 - action)[:, 0], np.zeros(len(action), bool)

    def sync(self, state, obs):
        return obs


def test_a_saved_policy_has_learnt_and_acts_on_raw_numbers(tmp_path, monkeypatch):
    absorb, before = ppo._absorb_observation_scale, []

    def spy(policy, scaled):
        before.extend([deepcopy(policy.state_dict()), scaled])
        absorb(policy, scaled)

    monkeypatch.setattr(ppo, "_absorb_observation_scale", spy)
    model = ppo.train_ppo(grounded_on_itself(Dial()).as_sb3_env(256, 50), 24_000, 0.0, 50, 0)
    model.save(tmp_path / "policy.zip")
    obs, (weights, scaled) = Dial().reset(200, np.random.default_rng(0))[1], before
    action = PPO.load(tmp_path / "policy.zip").predict(obs, deterministic=True)[0]
    assert np.abs(obs["x"] - 1000 - action).mean() < 20  # the best constant is off by 50
    model.policy.load_state_dict(weights)
    model.policy.action_space = scaled.action_space
    unit = model.predict(scaled.normalize_obs(obs), deterministic=True)[0]
    np.testing.assert_allclose(action, 100 + 200 * unit, atol=0.01)


def test_discrete_observations_train_and_one_seed_gives_one_policy():
    better = offenv.GroundedSimulator.load(FOLDER / "v2-discrete-delay.npz", Ledge(0.05))
    one, again, other = (
        ppo.train_ppo(better.as_sb3_env(8, 10), 128, 1.0, 10, seed).policy.parameters_to_vector()
        for seed in (0, 0, 1)
    )
    assert (one == again).all() and (one != other).any()


def test_spaces_that_the_library_cannot_take_are_refused():
    with pytest.raises(offenv.InputError, match="numbered from 0"):
        offenv.GroundedSimulator.load(FOLDER / "v2-hazard.npz", Walk()).as_sb3_env(2)
    with pytest.raises(offenv.InputError, match="real limits"):
        ppo.check_actions(Box(-np.inf, np.inf, (2,)))
