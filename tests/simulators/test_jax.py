"""JAX environments, and the real MJX against MuJoCo itself."""

from typing import Any, NamedTuple

import cloudpickle
import jax
import jax.numpy as jnp
import mujoco
import numpy as np
import pytest
from simulators.training import example, require_rendering

import offenv
from offenv.simulators.open import open_simulator

pendulums = example("pendulum")
TASK = pendulums.task()
LOGS = TASK.logs(12, 0)


class State(NamedTuple):
    obs: Any
    reward: Any
    done: Any


class Pendulum:
    """In the style of Brax. Python runs its methods only while JAX traces them."""

    action_size, dt = 1, pendulums.DT

    def __init__(self, mass=1.0, traced=None):
        self.mass, self.traced = mass, [] if traced is None else traced

    def reset(self, key):
        self.traced.append("reset")
        return State(jnp.array([jax.random.uniform(key, minval=-0.5, maxval=0.5), 0]), 0.0, 0.0)

    def step(self, state, action):
        self.traced.append("step")
        obs = pendulums.advance(jnp, state.obs[None], action, self.mass)[0]
        return State(obs, -((obs[0] - pendulums.AIM) ** 2), jnp.zeros(()))

    def sync(self, state, obs):
        self.traced.append("sync")
        return state._replace(obs=obs)


def path(sim, start, actions, parameters=None):
    rng = np.random.default_rng(0)
    state, seen = sim.sync(sim.reset(len(start), rng, parameters)[0], start), []
    for action in actions:
        state, obs, reward, _ = sim.step(state, action, rng)
        seen.append(np.column_stack([obs, reward]))
    return np.array(seen)


def assert_steps_as_numpy_does(sim, n):
    rng = np.random.default_rng(n)
    inputs = rng.normal(size=(n, 2)), rng.normal(size=(5, n, 1)), {"mass": rng.uniform(0.5, 2, n)}
    assert path(sim, *inputs) == pytest.approx(path(pendulums.NumpyPendulum(), *inputs), abs=1e-4)


@pytest.fixture(scope="module")
def in_numpy():
    return offenv.evaluate(TASK.policy, pendulums.NumpyPendulum(), LOGS, horizon=50, quick=True)


def test_each_function_is_compiled_once_for_every_batch_size_and_parameter(in_numpy):
    traced = []
    sim = offenv.JaxSimulator(
        lambda mass: Pendulum(mass, traced),
        free_parameters=pendulums.FREE_PARAMETERS,
        action_space=pendulums.NumpyPendulum.action_space,
        step_cost=1,
    )
    for n in (1, 128, 300):
        assert_steps_as_numpy_does(sim, n)
    found = offenv.evaluate(TASK.policy, sim, LOGS, horizon=50, quick=True)
    assert (found.value, found.sim_value) == pytest.approx((in_numpy.value, in_numpy.sim_value), rel=0.01)
    assert sorted(traced) == ["reset", "step", "sync"]
    assert_steps_as_numpy_does(cloudpickle.loads(cloudpickle.dumps(sim)), 3)


def test_the_batch_size_does_not_change_the_episodes():
    small, large = (
        offenv.JaxSimulator(Pendulum(), batch_size=size).reset(10, np.random.default_rng(0))[1]
        for size in (3, 64)
    )
    assert np.array_equal(small, large) and len(set(small[:, 0])) == 10


def test_a_dict_observation_with_a_sync_of_the_user_s():
    sim = open_simulator(
        offenv.JaxSimulator(
            Pendulum(),
            observe=lambda state: {"speed": state.obs[1:], "angle": state.obs[:1]},
            sync=lambda state, obs: state._replace(obs=jnp.concatenate([obs["angle"], obs["speed"]])),
        )
    )
    assert sim.can_sync and (sim.spec.observation_names, sim.spec.dt) == (("angle", "speed"), 0.05)


class AutoResetWrapper(Pendulum):
    pass


class Branches(Pendulum):
    def step(self, state, action):
        return state if action[0] > 0 else super().step(state, action)


