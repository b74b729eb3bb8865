"""Trials against exact posteriors, and against Monte Carlo with rules that stop at the worst moment."""

import json
from dataclasses import replace
from itertools import product
from pathlib import Path
from statistics import NormalDist

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import offenv
from offenv import InputError, InputWarning
from offenv.core.comparison import Comparison, Ranking
from offenv.decisions import posterior
from offenv.decisions.allocation import allocate
from offenv.decisions.outcome_table import read_table
from offenv.decisions.prior import Prior
from offenv.decisions.sequences import confidence_sequence
from offenv.decisions.tidy_table import read_tidy

Z, NO_LIMITS = NormalDist().inv_cdf(0.95), (-np.inf, np.inf)
LEVELS = (0.05, 0.1, 0.25, 0.5, 0.75, 0.9, 0.95)


def compared(values, correlation=0.0, scatter=1.0, **changes):
    """Policies a, b, c, ... with standard errors of 1. `changes` are to their estimates, by name."""
    count, estimates = len(values), {}
    for name, x in zip("abcdefgh", map(float, values), strict=False):
        quantiles = {level: x + scatter * NormalDist().inv_cdf(level) for level in LEVELS}
        each = offenv.Estimate(x, (x - Z, x + Z), x, "supported", (), "grounded", 0.9, x, 10, 1, 1, 100, 0)
        each = replace(each, quantiles=quantiles, termination_probability=0.0)
        estimates[name] = replace(each, **changes.get(name, {}))
    apart = Z * np.sqrt(2 * (1 - np.broadcast_to(correlation, (count, count)))) * (1 - np.eye(count))
    return Comparison(estimates, Ranking((1 / count,) * count, tuple(map(tuple, apart.tolist()))))


LINKED = np.array([[1, 0.9, 0], [0.9, 1, 0], [0, 0, 1]])


def test_the_correlation_comes_back_from_the_differences_half_widths():
    assert Prior.of(compared([0, 1, 2], LINKED)).correlation == pytest.approx(LINKED, abs=1e-9)


def test_with_one_size_of_everything_the_posterior_is_the_kalman_filters(monkeypatch):
    for name, value in {"_SCALES": {1.0: 1.0}, "_OFFSETS": {0.0: 1.0}, "_LARGEST_SHARED": 0}.items():
        monkeypatch.setattr(posterior, name, value)
    monkeypatch.setattr(posterior, "_OWN_MISS", 1e-12)
    monkeypatch.setattr(posterior, "_noise_levels", lambda variance, dof: (np.array([0.25]), np.ones(1)))
    trials = offenv.update(compared([0, 1, 2], LINKED), {"a": [1.0, 2.0], "c": [1.0]})
    seen = np.diag([4.0, 0, 4])
    covariance = np.linalg.inv(np.linalg.inv(LINKED) + seen)
    mean = [0, 1, 2] + covariance @ seen @ [1.5, 0, -1]
    assert [each.value for each in trials.values()] == pytest.approx(mean, abs=1e-6)
    widths = [np.ptp(each.interval) / 2 for each in trials.values()]
    assert widths == pytest.approx(Z * np.sqrt(np.diag(covariance)), rel=0.05)
    draws = np.random.default_rng(0).multivariate_normal(mean, covariance, 50_000)
    chances = np.bincount(draws.argmax(axis=1)) / len(draws)
    assert list(trials.probability_best.values()) == pytest.approx(chances, abs=0.03)


def test_the_particles_agree_with_importance_sampling_of_the_heavy_tailed_model():
    rng, count = np.random.default_rng(0), 400_000

    def sizes(chances, shape):
        return rng.choice(list(chances), shape, p=np.array([*chances.values()]) / sum(chances.values()))

    errors = sizes(posterior._SCALES, (count, 1)) * rng.multivariate_normal(np.zeros(3), LINKED, count)
    errors += sizes(posterior._OFFSETS, (count, 1)) * rng.normal(size=(count, 1))
    errors += sizes({0: 0.96, 3: 0.038, 9: 0.0019}, (count, 3)) * rng.normal(size=(count, 3))
    comparison = compared([0, 0, 0], LINKED)
    scatter = Prior.of(comparison).scatter[0]
    weights = stats.t.pdf((errors[:, [0, 2]] - [-4, -3]) / scatter, 3).prod(axis=1)
    trials = offenv.update(comparison, {"a": [-4.0], "c": [-3.0]})
    assert [each.value for each in trials.values()] == pytest.approx(
        weights @ errors / weights.sum(), abs=0.25
    )
    assert np.mean(np.abs(errors) > Z) == pytest.approx(1 / 7, abs=0.02)


