"""The SO-101 example, on a small simulated stand-in. The real logs are not in the project."""

import importlib
import sys
from pathlib import Path

import mujoco
import numpy as np
import pytest

import offenv

EXAMPLE = Path(__file__).parents[1] / "examples" / "so101"
JOINTS = ("shoulder_pan", "shoulder_lift", "elbow_flex", "wrist_flex", "wrist_roll", "gripper")
STEPS, MOTIONS, NOMINAL_GAIN, REAL_GAIN = 25, 11, 200, 12


def write_model(path, gain, joints=JOINTS):
    bodies = "".join(
        f"""<body name="link{at}" pos="0.05 0 0"><joint name="{name}" axis="0 {at % 2} {1 - at % 2}"/>
        <inertial pos="0.02 0 0" mass="0.1" fullinertia="1e-4 2e-4 2e-4 1e-6 0 0"/>"""
        for at, name in enumerate(joints)
    )
    servos = "".join(f'<position name="{name}" joint="{name}"/>' for name in joints)
    path.write_text(
        f"""<mujoco><compiler angle="radian"/><default>
        <joint damping="0.6" armature="0.03" frictionloss="0.05" solimpfriction="0.999 0.999 0.001"/>
        <position kp="{gain}" kv="0.5" forcerange="-3 3" ctrlrange="-2 2"/></default>
        <worldbody>{bodies}{"</body>" * len(joints)}</worldbody><actuator>{servos}</actuator></mujoco>"""
    )
    return path


def write_motion(folder, model, rng):
    """Log one motion in SAGE's layout, where the jaw's 1,523 encoder steps run from 0 to 1."""

    def cell(angles):
        return [*angles[:5].tolist(), float(angles[5] - np.pi / 4) / (2 * np.pi / 4096) / 1523 + 0.5]

    data, sizes, rates = mujoco.MjData(model), rng.uniform(-0.3, 0.3, 6), rng.uniform(3, 12, 6)
    data.qpos = start = rng.uniform(-0.3, 0.3, 6)
    control, state = ["type,timestamp,positions"], ["type,timestamp,positions,velocities"]
    for step in range(STEPS + 5):
        data.ctrl = start + sizes * np.sin(rates * step * 0.02)
        control.append(f'CONTROL,{step * 20_000},"{cell(data.ctrl)}"')
        state.append(f'STATE_MOTOR,{step * 20_000},"{cell(data.qpos)}","{data.qvel.tolist()}"')
        mujoco.mj_step(model, data, 10)
    folder.mkdir(parents=True)
    (folder / "control.csv").write_text("\n".join(control) + "\n")
    (folder / "state_motor.csv").write_text("\n".join(state) + "\n")
    (folder / "joint_list.txt").write_text("\n".join(JOINTS))


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """The stand-in is the nominal model with softer servos."""
    folder, rng = tmp_path_factory.mktemp("so101"), np.random.default_rng(0)
    write_model(folder / "nominal.xml", NOMINAL_GAIN)
    real = mujoco.MjModel.from_xml_path(str(write_model(folder / "real.xml", REAL_GAIN)))
    for number in range(MOTIONS):
        write_motion(folder / "logs" / f"motion_{number:02}", real, rng)
    return folder


@pytest.fixture
def example(importer, monkeypatch):
    load = importer(EXAMPLE)
    monkeypatch.setattr(load("arm"), "STEPS", STEPS)
    return load


@pytest.fixture
def toolbox(example, folder):
    if not hasattr(importlib.import_module("mujoco.sysid"), "optimize"):
        pytest.skip('no mujoco.sysid: pip install "mujoco[sysid]"')
    return example("baseline").Toolbox(folder / "nominal.xml")


@pytest.fixture
def script(example, folder, monkeypatch, capsys):
    def joint_errors(name, *flags):
        """Run a script, and read its table."""
        monkeypatch.setattr(sys, "argv", [name, str(folder / "logs"), str(folder / "nominal.xml"), *flags])
        example(name).main()
        printed = capsys.readouterr().out
        rows = [line.split("|") for line in printed.splitlines() if line.count(" rad ") == 2]
        return {row[1].strip(): float(row[2].split()[0]) for row in rows}, printed

    return joint_errors


