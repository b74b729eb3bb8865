"""A greedy search for the simplest hypothesis that explains the logs."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import chain, islice, zip_longest

import numpy as np
from gymnasium.spaces import Box

from offenv.checks.set_up import action_ranges, fits
from offenv.checks.set_up.conventions import Conventions
from offenv.checks.set_up.hypothesis import Hypothesis
from offenv.checks.set_up.layout import SURVEY_STEPS, survey
from offenv.checks.set_up.motors import Allowed, allowing_for_motors
from offenv.checks.set_up.proof import PROMISE, standard_for
from offenv.checks.set_up.replays import EXPLAINED, LENGTH, Replays, loss
from offenv.core.arrays import Array
from offenv.core.budget import Budget
from offenv.core.seeds import stream
from offenv.core.transitions import Transitions
from offenv.logs.column_conversion import ColumnConversion

STRETCHES, _SCREENING_STRETCHES = 16, 3
_OPEN_LOOP_EPISODES, _OPEN_LOOP_STEPS = 8, 25
_SURVEYED = 4, 48  # copies, at least and at most
_SCREENED = 20, 400  # hypotheses in a round, likewise
_MOST_LISTED = 4000  # to find those among, since hundreds of columns make very many pairs
_SCREENING_SHARE = 0.4  # of a round's budget; the fits and the finalists take about as much
_AT_REST, _REDRAWS = 0.5, 10  # the share of the logs' usual motion, and how often to look for more
_FINALISTS = 6
_MOST_PROOF = 4  # times as many stretches to test the result on, if the simulator is cheap
_DRAWS = 8  # of a random simulator. With one, a hypothesis could gain by making its noise look small
_SAFE_REACH = 10.0  # times the largest of the simulator's own observations under gentle actions
# Where losses are about equal, these decide: per number in the map, per e-fold of a motor's gain, and for
# logs that start ten times further out than the simulator, or further in.
_PER_NUMBER, _PER_GAIN, _PER_MISFIT = 0.25, 0.5, 0.5
_PROGRESS = 0.2  # less is not worth a step, unless the step is to a simpler map


class Search:
    """Each step screens many hypotheses on a few stretches of the logs, and compares the best on more."""

    def __init__(self, replays: Replays, logs: Transitions, seed: int, budget: Budget) -> None:
        """`replays` are of `STRETCHES` stretches of the logs."""
        self._sim, self._logs, self._seed = replays.sim, logs, seed
        self._rng, step_cost = stream(seed, "set-up search"), budget.step_cost(self._sim)
        copies = np.clip(budget.random_actions / step_cost / SURVEY_STEPS, *_SURVEYED)
        self.layout = survey(self._sim, logs, int(copies), self._rng)
        self._continuous = isinstance(self._sim.spec.observation_space, Box)
        episodes = np.sort(self._rng.permutation(logs.episodes)[:_OPEN_LOOP_EPISODES])
        self._beginnings = logs.beginnings(episodes, _OPEN_LOOP_STEPS)
        self._screening = self._replays(self._few_stretches(replays.logs), 1)
        self._draws = _DRAWS if self._is_random() else 1
        self._allowed: dict[Hypothesis, Allowed] = {}

        affordable = _SCREENING_SHARE * budget.setup_check / step_cost / len(self._screening.logs)
        self._screened = int(np.clip(affordable, *_SCREENED))
        self._finalists = int(np.clip(affordable / _SCREENED[0], 1, _FINALISTS))
        spare = affordable / _SCREENED[1]  # how many times over a cheap simulator could do the work
        self._fresh_stretches = int(STRETCHES * np.clip(spare / self._draws, 1, _MOST_PROOF))
        draws = int(np.clip(spare, 1, self._draws))
        self.replays = self._replays(replays.logs, draws) if self.layout.servos or draws > 1 else replays
        self._fitting = self.replays if self._finalists == _FINALISTS else self._screening

    def fresh_replays(self) -> Replays:
        """Return replays of other stretches than those that chose the hypothesis, if the logs are long."""
        return self._replays(self._logs.stretches(self._fresh_stretches, LENGTH, self._rng), self._draws)

    def errors(self, hypothesis: Hypothesis) -> Array:
        """Return each column's error, allowing for motors of another strength."""
        return self._with_motors(hypothesis).errors

    def with_best_delay(self, current: Hypothesis) -> Hypothesis:
        """Choose a real delay, which is no mistake but would blur every comparison."""
        delayed = (replace(current, delay=delay) for delay in fits.delays(self._sim.spec) if delay >= 0)
        return min(delayed, key=lambda each: loss(self._fitting.errors(each)))

    def step(self, current: Hypothesis) -> Hypothesis:
        """Return the best hypothesis near the current one, which may be itself."""
        steps = self.replays.steps(current)
        near = filter(self._is_safe, islice(_distinct(self._near(current), current), _MOST_LISTED))
        # Observations that break the simulator would break every batch that they are in.
        if not (steps.judged.any() and self._screening.steps(current).judged.any()):
            near = (each for each in near if self._excess(each) <= self._excess(current) / 2)
        near = islice(near, self._screened)
        finalists = [current, *self._ranked(current, near)[: self._finalists], *current.without_each_part()]
        finalists += fits.snapped(current)
        early = replace(current, delay=-1.0)
        if loss(self._fitting.errors(early)) < loss(self._fitting.errors(current)):
            finalists.append(early)
        # With discrete actions, only a position that outruns its velocity tells a period from a motor.
        witness = self.layout.rates or isinstance(self._sim.spec.action_space, Box)
        if self._continuous and witness and np.sum(steps.real.any(axis=0)) > 1:
            for each in fits.of_period(steps, current):
                if standard_for(each, current).met(self.replays.errors(each), steps.errors()):
                    finalists.append(each)
        best, *others = sorted(finalists, key=self._cost)
        for other in (each for each in others if self._cost(each) < self._cost(current)):
            if (both := best.joined(other, current)) and self._cost(both) < self._cost(best):
                best = both
        if self._cost(best) > self._cost(current) - _PROGRESS and best.complexity >= current.complexity:
            return current
        return min(best, self.with_best_delay(best), key=self._cost)

    def usual_actions(self, current: Hypothesis) -> list[Hypothesis]:
        """Return the most promising of the usual ways to normalise actions, the best first."""
        plain = replace(
            current, action=ColumnConversion.of(current.action.order, np.sign(current.action.scale))
        )
        usual = islice(_distinct(self._action_ranges(current), plain), self._screened // 4)
        best, otherwise = self._ranked(plain, usual)[: self._finalists], self._fitting.errors(plain)
        promising = (each for each in best if PROMISE.met(self._fitting.errors(each), otherwise))
        return sorted(promising, key=self._cost)

    def _action_ranges(self, current: Hypothesis) -> Iterator[Hypothesis]:
        yield from action_ranges.stretched(self._sim.spec.action_space, self._logs.command, current)
        yield from action_ranges.from_home(self.layout, current)

    def _ranked(self, current: Hypothesis, hypotheses: Iterable[Hypothesis]) -> list[Hypothesis]:
        """Return those that screen better than the current one, the best first."""
        if not (tried := list(hypotheses)):
            return []
        steps = [self._screening.steps(current), *self._screening.together(tried)]
        screened = zip([current, *tried], steps, strict=True)
        own, *costs = (loss(steps.errors()) + self._prior(each) for each, steps in screened)
        return [tried[at] for at in np.argsort(costs, kind="stable") if costs[at] < own]

    def _near(self, current: Hypothesis) -> Iterator[Hypothesis]:
        """Take a hypothesis from each fit and each family of conventions in turn."""
        errors = self.errors(current)
        conventions = Conventions(self._sim.spec, self.layout, self._beginnings, current)
        suspects = [int(at) for at in np.argsort(-errors) if errors[at] > EXPLAINED and self._continuous]
        simulated, families = None, [fits.of_actions(self._fitting, self.layout, current)]
        if self._continuous:
            simulated = fits.open_loop(self._sim, self._beginnings, current, self._rng)
            families.append(fits.of_pairs(self.replays, self.layout, current))
            families.append(fits.of_scales(self.replays.steps(current), self.layout, current, suspects))
        if simulated is not None:
            families.append(fits.of_order(self._beginnings, simulated, self.layout, current))
        families += [
            conventions.units(simulated),
            conventions.other_units(),
            conventions.joint_orders(),
            conventions.blocks(),
            conventions.frames(),
            self._action_ranges(current),
            conventions.zeros(),
            conventions.signs(suspects),
            conventions.axes(),
            conventions.swaps(suspects),
            conventions.column_swaps(suspects),
            conventions.column_units(suspects),
        ]
        if current.delay:  # a wrong delay can beat the right one while the actions have the wrong sign
            families.append(replace(each, delay=0.0) for each in conventions.signs([]))
        distinct = (_distinct(family, current) for family in families)
        return filter(None, chain.from_iterable(zip_longest(*distinct)))

    def _few_stretches(self, many: Transitions) -> Transitions:
        """Draw stretches to screen on. Draw again if they are at rest, where no hypothesis shows."""

        def motion(logs: Transitions) -> Array:
            return np.abs(logs.next_observation - logs.observation).mean(axis=0) + 1e-12

        drawn = (self._logs.stretches(_SCREENING_STRETCHES, LENGTH, self._rng) for _ in range(_REDRAWS))
        return next((few for few in drawn if np.median(motion(few) / motion(many)) > _AT_REST), many)

    def _replays(self, stretches: Transitions, draws: int) -> Replays:
        servos = self.layout.joints if self.layout.servos else {}
        return Replays(self._sim, stretches, self._seed, servos, draws)

    def _is_random(self) -> bool:
        once, again = self._screening.together([Hypothesis.no_mistake(self._logs)] * 2)
        return bool(
            np.any(once.predicting(once.real + again.predicted - once.predicted).errors() > EXPLAINED)
        )

    def _with_motors(self, hypothesis: Hypothesis) -> Allowed:
        if hypothesis not in self._allowed:
            self._allowed[hypothesis] = allowing_for_motors(self.replays, self.layout, hypothesis)
        return self._allowed[hypothesis]

    def _cost(self, hypothesis: Hypothesis) -> float:
        allowed = self._with_motors(hypothesis)
        return loss(allowed.errors) + _PER_GAIN * abs(math.log(allowed.gain)) + self._prior(hypothesis)

    def _prior(self, hypothesis: Hypothesis) -> float:
        simulated = np.hypot(self.layout.start, self.layout.start_spread)
        if not (telling := simulated > 0.1 * self.layout.size).any():  # a start at zero has no unit
            return _PER_NUMBER * hypothesis.complexity
        starts = hypothesis.observations(self._beginnings.observation[self._beginnings.first_rows])
        ratios = np.sqrt(np.mean(starts**2, axis=0))[telling] / simulated[telling]
        misfit = np.minimum(np.abs(np.log10(ratios + 1e-12)), 1).mean()
        return _PER_NUMBER * hypothesis.complexity + _PER_MISFIT * float(misfit)

    def _is_safe(self, hypothesis: Hypothesis) -> bool:
        """Return whether it keeps the simulator near states that it or the logs have already been in."""
        logged, conversion = self.replays.logs.observation, hypothesis.observation
        own, before = (np.abs(each).max(axis=0) for each in (conversion(logged), logged))
        known = np.maximum(before, np.take(before, conversion.order))
        return bool(np.all(own <= np.maximum(known, _SAFE_REACH * self.layout.reach)))

    def _excess(self, hypothesis: Hypothesis) -> int:
        """Count the columns that go far beyond the simulator's own."""
        reach = np.abs(hypothesis.observation(self.replays.logs.observation)).max(axis=0)
        return int(np.sum(reach > _SAFE_REACH * self.layout.reach))


def _distinct(hypotheses: Iterable[Hypothesis], current: Hypothesis) -> Iterator[Hypothesis]:
    seen = {current}
    for hypothesis in hypotheses:
        if hypothesis not in seen:
            seen.add(hypothesis)
            yield hypothesis
