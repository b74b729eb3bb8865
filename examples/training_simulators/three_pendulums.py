"""One pendulum in NumPy, in MJX, and in PyTorch with a fixed number of copies. All give one estimate."""

import time
from collections.abc import Mapping
from typing import Any

import jax
import mujoco
import numpy as np
import torch
from gymnasium.spaces import Box

import offenv
from offenv.bench.machines import Feedback
from offenv.bench.task import Task

DT, LENGTH, INERTIA, GRAVITY, DAMPING, AIM = 0.05, 0.5, 0.01, 9.81, 0.1, 1.0
FREE_PARAMETERS = {"mass": (1.0, 0.5, 2.0)}
XML = f"""<mujoco>
  <option timestep="{DT}"><flag eulerdamp="disable"/></option>
  <worldbody><body name="bob">
    <joint name="angle" axis="0 1 0" damping="{DAMPING}"/>
    <inertial pos="0 0 -{LENGTH}" mass="1" diaginertia="{INERTIA} {INERTIA} {INERTIA}"/>
  </body></worldbody>
  <actuator><motor joint="angle" ctrlrange="-8 8"/></actuator>
</mujoco>"""


def reward(obs: np.ndarray, action: np.ndarray, next_obs: np.ndarray) -> np.ndarray:
    return -((next_obs[:, 0] - AIM) ** 2)


def advance(library: Any, obs: Any, torque: Any, mass: Any, damping: float = DAMPING) -> Any:
    """One semi-implicit Euler step, as MuJoCo takes it, in NumPy or PyTorch."""
    angle, speed = obs[:, 0], obs[:, 1]
    total = torque - mass * GRAVITY * LENGTH * library.sin(angle) - damping * speed
    speed = speed + DT * total / (mass * LENGTH**2 + INERTIA)
    return library.stack([angle + DT * speed, speed], 1)


class NumpyPendulum:
    observation_space = Box(-np.inf, np.inf, (2,))
    action_space = Box(-8, 8, (1,))
    observation_names = ("angle", "angle_dot")
    dt, free_parameters = DT, FREE_PARAMETERS

    def __init__(self, mass: float = 1.0, damping: float = DAMPING) -> None:
        self.mass, self.damping = mass, damping

    def reset(self, n: int, rng: np.random.Generator, parameters: Mapping | None = None) -> tuple:
        obs = np.column_stack([rng.uniform(-0.5, 0.5, n), np.zeros(n)])
        return (obs, parameters["mass"] if parameters else self.mass), obs

    def step(self, state: tuple, action: np.ndarray, rng: np.random.Generator) -> tuple:
        obs, mass = state
        after = advance(np, obs, action[:, 0], mass, self.damping)
        return (after, mass), after, *self.score(obs, action, after)

    def sync(self, state: tuple, obs: np.ndarray) -> tuple:
        return obs, state[1]

    def score(self, obs: np.ndarray, action: np.ndarray, next_obs: np.ndarray) -> tuple:
        return reward(obs, action, next_obs), np.zeros(len(obs), bool)


class TorchPendulum(NumpyPendulum):
    """One live scene of a size that cannot change, so the state is on the object."""

    def __init__(self, copies: int = 512, device: str = "cpu") -> None:
        self.fixed_batch = copies
        self.obs, self.mass = torch.zeros(copies, 2, device=device), torch.ones(copies, device=device)

    def reset(self, n: int, rng: np.random.Generator, parameters: Mapping | None = None) -> tuple:
        self.obs.zero_()[:, 0] = torch.as_tensor(rng.uniform(-0.5, 0.5, n))
        self.mass[:] = torch.as_tensor(parameters["mass"] if parameters else 1.0)
        return None, self.obs

    def step(self, state: None, action: np.ndarray, rng: np.random.Generator) -> tuple:
        self.obs = advance(torch, self.obs, self.obs.new_tensor(action[:, 0]), self.mass)
        return None, self.obs, -((self.obs[:, 0] - AIM) ** 2), torch.zeros_like(self.mass, dtype=torch.bool)

    def sync(self, state: None, obs: np.ndarray) -> None:
        self.obs = self.obs.new_tensor(obs)


def mjx_pendulum() -> offenv.MjxSimulator:
    def reset(data: Any, key: jax.Array) -> Any:
        return data.replace(qpos=jax.random.uniform(key, (1,), minval=-0.5, maxval=0.5))

    def randomize(model: Any, mass: jax.Array) -> Any:
        return model.replace(body_mass=model.body_mass.at[1].set(mass))

    model = mujoco.MjModel.from_xml_string(XML)
    return offenv.MjxSimulator(
        model, reward=reward, reset=reset, free_parameters=FREE_PARAMETERS, randomize=randomize
    )


def task() -> Task:
    """The stand-in for the real pendulum is heavier and more damped."""
    controllers = {f"gain {gain}": Feedback((gain, 0.8), 1.5, aim=AIM) for gain in (4.0, 7.0, 12.0)}
    policy = Feedback((9.0, 1.2), 0.5, aim=AIM)
    return Task(NumpyPendulum(), NumpyPendulum(mass=1.3, damping=0.25), policy, controllers, horizon=50)


def main() -> None:
    pendulum, seeds = task(), range(5)
    logs = pendulum.logs(20, seed=0)
    print("The stand-in's return is {:.3f} +- {:.3f}.".format(*pendulum.truth()))
    print(f"Means and standard deviations over {len(seeds)} seeds, on the same logs:")
    for name, sim in {"NumPy": NumpyPendulum(), "MJX": mjx_pendulum(), "PyTorch": TorchPendulum()}.items():
        start = time.process_time()
        found = [offenv.evaluate(pendulum.policy, sim, logs, horizon=50, seed=seed) for seed in seeds]
        seconds = (time.process_time() - start) / len(seeds)
        values, simulated = np.array([(each.value, each.sim_value) for each in found]).T
        print(
            f"{name:8} simulator {simulated.mean():.3f} +- {simulated.std(ddof=1):.3f}, "
            f"estimate {values.mean():.3f} +- {values.std(ddof=1):.3f}, {seconds:.0f} CPU s each"
        )


if __name__ == "__main__":
    main()
