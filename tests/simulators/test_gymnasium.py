import subprocess
import sys
from importlib.util import find_spec

import gymnasium
import numpy as np
import pytest
from gymnasium import wrappers
from gymnasium.envs.classic_control import PendulumEnv
from gymnasium.spaces import Box

from offenv.core.errors import InputError, InputWarning
from offenv.simulators.open import open_simulator

pytestmark = pytest.mark.filterwarnings(
    "error::offenv.core.errors.InputWarning", "ignore::DeprecationWarning"
)
needs_mujoco = pytest.mark.skipif(find_spec("mujoco") is None, reason="needs the mujoco extra")
ONE = np.ones(1, dtype=bool)
TAXI = next(name for name in gymnasium.registry if name.startswith("Taxi"))
MUJOCO = "InvertedPendulum InvertedDoublePendulum Reacher Swimmer Hopper Walker2d HalfCheetah Ant Humanoid"
MUJOCO_IDS = [f"{name}-v{v}" for name in [*MUJOCO.split(), "HumanoidStandup"] for v in (4, 5)] + ["Pusher-v5"]


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)  # MuJoCo writes its warnings to a file


def rng(seed=0):
    return np.random.default_rng(seed)


def record(env, steps=25):
    """Rows of (observation, action, next observation, reward, terminated), across episodes."""
    env.action_space.seed(1)
    rows, (observation, _) = [], env.reset(seed=1)
    for _ in range(steps):
        action = env.action_space.sample()
        after, reward, terminated, _, _ = env.step(action)
        rows.append((observation, action, after, reward, terminated))
        observation = env.reset()[0] if terminated else after
    return rows


def assert_replays(sim, rows):
    state, _ = sim.reset(1, rng())
    for observation, action, after, reward, terminated in rows:
        batch = np.array([observation], dtype=np.float64 if np.ndim(observation) else np.int64)
        state, *got = sim.step(sim.sync(state, batch), np.array([action]), rng(), ONE)
        np.testing.assert_allclose(got[0][0], after, rtol=1e-5, atol=1e-5)
        assert got[1][0] == pytest.approx(reward, abs=1e-4)
        assert got[2][0] == terminated


def play(sim, actions, seed=0, sync=False):
    state, observation = sim.reset(actions.shape[1], rng(seed))
    history = []
    for action in actions:
        if sync:  # away and back, so that nothing can be skipped as unchanged
            state = sim.sync(sim.sync(state, observation[::-1].copy()), observation)
        state, observation, reward, _ = sim.step(state, action, rng(), np.ones(len(action), dtype=bool))
        history.append(np.column_stack([observation, reward]))
    return np.array(history)


@pytest.mark.parametrize(
    "name", ["CartPole-v1", "Pendulum-v1", "Acrobot-v1", "MountainCar-v0", "MountainCarContinuous-v0", TAXI]
)
def test_replays_classic_environments(name):
    assert_replays(open_simulator(name), record(gymnasium.make(name), 100))


@pytest.mark.parametrize("name", ["FrozenLake-v1", "CliffWalking-v1"])
def test_replays_grids(name):
    def make():
        return gymnasium.make(name, is_slippery=False)

    sim = open_simulator(make)
    assert_replays(sim, record(make(), 100)[::-1])


@needs_mujoco
@pytest.mark.parametrize("name", MUJOCO_IDS)
def test_replays_mujoco(name):
    # One episode: Ant's and Humanoid's rewards read body positions that lag, unobserved, from step to step.
    rows = record(gymnasium.make(name), 30)
    ended = [terminated for *_, terminated in rows]
    assert_replays(open_simulator(name), rows[: ended.index(True) + 1] if any(ended) else rows)


@needs_mujoco
@pytest.mark.parametrize("name", MUJOCO_IDS)
def test_syncing_mujoco_away_and_back_changes_nothing(name):
    sim = open_simulator(name)
    space = sim.spec.action_space
    actions = rng().uniform(space.low, space.high, (3, 2, *space.shape)) * 0.3
    np.testing.assert_allclose(play(sim, actions, sync=True), play(sim, actions), rtol=1e-6, atol=1e-6)


