"""Learn a `BoxModel` from the logs' twins."""

from dataclasses import replace

import numpy as np

from offenv.core.arrays import Array
from offenv.core.protocols import BatchedSimulator
from offenv.core.spec import clip_to
from offenv.core.transitions import Transitions
from offenv.grounding.box.ending import Ending, Endings, Limits, fit_ending
from offenv.grounding.box.features import Features, Inputs, fit_stiction, place
from offenv.grounding.box.model import BoxModel, action_kinds, reward_pairs
from offenv.grounding.box.noise import Noise, match_variance
from offenv.grounding.box.overdrive import own_share
from offenv.grounding.box.probing import ends_next, wander
from offenv.grounding.box.residual import Residual
from offenv.grounding.box.residual_fit import EXPLAINED, Rows, fit_residual
from offenv.grounding.box.survey import survey
from offenv.grounding.corrected import OutOfFoldPredictions
from offenv.learning.folds import Split
from offenv.learning.scaling import Scaling
from offenv.learning.sparse import least_squares
from offenv.learning.support import Support
from offenv.learning.whitening import autocorrelation, whiten, whitening_taps

_DRAWS = 4
_SETTLING = 10  # steps
_SLIGHT = 0.1  # the share of the unexplained variance below which a simulator's own noise can be ignored


def fit_box(
    sim: BatchedSimulator, logs: Transitions, rng: np.random.Generator, *, networks: bool = True
) -> tuple[BoxModel, OutOfFoldPredictions]:
    fit = _Fit(sim, logs, rng)
    dynamics, predicted = fit_residual(
        fit.inputs, fit.error, fit.rows, rng, "Learning the dynamics", networks
    )
    left = fit.error - predicted
    left[
        :, np.mean(left**2, axis=0) <= EXPLAINED * np.mean(fit.error**2, axis=0) + fit.survey.negligible**2
    ] = 0
    share, averaged = np.ones(left.shape[1]), 1
    if fit.own_variance.any():
        most = fit.survey.wiring.driving(sim, fit.survey.chart).max_batch
        share, averaged = match_variance(left, fit.own_variance, fit.repeats, fit.rows, most)
    elif (actuator := fit.survey.wiring.actuator).overdrives and not sim.unlimited:
        applied = actuator.applied_along(logs, sim.spec.action_space)
        share = np.sqrt(1 - own_share(sim, logs, fit.survey.chart, applied, fit.error, rng))
    # A filter's errors cancel over its memory, too faintly to be seen lag by lag.
    shortest = 4 / min(fit.survey.wiring.trust) if fit.survey.wiring.filters else 1.0
    noise = Noise.fit(left, share, fit.circumstances, action_kinds(sim.spec, fit.applied), fit.rows, shortest)
    model = BoxModel(
        fit.survey.chart,
        fit.survey.wiring,
        fit.features,
        Support.of(fit.rows.place, rng),
        dynamics,
        noise,
        averaged,
        None,
        None,
    )
    if not sim.can_score:
        model = replace(model, ending=fit.ending())
        reward, predicted_reward = fit.reward(model, networks)
        model = replace(model, reward=reward)
        return model, fit.held_out_twins(model, left, predicted_reward)
    return model, fit.held_out_twins(model, left, None)


