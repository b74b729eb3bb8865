"""The pendulum in MJX."""

from typing import Any

import jax
import mujoco
from pendulum import DAMPING, DT, FREE_PARAMETERS, INERTIA, LENGTH, reward

import offenv

XML = f"""<mujoco>
  <option timestep="{DT}"><flag eulerdamp="disable"/></option>
  <worldbody><body name="bob">
    <joint name="angle" axis="0 1 0" damping="{DAMPING}"/>
    <inertial pos="0 0 -{LENGTH}" mass="1" diaginertia="{INERTIA} {INERTIA} {INERTIA}"/>
  </body></worldbody>
  <actuator><motor joint="angle" ctrlrange="-8 8"/></actuator>
</mujoco>"""


def mjx_pendulum() -> offenv.MjxSimulator:
    def reset(data: Any, key: jax.Array) -> Any:
        return data.replace(qpos=jax.random.uniform(key, (1,), minval=-0.5, maxval=0.5))

    def randomize(model: Any, mass: jax.Array) -> Any:
        return model.replace(body_mass=model.body_mass.at[1].set(mass))

    model = mujoco.MjModel.from_xml_string(XML)
    return offenv.MjxSimulator(
        model, reward=reward, reset=reset, free_parameters=FREE_PARAMETERS, randomize=randomize
    )
