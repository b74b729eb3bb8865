import json
import math
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import offenv
from offenv.bench.exact import EXACT_TASKS
from offenv.bench.machines import Feedback, Ledge, Slider, Walker
from offenv.bench.task import Task
from offenv.core.uncertainty import Uncertainty

TASK = Task(Slider(), Slider(mass=1.6), Feedback((3.0, 2.0)), {"a": Feedback((2.0, 1.5), 0.8)}, horizon=30)
LOGS = TASK.logs(12, 0)


def evaluate(policy=TASK.policy, sim=TASK.simulator, logs=LOGS, **options):
    return offenv.evaluate(policy, sim, logs, **{"horizon": 30} | options)


class Unsyncable(Slider):
    sync = None


@pytest.fixture(scope="module")
def estimate():
    return evaluate()


def test_the_fields_mean_what_they_say(estimate):
    truth = TASK.truth(40_000)[0]
    assert abs(estimate.value - truth) < np.ptp(estimate.interval)  # one 90% interval in ten just misses
    assert estimate.value == pytest.approx(truth, rel=0.005)
    assert estimate.sim_value == pytest.approx(replace(TASK, real=Slider()).truth(40_000)[0], rel=0.007)
    assert estimate.logs_value == pytest.approx(np.mean([episode.rewards.sum() for episode in LOGS]))
    assert (estimate.method, estimate.verdict, estimate.episodes) == ("grounded", "supported", 12)


def test_one_seed_gives_one_result(estimate):
    assert evaluate() == estimate
    assert evaluate(seed=1).value != estimate.value


def test_more_confidence_gives_a_wider_interval(estimate):
    low, high = evaluate(confidence=0.99).interval
    assert low < estimate.interval[0] < estimate.interval[1] < high


def test_compare_grounds_once_and_agrees_with_evaluate(estimate, monkeypatch):
    from offenv.estimators import grounded

    calls, fit = [], grounded.fit_model
    monkeypatch.setattr(grounded, "fit_model", lambda *given: calls.append(1) or fit(*given))
    found = offenv.compare({"weak": Feedback((1.0, 1.0)), "firm": TASK.policy}, Slider(), LOGS, horizon=30)
    assert len(calls) == 1
    assert list(found) == ["weak", "firm"]
    assert found["firm"] == replace(estimate, name="firm")
    assert [line.split()[0] for line in str(found).splitlines()[:3]] == ["Policy", "firm", "weak"]


def test_auto_uses_beta_dice_without_sync():
    assert evaluate(sim=Unsyncable()).method == "beta-dice"


def test_the_simulator_baseline_says_what_it_is(estimate):
    found = evaluate(method="simulator")
    assert found.value == found.sim_value == estimate.sim_value
    assert found.verdict == "weak" and "not the gap" in found.reasons[0]


@pytest.mark.parametrize("horizon", [None, math.inf])
def test_an_infinite_horizon(horizon):
    task = EXACT_TASKS["tabular-discounted"]()
    found = offenv.evaluate(task.policy, task.real, task.logs(10, 0), gamma=task.gamma, horizon=horizon)
    assert found.value == pytest.approx(task.exact_value, rel=0.008)
    assert found.horizon is None


def test_the_horizon_defaults_to_the_step_limit():
    class Limited(Slider):
        step_limit = 7

    found = evaluate(sim=Limited(), horizon=None, method="simulator")
    assert found.horizon == 7
    assert found.value == evaluate(horizon=7, method="simulator").value


def test_starts_from_the_logs():
    found = evaluate(lambda obs: np.zeros((len(obs), 1)), horizon=1, starts="logs", method="simulator")
    position, velocity = np.array([episode.observations[0] for episode in LOGS]).T
    reached = position + 0.1 * (velocity - 0.1 * (0.3 * position + 0.1 * velocity))
    assert found.value == pytest.approx(-np.mean(reached**2), rel=0.005)


def test_a_policy_that_goes_where_the_logs_never_do_is_unsupported(estimate):
    def runaway(obs):
        return np.full((len(obs), 1), 3.0)

    found = evaluate(runaway)
    assert found.verdict == "unsupported" and "overlap only" in found.reasons[0]
    assert found.interval[0] < replace(TASK, policy=runaway).truth(2000)[0] < found.interval[1]


@pytest.mark.parametrize("method", ["grounded", "beta-dice"])
@pytest.mark.parametrize(("episodes", "steps"), [(1, 30), (1, 1), (3, 2)])
def test_next_to_no_logs_are_unsupported(method, episodes, steps):
    for task in (TASK, Task(Ledge(0.1), Ledge(0.3), Walker(2), {"a": Walker(2, 0.3)}, 30)):
        logs = replace(task, episode_length=steps).logs(episodes, 0)
        found = evaluate(task.policy, task.simulator, logs, method=method)
        assert found.verdict == "unsupported"
        assert np.isfinite(found.interval).all() and found.interval[0] < found.value < found.interval[1]


