"""Fit the arm's model with MuJoCo's own toolbox, `mujoco.sysid`, over the ranges that offenv searches."""

import time
from collections.abc import Mapping
from contextlib import redirect_stdout, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import arm
import mujoco
import numpy as np
from mujoco import sysid

import offenv

if not hasattr(sysid, "optimize"):  # it imports without a word when its own needs are missing
    raise SystemExit('The race needs MuJoCo\'s toolbox. Run: pip install "mujoco[sysid]"')

Values = Mapping[str, float]  # by offenv's names
JAW = "gripper"
DRAWS = 40  # random starts, of which the best is refined
STEP = 0.01  # of a finite difference, as a share of the range: dry friction makes smaller ones jumpy
OPTIMIZERS = {
    # By default, MuJoCo's raises its damping so slowly that refused steps take most of the time.
    "mujoco": {"eps": STEP, "mu_min": 1e-4, "mu_factor": 3.0},
    "scipy_parallel_fd": {"diff_step": STEP},
}


@dataclass(frozen=True)
class Setup:
    """One way to use the toolbox."""

    optimizer: str = "mujoco"
    draws: int = DRAWS  # with none, it starts from the makers' values
    by_joint: tuple[str, ...] = ()  # groups that are split after a shared fit, which gets half of the time
    fixed: tuple[str, ...] = ()  # groups that keep their nominal values


