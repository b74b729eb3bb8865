"""A PID's moves to ten goals, predicted from an operator's moves across the workspace."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from offenv.bench.paper.experiment import Experiment
from offenv.bench.paper.kinova.controllers import Operator, Pid, some_poses
from offenv.bench.paper.kinova.simulators import Kinova, in_gazebo
from offenv.bench.task import Task

GOALS = {f"goal{index}": pose for index, pose in enumerate(some_poses(10, np.random.default_rng(0)))}


def _tasks(simulator: Callable[..., Any], gap: float, delta: float) -> dict[str, Task]:
    return {
        name: Task(
            partial(simulator, goal),
            Kinova(goal, stand_in=True),
            Pid(goal),
            {"operator": Operator(delta)},
            100,
            0.99,
        )
        for name, goal in GOALS.items()
    }


EXPERIMENT = Experiment(
    "Kinova stand-in",
    partial(_tasks, Kinova),
    gap=1.0,
    delta=0.4,
    swept_target="goal0",
    truth_episodes=1000,
)
IN_GAZEBO = replace(EXPERIMENT, title="Kinova stand-in, Gazebo", tasks=partial(_tasks, in_gazebo))