class _Fit:
    """The logged steps that have twins, lined up with everything the parts of the model learn from."""

    def __init__(self, sim: BatchedSimulator, logs: Transitions, rng: np.random.Generator) -> None:
        self.survey = survey(sim, logs, rng)
        self._simulator, self._logs, self._rng = sim, logs, rng
        spec, chart, twins, kept = sim.spec, self.survey.chart, self.survey.twins, self.survey.rows
        self.repeats = len(twins.reward)
        self._twins, self._start = (
            twins.observation[:, kept],
            chart.move(spec, twins.start[0], chart.offset(spec, twins.start, twins.start[:1]).mean(axis=0))[
                kept
            ],
        )
        self._real = logs.next_observation[kept]

        self._offsets = self.survey.offsets(sim, logs)
        self.error = self._offsets.mean(axis=0)
        self.error[:, np.sqrt(np.mean(self.error**2, axis=0)) <= self.survey.negligible] = 0
        self.own_variance = self._offsets.var(axis=0) * self.repeats / max(self.repeats - 1, 1)
        self.own_variance[:, np.sqrt(self.own_variance.mean(axis=0)) <= self.survey.negligible] = 0

        applied = self.survey.wiring.actuator.applied_along(logs, spec.action_space)
        self.applied = applied[kept]
        begins = np.append(True, (np.diff(kept) > 1) | (logs.time[kept][1:] == 0))
        order = np.arange(len(kept))
        position = order - np.maximum.accumulate(np.where(begins, order, 0))
        split = Split.of(logs.episode[kept], logs.controller[kept], rng)
        self.rows = Rows(position, place(spec, self._start, self.applied), split)

        step = (
            chart.offset(spec, twins.observation, twins.start).mean(axis=0)
            * np.all(twins.valid, axis=0)[:, None]
        )

        def inputs_for(features: Features) -> tuple[Inputs, Array]:
            past, activity = features.recall_along(spec, logs, step)
            inputs = features.of_step(spec, self._start, self.applied, step[kept], past[kept])
            return inputs, np.hstack([inputs.present, activity[kept]])

        scale = Scaling.of(logs.observation).spread
        stiction = fit_stiction(self._twins[0], self.error, self.rows.place, scale)
        self.features = Features(
            scale,
            Scaling.of(step[kept]).spread,
            stiction,
            self.survey.wiring.actuator.overdrives,
            sees_twin=True,
        )
        self.inputs, self.circumstances = inputs_for(self.features)
        if self._noise_would_leak():
            self.features = replace(self.features, sees_twin=False)
            self.inputs, self.circumstances = inputs_for(self.features)

    def _noise_would_leak(self) -> bool:
        if not self.own_variance.any():
            return False
        joined = self.inputs.joined()
        features = np.column_stack([Scaling.of(joined)(joined), np.ones(len(joined))])
        left = self.error - features @ least_squares(features, self.error, ridge=1e-4)
        return bool((self.own_variance.mean(axis=0) > _SLIGHT * np.mean(left**2, axis=0)).any())

    def _hides_noise(self) -> bool:
        """Whether the simulator's randomness lives on in hidden state, as with a noisy sensor or a gust."""
        scatter = (self._offsets[0] - self._offsets[-1]).T[self.own_variance.any(axis=0)]
        lasting = any(abs(autocorrelation(column, self.rows.position, 1)[1]) > 0.2 for column in scatter)
        return lasting or (len(scatter) > 0 and self.survey.wiring.filters)

    def _settled(self, twin: Array, measured: Array) -> Array:
        return self.survey.chart.settle(
            self._simulator.spec, twin, measured, np.array(self.survey.wiring.trust)
        )

    def ending(self) -> Ending:
        logs, kept, flags = self._logs, self.survey.rows, self.survey.twins.terminated[:, self.survey.rows]
        wandered, ended = wander(self._simulator, logs, self._rng)
        simulated = Limits.fit(np.concatenate([wandered, self._twins[0]]), np.append(ended, flags[0]), 0.005)
        reached, terminated = self._settled(self._twins[0], self._real), logs.terminated[kept]
        imminent = np.zeros(len(kept), bool)
        imminent[terminated] = ends_next(
            self._simulator,
            reached[terminated],
            clip_to(self._simulator.spec.action_space, self.applied[terminated]),
            self._rng,
        )
        ends = logs.terminated[logs.first_rows + logs.lengths - 1]
        steps_left = (np.where(ends, logs.lengths, np.inf)[logs.episode] - 1 - logs.time)[kept]
        where = place(self._simulator.spec, reached, self.applied)
        evidence = Endings(reached, terminated, where, self._twins, flags, imminent, steps_left)
        return fit_ending(evidence, simulated, self.rows.split, self._rng)

    def reward(self, model: BoxModel, networks: bool) -> tuple[Residual | None, Array]:
        """The reward's residual, and the reward that it predicts for each logged step."""
        logs, kept, twins = self._logs, self.survey.rows, self.survey.twins
        simulated = twins.reward[:, kept].mean(axis=0)
        error = logs.reward[kept] - simulated
        if np.sqrt(np.mean(error**2)) <= 1e-5 * np.sqrt(np.mean(simulated**2)):
            return None, simulated
        changes = self._reward_changes(model)
        # A reward with noise of its own would leak it, like a random step.
        scatter = np.mean(twins.reward[:, kept].var(axis=0))
        steady = scatter <= _SLIGHT * np.mean(error**2)
        inputs = model.features.of_reward(
            self.inputs, self._start, logs.action[kept], simulated * steady, changes
        )
        if self._hides_noise() and np.mean(error**2) < 3 * scatter:
            # The twins' true states scatter about the real one, and that alone shifts a curved reward.
            # So only how the reward follows a corrected observation can be learnt, and not its level.
            if not changes.any():
                return None, logs.reward[kept]
            inputs = Inputs(*map(np.zeros_like, (inputs.present, inputs.past, inputs.shapes)))
            inputs.shapes[:, -changes.shape[1] :] = changes - changes.mean(axis=0)
            simulated, error = simulated + error.mean(), error - error.mean()
        used, rows = np.ones(len(kept), bool), self.rows
        if model.wiring.filters:
            # A filter's own error is large at first, and the later measurements foretell how it changes.
            # Neither is there in a rollout, so those steps, the past and whitening are all kept out.
            used = logs.time[kept] >= min(_SETTLING, np.median(logs.time[kept]))
            inputs = Inputs(inputs.present[used], 0 * inputs.past[used], inputs.shapes[used])
            split = replace(rows.split, unit=rows.split.unit[used])
            rows = Rows(0 * rows.position[used], rows.place[used], split)
        residual, predicted = fit_residual(
            inputs, error[used, None], rows, self._rng, "Learning the reward", networks
        )
        reward = logs.reward[kept]
        reward[used] = simulated[used] + predicted[:, 0]
        return residual, reward

    def _reward_changes(self, model: BoxModel) -> Array:
        logs, kept = self._logs, self.survey.rows
        changes = []
        for twin, flags in zip(self._twins, self.survey.twins.terminated[:, kept], strict=True):
            settled = self._settled(twin, self._real)
            pairs = reward_pairs(model.wiring, logs.observation[kept], self._start, self._real, settled, twin)
            changes.append(model.features.reward_changes(pairs, 1.0 * logs.terminated[kept] - flags))
        # Where nothing is corrected they differ by luck alone, and would be zero in every rollout.
        return np.mean(changes, axis=0) * (model.moves or (model.ending is not None and model.ending.changed))

    def held_out_twins(self, model: BoxModel, left: Array, reward: Array | None) -> OutOfFoldPredictions:
        """Each twin is the real step with its surprise swapped for one drawn from the model.

        The part of the error that earlier errors foretold stays in: the model's noise would carry it too.
        """
        kept, spec = self.survey.rows, self._simulator.spec
        centred = left - left.mean(axis=0)
        taps = [whitening_taps(column, self.rows.position, 8) for column in centred.T]
        surprise = np.column_stack([whiten(*pair) for pair in zip(taps, centred.T, strict=True)])
        fresh = np.sqrt(surprise.var(axis=0) / np.maximum(centred.var(axis=0), 1e-300))
        draws, members = [], self.rows.split.member_fold[self.rows.split.unit]
        for draw in range(_DRAWS if left.any() else 1):
            repeat = draw % self.repeats
            own = (self.error - self._offsets[repeat]) * self.own_variance.any(axis=0)
            # Twins scatter less about their own mean than about the true one.
            noise = own * np.sqrt(self.repeats / max(self.repeats - 1, 1) / model.averaged)
            if model.noise is not None:
                size = model.noise.spread(self.circumstances)
                noise += model.noise.scaled(self._rng.integers(len(kept), size=len(kept)), size)
            measured = model.chart.move(spec, self._real, fresh * noise - surprise - left.mean(axis=0))
            if model.ending is None or reward is None:
                draws.append((measured,))
                continue
            twin, flags = self._twins[repeat], self.survey.twins.terminated[repeat, kept]
            settled = self._settled(twin, measured)
            chance = model.ending.chance(settled, twin, flags, place(spec, settled, self.applied), members)
            draws.append((measured, reward, chance))
        reached, *outcomes = (np.array(column, float) for column in zip(*draws, strict=True))
        cause_found = model.moves or bool(model.wiring.actuator.describe())
        return OutOfFoldPredictions(kept, reached, *outcomes, members=members, cause_found=cause_found)
