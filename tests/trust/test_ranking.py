import json
from dataclasses import replace

import numpy as np
import pytest
from scipy import stats

import offenv
from offenv.bench.gaps import GAP_TASKS, slider_task
from offenv.bench.machines import Feedback, Slider, Walker
from offenv.trust.ranking import ErrorComponents, rank

GRID = replace(GAP_TASKS["slippery-grid"](), horizon=30)
WALKERS = {"low": Walker(1), "high": Walker(3), "twin": Walker(3)}


@pytest.fixture(scope="module")
def comparison():
    return offenv.compare(
        WALKERS, GRID.simulator, [replace(e, policy=None) for e in GRID.logs(90, 0)], horizon=30
    )


def test_independent_estimates_follow_students_t():
    ranking = rank(
        [ErrorComponents(0.0, 3.0, 8), ErrorComponents(4.0, 4.0, 8)], 0.9, np.random.default_rng(0)
    )
    assert ranking.probability_best[1] == pytest.approx(stats.t(8).cdf(4 / 5), abs=0.01)
    assert ranking.half_widths[0][1] == pytest.approx(5 * stats.t(8).ppf(0.95))


def test_spare_starts_that_only_one_policy_used_widen_the_difference():
    rng = np.random.default_rng(0)
    returns, spare, members = rng.standard_normal(4000), rng.standard_normal(16_000), np.zeros(4000, int)
    entrants = []
    for n in (4000, 16_000):
        error = np.sqrt(1 / 4000 + 1 / n)
        entrants.append(ErrorComponents(0.0, error, 1000, error, 0.0, (returns, spare[:n]), members))
    exact = np.sqrt(1 / 4000 - 1 / 16_000)
    assert rank(entrants, 0.9, rng).half_widths[0][1] == pytest.approx(1.645 * exact, rel=0.05)


def test_the_order_and_the_differences_are_the_real_ones(comparison):
    truth = {name: replace(GRID, policy=policy).truth(5000)[0] for name, policy in WALKERS.items()}
    difference = comparison.difference("high", "low")
    assert comparison.ranking[-1] == "low" and difference.clear
    assert difference.interval[0] < truth["high"] - truth["low"] < difference.interval[1]


def test_equal_policies_share_the_chance_and_cannot_be_told_apart(comparison):
    chances = comparison.probability_best
    assert sum(chances.values()) == pytest.approx(1)
    assert chances["high"] == pytest.approx(chances["twin"], abs=0.03) and chances["low"] < 0.01
    assert not comparison.difference("high", "twin").clear
    assert "high is highest, but cannot be told apart from twin." in str(comparison)


def test_pairing_separates_policies_whose_own_intervals_overlap():
    task = replace(slider_task(Slider(gusts=2.0), Slider(gusts=2.0)), horizon=20)
    policies = {"a": Feedback((4, 2)), "b": Feedback((4, 2.02))}
    found = offenv.compare(policies, task.simulator, task.logs(8, 0), horizon=20, method="simulator")
    difference, (low, high) = found.difference("a", "b"), found["a"].interval
    assert np.ptp(difference.interval) < (high - low) / 10
    real_a, real_b = (replace(task, policy=policy).truth(20_000)[0] for policy in policies.values())
    assert difference.value == pytest.approx(real_a - real_b, abs=np.ptp(difference.interval))


def test_no_winner_is_clear_of_a_policy_that_the_logs_cannot_judge(comparison):
    stored = comparison.to_dict()
    stored["estimates"]["low"]["verdict"] = "unsupported"
    assert not offenv.Comparison.from_dict(stored).difference("high", "low").clear


def test_a_comparison_survives_json_with_its_keys_sorted(comparison):
    again = offenv.Comparison.from_dict(json.loads(json.dumps(comparison.to_dict(), sort_keys=True)))
    assert dict(again) == dict(comparison) and list(again) == list(WALKERS)
    assert again.difference("low", "twin") == comparison.difference("low", "twin")


def test_an_unknown_name_is_refused(comparison):
    with pytest.raises(offenv.InputError, match="No policy is called 'top'"):
        comparison.difference("top", "low")


def test_ignorance_wins_no_chance_of_being_best():
    known = [ErrorComponents(10.0, 0.5, 8), ErrorComponents(9.5, 0.5, 8)]
    unknown, vouched = ErrorComponents(5.0, 8.0, 8, floor=-10.0), ErrorComponents(40.0, 8.0, 8, floor=25.0)
    chances = rank([*known, unknown], 0.9, np.random.default_rng(0)).probability_best
    assert chances[2] == 0 and chances[0] == pytest.approx(stats.t(8).cdf(0.5**0.5), abs=0.01)
    assert rank([*known, vouched], 0.9, np.random.default_rng(0)).probability_best[2] == pytest.approx(1)


def test_the_table_gives_no_number_for_a_policy_that_the_logs_cannot_judge(comparison):
    stored = comparison.to_dict()
    stored["estimates"]["high"]["verdict"] = "unsupported"
    shown = str(offenv.Comparison.from_dict(stored))
    assert shown.splitlines()[len(WALKERS)].split()[:3] == ["high", "cannot", "tell"]
    assert "These logs cannot tell how high will do." in shown and "twin is best of the others" in shown
