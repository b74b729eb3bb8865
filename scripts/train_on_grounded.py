"""Train PPO on a nominal, a randomised and a grounded simulator, and run each policy on a simulated stand-in.

python scripts/train_on_grounded.py [--tasks car] [--seeds 1000 1001 1002] [--trainings grounded] [--steps N]

Each finished cell is kept, so a run resumes. After a change to offenv, use another --results folder.
"""

import argparse
import json
import time
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

import offenv
from offenv.bench.generated.continuous import Faults, Machine, ScoredMachine, draw_controller
from offenv.bench.generated.plants import Car, Plant, Quadrotor
from offenv.bench.store import make_folder
from offenv.bench.summary import markdown
from offenv.bench.task import Task
from offenv.core.arrays import Array
from offenv.core.seeds import stream
from offenv.grounding.simulator import saved_in
from offenv.grounding.training.ppo import train_ppo
from offenv.simulators.open import open_simulator
from offenv.storage.atomic import replacing

PLANTS = {"quadrotor": Quadrotor(), "car": Car()}
TRAININGS = ("nominal", "randomised", "grounded", "penalised", "stand-in")
COPIES, LOGGED_EPISODES, TRUTH_EPISODES, PENALTY = 128, 20, 2000, 10.0
# Every stand-in is drawn from these, and the randomisation is given the same ranges, from zero.
SPREAD, MOST_DELAY, MOST_LAG, GUSTS, SENSOR_NOISE = 0.35, 2, 0.65, 0.05, 0.01
OTHER_FAULTS = {"dead_zone": (0.04, 0.15), "friction": (0.03, 0.12), "drag": (0.1, 0.4), "slew": (0.15, 0.4)}


def stand_in(plant: Plant, rng: np.random.Generator) -> Machine:
    """Other parameters, a delay, a lag, noise, and one fault that no parameter expresses."""
    factors = {name: float(np.exp(rng.uniform(-SPREAD, SPREAD))) for name in plant.parameters}
    delay, lag = int(rng.integers(1, MOST_DELAY + 1)), rng.uniform(0.3, MOST_LAG)
    other = str(rng.choice(list(OTHER_FAULTS)))
    faults = Faults(factors, delay, lag, gusts=GUSTS, sensor_noise=SENSOR_NOISE)
    return Machine(plant, replace(faults, **{other: rng.uniform(*OTHER_FAULTS[other])}))


class Randomised:
    """Domain randomisation by hand: each episode draws its parameters, a delay and a lag, and has noise."""

    def __init__(self, plant: Plant) -> None:
        self._plant, self._inner = plant, Machine(plant, Faults(gusts=GUSTS, sensor_noise=SENSOR_NOISE))
        self.observation_space, self.action_space = self._inner.observation_space, self._inner.action_space

    def reset(self, n: int, rng: np.random.Generator) -> tuple[Any, Array]:
        drawn = {
            name: x * np.exp(rng.uniform(-SPREAD, SPREAD, n)) for name, x in self._plant.parameters.items()
        }
        inner, obs = self._inner.reset(n, rng, drawn)
        commands = np.zeros((MOST_DELAY + 1, n, len(self._plant.joints)))
        delay, lag = rng.integers(MOST_DELAY + 1, size=n), rng.uniform(0, MOST_LAG, (n, 1))
        return (inner, commands, commands[0], delay, lag), obs

    def step(self, state: Any, action: Array, rng: np.random.Generator) -> tuple[Any, ...]:
        inner, commands, drive, delay, lag = state
        commands = np.concatenate([action[None], commands[:-1]])
        drive = lag * drive + (1 - lag) * commands[delay, np.arange(len(action))]
        inner, obs, _, failed = self._inner.step(inner, drive, rng)
        return (inner, commands, drive, delay, lag), obs, self._plant.reward(obs.T, action.T), failed

    def sync(self, state: Any, obs: Array) -> Any:
        return self._inner.sync(state[0], obs), *state[1:]


def task_of(name: str, seed: int) -> Task:
    plant, rng = PLANTS[name], stream(seed, name)
    real, aims = stand_in(plant, rng), (0.4, 0.6, 0.8, 1.0)
    controllers = {f"aim {aim}": draw_controller(plant, aim, rng, logging=True) for aim in aims}
    return Task(ScoredMachine(plant, Faults(), declares=True), real, None, controllers, plant.horizon)


def uncorrected(sim: Any, better: offenv.GroundedSimulator) -> offenv.GroundedSimulator:
    """Any simulator with no correction at all, so that every training has the same vector environment."""
    saved = saved_in(better)[0]
    return offenv.GroundedSimulator(
        open_simulator(sim), replace(saved, model=replace(saved.model, stages=()))
    )


def measure(name: str, seed: int, training: str, steps: int, folder: Path) -> dict[str, float]:
    task, path = task_of(name, seed), folder / f"{name}-{seed}.npz"
    if not path.exists():
        offenv.ground(task.simulator, task.logs(LOGGED_EPISODES, seed), seed=seed).save(path)
    better, horizon = offenv.GroundedSimulator.load(path, task.simulator), int(task.horizon)
    # Training on the stand-in itself is no method: it shows what the same PPO could reach.
    others = {"nominal": task.simulator, "randomised": Randomised(PLANTS[name]), "stand-in": task.real}
    sim = uncorrected(others[training], better) if training in others else better
    began = time.process_time()
    env = sim.as_sb3_env(COPIES, horizon, PENALTY * (training == "penalised"))
    model = train_ppo(env, steps, task.gamma, horizon, seed)
    seconds = time.process_time() - began
    value, error = replace(task, policy=model).truth(TRUTH_EPISODES)
    believed = replace(task, policy=model, real=sim).truth(TRUTH_EPISODES)[0]
    return {"return": value, "error": error, "believed": believed, "seconds": seconds}


def kept(path: Path, work: Callable[..., dict[str, float]], *arguments: Any) -> dict[str, float]:
    if not path.exists():
        found = work(*arguments)
        with replacing(path) as file:
            file.write(json.dumps(found).encode())
    return json.loads(path.read_bytes())


def main() -> None:
    parser = argparse.ArgumentParser(description="Race ways of training a policy for simulated stand-ins.")
    parser.add_argument("--tasks", nargs="+", choices=PLANTS, default=list(PLANTS))
    parser.add_argument("--seeds", type=int, nargs="+", default=[1000, 1001, 1002], help="one a stand-in")
    parser.add_argument("--trainings", nargs="+", choices=TRAININGS, default=TRAININGS)
    parser.add_argument("--steps", type=int, default=500_000)
    parser.add_argument(
        "--results", type=Path, default=Path("offenv-results/training"), help="to resume from"
    )
    arguments = parser.parse_args()
    if min(arguments.seeds) < 0 or arguments.steps < 1:
        parser.error("a seed must be 0 or more, and --steps 1 or more")
    make_folder(folder := arguments.results)
    rows, seconds = [], []
    for name in arguments.tasks:
        for seed in arguments.seeds:
            rows.append(row := {"task": name, "seed": str(seed)})
            for training in arguments.trainings:
                path = folder / f"{name}-{seed}-{training}-{arguments.steps}.json"
                cell = kept(path, measure, name, seed, training, arguments.steps, folder)
                row[training] = f"{cell['return']:.1f} ({cell['believed']:.1f})"
                seconds.append(cell["seconds"])
    print("Mean return on the stand-in, and in brackets on the simulator that the policy was trained on.\n")
    print(f"{markdown(rows)}\n\nA training took {min(seconds):.0f} to {max(seconds):.0f} core-seconds.")


if __name__ == "__main__":
    main()
