"""Episodes that begin while others run on must be new ones, in every kind of simulator."""

import weakref
from dataclasses import dataclass, field

import gymnasium
import numpy as np
import pytest
from grounding.stored_groundings import FOLDER
from grounding.systems import Puck
from gymnasium.spaces import Box, Dict
from gymnasium.wrappers.vector import NormalizeObservation, RecordEpisodeStatistics

import offenv
from offenv.bench.machines import Ledge, Slider
from offenv.bench.task import Task
from offenv.grounding.box.history import History
from offenv.grounding.box.staggered import StaggeredHistory

MODES = pytest.mark.parametrize("mode", ["NextStep", "SameStep"])


@dataclass
class Played:
    member: int
    seen: list
    actions: list = field(default_factory=list)
    rewards: list = field(default_factory=list)
    began: int = 0
    end: str = ""


def play(env, steps, seed=0):
    """Take random actions, reading the outputs as Gymnasium documents them. Return the finished episodes."""
    same_step, finished = env.metadata["autoreset_mode"].value == "SameStep", []
    env.action_space.seed(seed)
    obs, info = env.reset(seed=seed)
    playing = [Played(member, [row]) for member, row in zip(info["member"], obs, strict=True)]
    for time in range(1, steps + 1):
        action = env.action_space.sample()
        obs, reward, terminated, truncated, info = env.step(action)
        assert obs in env.observation_space
        for row, episode in enumerate(playing):
            done = terminated[row] or truncated[row]
            if episode.end:
                assert not done and reward[row] == 0 and not info["_disagreement"][row]
            else:
                own = info["final_info"] if done and same_step else info
                assert own["member"][row] == episode.member and own["_disagreement"][row]
                episode.seen.append(info["final_obs"][row] if done and same_step else obs[row])
                episode.actions.append(action[row])
                episode.rewards.append(reward[row])
                if not done:
                    continue
                episode.end = "terminated" if terminated[row] else "cut" if own["cut_short"][row] else "limit"
                finished.append(episode)
                if not same_step:
                    continue
            playing[row] = Played(info["member"][row], [obs[row]], began=time)
    assert all((each.end == "limit") <= (len(each.actions) == env.max_episode_steps) for each in finished)
    return finished


def grounded_on_itself(sim, steps=6):
    """A simulator that the logs find no fault in, so that its own equations are the truth."""
    space = (sim() if callable(sim) else sim).action_space

    def wander(obs, rng):
        n = len(obs["x"] if isinstance(obs, dict) else obs)
        return rng.uniform(-1, 1, (n, *space.shape)) if space.shape else rng.integers(space.n, size=n)

    better = offenv.ground(sim, Task(sim, sim, None, {"wander": wander}, steps).logs(6, 0), parameters={})
    assert better.corrections == ()
    return better


class Scene:
    """One live scene, with a goal, a hidden delay and a hidden clock. A copy that terminates is broken."""

    observation_space, action_space = Box(-np.inf, np.inf, (2,), np.float64), Box(-1, 1, (1,), np.float64)
    exogenous = (1,)

    def __init__(self, max_batch=64, wear=0.0):
        self.max_batch, self.wear, self.alive, self.strict = max_batch, wear, lambda: None, False

    def reset(self, n, rng):
        assert n <= self.max_batch and not (self.strict and self.alive())
        self.obs, self.queued, self.time = rng.uniform(-0.3, 0.3, (n, 2)), np.zeros(n), 0
        self.broken, token = np.zeros(n, bool), Played(0, [])
        self.alive = weakref.ref(token)
        return token, self.obs.copy()

    def step(self, token, action, rng):
        self.obs[:, 0] += 0.5 * self.queued / (1 + self.wear * self.time)
        self.queued, self.time, ends = action[:, 0], self.time + 1, np.abs(self.obs[:, 0]) > 1
        obs, self.broken = np.where(self.broken[:, None], np.nan, self.obs), self.broken | ends
        return token, obs, *self.score(None, action, obs)

    def score(self, obs, action, next_obs):
        return -np.abs(next_obs[:, 0] - next_obs[:, 1]), np.abs(next_obs[:, 0]) > 1

    def sync(self, token, obs):
        self.obs = obs.copy()
        return token


