"""The table of parameters, their parts of the gap in return, and the replayed stretch."""

import html
import json
import re
from dataclasses import replace

import numpy as np
import pytest
from parameters.machines import HORIZON, Pendulum, hold, logs_of, mean_return, push

import offenv

REAL = Pendulum(gravity=13.0, damping=(1.2, 1.2))
LOGS, POLICIES = logs_of(REAL), {"hold": hold, "push": push}


@pytest.fixture(scope="module")
def estimates():
    return offenv.compare(POLICIES, Pendulum(), LOGS, horizon=HORIZON)


@pytest.fixture(scope="module")
def better():
    return offenv.ground(Pendulum(), LOGS)


def page_of(result, folder):
    offenv.write_report(result, folder / "report.html")
    return (folder / "report.html").read_text(encoding="utf-8")


def parts_of(estimate):
    return {each.parameters: each for each in estimate.contributions}


def test_an_estimate_and_a_grounding_say_the_same_of_the_parameters(estimates, better):
    found = estimates["hold"].parameters
    assert found == better.parameters and isinstance(found["gravity"], offenv.FittedParameter)
    assert [found[name].value for name in ("gravity", "damping")] == pytest.approx([13, 1.2], rel=0.01)
    assert [found[name].identified for name in ("gravity", "torque", "inertia")] == [True, False, False]


def test_the_intervals_follow_the_confidence(better):
    estimate = offenv.evaluate(hold, Pendulum(), LOGS, horizon=5, quick=True, grounded=better, confidence=0.5)
    (low, high), (wide_low, wide_high) = (
        estimate.parameters["torque"].interval,
        better.parameters["torque"].interval,
    )
    assert wide_low < low < high < wide_high and better.randomization(0.5)["torque"] == (low, high)


@pytest.mark.parametrize("name", POLICIES)
def test_each_part_of_the_gap_is_the_true_change_from_that_parameter(estimates, name):
    estimate, policy, fields = estimates[name], POLICIES[name], {}
    before = mean_return(Pendulum(), policy)
    for part in estimate.contributions[:-1]:
        for moved in part.parameters:
            value = estimate.parameters[moved].value
            fields[moved] = (value, value) if moved == "damping" else value
        after = mean_return(Pendulum(**fields), policy)
        assert part.value == pytest.approx(after - before, rel=0.01, abs=2 * part.half_width)
        before = after
    assert {"gravity", "damping"} <= set(fields)
    assert sum(each.value for each in estimate.contributions) == pytest.approx(
        estimate.value - estimate.sim_value
    )


def test_one_wrong_parameter_explains_the_whole_gap():
    real = Pendulum(gravity=16.0)
    estimate = offenv.evaluate(
        hold, Pendulum(), logs_of(real), horizon=HORIZON, parameters=["gravity", "damping"]
    )
    gap, parts = mean_return(real, hold) - mean_return(Pendulum(), hold), parts_of(estimate)
    gravity = parts.pop(("gravity",))
    assert (
        gravity.value == pytest.approx(gap, abs=2 * gravity.half_width) and gravity.half_width < abs(gap) / 5
    )
    assert all(abs(each.value) < max(2 * each.half_width, abs(gap) / 100) for each in parts.values())


def test_a_gap_that_no_parameter_expresses_goes_to_the_other_corrections():
    real, chosen = Pendulum(damping=(1.2, 1.2), wind=-3.0), ["damping"]
    estimate = offenv.evaluate(hold, Pendulum(), logs_of(real), horizon=HORIZON, parameters=chosen)
    fitted = [estimate.parameters[f"damping/{way}"].value for way in ("forward", "back")]
    rest = mean_return(real, hold) - mean_return(Pendulum(damping=tuple(fitted)), hold)
    assert rest < -1 and parts_of(estimate)[()].value == pytest.approx(rest, rel=0.1)


def test_parameters_that_trade_off_have_one_part(estimates):
    parts = {frozenset(names): each.value for names, each in parts_of(estimates["hold"]).items()}
    assert abs(parts[frozenset(["torque", "inertia"])]) < abs(parts[frozenset(["gravity"])]) / 20


@pytest.mark.parametrize(("step_cost", "sizes"), [(2000, [1, 3, 0]), (5000, [4, 0]), (20_000, [])])
def test_a_dear_simulator_lumps_parameters_to_stay_within_the_allowance(
    better, step_cost, sizes, monkeypatch
):
    # These two run the best fit too, on allowances of their own.
    monkeypatch.setattr("offenv.estimators.grounded.multi_step_error", lambda *_: None)
    monkeypatch.setattr("offenv.trust.sensitivity._effects", lambda *_: {})

    class Dear(Pendulum):
        def step(self, state, action, rng):
            # Ensemble members have draws, so only the search for the parts runs the best fit itself.
            steps.append(np.isin(state[1], best).any(axis=0).sum())
            return super().step(state, action, rng)

    Dear.step_cost, steps, best = step_cost, [], [each.value for each in better.parameters.values()]
    estimate = offenv.evaluate(hold, Dear(), LOGS, horizon=HORIZON, grounded=better)
    assert [len(each.parameters) for each in estimate.contributions] == sizes
    assert sum(steps) * step_cost <= 2e6 and bool(sum(steps)) == bool(sizes)


