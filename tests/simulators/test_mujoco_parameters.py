"""A MuJoCo model's free parameters, against models that were edited by hand; and their export."""

import gymnasium
import mujoco
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from simulators.robots import ARM, WALKER, actions_for, played, simulator, stepped

import offenv
from offenv.simulators.open import open_simulator

RNG = np.random.default_rng(0)
STIFF = 'solimpfriction="0.999 0.999"'
NOT_IN_MJCF = ("speed_lag", "latency", "load_friction", "encoder_offset")


def beside_nominal(sim, actions, values):
    """What a copy with those values sees. A nominal one runs beside it, and must not notice."""
    nominal = {name: sim.free_parameters[name].nominal for name in values}
    seen = played(
        sim, np.repeat(actions, 2, axis=1), {name: np.array([nominal[name], x]) for name, x in values.items()}
    )
    assert_array_equal(seen[:, :1], played(sim, actions))
    assert np.abs(seen[:, 1] - seen[:, 0]).max() > 1e-4
    return seen[:, 1]


@pytest.mark.parametrize(
    ("xml", "name", "value", "old", "new"),
    [
        (ARM, "link_mass/upper", 1.7, 'mass="1"', 'mass="1.7"'),
        (ARM, "joint_damping/shoulder", 0.9, 'name="shoulder"', 'name="shoulder" damping="0.9"'),
        (ARM, "armature/elbow", 0.05, 'name="elbow"', 'name="elbow" armature="0.05"'),
        (ARM, "dry_friction/elbow", 0.3, 'frictionloss="0.05"', f'frictionloss="0.3" {STIFF}'),
        (ARM, "dry_friction/shoulder", 0.3, 'name="shoulder"', f'name="shoulder" frictionloss="0.3" {STIFF}'),
        (ARM, "position_gain/servo", 4, 'kp="20"', 'kp="4"'),
        (ARM, "velocity_gain/servo", 0.1, 'kv="0.5"', 'kv="0.1"'),
        (ARM, "torque_limit/servo", 2, '"-6 6"', '"-2 2"'),
        (ARM, "motor_strength/motor", 3, 'gear="2"', 'gear="3"'),
        (ARM, "torque_limit/motor", 0.6, 'gear="2"', 'gear="2" forcerange="-0.3 0.3"'),
        (WALKER, "contact_friction", 0.2, 'friction="0.6"', 'friction="0.2"'),
    ],
    ids=lambda each: each if isinstance(each, str) and each[0] != "<" and "=" not in each else "",
)
def test_a_parameter_acts_as_the_same_edit_of_the_file(tmp_path, xml, name, value, old, new):
    sim = simulator(tmp_path, xml)
    actions = actions_for(sim)
    expected = stepped(xml.replace(old, new), actions[:, 0])
    assert_allclose(beside_nominal(sim, actions, {name: value}), expected, atol=1e-7)


def test_a_payload_goes_on_the_base_or_the_last_link(tmp_path):
    for xml, name in ((WALKER, "trunk"), (ARM, "fore")):
        sim, model = simulator(tmp_path, xml), mujoco.MjModel.from_xml_string(xml)
        model.body(name).mass += 0.4
        model.body(name).ipos += [0.02, 0, 0]
        mujoco.mj_setConst(model, mujoco.MjData(model))
        actions = actions_for(sim)
        seen = beside_nominal(sim, actions, {"payload": 0.4, "com_shift_x": 0.02})
        assert_allclose(seen, stepped(model, actions[:, 0]), atol=1e-9)


def test_what_cannot_act_is_not_a_parameter(tmp_path):
    names = set(simulator(tmp_path, ARM, observe=["angle"]).free_parameters)
    assert {"com_shift_x", "encoder_offset/elbow"} <= names
    assert not names & {"contact_friction", "com_shift_y", "encoder_offset/shoulder", "position_gain/motor"}
    assert not any("root" in name for name in open_simulator("Hopper-v5").free_parameters)


def test_contact_friction_is_that_of_the_contact(tmp_path):
    pairs = "".join(f'<pair geom1="floor" geom2="{foot}" friction="0.3 0.3"/>' for foot in "abcd")
    paired = WALKER.replace("<actuator>", f"<contact>{pairs}</contact><actuator>")
    for xml in (WALKER, WALKER.replace(' priority="1"', ""), paired):
        sim = simulator(tmp_path, xml)
        actual = stepped(xml, np.zeros((5, 4)), observe=lambda data: data.contact.friction[0, 0])[-1]
        assert sim.free_parameters["contact_friction"].nominal == actual
    actions = actions_for(sim)
    expected = stepped(paired.replace('"0.3 0.3"', '"0.6 0.6"'), actions[:, 0])
    assert_allclose(beside_nominal(sim, actions, {"contact_friction": 0.6}), expected, atol=1e-9)


