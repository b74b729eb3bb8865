"""A random simulator's own noise neither passes for an actuator's fault nor hides one."""

from dataclasses import dataclass, replace

import numpy as np
import pytest

from offenv.bench.gaps import slider_task
from offenv.bench.machines import Slider
from offenv.core.budget import FULL
from offenv.grounding.box.actuator import Actuator
from offenv.grounding.box.data import FitData
from offenv.grounding.box.search import best_candidate
from offenv.logs.prepare import prepare
from offenv.simulators.open import open_simulator

GUSTY = Slider(gusts=2.0)


@dataclass(frozen=True)
class NoisyMotor(Slider):
    """Its noise is in proportion to the command, so a lower gain would make it quieter."""

    def step(self, hidden, action, rng):
        return super().step(hidden, action * rng.normal(1, 0.8, action.shape), rng)


@pytest.mark.parametrize("delay", [0, 1])
@pytest.mark.parametrize("simulator", [GUSTY, NoisyMotor()], ids=["gusts", "noisy motor"])
def test_the_search_finds_the_real_actuator(simulator, delay):
    sim, task = open_simulator(simulator), slider_task(simulator, replace(simulator, delay=delay))
    for seed in range(3):
        data = FitData(sim, prepare(task.logs(20, seed), sim), FULL, np.random.default_rng(seed))
        assert best_candidate(data).actuator == Actuator(delay=delay)
