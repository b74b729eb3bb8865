"""From values of the free parameters to the model fields that hold them, copy by copy."""

from collections.abc import Mapping

import numpy as np

from offenv.core.arrays import Array
from offenv.core.errors import InputError
from offenv.core.words import suggestion
from offenv.simulators.mujoco.library import Model
from offenv.simulators.mujoco.quantities import (
    ENCODER_OFFSET,
    LATENCY,
    LOAD_FRICTION,
    quantities_of,
    unreached_limit,
)
from offenv.simulators.mujoco.robot import Robot

# MuJoCo's default, 0.9, lets a joint creep under a steady load that real dry friction would hold.
# A solver that is allowed only a few iterations does not converge on the stiffer value.
_STIFF_IMPEDANCE, _FIRM_IMPEDANCE, _ENOUGH_ITERATIONS = 0.999, 0.99, 20
_LEAST_EFFICIENCY = 0.01  # keeps the limits finite for a gearbox that locks


class Fields:
    def __init__(self, robot: Robot, dt: float, encoders: set[int]) -> None:
        self._model: Model = robot.model
        self._quantities = quantities_of(robot, dt, encoders)
        self.free_parameters = {name: each.parameter for name, each in self._quantities.items()}
        self._force_ranges = robot.model.actuator_forcerange.copy()
        self._driving = [each for each in robot.actuators if each.joint is not None]
        self._servos = [each for each in robot.actuators if each.is_servo and each.joint is not None]
        for actuator in robot.actuators:
            if actuator.force_limit is None:
                self._force_ranges[actuator.index] = np.array([-1, 1]) * unreached_limit(actuator)

    def varied(self, n: int, values: Mapping[str, Array]) -> tuple[dict[str, Array], Array]:
        """The fields that differ from the model's in any copy, `(n, ...)`; and which copies differ."""
        fields: dict[str, Array] = {}
        differs = np.zeros(n, bool)
        for name, value in values.items():
            change = self._checked(name, value, n) - self.free_parameters[name].nominal
            if not change.any():
                continue
            differs |= change != 0
            for field, index, slope in self._quantities[name].effects:
                if field not in fields:
                    fields[field] = self._nominal(field, n)
                fields[field][:, *np.index_exp[index]] += np.multiply.outer(change, slope)
        if "body_mass" in fields and (fields["body_mass"] < 0).any():
            raise InputError(
                "The payload leaves a link with a negative mass. Raise the low end of its range."
            )
        derived = self._stiff_friction(fields, n) | self._new_limits(fields) | self._misled_servos(fields, n)
        return fields | derived, differs

    def limits_before_friction(self, fields: Mapping[str, Array], shares: Array) -> dict[str, Array]:
        """Raise the torque limits by what `load_friction` takes, since a gearbox is rated at its output.

        Otherwise a lossy gearbox would stall under loads that the real one lifts.
        """
        model, efficiency = self._model, np.maximum(1 - shares, _LEAST_EFFICIENCY)
        of_actuators, of_joints = (
            np.array(fields.get(name, self._nominal(name, len(shares))))
            for name in ("actuator_forcerange", "jnt_actfrcrange")
        )
        for each in self._driving:
            of_actuators[:, each.index] /= efficiency[:, model.jnt_dofadr[each.joint], None]
        of_joints /= efficiency[:, model.jnt_dofadr, None]
        return {"actuator_forcerange": of_actuators, "jnt_actfrcrange": of_joints}

    def _checked(self, name: str, value: Array, n: int) -> Array:
        if name not in self.free_parameters:
            known = list(self.free_parameters)
            raise InputError(f"The model has no free parameter {name!r}. {suggestion(name, known)}")
        value = np.full(n, value, np.float64)
        if not np.isfinite(value).all():
            raise InputError(f"The parameter {name} must be a finite number.")
        if self.free_parameters[name].low >= 0 > value.min():
            raise InputError(f"The parameter {name} is {value.min():g}, and it cannot be negative.")
        return value

    def _nominal(self, field: str, n: int) -> Array:
        widths = {LATENCY: 1, LOAD_FRICTION: self._model.nv, ENCODER_OFFSET: self._model.nq}
        if field in widths:
            return np.zeros((n, widths[field]))
        own = self._force_ranges if field == "actuator_forcerange" else getattr(self._model, field)
        return np.repeat(own[None], n, axis=0)

    def _stiff_friction(self, fields: Mapping[str, Array], n: int) -> dict[str, Array]:
        if "dof_frictionloss" not in fields and LOAD_FRICTION not in fields:
            return {}
        friction = fields.get("dof_frictionloss", self._nominal("dof_frictionloss", n))
        changed = (friction != self._model.dof_frictionloss) | (fields.get(LOAD_FRICTION, 0) != 0)
        impedance = self._nominal("dof_solimp", n)
        converges = min(self._model.opt.iterations, self._model.opt.ls_iterations) >= _ENOUGH_ITERATIONS
        least = _STIFF_IMPEDANCE if converges else _FIRM_IMPEDANCE
        impedance[changed, :2] = np.maximum(impedance[changed, :2], least)
        return {"dof_frictionloss": friction, "dof_solimp": impedance}

    def _misled_servos(self, fields: Mapping[str, Array], n: int) -> dict[str, Array]:
        """A servo reads the logs' encoder, so it takes the reading to its target, not the joint."""
        if ENCODER_OFFSET not in fields or not self._servos:
            return {}
        bias = fields.get("actuator_biasprm", self._nominal("actuator_biasprm", n))
        for servo in self._servos:
            offset = fields[ENCODER_OFFSET][:, self._model.jnt_qposadr[servo.joint]]
            bias[:, servo.index, 0] += bias[:, servo.index, 1] * servo.gear * offset
        return {"actuator_biasprm": bias}

    def _new_limits(self, fields: Mapping[str, Array]) -> dict[str, Array]:
        if "actuator_forcerange" not in fields:
            return {}
        changed = (fields["actuator_forcerange"] != self._force_ranges).any(axis=2)
        return {"actuator_forcelimited": changed | self._model.actuator_forcelimited.astype(bool)}
