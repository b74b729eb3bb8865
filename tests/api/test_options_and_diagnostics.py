"""Budgets, a grounding under a new reward, diagnostics as data, and one schema of options."""

import inspect
import json
import re
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pytest
from typer.testing import CliRunner

import offenv
from offenv.bench.machines import Feedback, Slider
from offenv.bench.task import Task
from offenv.cli.main import app
from offenv.rollouts.run import roll_out as run_rollouts

ROOT = Path(__file__).parents[2]
TASK = Task(Slider(), Slider(mass=1.6), Feedback((3.0, 2.0)), {"a": Feedback((2.0, 1.5), 0.8)}, horizon=20)
LOGS = TASK.logs(12, 0)
IN_MILLIMETRES = [replace(each, observations=each.observations * [1000, 1]) for each in LOGS]


def evaluate(policy=TASK.policy, sim=TASK.simulator, logs=LOGS, **options):
    return offenv.evaluate(policy, sim, logs, **{"horizon": 20, "quick": True} | options)


@dataclass
class Counting:
    """The task's policy, which counts the episodes that it plays to their last step."""

    episodes: int = 0

    def reset(self, n):
        return 0

    def act(self, steps, obs, rng):
        self.episodes += len(obs) if steps + 1 == TASK.horizon else 0
        return steps + 1, TASK.policy(obs, rng)


@pytest.mark.parametrize(("method", "episodes"), [("simulator", 50), ("grounded", 50 + 50 + 48)])
def test_max_rollouts_limits_each_run_of_the_policy(method, episodes):
    free, limited = Counting(), Counting()
    evaluate(free, method=method)
    found = evaluate(limited, method=method, max_rollouts=50)
    # One more episode, along the logs, takes the policy's fingerprint for the report.
    assert limited.episodes == episodes + 1 < free.episodes / 10
    truth = (TASK if method == "grounded" else replace(TASK, real=Slider())).truth(5000)[0]
    assert abs(found.value - truth) < np.ptp(found.interval)


@pytest.mark.parametrize("method", ["simulator", "grounded"])
def test_min_rollouts_runs_on_after_the_value_is_known_well_enough(method):
    usual, more = Counting(), Counting()
    before, after = evaluate(usual, method=method), evaluate(more, method=method, min_rollouts=60_000)
    assert usual.episodes < 60_000 <= more.episodes
    assert after.uncertainty.parts["rollouts"] < 0.8 * before.uncertainty.parts["rollouts"]
    assert abs(after.value - before.value) < 4 * before.uncertainty.parts["rollouts"]


class Slow(Slider):
    step_cost = 20.0


def test_the_simulator_alone_is_run_at_length_only_if_its_value_is_near_the_corrected_one(monkeypatch):
    runs = []

    def roll_out(*arguments, **options):
        runs.append(run_rollouts(*arguments, **options))
        return runs[-1]

    monkeypatch.setattr("offenv.estimators.simulated.roll_out", roll_out)
    alone = replace(TASK, real=Slider()).truth(100_000)[0]
    for mass, passes in [(4.0, 1), (1.02, 2)]:
        runs.clear()
        found = evaluate(sim=Slow(), logs=replace(TASK, real=Slider(mass=mass)).logs(12, 0))
        assert len(runs) == passes
        assert found.sim_value == runs[-1].value == pytest.approx(alone, abs=4 * runs[-1].standard_error)
    assert len(runs[1].returns) > 4 * len(runs[0].returns)


def test_min_rollouts_may_not_exceed_max_rollouts():
    with pytest.raises(offenv.InputError, match="min_rollouts is 90, but max_rollouts is only 50"):
        evaluate(min_rollouts=90, max_rollouts=50)


def test_fewer_rollouts_widen_the_interval():
    few, many = (np.ptp(evaluate(method="simulator", max_rollouts=n).interval) for n in (16, 96))
    assert few > 1.5 * many


@dataclass(frozen=True)
class Scored(Slider):
    speed_cost: float = 0.0

    def score(self, obs, action, next_obs):
        return -(next_obs[:, 0] ** 2) - self.speed_cost * next_obs[:, 1] ** 2, np.zeros(len(obs), bool)

    def step(self, hidden, action, rng):
        hidden, obs, _, _ = super().step(hidden, action, rng)
        return hidden, obs, *self.score(obs, action, obs)


def test_with_score_a_grounding_outlives_a_change_of_reward(tmp_path):
    logs = [{"observations": each.observations, "actions": each.actions} for each in LOGS]
    offenv.ground(Scored(), logs).save(tmp_path / "better.npz")
    found = evaluate(sim=Scored(speed_cost=2.0), logs=logs, grounded=tmp_path / "better.npz")
    old, new = (replace(TASK, real=Scored(mass=1.6, speed_cost=cost)).truth(20_000)[0] for cost in (0.0, 2.0))
    assert new < 1.5 * old and abs(found.sim_value - new) > 0.04 * abs(new)
    assert found.value == pytest.approx(new, rel=0.015)
    with pytest.raises(offenv.InputError, match="does not step like"):
        evaluate(sim=Scored(mass=2.0), logs=logs, grounded=tmp_path / "better.npz")