def test_a_trial_informs_the_policy_that_shares_its_error():
    trials = offenv.update(compared([0, 0, 0], LINKED, scatter=0.3), {"a": [1.4, 1.5, 1.6]})
    assert trials["b"].value > 1.1 and abs(trials["c"].value) < 0.5
    assert np.ptp(trials["b"].interval) < 1.5 * Z < np.ptp(trials["c"].interval)


@pytest.mark.parametrize("miss", [-12, 300, 1e9])
def test_real_returns_win_over_a_confident_model(miss):
    trials = offenv.update(compared([0, 0, 0], 0.5), {"a": miss + np.array([-1.0, 0, 1])})
    assert trials["a"].value == pytest.approx(miss, abs=0.6)
    assert "predicted 0 for a" in trials.notes[0] and trials["a"].risk == "unknown"


@pytest.mark.parametrize("offset", [-8, 1000])
def test_a_shared_offset_is_learnt_though_the_comparison_had_none(offset):
    outcomes = {name: offset + at + np.array([-0.5, 0.5]) for at, name in enumerate("abc")}
    untried = offenv.update(compared([0, 1, 2, 3]), outcomes)["d"]
    assert untried.value == pytest.approx(3 + offset, abs=1) and untried.risk == "unknown"


def test_equal_returns_leave_doubt_and_an_unforeseen_fall_counts():
    comparison = compared([20, 15], scatter=0.0)
    steady = offenv.update(comparison, {"a": [20.0] * 3}, return_range=(0, 20))["a"]
    assert steady.interval[0] < 19.7 and steady.interval[1] == 20
    # No valid interval can rule out a chance of failing that leaves three successes a 10% chance.
    assert steady.real_interval[0] < 20 * 0.1 ** (1 / 3)
    fell = offenv.update(comparison, {"a": [20, 20, 20, 2]}, return_range=(0, 20))["a"]
    assert fell.value < 17.5 and fell.interval[0] < 15.5 and fell.risk == "unknown"


@pytest.mark.parametrize(
    ("draw", "truth", "limits", "span"),
    [
        (lambda rng, n: 20.0 * (rng.random(n) > 0.1), 18, (0, 20), (19, 20)),  # rare falls
        (lambda rng, n: 20.0 * (rng.random(n) > 0.5), 10, (0, 20), (19, 20)),
        (lambda rng, n: 20.0 * (rng.random(n) > 0.1), 18, NO_LIMITS, (0, 20)),
        (lambda rng, n: rng.normal(50, 30, n), 50, NO_LIMITS, (0, 1)),  # the comparison is far off
    ],
)
def test_trials_alone_hold_for_one_who_stops_at_the_first_miss(draw, truth, limits, span):
    rng, looks, runs = np.random.default_rng(1), (2, 3, 4, 6, 9, 13, 20, 30, 45), 100
    missed = fixed_missed = 0
    for returns in (draw(rng, looks[-1]) for _ in range(runs)):
        ends = [confidence_sequence(returns[:n], 0.1, limits, span) for n in looks]
        missed += any(not low <= truth <= high for low, high in ends)
        fixed_missed += any(
            abs(returns[:n].mean() - truth) > Z * returns[:n].std(ddof=1) / n**0.5 for n in looks
        )
    assert missed <= 0.1 * runs and fixed_missed > 0.3 * runs
    assert np.ptp(ends[-1]) < 1.3 * max(returns.std(), 7)


def test_the_betting_interval_has_a_closed_form_for_equal_returns():
    low, high = confidence_sequence(np.ones(30), 0.1, (0, 1), (0, 1))
    stakes = np.array([0.03, 0.1, 0.25, 0.5, 0.75, 0.9, 0.99, 0.999])
    assert np.mean((1 - stakes + stakes / low) ** 30) == pytest.approx(20, rel=0.01) and high == 1


@pytest.mark.parametrize("offset", [0, -5])
def test_the_leaders_interval_holds_for_one_who_stops_as_soon_as_it_leads(offset):
    rng, comparison, runs = np.random.default_rng(2), compared([0, 1, 2], 0.5), 40
    held = right = stopped = 0
    for _ in range(runs):
        errors = rng.multivariate_normal([offset] * 3, 0.5 + 0.5 * np.eye(3))
        truth, trials = dict(zip("abc", np.arange(3) + errors, strict=True)), comparison
        for _ in range(4):
            episodes = offenv.plan(trials, 3).episodes
            trials = offenv.update(
                trials, {name: rng.normal(truth[name], 1, n) for name, n in episodes.items()}
            )
            if trials.clear:
                break
        low, high = trials[trials.best].interval
        held += low <= truth[trials.best] <= high
        stopped += trials.clear
        right += trials.clear and trials.best == max(truth, key=truth.get)
    assert held >= 0.82 * runs and stopped >= 10 and right >= 0.85 * stopped