class Toolbox:
    """The arm's model in the toolbox's terms. MJCF cannot express friction that grows with the load."""

    def __init__(self, model: Path) -> None:
        free = arm.simulator(model).free_parameters
        self.ranges = {name: each for name, each in free.items() if each.group != "load_friction"}
        del self.ranges[f"encoder_offset/{JAW}"]  # the jaw's angle is not scored
        self._spec = spec = mujoco.MjSpec.from_file(str(model))
        for shown in [geom for geom in spec.geoms if geom.meshname] + list(spec.meshes):
            spec.delete(shown)
        for joint in spec.joints[arm.ARM]:
            kind, on = mujoco.mjtSensor.mjSENS_JOINTPOS, mujoco.mjtObj.mjOBJ_JOINT
            spec.add_sensor(name=joint.name, type=kind, objtype=on, objname=joint.name)
        self._model = spec.compile()

    def build(self, values: Values) -> mujoco.MjModel:
        """Compile the model with these values. Latency is left to `_delayed`."""
        spec = self._spec.copy()
        values = {name: each.nominal for name, each in self.ranges.items()} | dict(values)
        for joint in spec.joints:
            name, servo = joint.name, spec.actuator(joint.name)
            gain = values[f"position_gain/{name}"]
            sysid.apply_pdgain(spec, name, np.array([gain, values[f"velocity_gain/{name}"]]))
            servo.forcerange = values[f"torque_limit/{name}"] * np.array([-1, 1])
            joint.damping[0], joint.armature = values[f"joint_damping/{name}"], values[f"armature/{name}"]
            joint.frictionloss = values[f"dry_friction/{name}"]
            joint.solimp_friction[:2] = 0.999  # as in offenv: MuJoCo's default lets a joint creep
            # With the offset in the model, and not in the sensor, a logged angle is also the right start.
            joint.ref = values.get(f"encoder_offset/{name}", 0)
            servo.biasprm[0] = gain * joint.ref
        for body in spec.bodies:
            if mass := values.get(f"link_mass/{body.name}"):
                body.fullinertia, body.mass = body.fullinertia * mass / body.mass, mass
        last = spec.bodies[-1]
        last.mass += values["payload"]
        last.ipos += [values.get(f"com_shift_{axis}", 0) for axis in "xyz"]
        return spec.compile()

    def replay(self, values: Values, motions: list[arm.Motion]) -> np.ndarray:
        """Give the angles that `arm.replay` would, by the toolbox's own rollout and delay."""
        model, logged = self.build(values), self._sequences(motions)
        runs = sysid.sysid_rollout(model, mujoco.MjData(model), logged.control, logged.initial_state)
        times = logged.sensordata[0].times
        return np.array([[self._delayed(run.sensordata, times, values).data for run in runs]])

    def fit(self, motions: list[arm.Motion], setup: Setup, seconds: float, seed: int = 0) -> Values:
        """Minimise the squared joint error of whole replays, for about this many core-seconds at most."""
        began, logged = time.process_time(), self._sequences(motions)
        shares = {name: _share(each, each.nominal) for name, each in self.ranges.items()}
        stages = [((), setup.draws), (setup.by_joint, 0)] if setup.by_joint else [((), setup.draws)]
        for number, (apart, draws) in enumerate(stages, 1):
            ties: dict[str, list[str]] = {}
            for name, each in self.ranges.items():
                # One joint's offset says nothing of another's, so they are never shared.
                if (group := each.group or name) not in setup.fixed:
                    ties.setdefault(name if group in (*apart, "encoder_offset") else group, []).append(name)
            deadline = began + seconds * number / len(stages)
            shares = self._search(logged, ties, shares, setup.optimizer, draws, deadline, seed)
        return self._values(shares)

    def _search(
        self,
        logged: sysid.ModelSequences,
        ties: dict[str, list[str]],
        start: Values,
        optimizer: str,
        draws: int,
        deadline: float,
        seed: int,
    ) -> Values:
        """Find the best share of each range. The parameters of a tie have the same share."""
        params = sysid.ParameterDict({tie: sysid.Parameter(tie, start[ties[tie][0]], 0, 1) for tie in ties})
        tried: list[tuple[float, np.ndarray]] = []

        def shares(x: np.ndarray) -> Values:
            return {
                **start,
                **{name: share for tie, share in zip(ties, x, strict=True) for name in ties[tie]},
            }

        def compare(now: sysid.ParameterDict, predicted: Any, measured: Any, *_: Any, **__: Any) -> tuple:
            # The default divides by each joint's logged angle, so one that rests near zero would decide all.
            late = self._delayed(predicted, measured.times, self._values(shares(now.as_vector())))
            return sysid.weighted_diff(late.data, measured.data), late, measured

        residual = sysid.build_residual_fn(
            models_sequences=[logged],
            build_model=lambda now, _: self.build(self._values(shares(now.as_vector()))),
            modify_residual=compare,
            n_threads=1,
        )

        def timed(x: np.ndarray, now: sysid.ParameterDict) -> tuple:
            if tried and time.process_time() > deadline:
                raise TimeoutError  # the optimisers have no limit on time
            found = residual(x, now)
            if x.size == len(ties):  # and not a batch of finite differences
                tried.append((float(np.sum(np.concatenate(found[0]) ** 2)), x.flatten()))
            return found

        def best() -> np.ndarray:
            return min(tried, key=lambda trial: trial[0])[1]

        # What is nominally zero, such as an offset, is more likely near zero than anywhere in its range.
        drawn = np.array([self.ranges[names[0]].nominal != 0 for names in ties.values()])
        first, rng = params.as_vector(), np.random.default_rng(seed)
        with suppress(TimeoutError), redirect_stdout(None):  # the optimisers print each iteration
            for x in [first, *np.where(drawn, rng.random((draws, len(ties))), first)]:
                timed(x, params)
            params.update_from_vector(best())
            sysid.optimize(params.move_off_bounds(), timed, optimizer, verbose=False, **OPTIMIZERS[optimizer])
        return shares(best())

    def _values(self, shares: Values) -> Values:
        return {name: _value(self.ranges[name], share) for name, share in shares.items()}

    def _delayed(self, readings: sysid.TimeSeries, times: np.ndarray, values: Values) -> sysid.TimeSeries:
        """The toolbox delays sensors, not commands. In open loop, from rest, that comes to the same."""
        # A reading is stamped after the substep that it was taken before, so it is that late already.
        delay = values.get("latency", 0) - self._model.opt.timestep
        return sysid.apply_resample_and_delay(readings, times, delay)

    def _sequences(self, motions: list[arm.Motion]) -> sysid.ModelSequences:
        model, starts, controls, angles = self._model, [], [], []
        for motion in motions:
            # The toolbox would ramp from one target to the next, and the robot holds each.
            held = np.repeat(motion.actions, arm.SUBSTEPS, axis=0)
            held = np.vstack([held, held[-1]])
            times = np.arange(len(held)) * model.opt.timestep
            starts.append(sysid.create_initial_state(model, *np.split(motion.observations[0], 2)))
            controls.append(sysid.TimeSeries(times, held))
            ends = times[arm.SUBSTEPS :: arm.SUBSTEPS]
            angles.append(sysid.TimeSeries.from_names(ends, motion.observations[1:, arm.ARM], model))
        names = [motion.policy for motion in motions]
        return sysid.ModelSequences("so101", self._spec, names, starts, controls, angles)


def _value(parameter: offenv.Parameter, share: float) -> float:
    """Go this share of the way through a range, on logarithms if it is above zero."""
    low, high = parameter.low, parameter.high
    return float(low * (high / low) ** share if low > 0 else low + share * (high - low))


def _share(parameter: offenv.Parameter, value: float) -> float:
    low, high = parameter.low, parameter.high
    return float(np.log(value / low) / np.log(high / low) if low > 0 else (value - low) / (high - low))
