"""`MujocoSimulator` against plain `mj_step` loops: its steps, signals, sync and options."""

import cloudpickle
import mujoco
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from simulators.robots import ARM, WALKER, actions_for, played, simulator, stepped

import offenv
from offenv.cli.loading import keyword_options, load_simulator
from offenv.simulators.open import open_simulator

JOINTS = ["joint_positions", "joint_velocities"]
RNG = np.random.default_rng(0)


def test_one_solver_iteration_steps_as_mj_step_does_on_any_number_of_threads(tmp_path, monkeypatch):
    sim = simulator(tmp_path, WALKER, options={"iterations": 1, "integrator": "implicitfast"})
    actions = actions_for(sim, copies=24)
    expected = stepped(
        WALKER.replace("<option", '<option iterations="1" integrator="implicitfast"'), actions[:, 17]
    )
    for cores in "13":
        monkeypatch.setenv("OFFENV_CORES", cores)
        assert_array_equal(played(sim, actions)[:, 17], expected)
    assert_array_equal(played(cloudpickle.loads(cloudpickle.dumps(sim)), actions)[:, 17], expected)


def test_a_body_falls_asleep_as_it_does_in_mj_step(tmp_path):
    crate = """<geom type="plane" size="0 0 1"/>
    <body pos="1 0 .11"><freejoint/><geom type="box" size=".1 .1 .1"/></body>"""
    xml = ARM.replace("</worldbody>", f"{crate}</worldbody>").replace(
        '"0.3 0.5"', '"0.3 0.5 1 0 .11 1 0 0 0"'
    )
    sim = simulator(tmp_path, xml := xml.replace('"0.005"/>', '"0.005"><flag sleep="enable"/></option>'))
    actions = actions_for(sim, steps=50, copies=2)
    for _ in range(2):
        seen = played(sim, actions)[:, 1]
        assert_array_equal(seen, stepped(xml, actions[:, 1]))
    assert not seen[-1, -6:].any()


def test_signals_and_sensors_are_mujocos_own(tmp_path):
    model = mujoco.MjModel.from_xml_string(WALKER)

    def observe(data):
        local = np.zeros(6)
        mujoco.mj_objectVelocity(model, data, mujoco.mjtObj.mjOBJ_XBODY, 1, local, 1)
        gravity = data.xmat[1].reshape(3, 3).T @ [0, 0, -1]
        return [
            *local[3:],
            *local[:3],
            *gravity,
            data.qpos[2],
            *data.qpos[7:],
            *data.qvel[6:],
            *data.sensordata,
        ]

    names = ["base_linear_velocity", "base_angular_velocity", "gravity", "base_height", *JOINTS]
    sim = simulator(tmp_path, WALKER, observe=names + [model.sensor(at).name for at in range(model.nsensor)])
    actions = actions_for(sim, copies=3)
    assert_allclose(played(sim, actions)[:, 2], stepped(model, actions[:, 2], observe=observe), atol=1e-9)
    assert [sim.observation_names[at] for at in (0, 10, *sim.quaternions)] == [
        "base_linear_velocity.x",
        "a",
        "turn.qw",
    ]


@pytest.mark.parametrize(
    "names",
    [
        ["speed", "gyro", "gravity"],
        ["base_linear_velocity", "base_angular_velocity", "base_orientation", "base_height"],
        ["linear", "angular", "up", "ahead", "place"],
        ["speed", "slow_gyro", "turn"],
    ],
)
def test_a_sync_sets_what_is_observed(tmp_path, names):
    # With no time to move, the next observation shows the state that the sync left.
    sim = simulator(tmp_path, WALKER, observe=names + JOINTS, substeps=1, options={"timestep": 1e-9})
    source = simulator(tmp_path, WALKER, observe=names + JOINTS)
    target = played(source, actions_for(source, copies=5))[-1]
    state = sim.sync(sim.reset(5, RNG)[0], target)
    assert_allclose(sim.step(state, np.zeros((5, 4)), RNG)[1], target, atol=1e-4)
    assert open_simulator(source).can_sync


def test_a_sync_keeps_the_feet_on_the_floor_and_still(tmp_path):
    found = []
    spy = {"control": lambda data, action: found.append((data.qpos.copy(), data.qvel.copy()))}
    sim = simulator(tmp_path, WALKER, observe=["gravity", *JOINTS], substeps=1, **spy)
    lean, swing = 0.6, 2.0
    state = sim.sync(sim.reset(1, RNG)[0], np.array([[0, 0, -1, *[lean] * 4, *[swing] * 4]]))
    sim.step(state, np.zeros((1, 4)), RNG)
    qpos, qvel = found[0]
    assert qpos[2] == pytest.approx(0.02 + 0.2 * np.cos(lean), abs=1e-3)
    # The base vaults over feet that roll.
    assert qvel[:3] == pytest.approx(swing * np.array([0.2 * np.cos(lean) + 0.02, 0, -0.2 * np.sin(lean)]))


