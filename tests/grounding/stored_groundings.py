"""The groundings that tests/data/groundings keeps, and how they were made.

In the folder `tests`, `python -m grounding.stored_groundings NAME...` grounds those cases with the offenv
that it imports, and records what that offenv gives. The v2 cases are by commit 87e747c. Add a case for each
new format version, and never record a released one again.
"""

import json
import sys
from pathlib import Path
from unittest.mock import patch

import numpy as np
from grounding.systems import Late, Puck, Walk, rough, steer

import offenv
from offenv.bench.machines import Feedback, Ledge, Slider, Walker
from offenv.bench.task import Task
from offenv.grounding import sample

FOLDER = Path(__file__).parents[1] / "data" / "groundings"


def slider(simulator, real):
    controllers = {"soft": Feedback((1.5, 1.0), 0.8), "stiff": Feedback((5.0, 2.5), 0.8)}
    return Task(simulator, real, Feedback((4.0, 2.0)), controllers, 40)


def weighing(mass=1.0):
    return Slider(mass=mass)


def walk(real):
    return Task(Walk(), real, steer(0.3), {"loose": steer(0.0), "firm": steer(0.4)}, 40)


# Each has a task, and a number of logged episodes.
CASES = {
    "v2-noisy-sensors": (slider(Slider(), Slider(sensor_noise=0.2)), 10),
    "v2-averaged-draws": (slider(Slider(gusts=4.0), Slider(gusts=1.0)), 10),
    "v2-past-limits": (Task(Puck(), Puck(motor=1.6), rough, {"rough": rough}, 40), 10),
    "v2-other-limits": (walk(Walk(limit=0.5)), 30),
    "v2-hazard": (walk(Walk(breakdown=0.08)), 50),
    "v2-network": (slider(Slider(), Slider(dead_zone=1.0)), 10),
    "v2-sampled": (slider(Slider(), Slider(lag=0.7, mass=1.2)), 16),
    "v2-discrete-delay": (
        Task(Ledge(0.05), Late(0.3), Walker(2, 0.1), {"high": Walker(3, 0.4), "low": Walker(2, 0.4)}, 40),
        40,
    ),
    "v3-delay-and-gusts": (slider(Slider(), Slider(delay=1, bias=0.5, gusts=0.2)), 8),
    "v3-parameters": (slider(weighing, Slider(mass=1.6, delay=1)), 8),
}
CHOSEN = {"v3-parameters": {"parameters": {"mass": (1.0, 0.5, 3.0)}}}


def mean_return(simulator, task, episodes=4000):
    """Return the policy's mean return in the simulator, and its standard error."""
    rng, total, alive = np.random.default_rng(0), np.zeros(episodes), np.ones(episodes, bool)
    state, obs = simulator.reset(episodes, rng)
    for _ in range(task.horizon):
        action = np.nan_to_num(task.policy(obs, rng))
        state, obs, reward, terminated = simulator.step(state, action, rng)
        total, alive = total + np.where(alive, reward, 0), alive & ~terminated
    return total.mean(), total.std() / np.sqrt(episodes)


def record(name):
    task, episodes = CASES[name]
    # Only logs of over 200,000 steps are sampled, which would make too large a file.
    with patch.multiple(sample, _MOST_CELLS=0, _ROWS_ALWAYS_USED=320 if "sampled" in name else 200_000):
        grounded = offenv.ground(task.simulator, task.logs(episodes, 0), **CHOSEN.get(name, {}))
    grounded.save(FOLDER / f"{name}.npz")
    mean, error = mean_return(grounded, task)
    found = {"corrections": grounded.corrections, "mean_return": mean, "standard_error": error}
    (FOLDER / f"{name}.json").write_text(json.dumps(found) + "\n")


if __name__ == "__main__":
    for case in sys.argv[1:]:
        record(case)
