"""The parts of the interval, each against a case where it alone knows the truth."""

from dataclasses import dataclass, replace
from types import SimpleNamespace
from typing import ClassVar

import numpy as np
import pytest

import offenv
from offenv.bench.gaps import GAP_TASKS, slider_task
from offenv.bench.generated.continuous import Controller, Faults, Machine
from offenv.bench.generated.discrete import Inventory, Rule
from offenv.bench.generated.families import DEVELOPMENT, REPORTED, draw
from offenv.bench.generated.plants import Cart, Motor
from offenv.bench.machines import Feedback, Slider
from offenv.bench.task import Task
from offenv.core.budget import FULL
from offenv.core.objective import Objective
from offenv.estimators import rivals
from offenv.estimators.problem import Problem
from offenv.estimators.rivals import _variance_of_members
from offenv.grounding.fit import fit_model
from offenv.logs.prepare import prepare
from offenv.rollouts.metrics import RETURN_ALONE
from offenv.simulators.open import open_simulator


def evaluate(task, episodes, seed=0, **options):
    logs = task.logs(episodes, seed)
    return offenv.evaluate(task.policy, task.simulator, logs, horizon=task.horizon, seed=seed, **options)


def holds(found, task):
    return found.interval[0] <= task.truth(20_000)[0] <= found.interval[1]


def codes(found):
    return {each.code: each for each in found.diagnostics}


def test_the_members_spread_is_found_under_the_starts_and_the_noise():
    rng, spread = np.random.default_rng(0), 0.3
    found = [
        _variance_of_members(rng.normal(0, 9, (12, 1)) + rng.normal(0, spread, 8) + rng.normal(0, 1, (12, 8)))
        for _ in range(3000)
    ]
    assert np.mean(found) == pytest.approx(spread**2, rel=0.06)


def test_an_inventory_with_higher_and_burstier_demand_is_not_left_on_the_simulators_side():
    real = Inventory(demand=2.4, bursts=0.12)
    controllers = {f"up to {aim}": Rule(real, aim, 0.2) for aim in (0.3, 0.6, 0.9)}
    task = Task(Inventory(), real, Rule(real, 0.7, 0.0), controllers, 40)
    found, truth = [evaluate(task, 30, seed, max_rollouts=4000) for seed in range(9)], task.truth()[0]
    assert sum(each.interval[0] < truth < each.interval[1] for each in found) >= 7
    assert abs(np.mean([each.value for each in found]) - truth) < 0.1 * (truth - found[0].sim_value)


def motor_task(**faults):
    plant = Motor()
    controllers = {f"aim {aim}": Controller(plant, aim, 1.0, 1.0, 0.2) for aim in (0.6, 0.8, 1.0)}
    real = Machine(plant, Faults(gusts=0.02, **faults))
    return Task(Machine(plant, Faults()), real, Controller(plant, 0.9, 1.0, 1.0, 0.0), controllers, 60)


def test_backlash_under_the_logs_dither_is_not_taken_for_a_lag():
    found = evaluate(task := motor_task(backlash=0.1), 12, quick=True)
    assert holds(found, task) and "backlash" in codes(found)["corrected"].message
    assert abs(found.value - task.truth()[0]) < abs(found.sim_value - task.truth()[0]) / 5


def test_a_rival_shows_the_bias_that_all_members_share():
    task = GAP_TASKS["dry-friction"]()  # a quick look's linear term cannot express it
    found = evaluate(task, 40, quick=True)
    assert (
        holds(found, task) and abs(found.value - task.truth()[0]) > 3 * found.uncertainty.parts["resampling"]
    )


@pytest.mark.parametrize("declares", [True, False])
def test_only_identified_physics_carries_an_answer_beyond_the_logs(declares):
    plant = Cart()
    controllers = {f"aim {aim}": Controller(plant, aim, 1.0, 1.0, 0.1) for aim in (-0.1, 0.0, 0.1)}
    simulator, real = Machine(plant, Faults(), declares=declares), Machine(plant, Faults({"spring": 1.6}))
    task = Task(simulator, real, Controller(plant, 1.5, 1.0, 1.0, 0.0), controllers, 30)
    found = evaluate(task, 9)
    assert found.overlap < 0.2 and holds(found, task)
    assert found.verdict == ("weak" if declares else "unsupported")
    assert (np.ptp(found.interval) < abs(found.sim_value - found.value) / 5) == declares