@pytest.mark.parametrize(
    ("env", "options", "message"),
    [
        (AutoResetWrapper(), {}, "inside AutoResetWrapper.*unwrapped"),
        (Branches(), {}, "step raised TracerBoolConversionError"),
        (Pendulum(), {"free_parameters": {"mass": (1, 0.5, 2)}}, r"make\(mass\)"),
        (Pendulum, {"free_parameters": {"weight": (1, 0.5, 2)}}, "each free parameter by name"),
        (Pendulum(), {"angle": [0]}, "Did you mean 'angles'"),
        (Pendulum(), {"batch_size": 0}, "batch_size is 0"),
        (Pendulum(), {"sync": lambda state, obs: None}, "sync returned None"),
        ("ant", {}, r"needs reset\(key\)"),
    ],
)
def test_a_jax_environment_that_cannot_be_used(env, options, message):
    with pytest.raises(offenv.InputError, match=message):
        open_simulator(offenv.JaxSimulator(env, **options))


def test_mjx_steps_each_copy_with_its_own_mass_and_gives_the_estimate_that_numpy_gives(in_numpy):
    sim = example("pendulum_mjx").mjx_pendulum()
    assert_steps_as_numpy_does(sim, 130)
    found = offenv.evaluate(TASK.policy, sim, LOGS, horizon=50, quick=True)
    assert (found.value, found.sim_value) == pytest.approx((in_numpy.value, in_numpy.sim_value), rel=0.01)


ARM = """<mujoco><option timestep="0.01"/><worldbody><camera name="side" pos="0 -2 0" xyaxes="1 0 0 0 0 1"/>
<body><joint name="hinge" axis="0 1 0"/>
<geom type="box" size=".1 .1 .1" pos="0 0 -.5" mass="1"/><site pos="0 0 -.5"/>
</body></worldbody><actuator><general joint="hinge" dyntype="filter" dynprm="0.05"/></actuator>
<keyframe><key qpos="0.3"/></keyframe></mujoco>"""


@pytest.fixture(scope="module")
def arm():
    def observe(data):
        return jnp.concatenate([data.site_xpos[0, ::2], data.qvel])

    return offenv.MjxSimulator(
        mujoco.MjModel.from_xml_string(ARM),
        reward=pendulums.reward,
        substeps=3,
        control=lambda data, action: data.replace(ctrl=action - data.site_xpos[0, 0]),
        observe=observe,
        sync=lambda data, obs: data.replace(qpos=jnp.arctan2(-obs[:1], -obs[1:2]), qvel=obs[2:]),
        cameras={"side": (16, 24)},
        batch_size=2,
    )


def test_mjx_with_a_controller_sensors_and_motor_lag_steps_as_mujoco_does(arm):
    model, rng = mujoco.MjModel.from_xml_string(ARM), np.random.default_rng(0)
    data = mujoco.MjData(model)
    mujoco.mj_resetDataKeyframe(model, data, 0)
    state, obs = arm.reset(3, rng)
    for action in rng.uniform(-3, 3, (4, 3, 1)):
        state, obs, *_ = arm.step(arm.sync(state, obs), action, rng)  # the sync must keep the lag
        for _ in range(3):
            mujoco.mj_forward(model, data)
            data.ctrl = action[2] - data.site_xpos[0, 0]
            mujoco.mj_step(model, data)
    mujoco.mj_forward(model, data)
    assert obs[2] == pytest.approx([*data.site_xpos[0, ::2], *data.qvel], abs=1e-5)
    assert arm.dt == pytest.approx(0.03)


def test_mjx_s_cameras_show_what_mujoco_s_renderer_does(arm):
    require_rendering()
    model, angles = mujoco.MjModel.from_xml_string(ARM), np.array([-1.0, 0.2, 2.0])
    images = arm.render(np.column_stack([-np.sin(angles) / 2, -np.cos(angles) / 2, angles]))["side"]
    data = mujoco.MjData(model)
    with mujoco.Renderer(model, 16, 24) as renderer:
        for angle, image in zip(angles, images, strict=True):
            data.qpos = angle
            mujoco.mj_forward(model, data)
            renderer.update_scene(data, "side")
            assert image.any() and np.abs(image - renderer.render().astype(int)).max() <= 1


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"free_parameters": {"mass": (1, 0.5, 2)}}, "both free_parameters and randomize"),
        ({"reset": lambda data, key: None}, r"return data\.replace"),
        ({"model": "missing.xml"}, "cannot load missing.xml"),
        ({"cameras": {"top": (8, 8)}}, "no camera 'top'"),
    ],
)
def test_an_mjx_model_that_cannot_be_used(options, message):
    given = {"model": mujoco.MjModel.from_xml_string(ARM), "reward": pendulums.reward}
    with pytest.raises(offenv.InputError, match=message):
        offenv.MjxSimulator(**given | options)
