from dataclasses import replace

import numpy as np
import pytest
from scipy import stats

import offenv
from offenv.bench.gaps import GAP_TASKS, slider_task
from offenv.bench.machines import Ledge, Slider, Walker
from offenv.trust.own import combine

TASK = replace(GAP_TASKS["slippery-grid"](), horizon=30)
LOGS = TASK.logs(30, 0)


def evaluate(own, others=LOGS):
    return offenv.evaluate(TASK.policy, TASK.simulator, others + own, horizon=30, name="mine")


def runs(episodes, policy=TASK.policy, **changes):
    return replace(TASK, controllers={"mine": policy}, **changes).logs(episodes, 1)


def test_they_are_shown_and_the_interval_is_no_wider_than_theirs():
    own = runs(12)
    found, returns = evaluate(own), [episode.rewards.sum() for episode in own]
    assert found.own_returns == pytest.approx(returns) and "Its real runs" in str(found)
    assert np.ptp(found.interval) <= np.ptp(stats.t.interval(0.9, 11, scale=stats.sem(returns))) + 1e-9
    assert abs(found.value - TASK.truth(5000)[0]) < np.ptp(found.interval)
    assert found.verdict == "supported"


def test_they_overrule_a_model_that_they_contradict():
    own = runs(20, Walker(1), real=Ledge(0.9))
    found = evaluate(own, TASK.logs(120, 0))  # so many that the model does not bend to these
    assert found.value == pytest.approx(np.mean([episode.rewards.sum() for episode in own]))
    assert found.verdict == "weak" and "contradicts" in found.reasons[0]
    assert found.quantiles is None


@pytest.mark.filterwarnings("ignore::offenv.InputWarning")
def test_episodes_that_were_cut_short_are_no_sample_of_the_return():
    found = evaluate(runs(12, episode_length=10))
    assert found.own_returns == () and "stop before the horizon" in found.reasons[-1]


@pytest.mark.parametrize(("episodes", "model_error"), [(3, 0.3), (5, 0.1), (5, 3.0), (20, 0.2)])
def test_the_combined_interval_keeps_its_confidence(episodes, model_error):
    rng, held = np.random.default_rng(0), []
    for _ in range(1000):
        own, value = rng.standard_normal(episodes), model_error * rng.standard_normal()
        both = combine(own, value + rng.standard_normal(200), value, 1.645 * model_error, 0.9)
        held.append(abs(both.value) <= both.half_width)
    assert 0.85 < np.mean(held) < 0.98


def test_equal_returns_do_not_make_a_model_with_failures_certain():
    modelled = np.repeat([0.0, 10.0], [20, 80])
    both = combine(np.full(3, 10.0), modelled, 8.0, 1.0, 0.9)
    assert 1.0 <= both.half_width < 1.2 and both.value < 8.5


@pytest.mark.parametrize("model_scatter", [14.0, 30.0])
def test_five_real_runs_outweigh_a_model_that_they_doubt(model_scatter):
    own = 116.9 + np.array([-16.0, -8, 0, 8, 16])
    modelled = 96.7 + model_scatter * np.random.default_rng(0).standard_normal(2000)
    both = combine(own, modelled, 96.7, 8.0, 0.9)
    assert both.weight > 0.8 and abs(both.value - 113.1) < both.half_width


def test_lucky_starts_do_not_discredit_a_model_that_predicts_each_of_them():
    task = replace(slider_task(Slider(), Slider(mass=1.6)), horizon=20)
    own = sorted(
        replace(task, controllers={"mine": task.policy}).logs(60, 1), key=lambda e: -e.rewards.sum()
    )[:3]
    found = offenv.evaluate(task.policy, task.simulator, task.logs(8, 0) + own, horizon=20, name="mine")
    assert found.value == pytest.approx(task.truth()[0], rel=0.01) != np.mean(found.own_returns)
