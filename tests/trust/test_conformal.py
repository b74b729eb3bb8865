import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from typer.testing import CliRunner

import offenv
from offenv.bench.gaps import GAP_TASKS
from offenv.cli.main import app
from offenv.core.backtest import Real, Scores
from offenv.trust.calibration import Calibration

TASK = replace(GAP_TASKS["slippery-grid"](), horizon=20)
LOGS = TASK.logs(20, 0)


def evaluate(**options):
    return offenv.evaluate(TASK.policy, TASK.simulator, LOGS, horizon=20, max_rollouts=1000, **options)


@pytest.fixture(scope="module")
def plain():
    return evaluate()


def backtest(like, misses, noise=0.0):
    """Each policy is predicted at 0 ± 1, and really earns its miss."""
    estimate = replace(like, value=0.0, interval=(-1.0, 1.0), quantiles=None)
    real = {f"policy {i}": Real(float(miss), noise, 3) for i, miss in enumerate(misses)}
    return offenv.Backtest(dict.fromkeys(real, estimate), real, *[Scores(0, None, 0, 0)] * 2)


def codes(estimate):
    return {each.code: each for each in estimate.diagnostics}


@pytest.mark.parametrize("unit", [0.02, 0.1])
def test_the_interval_is_scaled_by_the_conformal_order_statistic(plain, unit):
    found = evaluate(calibration=backtest(plain, unit * np.arange(1, 20) * (-1) ** np.arange(19)))
    assert np.ptp(found.interval) == pytest.approx(18 * unit * np.ptp(plain.interval))
    assert found.value == plain.value and "calibrated" in codes(found)
    assert offenv.Estimate.from_dict(json.loads(json.dumps(found.to_dict()))) == found


@pytest.mark.parametrize("noise", [0.0, 2.0])
def test_a_new_policy_is_held_as_often_as_was_asked_whatever_the_errors(plain, noise):
    rng, held = np.random.default_rng(0), []
    for _ in range(1500):
        *misses, error = 3 * rng.standard_t(3, 20)
        seen = misses + noise / 1.645 * rng.standard_normal(19)
        factor = Calibration.of(backtest(plain, seen, noise)).factor(None, 0.9, 10)[0]
        held.append(abs(error) <= factor)
    assert 0.875 < np.mean(held) < 0.925


def test_a_policy_is_not_calibrated_on_itself(plain):
    calibration = Calibration.of(backtest(plain, [50, *[1] * 9]))
    assert calibration.factor("policy 0", 0.9, 10)[0] == 1 and calibration.factor("new", 0.9, 10)[0] == 50


def test_too_few_policies_are_named_and_never_narrow_the_interval(plain):
    found = evaluate(calibration=backtest(plain, [0.1] * 8))
    assert found.interval == plain.interval and found.verdict == "weak"
    assert "takes 9, and the backtest has 8" in codes(found)["too-few-to-calibrate"].message
    assert "calibrated" in codes(evaluate(calibration=backtest(plain, [0.1] * 8), confidence=0.8))


def test_a_backtest_that_missed_by_far_takes_the_verdict_with_it(plain):
    assert plain.verdict == "supported"
    assert evaluate(calibration=backtest(plain, [100] * 9)).verdict == "unsupported"


def test_a_file_serves_as_the_backtest_does_from_a_flag_or_a_study(plain, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    result = backtest(plain, [2] * 9)
    Path("checked.json").write_text(json.dumps(result.to_dict()))
    assert evaluate(calibration="checked.json") == evaluate(calibration=result)
    Path("ledge.py").write_text(
        "from offenv.bench.machines import Ledge, Walker\nsim, policy = Ledge(slip=0.05), Walker(2)"
    )
    rows = [
        {k: getattr(e, k).tolist() for k in ("observations", "actions", "rewards", "terminations")}
        for e in LOGS
    ]
    Path("logs.json").write_text(json.dumps(rows))
    Path("study.toml").write_text('calibration = "checked.json"')
    command = "evaluate --sim ledge.py:sim --policy ledge.py:policy --logs logs.json --horizon 20 --json"
    for more in ("--calibration checked.json", "--study study.toml"):
        printed = CliRunner().invoke(app, f"{command} --max-rollouts 500 {more}".split()).stdout
        assert json.loads(printed)["uncertainty"]["calibration"] == pytest.approx(2)


def test_a_backtest_of_an_earlier_release_opens_with_a_warning():
    found = evaluate(calibration=Path(__file__).parents[1] / "data" / "backtest-v1.json")
    assert "outdated-calibration" in codes(found)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (None, "Cannot read"),
        ("[1", "not a whole backtest"),
        ('{"format_version": 1}', "not an offenv backtest"),
    ],
)
def test_another_file_is_refused(tmp_path, content, message):
    if content is not None:
        (tmp_path / "a.json").write_text(content)
    with pytest.raises(offenv.InputError, match=message):
        evaluate(calibration=tmp_path / "a.json")


def test_another_result_or_method_is_refused(plain):
    with pytest.raises(offenv.InputError, match="calibration is of type Estimate"):
        evaluate(calibration=plain)
    with pytest.raises(offenv.InputError, match="backtest of the method 'grounded'"):
        evaluate(calibration=backtest(plain, [1] * 9), method="beta-dice")
