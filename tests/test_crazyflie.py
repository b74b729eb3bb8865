"""The example, on a few of the real flights. They are other people's data, so they are not in the project."""

import os
import sys
import tarfile
from pathlib import Path

import numpy as np
import pytest

ROOT = Path(__file__).parents[1]
EXAMPLE = ROOT / "examples" / "crazyflie"
ARCHIVE = Path(os.environ.get("CRAZYFLIE_ARCHIVE", ROOT.parent / "shared" / "data" / "crazyflie.tar.xz"))
POLICIES = ("00006", "00019", "00021", "00022", "00104", "00106")


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    if not ARCHIVE.exists():
        pytest.skip(
            "no Crazyflie flights: set CRAZYFLIE_ARCHIVE to a tar of crazyflie/logs and crazyflie/models"
        )
    folder = tmp_path_factory.mktemp("flights")
    with tarfile.open(ARCHIVE) as archive:
        wanted = [member for member in archive if any(number in member.name for number in POLICIES)]
        archive.extractall(folder, wanted, filter="data")
    return folder / "crazyflie"


@pytest.fixture
def example(importer):
    return importer(EXAMPLE)


def test_the_drone_hovers_and_rolls_as_its_equations_say(example):
    drone, rng = example("drone").Drone(), np.random.default_rng(0)
    level = np.tile(np.eye(12)[2], (2, 1))
    state, hover = drone.sync(drone.reset(2, rng)[0], level), 2 / 1.8 - 1
    for _ in range(100):
        state, obs, _, crashed = drone.step(
            state, hover + np.array([[0, 0, 0, 0], [-1, -1, 1, 1]]) * 1e-3, rng
        )
    assert obs[0] == pytest.approx(level[0], abs=1e-4)
    # A steady torque of 0.028 m * 4 motors * 0.0005 of full thrust, after about 0.09 s of lag.
    assert obs[1, 9] == pytest.approx(0.028 * 4 * 0.132435 * 5e-4 / 1.33e-5 * 0.91, rel=0.02)
    assert not crashed.any()


def fly(drone, offsets, steps, start=None, **values):
    """Hold each motor this far from the nominal hover, from a level start. Values are by copy."""
    rng, parameters = np.random.default_rng(0), {name: np.array(each, float) for name, each in values.items()}
    n = len(next(iter(parameters.values())))
    start = np.tile(np.eye(12)[2] if start is None else start, (n, 1))
    state = drone.sync(drone.reset(n, rng, parameters)[0], start)
    for _ in range(steps):
        state, obs, _, _ = drone.step(state, np.tile(2 / 1.8 - 1 + np.array(offsets), (n, 1)), rng)
    return obs


def test_latency_motor_lag_and_inertia_are_each_copys_own(example):
    latency, lag = np.array([0, 0.0125, 0.05, 0.015, 0.015]), np.array([0.08, 0.08, 0.08, 0.03, 0.08])
    inertia = 1.33e-5 * np.array([1, 1, 1, 1, 2])
    values = {"latency": latency, "motor_time": lag, "inertia/x": inertia}
    obs = fly(example("drone").Drone(), np.array([-1, -1, 1, 1]) * 1e-3, 100, **values)
    # The torque acts for a second, less the latency and the lag; an Euler step shortens the lag by itself.
    seconds = obs[:, 9] * inertia / (0.028 * 4 * 0.132435 * 5e-4)
    assert seconds == pytest.approx(1 - latency - (lag - 0.005), abs=2e-4)


def test_thrust_drag_yaw_and_the_centre_of_mass_act_as_physics_says(example):
    drone, weight = example("drone").Drone(), 0.03 * 9.81
    stronger = {f"full_thrust/{motor}": [1.2 * 0.132435] for motor in range(4)}
    climbs = [fly(drone, [0] * 4, steps, **stronger)[0, 5] for steps in (1, 100, 200)]
    assert climbs[0] == pytest.approx(0, abs=1e-9)  # it starts in its own hover
    assert climbs[2] - climbs[1] == pytest.approx(0.2 * 9.81, rel=1e-3)
    coasting = fly(drone, [0] * 4, 100, start=np.eye(12)[3], drag=[0, 0.015])
    assert coasting[:, 3] == pytest.approx([1, np.exp(-0.015 / 0.03)], rel=1e-3)
    turning = fly(drone, np.array([-1, 1, -1, 1]) * 1e-3, 100, yaw_lever=[0.012])
    assert turning[0, 11] == pytest.approx(0.012 * 4 * 0.132435 * 5e-4 / 2.64e-5 * 0.91, rel=1e-3)
    tipping = fly(drone, [0] * 4, 1, com_shift_x=[1e-3, 0], com_shift_y=[0, 1e-3])
    torques = np.cross(-1e-3 * np.eye(3)[:2], [0, 0, weight])  # the thrust acts at the frame's centre
    assert tipping[:, 9:] == pytest.approx(0.01 * torques / 1.33e-5, abs=1e-9)


def test_the_policies_reproduce_their_logged_outputs(example, folder):
    def miss(pilot, flight, first_step):
        memory, misses = pilot.reset(1)._replace(step=first_step), []
        for obs, logged in zip(flight["observations"], flight["actions"], strict=False):
            memory, output = pilot.act(memory, obs[None], None)
            memory = pilot.remember(memory, logged[None])
            misses.append(output[0] - logged)
        return np.sqrt(np.mean(np.square(misses[2:])))

    pilots, flights = example("flights").load(folder)
    errors = []
    for name, pilot in pilots.items():
        own = [flight for flight in flights if flight["policy"] == name]
        # A log begins one or two steps after its policy does.
        errors += [min(miss(pilot, flight, 1), miss(pilot, flight, 2)) for flight in own]
    assert np.median(errors) < 0.011


@pytest.mark.filterwarnings("ignore::offenv.InputWarning")  # a few flights pass 30 degrees before they stop
def test_the_example_prints_its_errors_and_draws_its_picture(example, folder, tmp_path, monkeypatch, capsys):
    # The real thing would take minutes.
    monkeypatch.setattr(example("run"), "HORIZON", 150)
    monkeypatch.setattr(example("run"), "FOLDS", 2)
    monkeypatch.setattr(example("flights"), "HORIZON", 150)
    monkeypatch.setattr(example("drone").Drone, "step_cost", 30, raising=False)
    monkeypatch.setattr(sys, "argv", ["run.py", str(folder), "--picture", str(tmp_path / "flights.png")])
    example("run").main()
    plain, calibrated = capsys.readouterr().out.split("Each calibrated on the others")
    assert calibrated.count("PWM_seed_") == len(POLICIES) and "| Calibrated" in calibrated
    lines = plain.splitlines()
    rows = np.array([line.split() for line in lines if line.startswith("PWM_seed_")])[:, [2, 5]].astype(float)
    assert len(rows) == len(POLICIES)
    printed = float(next(line for line in lines if line.startswith("offenv")).split()[1])
    assert printed == pytest.approx(np.abs(rows[:, 1] - rows[:, 0]).mean(), abs=0.1)
    assert (tmp_path / "flights.png").read_bytes().startswith(b"\x89PNG")