def test_the_model_that_made_the_logs_replays_them_exactly(example, folder):
    arm = example("arm")
    motions = arm.load(folder / "logs")
    assert [motion.policy for motion in motions] == [f"motion_{number:02}" for number in range(MOTIONS)]
    replays = arm.replay(arm.simulator(folder / "real.xml"), motions, copies=2)
    logged = np.array([motion.observations[1:] for motion in motions])
    assert replays.shape == (2, MOTIONS, STEPS, 12)
    assert np.abs(replays - logged).max() < 1e-6  # the jaw too


def test_scores_are_of_the_five_arm_joints_and_of_the_copies_mean(example):
    arm = example("arm")
    motions = [arm.Motion("still", np.full((4, 12), angle), np.zeros((3, 6))) for angle in (0.02, 0.05)]
    replays = np.ones((2, 2, 3, 12))
    replays[0, ..., :5], replays[1, ..., :5] = 0.06, -0.02  # a mean of 0.02, and 0.04 from the targets
    found = arm.score_replays(replays, motions)
    assert (found.joint_error, found.mean_joint_error) == pytest.approx((0.03 / 2**0.5, 0.015))
    assert found.tracking_miss == pytest.approx((1 + 0.2) / 2)


def test_a_split_fits_nine_motions_and_tests_all_the_others(example):
    split, motions = example("arm").split, list(range(34))
    assert split(motions)[0] == motions[::4]
    splits = [split(motions, seed) for seed in range(3)]
    assert all(len(fit) == 9 and sorted(fit + test) == motions for fit, test in splits)
    assert len({tuple(fit) for fit, _ in splits}) == 3


def test_too_few_motions_short_ones_and_another_robot_are_refused(example, folder, tmp_path, monkeypatch):
    arm = example("arm")
    with pytest.raises(offenv.InputError, match="There are 9 motions"):
        arm.split(list(range(9)))
    with pytest.raises(offenv.InputError, match="does not have an SO-101's joints"):
        arm.simulator(write_model(tmp_path / "other.xml", 10, ["hip", "knee"]))
    monkeypatch.setattr(arm, "STEPS", 500)
    with pytest.raises(offenv.InputError, match="motion_00 stops or pauses within 500 steps"):
        arm.load(folder / "logs")


def test_grounding_mends_the_soft_servos(example, folder, script, monkeypatch):
    sim = example("arm").simulator(folder / "nominal.xml")
    sim.step_cost *= 8  # so that the fit takes fewer steps
    monkeypatch.setattr(example("arm"), "simulator", lambda model: sim)
    errors, printed = script("run")
    assert list(errors) == ["The makers' model", "offenv, parameters={}", "offenv"]
    assert errors["offenv"] < errors["The makers' model"] / 5
    assert "| position_gain" in printed


def test_the_baseline_has_the_same_physics_as_offenv(example, folder, toolbox):
    arm, rng = example("arm"), np.random.default_rng(0)
    sim, motions = arm.simulator(folder / "nominal.xml"), arm.load(folder / "logs")[:2]
    values = {
        name: each.nominal * rng.uniform(0.5, 0.9) or each.high * rng.uniform(0.05, 0.1)
        for name, each in toolbox.ranges.items()
    }
    reset, nominal = sim.reset, arm.replay(sim, motions)[..., :5]
    sim.reset = lambda n, rng: reset(n, rng, {name: np.full(n, value) for name, value in values.items()})
    ours = arm.replay(sim, motions)[..., :5]
    assert np.abs(toolbox.replay(values, motions) - ours).max() < np.abs(nominal - ours).max() / 10


def test_the_race_fits_the_soft_servos(example, folder, toolbox, script):
    arm = example("arm")
    before = arm.score(arm.simulator(folder / "nominal.xml"), arm.split(arm.load(folder / "logs"))[1])
    errors, _ = script("race", "--seconds", "6", "--setups", "few-by-joint")
    assert errors["mujoco.sysid, few-by-joint"] < before.joint_error / 3
