"""For each walker and seed: a drawn robot, gentle controllers that log, and bolder policies to predict."""

from dataclasses import replace

from offenv.bench.task import Task
from offenv.bench.walking.gaits import Gait
from offenv.bench.walking.walkers import WALKERS

_DITHER = 0.03

# Each variant is a change to the trained gait.
GENTLE: dict[str, dict[str, float]] = {
    "steady": {"pace": 0.95},
    "slow": {"pace": 0.9},
    "soft": {"pace": 0.95, "strength": 0.9},
    "firm": {"pace": 0.92, "strength": 1.1},
    "smooth": {"pace": 0.95, "smoothing": 0.25},
}
# Each walker's are near the edge of what it can do, as found on seeds 0 to 4 with no estimator.
BOLD: dict[str, dict[str, dict[str, float]]] = {
    "hopper": {
        "fast": {"pace": 1.08},
        "faster": {"pace": 1.15},
        "smoothed": {"smoothing": 0.65},
        "strong": {"strength": 1.3},
        "stronger": {"strength": 1.8},
    },
    "walker2d": {
        "fast": {"pace": 1.5},
        "faster": {"pace": 2.0},
        "smoothed": {"smoothing": 0.75},
        "strong": {"strength": 2.2},
        "fast-smoothed": {"pace": 1.5, "smoothing": 0.6},
    },
    "ant": {
        "fast": {"pace": 1.3},
        "faster": {"pace": 1.5},
        "smoothed": {"smoothing": 0.5},
        "strong": {"strength": 1.6},
        "fast-strong": {"pace": 1.3, "strength": 1.3},
    },
}


def walking_tasks(system: str, seed: int, *, parameters_only: bool = False) -> dict[str, Task]:
    """Make one task for each bold policy. They share the simulator, the robot and so the logs.

    The robot's drawn faults are any task's `real.faults`.
    """
    walker, gait = WALKERS[system], Gait.trained(system)
    robot = walker.drawn(seed, parameters_only=parameters_only)
    controllers = {name: replace(gait, noise=_DITHER, **changes) for name, changes in GENTLE.items()}
    return {
        name: Task(walker.simulator, robot, replace(gait, **changes), controllers, walker.horizon)
        for name, changes in BOLD[system].items()
    }
