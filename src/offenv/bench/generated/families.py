"""The families, and the problem that a seed draws from one."""

from dataclasses import dataclass
from functools import partial

from offenv.bench.generated import continuous, discrete, plants
from offenv.bench.task import Task
from offenv.core.errors import import_extra
from offenv.core.seeds import stream

_SMALL: dict[str, type[plants.Plant | discrete.Chain]] = {
    "cart": plants.Cart,
    "pendulum": plants.Pendulum,
    "quadrotor": plants.Quadrotor,
    "motor": plants.Motor,
    "pogo": plants.Pogo,
    "grid": discrete.Grid,
    "inventory": discrete.Inventory,
    "tanks": plants.Tanks,
    "crane": plants.Crane,
    "car": plants.Car,
    "biped": plants.Biped,
    "queue": discrete.Queue,
    "maintenance": discrete.Maintenance,
}
# The interval's constants were set on the first half alone.
DEVELOPMENT = ("cart", "pendulum", "quadrotor", "motor", "pogo", "grid", "inventory")
REPORTED = ("tanks", "crane", "car", "biped", "hopper", "queue", "maintenance")
_TARGETS = 3


@dataclass(frozen=True)
class Drawn:
    """A task for each target policy. They share the simulator, the stand-in and so the logs."""

    tasks: dict[str, Task]
    episodes: int
    truth_episodes: int


def draw(family: str, seed: int) -> Drawn:
    """Draw faults, two to five logging controllers, and targets that aim from among them to far beyond."""
    if family not in _SMALL:
        import_extra("mujoco.batch", "mujoco", "A walking benchmark")
        from offenv.bench.walking.tasks import walking_tasks

        return Drawn(walking_tasks(family, seed), 10, 200)
    system, rng = _SMALL[family](), stream(seed, family)
    if isinstance(system, plants.Plant):
        simulator, real = continuous.draw_systems(system, rng)
        controller = partial(continuous.draw_controller, system)
    else:
        simulator, real, controller = system, system.drawn(rng), partial(discrete.draw_rule, system)
    boldest = rng.uniform(0.3, 1.1)
    aims = [boldest, *rng.uniform(0.5 * boldest, boldest, rng.integers(1, 5))]
    controllers = {f"logged {i}": controller(aim, rng, logging=True) for i, aim in enumerate(aims)}
    targets = [controller(aim, rng, logging=False) for aim in rng.uniform(0.6 * boldest, 1.15, _TARGETS)]
    tasks = [Task(simulator, real, policy, controllers, system.horizon) for policy in targets]
    return Drawn(dict(zip("abc", tasks, strict=True)), int(rng.choice([10, 20, 40])), 50_000)
