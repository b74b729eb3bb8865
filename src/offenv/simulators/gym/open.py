"""From a function that makes Gymnasium environments to a checked simulator."""

from collections.abc import Callable
from dataclasses import replace

import gymnasium
import numpy as np

from offenv.core.errors import warn
from offenv.simulators.checked import CheckedSimulator
from offenv.simulators.gym.batch import SET_OBSERVATION_ADVICE, EnvironmentBatch
from offenv.simulators.gym.survey import survey
from offenv.simulators.sync_check.check import SyncError, check_sync


def open_environments(first: gymnasium.Env, make: Callable[[], gymnasium.Env]) -> CheckedSimulator:
    """`first` came from `make`."""
    found = survey(first)
    plant = CheckedSimulator(EnvironmentBatch(make, found), takes_active=True)
    plant.reset(min(2, plant.max_batch), np.random.default_rng(0))  # shows now whether it makes new ones
    if found.changed_by is not None:
        if found.setter is not None or found.family is not None:
            _warn_unsynced(f"{found.changed_by} changes the observation")
    elif found.can_sync and (found.customised or found.setter is not None):
        try:
            check_sync(plant, "set_observation" if found.setter is not None else "built-in sync")
        except SyncError as error:
            if found.setter is not None:
                raise
            _warn_unsynced(error.finding)
            return CheckedSimulator(
                EnvironmentBatch(make, replace(found, changed_by=error.finding)), takes_active=True
            )
    return plant


def _warn_unsynced(reason: str) -> None:
    warn(
        f"{reason}, so offenv cannot sync this environment to the logs, and method='auto' will use "
        f"beta-dice. {SET_OBSERVATION_ADVICE}"
    )
