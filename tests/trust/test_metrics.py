"""Metrics and conditions, against arithmetic and against Monte Carlo on the true system."""

import json
from dataclasses import dataclass, replace

import gymnasium
import numpy as np
import pytest
from gymnasium.spaces import Box
from scipy.stats import binomtest

import offenv
from offenv import Metric
from offenv.bench.task import Task
from offenv.trust.metrics import clopper_pearson

HORIZON = 12


@dataclass
class Follower:
    """Its speed follows the action, up to a limit. It is paid for keeping to a command, and may trip."""

    gain: float = 1.0
    trips: float = 0.0
    noise: float = 0.0
    observation_space = Box(-np.inf, np.inf, (2,))
    action_space = Box(-3.0, 3.0, (1,))
    observation_names, exogenous = ("speed", "command"), (1,)

    def reset(self, n, rng):
        obs = np.column_stack([np.zeros(n), rng.uniform(0.2, 2, n)])
        return {"obs": obs, "distance": np.zeros(n)}, obs

    def step(self, state, action, rng):
        obs = state["obs"].copy()
        obs[:, 0] += 0.5 * (self.gain * action[:, 0] - obs[:, 0]) + rng.normal(0, self.noise, len(obs))
        state = {"obs": obs, "distance": state["distance"] + obs[:, 0]}
        return state, obs, -np.abs(obs[:, 0] - obs[:, 1]), rng.random(len(obs)) < self.trips

    def sync(self, state, obs):
        return state | {"obs": obs}


def follow(obs):
    return obs[:, 1:] + 0.5 * (obs[:, 1:] - obs[:, :1])


def wander(obs, rng):
    return follow(obs) + rng.normal(0, 0.3, (len(obs), 1))


def speed(obs, action, next_obs):
    return next_obs[:, 0]


def effort(obs, action, next_obs):
    return action[:, 0] ** 2


def distance(obs, action, next_obs, state):
    return state["distance"]


TASK = Task(Follower(), Follower(gain=0.7, noise=0.02), follow, {"old": wander}, HORIZON)
LOGS = TASK.logs(30, 0)


def evaluate(policy=follow, sim=TASK.simulator, logs=LOGS, **options):
    return offenv.evaluate(
        policy, sim, logs, **{"horizon": HORIZON, "max_rollouts": 2000, "quick": True} | options
    )


@pytest.fixture(scope="module")
def estimate():
    metrics = {"effort": Metric(effort, "mean"), "far": Metric(distance, "last", higher_is_better=True)}
    return evaluate(metrics=metrics | {"speed": Metric(speed, "mean")})


def test_each_reduction_is_its_arithmetic():
    metrics = {name: Metric(speed, name) for name in ("sum", "mean", "max", "min", "last")} | {"plain": speed}
    metrics |= {"fast": Metric(lambda o, a, n: n[:, 0] > 1.9, "ever"), "far": Metric(distance, "last")}
    metrics |= {"never": Metric(lambda o, a, n: n[:, 0] > 2, "ever")}
    found = evaluate(
        lambda obs: np.full((len(obs), 1), 2.0), method="simulator", gamma=0.9, metrics=metrics
    ).metrics
    speeds = 2 - 2 * 0.5 ** np.arange(1, HORIZON + 1)
    discounted = speeds @ 0.9 ** np.arange(HORIZON)
    expected = {"sum": discounted, "plain": discounted, "mean": speeds.mean(), "max": speeds[-1], "min": 1}
    expected |= {"last": speeds[-1], "fast": 1, "never": 0, "far": speeds.sum(), "termination": 0}
    assert {name: each.value for name, each in found.items()} == pytest.approx(expected)


def test_steps_after_termination_do_not_count():
    metrics = {"steps": lambda obs, action, next_obs: np.ones(len(obs)), "speed": Metric(speed, "mean")}
    task = replace(TASK, real=Follower(trips=0.2))
    found = evaluate(sim=task.real, method="simulator", metrics=metrics, max_rollouts=20_000).metrics
    assert found["steps"].value == pytest.approx((1 - 0.8**HORIZON) / 0.2, rel=0.04)
    assert found["termination"].value == pytest.approx(1 - 0.8**HORIZON, abs=0.02)
    assert found["speed"].value == pytest.approx(task.true_means({"s": speed}, 20_000)["s"], rel=0.04)


