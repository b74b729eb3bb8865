"""Each kind of fault is found and named, and the real events that look like it are not."""

from dataclasses import replace

import numpy as np
import pytest
from checks.dirt import (
    BOTH,
    FAULTS,
    REAL,
    Cart,
    auto_reset,
    double,
    editable,
    found,
    freeze,
    garble,
    logs_of,
    screened,
    spike,
)

from offenv.bench.gaps import GAP_TASKS, NO_GAP_TASKS
from offenv.bench.machines import Feedback
from offenv.checks.inspection import faults_in
from offenv.core.episodes import Episode, Logs

TASKS = GAP_TASKS | NO_GAP_TASKS


def seeing(logs, change):
    return [replace(each, observations=change(each.observations)) for each in logs]


@pytest.mark.parametrize("fault", FAULTS)
def test_a_fault_is_named_with_or_without_a_simulator(fault):
    logs = fault(logs_of())
    assert found(logs) == [FAULTS[fault]]
    assert [(each.code, each.episodes, each.columns) for each in faults_in(Logs(logs, BOTH))] == [
        FAULTS[fault]
    ]


def test_faults_together_keep_the_users_numbers():
    logs = freeze(garble(spike(logs_of())))
    result = screened([editable(logs)[0], *logs])
    assert {each.code: each.episodes for each in result.diagnostics} == {
        "copied-episodes": (1,),
        "spikes": (4,),
        "garbled-episodes": (8,),
        "frozen-sensor": (2, 6, 9, 13, 20),
    }
    assert any("episode 4, step 20, where position reads 9999" in each.message for each in result.diagnostics)
    assert result.logs.numbers.tolist() == [at for at in range(21) if at not in (1, 8)]


@pytest.mark.parametrize("fault", [spike, freeze, garble, auto_reset])
def test_units_and_orders_change_nothing(fault):
    logs = seeing(fault(logs_of())[::-1], lambda seen: seen[:, ::-1] * [1e-4, 57.3] + [0, 300])
    [finding], (code, episodes, columns) = faults_in(Logs(logs, BOTH[::-1])), FAULTS[fault]
    assert (finding.code, {19 - at for at in finding.episodes}) == (code, set(episodes))
    assert set(finding.columns) == set(columns)


@pytest.mark.parametrize("size", [0.7, -3, 40, 1e30, -1e300])
@pytest.mark.parametrize("steps", [1, 3])
def test_a_spike_of_any_size_is_bridged(size, steps):
    clean, logs = screened(logs_of()).logs, logs_of()
    logs[2].observations[30 : 30 + steps, 1] += size
    result = screened(logs)
    assert [each.code for each in result.diagnostics] == ["spikes"]
    assert np.flatnonzero(~result.logs.next_known).tolist() == list(range(129, 130 + steps))
    np.testing.assert_allclose(result.logs.observation, clean.observation, atol=0.15)


@pytest.mark.parametrize(
    ("field", "at", "column"),
    [("observations", (0, 0), "position"), ("observations", (50, 1), "velocity"), ("actions", 9, "action_0")]
    + [("rewards", at, "reward") for at in (9, 49)],
)
def test_a_spike_is_found_anywhere(field, at, column):
    clean, logs = screened(logs_of()).logs, logs_of()
    getattr(logs[6], field)[at] = 9999
    assert found(logs) == [("spikes", (6,), (column,))]
    np.testing.assert_allclose(screened(logs).logs.returns(1, 50), clean.returns(1, 50), rtol=0.01)


def test_spikes_of_many_sizes_do_not_hide_each_other():
    logs = logs_of()
    for at, size in enumerate(np.geomspace(2, 1e6, 20)):
        logs[at].observations[5 + 2 * at, 0] += size
    assert found(logs) == [("spikes", tuple(range(20)), ("position",))]


@pytest.mark.parametrize(
    ("columns", "value", "named"),
    [(0, None, BOTH[:1]), (1, 0, BOTH[1:]), (1, 32767, BOTH[1:]), (..., None, BOTH)],
)
def test_a_sensor_may_stick_at_any_value_and_recover(columns, value, named):
    logs = logs_of()
    seen = logs[4].observations
    seen[8:20, columns] = seen[8, columns] if value is None else value
    assert found(logs) == [("frozen-sensor", (4,), named)]
    assert screened(logs).logs.return_known.tolist() == [at != 4 for at in range(20)]


def test_padding_with_zeros_is_cut_off():
    logs = logs_of()
    logs[0].observations[12:] = 0
    assert found(logs) == [("frozen-sensor", (0,), BOTH)]


def test_losing_much_of_the_logs_is_a_warning():
    logs = logs_of()
    for each in logs:
        each.observations[15:, 1] = each.observations[15, 1]
    severities = {each.code: each.severity for each in screened(logs).diagnostics}
    assert severities == {"frozen-sensor": "note", "much-left-out": "warning"}


def test_a_long_episode_resumes_after_a_stuck_stretch():
    [long] = logs = editable(replace(TASKS["exact-gusts"](), horizon=600).logs(1, 0))
    long.observations[50:80, 1] = long.observations[50, 1]
    kept = screened(logs, TASKS["exact-gusts"]().simulator).logs
    assert kept.numbers.tolist() == [0, 0] and len(kept) > 560 and not kept.return_known.any()


