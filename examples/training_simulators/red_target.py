"""A puck that finds a target by its colour, in images that MuJoCo renders. The stand-in's dynamics differ."""

import tempfile
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

import offenv
from offenv.bench.task import Task

SIZE, HEIGHT, HORIZON = 32, 3.0, 30
HALF_VIEW = HEIGHT * np.tan(np.radians(45 / 2))  # metres from the middle of the image to its edge
XML = """<mujoco>
  <option timestep="0.05" gravity="0 0 0"><flag contact="disable"/></option>
  <visual><quality offsamples="0"/></visual>
  <worldbody>
    <camera name="top" pos="0 0 {height}" fovy="45"/>
    <body pos="0 0 -0.3">
      <joint name="x" type="slide" axis="1 0 0" damping="{damping}"/>
      <joint name="y" type="slide" axis="0 1 0" damping="{damping}"/>
      <geom type="box" size="0.1 0.1 0.02" mass="{mass}" rgba="1 1 1 1"/>
    </body>
    <body>
      <joint name="red_x" type="slide" axis="1 0 0"/><joint name="red_y" type="slide" axis="0 1 0"/>
      <geom type="box" size="0.15 0.15 0.001" rgba="1 0 0 1"/>
    </body>
    <body pos="0 0 -0.1">
      <joint name="blue_x" type="slide" axis="1 0 0"/><joint name="blue_y" type="slide" axis="0 1 0"/>
      <geom type="box" size="0.15 0.15 0.001" rgba="0 0 1 1"/>
    </body>
  </worldbody>
  <actuator><motor joint="x" ctrlrange="-6 6"/><motor joint="y" ctrlrange="-6 6"/></actuator>
</mujoco>"""


def table(folder: Path, mass: float = 1.0, damping: float = 0.5) -> offenv.MujocoSimulator:
    """It observes the puck's position, both markers' positions, and the puck's velocity."""

    def reset(data: Any, rng: np.random.Generator) -> None:
        # The markers lie opposite one another, on a circle round the puck.
        direction = rng.uniform(0, 2 * np.pi)
        data.qpos[2:4] = 0.8 * np.array([np.cos(direction), np.sin(direction)])
        data.qpos[4:6] = -data.qpos[2:4]

    path = folder / f"table_{mass}_{damping}.xml"
    path.write_text(XML.format(height=HEIGHT, mass=mass, damping=damping))
    sim = offenv.MujocoSimulator(
        path,
        reward=lambda obs, action, next_obs: -np.linalg.norm(next_obs[:, :2] - next_obs[:, 2:4], axis=1),
        reset=reset,
        observe=lambda data: [*data.qpos, *data.qvel[:2]],
        cameras={"top": (SIZE, SIZE)},
    )
    sim.exogenous = (2, 3, 4, 5)
    return sim


def find_red(images: np.ndarray) -> np.ndarray:
    """The middle of the red pixels, in metres."""
    red = images[..., 0] > 2.0 * images[..., 1:].max(axis=-1)
    places = ((np.arange(SIZE) + 0.5) / SIZE * 2 - 1) * HALF_VIEW
    sums = np.column_stack([red.sum(axis=1) @ places, red.sum(axis=2) @ -places])
    return sums / np.maximum(red.sum(axis=(1, 2)), 1)[:, None]


def seek(seen: dict[str, Any]) -> np.ndarray:
    position, velocity = np.split(seen["state"], 2, axis=1)
    return 9 * (find_red(seen["pixels"]["top"]) - position) - 3 * velocity


# It is told where the puck is, but not where the markers are.
policy = offenv.with_images(seek, state=["x", "y", "x_dot", "y_dot"])


@dataclass(frozen=True)
class Tracker:
    """A logged controller. It reads the target's position from the state, and uses no camera."""

    gain: float

    def __call__(self, obs: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        return self.gain * (obs[:, 2:4] - obs[:, :2]) - 2 * obs[:, 6:] + rng.normal(0, 1.5, (len(obs), 2))


def task(folder: Path) -> Task:
    controllers = {f"gain {gain}": Tracker(gain) for gain in (4.0, 7.0, 13.0)}
    return Task(table(folder), table(folder, mass=1.8, damping=1.5), policy, controllers, HORIZON)


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        puck = task(Path(folder))
        truth, error = puck.truth(1000)
        print(f"The stand-in's return is {truth:.3f} +- {error:.3f}.")
        for seed in range(3):
            start = time.process_time()
            found = offenv.evaluate(policy, puck.simulator, puck.logs(30, seed), horizon=HORIZON, seed=seed)
            print(
                f"Logs {seed}: simulator {found.sim_value:.3f}, estimate {found.value:.3f} in "
                f"({found.interval[0]:.3f}, {found.interval[1]:.3f}), {found.verdict}; "
                f"{abs(found.value - truth) / abs(found.sim_value - truth):.1%} of the simulator's error; "
                f"{time.process_time() - start:.0f} CPU s"
            )
        print(found)


if __name__ == "__main__":
    main()