def test_only_enough_trials_of_every_policy_prove_the_best():
    comparison, few = compared([12, 8], scatter=5), {"a": [1.0, 2.0], "b": [19.0, 18.0]}
    assert not offenv.update(comparison, few, return_range=(0, 20)).proven
    many = offenv.update(comparison, {name: each * 8 for name, each in few.items()}, return_range=(0, 20))
    assert many.proven and many.best == "b" and "the trials alone show it" in str(many)


def test_the_plan_is_nearly_the_best_of_all_designs():
    rng, means, noise = np.random.default_rng(0), np.array([1, 0.8, 0, -4]), np.array([1, 4, 0.3, 1])
    covariance, normal = np.diag([0.2, 1, 1.5, 1]) + 0.5, rng.standard_normal((20_000, 4))

    def gain(counts):
        change = covariance - np.linalg.inv(np.linalg.inv(covariance) + np.diag(counts / noise))
        variances, axes = np.linalg.eigh(change)
        moves = normal @ (axes * np.sqrt(np.maximum(variances, 0))).T
        return np.mean(np.max(means + np.vstack([moves, -moves]), axis=1)) - 1

    chosen = allocate(rng.multivariate_normal(means, covariance, 4096), noise, 6)
    best = max(gain(np.array(each)) for each in product(range(7), repeat=4) if sum(each) == 6)
    assert gain(np.array([chosen.get(at, 0) for at in range(4)])) > 0.95 * best and 3 not in chosen


@pytest.mark.parametrize(("values", "budget"), [([0], 3), ([0, 1e6], 5), ([0, 1, 2], 9_999)])
def test_the_whole_budget_is_dealt(values, budget):
    assert sum(offenv.plan(compared(values, 1.0), budget).episodes.values()) == budget


def test_falls_are_marked_and_an_unsupported_policy_is_neither_trusted_nor_forgotten():
    comparison = compared([5, 5, 9], a={"termination_probability": 0.8}, c={"verdict": "unsupported"})
    plan = offenv.plan(comparison, 12)
    assert plan.risk == {"a": "likely", "b": "unlikely", "c": "unknown"}
    assert plan.trials.best != "c" and not plan.trials.clear
    assert "as by a fall: a." in str(plan) and "unknown for c" in str(plan) and "cannot tell" in str(plan)
    assert set(offenv.plan(comparison, 12, exclude=["a", "c"]).episodes) == {"b"}
    after = offenv.update(plan, {"b": [5, 4], "c": [9]}, terminated={"b": [True, True], "c": [False]})
    assert (after["b"].termination_probability, after["b"].risk) == (0.5, "likely")
    assert after.best == "c" and after["c"].risk == "possible"


def test_one_safe_looking_policys_fall_puts_its_likes_in_doubt():
    trials = offenv.update(compared([10, 10], 0.9), {"a": [3.0]}, terminated={"a": [True]})
    assert (trials["a"].risk, trials["b"].risk) == ("likely", "unknown")


def test_a_sure_policy_at_a_limit_stays_within_its_interval_and_safe():
    comparison = compared([0, 5, 9], a={"interval": (0.0, 0.01), "quantiles": None})
    still = offenv.plan(comparison, 1, return_range=(0, 20)).trials["a"]
    assert still.interval[0] <= still.value <= still.interval[1] < 0.3 and still.risk == "unlikely"


def test_a_comparison_with_no_width_and_no_quantiles_still_yields_to_trials():
    flat = {"interval": (500.0, 500.0), "quantiles": None, "termination_probability": None}
    comparison = compared([500, 500], 1.0, a=flat, b=flat)
    trials = offenv.update(comparison, {"a": [500, 500], "b": [30, 40]})
    assert trials.best == "a" and trials["b"].value == pytest.approx(35, abs=3)


def test_updates_in_steps_through_files_equal_one_update(tmp_path):
    released, path = Path(__file__).parents[1] / "data" / "comparison-v1.json", tmp_path / "trials.json"
    path.write_text(json.dumps(offenv.update(released, {"high": [0.5]}, return_range=(0, 2)).to_dict()))
    stepwise = offenv.update(path, {"middle": 0.25, "high": [0.0]})
    at_once = offenv.update(released, {"high": [0.5, 0], "middle": [0.25]}, return_range=(0, 2))
    assert stepwise.standings == at_once.standings
    plan = offenv.plan(stepwise, 3)
    assert offenv.Plan.from_dict(json.loads(json.dumps(plan.to_dict(), sort_keys=True))) == plan


