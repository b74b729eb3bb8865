"""Identification against systems whose true parameters are known."""

from dataclasses import dataclass, replace

import numpy as np
import pytest
from parameters.machines import HORIZON, NOMINAL_ARM, Pendulum, arm, arm_logs, hold, logs_of, mean_return

import offenv


def quick_look(sim, logs, **options):
    """It trains no networks, which these tests have no use for."""

    def still(obs):
        return np.zeros((len(obs), *sim.action_space.shape))

    return offenv.evaluate(still, sim, logs, horizon=5, quick=True, **options)


def holds(fitted, truth):
    return fitted.interval[0] <= truth <= fitted.interval[1]


def with_sensor_noise(logs, size, seed=0):
    rng = np.random.default_rng(seed)
    return [
        {
            "observations": each.observations + rng.normal(0, size, each.observations.shape),
            "actions": each.actions,
            "terminations": np.zeros(len(each.actions), bool),
        }
        for each in logs
    ]


@dataclass(frozen=True)
class Limited(Pendulum):
    """The pendulum with two more parameters: one that does nothing, and a limit on the action."""

    @property
    def free_parameters(self):
        return {**Pendulum.free_parameters.fget(self), "colour": (1.0, 0.0, 2.0), "limit": (3.0, 0.2, 6.0)}

    def reset(self, n, rng, parameters=None):
        (obs, values), _ = super().reset(n, rng, parameters)
        return (obs, values[:5], values[6] if parameters else 3.0), obs

    def step(self, state, action, rng):
        limit = np.reshape(state[2], (-1, 1))
        (obs, values), *outcome = super().step(state[:2], np.clip(action, -limit, limit), rng)
        return (obs, values, state[2]), *outcome

    def sync(self, state, obs):
        return obs, *state[1:]


@dataclass(frozen=True)
class Gusty(Pendulum):
    """The pendulum under random pushes, which its simulator has too."""

    def step(self, state, action, rng):
        return super().step(state, action + rng.normal(0, 0.3, action.shape), rng)


def test_a_parameter_that_is_far_off_is_found_and_carries_the_estimate():
    real = Pendulum(gravity=21)
    estimate = offenv.evaluate(hold, Pendulum(), logs_of(real), horizon=HORIZON, parameters=["gravity"])
    gravity, truth = estimate.parameters["gravity"], mean_return(real, hold)
    assert gravity.identified and gravity.value == pytest.approx(21, rel=0.003)
    assert abs(estimate.value - truth) < 0.02 * abs(estimate.sim_value - truth) + 0.02 * abs(truth)


@pytest.mark.parametrize("noise", [0, 0.01])
def test_a_right_model_is_left_alone(noise):
    estimate = quick_look(Pendulum(), with_sensor_noise(logs_of(Pendulum()), noise))
    assert all(each.value == each.nominal for each in estimate.parameters.values())


def test_parameters_that_trade_off_are_named_and_their_ratio_is_right():
    found = quick_look(Pendulum(), logs_of(Pendulum(torque=2))).parameters
    assert not found["torque"].identified and found["torque"].trades_off_with == ("inertia",)
    assert found["torque"].value / found["inertia"].value == pytest.approx(2, rel=0.01)
    assert found["gravity"].identified and found["gravity"].value == pytest.approx(10, rel=0.01)


def test_what_the_logs_cannot_show_keeps_its_width_up_to_where_they_object():
    found = quick_look(Limited(), logs_of(Pendulum(gravity=14))).parameters
    colour, limit = found["colour"], found["limit"]
    assert not colour.identified and colour.interval == pytest.approx((0.18, 1.82), abs=0.05)
    # The logged actions reach 2, so a limit far below that would have shown.
    assert not limit.identified and limit.interval[0] > 1.5 and limit.interval[1] > 5


@pytest.mark.parametrize(("damping", "shared"), [((1.2, 1.2), True), ((0.3, 1.5), False)])
def test_a_group_is_split_only_if_its_members_differ(damping, shared):
    logs = with_sensor_noise(logs_of(Pendulum(damping=damping), 20), 0.002)
    found = quick_look(Pendulum(), logs, parameters=["damping"]).parameters
    assert found["damping/back"].shared == shared
    assert [found[f"damping/{way}"].value for way in ("forward", "back")] == pytest.approx(damping, rel=0.05)


def test_a_random_simulators_own_noise_does_not_bias_the_fit():
    found = quick_look(Gusty(), logs_of(Gusty(torque=6), 40), parameters=["torque"]).parameters
    assert found["torque"].value == pytest.approx(6, rel=0.04)


def test_the_intervals_of_parameters_hold_under_sensor_noise():
    rng, held = np.random.default_rng(0), []
    for seed in range(10):
        real = Pendulum(gravity=rng.uniform(12, 18), torque=rng.uniform(2, 7))
        logs = with_sensor_noise(logs_of(real), 0.02, seed)
        estimate = quick_look(Pendulum(), logs, parameters=["gravity", "torque"], seed=seed)
        for name in ("gravity", "torque"):
            fitted = estimate.parameters[name]
            held.append(holds(fitted, getattr(real, name)))
            assert np.ptp(fitted.interval) < 0.1 * fitted.value
    assert np.mean(held) >= 0.8


@pytest.mark.parametrize("substeps_late", [1, 6])
def test_latency_is_found_within_a_quarter_of_a_control_step(tmp_path, substeps_late):
    (tmp_path / "arm.xml").write_text(NOMINAL_ARM)
    estimate = quick_look(arm(tmp_path / "arm.xml"), arm_logs(substeps_late))
    assert estimate.parameters["latency"].value == pytest.approx(0.005 * substeps_late, abs=0.005 / 2)
    assert not any("-step delay" in each.message for each in estimate.diagnostics)


def test_a_fault_that_no_parameter_expresses_is_left_to_the_residual():
    real = replace(Pendulum(gravity=14), wind=1.5)
    estimate = offenv.evaluate(hold, Pendulum(), logs_of(real, 20), horizon=HORIZON)
    assert estimate.value == pytest.approx(mean_return(real, hold), rel=0.05)