def scene_env(n, mode="SameStep", **options):
    better = grounded_on_itself(scene := Scene(**options))
    scene.strict = True
    return better.as_vector_env(n, 25, autoreset_mode=mode)


def follows_the_scenes_equations(episode, wear=0.0):
    (start, goal), pushes = episode.seen[0], np.append(0, np.ravel(episode.actions)[:-1])
    path = start + np.cumsum(0.5 * pushes / (1 + wear * np.arange(len(pushes))))
    ends_rightly = (np.abs(path[:-1]) <= 1).all() and (abs(path[-1]) > 1) == (episode.end == "terminated")
    rows = np.column_stack([path, np.full(len(path), goal), -np.abs(path - goal)])
    return ends_rightly and np.allclose(np.column_stack([episode.seen[1:], episode.rewards]), rows)


@MODES
@pytest.mark.filterwarnings("error")
def test_one_scene_gives_every_episode_a_new_copy(mode):
    episodes = play(scene_env(8, mode), 300)
    assert all(map(follows_the_scenes_equations, episodes))
    assert len({each.seen[0][1] for each in episodes}) == len(episodes) > 100
    assert {each.end for each in episodes} == {"terminated", "limit", "cut"}
    assert sum(each.end == "cut" for each in episodes) < 0.45 * len(episodes)
    assert np.bincount([each.member for each in episodes]).min() > len(episodes) / 16


@MODES
def test_a_full_scene_cuts_episodes_short_and_says_so(mode):
    env = scene_env(6, mode, max_batch=6)
    with pytest.warns(offenv.InputWarning, match="cut short.*at most 1 at once"):
        episodes = play(env, 100)
    assert all(map(follows_the_scenes_equations, episodes))
    assert sum(each.end == "cut" for each in episodes) > len(episodes) / 2


def test_a_hidden_clock_runs_on_in_a_spare_and_the_user_is_told():
    env = scene_env(8, wear=0.05)
    with pytest.warns(offenv.InputWarning, match="hidden state changes while a copy is held"):
        episodes = play(env, 60)
    assert {follows_the_scenes_equations(each, 0.05) for each in episodes} == {True, False}


@MODES
@pytest.mark.filterwarnings("error")
def test_one_copy_is_exact_whatever_is_hidden(mode):
    episodes = play(scene_env(1, mode, max_batch=1, wear=0.05), 300)
    assert all(follows_the_scenes_equations(each, 0.05) for each in episodes)
    assert {each.end for each in episodes} == {"terminated", "limit"}


class Fenced(Slider):
    def score(self, obs, action, next_obs):
        return next_obs[:, 0], np.abs(next_obs[:, 1]) > 0.4


class FencedPuck(Puck):
    def score(self, obs, action, next_obs):
        return next_obs[:, 0], np.abs(next_obs[:, 0] - obs[:, 0]) > 0.2


STORED = {
    "v2-sampled": Fenced(),
    "v3-parameters": lambda mass=1.0: Fenced(mass),
    "v2-past-limits": FencedPuck(),
}


@MODES
@pytest.mark.parametrize("name", STORED)
def test_a_later_episode_steps_as_its_member_does_from_a_reset(name, mode):
    """Between them these have parameters, a delay, a lag, a history, and two copies for each episode."""
    better = offenv.GroundedSimulator.load(FOLDER / f"{name}.npz", STORED[name])
    episodes = play(better.as_vector_env(8, 15, autoreset_mode=mode), 50)
    assert len({each.began for each in episodes}) > 8
    sim, rng, n = better._simulator, np.random.default_rng(0), len(episodes)
    state, _ = sim.reset(n, rng, members=np.array([each.member for each in episodes]))
    state = sim.sync(state, np.array([each.seen[0] for each in episodes]))
    for time in range(max(len(each.actions) for each in episodes)):
        running = np.array([time < len(each.actions) for each in episodes])
        action = np.array([each.actions[time * on] for each, on in zip(episodes, running, strict=True)])
        state, reached, *_ = sim.step(state, action, rng, running)
        seen = [each.seen[time + 1] for each in episodes if time < len(each.actions)]
        np.testing.assert_allclose(seen, reached[running], rtol=0, atol=1e-6)


