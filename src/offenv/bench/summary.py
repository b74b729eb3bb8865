"""From measured cells to numbers and tables."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from offenv.bench.cells import Measured

_TINY = 1e-300


@dataclass(frozen=True)
class Outcome:
    text: str
    record: dict[str, Any]


def root_mean_square(values: Sequence[float]) -> float:
    return float(np.sqrt(np.mean(np.square(values))))


def log10_mse(runs: Sequence[Measured]) -> float:
    """Of the return per step."""
    return float(np.log10(np.mean([(run.error * run.to_steps) ** 2 for run in runs]) + _TINY))


def log10_mse_interval(runs: Sequence[Measured]) -> tuple[float, float]:
    """At 90%, from resampling the data sets and the targets. With so few of either it is rough."""
    rng, weights = np.random.default_rng(0), np.ones((2000, len(runs)))
    for labels in ([run.cell.repeat for run in runs], [str(run.cell.target) for run in runs]):
        names, index = np.unique(labels, return_inverse=True)
        weights *= rng.multinomial(len(names), np.full(len(names), 1 / len(names)), len(weights))[:, index]
    means = weights @ [(run.error * run.to_steps) ** 2 for run in runs] / weights.sum(axis=1)
    low, high = np.log10(np.quantile(means, [0.05, 0.95]) + _TINY)
    return float(low), float(high)


def markdown(rows: Sequence[dict[str, Any]]) -> str:
    """So that a table can go into the docs as it is."""
    cells = [[key.replace("_", " ") for key in rows[0]]]
    cells += [
        [
            f"{value:.3g}" if isinstance(value, float) else "" if value is None else str(value)
            for value in row.values()
        ]
        for row in rows
    ]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    cells.insert(1, ["-" * width for width in widths])
    return "\n".join(
        "| " + " | ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True)) + " |"
        for row in cells
    )
