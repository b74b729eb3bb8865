"""Newton's method for the saddle point of the DICE objective, in the last layers of w and Q.

Descent-ascent moves flow about one step of the process for each of its own, so with a discount near 1 it has
not arrived when it stops. With the features that it learnt held still, the rest is a small, smooth problem.
"""

from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from scipy import sparse

from offenv.core.arrays import Array
from offenv.estimators.flow.design import Design, apply, cross, plus_diagonal, solve, total
from offenv.estimators.flow.objective import Preset, entry_payoff, weight_of

_MOST_STEPS = 30
_TOLERANCE = 0.01  # on the root mean square of a step in w
_LONGEST_STEP = 1.0  # the same, in the output behind a w that is kept positive
_FIRMER = 30.0  # times the ridge, for that output: it would otherwise run to minus infinity where w is 0
_SOLVES = (2, 6)  # without and with that firmer ridge
_PIECE = 16_384


@dataclass(frozen=True, eq=False)
class Saddle:
    weights: Array  # w on the entries
    simulated_weights: Array
    start_value: float  # E Q(s_0, pi)
    converged: bool


def settle(preset: Preset, design: Design, outputs: tuple[Array, Array], readout: str) -> Saddle:
    """Begin from the networks' `outputs` for w and Q on the entries. A ridge pulls back toward them."""
    steps, width, logged = design.steps, len(design.inflow), readout == "logged"
    point = anchor = np.concatenate([*(total(steps.share * output, design.now) for output in outputs), [0.0]])
    ridge = design.ridge * np.repeat([-_FIRMER if preset.positive else -1.0, 1.0, 0.0], [width, width, 1])
    # The terms that do not depend on the entries: the simulator's rewards, if they are read, and the starts.
    rewards = preset.reward_weight * (not logged) * design.rewards("simulator")
    constant = np.concatenate([rewards, preset.start_weight * design.inflow, [0.0]])

    def weights(features: Any) -> Array:
        return np.asarray(weight_of(preset, apply(features, point[:width])), float)

    def newton_step() -> Array:
        gradient, hessian = _derivatives(preset, design, point, logged * steps.reward)
        return -solve(plus_diagonal(hessian, ridge), gradient + constant + ridge * (point - anchor))

    # Each time it has settled, solving again from there undoes more of the ridge's bias.
    solves, wanted = 0, _SOLVES[bool(preset.positive)]
    for _ in range(_MOST_STEPS):
        step, settled = newton_step(), True  # with no link the objective is quadratic
        if preset.positive:
            before = weights(design.now)
            point = point + step * min(1.0, _LONGEST_STEP / max(float(np.linalg.norm(step[:width])), 1e-12))
            settled = steps.share @ (weights(design.now) - before) ** 2 < _TOLERANCE**2
        else:
            point = point + step
        if settled:
            anchor, solves = point, solves + 1
        if solves == wanted:
            break
    start_value = float(steps.mass * design.inflow @ point[width:-1])
    return Saddle(weights(design.now), weights(design.simulated), start_value, converged=solves > 0)


def _derivatives(preset: Preset, design: Design, point: Array, reward: Array) -> tuple[Array, Any]:
    """The chain rule, from each entry's (w's output, Q, carry Q', lambda) to the coefficients behind them."""
    now, onward, steps = design.now, design.onward, design.steps
    alpha, zeta = np.split(point[:-1], 2)
    own = [apply(now, alpha), apply(now, zeta), apply(onward, zeta), np.full(len(reward), point[-1])]
    rows = np.column_stack([*own, reward, steps.carry]).astype(np.float32)
    # Pieces of one size, so that it compiles once.
    padded = np.resize(rows, (-(-len(rows) // _PIECE), _PIECE, rows.shape[1]))
    pieces = zip(*(_of_entries(preset, steps.mass, piece) for piece in padded), strict=True)
    slope, bend = (steps.share * np.concatenate(part)[: len(rows)].T for part in pieces)

    gradient = [total(slope[0], now), total(slope[1], now) + total(slope[2], onward), [slope[3].sum()]]
    mixed, tie = cross(bend[0, 1], now, now) + cross(bend[0, 2], now, onward), total(bend[0, 3], now)[:, None]
    blocks = [
        [cross(bend[0, 0], now, now), mixed, tie],
        [mixed.T, cross(bend[1, 1], now, now), None],
        [tie.T, None, np.array([[bend[3, 3].sum()]])],
    ]
    hessian = sparse.block_array([[b if b is None else sparse.csc_array(b) for b in row] for row in blocks])
    return np.concatenate(gradient), hessian if sparse.issparse(now) else hessian.toarray()


@jax.jit
def _of_entries(preset: Preset, mass: Any, rows: Any) -> tuple[Any, Any]:
    def of_entry(row: Any) -> tuple[Any, Any]:
        def payoff(own: Any) -> Any:
            return entry_payoff(preset, mass, *own, *row[4:])

        # The link's own curvature is left out, as in Gauss-Newton: it vanishes at the saddle.
        w, steepness = jax.value_and_grad(weight_of, 1)(preset, row[0])
        own, chain = row[:4].at[0].set(w), jnp.ones(4).at[0].set(steepness)
        return chain * jax.grad(payoff)(own), chain[:, None] * chain * jax.hessian(payoff)(own)

    return jax.vmap(of_entry)(rows)