def test_the_logs_correct_every_metric_and_the_intervals_hold(estimate):
    for name, truth in TASK.true_means({"effort": effort, "speed": speed}, 50_000).items():
        each = estimate.metrics[name]
        assert abs(each.value - truth) <= 0.25 * abs(each.sim_value - truth)
        assert each.interval[0] <= truth < each.interval[1] < truth + 0.15


def test_hidden_state_that_a_learnt_term_does_not_reach_is_doubted(estimate):
    far, truth = estimate.metrics["far"], HORIZON * TASK.true_means({"speed": speed}, 20_000)["speed"]
    assert far.value > 1.1 * truth > truth > far.interval[0]
    assert "moves only what is observed" in " ".join(far.reasons)


def test_metrics_leave_the_return_as_it_is(estimate):
    alone = evaluate()
    assert (alone.value, alone.interval, alone.reasons) == (
        estimate.value,
        estimate.interval,
        estimate.reasons,
    )
    assert list(alone.metrics) == ["termination"]


def test_a_fall_that_no_log_shows_gets_an_upper_bound():
    task = replace(TASK, real=Follower(gain=0.7, noise=0.02, trips=0.02 / HORIZON))
    logs = [each for each in task.logs(25, 0) if not each.terminations.any()][:20]
    found = evaluate(logs=logs)
    assert found.metrics["termination"].value == 0 and 0.02 < found.metrics["termination"].interval[1] < 0.06
    assert "termination is under 4.8%" in " ".join(str(found).split())


def test_real_falls_of_the_policy_itself_overrule_the_model():
    fallen = Task(None, Follower(gain=0.7, trips=0.3), None, {"new": follow}, HORIZON).logs(8, 0)
    found = evaluate(logs=[*LOGS, *fallen], name="new").metrics["termination"]
    assert found.value > 0.8 and found.interval[0] > 0.5 and "8 real episodes" in found.reasons[0]


@pytest.mark.parametrize(("events", "trials"), [(0, 50), (3, 40), (7, 7)])
def test_the_interval_for_a_probability_is_scipys(events, trials):
    expected = binomtest(events, trials).proportion_ci(0.9)
    assert clopper_pearson(np.arange(trials) < events, 0.9) == pytest.approx(tuple(expected))


def test_a_command_that_matters_is_found_and_its_worst_case_named(estimate):
    assert [each.column for each in estimate.conditions] == ["command"] * 4
    assert sum(each.logged_episodes for each in estimate.conditions) == 30
    for each in estimate.conditions:

        class Commanded(Follower):
            def reset(self, n, rng, ends=each.range):
                state, obs = super().reset(n, rng)
                obs[:, 1] = rng.uniform(*ends, n)
                return state, obs

        truth, own = replace(TASK, real=Commanded(0.7, noise=0.02)).truth(5000)[0], each.metrics["return"]
        assert own.value == pytest.approx(truth, rel=0.1) and abs(own.sim_value - truth) > 0.5
    assert estimate.worst_case() is estimate.worst_case("effort") is estimate.conditions[-1]
    assert estimate.worst_case("far") is estimate.conditions[0]
    assert f"The worst case for return is {estimate.conditions[-1]}" in str(estimate)


def test_a_range_that_the_logs_never_met_is_not_called_supported():
    slow = [each for each in TASK.logs(60, 0) if each.observations[0, 1] < 0.9]
    first, *_, last = evaluate(logs=slow, by="command").conditions
    assert last.logged_episodes == 0 and last.metrics["return"].verdict == "unsupported"
    assert np.ptp(last.metrics["return"].interval) > np.ptp(first.metrics["return"].interval)