def test_the_history_of_a_later_episode_is_that_of_a_first():
    rng, first, older = np.random.default_rng(0), History(2, 1, 3), History(2, 1, 3)
    both = StaggeredHistory(History(2, 1, 3))
    for time in range(12):
        if time == 5:
            both.restart(np.array([0]))
        command, step = rng.normal(size=(2, 1)), rng.normal(size=(2, 3))
        for history in (both, older, first) if time >= 5 else (both, older):
            history.push(command, step)
    for read in ("past", "activity"):
        expected = getattr(first, read)()[0], getattr(older, read)()[1]
        np.testing.assert_allclose(getattr(both, read)(), expected, atol=1e-6)


@MODES
def test_a_discrete_delay_forgets_the_last_episode(mode):
    better = offenv.GroundedSimulator.load(FOLDER / "v2-discrete-delay.npz", Ledge(0.05))
    episodes = play(better.as_vector_env(256, 30, autoreset_mode=mode), 32)
    # With no earlier command, the first is applied at once. A stale one would match by chance alone.
    obeyed = np.array([each.seen[1] - each.seen[0] == [8, 1, -8, 0][each.actions[0]] for each in episodes])
    later = np.array([each.began > 0 for each in episodes])
    assert 0.5 < obeyed[later].mean() == pytest.approx(obeyed[~later].mean(), abs=0.1)
    assert {each.seen[0] for each in episodes} == {8, 16}


@MODES
def test_mujoco_renews_its_commands_and_what_is_hidden(tmp_path, mode):
    pytest.importorskip("mujoco")
    from simulators.robots import ARM, simulator, stepped

    def too_far(obs, action, next_obs):
        return np.abs(next_obs[:, 1] - 0.5) > 0.4

    sim = simulator(tmp_path, ARM, observe=["joint_positions"], commands=[(0, 1)], terminated=too_far)
    episodes = play(grounded_on_itself(sim).as_vector_env(8, 8, autoreset_mode=mode), 30)
    assert {each.end for each in episodes} == {"terminated", "limit"}
    assert len({each.seen[0][2] for each in episodes}) == len(episodes)
    for each in episodes:
        np.testing.assert_allclose(np.array(each.seen)[1:, :2], stepped(ARM, each.actions)[:, :2], atol=1e-6)


@pytest.fixture(scope="module")
def cart_pole():
    return grounded_on_itself(lambda: gymnasium.make("CartPole-v1"), 12)


@MODES
def test_cart_pole_steps_as_gymnasiums_does_and_is_never_cut_short(cart_pole, mode):
    episodes, real = (
        play(cart_pole.as_vector_env(8, 25, autoreset_mode=mode), 120),
        gymnasium.make("CartPole-v1"),
    )
    assert {each.end for each in episodes} == {"terminated", "limit"}
    for each in episodes:
        real.reset()
        real.unwrapped.state = each.seen[0].astype(float)
        seen = [real.step(action)[0] for action in each.actions]
        np.testing.assert_allclose(each.seen[1:], seen, atol=1e-4)
        # The grounded simulator learnt the limits, which are within a percent of the true one.
        tilt = np.abs(np.array(seen)[:, 2]) / real.unwrapped.theta_threshold_radians
        assert (tilt[:-1] < 1.01).all() and (tilt[-1] > 0.99 if each.end == "terminated" else tilt[-1] < 1.01)


