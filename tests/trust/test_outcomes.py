from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest

import offenv
from offenv.bench.gaps import GAP_TASKS
from offenv.trust.outcomes import split_ensemble

TASK = replace(GAP_TASKS["slippery-grid"](), horizon=30)


def test_single_episodes_turn_out_as_on_the_real_system():
    found = offenv.evaluate(TASK.policy, TASK.simulator, TASK.logs(200, 0), horizon=30)
    real = replace(TASK, controllers={"it": TASK.policy}).logs(10_000, 1)
    returns = np.sort([episode.rewards.sum() for episode in real])
    assert found.termination_probability == pytest.approx(
        np.mean([e.terminations[-1] for e in real]), abs=0.02
    )
    assert found.lower_tail_mean == pytest.approx(returns[:1000].mean(), abs=0.35)
    for level, quantile in found.quantiles.items():
        assert np.mean(returns <= quantile) == pytest.approx(level, abs=0.025)
    assert f"chance of termination is {found.termination_probability:.1%}" in " ".join(str(found).split())
    declined = str(replace(found, verdict="unsupported"))
    assert "terminate" not in declined and "termination" not in declined


def test_a_method_that_only_reweights_gives_none():
    found = offenv.evaluate(TASK.policy, TASK.simulator, TASK.logs(20, 0), horizon=30, method="beta-dice")
    assert (found.termination_probability, found.quantiles, found.lower_tail_mean) == (None, None, None)


def ensemble(chances, terminates=True):
    members = np.repeat(np.arange(len(chances)), 200)
    failed = np.random.default_rng(0).random(len(members)) < np.array(chances)[members]
    return SimpleNamespace(members=members, terminated=failed & terminates, returns=10.0 * ~failed)


def test_members_that_split_between_success_and_failure_are_reported():
    assert (
        "in 2 of 5 corrected simulators most episodes"
        in next(split_ensemble(ensemble([0, 1, 0, 0.9, 0.1]), 5)).message
    )
    assert (
        "returns from 0 to 10" in next(split_ensemble(ensemble([0, 1, 0, 1, 0], terminates=False), 5)).message
    )


def test_members_that_agree_on_an_even_chance_are_not_split():
    assert not list(split_ensemble(ensemble([0.5] * 5), 5))
