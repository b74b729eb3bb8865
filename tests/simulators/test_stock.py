"""Stock environments that are stepped as arrays, against Gymnasium's own."""

import itertools
from functools import partial

import cloudpickle
import gymnasium
import numpy as np
import pytest
from gymnasium.envs.classic_control import PendulumEnv
from scipy.stats import ks_2samp

from offenv.simulators.gym.stock.batch import StockBatch
from offenv.simulators.open import open_simulator
from offenv.simulators.random_actions import as_sample, random_actions
from offenv.simulators.trace import trace

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::UserWarning")


def edited(name, **attributes):
    env = gymnasium.make(name)
    vars(env.unwrapped).update(attributes)
    return env


def heavy_cheetah():
    env = gymnasium.make("HalfCheetah-v5", ctrl_cost_weight=0.7, frame_skip=3)
    env.unwrapped.model.body_mass[:] *= 1.5
    return env


PLAIN = """Pendulum-v1 CartPole-v1 HalfCheetah-v4 Swimmer-v4 Hopper-v5 Walker2d-v5 Ant-v5 InvertedPendulum-v5
Reacher-v5"""
MAKERS = {name: partial(gymnasium.make, name) for name in PLAIN.split()} | {
    "long pendulum": partial(edited, "Pendulum-v1", l=1.4, m=0.7, max_speed=3),
    "implicit pole": partial(edited, "CartPole-v1", kinematics_integrator="semi", _sutton_barto_reward=True),
    "heavy cheetah": heavy_cheetah,
    "seen swimmer": partial(gymnasium.make, "Swimmer-v5", exclude_current_positions_from_observation=False),
    "frail hopper": partial(gymnasium.make, "Hopper-v5", healthy_state_range=(-3, 3), frame_skip=1),
}


def as_arrays(sim):
    return isinstance(sim._simulator, StockBatch)


@pytest.mark.parametrize("make", MAKERS.values(), ids=MAKERS)
def test_it_starts_steps_and_ends_as_gymnasium_does(make):
    sim, env, rng = open_simulator(make), make(), np.random.default_rng(5)
    assert as_arrays(sim)
    starts = np.array([env.reset(seed=seed)[0] for seed in range(100, 400)])
    for ours, theirs in zip(sim.reset(2000, rng)[1].T, starts.T, strict=True):
        assert ks_2samp(ours, theirs).pvalue > 1e-5

    envs = [make() for _ in range(16)]
    seen = np.array([env.reset(seed=100 + row)[0] for row, env in enumerate(envs)], float)
    state, alive = sim.reset(16, rng)[0], np.ones(16, bool)
    for _ in range(30):
        actions = random_actions(env.action_space, 16, rng)
        state, *ours = sim.step(sim.sync(state, seen), actions, rng, alive)
        for row in np.flatnonzero(alive):
            seen[row], reward, ended, *_ = envs[row].step(as_sample(env.action_space, actions[row]))
            np.testing.assert_allclose(ours[0][row], seen[row], rtol=1e-4, atol=1e-4)
            assert (ours[1][row], ours[2][row]) == (pytest.approx(reward, abs=1e-4), ended)
            alive[row] = not ended


def test_copies_that_differ_are_all_kept():
    gravities = itertools.cycle([10.0] * 19 + [3.0])
    assert not as_arrays(open_simulator(lambda: gymnasium.make("Pendulum-v1", g=next(gravities))))


def test_a_patched_class_is_not_replaced_by_the_equations(monkeypatch):
    step = PendulumEnv.step
    monkeypatch.setattr(PendulumEnv, "step", lambda env, action: step(env, action / 2))
    assert not as_arrays(open_simulator("Pendulum-v1"))


def test_edits_to_the_model_survive_pickling():
    sim = open_simulator(heavy_cheetah)
    assert np.array_equal(trace(cloudpickle.loads(cloudpickle.dumps(sim))), trace(sim))


@pytest.mark.parametrize("name", ["Walker2d-v5", "Reacher-v5"])
def test_the_number_of_threads_changes_nothing(name, monkeypatch):
    def played(cores):
        monkeypatch.setenv("OFFENV_CORES", cores)
        sim, rng = open_simulator(name), np.random.default_rng(0)
        state, _ = sim.reset(50, rng)
        for _ in range(20):
            action = random_actions(sim.spec.action_space, 50, rng)
            state, observation, *_ = sim.step(state, action, rng, np.ones(50, bool))
        return observation

    assert np.array_equal(played("1"), played("3"))
