"""Learn a `DiscreteModel` from the logs' counts."""

from dataclasses import replace

import numpy as np

from offenv.core.arrays import Array
from offenv.core.budget import Budget
from offenv.core.protocols import BatchedSimulator
from offenv.core.transitions import Transitions
from offenv.grounding.alternatives import Alternatives, Validator
from offenv.grounding.corrected import OutOfFoldPredictions, require_outcomes
from offenv.grounding.discrete.cells import Cells, find
from offenv.grounding.discrete.model import DiscreteModel, EntrySampler
from offenv.grounding.discrete.moves import fit_moves
from offenv.grounding.discrete.rewards import blend_shift, fit_shifts, simulated_rewards
from offenv.grounding.discrete.table import measure
from offenv.learning.folds import Split
from offenv.learning.significance import significant, total_and_error

_DRAWS = 8
_DELAYS = (1, 2, 3)
_UNEXPLAINED = 0.02  # the probability of any step, under a cause that is not known
# A delay must gain this much log likelihood, and beat the next best delay by this many standard errors.
_LEAST_GAIN, _CLEAR = 8.0, 4.0


def fit_discrete(
    sim: BatchedSimulator, logs: Transitions, budget: Budget, rng: np.random.Generator
) -> tuple[DiscreteModel, OutOfFoldPredictions, Alternatives]:
    """Fit a delay, then the transition probabilities, then the rewards, each to what the last one leaves.

    Also return the model's cross-fitted predictions of the logs, for the doubly robust correction.
    """
    spec = sim.spec
    cells = Cells.of(spec, logs.action)
    simulated, in_context = measure(sim, logs, cells, budget, rng)
    cell = cells.cell(spec, logs.observation, logs.action)
    rows = require_outcomes(logs.next_known & np.isin(cell, cells.split(simulated.keys)[0]))
    split = Split.of(logs.episode[rows], logs.controller[rows], rng)
    outcome = cells.outcome(logs.next_observation[rows], logs.terminated[rows])
    logged, delay, late = cells.key(cell[rows], outcome), 0, 0.0
    if not in_context:  # a simulator with hidden state may have a delay of its own

        def chance_under(action: Array) -> tuple[Array, Array]:
            keys = cells.key(cells.cell(spec, logs.observation[rows], action), outcome)
            return keys, simulated.at(keys)

        earlier = [chance_under(logs.action[rows - np.minimum(logs.time[rows], steps)]) for steps in _DELAYS]
        first = cell[rows] // cells.actions * cells.actions
        slipped = sum(simulated.at(cells.key(first + kind, outcome)) for kind in range(cells.actions))
        prompt = chance_under(logs.action[rows])
        stayed = logs.next_observation[rows] == logs.observation[rows]
        others = [np.divide(slipped, cells.actions), 1.0 * stayed]
        logged, delay, late = _undo_delay(prompt, earlier, others, split, rng)

    moves = fit_moves(simulated, cells, logged, split)
    guesses = simulated_rewards(simulated, cells, moves)
    shifts = np.zeros((3, *moves.members.shape))
    if not sim.can_score:
        entry, reward = find(moves.keys, logged)[0], logs.reward[rows]
        blend = blend_shift(simulated, moves, guesses[:, 0], entry, reward)
        shifts = blend + fit_shifts(cells, moves.keys, guesses, entry, reward - blend[entry], split)
    model = DiscreteModel(
        cells,
        moves.keys,
        simulated.at(moves.keys),
        moves.members if moves.used or moves.counted else None,
        guesses[:, 0],
        shifts[0] if shifts[0].any() else None,
        delay,
        late,
    )

    own_member, sampler = split.held_out_by, EntrySampler(cells, moves.keys, moves.cross_fitted)
    entries = np.array([sampler.draw(own_member, cells.split(logged)[0], rng) for _ in range(_DRAWS)])
    reached, terminated = cells.meaning(cells.split(moves.keys[entries])[1])
    rival = replace(model, real=moves.unshrunk, reward_shift=shifts[2] if shifts[2].any() else None)
    validator = replace(
        model,
        real=None if model.real is None else moves.cross_fitted,
        reward_shift=None if model.reward_shift is None else shifts[1],
    )
    physics = replace(model, real=None, reward_shift=None)
    alternatives = Alternatives((rival,), Validator.by_rows(validator, logs, rows, own_member), physics)
    if sim.can_score:
        return model, OutOfFoldPredictions(rows, reached), alternatives
    reward = guesses[entries, 0] + shifts[1, own_member, entries]
    return model, OutOfFoldPredictions(rows, reached, reward, 1.0 * terminated), alternatives


def _undo_delay(
    prompt: tuple[Array, Array],
    delayed: list[tuple[Array, Array]],
    others: list[Array],
    split: Split,
    rng: np.random.Generator,
) -> tuple[Array, int, float]:
    """Return each step's key under the action that was probably applied, the delay, and its probability.

    `prompt` and `delayed` pair each step's key with its probability in the simulator. `others` are its
    probabilities under a random action and under one that fails, which can both pass for an earlier action.
    """
    ranked = sorted(range(len(delayed)), key=lambda index: -delayed[index][1].sum())
    (keys, now), (late_keys, before), runner_up = prompt, delayed[ranked[0]], delayed[ranked[1]][1]
    causes = np.array([now, *others, np.full(len(now), _UNEXPLAINED), before])
    shares, without = _mixture(causes), _mixture(causes[:-1])
    gain = np.log(shares @ causes) - np.log(without @ causes[:-1])
    # Other effects can pass for a delay as well, but for one as easily as for another.
    if gain.sum() < _LEAST_GAIN or not significant(
        *total_and_error(split.totals(before - runner_up)), _CLEAR
    ):
        return keys, 0, 0.0
    late = float(shares[-1] / (shares[0] + shares[-1]))
    was_late = rng.random(len(now)) * (1e-9 + now + late * (before - now)) < late * (1e-9 + before)
    return np.where(was_late, late_keys, keys), _DELAYS[ranked[0]], late


def _mixture(causes: Array) -> Array:
    """Fit a mixture's weights to its components' probabilities, `(causes, steps)`, by the EM algorithm."""
    shares = np.full(len(causes), 1 / len(causes))
    for _ in range(100):
        shares *= causes @ (1 / (shares @ causes)) / causes.shape[1]
    return shares
