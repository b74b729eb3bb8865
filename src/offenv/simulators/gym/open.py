"""From a function that makes Gymnasium environments to a checked simulator."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import gymnasium
import numpy as np

from offenv.core.errors import InputError, warn
from offenv.simulators.checked import CheckedSimulator
from offenv.simulators.gym.batch import SET_OBSERVATION_ADVICE, EnvironmentBatch
from offenv.simulators.gym.spread import SpreadEnvironments
from offenv.simulators.gym.stock.batch import StockBatch
from offenv.simulators.gym.stock.open import open_stock, stock_like
from offenv.simulators.gym.survey import Survey, survey
from offenv.simulators.keywords import Keywords, KeywordSimulator
from offenv.simulators.sync_check.check import SyncError, check_sync
from offenv.simulators.trace import trace


def open_environments(
    first: gymnasium.Env, make: Callable[[], gymnasium.Env], keywords: Keywords | None = None
) -> CheckedSimulator:
    """`first` came from `make`, which is the factory of the `keywords` with their nominal values."""
    found = survey(first)
    if (stock := open_stock(first, make, found, keywords)) is not None:
        sim, open_like = CheckedSimulator(stock, takes_active=True), partial(_stock_like, stock, found)
    else:
        sim, found = _open_live(make, found)
        open_like = partial(_live_like, found)
    if keywords is None or (stock is not None and stock.free_parameters is keywords.free):
        return sim
    return CheckedSimulator(KeywordSimulator(sim, keywords, open_like), takes_active=True)


def _stock_like(stock: StockBatch, found: Survey, make: Callable[[], gymnasium.Env]) -> CheckedSimulator:
    return CheckedSimulator(stock_like(stock, make(), found), takes_active=True)


def _live_like(found: Survey, make: Callable[[], gymnasium.Env]) -> CheckedSimulator:
    return CheckedSimulator(EnvironmentBatch(make, found), takes_active=True)


def _open_live(make: Callable[[], gymnasium.Env], found: Survey) -> tuple[CheckedSimulator, Survey]:
    """The survey comes back changed if the sync turns out not to work."""
    batch = EnvironmentBatch(make, found)
    sim = CheckedSimulator(batch, takes_active=True)
    sim.reset(min(2, sim.max_batch), np.random.default_rng(0))  # shows now whether it makes new ones
    if found.changed_by is not None:
        if found.setter is not None or found.family is not None:
            _warn_unsynced(f"{found.changed_by} changes the observation")
    elif found.can_sync and (found.customised or found.setter is not None):
        try:
            check_sync(sim, "set_observation" if found.setter is not None else "built-in sync")
        except SyncError as error:
            if found.setter is not None:
                raise
            _warn_unsynced(error.finding)
            found = replace(found, changed_by=error.finding)
            batch = EnvironmentBatch(make, found)
    # An environment that limits its copies has a reason, such as a port or a licence.
    copies = batch if "max_batch" in found.members else _spread(batch)
    return CheckedSimulator(copies, takes_active=True), found


def _spread(batch: EnvironmentBatch) -> EnvironmentBatch | SpreadEnvironments:
    """Only environments that a seed wholly decides may move to other processes."""
    sim = CheckedSimulator(batch, takes_active=True)
    try:
        once = trace(sim)
        held = sim.reset(1, np.random.default_rng(0))  # so that the second trace is another copy's
        again = trace(sim)
        del held
    except InputError:  # it need not survive random actions
        return batch
    return SpreadEnvironments(batch, once) if np.array_equal(once, again) else batch


def _warn_unsynced(reason: str) -> None:
    warn(
        f"{reason}, so offenv cannot sync this environment to the logs, and method='auto' will use "
        f"beta-dice. {SET_OBSERVATION_ADVICE}"
    )