@needs_mujoco
@pytest.mark.parametrize("name", ["Swimmer-v5", "Hopper-v5", "Ant-v5"])
def test_replays_mujoco_with_its_position_observed(name):
    def make():
        return gymnasium.make(name, exclude_current_positions_from_observation=False)

    assert_replays(open_simulator(make), record(make(), 10))


@needs_mujoco
def test_keeps_speed_beyond_the_sensors_range():
    real = gymnasium.make("Walker2d-v5", terminate_when_unhealthy=False)
    rows = record(real, 60)
    assert any(np.abs(row[0][8:]).max() == 10 for row in rows)
    assert_replays(open_simulator(lambda: gymnasium.make(real.spec)), rows)


@needs_mujoco
def test_describes_mujoco_columns():
    ant, reacher = open_simulator("Ant-v5").spec, open_simulator("Reacher-v5").spec
    assert (ant.quaternions, ant.observation_names[:2], ant.dt) == (
        ((1, 2, 3, 4),),
        ("root.z", "root.qw"),
        0.05,
    )
    assert [reacher.observation_names[column] for column in reacher.exogenous] == ["target_x", "target_y"]


class Delay(gymnasium.Wrapper):
    def reset(self, **options):
        self.pending = np.zeros(1, dtype=np.float32)
        return self.env.reset(**options)

    def step(self, action):
        action, self.pending = self.pending, action
        return self.env.step(action)


class Repeat(gymnasium.Wrapper):
    def step(self, action):
        for _ in range(4):
            result = self.env.step(action)
            if result[2] or result[3]:
                break
        return result


class Heavy(PendulumEnv):
    def __init__(self):
        super().__init__(g=15)


@pytest.mark.parametrize(
    "make",
    [
        lambda: Delay(gymnasium.make("Pendulum-v1", g=3)),
        lambda: wrappers.TransformReward(gymnasium.make("Pendulum-v1"), lambda reward: 2 * reward),
        Heavy,
    ],
)
def test_keeps_wrappers_and_parameters(make):
    assert_replays(open_simulator(make), record(make()))


def test_counts_time_in_the_outermost_steps_and_never_truncates():
    sim = open_simulator(lambda: Repeat(gymnasium.make("Pendulum-v1", max_episode_steps=20)))
    assert (sim.step_limit, sim.spec.dt) == (5, pytest.approx(0.2))
    assert_replays(sim, record(Repeat(PendulumEnv()), 12))


def test_finds_the_step_limit_and_rate():
    cartpole = open_simulator("CartPole-v1")
    assert (cartpole.step_limit, cartpole.spec.dt, cartpole.can_score) == (500, 0.02, False)
    assert open_simulator(lambda: wrappers.TimeLimit(gymnasium.make("CartPole-v1"), 30)).step_limit == 30
    assert open_simulator(PendulumEnv).step_limit is None


class Doubled(PendulumEnv):
    def _get_obs(self):
        return super()._get_obs() * [1, 1, 2]


class Shadowed(PendulumEnv):
    """Keeps its true state where the built-in sync does not look."""

    def reset(self, **options):
        result = super().reset(**options)
        self.truth = self.state
        return result

    def step(self, action):
        self.state = self.truth
        result = super().step(action)
        self.truth = self.state
        return result


@pytest.mark.parametrize(
    "make",
    [
        lambda: wrappers.NormalizeObservation(PendulumEnv()),
        lambda: wrappers.FlattenObservation(wrappers.FrameStackObservation(PendulumEnv(), 2)),
        lambda: wrappers.DelayObservation(PendulumEnv(), 1),
        lambda: wrappers.TransformObservation(Point(), lambda obs: -obs, None),
        Doubled,
        Shadowed,
    ],
)
def test_does_not_sync_what_it_would_get_wrong(make):
    with pytest.warns(InputWarning, match="set_observation"):
        assert not open_simulator(make).can_sync