@pytest.mark.parametrize(
    "text",
    [
        "policy,return,terminated\na,1.5,true\n\nb,20,0\n",
        "Flights of Monday\n\n Policy ;RETURN;Terminated;notes\nA;1,5;yes;wind\n;;;\nb;20;;\n",
        "terminated\tname\treturn\r\n1\ta\t1.5\r\n0\tb\t20",
    ],
)
def test_messy_tables_give_the_same_outcomes(text, tmp_path):
    (path := tmp_path / "flights.csv").write_text(text)
    assert offenv.update(compared([2, 19]), path).batches[0].outcomes == (("a", 1.5, True), ("b", 20, False))
    assert read_tidy(path) in (None, read_table(path, 10))


def test_other_formats_and_data_frames_are_read(tmp_path):
    frame = pd.DataFrame({"policy": ["a", "b"], "return": [1.5, 20]})
    frame.to_parquet(tmp_path / "flights.parquet")
    for source in (frame, tmp_path / "flights.parquet"):
        assert offenv.update(compared([2, 19]), source).batches[0].outcomes == (
            ("a", 1.5, None),
            ("b", 20, None),
        )


def test_outcomes_are_not_counted_twice_without_a_word(tmp_path):
    (path := tmp_path / "flights.csv").write_text("policy,return\na,1.5\n")
    trials = offenv.update(compared([2, 1], b={"own_returns": (0.5, 1.25)}), path)
    path.write_text("policy,return\na,1.5\nb,2\n")
    with pytest.raises(InputError, match="update the comparison with it"):
        offenv.update(trials, path)
    with pytest.warns(InputWarning, match="counted again"):
        offenv.update(trials, {"a": [1.5]})
    with pytest.warns(InputWarning, match="already counted"):
        offenv.update(trials, {"b": [1.25, 0.5]})


@pytest.mark.parametrize(
    ("outcomes", "options", "message"),
    [
        ({"z": [1]}, {}, "no policy 'z'. Choose from a, b"),
        ({"a": [1, np.nan]}, {}, r"\['a'\]\[1\]: the return is missing"),
        ({"a": [np.inf]}, {}, "the return is inf"),
        ({"a": ["1"]}, {}, "Give numbers"),
        ({"a": [[1, 2], [3]]}, {}, "flat list"),
        ({"a": []}, {}, "no outcomes"),
        ({"a": np.zeros(10_001)}, {}, "limit of 10,000"),
        ([1, 2], {}, "of type list"),
        ({"a": [1, 2]}, {"terminated": {"a": [True]}}, "for each of its returns"),
        ({"a": [21]}, {"return_range": (0, 20)}, "outside return_range"),
        ({"a": [1]}, {"return_range": (5, 0)}, "lowest and the highest"),
        ({"a": [51]}, {"return_range": (50, 60)}, "comparison's units"),
        ("policy,return\na,1\nb,\na,2\n", {}, "row 3: the return is missing"),
        ("policy,return\na,1\n,2\n", {}, "row 3: the comparison has no policy ''"),
        ("policy,score\na,1\n", {}, "no column 'return'"),
        ("policy,return\na,1\nb,fell\n", {}, "row 3.* is not a number"),
        ("", {}, "is empty"),
    ],
)
def test_bad_outcomes_are_refused(outcomes, options, message, tmp_path):
    if isinstance(outcomes, str):
        (tmp_path / "flights.csv").write_text(outcomes)
        outcomes = tmp_path / "flights.csv"
    with pytest.raises(InputError, match=message):
        offenv.update(compared([0, 1]), outcomes, **options)


@pytest.mark.parametrize(
    ("source", "budget", "message"),
    [
        *((compared([0, 1]), budget, "whole number") for budget in (0, 2.5, True, 10**9)),
        (compared([0, np.nan]), 1, "impossible number"),
        ({"a": 1}, 1, "of type dict"),
        (Path(__file__), 1, "not a whole comparison"),
        (Path(__file__).parents[1] / "data" / "backtest-v1.json", 1, "neither a comparison nor trials"),
        ("missing.json", 1, "Cannot read"),
    ],
)
def test_a_plan_refuses_bad_input(source, budget, message):
    with pytest.raises(InputError, match=message):
        offenv.plan(source, budget)
