"""The walking stand-ins, against Gymnasium's own environments and against a flywheel's equations."""

from dataclasses import replace

import mujoco
import numpy as np
import pytest

from offenv.bench.walking.faults import Faults
from offenv.bench.walking.robot import StandIn
from offenv.bench.walking.tasks import walking_tasks
from offenv.bench.walking.walkers import WALKERS

MOTOR = '<motor joint="axle" ctrlrange="-1 1"/>'
SERVO = '<position joint="axle" kp="400" forcerange="-100 100"/>'


class Flywheel(StandIn):
    """Its inertia is 1 kg m^2, half of it the rotor's, and a step takes 10 ms."""

    def __init__(self, actuator=MOTOR, damping=0, **faults):
        xml = f"""<mujoco><option timestep="0.002"/><worldbody><body>
            <joint name="axle" armature="0.5" damping="{damping}"/>
            <inertial pos="0 0 0" mass="1" diaginertia="0.5 0.5 0.5"/>
            </body></worldbody><actuator>{actuator}</actuator></mujoco>"""
        super().__init__(mujoco.MjSpec.from_string(xml), Faults(**faults), 5)

    def starts(self, n, rng):
        return np.zeros((2, n, 1))

    def observe(self, qpos, qvel, previous, rng):
        return np.hstack([qpos, qvel])

    def outcome(self, before, action, state):
        return state.physics.qpos[:, 0].copy(), np.zeros(len(action), bool)

    def run(self, actions):
        """The encoder's reading, the speed and the true angle, after each step."""
        rng, rows = np.random.default_rng(0), []
        state, _ = self.reset(1, rng)
        for action in actions:
            state, obs, angle, _ = self.step(state, np.full((1, 1), action), rng)
            rows.append([*obs[0], *angle])
        return np.transpose(rows)


@pytest.mark.parametrize("system", WALKERS)
def test_without_faults_a_walker_is_gymnasiums_own(system):
    robot, env, rng = WALKERS[system](Faults()), WALKERS[system].simulator(), np.random.default_rng(0)
    state, obs = robot.reset(1, np.random.default_rng(3))
    assert obs[0] == pytest.approx(env.reset(seed=3)[0], abs=1e-12)
    done = False
    while not done:
        action = rng.uniform(-1, 1, env.action_space.shape)
        state, obs, reward, terminated = robot.step(state, action[None], rng)
        expected, paid, ended, truncated, _ = env.step(action)
        assert obs[0] == pytest.approx(expected, abs=1e-6)
        assert (reward[0], terminated[0]) == (pytest.approx(paid, abs=1e-6), ended)
        done = ended or truncated


@pytest.mark.parametrize("latency", [0.0, 0.0033, 0.01, 0.0147])
def test_latency_delays_the_torque_by_any_time(latency):
    _, speed, _ = Flywheel(latency=latency).run([1.0] * 4)
    assert speed == pytest.approx(np.maximum(0.01 * np.arange(1, 5) - latency, 0))


def test_a_motor_crosses_its_backlash_before_the_link_moves_and_loses_no_momentum():
    reading, speed, angle = Flywheel(backlash=0.006).run([1.0] * 10)
    crossed = 0.01 * np.arange(1, 11) > np.sqrt(2 * 0.003 * 0.5)  # from the middle of the play
    assert np.array_equal(speed > 1e-12, crossed)
    assert reading[-1] - angle[-1] == pytest.approx(0.003)
    assert speed[-1] == pytest.approx(0.1)


def test_torque_fades_towards_the_no_load_speed_but_braking_does_not():
    _, speed, _ = Flywheel(no_load_speed=0.5).run([1.0] * 50 + [-1.0])
    assert speed[-2] == pytest.approx(0.5 * (1 - np.exp(-1)), rel=0.01)
    assert speed[-1] - speed[-2] == pytest.approx(-0.01)


def test_gain_weakness_and_payload_scale_the_acceleration():
    weak = {"weak_actuators": (0,), "weak_strength": 0.8}
    _, speed, _ = Flywheel(gain=0.9, payload=4.0, payload_position=(0.5, 0, 0), **weak).run([1.0])
    assert speed[0] == pytest.approx(0.01 * 0.9 * 0.8 / (1 + 4.0 * 0.5**2), rel=1e-4)


def test_a_servo_believes_its_encoder():
    reading, _, angle = Flywheel(SERVO, damping=40, encoder_offsets=(0.02,)).run([0.1] * 100)
    assert (reading[-1], angle[-1]) == pytest.approx((0.1, 0.08), abs=1e-4)


@pytest.mark.parametrize("system", WALKERS)
def test_the_switch_removes_only_the_faults_that_no_parameter_expresses(system):
    faults = WALKERS[system].drawn(0).faults
    assert faults.backlash > 0 and faults.no_load_speed and faults.weak_strength < 1
    assert 0 < len(faults.weak_actuators) < len(faults.encoder_offsets)
    plain = replace(faults, backlash=0.0, no_load_speed=None, weak_actuators=(), weak_strength=1.0)
    assert WALKERS[system].drawn(0, parameters_only=True).faults == plain
    assert WALKERS[system].drawn(1).faults.payload != faults.payload


@pytest.mark.parametrize("system", WALKERS)
def test_a_drawn_robot_walks_under_a_gentle_controller(system):
    task = walking_tasks(system, 1)["fast"]
    (episode,) = task.logs(1, 0)
    assert len(episode) == task.horizon
    assert np.mean(episode.observations[:, task.policy.speed_column]) > 0.3
