import pytest

from offenv.core.errors import InputError
from offenv.logs.read import read_logs


def numbered(write, header):
    """One row, in which each column holds its own position."""
    return write(header, ",".join(map(str, range(header.count(",") + 1))))


@pytest.mark.parametrize(
    ("header", "observation", "expected"),
    [
        ("obs_1,action,obs_0", None, [2, 0]),
        ("obs,action", None, [0]),
        ("y_dot,x,action,x_dot", ["x", "*_dot"], [1, 0, 3]),
        ("y_dot,x,action,x_dot", ["x_dot", "*_dot"], [3, 0]),
        ("x,X,action", ["X", "x"], [1, 0]),
        ("x [m],x m,action", "x [m]", [0]),
        ("Pos X,action", "pos_x", [0]),
        ('"x\'); DROP TABLE t; --",action', "x'); DROP TABLE t; --", [0]),
    ],
)
def test_columns_are_taken_in_the_right_order(write, header, observation, expected):
    (episode,) = read_logs(numbered(write, header), observation=observation)
    assert episode.observations[0].tolist() == expected


@pytest.mark.parametrize("observation", [None, "obs_*"])
def test_obs_10_comes_after_obs_2(write, observation):
    names = [f"obs_{index}" for index in range(12)]
    logs = read_logs(numbered(write, ",".join([*sorted(names), "action_0"])), observation=observation)
    assert logs.observation_names == tuple(names)
    assert logs[0].observations[0].tolist() == [sorted(names).index(name) for name in names]


def test_every_role_can_be_mapped(write):
    path = write("run,clock,who,q,u,r,fell,q2", "a,0,pid,1,5,0.5,0,2", "a,0.1,pid,2,6,0.25,1,3")
    (episode,) = read_logs(
        path,
        observation="q",
        action="u",
        reward="r",
        episode="run",
        terminated="fell",
        time="clock",
        policy="who",
        next_observation="q2",
    )
    assert episode.observations[:, 0].tolist() == [1, 2, 3]
    assert episode.actions[:, 0].tolist() == [5, 6]
    assert episode.rewards.tolist() == [0.5, 0.25]
    assert episode.terminations.tolist() == [False, True]
    assert episode.times.tolist() == [0, 0.1, 0.2]
    assert episode.policy == "pid"


def test_an_empty_list_ignores_a_default_column(write):
    (episode,) = read_logs(write("time,obs,action,reward", "noon,1,2,good"), time=[], reward=[])
    assert episode.times is None
    assert episode.rewards is None


def test_next_columns_follow_the_observations_order(write):
    path = numbered(write, "obs_0,obs_1,action,next_obs_0,next_obs_1")
    assert read_logs(path, observation=["obs_1", "obs_0"])[0].observations.tolist() == [[1, 0], [4, 3]]


@pytest.mark.parametrize(
    ("header", "options", "message"),
    [
        ("pitch,action", {"observation": "pich"}, "Did you mean 'pitch'.*columns are 'pitch', 'action'"),
        ("x,u", {}, r"no observation columns .* among 'x', 'u'"),
        ("obs_0,obs_2,action", {}, "number 1 is missing"),
        ("obs_1,obs_2,action", {}, "number 0 is missing"),
        ("obs_0,obs_0,action", {}, "number 1 is missing|twice"),
        ("x,x,action", {"observation": "x"}, "2 columns are called 'x'"),
        ("x,action", {"observation": "*"}, "matches both observation and action"),
        ("obs,action,r1,r2", {"reward": "r?"}, "reward needs one column"),
        ("obs,action,done", {}, "terminated='done'"),
        ("obs_0,obs_1,action,next_obs_0", {}, "has 2 columns .* next one has 1"),
        ("obs,action", {"observation": [0]}, "takes a name"),
        ("obs,action", {"observation": {"obs"}}, "takes a name"),
        ("obs,action", {"ended_early": "yes"}, "'truncated' or 'terminated'"),
    ],
)
def test_bad_mappings(write, header, options, message):
    with pytest.raises(InputError, match=message):
        read_logs(numbered(write, header), **options)
