"""Features of an observation, an action and a time: one-hot, smooth, a kernel's, or a network's inputs."""

from collections.abc import Callable

import numpy as np
from gymnasium.spaces import Discrete
from scipy import sparse

from offenv.core.arrays import Array
from offenv.core.seeds import stream
from offenv.core.spec import indices
from offenv.estimators.beta_dice.features import clocks
from offenv.estimators.flow.design import Basis, Design, Matrix
from offenv.estimators.flow.steps import Points, Steps
from offenv.estimators.problem import Problem
from offenv.grounding.discrete.cells import find
from offenv.learning.fourier import FourierBasis
from offenv.learning.scaling import Scaling

_MOST_CELLS = 6000
_ENTRIES_A_CELL = 20
_ROWS_A_FEATURE = 20
_FEWEST_FEATURES, _MOST_FEATURES = 40, 400
_MOST_TIMED_FEATURES = 21
_SAMPLE = 4000
_FARTHEST = 8.0  # in standard deviations


def fixed_design(problem: Problem, steps: Steps, *, kernel: bool = False) -> Design:
    """For a table, the kernel is 1 between equal cells and 0 otherwise, and its features are one-hot too."""
    if steps.tabular:
        return Design.of(steps, one_hot(steps))
    return Design.of(steps, (_nystrom if kernel else _fourier)(steps, stream(problem.seed, "features")))


def one_hot(steps: Steps) -> Basis:
    """A feature for each state, action and period.

    Cells that were logged only once share one for each action, and so stand in for those that never were.
    """
    states, actions, horizon = (
        steps.spec.observation_space,
        steps.spec.action_space,
        steps.objective.horizon,
    )
    assert isinstance(states, Discrete) and isinstance(actions, Discrete)

    def cell(points: Points) -> Array:
        return indices(states, points.observation) * int(actions.n) + indices(actions, points.action)

    affordable = min(_MOST_CELLS, len(steps.share) // _ENTRIES_A_CELL) // len(np.unique(cell(steps.now)))
    periods = int(np.clip(affordable, 1, horizon or 1))

    def key(kind: Array, time: Array) -> Array:
        return kind * periods + np.minimum(time * periods // (horizon or 1), periods - 1)

    distinct = cell(steps.now)[np.unique(steps.row, return_index=True)[1]]
    cells, counts = np.unique(distinct, return_counts=True)
    common = cells[np.argsort(-counts, kind="stable")[: min(np.sum(counts > 1), _MOST_CELLS)]]

    def keys(points: Points) -> Array:
        own = cell(points)
        return key(np.where(np.isin(own, common), own, -1 - own % int(actions.n)), points.time)

    names = np.unique(keys(steps.now))

    def basis(points: Points) -> Matrix:
        column, found = find(names, keys(points))
        return sparse.csr_array((1.0 * found, (np.arange(len(column)), column)), (len(column), len(names)))

    return basis


def network_inputs(steps: Steps, rng: np.random.Generator) -> Callable[[Points], Array]:
    """Columns of about unit scale."""
    horizon = steps.objective.horizon

    def columns(points: Points) -> Array:
        time = points.time
        # The occupancy changes fastest just after the start, and values just before the end.
        clock = [] if horizon is None else [time, np.log1p(time), np.log1p(horizon - time)]
        encoded = steps.spec.encode(points.observation, points.action)
        return np.column_stack([encoded, *clock]).astype(np.float32)

    scaling = Scaling.of(columns(_typical(steps, _SAMPLE, rng)))
    return lambda points: np.clip(scaling(columns(points)), -_FARTHEST, _FARTHEST)


def _fourier(steps: Steps, rng: np.random.Generator) -> Basis:
    """Quadratics and random waves; the simplest of them also times functions of time."""
    sample = _typical(steps, _SAMPLE, rng)
    waves = FourierBasis.of(steps.spec.encode(sample.observation, sample.action), _size(steps), rng)
    table = clocks(steps.objective)

    def basis(points: Points) -> Array:
        values = waves(steps.spec.encode(points.observation, points.action))
        timed = values[:, None, : min(waves.quadratic, _MOST_TIMED_FEATURES)] * table[points.time, 1:, None]
        return np.column_stack([values, timed.reshape(len(values), timed[0].size)])

    return basis


def _nystrom(steps: Steps, rng: np.random.Generator) -> Basis:
    inputs = network_inputs(steps, rng)
    features = kernel_features(inputs(_typical(steps, _size(steps), rng)))
    return lambda points: features(inputs(points))


def kernel_features(landmarks: Array) -> Callable[[Array], Array]:
    """phi with phi(x) . phi(y) = 1 + exp(-|x - y|^2 / (2 width)), exactly so where x or y is a landmark.

    So a norm in the kernel's space is a plain norm of these features, and no n-by-n matrix is needed.
    """

    def gaussian(points: Array) -> Array:
        squares = np.sum(points**2, axis=1)[:, None] + np.sum(landmarks**2, axis=1) - 2 * points @ landmarks.T
        return np.exp(np.maximum(squares / np.float32(-2 * landmarks.shape[1]), -30))

    variances, axes = np.linalg.eigh(gaussian(landmarks).astype(np.float64))
    kept = variances > 1e-6 * variances[-1]
    turn = (axes[:, kept] / np.sqrt(variances[kept])).astype(np.float32)
    return lambda points: np.column_stack([np.ones(len(points), np.float32), gaussian(points) @ turn])


def _size(steps: Steps) -> int:
    return int(np.clip(steps.effective_rows // _ROWS_A_FEATURE, _FEWEST_FEATURES, _MOST_FEATURES))


def _typical(steps: Steps, n: int, rng: np.random.Generator) -> Points:
    return steps.now.take(rng.choice(len(steps.share), n, p=steps.share))
