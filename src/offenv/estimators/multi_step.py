"""How well the corrected simulator reproduces long stretches of controllers that it was not fitted on."""

from contextlib import suppress

import numpy as np

from offenv.core.arrays import Array
from offenv.core.errors import InputError
from offenv.core.seeds import stream
from offenv.core.transitions import Transitions
from offenv.estimators.problem import MultiStepError, Problem
from offenv.grounding.alternatives import Validator
from offenv.grounding.box.model import BoxModel
from offenv.rollouts.metrics import Metrics, StepBatch, observable
from offenv.rollouts.replay import Replay, replay

# The replay follows the log for the first number of steps, so that hidden state settles. It then runs in open
# loop for the second. Much longer, and a robot that balances would fall under any model.
_SYNCED, _FREE = 5, 20
_LASTING = 0.8  # the share of stretches that must last as many steps as are scored
_DRAWS = 4  # of each prediction, to tell a random simulator's scatter from its error
_FEWEST_ROWS, _MOST_ROWS, _LONGEST = 1000, 10_000, 400
_FEWEST_STRETCHES = 8


def multi_step_error(problem: Problem, validator: Validator) -> MultiStepError | None:
    """Replay the logged actions in open loop, in the simulator and in the members that have not seen them.

    The result is None for a Discrete observation, or if too few stretches can be replayed.
    """
    if not isinstance(validator.model, BoxModel):
        return None
    base, budget, spec, rng = problem.sim, problem.budget, problem.sim.spec, stream(problem.seed, "drift")
    affordable = budget.multi_step_error / _DRAWS / budget.step_cost(validator.model.wrap(base))
    episodes, longest = problem.logs.affordable(
        int(np.clip(affordable, _FEWEST_ROWS, _MOST_ROWS)), _LONGEST, rng
    )
    logs = problem.logs.beginnings(episodes, longest)
    length = int(min(_SYNCED + _FREE, np.median(logs.lengths), max(len(logs) // (2 * _FEWEST_STRETCHES), 1)))
    synced = length * _SYNCED // (_SYNCED + _FREE)
    exogenous = np.isin(np.arange(logs.observation.shape[1]), spec.exogenous)

    def observer(predicted: Array, logged: Array, variant: Array, time: int) -> Array:
        return logged if time % length <= synced else np.where(exogenous, logged, predicted)

    try:
        alone = replay(base, logs, np.stack([logs.action] * _DRAWS), rng, observer)
        corrected = validator.replay(base, logs, episodes, _DRAWS, rng, observer)
    except InputError:  # a simulator need not survive so long in open loop
        return None
    stretches = _stretches(logs, length, synced, corrected)
    if len(stretches) < _FEWEST_STRETCHES:
        return None
    ends = stretches[:, -1]
    real = logs.next_observation[ends]
    motion = np.sqrt(np.mean(spec.difference(real, logs.observation[stretches[:, 0]]) ** 2, axis=0))
    columns = np.flatnonzero((motion > 1e-7 * np.abs(real).max(axis=0)) & ~exogenous)
    if not len(columns):
        return None
    before, after = (
        spec.difference(real[None], _last_valid(run, stretches))[..., columns] for run in (alone, corrected)
    )
    missed = _missed_metrics(problem.metrics, logs, stretches, corrected)
    return MultiStepError(
        stretches.shape[1],
        columns,
        motion[columns],
        _error_of_the_mean(before),
        _error_of_the_mean(after),
        _beyond_its_noise(after),
        {name: _bias(each, logs.controller[ends]) for name, each in missed.items()},
    )


def _stretches(logs: Transitions, length: int, synced: int, run: Replay) -> Array:
    """Return the rows of the open-loop stretches, `(stretches, steps)`, cut to a length that most last."""
    firsts = np.flatnonzero(logs.time % length == synced)
    rows = np.minimum(firsts[:, None] + np.arange(length - synced), len(logs) - 1)
    logged = (logs.time[rows] == logs.time[firsts, None] + np.arange(length - synced)) & logs.next_known[rows]
    logged = np.logical_and.accumulate(logged, axis=1)
    running = (run.valid & ~(run.terminated & ~logs.terminated))[:, rows].all(axis=0)
    lasts = logged & np.logical_and.accumulate(running, axis=1)
    enough = (lasts.sum(axis=0) >= _LASTING * logged.sum(axis=0)) & (lasts.sum(axis=0) >= _FEWEST_STRETCHES)
    steps = max(int(np.logical_and.accumulate(enough).sum()), 1)
    return rows[lasts[:, steps - 1], :steps]


def _last_valid(run: Replay, stretches: Array) -> Array:
    """Return where each replay ends, or where it was when it could not carry on."""
    steps = np.maximum(np.logical_and.accumulate(run.valid[:, stretches], axis=-1).sum(axis=-1), 1)
    return run.observation[np.arange(len(steps))[:, None], stretches[:, 0] + steps - 1]


def _error_of_the_mean(miss: Array) -> Array:
    """Return the mean prediction's root mean squared error, from `(draws, stretches, columns)`."""
    return np.sqrt(np.mean(miss.mean(axis=0) ** 2, axis=0))


def _beyond_its_noise(miss: Array) -> Array:
    """Return the error that the simulator's own scatter clearly does not account for."""
    scatter = miss.var(axis=0, ddof=1) * (1 + 1 / len(miss))
    excess = miss.mean(axis=0) ** 2 - scatter
    sampling_error = 2 * excess.std(axis=0) / np.sqrt(len(excess))
    return np.sqrt(np.maximum(excess.mean(axis=0) - sampling_error, 0))


def _missed_metrics(metrics: Metrics, logs: Transitions, stretches: Array, run: Replay) -> dict[str, Array]:
    """Return the real mean of each metric's steps less the replayed one, `(draws, stretches)`."""
    rows, missed = stretches.ravel(), {}
    real = StepBatch(*(getattr(logs, name)[rows] for name in StepBatch._fields))
    replayed = [
        StepBatch(start[rows], real.action, reward[rows], reached[rows], ended[rows])
        for start, reward, reached, ended in zip(
            run.start, run.reward, run.observation, run.terminated, strict=True
        )
    ]
    for name, metric in observable(metrics).items():
        if metric.reduce != "ever":  # a share of steps says little about a share of episodes
            with suppress(InputError):  # nor need a metric be defined wherever a replay strays
                steps = metric.of_step(real) - np.array([metric.of_step(each) for each in replayed])
                missed[name] = steps.reshape(-1, *stretches.shape).mean(axis=-1)
    return missed


def _bias(missed: Array, controller: Array) -> float:
    """Return the root mean square, over controllers, of the mean miss in a step's reward or other metric.

    Logged actions answer the real noise, and a replay's own noise goes unanswered. That alone would shift a
    curved reward, so no more is counted than the replays' scatter leaves unexplained.
    """
    own = [missed.mean(axis=0)[controller == each] for each in np.unique(controller)]
    bias = np.sqrt(np.mean([each.mean() ** 2 for each in own]))
    return float(min(bias, _beyond_its_noise(missed)))
