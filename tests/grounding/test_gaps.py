"""Quick seeded versions of `offenv bench gaps`, `no-harm` and `exact`."""

import numpy as np
import pytest

import offenv
from offenv.bench.exact import EXACT_TASKS
from offenv.bench.gaps import GAP_TASKS, NO_GAP_TASKS


def estimate(task, episodes, seed):
    logs = task.logs(episodes, seed)
    return offenv.evaluate(
        task.policy, task.simulator, logs, gamma=task.gamma, horizon=task.horizon, seed=seed
    )


def truth(task):
    return task.truth(3000 if isinstance(task.simulator, str) else 20_000)


# At most about 2.5 times the root mean squared errors in docs/benchmarks/accuracy.md. The grid's is 3 times,
# since these logs of it are unlucky ones.
LIMITS = {
    "changed-gravity": 0.2,
    "air-drag": 0.035,
    "actuator-delay": 0.06,
    "actuator-lag": 0.08,
    "dry-friction": 0.37,
    "dead-zone": 0.22,
    "sensor-noise": 0.5,
    "biased-gusts": 2.2,
    "calmer-gusts": 0.35,
    "slippery-grid": 3.0,
    "falling-pole": 2.4,
}


@pytest.mark.parametrize("name", GAP_TASKS)
def test_a_gap_is_closed_about_as_well_as_published(name):
    task = GAP_TASKS[name]()
    found, (real, _) = estimate(task, 20, seed=0), truth(task)
    assert found.method == "grounded"
    assert abs(found.sim_value - real) > 0.1 * abs(real)
    assert found.value == pytest.approx(real, abs=LIMITS[name])
    assert found.verdict != "unsupported"


@pytest.mark.parametrize("name", NO_GAP_TASKS)
def test_a_right_simulator_is_left_alone(name):
    task = NO_GAP_TASKS[name]()
    found, (real, error) = estimate(task, 20, seed=0), truth(task)
    assert found.value == pytest.approx(found.sim_value, rel=0.005)
    assert found.value == pytest.approx(real, abs=0.02 * abs(real) + error)
    assert found.verdict == "supported"


@pytest.mark.parametrize(
    "name",
    [
        "tabular-terminating",
        "tabular-rewards",
        "linear-noisy",
        pytest.param("linear-discounted", marks=pytest.mark.slow),
    ],
)
def test_errors_shrink_as_the_logs_grow(name):
    task = EXACT_TASKS[name]()

    def error(episodes, seeds):
        values = [estimate(task, episodes, seed).value for seed in range(seeds)]
        return np.sqrt(np.mean((np.array(values) / task.exact_value - 1) ** 2))

    few, many = error(4, 3), error(3200 if name.startswith("tabular") else 800, 1)
    assert many < few / 2
    assert many < (0.025 if name.startswith("tabular") else 0.01)
