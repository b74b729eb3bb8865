"""Multi-step validation: a stage that predicts one step better may still drift over many."""

import copy
from collections.abc import Sequence
from itertools import combinations
from typing import NamedTuple

import numpy as np

from offenv.core.arrays import Array
from offenv.grounding.alternatives import Validator
from offenv.grounding.box.data import FitData
from offenv.grounding.box.model import BoxModel
from offenv.grounding.box.stage import Stage
from offenv.learning.folds import independent_groups
from offenv.learning.significance import clearly_better
from offenv.learning.support import Support
from offenv.rollouts.replay import Replay

# The replay follows the log for the first number of steps, runs in open loop for the second, and repeats.
# Much longer, and a robot that balances would fall under any model.
_SYNCED, _FREE = 10, 20
_MOST_ROWS, _FEWEST_ROWS, _LONGEST = 6000, 600, 300
_FEWEST_GROUPS = 12
_DRAWS = 3  # of each replay, for a stage that adds noise


class Choice(NamedTuple):
    """Positions among a stage's versions, which run from whole to weakest."""

    kept: int | None  # None drops the stage
    rival: int | None  # the fullest that goes further, and is not clearly worse


def best_over_many_steps(
    data: FitData, versions: Sequence[Stage], members: Array, *, random: bool = False
) -> Choice:
    """Choose which version of a stage to keep.

    A version is refused if its replays or their rewards are clearly worse than those without the stage. After
    fitted parameters, which carry over to new policies better, it must also be clearly the better.
    `members` has, for each predicted step, a member of the versions that was fitted without that step.
    """
    replays = _Replays(data, members, _DRAWS if random else 1)
    if not replays.scored.any():
        return Choice(0, None)
    without, *others = replays.losses([(), *((each,) for each in versions)])
    harmless = [at for at, losses in enumerate(others) if not _worse(losses, without)]
    if "parameters" not in data.changes:
        return Choice(next(iter(harmless), None), None)
    helpful = [at for at in harmless if clearly_better(others[at][0], without[0])]
    kept = min(helpful, key=lambda at: others[at].sum(), default=None)
    rivals = harmless if kept is None else [at for at in range(kept) if not _worse(others[at], others[kept])]
    return Choice(kept, next(iter(rivals), None))


def helps_over_many_steps(data: FitData, stage: Stage) -> bool:
    """Test a stage that changes the action. Its few numbers need no holding out."""
    # `data.steps` is computed once, under the actions that the stages so far apply.
    trial = copy.copy(data)
    return best_over_many_steps(trial, [stage], np.zeros(len(trial.steps.kept), int)).kept is not None


def harmless_over_many_steps(data: FitData, stage: Stage) -> bool:
    """Return whether replays with one more stage are not clearly worse than without."""
    replays = _Replays(data, data.steps.rows.split.held_out_by, 1)
    return not (replays.scored.any() and _worse(*replays.losses([(stage,), ()])))


def _worse(losses: Array, others: Array) -> bool:
    return any(map(clearly_better, others, losses))


class _Replays:
    """A sample of the logs, replayed in order so that hidden state and a correction's memory run on."""

    def __init__(self, data: FitData, members: Array, draws: int) -> None:
        # A copy of the generator, so that a stage which passes is the same as if it had not been tested.
        self._data, self._draws, rng = data, draws, copy.deepcopy(data.rng)
        rows = np.clip(data.budget.validation / data.budget.step_cost(data.base), _FEWEST_ROWS, _MOST_ROWS)
        self._episodes, longest = data.logs.affordable(int(rows), _LONGEST, rng)
        self._logs = logs = data.logs.beginnings(self._episodes, longest)
        self._synced = min(_SYNCED, int(np.median(logs.lengths)) // 3)
        self._phase = logs.time % (self._synced + _FREE)
        self.scored = (self._phase > self._synced) & logs.next_known
        self._members = members
        self._support, self._seed = Support.of(data.steps.rows.state_action, rng), rng.integers(2**63)

    def losses(self, candidates: Sequence[tuple[Stage, ...]]) -> Array:
        """Return `(candidates, kinds, groups)`: errors of the observation, and of the reward if it is known.

        Each is a continuous ranked probability score. Every column and step ahead weighs the same.
        """
        data, logs = self._data, self._logs
        runs = [self._replay(each) for each in candidates]
        rows = np.flatnonzero(self.scored & np.all([run.valid for run in runs], axis=(0, 1)))
        if not len(rows):
            return np.zeros((len(runs), 1, 0))
        real = logs.next_observation[None, rows]
        errors = np.stack(
            [_crps(data.manifold.minus(data.spec, real, run.observation[:, rows])) for run in runs]
        )
        for phase in np.unique(self._phase[rows]):
            alike = self._phase[rows] == phase
            errors[:, alike] /= errors[:, alike].mean(axis=(0, 1)) + 10 * data.rounding
        _, firsts, stretch = np.unique(
            np.cumsum(self._phase == 0)[rows], return_index=True, return_inverse=True
        )
        by_stretch = [[np.bincount(stretch, each.mean(axis=1))] for each in errors]
        # Without `score` the simulator's reward may be another than the logs', until a later stage mends it.
        if data.base.can_score:
            totals = [np.add.reduceat((run.reward - logs.reward)[:, rows], firsts, axis=1) for run in runs]
            missed = np.stack([_crps(each) for each in totals])
            missed *= len(rows) / (missed.sum(axis=1).mean() + 1e-6 * np.abs(logs.reward).sum() + 1e-300)
            by_stretch = [[*own, reward] for own, reward in zip(by_stretch, missed, strict=True)]
        episode = np.unique(logs.episode[rows[firsts]], return_inverse=True)[1]
        group = np.unique(independent_groups(episode, _FEWEST_GROUPS), return_inverse=True)[1]
        return np.array([[np.bincount(group, kind) for kind in own] for own in by_stretch])

    def _replay(self, added: tuple[Stage, ...]) -> Replay:
        data, rng = self._data, np.random.default_rng(self._seed)
        stages = (*(each for each in data.stages if "parameters" not in each.changes), *added)
        model = BoxModel(data.manifold, data.steps.features, self._support, stages)
        exogenous = np.isin(np.arange(len(data.observer_gain)), data.spec.exogenous)

        def observer(predicted: Array, logged: Array, variant: Array, time: int) -> Array:
            phase = time % (self._synced + _FREE)
            if phase > self._synced:
                return np.where(exogenous, logged, predicted)
            gain = np.maximum(data.observer_gain, 1 / (phase + 1))
            return data.manifold.update(data.spec, predicted, logged, gain)

        validator = Validator.by_rows(model, data.logs, data.steps.kept, self._members)
        return validator.replay(data.base, self._logs, self._episodes, self._draws, rng, observer)


def _crps(errors: Array) -> Array:
    """Return the fair CRPS (Ferro, 2014) from the errors of draws, on the first axis.

    For one draw it is the absolute error. Noise of the right size lowers it, and too much raises it.
    """
    pairs = list(combinations(errors, 2))
    spread = sum(np.abs(first - second) for first, second in pairs) / max(len(pairs), 1)
    return np.abs(errors).mean(axis=0) - spread / 2
