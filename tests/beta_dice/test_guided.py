"""`beta-dice` with a grounded simulator in the simulator's place."""

from dataclasses import replace

import numpy as np
import pytest

import offenv
from offenv.bench.exact import EXACT_TASKS
from offenv.bench.gaps import GAP_TASKS
from offenv.core.budget import FULL
from offenv.core.objective import Objective
from offenv.estimators.beta_dice.estimator import prepare
from offenv.estimators.problem import Problem
from offenv.grounding.fit import fit_model
from offenv.logs.prepare import prepare as prepare_logs
from offenv.policies.open import open_policy
from offenv.rollouts.run import roll_out
from offenv.simulators.open import open_simulator


def codes(estimate):
    return {each.code for each in estimate.diagnostics}


def test_a_guide_makes_few_episodes_enough(tmp_path):
    task = replace(GAP_TASKS["changed-gravity"](), horizon=40)
    logs, truth = task.logs(20, 0), task.truth(20_000)[0]
    offenv.ground(task.simulator, logs).save(tmp_path / "better.npz")
    options = {"horizon": 40, "method": "beta-dice", "max_rollouts": 1000}
    plain = offenv.evaluate(task.policy, task.simulator, logs, **options)
    guided = offenv.evaluate(task.policy, task.simulator, logs, grounded=tmp_path / "better.npz", **options)
    assert (guided.method, guided.sim_value) == ("beta-dice", plain.sim_value)
    assert "guided" in codes(guided) - codes(plain)
    assert abs(guided.value - truth) < abs(plain.value - truth) / 3
    assert abs(guided.value - truth) < abs(guided.sim_value - truth) / 10
    assert guided.interval[0] < truth < guided.interval[1]


def test_the_logs_correct_a_guide_that_is_wrong():
    task = EXACT_TASKS["tabular-rewards"]()
    sim, objective = open_simulator(task.simulator), Objective(task.gamma, task.horizon)
    policy, rng = open_policy(task.policy, sim.spec), np.random.default_rng(0)
    grounding = fit_model(sim, prepare_logs(task.logs(8, 1), sim), 0, FULL)
    guide = roll_out(policy, grounding.model.wrap(sim), objective, rng, allowance=1e6)
    assert abs(guide.value / task.exact_value - 1) > 0.1

    problem = Problem(sim, prepare_logs(task.logs(2000, 0), sim), objective, 0, fits={"grounding": grounding})
    found = prepare(problem)(policy, roll_out(policy, sim, objective, rng, allowance=3e5))
    assert found.value == pytest.approx(task.exact_value, rel=0.04)
    assert {"guided", "guide-disputed"} <= codes(found)
    assert found.errors["rivals"] == pytest.approx(abs(found.value - guide.value), rel=0.2)
