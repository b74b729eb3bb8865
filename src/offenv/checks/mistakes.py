"""Find mistakes in the set-up: the simplest map from logged to simulated columns that explains the logs."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from offenv.checks.set_up import action_ranges, wording
from offenv.checks.set_up.hypothesis import Hypothesis
from offenv.checks.set_up.proof import MAGNITUDE, PROMISE, TIMING, proven
from offenv.checks.set_up.replays import EXPLAINED, FLOOR, LENGTH, Replays
from offenv.checks.set_up.search import STRETCHES, Search
from offenv.core.budget import Budget
from offenv.core.diagnostics import Diagnostic
from offenv.core.progress import stage
from offenv.core.protocols import BatchedSimulator
from offenv.core.seeds import stream
from offenv.core.transitions import Transitions

_FEWEST_ROWS = 30
_ROUNDS = 8


def find_mistakes(sim: BatchedSimulator, logs: Transitions, seed: int, budget: Budget) -> list[Diagnostic]:
    """Name the mistakes that the logs seem to hold. One that a real gap looks like is a note at most."""
    if not sim.can_sync:
        return []
    replays = Replays(sim, logs.stretches(STRETCHES, LENGTH, stream(seed, "set-up")), seed)
    if np.sum(replays.judged) < _FEWEST_ROWS:
        return []
    found = clean = Hypothesis.no_mistake(logs)
    early, late = (replace(clean, delay=delay) for delay in (-1.0, 1.0))
    with stage("Checking the set-up", _ROUNDS) as advance:
        notes = []
        if TIMING.met(replays.errors(late), replays.errors(clean)):
            found, clean, notes = late, late, [wording.delayed(logs)]
        if replays.errors(clean).max() < EXPLAINED:
            found = early if TIMING.met(replays.errors(early), replays.errors(clean)) else clean
            usual = [*action_ranges.stretched(sim.spec.action_space, logs.command, found)]
        else:
            search = Search(replays, logs, seed, budget)
            replays, clean = search.replays, search.with_best_delay(clean)
            found = _simplest(search, clean, advance)
            usual = search.usual_actions(found)
            # A fitted offset takes up a real load too, so a usual one stands unless it is far worse.
            fitted = usual and any(found.action.offset)
            if fitted and not MAGNITUDE.met(search.errors(found), search.errors(usual[0])):
                found, usual = usual[0], []
        normalised = action_ranges.preferred(usual, found, replays, logs.command)
        if found != clean or any(normalised.action.offset) or action_ranges.fill_unit_range(logs.command):
            found = normalised
        else:  # nothing tells it from a stronger motor
            notes += map(wording.as_doubt, wording.diagnostics(normalised, logs, sim.spec))
        if found == clean:
            return notes
        gains = (replays.errors(clean) + FLOOR) / (replays.errors(found) + FLOOR)
        return wording.diagnostics(found, logs, sim.spec, clearest=int(np.argmax(gains)))


def _simplest(search: Search, clean: Hypothesis, advance: Callable[[int], None]) -> Hypothesis:
    """Search while that helps, and keep what other stretches bear out. Clean logs pay for one round only."""
    found = clean
    for _ in range(_ROUNDS):
        found, before = search.step(found), found
        advance(1)
        if not PROMISE.met(search.errors(found), search.errors(clean)):
            return clean
        if found == before:
            break
    return proven(found, clean, search.fresh_replays(), search.layout)
