from dataclasses import dataclass
from functools import partial

import gymnasium
import numpy as np
import pytest
from gymnasium.spaces import Box
from grounding.systems import Puck, rough

import offenv
from offenv.bench.task import Task
from offenv.simulators.open import open_simulator


def test_a_stronger_motor_is_followed_past_the_simulators_limit(tmp_path):
    offenv.ground(Puck(), Task(None, Puck(motor=1.6), None, {"rough": rough}, 40).logs(10, 0)).save(
        tmp_path / "x"
    )
    grounded, rng = offenv.GroundedSimulator.load(tmp_path / "x", Puck()), np.random.default_rng(0)
    assert "gain of 1.6 past its limits" in grounded.corrections[0]
    state, obs = grounded.reset(200, rng)
    full = rng.choice([-1.0, 1.0], (200, 2))
    expected = Puck(motor=1.6).step(obs[:, :2], full, rng)[1]
    assert grounded.step(state, full, rng)[1] == pytest.approx(expected, abs=5e-3)


def test_a_reward_that_is_a_distance_stays_sharp_where_the_logs_never_settle():
    real, rng = Puck(sensor=0.7), np.random.default_rng(0)
    grounded = offenv.ground(Puck(), Task(None, real, None, {"rough": rough}, 60).logs(10, 0))
    place, still = rng.normal(0, 0.005, (200, 2)), np.zeros((200, 2))
    state = grounded.sync(grounded.reset(200, rng)[0], np.hstack([place, 0.7 * place]))
    assert grounded.step(state, still, rng)[2] == pytest.approx(real.step(place, still, rng)[2], abs=3e-4)


def test_a_stock_mujoco_model_is_driven_past_its_limit_exactly():
    def cart(gear=1.0, reach=3.0):
        env = gymnasium.make("InvertedPendulum-v5")
        env.unwrapped.model.actuator_gear[:] *= gear
        env.unwrapped.model.actuator_ctrlrange[:] = -reach, reach
        return env

    def stepped(make, push):
        sim, rng = open_simulator(make), np.random.default_rng(0)
        return sim.step(sim.reset(2, rng)[0], np.full((2, 1), push), rng, np.ones(2, bool)).observation

    assert open_simulator(cart).unlimited
    assert stepped(cart, 4.5) == pytest.approx(stepped(partial(cart, gear=1.5), 3.0))
    # A limit that the user put inside the action space is part of the model.
    weak = partial(cart, reach=1.0)
    assert not open_simulator(weak).unlimited
    assert stepped(weak, 2.0) == pytest.approx(stepped(weak, 1.0))
