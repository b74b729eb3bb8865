"""Newton's method for the saddle point of the DICE objective, in the last layers of w and Q.

Descent-ascent moves flow one step of the process for each of its own, so with a discount near 1 it has not
arrived when it stops. With the features that it learnt held still, the rest is a small, smooth problem.
"""

from dataclasses import dataclass
from typing import Any

import jax
import numpy as np
from scipy import sparse

from offenv.core.arrays import Array
from offenv.estimators.flow.design import Design, apply, cross, plus_diagonal, solve, total
from offenv.estimators.flow.objective import Preset, entry_payoff, weight_of

_MOST_STEPS = 25
_TOLERANCE = 5e-3  # on the root mean square of a step in w, and of one in Q relative to its size
_LONGEST_STEP = 2.0  # in the output behind a w that is kept positive
_PIECE = 16_384


@dataclass(frozen=True, eq=False)
class Saddle:
    weights: Array  # w on the entries
    simulated_weights: Array
    start_value: float  # E Q(s_0, pi)
    converged: bool


def settle(preset: Preset, of_w: Design, of_q: Design, outputs: tuple[Array, Array], readout: str) -> Saddle:
    """Begin from the networks' `outputs` for w and Q on the entries, and stay near where the data are mute."""
    steps, share = of_w.steps, of_w.steps.share
    alpha, zeta = total(share * outputs[0], of_w.now), total(share * outputs[1], of_q.now)
    anchor = np.concatenate([alpha, zeta, [0.0]])
    ridge = of_w.ridge * np.repeat([-1.0, 1.0, 0.0], [len(alpha), len(zeta), 1])
    # Read from the simulator, the reward's term does not depend on the entries.
    logged = readout == "logged"
    outside = [
        preset.reward_weight * (not logged) * of_w.rewards("simulator"),
        preset.start_weight * of_q.inflow,
        [0.0],
    ]

    point, converged = anchor.copy(), False
    for turn in range(_MOST_STEPS):
        alpha, zeta, multiplier = np.split(point, [len(alpha), -1])
        locals_ = [
            apply(of_w.now, alpha),
            apply(of_q.now, zeta),
            apply(of_q.onward, zeta),
            np.full(len(share), multiplier[0]),
        ]
        slope, bend = _derivatives(
            preset, steps.mass, np.column_stack([*locals_, logged * steps.reward, steps.carry])
        )
        gradient, hessian = _assemble(of_w, of_q, share * slope.T, share * bend.transpose(1, 2, 0))
        step = -solve(
            plus_diagonal(hessian, ridge), gradient + np.concatenate(outside) + ridge * (point - anchor)
        )
        moved = np.linalg.norm(step[: len(alpha)])
        point += step * min(1.0, _LONGEST_STEP / max(moved, 1e-12)) if preset.positive else step
        change = np.asarray(
            weight_of(preset, apply(of_w.now, point[: len(alpha)])) - weight_of(preset, locals_[0])
        )
        if turn == 0 and not preset.positive:
            anchor = point.copy()  # solving once more undoes most of the ridge's bias
        elif not preset.positive or np.sqrt(share @ change**2) < _TOLERANCE:
            converged = True
            break
    alpha, zeta, _ = np.split(point, [len(alpha), -1])
    weights, simulated = (
        np.asarray(weight_of(preset, apply(m, alpha)), float) for m in (of_w.now, of_w.simulated)
    )
    return Saddle(weights, simulated, float(steps.mass * of_q.inflow @ zeta), converged)


def _assemble(of_w: Design, of_q: Design, slope: Array, bend: Array) -> tuple[Array, Any]:
    """The chain rule, from each entry's (w's output, Q, carry Q', lambda) to the coefficients behind them."""
    w, q, onward = of_w.now, of_q.now, of_q.onward
    gradient = [total(slope[0], w), total(slope[1], q) + total(slope[2], onward), [slope[3].sum()]]
    mixed = cross(bend[0, 1], w, q) + cross(bend[0, 2], w, onward)
    tie = total(bend[0, 3], w)[:, None]
    blocks = [
        [cross(bend[0, 0], w, w), mixed, tie],
        [mixed.T, cross(bend[1, 1], q, q), None],
        [tie.T, None, np.array([[bend[3, 3].sum()]])],
    ]
    hessian = sparse.block_array([[b if b is None else sparse.csc_array(b) for b in row] for row in blocks])
    return np.concatenate(gradient), hessian if sparse.issparse(w) else hessian.toarray()


def _derivatives(preset: Preset, mass: float, rows: Array) -> tuple[Array, Array]:
    """In pieces of one size, so that it compiles once."""
    padded = np.resize(rows.astype(np.float32), (-(-len(rows) // _PIECE), _PIECE, rows.shape[1]))
    pieces = zip(*(_of_piece(preset, mass, piece) for piece in padded), strict=True)
    slope, bend = (np.concatenate(part)[: len(rows)].astype(np.float64) for part in pieces)
    return slope, bend


@jax.jit
def _of_piece(preset: Preset, mass: Any, rows: Any) -> tuple[Any, Any]:
    def of_entry(row: Any) -> tuple[Any, Any]:
        def payoff(own: Any) -> Any:
            return entry_payoff(preset, mass, *own, *row[4:])

        # The link's own curvature is left out, as in Gauss-Newton: it vanishes at the saddle.
        w, steepness = jax.value_and_grad(weight_of, 1)(preset, row[0])
        own, chain = row[:4].at[0].set(w), jax.numpy.ones(4).at[0].set(steepness)
        return chain * jax.grad(payoff)(own), chain[:, None] * chain * jax.hessian(payoff)(own)

    return jax.vmap(of_entry)(rows)
