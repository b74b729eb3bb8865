"""Run the checks for faults in turn, each on the logs that the earlier ones leave."""

from dataclasses import replace

import numpy as np

from offenv.checks.faults import discrete, findings, spikes
from offenv.checks.faults.copies import find_copies
from offenv.checks.faults.frozen import frozen_steps
from offenv.checks.faults.garbled import garbled_columns
from offenv.checks.faults.resets import reset_steps
from offenv.checks.faults.rewards import spiked_rewards
from offenv.checks.faults.series import bridged, covered, reading_of, readings, runs, shifted
from offenv.checks.faults.subject import Subject
from offenv.checks.faults.systems import find_change
from offenv.checks.faults.wild import BRIEF
from offenv.core.arrays import Array
from offenv.core.diagnostics import Diagnostic
from offenv.core.protocols import BatchedSimulator
from offenv.core.spec import EnvSpec
from offenv.core.transitions import Transitions

_MUCH = 0.3  # of the logged steps, copies and auto-resets aside
_FEWEST_STEPS = 30  # that show what is usual


def clean(
    logs: Transitions, spec: EnvSpec, sim: BatchedSimulator | None = None
) -> tuple[Transitions, list[Diagnostic]]:
    """Return the logs without their faults, and what was found. Clean logs come back as the same object."""
    if len(logs) < _FEWEST_STEPS:
        return logs, []
    cleaning = _Cleaning(Subject(logs, spec, sim))
    with np.errstate(over="ignore", invalid="ignore"):  # the square of a spike may overflow
        cleaning.run()
    return cleaning.subject.logs, cleaning.found


