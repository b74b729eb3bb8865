"""What does not change the problem does not change the verdict, nor the interval's width beyond noise."""

from dataclasses import dataclass, replace
from functools import cache
from typing import ClassVar

import numpy as np
import pytest
from gymnasium.spaces import Box

import offenv
from offenv.bench.gaps import slider_task
from offenv.bench.machines import Feedback, Slider


@dataclass(frozen=True)
class Recoded:
    """A slider whose columns are in other units and another order, with a bonus on every step."""

    inner: Slider
    units: tuple = (1.0, 1.0)
    order: tuple = (0, 1)
    bonus: float = 0.0
    pay: float = 1.0

    observation_space: ClassVar = Box(-np.inf, np.inf, (2,), np.float64)
    action_space: ClassVar = Slider.action_space

    def encode(self, obs):
        return (obs * self.units)[:, self.order]

    def decode(self, obs):
        return obs[:, np.argsort(self.order)] / self.units

    def reset(self, n, rng):
        state, obs = self.inner.reset(n, rng)
        return state, self.encode(obs)

    def step(self, state, action, rng):
        state, obs, reward, terminated = self.inner.step(state, action, rng)
        return state, self.encode(obs), self.pay * reward + self.bonus, terminated

    def sync(self, state, obs):
        return self.inner.sync(state, self.decode(obs))


@cache
def estimate(seed, aim, method="auto", shuffled=False, **changes):
    task = replace(slider_task(Slider(), Slider(mass=1.5, gusts=1.0)), horizon=12, episode_length=10)
    sim, policy = Recoded(Slider(), **changes), Feedback((4.0, 2.0), aim=aim)
    logs = [
        replace(each, observations=sim.encode(each.observations), rewards=sim.pay * each.rewards + sim.bonus)
        for each in task.logs(12, seed)
    ]
    logs = [logs[i] for i in np.random.default_rng(seed).permutation(12)] if shuffled else logs
    options = {"horizon": 12, "seed": seed, "method": method, "max_rollouts": 1024}
    return offenv.evaluate(lambda obs, rng: policy(sim.decode(obs), rng), sim, logs, **options)


@pytest.mark.parametrize("aim", [0.0, 2.5], ids=["among the logs", "far from them"])
@pytest.mark.parametrize(
    "changes",
    [{"bonus": 100.0}, {"pay": 1000.0}, {"units": (1000.0, 0.01)}, {"order": (1, 0)}, {"shuffled": True}],
    ids=lambda changes: next(iter(changes)),
)
def test_the_verdict_and_the_width_stay(changes, aim):
    ratios, flips, reordered = [], 0, bool(changes.keys() & {"order", "shuffled"})
    for seed in range(3):
        before, after = estimate(seed, aim), estimate(seed, aim, **changes)
        value = (after.value - 12 * changes.get("bonus", 0)) / changes.get("pay", 1)
        flips += after.verdict != before.verdict
        assert (after.verdict == "unsupported") == (before.verdict == "unsupported") == bool(aim)
        assert abs(value - before.value) < np.ptp(before.interval) / 2
        ratios.append(np.ptp(after.interval) / changes.get("pay", 1) / np.ptp(before.interval))
    # Another order deals other half-samples, and eight members measure a spread to about a third.
    assert abs(np.log(ratios).mean()) < (0.5 if reordered else 0.1) and flips <= reordered


def test_so_they_do_for_beta_dice_with_a_bonus():
    before, after = estimate(0, 0.0, "beta-dice"), estimate(0, 0.0, "beta-dice", bonus=100.0)
    assert after.verdict == before.verdict
    assert np.array(after.interval) - 1200 == pytest.approx(before.interval, abs=np.ptp(before.interval) / 5)
