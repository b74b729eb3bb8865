"""Vector environments, Dict observations, MuJoCo XML files, and files of rollouts."""

from dataclasses import replace

import gymnasium
import mujoco
import numpy as np
import pytest
from gymnasium.spaces import Box, Dict
from gymnasium.vector import AutoresetMode
from logs.writers import minari

import offenv
from offenv.bench.exact import EXACT_TASKS
from offenv.bench.gaps import slider_task
from offenv.bench.machines import Balancer, Feedback, Slider
from offenv.bench.task import Task
from offenv.simulators.open import open_simulator

POLE = Task(
    "CartPole-v1", "CartPole-v1", Balancer((0.2, 0.4, 8, 1.5), 0.8), {"a": Balancer((0, 0, 8, 1), 0.5)}, 25
)
SLIDER = replace(slider_task(Slider(), Slider(mass=1.6)), horizon=20)


def simulated(task, sim, policy=None, logs=None, **options):
    options = {"horizon": task.horizon, "method": "simulator"} | options
    return offenv.evaluate(policy or task.policy, sim, logs or task.logs(6, 0), **options)


def test_a_vector_of_environments_is_taken_apart_and_syncs():
    envs = gymnasium.make_vec(
        "CartPole-v1",
        3,
        "sync",
        wrappers=[lambda env: gymnasium.wrappers.TransformReward(env, lambda r: 2 * r)],
    )
    assert open_simulator(envs).can_sync
    assert simulated(POLE, envs).value == pytest.approx(2 * POLE.truth(5000)[0], rel=0.02)


def same_step():
    envs = gymnasium.make_vec(
        "CartPole-v1", 50, "sync", {"autoreset_mode": AutoresetMode.SAME_STEP}, max_episode_steps=25
    )
    return gymnasium.vector.VectorWrapper(envs)


@pytest.mark.parametrize(
    "make", [lambda: gymnasium.make_vec("CartPole-v1", 300, max_episode_steps=25), same_step]
)
def test_copies_that_reset_themselves_never_add_to_an_episode(make):
    found = simulated(POLE, make)
    assert found.value == pytest.approx(POLE.truth(5000)[0], rel=0.02)
    assert 0.2 < found.termination_probability < 0.8
    with pytest.raises(offenv.InputError, match="cut an episode off after 25 steps"):
        simulated(POLE, make, horizon=26)


ONE = Box(-np.inf, np.inf, (1,), np.float64)


def parts_of(obs):
    return {"x": obs[..., :1], "v": obs[..., 1:]}


def joined(parts):
    return np.concatenate([parts["x"], parts["v"]], axis=-1)


class DictSlider(Slider):
    observation_space = Dict({"x": ONE, "v": ONE})  # Gymnasium sorts these

    def reset(self, n, rng):
        hidden, obs = super().reset(n, rng)
        return hidden, parts_of(obs)

    def step(self, hidden, action, rng):
        hidden, obs, *outcome = super().step(hidden, action, rng)
        return hidden, parts_of(obs), *outcome

    def sync(self, hidden, obs):
        return super().sync(hidden, joined(obs))


class DictEnvironment(gymnasium.Env):
    observation_space, action_space = DictSlider.observation_space, Slider.action_space
    step_cost = 1500.0  # for fewer rollouts

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        self.hidden, obs = Slider().reset(1, self.np_random)
        return parts_of(obs[0]), {}

    def step(self, action):
        self.hidden, obs, reward, _ = Slider().step(self.hidden, action[None], self.np_random)
        return parts_of(obs[0]), reward[0], False, False, {}

    def set_observation(self, obs):
        self.hidden = Slider().sync(self.hidden, joined(obs)[None])


def by_key(obs, rng):
    return SLIDER.policy(joined(obs), rng)


def test_dict_observations_reach_the_policy_as_dicts_and_match_the_logs_by_key():
    logs = [vars(each) | {"observations": parts_of(each.observations)} for each in SLIDER.logs(12, 0)]
    found = offenv.evaluate(by_key, DictSlider(), logs, horizon=20)
    assert (found.method, found.verdict) == ("grounded", "supported")
    assert found.value == pytest.approx(SLIDER.truth(20_000)[0], rel=0.02)


def test_a_dict_environment_with_a_minari_dataset(tmp_path):
    logs = minari(replace(SLIDER, real=Slider()).logs(6, 0), tmp_path, keys=("x", "v"))[0]
    found = simulated(SLIDER, DictEnvironment, by_key, logs, horizon=3)
    assert found.value == pytest.approx(replace(SLIDER, real=Slider(), horizon=3).truth(20_000)[0], rel=0.05)
    assert open_simulator(DictEnvironment).can_sync and found.verdict == "weak" and found.overlap > 0.8


def test_an_image_in_a_dict_is_refused_by_name():
    class Seeing(DictSlider):
        observation_space = Dict({"x": ONE, "wrist": Box(0, 255, (8, 8, 3), np.uint8)})

    with pytest.raises(offenv.InputError, match=r"'wrist' is an image.*state estimate"):
        open_simulator(Seeing())


XML = """<mujoco><option timestep="0.01"/><worldbody><body pos="0 0 2">
<joint name="hinge" axis="0 1 0" damping="0.1"/>
<geom type="capsule" fromto="0 0 0 0 0 -0.5" size="0.02" mass="{mass}"/>
<site name="tip" pos="0 0 -0.5"/></body></worldbody>
<actuator><general joint="hinge" ctrlrange="-3 3" dyntype="filter" dynprm="0.05"/></actuator></mujoco>"""


