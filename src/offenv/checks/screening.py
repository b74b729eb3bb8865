"""Screen the logs: leave out faulty rows and episodes, and name them."""

import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from offenv.checks.faults.cleaning import clean
from offenv.core.arrays import Array
from offenv.core.cores import serial_algebra
from offenv.core.diagnostics import Diagnostic, verdict_of
from offenv.core.protocols import BatchedSimulator
from offenv.core.transitions import Transitions
from offenv.logs.prepare import prepare
from offenv.logs.read import Source, read_logs

_ABOUT_THE_SYSTEM = ("two-systems", "drift")  # these leave nothing out
_FEW_LEFT = 0.2  # of the logged steps


@dataclass(frozen=True, eq=False)
class Screened:
    """Logs without their faults, and what those were."""

    logs: Transitions
    diagnostics: tuple[Diagnostic, ...]
    given: Transitions  # with the faults, and before the simulator's `score`
    changes: tuple[Array, ...]  # these tell which rows were left out; empty if none was
    unscreened: Callable[[], Transitions]
    uncut: Transitions | None = None  # before `score`, if that ended the episodes at once, as a mistake may

    def undone(self, name: object) -> "Screened":
        """Put the faults back, for the grounding `name`, which was fitted to them."""
        faults = [each for each in self.diagnostics if each.code not in _ABOUT_THE_SYSTEM]
        message = (
            f"{name} was fitted to these logs with their faults ({', '.join(each.code for each in faults)}), "
            "so nothing is left out. Ground it again."
        )
        episodes = tuple(sorted({episode for each in faults for episode in each.episodes}))
        found = Diagnostic("grounded-unscreened", message, "warning", episodes)
        others = [each for each in self.diagnostics if each not in faults]
        return replace(self, logs=self.unscreened(), diagnostics=(found, *others), changes=())


def screen(source: Source, sim: BatchedSimulator) -> Screened:
    """Prepare the logs for this simulator, without their faults.

    No seed or budget enters, so that a saved grounding meets the same rows again.
    """
    episodes, stages, found, changes = read_logs(source), [], [], []

    def without_faults(logged: Transitions) -> Transitions:
        with serial_algebra():
            cleaned, diagnostics = clean(logged, sim.spec, sim)
        stages.extend([logged, cleaned])
        found.extend(diagnostics)
        if cleaned is not logged:
            changes.extend([cleaned.numbers, cleaned.lengths, np.flatnonzero(~cleaned.next_known)])
        return cleaned

    def unscreened() -> Transitions:
        with warnings.catch_warnings(action="ignore"):  # they have been shown
            return prepare(episodes, sim)

    logs = prepare(episodes, sim, without_faults)
    given, cleaned = stages
    uncut = cleaned if len(logs) < _FEW_LEFT * len(cleaned) else None
    return Screened(logs, tuple(found), given, tuple(changes), unscreened, uncut)


def with_mistakes(faults: Sequence[Diagnostic], mistakes: Sequence[Diagnostic]) -> list[Diagnostic]:
    """Join the screening's findings to the mistakes in the set-up, under which no motor can be measured."""
    misread = verdict_of(mistakes) == "unsupported"
    return [*mistakes, *(each for each in faults if not (misread and each.code in _ABOUT_THE_SYSTEM))]