@pytest.mark.parametrize("substeps_late", [0.25, 2, 5.5, 19])
def test_latency_delays_commands_by_any_time(tmp_path, substeps_late):
    sim = simulator(tmp_path, ARM)
    actions, latency = actions_for(sim), substeps_late * 0.005
    fine = np.repeat(actions[:, 0], 16, axis=0)  # four to a substep

    def expected(before):
        late = np.vstack([np.tile(before, (int(4 * substeps_late), 1)), fine])[: len(fine)]
        return stepped(ARM, late.reshape(-1, 4, 2).mean(axis=1), substeps=1)[3::4]

    assert_allclose(beside_nominal(sim, actions, {"latency": latency}), expected([0.3, 0]), atol=1e-9)
    # A replay, which begins with a sync, must begin as an episode does.
    state, observation = sim.reset(1, RNG, {"latency": np.array([latency])})
    state = sim.sync(state, observation + 1e-12)
    for action in actions:
        state, observation, *_ = sim.step(state, action, RNG)
    assert_allclose(observation[0], expected([0.3, 0])[-1], atol=1e-7)


def test_friction_grows_with_the_actuators_force(tmp_path):
    def load(model, data):
        model.dof_frictionloss[1] = 0.05 + 0.3 * abs(data.qfrc_actuator[1])

    sim = simulator(tmp_path, ARM)
    actions = actions_for(sim)
    expected = stepped(ARM.replace('name="elbow"', f'name="elbow" {STIFF}'), actions[:, 0], before=load)
    assert_allclose(beside_nominal(sim, actions, {"load_friction/elbow": 0.3}), expected, atol=1e-9)


def test_a_lossy_gearbox_still_gives_its_rated_torque(tmp_path):
    wheel = """<mujoco><worldbody><body><joint name="axle" damping="1"/><geom size="0.1"/></body></worldbody>
    <actuator><position joint="axle" kp="100" forcerange="-2 2" ctrlrange="-99 99"/></actuator></mujoco>"""
    reached = beside_nominal(
        simulator(tmp_path, wheel), np.full((60, 1, 1), 99.0), {"load_friction/axle": 0.6}
    )
    assert reached[-1, 1] == pytest.approx(2, rel=0.01)  # the speed at which damping takes all of the torque


def test_an_encoder_offset_is_added_to_readings_and_taken_off_by_sync(tmp_path):
    sim, offset = simulator(tmp_path, ARM), np.array([0, 0.05, 0, 0])
    actions = actions_for(sim)
    true = stepped(ARM, actions[:, 0])
    state = sim.sync(sim.reset(1, RNG, {"encoder_offset/elbow": np.array([0.05])})[0], true[:1] + offset)
    assert_allclose(sim.step(state, actions[1], RNG)[1][0], true[1] + offset, atol=1e-7)


def test_callbacks_see_their_own_copys_model(tmp_path):
    sim = simulator(tmp_path, ARM, observe=lambda data: data.qacc, sync=lambda data, obs: None)
    actions = actions_for(sim)
    expected = stepped(
        ARM.replace('mass="1"', 'mass="2"'), actions[:, 0], observe=lambda data: data.qacc.copy()
    )
    assert_allclose(beside_nominal(sim, actions, {"link_mass/upper": 2}), expected, atol=1e-6)


def test_only_a_copy_with_parameters_on_trial_may_diverge(tmp_path, monkeypatch, capfd):
    monkeypatch.chdir(tmp_path)
    xml = ARM.replace(' forcerange="-6 6"', "")
    sim = open_simulator(simulator(tmp_path, xml))
    state, _ = sim.reset(2, RNG, {"position_gain/servo": np.array([20, 1e9])})
    step = sim.step(state, np.ones((2, 2)), RNG, np.ones(2, bool))
    assert np.isnan(step.reward).tolist() == step.terminated.tolist() == [False, True]
    with pytest.raises(offenv.InputError, match="If it diverges"):
        open_simulator(simulator(tmp_path, xml.replace('kp="20"', 'kp="1e9"')))
    assert capfd.readouterr() == ("", "") and not (tmp_path / "MUJOCO_LOG.TXT").exists()


