from dataclasses import dataclass, replace

import gymnasium
import numpy as np
import pytest
from gymnasium.spaces import Box
from grounding.systems import Late

import offenv
from offenv.bench.exact import Table, TablePolicy
from offenv.bench.machines import Ledge, Walker
from offenv.bench.paper import taxi
from offenv.bench.task import Task

WALKERS = {"high": Walker(3, 0.4), "middle": Walker(2, 0.4)}


def outcomes(simulator, state, action, n=4000):
    rng = np.random.default_rng(1)
    copies = simulator.sync(simulator.reset(n, rng)[0], np.full(n, state))
    return np.bincount(simulator.step(copies, np.full(n, action), rng)[1], minlength=40) / n


@pytest.mark.parametrize(("simulated", "real"), [(0.0, 0.3), (0.5, 0.1)])
def test_a_slip_is_carried_over_to_cells_that_were_never_logged(simulated, real):
    logs = Task(None, Ledge(real), None, WALKERS, 40).logs(30, 0)
    unseen = 4 * Ledge.columns + 2, 0
    assert not any(((e.observations[:-1] == unseen[0]) & (e.actions == unseen[1])).any() for e in logs)
    grounded = offenv.ground(Ledge(simulated), logs)
    assert outcomes(grounded, *unseen) == pytest.approx(outcomes(Ledge(real), *unseen), abs=0.04)


class Walled(Ledge):
    """Moving right from one cell is blocked."""

    def step(self, state, action, rng):
        return super().step(state, np.where((state == 19) & (action == 1), 0, action), rng)


def test_one_wrong_cell_is_corrected_and_its_neighbours_are_not():
    grounded = offenv.ground(Ledge(), Task(None, Walled(), None, WALKERS, 40).logs(40, 0))
    assert outcomes(grounded, 19, 1)[27] > 0.9
    assert outcomes(grounded, 18, 1)[19] > 0.98


@pytest.mark.parametrize(
    "simulator", [Ledge(0.1), Late(0.1)], ids=["delay is learnt", "hidden delay is kept"]
)
def test_a_delay(simulator):
    task = Task(simulator, Late(0.1), Walker(2, 0.1), WALKERS, 40)
    found = offenv.evaluate(task.policy, simulator, task.logs(40, 0), horizon=40)
    truth, prompt = task.truth(20_000)[0], replace(task, real=Ledge(0.1)).truth(20_000)[0]
    assert abs(found.value - truth) < abs(prompt - truth) / 4


@pytest.mark.parametrize("seed", range(3))
def test_counts_correct_a_gap_with_no_pattern(seed):
    rng = np.random.default_rng(seed)
    moves, rewards = rng.dirichlet(np.full(5, 0.4), (2, 5, 2)), rng.random((2, 5, 2))
    simulator, real = (
        Table(*pair, np.full(5, 0.2), np.zeros(5, bool)) for pair in zip(moves, rewards, strict=True)
    )
    policy, uniform = TablePolicy(rng.dirichlet([0.3, 0.3], 5)), TablePolicy(np.full((5, 2), 0.5))
    logs = Task(simulator, real, policy, {"uniform": uniform}, 50).logs(400, seed)
    found = offenv.evaluate(policy, simulator, logs, gamma=0.9)
    assert found.value == pytest.approx(real.value(policy, 0.9, np.inf), rel=0.03)


class Stick(Ledge):
    """Driven by a joystick's angle, in quarter turns."""

    action_space = Box(0.0, 3.99, (1,), np.float64)

    def step(self, state, action, rng):
        return super().step(state, action[:, 0].astype(int), rng)


def test_discrete_observations_with_box_actions():
    def stick(walker):
        return lambda obs, rng: walker(obs, rng)[:, None] + 0.5

    task = Task(Stick(), Stick(0.3), stick(Walker(2)), {name: stick(w) for name, w in WALKERS.items()}, 40)
    found, truth = offenv.evaluate(task.policy, Stick(), task.logs(80, 0), horizon=40), task.truth(20_000)[0]
    assert abs(found.value - truth) < abs(found.sim_value - truth) / 3


def test_a_frozen_lake_that_is_slippery_only_in_reality():
    route = np.array([1, 2, 1, 0, 1, 0, 1, 0, 2, 1, 1, 0, 0, 2, 2, 0])

    def follow(wander):
        return lambda obs, rng: np.where(
            rng.random(len(obs)) < wander, rng.integers(4, size=len(obs)), route[obs]
        )

    def lake(success):
        return lambda: gymnasium.make("FrozenLake-v1", success_rate=success)

    task = Task(lake(1.0), lake(0.8), follow(0.0), {"a": follow(0.2), "b": follow(0.4)}, 100)
    found = offenv.evaluate(task.policy, task.simulator, task.logs(100, 0))
    assert found.sim_value == 1
    assert found.value == pytest.approx(task.truth(10_000)[0], abs=0.08)


def test_random_slips_are_not_taken_for_a_delay():
    task = taxi.EXPERIMENT.tasks(0.1, 0.3)["0.1"]
    found = offenv.evaluate(task.policy, task.simulator, taxi.EXPERIMENT.logs(task, 200, 0), gamma=0.9)
    assert "delay" not in " ".join(found.reasons)
    assert found.value == pytest.approx(task.exact_value, rel=0.015)
