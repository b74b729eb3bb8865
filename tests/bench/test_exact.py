from dataclasses import replace

import pytest

from offenv.bench.exact import EXACT_TASKS


@pytest.mark.parametrize("name", EXACT_TASKS)
def test_exact_value_agrees_with_monte_carlo(name):
    task = EXACT_TASKS[name]()
    sampled, error = replace(task, exact_value=None).truth(20_000)
    assert error < 0.01 * abs(sampled)
    assert task.exact_value == pytest.approx(sampled, abs=4 * error)


@pytest.mark.parametrize("name", EXACT_TASKS)
def test_simulator_is_clearly_wrong(name):
    task = EXACT_TASKS[name]()
    simulated = task.simulator.value(task.policy, task.gamma, task.horizon)
    assert abs(simulated - task.exact_value) > 0.15 * abs(task.exact_value)