def some_values(sim):
    """For all that a model file can hold, a fifth of the way to one end of its range."""
    rng = np.random.default_rng(1)
    return {
        name: each.nominal + (rng.choice([each.low, each.high]) - each.nominal) / 5
        for name, each in sim.free_parameters.items()
        if not name.startswith(NOT_IN_MJCF)
    }


DRONE = """<mujoco><worldbody>
<body><freejoint/><geom type="box" size=".1 .1 .02"/><site name="s"/></body></worldbody>
<actuator><motor site="s" gear="0 0 9 0 0 0" ctrlrange="-1 1"/></actuator></mujoco>"""
MOTORS = ARM.replace("<position", "<motor").replace(' kp="20" kv="0.5"', "")


@pytest.mark.parametrize(
    ("xml", "options"),
    [
        (ARM.replace('kv="0.5"', 'dampratio="0.5"'), {}),
        (WALKER, {"options": {"iterations": 30}}),
        (MOTORS, {"kp": 10, "kd": 0.1}),
        (DRONE, {}),
    ],
    ids=["arm", "walker", "pd", "drone"],
)
def test_an_exported_model_steps_as_the_simulator_does(tmp_path, xml, options):
    sim = simulator(tmp_path, xml, **options)
    values, actions = some_values(sim), actions_for(sim)
    assert "com_shift_x" in values
    assert open_simulator(sim).export_model(values, tmp_path / "fitted.xml") == []
    model = mujoco.MjModel.from_xml_path(str(tmp_path / "fitted.xml"))
    assert_allclose(beside_nominal(sim, actions, values), stepped(model, actions[:, 0]), atol=1e-6)


@pytest.mark.parametrize("name", ["Hopper-v5", "HalfCheetah-v5", "Ant-v5"])
def test_a_gymnasium_task_steps_as_the_environment_of_its_exported_model(tmp_path, name):
    sim = open_simulator(name)
    values = some_values(sim)
    path = tmp_path / "fitted.xml"
    assert sim.export_model(values, path) == []
    env = gymnasium.make(name, xml_file=str(path))
    env.reset(seed=3)
    state, _ = sim.reset(1, np.random.default_rng(3), {key: np.array([x]) for key, x in values.items()})
    for action in actions_for(env, steps=8).astype(np.float32):
        state, observation, reward, _ = sim.step(state, action, RNG, np.ones(1, bool))
        expected = env.step(action[0])
        assert_allclose([*observation[0], *reward], [*expected[0], expected[1]], atol=1e-5)


def test_an_export_stands_alone_spares_its_sources_and_says_what_it_lacks(tmp_path):
    for folder in ("source/meshes", "out"):
        (tmp_path / folder).mkdir(parents=True)
    source = tmp_path / "source"
    (source / "meshes/m.obj").write_text(
        "v 0 0 0\nv 1 0 0\nv 0 1 0\nv 0 0 1\nf 1 3 2\nf 1 2 4\nf 1 4 3\nf 2 3 4\n"
    )
    geoms = "".join(
        f'<geom type="mesh" mesh="{m}" mass="0" contype="0" conaffinity="0"/>' for m in ("m", "gone")
    )
    (source / "arm.xml").write_text(arm := ARM.replace("<site", f"{geoms}<site"))
    assets = '<compiler meshdir="meshes"/><asset><mesh file="m.obj"/><mesh file="gone.obj"/></asset>'
    sim = open_simulator(simulator(source, f'<mujoco>{assets}<include file="arm.xml"/></mujoco>'))
    values = {"latency": 0.012, "load_friction/elbow": 0.2, "encoder_offset/shoulder": -0.03}
    notes = " ".join(sim.export_model(values, tmp_path / "out/fitted.xml"))
    assert all(part in notes for part in ("12 ms", "elbow 0.2", "shoulder -0.03 rad"))
    for name in ("model.xml", "arm.xml", "meshes/m.obj"):
        with pytest.raises(offenv.InputError, match="would replace"):
            sim.export_model({}, source / name)
    assert (source / "arm.xml").read_text() == arm
    (source / "arm.xml").unlink()
    assert mujoco.MjModel.from_xml_path(str(tmp_path / "out/fitted.xml")).nmesh == 1
    assert open_simulator("Pendulum-v1").export_model is None