class _Cleaning:
    def __init__(self, subject: Subject) -> None:
        self.subject, self.found = subject, list[Diagnostic]()
        self._spikes: list[findings.Place] = []
        self._frozen = np.zeros((0, 0), bool)  # cut out last, so that until then steps keep their numbers

    @property
    def _logs(self) -> Transitions:
        return self.subject.logs

    def run(self) -> None:
        self._drop_copies()
        given = self._logs
        continuous, self._frozen = (
            self.subject.continuous,
            np.zeros((len(given), given.observation[0].size), bool),
        )
        if continuous:
            self._drop_wild_readings()
        self._drop_commands(spikes.spiked_commands(self.subject))
        if continuous:
            self._find_frozen()
        self._drop_garbled()
        resets = self._drop_resets()
        self._drop_readings((spikes.spiked_readings if continuous else discrete.spiked_states)(self.subject))
        self._drop_rewards(spiked_rewards(self.subject))
        self._drop_frozen()
        if remaining := [each for each in self._spikes if each[0] in self._logs.numbers]:
            self.found.append(findings.spiked(remaining))
        if (lost := (given.next_known.sum() - resets - self._logs.next_known.sum()) / len(given)) > _MUCH:
            self.found.append(findings.much_left_out(given, lost))
        if (change := find_change(self.subject)) is not None:
            self.found.append(findings.changed(self._logs, change))

    def _drop_copies(self) -> None:
        original = find_copies(self.subject)
        if (copies := original != np.arange(len(original))).any():
            self.found.append(findings.copied(self._logs, original))
            self.subject = self.subject.without_episodes(copies)

    def _drop_wild_readings(self) -> None:
        """Brief ones are spikes. One that lasts is a sensor that has failed, and cannot be bridged."""
        logs, cells = self._logs, spikes.wild_readings(self.subject)
        lasting, episode, at = np.zeros_like(cells), readings(logs)[1], reading_of(logs)
        for column in np.flatnonzero(np.any(cells, axis=0)):
            starts, stops = runs(cells[:, column], episode)
            long = stops - starts > BRIEF + 1
            lasting[:, column] = covered(starts[long], stops[long], len(cells))
        self._drop_readings(cells & ~lasting)
        self.subject = self.subject.without_readings(lasting)
        self._mark_frozen(lasting[at] & lasting[at + 1])

    def _drop_readings(self, cells: Array) -> None:
        logs = self._logs
        if cells.any():
            self._spikes += findings.places(logs, cells, readings(logs)[0], logs.observation_names)
            self._leave_out(self.subject.without_readings(cells))

    def _drop_commands(self, cells: Array) -> None:
        logs = self._logs
        if cells.any():
            self._spikes += findings.places(logs, cells, logs.command, logs.action_names)
            self._leave_out(self.subject.without_commands(cells))

    def _drop_rewards(self, rows: Array) -> None:
        logs = self._logs
        if rows.any():
            self._spikes += findings.places(logs, rows[:, None], logs.reward, ["reward"])
            reward = bridged(logs.reward[:, None], rows[:, None], logs.episode)[:, 0]
            self.subject = self.subject.without_steps(rows, reward=reward)

    def _drop_garbled(self) -> None:
        subject = self.subject
        cells = (
            garbled_columns(subject) if subject.continuous else discrete.garbled_episodes(subject)[:, None]
        )
        if cells.any() and not np.any(cells, axis=1).all():
            self.found.append(findings.garbled(self._logs, cells))
            self._frozen = self._frozen[~np.any(cells, axis=1)[self._logs.episode]]
            self.subject = subject.without_episodes(np.any(cells, axis=1))

    def _drop_resets(self) -> int:
        logs, rows = self._logs, reset_steps(self.subject)
        if rows.any():
            self.found.append(findings.auto_reset(logs, rows))
            reached, simulated = logs.next_observation.copy(), self.subject.simulated
            reached[rows] = (logs.observation if simulated is None else simulated.observation)[rows]
            self._leave_out(self.subject.without_steps(rows, next_observation=reached))
            if (sim := self.subject.sim) is not None and sim.can_score:
                # A logged reward that was not computed from the wrong observation is the real one.
                wrong = sim.score(logs.observation[rows], logs.action[rows], logs.next_observation[rows])[0]
                logged, reward = logs.reward[rows], self._logs.reward.copy()
                reward[rows] = np.where(
                    np.isnan(logged) | np.isclose(logged, wrong, 1e-3), reward[rows], logged
                )
                self.subject = replace(self.subject, logs=replace(self._logs, reward=reward))
        return int(rows.sum())

    def _find_frozen(self) -> None:
        before, cells = self.subject, frozen_steps(self.subject)
        if cells.any():  # a spike beside a joint at rest would pass for a motion that the joint misses
            self._drop_readings(spikes.spiked_readings(before))
            self._mark_frozen(cells if self.subject is before else frozen_steps(self.subject))

    def _mark_frozen(self, cells: Array) -> None:
        self._frozen |= cells
        self.subject = self.subject.without_steps(self._frozen_rows())

    def _frozen_rows(self) -> Array:
        """The step before may have jumped to the stuck value, and the step after jumps back."""
        return np.any(np.hstack([self._frozen[shifted(self._logs, step)] for step in (-1, 0, 1)]), axis=1)

    def _drop_frozen(self) -> None:
        logs, cells, rows = self._logs, self._frozen, self._frozen_rows()
        if rows.any() and not rows.all():
            self.found.append(findings.frozen(logs, cells))
            # A piece from mid-episode would pass for a start, so it is kept only if much would be lost.
            cut = self.subject.without_stretches(rows, resume=False)
            resume = len(cut.logs) < (1 - _MUCH) * np.sum(~rows)
            self.subject = self.subject.without_stretches(rows, resume=True) if resume else cut

    def _leave_out(self, mended: Subject) -> None:
        """Go on with these logs, and with rewards that do not rest on the values that were replaced."""
        before, logs, sim = self._logs, mended.logs, mended.sim
        changed = [
            (getattr(before, name) != getattr(logs, name)).reshape(len(logs), -1).any(axis=1)
            for name in ("observation", "command", "next_observation")
        ]
        rows, reward = np.any(changed, axis=0), logs.reward.copy()
        if sim is not None and sim.can_score and rows.any():
            reward[rows] = sim.score(logs.observation[rows], logs.action[rows], logs.next_observation[rows])[
                0
            ]
        elif not np.isnan(reward).any():
            # A logged reward may have been computed from the faulty value, and then stands out too.
            between = bridged(reward[:, None], rows[:, None], logs.episode)[:, 0]
            usual = (
                np.quantile(np.abs(reward - reward[shifted(logs, -2)])[~rows], 0.99) if not rows.all() else 0
            )
            odd = rows & (np.abs(reward - between) > usual) & ~np.isin(reward, reward[~rows])
            reward = np.where(odd & ~logs.terminated, between, reward)
        self.subject = replace(mended, logs=replace(logs, reward=reward))