def test_notices_an_observation_that_is_changed_only_in_rare_states():
    sim = open_simulator(
        lambda: wrappers.TransformObservation(Point(), lambda obs: np.minimum(obs, 50), None)
    )
    state, _ = sim.reset(1, rng())
    state = sim.step(sim.sync(state, np.array([[60.0]])), np.zeros((1, 1)), rng(), ONE).state
    with pytest.raises(InputError, match="set_observation"):
        sim.sync(state, np.zeros((1, 1)))


class Point(gymnasium.Env):
    observation_space = Box(-np.inf, np.inf, (1,), np.float64)
    action_space = Box(-1, 1, (1,))
    observation_names = ("x",)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.x, self.over = self.np_random.normal(size=1), False
        return self.x, {}

    def step(self, action):
        assert self.action_space.contains(action) and not self.over
        self.x = self.x + action
        self.over = bool(self.x[0] < -50)
        return self.x, self.x[0], self.over, False, {}

    def set_observation(self, obs):
        self.x = obs


def test_set_observation_opts_in_and_takes_priority():
    class Settable(Doubled):
        def set_observation(self, obs):
            self.state = np.array([np.arctan2(obs[1], obs[0]), obs[2] / 2])

    assert_replays(open_simulator(lambda: Delay(Settable())), record(Delay(Settable())))
    sim = open_simulator(Point)
    assert_replays(sim, record(Point()))
    assert sim.spec.observation_names == ("x",)


def test_set_observation_is_checked():
    class Deaf(Point):
        def set_observation(self, obs):
            pass

    with pytest.raises(InputError, match=r"set_observation did not take in column 0 \(x\)"):
        open_simulator(Deaf)


def test_skips_inactive_copies_and_survives_one_that_will_not_carry_on():
    sim = open_simulator(Point)
    state, _ = sim.reset(2, rng())
    state, action = sim.sync(state, np.array([[-60.0], [0.0]])), np.ones((2, 1))
    state = sim.step(state, action, rng(), np.array([True, False])).state
    result = sim.step(state, action, rng(), np.array([True, True]))
    np.testing.assert_array_equal(result.reward, [np.nan, 1])
    assert result.terminated.tolist() == [True, False]


def test_one_seed_gives_one_result():
    sim, actions = open_simulator("FrozenLake-v1"), np.ones((6, 20), dtype=np.int64)
    first, other, again = (play(sim, actions, seed) for seed in (1, 2, 1))
    assert (first == again).all() and (first != other).any()
    assert len(np.unique(first[-1, :, 0])) > 1


def test_states_lease_their_environments():
    made = []
    sim = open_simulator(lambda: made.append(0) or gymnasium.make("Pendulum-v1"))
    actions = np.ones((1, 3, 1))
    expected, count = play(sim, actions), len(made)
    held, _ = sim.reset(3, rng())
    assert len(made) == count
    play(sim, -actions, seed=5)
    observation = sim.step(held, actions[0], rng(), np.ones(3, dtype=bool)).observation
    np.testing.assert_array_equal(observation, expected[0, :, :3])


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("Pendulm-v1", "Did you mean.*Pendulum"),
        ("Blackjack-v1", "is a Tuple"),
        (lambda env=PendulumEnv(): env, "same environment twice"),  # noqa: B008
        (lambda size: None, "called with no arguments"),
        (lambda: None, "NoneType, which has no reset or step"),
    ],
)
def test_refuses_bad_sources(source, message):
    with pytest.raises(InputError, match=message):
        open_simulator(source)


def test_names_the_missing_extra():
    code = "import sys; sys.modules['mujoco'] = None\n"
    code += "from offenv.simulators.open import open_simulator; open_simulator('Ant-v5')"
    result = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert 'pip install ".[mujoco]"' in result.stderr.splitlines()[-1]