@dataclass(frozen=True)
class Draughty(Slider):
    """Its wind blows only near zero, so a correction learnt there is wrong everywhere else."""

    wind: ClassVar = 1.0

    def step(self, hidden, action, rng):
        return super().step(hidden, action + self.wind * (np.abs(hidden.state[:, :1]) < 2), rng)


def test_a_correction_from_one_controller_does_not_ruin_the_simulators_answer_elsewhere():
    task = Task(Slider(), Draughty(), Feedback((2, 2), aim=4.0), {"only": Feedback((2, 2), 0.3, -0.5)}, 40)
    found = evaluate(task, 8, quick=True)
    assert found.verdict == "unsupported" and "correction-withheld" in codes(found)
    assert found.value == found.sim_value and holds(found, task)


def test_no_episode_is_replayed_by_a_regression_that_was_fitted_on_it():
    """Each controller meets a wind of its own, which only a fit that had seen it could predict."""
    logs = []
    for index, wind in enumerate((1.0, 1.0, 1.0, 3.0)):
        controllers = {str(index): Feedback((4, 2), 0.8)}
        logs += Task(None, Slider(bias=wind), None, controllers, 12).logs(3, index)
    sim = open_simulator(Slider())
    logs = prepare(logs, sim)
    validator = fit_model(sim, logs, 0, FULL).alternatives.validator
    stages = [each for each in validator.model.stages if type(each).__name__ == "ResidualStage"]
    quiet = replace(validator, model=replace(validator.model, stages=tuple(stages)))
    run = quiet.replay(sim, logs, np.arange(12), 1, np.random.default_rng(0), lambda _, logged, *__: logged)
    missed_wind = (logs.next_observation - run.observation[0])[:, 1] / Slider.dt
    assert missed_wind[logs.controller == 3].mean() == pytest.approx(2.0, abs=0.05)


def test_logged_policies_that_the_model_misses_in_closed_loop_widen_the_others_intervals():
    policies = {f"gain {gain}": Feedback((gain, 2), 0.5) for gain in (2, 3, 4, 5)}
    task = replace(slider_task(Slider(), Slider(mass=1.3)), controllers=policies, horizon=12)
    logs, new = task.logs(12, 0), {"new": task.policy}
    alone = offenv.compare(new, Slider(), logs, horizon=12, max_rollouts=512)["new"]
    right = offenv.compare(new | policies, Slider(), logs, horizon=12, max_rollouts=512)["new"]
    assert (
        "closed-loop-check" not in codes(alone)
        and "within their noise" in codes(right)["closed-loop-check"].message
    )
    # The robot ran other gains than the files hold, which no replay of its logged actions could show.
    stale = {name: Feedback((policy.gains[0] / 4, 2), 0.5) for name, policy in policies.items()}
    wrong = offenv.compare(new | stale, Slider(), logs, horizon=12, max_rollouts=512)["new"]
    assert codes(wrong)["closed-loop-check"].severity == "warning"
    assert np.ptp(wrong.interval) > 5 * np.ptp(right.interval)


@pytest.mark.parametrize("family", [each for each in DEVELOPMENT + REPORTED if each != "hopper"])
def test_a_generated_family_draws_the_same_problem_from_one_seed_and_another_from_the_next(family):
    first, again, other = (draw(family, seed).tasks["a"] for seed in (0, 0, 1))
    assert first.truth(50) == again.truth(50) != other.truth(50)
    assert first.truth(50) != replace(first, real=first.simulator).truth(50)


@pytest.mark.parametrize(("gusts", "starts"), [(0.0, [128]), (3.0, [128, 384])])
def test_the_rivals_run_from_more_starts_only_while_noise_hides_their_spread(gusts, starts, monkeypatch):
    rng, ran = np.random.default_rng(0), []

    def member_metrics(problem, policy, model, first, members, purpose):
        ran.append(len(first))
        return {"return": 0.3 * (-1) ** members + first[:, :1] + rng.normal(0, gusts, (len(first), 8))}

    monkeypatch.setattr(rivals, "member_metrics", member_metrics)
    sim = open_simulator(Slider())
    model = SimpleNamespace(corrects=True, wrap=lambda sim: sim)
    spread = rivals.spread_over_models(
        Problem(sim, None, Objective(1.0, 10), 0, metrics=RETURN_ALONE),
        SimpleNamespace(step_cost=0.0),
        SimpleNamespace(model=model, alternatives=SimpleNamespace(rivals=())),
        rng.normal(0, 5, (600, 2)),
    )["return"]
    assert ran == starts
    assert spread.resampling == pytest.approx(0.3 * np.sqrt(8 / 7), abs=0.1 * bool(gusts) + 1e-9)