def test_copies_may_differ_by_rounding():
    logs = logs_of()
    logs += [
        replace(each, observations=each.observations.round(2), actions=each.actions.round(2))
        for each in logs[:2]
    ]
    assert found(logs) == [("copied-episodes", (20, 21), ())]


def test_a_fixed_start_does_not_excuse_copies_of_random_episodes():
    logs = double(logs_of(replace(REAL, fixed_start=True), 4))
    assert found(logs, Cart(fixed_start=True)) == [("copied-episodes", (4, 5, 6, 7), ())]


@pytest.mark.parametrize("fault", FAULTS)
@pytest.mark.parametrize("name", ["air-drag", "exact-gusts", "sensor-noise"])
def test_faults_are_found_on_other_systems(name, fault):
    task = TASKS[name]()
    assert [each[:2] for each in found(fault(editable(task.logs(20, 0))), task.simulator)] == [
        FAULTS[fault][:2]
    ]


def test_faults_are_found_among_a_walkers_contacts():
    pytest.importorskip("mujoco.batch")
    from offenv.bench.walking.tasks import walking_tasks

    task = replace(walking_tasks("ant", 0)["fast"], episode_length=100)
    logs = editable(task.logs(10, 0))
    assert found(logs, task.simulator) == []
    logs[1].observations[40, 7] += 3
    logs[2].observations[30:, 22] = logs[2].observations[30, 22]
    assert {each[:2] for each in found(garble(logs), task.simulator)} == {
        ("spikes", (1,)),
        ("frozen-sensor", (2,)),
        ("garbled-episodes", (7,)),
    }


def test_faults_are_found_in_discrete_observations():
    task = TASKS["exact-grid"]()

    def codes(logs):
        return {each[0]: each[1] for each in found(logs, task.simulator)}

    clean = task.logs(20, 0)
    noisy, at = editable(clean), int(np.argmax([len(each) for each in clean]))
    noisy[at].observations[:] = np.random.default_rng(0).integers(8, 40, len(noisy[at].observations))
    assert codes(clean) == {}
    assert codes(noisy) == {"garbled-episodes": (at,)}
    assert codes(double(editable(clean))).keys() == {"copied-episodes"}
    assert screened(double(editable(clean)), task.simulator).logs.episodes == 20
    assert codes(auto_reset(editable(clean))) == {"auto-reset": tuple(range(19))}


STEADY = {name: Feedback(gains) for name, gains in {"a": (2.0, 1.0), "b": (4.0, 1.0)}.items()}
REAL_EVENTS = {
    "pushes": lambda: logs_of(replace(REAL, pushes=0.005)),
    "a wall": lambda: logs_of(replace(REAL, wall=0.3)),
    "a top speed": lambda: logs_of(replace(REAL, top_speed=0.4)),
    "stiction": lambda: logs_of(replace(REAL, friction=0.5)),
    "stiction without dither": lambda: logs_of(Cart(friction=0.5), controllers=STEADY),
    "coarse encoders": lambda: seeing(logs_of(), lambda seen: (seen * 10).round() / 10),
    "a slow sensor": lambda: seeing(
        logs_of(), lambda seen: np.c_[seen[np.arange(51) // 6 * 6, 0], seen[:, 1]]
    ),
    "equal episodes": lambda: logs_of(Cart(motor=0.6, fixed_start=True), controllers=STEADY),
    "starts close together": lambda: logs_of(Cart(motor=0.6), 400, STEADY),
    "other units": lambda: seeing(logs_of(), lambda seen: seen * [1000, 1]),
    "swapped columns": lambda: seeing(logs_of(), lambda seen: seen[:, ::-1]),
}


@pytest.mark.parametrize("event", REAL_EVENTS)
def test_what_is_real_stays_in(event):
    logs = REAL_EVENTS[event]()
    result = screened(logs)
    assert result.diagnostics == () and result.logs.next_known.sum() == sum(map(len, logs))
    assert faults_in(Logs(logs)) == []


def test_a_spike_does_not_make_a_rest_a_stuck_sensor():
    task = TASKS["dry-friction"]()
    logs = editable(task.logs(20, 3))
    logs[0].observations[80, 0] += 1
    assert found(logs, task.simulator) == [("spikes", (0,), ("position",))]


def test_a_penalty_with_a_cause_stays_in():
    logs = logs_of()
    barrier = np.sort(np.concatenate([each.observations[1:, 0] for each in logs]))[3]
    for each in logs:
        each.rewards[each.observations[1:, 0] < barrier] = -100
    logs[0].rewards[-1], logs[0].terminations[-1] = -100, True
    assert found(logs) == []


def test_pieces_of_one_run_are_no_auto_reset():
    task = TASKS["exact-gusts"]()
    [run] = replace(task, horizon=500).logs(1, 0)
    pieces = [
        Episode(
            run.observations[at : at + 51],
            *(each[at : at + 50] for each in (run.actions, run.rewards, run.terminations)),
        )
        for at in range(0, 500, 50)
    ]
    assert found(pieces, task.simulator) == []


def test_clean_logs_rarely_raise_an_alarm():
    tasks = [make() for make in TASKS.values()]
    alarms = [found(task.logs(10, seed), task.simulator) for task in tasks for seed in (700, 701)]
    assert sum(map(bool, alarms)) <= len(alarms) / 20
