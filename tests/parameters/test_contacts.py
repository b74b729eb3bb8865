"""Identification on precise logs with contacts, where the loss is a narrow well and derivatives are noise."""

import numpy as np
import pytest

from offenv.bench.paper.halfcheetah import EXPERIMENT
from offenv.core.budget import Budget
from offenv.grounding.box.data import FitData
from offenv.grounding.box.identification.identify import identify
from offenv.logs.prepare import prepare
from offenv.simulators.open import open_simulator

pytest.importorskip("mujoco.batch")


@pytest.mark.filterwarnings("ignore:MuJoCo")
def test_one_wrong_parameter_is_found_alone_and_every_member_has_it():
    task, rng = EXPERIMENT.tasks(1.3, 0.5)["0.1"], np.random.default_rng(0)
    sim = open_simulator(task.simulator)
    found = identify(FitData(sim, prepare(task.logs(4, 0), sim), Budget(identification=15e6), rng), rng)
    nominal = np.array([each.nominal for each in sim.free_parameters.values()])
    motors = np.array([name.startswith("motor_strength") for name in sim.free_parameters])
    assert found.values[motors] == pytest.approx(nominal[motors] * 1.3 / 0.9, rel=1e-3)
    assert found.values[~motors] == pytest.approx(nominal[~motors], rel=1e-2, abs=1e-2)
    assert np.abs(found.draws[:, motors] / found.values[motors] - 1).max() < 0.01
