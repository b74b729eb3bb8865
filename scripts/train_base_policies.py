"""Train the base policies of the paper's experiments, each in its simulator. It takes a few minutes.

python scripts/train_base_policies.py [taxi cartpole reacher halfcheetah]
"""

import json
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np

from offenv.bench.paper import cartpole, halfcheetah, reacher, taxi
from offenv.core.protocols import BatchedSimulator
from offenv.simulators.open import open_simulator
from offenv.storage.atomic import replacing

FOLDER = Path(taxi.__file__).parent / "policies"
Control = Callable[[np.ndarray, np.ndarray], np.ndarray]  # from parameters and observations to actions


def q_learning(rng: np.random.Generator) -> np.ndarray:
    world, q = taxi.Taxi(), np.zeros((taxi.STATES, taxi.ACTIONS))
    for _ in range(500):
        state, action = rng.integers(taxi.STATES, size=1000), rng.integers(taxi.ACTIONS, size=1000)
        _, following, reward, terminated = world.step(state, action, rng)
        q[state, action] = reward + taxi.GAMMA * ~terminated * q[following].max(axis=1)
    return q.argmax(axis=1)


def returns(
    sim: BatchedSimulator,
    control: Control,
    candidates: np.ndarray,
    episodes: int,
    steps: int,
    rng: np.random.Generator,
) -> tuple[np.ndarray, np.ndarray]:
    """Each candidate's mean return from the same starts, and every observation that was seen."""
    state, obs = sim.reset(len(candidates) * episodes, rng)
    obs = np.concatenate([obs[:episodes]] * len(candidates))
    state, alive, total, seen = sim.sync(state, obs), np.ones(len(obs), bool), np.zeros(len(obs)), []
    for _ in range(steps):
        action = np.concatenate(list(map(control, candidates, np.split(obs, len(candidates)))))
        state, obs, reward, terminated = sim.step(state, action, rng, alive)
        total, alive = total + alive * reward, alive & ~terminated
        seen.append(obs)
    return total.reshape(len(candidates), -1).mean(axis=1), np.concatenate(seen)


def cross_entropy(
    simulator: object, control: Control, shape: tuple[int, ...], steps: int, rng: np.random.Generator
) -> np.ndarray:
    sim, mean, spread = open_simulator(simulator), np.zeros(shape), np.full(shape, 0.5)
    for turn in range(16):
        candidates = mean + spread * rng.standard_normal((32, *shape))
        best = candidates[np.argsort(returns(sim, control, candidates, 12, steps, rng)[0])[-6:]]
        mean, spread = best.mean(axis=0), best.std(axis=0) + 0.2 / (1 + turn)
    return mean


def random_search(rng: np.random.Generator) -> np.ndarray:
    """Augmented random search (Mania, Guy and Recht, 2018), on standardised observations."""
    sim, weights = open_simulator(halfcheetah.make), np.zeros((17, 6))
    moments = np.array([np.zeros(17), np.ones(17)])

    def gains(weights: np.ndarray) -> np.ndarray:
        scaled = weights / np.sqrt(moments[1] - moments[0] ** 2)[:, None]
        return np.vstack([scaled, -moments[0] @ scaled])

    for turn in range(200):
        directions = rng.standard_normal((16, 17, 6))
        candidates = np.array([gains(weights + 0.03 * each) for each in (*directions, *-directions)])
        scores, seen = returns(sim, halfcheetah.gallop, candidates, 1, halfcheetah.HORIZON, rng)
        scores = scores.reshape(2, -1)
        best = np.argsort(scores.max(axis=0))[-6:]
        step = np.tensordot((scores[0] - scores[1])[best], directions[best], 1)
        weights += 0.02 * step / (len(best) * scores[:, best].std())
        moments += (np.array([seen.mean(axis=0), np.mean(seen**2, axis=0)]) - moments) / (turn + 1)
    return gains(weights)


TRAINERS = {
    "taxi": q_learning,
    "cartpole": partial(cross_entropy, cartpole.CartPole(), cartpole.balance, (4,), 500),
    "reacher": partial(cross_entropy, reacher.make, reacher.reach, (4, 2), 75),
    "halfcheetah": random_search,
}

if __name__ == "__main__":
    for task in sys.argv[1:] or TRAINERS:
        found = TRAINERS[task](np.random.default_rng(0))
        with replacing(FOLDER / f"{task}.json") as file:
            file.write(json.dumps(found.round(5).tolist()).encode() + b"\n")