def test_no_interval_leaves_what_is_possible():
    class Bounded(Ledge):
        reward_range = (0.0, 1.0)

    logs = Task(None, Ledge(0.3), None, {"a": Walker(2, 0.3)}, 30).logs(1, 0)
    low, high = evaluate(Walker(4), Bounded(), logs).interval
    assert 0 <= low < 10 and high == 30


def test_a_result_survives_json(estimate):
    assert offenv.Estimate.from_dict(json.loads(json.dumps(estimate.to_dict()))) == estimate
    with pytest.raises(offenv.InputError, match="Upgrade"):
        offenv.Estimate.from_dict(estimate.to_dict() | {"format_version": 99})


def test_format_version_1_still_opens():
    stored = json.loads((Path(__file__).parents[1] / "data" / "estimate-v1.json").read_text())
    assert offenv.Estimate.from_dict(stored).to_dict().items() >= (stored | {"format_version": 1}).items()


def test_the_text_shows_the_numbers_and_then_the_verdict(estimate):
    made = replace(
        estimate, value=12.345, interval=(11.0, 13.5), sim_value=20.0, logs_value=-3.0, reasons=("Why.",)
    )
    made = replace(made, quantiles={0.05: 2.0, 0.95: 19.0}, lower_tail_mean=1.5, termination_probability=0.25)
    made = replace(made, uncertainty=Uncertainty({"rollouts": 0.3, "held_out": 0.01, "rivals": 0.6}, 9, 10.0))
    ends = replace(made.metrics["termination"], value=0.25, interval=(0.2, 0.31))
    assert str(replace(made, metrics={"termination": ends}, conditions=())).splitlines() == [
        "Predicted return 12.35   90% interval 11.00 to 13.50",
        "Simulator alone  20.00",
        "The logs' own    -3.00   mean of 12 episodes",
        "",
        "Verdict (grounded): supported",
        "  - Why.",
        "",
        "The standard error comes from rival models 0.6 and rollout noise 0.3.",
        "",
        "Nine single episodes in ten return 2.00 to 19.00, and the worst tenth average 1.50. The",
        "chance of termination is 25.0% (20.0% to 31.0%).",
    ]
    assert "25.0% terminate." in str(replace(made, metrics={}))  # as a stored result may be


def test_an_unsupported_answer_leads_with_that_and_not_with_its_number(estimate):
    made = replace(estimate, verdict="unsupported", value=12.345, interval=(0.0, 30.0), reasons=("Why.",))
    for shown in (str(made), made._repr_html_()):
        assert shown.lower().index("cannot tell") < shown.index("Why.") < shown.index("12.3")
        assert "Predicted" not in shown


def broken(obs):
    raise KeyError("gain")


class Exploding(Slider):
    def step(self, hidden, action, rng):
        state, obs, reward, terminated = super().step(hidden, action, rng)
        return state, obs * np.nan, reward, terminated


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"horizon": None}, "gamma is 1 and the simulator has no step limit"),
        ({"horizon": math.inf}, "gamma is 1 and the horizon is infinite"),
        ({"horizon": 0}, "horizon is 0"),
        ({"horizon": 2.5}, "whole number of steps"),
        ({"horizon": 10**9}, "limit is 100,000"),
        ({"horizon": None, "gamma": 0.9999999}, "limit is 100,000"),
        ({"gamma": 1.1}, "between 0 and 1"),
        ({"gamma": math.nan}, "between 0 and 1"),
        ({"gamma": "0.9"}, "between 0 and 1"),
        ({"confidence": 90}, "such as 0.9"),
        ({"seed": -1}, "seed is -1"),
        ({"starts": "real"}, "starts is 'real'"),
        ({"name": 3}, "as text"),
        ({"method": "betadice"}, "Did you mean 'beta-dice'"),
        ({"method": "grounded", "sim": Unsyncable()}, r"sync\(state, obs\).*beta-dice"),
        ({"starts": "logs", "sim": Unsyncable()}, "Starting from the logs"),
        ({"logs": []}, "no episodes|empty"),
        ({"logs": "absent.csv"}, "absent.csv"),
        ({"policy": broken}, "policy raised KeyError"),
        ({"policy": lambda obs: np.full((len(obs), 1), np.nan)}, "(?i)nan"),
        ({"policy": lambda obs: obs}, "shape"),
        ({"sim": Exploding()}, "(?i)step.*nan"),
    ],
)
def test_bad_input_is_named(change, message):
    with pytest.raises(offenv.InputError, match=message):
        evaluate(**change)


@pytest.mark.parametrize("policies", [{}, [TASK.policy], {1: TASK.policy}])
def test_compare_wants_named_policies(policies):
    with pytest.raises(offenv.InputError, match="names to policies"):
        offenv.compare(policies, Slider(), LOGS, horizon=30)


def test_compare_names_the_policy_at_fault():
    with pytest.raises(offenv.InputError, match="'b' raised KeyError"):
        offenv.compare({"a": TASK.policy, "b": broken}, Slider(), LOGS, horizon=30)


def test_ground_needs_sync():
    with pytest.raises(offenv.InputError, match="Grounding needs"):
        offenv.ground(Unsyncable(), LOGS)
