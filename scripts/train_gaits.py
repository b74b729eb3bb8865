"""Train the walking stand-ins' base policies by CMA-ES, on randomly drawn robots. Each takes a few minutes.

python scripts/train_gaits.py [hopper walker2d ant]
"""

import json
import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import mujoco
import numpy as np
from cmaes import CMA

from offenv.bench.walking import gaits
from offenv.bench.walking.faults import Faults
from offenv.bench.walking.gaits import Gait
from offenv.bench.walking.walkers import WALKERS, Walker
from offenv.storage.atomic import replacing

FOLDER = Path(gaits.__file__).parent / "policies"
POPULATION = 40
FIRST_ROBOT = 1_000_000  # far from the seeds that the benchmark draws


def hopper_weights(x: np.ndarray) -> np.ndarray:
    """Feedback from everything, round a servo that holds a crouch."""
    sizes = np.array([0.2, 0.1, 0.3, 0.3, 0.4, 1, 1.5, 1.5, 4, 4, 4, 1, 1, 1])
    weights = x.reshape(14, 3) / sizes[:, None]
    weights[2:5] -= np.eye(3)
    weights[8:11] -= 0.08 * np.eye(3)
    weights[-1] += np.array([-0.15, -0.3, 0.15]) - 1.2 * weights[0]
    return weights


def walker2d_weights(x: np.ndarray) -> np.ndarray:
    """The left leg does as the right one does, half a cycle later."""
    sizes = np.array([0.3, 0.2, *[0.5] * 6, 1, 2, 3, *[15] * 6, 0.7, 0.7, 1])
    right = x.reshape(20, 3) / sizes[:, None] * [1, 1, 0.4]
    right[2:5] -= np.diag([1.0, 1.0, 0.4])
    right[11:14] -= np.diag([0.06, 0.04, 0.008])
    right[[1, 10], 0] -= [1.0, 0.08]
    right[-1] -= 1.2 * right[0]
    left = right[[0, 1, 5, 6, 7, 2, 3, 4, 8, 9, 10, 14, 15, 16, 11, 12, 13, 17, 18, 19]]
    left[17:19] *= -1
    return np.hstack([right, left])


def ant_weights(x: np.ndarray) -> np.ndarray:
    """Servos follow the clock, and the heading steers."""
    weights, joints = np.zeros((30, 8)), np.array([6, 7, 0, 1, 2, 3, 4, 5])  # in the actuators' order
    weights[[4, 27, 28, 29]] = x.reshape(4, 8)
    weights[5 + joints, range(8)] = -0.35
    weights[19 + joints, range(8)] = -0.04
    weights[-1] += 0.35 * np.array([0, 0.9, 0, 0.9, 0, -0.9, 0, -0.9])
    return weights


@dataclass(frozen=True)
class Plan:
    weights: Callable[[np.ndarray], np.ndarray]
    parameters: int
    speed_column: int
    frequency: float  # Hz
    top_speed: float  # m/s; going faster earns nothing, which keeps the gait steady
    steps: int  # past the benchmark's horizon, so that a last dive does not pay
    generations: int
    substeps: int  # fewer than Gymnasium's, and with a cheaper integrator


PLANS = {
    "hopper": Plan(hopper_weights, 42, 5, 2.0, 1.5, 400, 130, 2),
    "walker2d": Plan(walker2d_weights, 60, 8, 1.3, 1.5, 400, 130, 2),
    "ant": Plan(ant_weights, 32, 13, 1.5, 3.0, 80, 60, 5),
}


def cheapened(robot: Walker, substeps: int) -> Walker:
    robot.substeps, robot.model.opt.timestep = substeps, robot.dt / substeps
    robot.model.opt.integrator = mujoco.mjtIntegrator.mjINT_IMPLICITFAST
    return robot


def scores(plan: Plan, robot: Walker, gait: Gait, rng: np.random.Generator) -> np.ndarray:
    state, obs = robot.reset(POPULATION, rng)
    memory, total = gait.reset(POPULATION), np.zeros(POPULATION)
    for _ in range(plan.steps):
        memory, action = gait.act(memory, obs, rng)
        state, obs, reward, _ = robot.step(state, action, rng)
        total += state.running * (np.minimum(reward, 1 + plan.top_speed) - 0.5)  # standing still earns half
        if not state.running.any():
            break
    return total / plan.steps


def train(system: str) -> dict[str, object]:
    plan, walker, rng = PLANS[system], WALKERS[system], np.random.default_rng(0)
    search = CMA(np.zeros(plan.parameters), 0.08, population_size=POPULATION, seed=0)
    nominal = cheapened(walker(Faults()), plan.substeps)
    phase_step = 2 * np.pi * plan.frequency * nominal.dt
    for generation in range(plan.generations):
        candidates = [search.ask() for _ in range(POPULATION)]
        weights = np.array([plan.weights(each) for each in candidates])
        drawn = [walker.drawn(FIRST_ROBOT + 2 * generation + each) for each in range(2)]
        found = np.zeros(POPULATION)
        for robot in (nominal, *(cheapened(each, plan.substeps) for each in drawn)):
            gait = Gait(weights, phase_step, plan.speed_column, pace=rng.uniform(0.85, 1.05), noise=0.03)
            found += scores(plan, robot, gait, rng) / 3
        search.tell(list(zip(candidates, -found, strict=True)))
        if generation % 10 == 0:
            print(f"{system} {generation}: mean {found.mean():.2f}, best {found.max():.2f}", flush=True)
    weights = plan.weights(search.mean).round(5).tolist()
    return {"phase_step": round(phase_step, 5), "speed_column": plan.speed_column, "weights": weights}


if __name__ == "__main__":
    for system in sys.argv[1:] or PLANS:
        trained = train(system)
        with replacing(FOLDER / f"{system}.json") as file:
            file.write(json.dumps(trained).encode() + b"\n")
