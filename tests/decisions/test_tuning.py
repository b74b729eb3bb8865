"""`tune`, on a system whose real return is known in closed form."""

import json
from dataclasses import dataclass

import numpy as np
import pytest
from gymnasium.spaces import Box

import offenv
from offenv.bench.task import Task
from offenv.decisions.search import SearchSpace, maximise

HORIZON = 6


@dataclass
class Valve:
    """The flow is the gain times the action, and is to be 1. So the best action is 1 / gain."""

    gain: float = 1.0
    observation_space = Box(-np.inf, np.inf, (1,))
    action_space = Box(0.0, 5.0, (1,))

    def reset(self, n, rng):
        return None, rng.normal(1, 0.3, (n, 1))

    def step(self, state, action, rng):
        flow = self.gain * action + rng.normal(0, 0.02, action.shape)
        return state, flow, *self.score(flow, action, flow)

    def score(self, obs, action, next_obs):
        return -((next_obs[:, 0] - 1) ** 2), np.zeros(len(obs), bool)

    def sync(self, state, obs):
        return state


def make_policy(opening):
    return lambda obs: np.full((len(obs), 1), opening)


def logs(gain, episodes=24):
    controllers = {"random": lambda obs, rng: rng.uniform(0.3, 2.6, (len(obs), 1))}
    return Task(None, Valve(gain), None, controllers, HORIZON).logs(episodes, 0)


def real(gain, opening):
    return -HORIZON * (gain * opening - 1) ** 2


def tune(gain=0.6, make=make_policy, settings=None, episodes=24, **options):
    options = {"horizon": HORIZON, "quick": True, "max_rollouts": 500, "generations": 8} | options
    return offenv.tune(make, settings or {"opening": (1, 0.5, 2.4)}, Valve(), logs(gain, episodes), **options)


@pytest.fixture(scope="module")
def tuned():
    return tune()


def test_it_finds_the_real_optimum_and_bounds_the_gain(tuned):
    gain = real(0.6, tuned.settings["opening"]) - real(0.6, 1)
    assert tuned.improved and gain > 0.95 * -real(0.6, 1)
    assert 0.5 * gain < tuned.gain.interval[0] <= gain <= tuned.gain.interval[1]
    assert tuned.comparison["found"].sim_value < tuned.comparison["start"].sim_value


def test_the_gain_is_measured_on_episodes_that_the_search_did_not_see(tuned):
    episodes, unseen = list(logs(0.6)), sorted(set(range(24)) - set(tuned.searched_episodes))
    assert len(unseen) == tuned.comparison["found"].episodes == 12
    expected = np.mean([episodes[number].rewards.sum() for number in unseen])
    assert tuned.comparison["found"].logs_value == pytest.approx(expected)


def test_with_nothing_to_gain_it_keeps_the_start():
    kept = tune(gain=1.0)
    assert kept.settings == {"opening": 1.0} != kept.found and kept.found_gain.interval[0] <= 0
    assert (kept.gain.value, kept.gain.interval) == (0, (0, 0)) and str(kept).startswith("Keep the starting")


def test_it_survives_json_and_reaches_the_report(tuned, tmp_path):
    assert offenv.Tuning.from_dict(json.loads(json.dumps(tuned.to_dict()))).to_dict() == tuned.to_dict()
    offenv.write_report(tuned, tmp_path / "page.html")
    assert "Use the settings found" in (tmp_path / "page.html").read_text(encoding="utf-8")
    assert "opening" in tuned._repr_html_()


def test_settings_at_which_the_policy_fails_are_passed_over():
    found = tune(make=lambda opening: make_policy(opening if opening < 1.9 else np.nan))
    assert found.settings["opening"] == pytest.approx(1 / 0.6, abs=0.1)


def test_the_search_finds_a_known_maximum_on_either_scale():
    space = SearchSpace.of({"kp": (10, 1, 1000), "bias": (0, -1, 1)})

    def scores(population, generation):
        return [-(np.log(each["kp"] / 200) ** 2) - 9 * (each["bias"] + 0.4) ** 2 for each in population]

    found = maximise(scores, space, 25, np.random.default_rng(0), tolerance=0)[0]
    assert found == pytest.approx({"kp": 200, "bias": -0.4}, rel=0.05)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"settings": {"opening": (3, 0, 1)}}, "start, low, high"),
        ({"settings": {"opening": 1.0}}, "start, low, high"),
        ({"settings": ["opening"]}, "Give a mapping"),
        ({"settings": {"kp": (1, 0, 2)}}, r"make_policy\(kp=1\) raised TypeError"),
        ({"settings": {f"x{i}": (1, 0, 2) for i in range(31)}}, "at most 30"),
        ({"episodes": 3}, "Log 4 or more"),
        ({"method": "beta-dice"}, "Leave the method out"),
        ({"generations": 0}, "from 1 to 1,000"),
    ],
)
def test_bad_input_is_named(arguments, message):
    with pytest.raises(offenv.InputError, match=message):
        tune(**arguments)
