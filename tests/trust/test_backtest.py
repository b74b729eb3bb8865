import json
from dataclasses import replace

import numpy as np
import pytest
from scipy.stats import spearmanr

import offenv
from offenv.bench.machines import Ledge, Walker
from offenv.bench.task import Task

WALKERS = {f"row {row}": Walker(row, 0.2) for row in (1, 2, 3, 4)}
TASK = Task(Ledge(0.02), Ledge(0.35), None, WALKERS, horizon=30)
LOGS = TASK.logs(160, 0)


def backtest(policies=WALKERS, logs=LOGS, **options):
    return offenv.backtest(policies, TASK.simulator, logs, **{"horizon": 30} | options)


@pytest.fixture(scope="module")
def result():
    return backtest()


def test_a_prediction_is_made_from_the_others_episodes_alone(result):
    others = [episode for episode in LOGS if episode.policy != "row 2"]
    alone = offenv.compare(WALKERS, TASK.simulator, others, horizon=30)["row 2"]
    assert result.estimates["row 2"] == alone and alone.episodes == 120


def test_the_scores_are_the_plain_ones(result):
    real = np.array([np.mean([e.rewards.sum() for e in LOGS if e.policy == name]) for name in WALKERS])
    assert [each.value for each in result.real.values()] == pytest.approx(real)
    for scores, field in ((result.scores, "value"), (result.sim_scores, "sim_value")):
        predicted = np.array([getattr(result.estimates[name], field) for name in WALKERS])
        assert scores.mean_absolute_error == pytest.approx(np.abs(predicted - real).mean())
        assert scores.rank_correlation == pytest.approx(spearmanr(predicted, real)[0])
        assert scores.regret == pytest.approx(real.max() - real[predicted.argmax()])


def test_it_shows_that_the_correction_helps(result):
    assert result.scores.mean_absolute_error < result.sim_scores.mean_absolute_error / 3
    assert result.scores.coverage >= 0.75 > result.sim_scores.coverage


def test_fewer_folds_hold_out_more_and_unnamed_episodes_are_always_used():
    logs = [*LOGS, *(replace(episode, policy=None) for episode in TASK.logs(8, 1)[:7])]
    found = backtest(logs=logs, folds=2, method="simulator")
    assert [each.episodes for each in found.estimates.values()] == [87] * 4


def test_a_backtest_survives_json(result):
    assert offenv.Backtest.from_dict(json.loads(json.dumps(result.to_dict()))) == result


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"logs": [replace(episode, policy=None) for episode in LOGS]}, "do not name their policies"),
        ({"policies": {"Row 1": Walker(1)}}, "no episode of 'Row 1'.*'row 1'"),
        ({"policies": {"row 1": Walker(1)}, "logs": LOGS[:40]}, "none is left"),
        ({"horizon": 31}, "cut off after 30 steps"),
        ({"folds": 1}, "folds is 1"),
    ],
)
def test_what_cannot_be_backtested_is_refused(change, message):
    with pytest.raises(offenv.InputError, match=message):
        backtest(**change)
