"""The sensor stage: an observer that tells sensor noise from real changes of state."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from offenv.grounding.box.data import FitData
from offenv.grounding.box.search import best_candidate
from offenv.grounding.box.stage import Prediction, Stage
from offenv.storage.archive import stored


@stored("sensors", "observer_gain")
@dataclass(frozen=True)
class SensorStage(Stage):
    """A fixed-gain (Luenberger) observer: state = predicted + gain * (measured - predicted), by column.

    In a rollout the policy sees the whole of each correction, and the state keeps only `gain` of it.
    All ensemble members share the gains.
    """

    observer_gain: tuple[float, ...]

    @classmethod
    def fit(cls, data: FitData) -> Self | None:
        gain = best_candidate(data).observer_gain
        data.observer_gain = np.array(gain)
        return cls(gain) if min(gain) < 1 else None

    @property
    def changes(self) -> tuple[str, ...]:
        return ()  # it only shares out what other stages add

    def correct(self, state: None, prediction: Prediction) -> None:
        prediction.observer_gain = np.array(self.observer_gain)
