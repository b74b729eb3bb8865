"""Which cells make Table 1 and the figures."""

from collections.abc import Sequence
from dataclasses import replace

from offenv.bench.cells import GUIDED, Cell, Seeds
from offenv.bench.paper import cartpole, halfcheetah, reacher, taxi
from offenv.bench.paper.kinova import experiment as kinova
from offenv.estimators.names import NAMES

FIVE = ("taxi", "cartpole", "reacher", "halfcheetah", "kinova")
COLUMNS = (*FIVE[:3], *reacher.OTHER_LINKS, *FIVE[3:])
EXPERIMENTS = {
    "taxi": taxi.EXPERIMENT,
    "cartpole": cartpole.EXPERIMENT,
    "reacher": reacher.EXPERIMENT,
    **reacher.OTHER_LINKS,
    "halfcheetah": halfcheetah.EXPERIMENT,
    "kinova": kinova.EXPERIMENT,
    "kinova-gazebo": kinova.IN_GAZEBO,
}
STANDARD, FEW = 200, 10  # episodes

# `grounded` is what `auto` picks here. The last row is the paper's own recipe.
METHODS = (
    *(name for name in NAMES if name != "grounded"),
    "auto+no-parameters",
    GUIDED,
    "beta-gradientdice+simulator",
    "beta-gradientdice+tanh+simulator",
)
SWEPT_METHODS = ("auto", "beta-dice", "gradientdice", "simulator")
_SWEPT_EPISODES = (FEW, 40, STANDARD)
_SWEPT_SEEDS = 3


def table_cells(name: str, methods: Sequence[str], sizes: Sequence[int], seeds: Seeds) -> list[Cell]:
    experiment = EXPERIMENTS[name]
    return [
        Cell(name, method, episodes, repeat, experiment.gap, experiment.delta, target)
        for episodes in sizes
        for method in methods
        for repeat in seeds.repeats(5 if method in ("auto", "beta-dice") else 2)
        for target in experiment.tasks(experiment.gap, experiment.delta)
    ]


def sweep_cells(name: str, methods: Sequence[str], episodes: int, seeds: Seeds) -> dict[str, list[Cell]]:
    """By the field that varies."""
    experiment = EXPERIMENTS[name]
    usual = [
        Cell(name, method, episodes, repeat, experiment.gap, experiment.delta, experiment.swept_target)
        for method in methods
        for repeat in seeds.repeats(_SWEPT_SEEDS)
    ]
    sweeps = {"delta": experiment.deltas, "gap": experiment.gaps, "episodes": _SWEPT_EPISODES}
    return {
        field: [replace(cell, **{field: value}) for value in values for cell in usual]
        for field, values in sweeps.items()
    }
