"""A table with a few faults gives the clean table's steps, less those that the faults touch, and says so."""

import json

import gymnasium
import numpy as np
import pandas as pd
import pytest

from offenv import InputError, InputWarning, read_logs

pytestmark = pytest.mark.filterwarnings("error")


def clean(*columns):
    """Two episodes of twelve steps. The observation counts the rows, and the first episode terminates."""
    row = np.arange(24)
    frame = pd.DataFrame(
        {"obs": 1.0 * row, "action": row + 0.5, "reward": -1.0 - row, "terminated": row == 11}
    )
    extra = {"episode": row // 12, "time": row % 12 / 10, "step": row % 12, "next_obs": row + 1.0}
    return frame.assign(**{name: extra[name] for name in columns})


def pieces(logs):
    """Each piece's first and last step, and whether it is known where that led. Checks every step."""
    for each in logs:
        seen = each.observations[: len(each) + each.final_observation_known, 0]
        assert (np.diff(seen) == 1).all()
        assert np.array_equal(each.actions[:, 0], seen[: len(each)] + 0.5)
        assert np.array_equal(each.rewards, -1 - seen[: len(each)])
    return [
        (each.observations[0, 0], each.observations[-2, 0], each.final_observation_known) for each in logs
    ]


@pytest.mark.parametrize("named", [["episode"], []])
@pytest.mark.parametrize("column", ["obs", "action", "reward", "time"])
def test_one_missing_value_splits_the_episode(column, named):
    frame = clean("time", *named)
    frame.loc[5, column] = np.nan
    with pytest.warns(InputWarning, match=f"row 6, column '{column}' is empty or NaN.*split there"):
        logs = read_logs(frame)
    assert pieces(logs) == [(0, 4, column != "obs"), (6, 11, False), (12, 23, False)]
    assert [each.terminations[-1] for each in logs] == [False, True, False]


def test_a_missing_name_within_an_episode_is_filled_in():
    frame = clean("episode").astype({"episode": object})
    frame.loc[5, "episode"] = None
    with pytest.warns(InputWarning, match="taken from the rows around it"):
        assert pieces(read_logs(frame)) == [(0, 11, False), (12, 23, False)]


@pytest.mark.parametrize("witness", ["time", "step", "next_obs"])
def test_dropped_rows_split_the_episode(witness):
    with pytest.warns(InputWarning, match="row 5 does not follow.*2 times in all"):
        logs = read_logs(clean("episode", witness).drop([4, 17, 18]))
    known = witness == "next_obs"
    assert pieces(logs) == [(0, 3, known), (5, 11, known), (12, 16, known), (19, 23, known)]


def test_a_split_is_not_taken_for_an_early_end():
    frame = clean("episode", "time").assign(terminated=False).drop(range(3, 9))
    frame.loc[20, "obs"] = np.nan
    with pytest.warns(InputWarning):
        logs = read_logs(frame, ended_early="terminated")
    assert len(logs) == 4 and not any(each.terminations.any() for each in logs)


@pytest.mark.parametrize(
    "times",
    [
        np.round(np.arange(200) * 0.012, 2),
        np.arange(200) / 100 + 0.008 * (np.arange(200) % 37 == 5),
        (np.arange(200) + np.random.default_rng(0).uniform(-0.4, 0.4, 200)) / 100,
    ],
    ids=["rounded", "now and then late", "jitter"],
)
def test_an_uneven_clock_is_not_dropped_rows(times):
    assert len(read_logs(pd.DataFrame({"time": times, "obs": np.arange(200), "action": 0}))) == 1


@pytest.mark.parametrize("named", [["episode"], []])
@pytest.mark.parametrize("repeated", [4, 11])
def test_a_repeated_row_is_dropped(repeated, named):
    frame = clean("time", *named)
    with pytest.warns(InputWarning, match=f"row {repeated + 2} repeats an earlier row"):
        logs = read_logs(frame.iloc[sorted([*range(24), repeated])])
    assert pieces(logs) == [(0, 11, False), (12, 23, False)]


def test_a_system_at_rest_under_a_coarse_clock_keeps_its_rows():
    frame = pd.DataFrame({"time": np.arange(20) // 2, "obs": np.minimum(np.arange(20), 12), "action": 0})
    assert len(read_logs(frame)[0]) == 20


@pytest.mark.parametrize("suffix", ["csv", "jsonl"])
def test_a_last_line_cut_anywhere_is_dropped_or_right(suffix, tmp_path):
    rows = [{"obs": t, "terminated": False, "action": -(t + 1) / 7e5} for t in range(14)]
    text = pd.DataFrame(rows).to_csv(index=False, lineterminator="\n", float_format="%.12e")
    text = text if suffix == "csv" else "".join(json.dumps(row) + "\n" for row in rows)
    path = tmp_path / f"log.{suffix}"
    for end in range(text.rindex("\n", 0, -1) + 2, len(text) - 1):
        if text[end - 1] == "," and suffix == "csv":
            continue  # which may be a closing row
        path.write_text(text[:end])
        with pytest.warns(InputWarning, match="(row 15|line 14) is cut short"):
            (episode,) = read_logs(path)
        assert episode.actions[:, 0] == pytest.approx([row["action"] for row in rows[:-1]])
    path.write_text(text[:-1])
    assert len(read_logs(path)[0]) == 14


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        (['{"obs": 1, "action": 2', '{"obs": 1, "action": 2}'], "line 1 is not valid JSON"),
        (['{"obs": 1, "action": 2}', '{"obs": 1, "action": 2,}'], "line 2 is not valid JSON"),
        (["[1, 2]", "[3, 4]"], "line 1 is not a JSON object"),
    ],
)
def test_other_faults_in_json_lines_are_named(write, lines, message):
    with pytest.raises(InputError, match=message):
        read_logs(write(*lines, name="log.jsonl"))


def vector_rows(name, mode, steps):
    """Rows as a loop over a vector environment writes them, and the episodes that ended."""
    envs = gymnasium.make_vec(name, 2, "sync", {"autoreset_mode": mode})
    envs.action_space.seed(0)
    obs, rows = envs.reset(seed=0)[0], []
    for _ in range(steps):
        action = envs.action_space.sample()
        after, reward, terminated, truncated, _ = envs.step(action)
        for copy in range(2):
            values = (
                copy,
                obs[copy],
                action[copy],
                reward[copy],
                terminated[copy],
                truncated[copy],
                after[copy],
            )
            names = ("env", "obs", "action", "reward", "terminated", "truncated", "next_obs")
            rows.append(dict(zip(names, values, strict=True)))
        obs = after
    return pd.DataFrame(rows)


@pytest.mark.parametrize("name", ["CartPole-v1", "FrozenLake-v1"])
@pytest.mark.parametrize("layout", ["env", "next_obs", "one copy", "numbered before", "numbered after"])
def test_the_dummy_step_of_a_vector_environment_is_dropped(name, layout):
    frame = vector_rows(name, "NextStep", 120)
    ended = frame.terminated | frame.truncated
    dummy = ended.groupby(frame.env).shift(fill_value=False)
    frame["episode"] = 1000 * frame.env + dummy.groupby(frame.env).cumsum()
    expected = [
        np.array([*rows.obs, rows.next_obs.iloc[-1]]).reshape(len(rows) + 1, -1).tolist()
        for _, rows in frame[~dummy].groupby("episode")
        if rows.terminated.any() and (layout != "one copy" or rows.env.iloc[0] == 0)
    ]
    if layout == "numbered after":
        frame["episode"] -= dummy
    unused = {
        "env": ["episode", "next_obs"],
        "next_obs": ["episode"],
        "one copy": ["episode", "next_obs", "env"],
    }
    frame = frame[frame.env == 0] if layout == "one copy" else frame
    with pytest.warns(InputWarning, match="dummy step"):
        logs = read_logs(frame.drop(columns=unused.get(layout, ["env", "next_obs"])))
    assert sorted(each.observations.tolist() for each in logs if each.terminations[-1]) == sorted(expected)
    assert sum(map(len, logs)) == (~dummy[frame.index]).sum()


@pytest.mark.parametrize("name", ["CartPole-v1", "FrozenLake-v1"])
def test_a_first_step_that_pays_nothing_is_no_dummy(name):
    frame = vector_rows(name, "SameStep", 120).drop(columns="next_obs").assign(reward=0.0)
    assert sum(map(len, read_logs(frame))) == len(frame)