def test_diagnostics_are_the_reasons_as_data():
    found = evaluate(logs=[*LOGS[:3], replace(LOGS[3], policy="mine")], name="mine")
    by_code = {each.code: each for each in found.diagnostics}
    assert found.reasons == tuple(each.message for each in found.diagnostics)
    assert (by_code["few-episodes"].severity, by_code["few-episodes"].episodes) == ("warning", (0, 1, 2, 3))
    assert [each.episodes for code, each in by_code.items() if code.startswith("own-")] == [(3,)]
    severities = [each.severity for each in found.diagnostics]
    assert severities == sorted(severities, key=["fatal", "warning", "note"].index)
    assert offenv.Estimate.from_dict(json.loads(json.dumps(found.to_dict()))).diagnostics == found.diagnostics


def test_a_fatal_diagnostic_names_its_column_and_decides_the_verdict():
    found = evaluate(logs=IN_MILLIMETRES)
    worst = found.diagnostics[0]
    assert (worst.code, worst.severity, worst.columns) == ("other-units", "fatal", ("position",))
    assert found.verdict == "unsupported"


def test_ground_warns_of_logs_in_millimetres_and_its_file_remembers(tmp_path):
    with pytest.warns(offenv.InputWarning, match="position looks rescaled: about 1000 times"):
        better = offenv.ground(Slider(), IN_MILLIMETRES[:6])
    assert [(each.code, each.columns) for each in better.diagnostics] == [("other-units", ("position",))]
    better.save(tmp_path / "better.npz")
    assert offenv.GroundedSimulator.load(tmp_path / "better.npz", Slider()).diagnostics == better.diagnostics


@pytest.fixture
def run(tmp_path, monkeypatch):
    """Run the command in a folder that has the logs, in metres and in millimetres."""
    monkeypatch.chdir(tmp_path)
    Path("sliding.py").write_text("from offenv.bench.machines import *\npolicy = Feedback((3.0, 2.0))")
    for name, logs in (("m", LOGS[:6]), ("mm", IN_MILLIMETRES[:6])):
        columns = "observations", "actions", "rewards"
        np.savez(name, **{key: [getattr(each, key) for each in logs] for key in columns})
    return lambda *words: CliRunner().invoke(app, [*words, "--sim", "sliding.py:Slider"])


@pytest.mark.parametrize(("logs", "status", "codes"), [("m.npz", 0, []), ("mm.npz", 3, ["other-units"])])
def test_the_ground_command_exits_with_3_if_the_logs_look_wrong(run, logs, status, codes):
    done = run("ground", "--logs", logs, "--out", "better.npz", "--json")
    assert done.exit_code == status
    assert [each["code"] for each in json.loads(done.stdout)["diagnostics"]] == codes


class Called(BaseException):
    """Stops a command once it has called the function, and carries the keyword arguments."""


# A value other than the default, for each option.
CHOICES = {"seed": 3, "gamma": 0.5, "horizon": 7, "method": "fqe", "confidence": 0.8, "starts": "logs"} | {
    "beta": "tanh",
    "readout": "simulator",
    "quick": True,
    "max_rollouts": 9,
    "min_rollouts": 5,
    "folds": 3,
}
NOT_PLAIN_VALUES = {"name", "grounded", "client", "parameters", "calibration", "metrics", "by"}


@pytest.mark.parametrize("command", ["evaluate", "compare", "backtest", "ground"])
def test_an_option_is_the_same_as_an_argument_a_flag_and_a_study_key(command, run, monkeypatch):
    defaults = {
        name: each.default
        for name, each in inspect.signature(getattr(offenv, command)).parameters.items()
        if each.kind is each.KEYWORD_ONLY and name not in NOT_PLAIN_VALUES
    }
    chosen = {name: CHOICES[name] for name in defaults}

    def stop(*arguments, **options):
        raise Called(options)

    def options_from(*words):
        rest = ["--out", "better.npz"] if command == "ground" else ["--policy", "sliding.py:policy"]
        with pytest.raises(Called) as called:
            run(command, "--logs", "m.npz", *rest, *words)
        return {name: called.value.args[0][name] for name in defaults}

    monkeypatch.setattr(f"offenv.api.{command}", stop)
    flags = [f"--{name.replace('_', '-')}={value}".removesuffix("=True") for name, value in chosen.items()]
    Path("study.toml").write_text("\n".join(f"{name} = {json.dumps(each)}" for name, each in chosen.items()))
    assert options_from() == defaults
    assert options_from(*flags) == chosen
    assert options_from("--study", "study.toml") == chosen
    reference = (ROOT / "docs" / "reference.md").read_text(encoding="utf-8")
    assert [name for name in defaults if f"`{name}`" not in reference] == []


def test_the_manual_lists_every_diagnostic_code():
    source = "".join(path.read_text(encoding="utf-8") for path in (ROOT / "src").rglob("*.py"))
    raised = set(re.findall(r'\b(?:Diagnostic|_mistake)\(\s*"([a-z-]+)"', source))
    # A code that is not written in place would be missed. Only `mistake` and `from_dict` pass one on.
    assert set(re.findall(r'\bDiagnostic\(\s*([^"\s]+)', source)) <= {"code,", "**each"}
    pages = [
        (ROOT / "docs" / f"{name}.md").read_text(encoding="utf-8")
        for name in ("trust", "dirty-logs", "set-up-mistakes")
    ]
    listed = re.findall(r"^\| `([a-z-]+)` \| (?:note|warning|fatal)", "".join(pages), re.MULTILINE)
    assert sorted(listed) == sorted(raised)