def test_differenced_speeds_noise_and_commands(tmp_path):
    clean = simulator(tmp_path, ARM, observe=JOINTS, differenced_speeds=True)
    sim = simulator(
        tmp_path,
        ARM,
        observe=["commands", *JOINTS],
        differenced_speeds=True,
        noise={"joint_positions": 0.01, "elbow_dot": 0.2},
        commands=[(1, 2)],
    )
    actions = np.repeat(actions_for(sim), 200, axis=1)
    positions = stepped(ARM, actions[:, 0])[:, :2]
    expected = np.hstack([positions, np.diff(positions, axis=0, prepend=[[0.3, 0.5]]) / sim.dt])
    assert_allclose(played(clean, actions[:, :1])[:, 0], expected, atol=1e-12)
    seen = played(sim, actions)
    assert_allclose((seen[..., 1:] - expected[:, None]).std(axis=(0, 1)), [0.01, 0.01, 0, 0.2], 0.05, 1e-9)
    assert sim.exogenous == [0] and (seen[..., 0] == seen[0, :, 0]).all()
    assert 1 < seen[..., 0].min() < 1.1 and 1.9 < seen[..., 0].max() < 2

    # Neither noise nor lag is put into the state by a copy's own observation, and a command is taken.
    state, observation = sim.reset(1, RNG)
    for action in actions[:, :1]:
        observation[:, 0] = 7
        state, observation, *_ = sim.step(sim.sync(state, observation), action, RNG)
    assert observation[0, [0, 3]] == pytest.approx([7, expected[-1, 2]], abs=1e-12)


def test_scaled_actions_are_joint_targets_for_a_pd_loop(tmp_path):
    xml = ARM.replace("<position", "<motor").replace(' kp="20" kv="0.5"', ' gear="-3"')
    sim = simulator(tmp_path, xml, kp=[30, 8], kd=0.2, action_scale=0.5, action_offset="home")

    def pd(model, data):
        data.ctrl = (np.array([30, 8]) * (data.ctrl - data.qpos) - 0.2 * data.qvel) / [-3, 2]

    actions = actions_for(sim)
    assert_allclose(
        played(sim, actions)[:, 0], stepped(xml, [0.3, 0.5] + actions[:, 0] / 2, before=pd), atol=1e-9
    )
    space = simulator(tmp_path, ARM, action_scale=[0.5, -2], action_offset=1).action_space
    assert (space.low.tolist(), space.high.tolist()) == ([-6, 0], [2, 1])


def test_callbacks_see_fresh_derived_data(tmp_path):
    errors = []

    def check(data, _):
        errors.append(data.sensor("angle").data[0] - data.qpos[1])

    sim = simulator(tmp_path, ARM, reset=check, sync=check, control=check)
    state, observation, *_ = sim.step(sim.reset(2, RNG)[0], np.ones((2, 2)), RNG)
    sim.sync(state, observation)
    assert errors == [0] * (2 + 8 + 2)


def with_mesh(geom):
    assets = '<asset><mesh name="m" file="gone.stl"/><texture name="t" type="2d" file="gone.png"/>'
    assets += '<material name="paint" texture="t"/></asset>'
    return ARM.replace("<worldbody>", f"{assets}<worldbody>").replace(
        "<site", f'<geom type="mesh" mesh="m" {geom}/><site'
    )


@pytest.mark.filterwarnings("error")
def test_a_missing_mesh_matters_only_if_the_physics_needs_it(tmp_path):
    sim = simulator(tmp_path, with_mesh('mass="0" contype="0" conaffinity="0" material="paint"'))
    actions = actions_for(sim)
    assert_allclose(played(sim, actions)[:, 0], stepped(ARM, actions[:, 0]), atol=1e-9)
    with pytest.warns(offenv.InputWarning, match="1 collision geom"):
        simulator(tmp_path, with_mesh('mass="0"'))
    with pytest.raises(offenv.InputError, match="mass of body 'fore' from a missing mesh"):
        simulator(tmp_path, with_mesh(""))


def test_options_from_the_command_line(tmp_path):
    (tmp_path / "arm.xml").write_text(ARM)
    (task := tmp_path / "task.py").write_text("def reward(*steps): ...\ndef goal(n, rng): return [0.5] * n")
    given = [
        f"reward={task}:reward",
        f"commands={task}:goal",
        "action_offset=home",
        "options={'timestep': 1e-3}",
    ]
    for observe in ("angle, joint_velocities", "['angle', 'joint_velocities']"):
        sim = load_simulator(str(tmp_path / "arm.xml"), keyword_options([*given, f"observe={observe}"]))
        assert (sim.dt, sim.reset(1, RNG)[1].tolist()) == (0.001, [[0.5, 0, 0, 0.5]])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"observe": ["joint_position"]}, "Did you mean 'joint_positions'"),
        ({"observe": "joint_positions"}, "Give a list"),
        ({"observe": ["gravity"]}, "no free joint"),
        ({"observe": ["commands"]}, "there are none"),
        ({"observe": ["joint_positions"], "differenced_speeds": True}, "no joint speed"),
        ({"noise": {"gyro": 1}}, "not observed"),
        ({"noise": -1}, "zero or more"),
        ({"commands": [0, 1]}, r"Give a \(low, high\)"),
        ({"commands": lambda n, rng: [1, 2, 3]}, r"shape \(3,\) for n = 2"),
        ({"action_scale": [1, 2, 3]}, "a list of 2"),
        ({"action_offset": "hom"}, "Did you mean 'home'"),
        ({"kp": 10}, "'servo' is not one"),
        ({"kd": 1}, "without kp"),
        ({"options": {"iteration": 4}}, "Did you mean 'iterations'"),
        ({"options": {"iterations": "many"}}, "a value like 100"),
        ({"options": {"solver": "best"}}, "newton"),
    ],
)
def test_a_bad_option_is_named(tmp_path, options, message):
    with pytest.raises(offenv.InputError, match=message):
        simulator(tmp_path, ARM, **options)
