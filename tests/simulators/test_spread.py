"""Slow live environments, shared with helper processes."""

import gc
import os
import time

import gymnasium
import numpy as np
import psutil
import pytest

from offenv.core.errors import InputError
from offenv.simulators.gym import spread
from offenv.simulators.open import open_simulator

HOME, ROWS = os.getpid(), 12


class Gusty(gymnasium.Wrapper):
    def step(self, action):
        print("chatter")
        if action[0] == 1.5:
            raise RuntimeError(f"jammed {'at home' if os.getpid() == HOME else 'away'}")
        if action[0] == -1.5 and os.getpid() != HOME:
            os._exit(1)
        return self.env.step(action + self.np_random.normal(size=1).astype(np.float32))


class Homesick(gymnasium.Wrapper):
    def step(self, action):
        return self.env.step(action * (os.getpid() == HOME))


def played(sim, last_action=0.0):
    rng, active = np.random.default_rng(0), np.arange(ROWS) != 5
    state, observation = sim.reset(ROWS, rng)
    actions = rng.uniform(-1, 1, (5, ROWS, 1))
    actions[-1, -1] = last_action
    for action in actions:
        state, observation, reward, _ = sim.step(sim.sync(state, observation[::-1]), action, rng, active)
    return np.column_stack([observation, reward])


def with_helpers(wrapper, monkeypatch):
    monkeypatch.setenv("OFFENV_CORES", "3")
    sim = open_simulator(lambda: wrapper(gymnasium.make("Pendulum-v1")))
    monkeypatch.setattr(spread, "_PATIENCE", 0)
    monkeypatch.setattr(spread, "_SLOW_STEP", 0)
    alone, helpers = played(sim), sim._simulator._helpers
    while any(helper.close.alive and not helper.ready for helper in helpers):
        time.sleep(0.05)
    return sim, alone, [helper._process.pid for helper in helpers if helper.ready]


def test_helpers_change_no_result_report_errors_and_end_with_the_simulator(monkeypatch):
    sim, alone, pids = with_helpers(Gusty, monkeypatch)
    assert len(pids) == 2 and np.array_equal(played(sim), alone)
    with pytest.raises(InputError, match="jammed away"):
        played(sim, 1.5)
    assert np.array_equal(played(sim), alone)
    del sim
    gc.collect()
    assert not any(map(psutil.pid_exists, pids))


def test_a_helper_that_dies_is_reported_and_done_without(monkeypatch):
    sim, alone, _ = with_helpers(Gusty, monkeypatch)
    with pytest.raises(InputError, match="has died"):
        played(sim, -1.5)
    assert np.array_equal(played(sim), alone)


def test_an_environment_that_differs_elsewhere_stays_at_home(monkeypatch):
    sim, alone, pids = with_helpers(Homesick, monkeypatch)
    assert pids == [] and np.array_equal(played(sim), alone)
