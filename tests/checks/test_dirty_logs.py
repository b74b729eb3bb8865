"""Faulty logs at each entry point."""

import json

import numpy as np
import pytest
from checks.dirt import (
    CONTROLLERS,
    FAULTS,
    HORIZON,
    POLICY,
    Cart,
    FencedCart,
    auto_reset,
    freeze,
    logs_of,
    logs_with_motors,
    screened,
    spike,
)
from typer.testing import CliRunner

import offenv
from offenv.checks import screening
from offenv.cli.main import app


def evaluate(logs, sim=None, **options):
    return offenv.evaluate(POLICY, sim or Cart(), logs, horizon=HORIZON, quick=True, **options)


def severities(result):
    return {each.code: each.severity for each in result.diagnostics}


@pytest.fixture(scope="module")
def clean():
    return evaluate(logs_of())


@pytest.mark.parametrize("fault", FAULTS)
def test_the_answer_is_the_clean_one(fault, clean):
    estimate = evaluate(fault(logs_of()))
    assert abs(estimate.value - clean.value) < 0.1 * abs(clean.sim_value - clean.value)
    assert severities(estimate) == severities(clean) | {FAULTS[fault][0]: "note"}
    assert estimate.overlap == pytest.approx(clean.overlap, abs=0.05)


def test_two_robots_are_a_warning_in_the_estimate():
    estimate = evaluate(logs_with_motors([0.5, 1.1] * 10), method="simulator")
    assert severities(estimate)["two-systems"] == "warning"


def test_a_wild_reading_does_not_end_an_episode():
    clean, mended = (screened(logs, FencedCart()).logs for logs in (logs_of(), spike(logs_of())))
    assert not mended.terminated.any()
    np.testing.assert_allclose(mended.returns(1, HORIZON), clean.returns(1, HORIZON), rtol=1e-3)


def test_an_auto_reset_leaves_the_logged_rewards():
    clean, mended = (screened(logs, FencedCart()).logs for logs in (logs_of(), auto_reset(logs_of())))
    np.testing.assert_allclose(mended.reward, clean.reward)


def test_a_backtest_takes_real_returns_from_sound_episodes():
    logs, policies = freeze(logs_of()), {"soft": CONTROLLERS["soft"]}
    options = {"horizon": HORIZON, "method": "simulator", "quick": True}
    real = offenv.backtest(policies, Cart(), logs, **options).real["soft"]
    assert real.value == pytest.approx(np.mean([logs[at].rewards.sum() for at in (0, 2, 3, 4)]))
    with pytest.raises(offenv.InputError, match="A sensor fails in every episode of 'soft'"):
        offenv.backtest(policies, Cart(), [logs[1], *logs[5:]], **options)


def test_a_grounding_is_reused_with_the_rows_that_it_was_fitted_to(tmp_path, monkeypatch):
    logs = freeze(logs_of())
    grounded = offenv.ground(Cart(), logs)
    assert severities(grounded) == {"frozen-sensor": "note"}
    grounded.save(tmp_path / "screened.npz")
    assert "frozen-sensor" in severities(evaluate(logs, grounded=tmp_path / "screened.npz"))
    with pytest.raises(offenv.InputError, match="other logs"):
        evaluate(spike(freeze(logs_of())), grounded=grounded)

    with monkeypatch.context() as earlier_release:
        earlier_release.setattr(screening, "clean", lambda logs, spec, sim: (logs, []))
        grounded = offenv.ground(Cart(), logs)
    codes = severities(evaluate(logs, grounded=grounded))
    assert codes["grounded-unscreened"] == "warning" and "frozen-sensor" not in codes


def test_inspect_names_the_faults(tmp_path):
    lines = ["episode,obs_0,obs_1,action_0"]
    for number, episode in enumerate(spike(logs_of())):
        actions = [*episode.actions[:, 0], ""]
        lines += [f"{number},{x},{v},{a}" for (x, v), a in zip(episode.observations, actions, strict=True)]
    (path := tmp_path / "logs.csv").write_text("\n".join(lines))
    shown, as_json = (CliRunner().invoke(app, ["inspect", str(path), *more]) for more in ([], ["--json"]))
    assert "episode 3, step 20, where obs_0 reads 9999" in " ".join(shown.stdout.split())
    [finding] = json.loads(as_json.stdout)["diagnostics"]
    assert (finding["code"], finding["episodes"], finding["columns"]) == ("spikes", [3], ["obs_0"])