def test_a_right_model_and_a_quick_look_have_no_parts():
    right = offenv.evaluate(hold, Pendulum(), logs_of(Pendulum()), horizon=HORIZON)
    quick = offenv.evaluate(hold, Pendulum(), LOGS, horizon=HORIZON, quick=True)
    assert right.contributions == quick.contributions == ()
    assert "no clear reason to change" in str(right) and "no clear reason" not in str(quick)


def test_the_traces_are_the_log_and_its_open_loop_replays(estimates, better):
    replay = better.evidence["replay"]
    assert replay == estimates["hold"].evidence["replay"] and len(json.dumps(replay)) < 5000
    episode, first = LOGS[replay["episode"]], replay["first_step"]
    state, simulated = Pendulum().reset(1, np.random.default_rng(0))[0], [episode.observations[first]]
    state = Pendulum().sync(state, episode.observations[[first]])
    for action in episode.actions[first:]:
        state, obs, *_ = Pendulum().step(state, action[None], None)
        simulated.append(obs[0])
    for each in replay["columns"]:
        column = Pendulum.observation_names.index(each["column"])
        real, alone = episode.observations[first:, column], np.array(simulated)[:, column]
        assert each["traces"]["logged"] == pytest.approx(real, abs=1e-4)
        assert each["traces"]["simulated"] == pytest.approx(alone, abs=1e-4)
        assert each["errors"]["simulated"] == pytest.approx(np.sqrt(np.mean((alone - real)[1:] ** 2)), 1e-3)
        assert np.abs(each["traces"]["grounded"] - real).max() < each["errors"]["simulated"] / 10


@pytest.mark.filterwarnings("ignore:The actions look unscaled")
def test_a_replay_stops_where_it_terminates(tmp_path):
    class Fenced(Pendulum):
        def score(self, obs, action, next_obs):
            return super().score(obs, action, next_obs)[0], next_obs[:, 0] > 1.1

    better = offenv.ground(Fenced(torque=12.0), logs_of(Fenced(torque=2.0)), parameters=["torque"])
    angle = next(each["traces"] for each in better.evidence["replay"]["columns"] if each["column"] == "angle")
    assert max(angle["simulated"][:-1]) < 1.1 < angle["simulated"][-1]
    assert len(angle["simulated"]) < len(angle["grounded"]) == len(angle["logged"])
    assert page_of(better, tmp_path).count("<polyline") == 6


def test_the_findings_survive_json(estimates):
    stored = json.dumps(estimates.to_dict(), allow_nan=False)
    assert dict(offenv.Comparison.from_dict(json.loads(stored))) == dict(estimates)


def test_the_table_is_compact_and_shown_once(estimates, better, tmp_path):
    for result in (estimates, estimates["hold"], better):
        for shown in (str(result), result._repr_html_(), page_of(result, tmp_path)):
            assert shown.count("Nominal") == 1 and "1/s^2" in shown and "/forward" not in shown
            assert "not identified" in shown and re.search(r"trades\soff\swith\s(torque|inertia)", shown)
        assert page_of(result, tmp_path).count("A logged stretch, replayed") == 1
    assert re.search(
        r"^gravity +10 +1[23]\.\d+ +\S+ to \S+ +1/s\^2 +[+-][\d.]+ ± ", str(estimates["hold"]), re.M
    )
    assert re.search(r"- hold: [+-].* from gravity", " ".join(str(estimates).split()))


def test_members_that_differ_are_listed():
    better = offenv.ground(Pendulum(), logs_of(Pendulum(damping=(0.3, 1.5))), parameters=["damping"])
    rows = {line.split()[0]: line.split()[1:] for line in str(better).splitlines() if line}
    assert [float(rows[name][1]) for name in ("/forward", "/back")] == pytest.approx([0.3, 1.5], rel=0.02)


@pytest.mark.parametrize(
    ("value", "half_width", "shown"),
    [
        (-12.3456, 0.5, "-12.3 ± 0.5"),
        (-1234.56, 420, "-1200 ± 500"),
        (3.0, 41, "0 ± 50"),
        (1.23456, 0, "+1.23 ± 0"),
    ],
)
def test_a_part_is_shown_to_the_digits_that_its_noise_allows(estimates, value, half_width, shown):
    estimate = estimates["hold"]
    part = replace(estimate.contributions[0], value=value, half_width=half_width)
    assert f" {shown}\n" in str(replace(estimate, contributions=(part,)))


def test_names_and_units_stay_text(estimates, tmp_path):
    name, estimate = "<script>{{ 7 * 7 }}", estimates["hold"]
    odd = replace(estimate.parameters["torque"], unit="<img>", trades_off_with=("<img src=x>",))
    part = replace(estimate.contributions[0], parameters=(name,))
    estimate = replace(estimate, parameters={name: odd}, contributions=(part,))
    for shown in (page_of(estimate, tmp_path), estimate._repr_html_()):
        assert name in html.unescape(shown) and not re.search("<script|<img", shown)