def test_conditions_may_be_functions_of_the_start_or_none():
    found = evaluate(method="simulator", by={"fast": lambda obs: obs[:, 1] > 1.55}).conditions
    assert [(str(each), each.share) for each in found] == [
        ("fast at 0", pytest.approx(0.75, abs=0.04)),
        ("fast at 1", pytest.approx(0.25, abs=0.04)),
    ]
    assert evaluate(method="simulator", by=[]).worst_case() is None


def test_they_survive_json_and_reach_the_report(estimate, tmp_path):
    named = replace(estimate, metrics={"<b>x</b>": estimate.metrics["effort"], **estimate.metrics})
    assert offenv.Estimate.from_dict(json.loads(json.dumps(named.to_dict()))) == named
    offenv.write_report(named, tmp_path / "page.html")
    page = (tmp_path / "page.html").read_text(encoding="utf-8")
    assert "&lt;b&gt;x" in page and "<b>x" not in page and "By condition" in page and "worst rollouts" in page
    worst = estimate.evidence["worst_rollouts"]
    commands = next(each for each in worst["columns"] if each["column"] == "command")["traces"]
    assert all(each["return"] < estimate.quantiles[0.05] for each in worst["episodes"])
    assert all(len(trace) == HORIZON + 1 and trace[0] > 1.8 for trace in commands)


def test_a_method_that_corrects_only_the_return_says_so():
    found = evaluate(method="beta-linear", gamma=0.9, metrics={"effort": effort}).metrics["effort"]
    assert found.verdict == "unsupported" and found.value == found.sim_value
    assert "corrects only the return" in found.reasons[0]


def test_a_discount_that_ends_the_rollouts_early_is_flagged():
    found = evaluate(gamma=0.3, metrics={"peak": Metric(speed, "max"), "sum": speed}).metrics
    assert "first 8 steps" in found["peak"].reasons[0] and not found["sum"].reasons


def test_a_metric_reads_mujocos_true_state():
    task = Task(None, "Hopper-v5", None, {"still": lambda obs: np.zeros((len(obs), 3))}, 10)
    metrics = {"seen": lambda obs, action, next_obs: next_obs[:, 0]}
    metrics["true"] = lambda obs, action, next_obs, state: state.qpos[:, 1]
    found = evaluate(
        task.controllers["still"],
        "Hopper-v5",
        task.logs(3, 0),
        method="simulator",
        metrics=metrics,
        quick=True,
    )
    assert found.metrics["true"].value == pytest.approx(found.metrics["seen"].value)


def test_state_lines_up_with_steps_in_a_padded_batch():
    class Fixed(Follower):
        fixed_batch = 48

    def apart(obs, action, next_obs, state):
        return np.abs(state["obs"][:, 1] - obs[:, 1])

    assert evaluate(sim=Fixed(), max_rollouts=70, metrics={"apart": apart}).metrics["apart"].value == 0


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"metrics": [speed]}, "a mapping from each name"),
        ({"metrics": {"return": speed}}, "another name"),
        ({"metrics": {"m": 3}}, "The metric 'm' is 3"),
        (
            {"metrics": {"m": lambda obs: obs}},
            "The metric 'm' raised TypeError.*function.obs, action, next_obs",
        ),
        ({"metrics": {"m": lambda o, a, n: n}}, "one number for each"),
        ({"metrics": {"m": lambda o, a, n: np.log(o[:, 0])}}, "NaN, infinity"),
        ({"by": ["comand"]}, "Did you mean 'command'"),
        ({"by": {"c": lambda obs: obs}}, "The condition 'c' returned"),
    ],
)
def test_bad_input_is_named(options, message):
    with pytest.raises(offenv.InputError, match=message):
        evaluate(**options)


def test_state_is_refused_where_there_is_none_to_show():
    with pytest.raises(offenv.InputError, match="does not show"):
        evaluate(sim=lambda: gymnasium.make("Pendulum-v1"), metrics={"far": distance})
    with pytest.raises(offenv.InputError, match="one of sum, mean"):
        Metric(speed, "peak")
