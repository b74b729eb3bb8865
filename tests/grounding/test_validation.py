"""A stage is judged by replays over many steps."""

from dataclasses import dataclass

import numpy as np
import pytest
from parameters.machines import Rigid, logs_of

from offenv.core.budget import FULL
from offenv.grounding.box.data import FitData
from offenv.grounding.box.stage import Stage
from offenv.grounding.box.validation import best_over_many_steps
from offenv.logs.prepare import prepare
from offenv.simulators.open import open_simulator

WIND = 2.0


@dataclass(frozen=True)
class Wind(Stage):
    """Adds to a step what this wind would."""

    wind: float

    def correct(self, state, prediction):
        speed = self.wind * Rigid.dt
        prediction.add(np.tile([speed * Rigid.dt, speed], (len(prediction.copies), 1)))


def best(winds, after_parameters=False):
    sim = open_simulator(Rigid())
    logs = prepare(logs_of(Rigid(wind=WIND), 16), sim)
    data = FitData(sim, logs, FULL, np.random.default_rng(0))
    data.changes.update(["parameters"] if after_parameters else [])
    chosen = best_over_many_steps(data, [Wind(each) for each in winds], np.zeros(len(data.steps.kept), int))
    return None if chosen.kept is None else winds[chosen.kept]


@pytest.mark.parametrize(
    ("winds", "kept"),
    [((WIND, WIND / 2), WIND), ((3 * WIND, 1.5 * WIND), 1.5 * WIND), ((-WIND, -WIND / 2), None)],
)
def test_a_correction_that_makes_long_replays_worse_is_shrunk_or_dropped(winds, kept):
    assert best(winds) == kept


def test_after_fitted_parameters_a_correction_must_clearly_help():
    assert best([0.0]) == 0.0
    assert best([0.0], after_parameters=True) is None
    assert best([1.8 * WIND, 0.9 * WIND], after_parameters=True) == 0.9 * WIND