@pytest.fixture
def arm(tmp_path):
    def arm(mass=1.0, **options):
        (path := tmp_path / f"arm{mass}.xml").write_text(XML.format(mass=mass))
        task = {"reward": lambda obs, action, after: -((after[:, 0] - 1) ** 2), "substeps": 5}
        task["reset"] = lambda data, rng: data.qpos.__setitem__(0, rng.uniform(-0.1, 0.1))
        return offenv.MujocoSimulator(path, **task | options)

    return arm


def test_copies_of_an_xml_model_step_as_mujoco_does(arm):
    sim, rng = (
        arm(control=lambda data, action: data.ctrl.__setitem__(0, action[0] - data.qvel[0])),
        np.random.default_rng(0),
    )
    state, first = sim.reset(3, rng)
    for action in (actions := rng.uniform(-1, 1, (4, 3, 1))):
        state, obs, *_ = sim.step(state, action, rng)
    model = mujoco.MjModel.from_xml_string(XML.format(mass=1.0))
    data = mujoco.MjData(model)
    data.qpos = first[1, 0]
    for action in np.repeat(actions[:, 1, 0], 5):
        data.ctrl = action - data.qvel
        mujoco.mj_step(model, data)
    assert obs[1] == pytest.approx([data.qpos[0], data.qvel[0]], abs=1e-12)
    assert (sim.dt, sim.observation_names, sim.action_space.high[0]) == (0.05, ["hinge", "hinge_dot"], 3)


def test_an_xml_model_is_corrected(arm):
    controllers = {str(gain): Feedback((gain, 0.3), 0.7, aim=1.0) for gain in (1.0, 2.0, 3.0)}
    task = Task(arm(), arm(1.4), Feedback((2.5, 0.3), aim=1.0), controllers, 20)
    found, truth = (
        offenv.evaluate(task.policy, task.simulator, task.logs(12, 0), horizon=20),
        task.truth(500)[0],
    )
    assert found.method == "grounded" and abs(found.value - truth) < abs(found.sim_value - truth) / 8


def test_what_an_xml_model_can_sync(arm):
    assert open_simulator(arm(observe=lambda data: [data.qvel[0], data.qpos[0]])).spec.observation_names == (
        "hinge_dot",
        "hinge",
    )

    def tip(data):
        return [*data.site("tip").xpos[::2], data.qvel[0]]

    def from_tip(data, obs):
        data.qpos, data.qvel = np.arctan2(-obs[0], 2 - obs[1]), obs[2]

    with pytest.warns(offenv.InputWarning, match="undoes observe"):
        assert not open_simulator(arm(observe=tip)).can_sync
    assert open_simulator(arm(observe=tip, sync=from_tip)).can_sync


def test_a_bad_or_unstable_xml_model(arm, tmp_path):
    with pytest.raises(offenv.InputError, match="MuJoCo cannot load"):
        arm("heavy")
    sim, rng = arm(control=lambda data, action: data.qfrc_applied.fill(1e30)), np.random.default_rng(0)
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(tmp_path)  # MuJoCo writes a log
        assert np.isnan(sim.step(sim.reset(1, rng)[0], np.zeros((1, 1)), rng)[1]).all()


def rollouts_of(task, policy, episodes=2000):
    return replace(task, real=task.simulator, controllers={"it": policy}).logs(episodes, 5)


@pytest.mark.parametrize("name", ["linear-deterministic", "tabular-rewards"])
def test_files_of_rollouts_stand_in_for_the_simulator(name):
    task = EXACT_TASKS[name]()
    sim = offenv.RecordedSimulator(rollouts_of(task, task.policy))
    found = offenv.evaluate(task.policy, sim, task.logs(200, 0), gamma=task.gamma)
    assert (found.method, found.horizon) == ("beta-dice", task.horizon)
    assert abs(found.value - task.exact_value) < abs(found.sim_value - task.exact_value) / 4
    assert found.interval[0] < task.exact_value < found.interval[1]


def test_each_policy_gets_its_own_rollouts():
    policies = {"firm": SLIDER.policy, "idle": Feedback((0, 0))}
    rollouts = {name: rollouts_of(SLIDER, policy, 50) for name, policy in policies.items()}

    def compare(given, **options):
        sim = offenv.RecordedSimulator(given, action_space=Slider.action_space)
        return offenv.compare(policies, sim, SLIDER.logs(6, 0), **{"method": "simulator"} | options)

    assert compare(rollouts)["idle"].sim_value == pytest.approx(
        np.mean([each.rewards.sum() for each in rollouts["idle"]])
    )
    with pytest.warns(offenv.InputWarning, match="'idle' do not begin with the actions"):
        compare(dict.fromkeys(policies, rollouts["firm"]))
    for given, options, message in [
        ({"firm": rollouts["firm"]}, {}, "no rollouts of 'idle'"),
        (rollouts["firm"], {}, "its own rollouts"),
        (rollouts, {"horizon": 21}, "stops after 20 of 21 steps"),
        (rollouts, {"method": "grounded"}, "beta-dice"),
    ]:
        with pytest.raises(offenv.InputError, match=message):
            compare(given, **options)