def test_gymnasiums_wrappers_read_it_and_a_seed_repeats(cart_pole):
    env = RecordEpisodeStatistics(NormalizeObservation(cart_pole.as_vector_env(4)))
    assert env.unwrapped.max_episode_steps == 500

    def lengths(seed):
        env.reset(seed=seed)
        infos = [env.step(np.ones(4, int))[-1] for _ in range(40)]
        found = [
            (each["episode"][key][each["_episode"]] for key in "lr") for each in infos if "episode" in each
        ]
        return [np.concatenate(each).tolist() for each in zip(*found, strict=True)]

    steps, returns = lengths(1)
    assert steps == returns and set(steps) <= {8, 9, 10, 11} and len(steps) >= 8
    assert lengths(1)[0] == steps != lengths(2)[0]


class Worn(gymnasium.Env):
    """Dict observations, and a hidden clock that only `reset` puts back."""

    observation_space = Dict(x=Box(-9, 9, (1,)), aim=Dict(desired=Box(0, 1, (2, 1), np.float64)))
    action_space = Box(-1, 1, (1,), np.float64)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.x, self.time, self.aim = 0.0, 0, self.np_random.random((2, 1))
        return self._seen(), {}

    def step(self, action):
        self.time += 1
        self.x += action[0] / self.time
        return self._seen(), float(self.time), abs(self.x) > 0.8, False, {}

    def set_observation(self, obs):
        self.x, self.aim = float(obs["x"][0]), obs["aim"]["desired"]

    def _seen(self):
        return {"x": np.float32([self.x]), "aim": {"desired": self.aim.copy()}}


class Licensed(Worn):
    max_batch = 12


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("kind", [Worn, Licensed])
def test_live_environments_are_really_reset_and_keep_their_dict(kind):
    better = grounded_on_itself(kind)
    env, rng = better.as_vector_env(4, 9, autoreset_mode="SameStep"), np.random.default_rng(0)
    assert env.single_observation_space == Worn.observation_space
    (obs, _), time, cuts = env.reset(seed=0), np.zeros(4), 0
    for _ in range(60):
        aim, time = obs["aim"]["desired"], time + 1
        obs, reward, terminated, truncated, info = env.step(rng.uniform(-1, 1, (4, 1)))
        done = terminated | truncated
        assert obs in env.observation_space and (reward == time).all()
        assert ((obs["aim"]["desired"] != aim).all(axis=(1, 2)) == done).all()
        for row in np.flatnonzero(done):
            assert info["final_obs"][row] in Worn.observation_space
            assert (info["final_obs"][row]["aim"]["desired"] == aim[row]).all()
            cuts += info["final_info"]["cut_short"][row]
        time[done] = 0
    assert (cuts > 0) == (kind is Licensed)
    assert better.as_env().observation_space.shape == (3,)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"num_envs": 0}, "num_envs is 0"),
        ({"num_envs": 2.5}, "num_envs is 2.5"),
        ({"num_envs": 10**9}, "at most 4,096 at once"),
        ({"max_episode_steps": 0}, "max_episode_steps is 0"),
        ({"penalty": -1}, "penalty is -1"),
        ({"penalty": float("nan")}, "penalty is nan"),
        ({"autoreset_mode": "Disabled"}, "'NextStep' or 'SameStep'"),
    ],
)
def test_bad_settings_are_refused(arguments, message):
    with pytest.raises(offenv.InputError, match=message):
        offenv.GroundedSimulator.load(FOLDER / "v2-sampled.npz", Slider()).as_vector_env(
            **{"num_envs": 2} | arguments
        )


def test_bad_calls_are_refused(cart_pole):
    env = cart_pole.as_vector_env(2)
    with pytest.raises(gymnasium.error.ResetNeeded):
        env.step([0, 1])
    with pytest.raises(offenv.InputError, match="one whole number"):
        env.reset(seed=[1, 2])
    with pytest.raises(offenv.InputError, match="reset_mask"):
        env.reset(options={"reset_mask": np.ones(2, bool)})
    env.reset()
    for action, message in [([0], "shape"), ([0, 2], "outside"), ([0, np.nan], "NaN"), ("up", "no array")]:
        with pytest.raises(offenv.InputError, match=message):
            env.step(action)
    with pytest.warns(offenv.InputWarning, match="penalty does nothing"):
        cart_pole.as_vector_env(2, penalty=1.0)
