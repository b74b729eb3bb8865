"""How much of where a policy goes the logs have been."""

from dataclasses import dataclass

import numpy as np
from gymnasium.spaces import Discrete

from offenv.core.arrays import Array
from offenv.core.neighbours import nearest_distance
from offenv.core.spec import EnvSpec
from offenv.core.transitions import Transitions
from offenv.learning.folds import independent_groups
from offenv.learning.scaling import Scaling
from offenv.rollouts.occupancy import Occupancy

_QUERIES, _REFERENCES = 1500, 12_000  # samples; the first measures a share to about 1%
_NEAR = 0.3  # in standard deviations of the logs; always counts as near, however dense they are


@dataclass(frozen=True, eq=False)
class Overlap:
    """A sample of the policy's steps, and how far each is from the logs."""

    rows: Array  # drawn from the occupancy by weight
    distance: Array  # of each from the logs; up to 1 is near

    @property
    def share(self) -> float:
        return float(np.mean(self.distance <= 1))


def overlap(spec: EnvSpec, logs: Transitions, occupancy: Occupancy, rng: np.random.Generator) -> Overlap:
    """Measure how far a sample of the policy's steps lie from their nearest logged steps.

    A step is near if it is about as near as logged steps are to those of other episodes. Discrete values must
    match exactly. Goals and clocks are left out, as they are from the correction.
    """
    drawn = occupancy.draw(_QUERIES, rng)
    observation = np.concatenate([logs.observation, occupancy.observation[drawn]])
    action = np.concatenate([logs.action, occupancy.action[drawn]])
    kind = np.zeros(len(action), int)
    columns = []
    for space, values, encode in (
        (spec.observation_space, spec.without_exogenous(observation), spec.encode_observation),
        (spec.action_space, action, spec.encode_action),
    ):
        if isinstance(space, Discrete):
            kind = kind * int(space.n) + values - int(space.start)
        else:
            columns.append(encode(values))
    logged, visited = np.arange(len(logs)), len(logs) + np.arange(len(drawn))
    if not columns:
        cells, cell = np.unique(kind, return_inverse=True)
        visits = np.bincount(cell[logged], minlength=len(cells))[cell[visited]]
        return Overlap(drawn, np.where(visits > 0, 1 / np.sqrt(np.maximum(visits, 1)), 2.0))

    points = np.concatenate(columns, axis=1)
    points = Scaling.of(points[logged])(points)
    references = rng.permutation(len(logs))[:_REFERENCES]
    run = np.append(
        logs.episode if logs.episodes > 1 else independent_groups(logs.episode, 10), np.full(len(drawn), -1)
    )

    def distances(rows: Array) -> Array:
        def excluded(piece: slice) -> Array:
            return (kind[rows[piece], None] != kind[references]) | (run[rows[piece], None] == run[references])

        return nearest_distance(points[rows], points[references], excluded)

    usual = distances(references[:_QUERIES])
    usual = usual[np.isfinite(usual)]
    radius = max(_NEAR, 1.5 * np.quantile(usual, 0.9)) if len(usual) else _NEAR
    return Overlap(drawn, distances(visited) / radius)
