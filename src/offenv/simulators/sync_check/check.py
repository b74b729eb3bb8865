"""Runs both halves of the check, and puts what they find into words."""

from gymnasium.spaces import Discrete

from offenv.core.errors import InputError, warn
from offenv.core.protocols import BatchedSimulator
from offenv.simulators.sync_check.other import ignored_by_sync
from offenv.simulators.sync_check.own import changed_by_own_sync

_BY_DIFFERENCE = (
    "For a filtered, delayed, clipped or differenced column, move the state, with any filter's memory, "
    "by obs minus the simulator's own observation."
)


class SyncError(InputError):
    def __init__(self, finding: str, advice: str = "") -> None:
        super().__init__(f"{finding}. {advice}" if advice else finding)
        self.finding = finding


def check_sync(sim: BatchedSimulator, method: str = "sync") -> None:
    """Raise a `SyncError` if the evidence against the sync is clear. `method` names it in messages."""
    names = sim.spec.observation_names

    def listed(columns: list[int]) -> str:
        labels = [f"column {c} ({names[c]})" if c < len(names) else "the reward" for c in columns]
        return ", ".join(labels[:4]) + (" and more" if len(labels) > 4 else "")

    if changed := changed_by_own_sync(sim):
        raise SyncError(
            f"The simulator's {method} changed what happens next, in {listed(changed)}, when a copy was "
            "given its own observation",
            "That must change nothing: put each column back where it came from, and keep hidden state such "
            f"as motor lag, a delay queue or an integrator. {_BY_DIFFERENCE}",
        )
    # One discrete action may lead to the same place from anywhere, so try the first and the last.
    levels = (0.0, 0.999) if isinstance(sim.spec.action_space, Discrete) else (0.65,)
    ignored = {found for level in levels for found in ignored_by_sync(sim, level)}
    if certain := sorted({found.column for found in ignored if found.certain}):
        raise SyncError(
            f"The simulator's {method} did not take in {listed(certain)}: given another copy's observation, "
            "a copy carried on from its own value",
            f"Set every observed part of the state, goals and clocks included. {_BY_DIFFERENCE}",
        )
    if doubtful := sorted({found.column for found in ignored}):
        warn(
            f"The simulator's {method} does not set {listed(doubtful)}, nor "
            "do the other columns determine it. That is right for a reading of hidden state, such as an "
            "acceleration. If it is a part of the state, set it."
        )
