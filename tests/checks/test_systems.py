"""Two robots and drift are named, and a change of controller is neither."""

import re
from dataclasses import replace

import numpy as np
import pytest
from checks.dirt import REAL, found, logs_of, logs_with_motors, screened

from offenv.bench.gaps import NO_GAP_TASKS
from offenv.bench.machines import Feedback, Ledge, Slider


def numbers_in(finding):
    return [float(each) for each in re.findall(r"\d\.\d\d", finding.message)]


@pytest.mark.parametrize("strong", [range(10, 20), range(1, 20, 2), (3, 9, 16)])
def test_two_robots_are_told_apart(strong):
    [finding] = screened(logs_with_motors([1.1 if at in strong else 0.5 for at in range(20)])).diagnostics
    assert (finding.code, finding.severity, finding.episodes) == ("two-systems", "warning", tuple(strong))
    assert numbers_in(finding) == pytest.approx([0.5, 1.1], abs=0.03)


def test_two_robots_may_differ_in_a_load():
    task = NO_GAP_TASKS["exact-delay"]()
    loaded = replace(task, real=Slider(delay=2, bias=0.8))
    logs = [*task.logs(12, 0), *loaded.logs(8, 1)]
    assert found(logs, task.simulator) == [("two-systems", tuple(range(12, 20)), ("velocity",))]


def test_two_discrete_systems_are_told_apart():
    task = replace(NO_GAP_TASKS["exact-grid"](), simulator=Ledge(), real=Ledge())
    task = replace(task, controllers={"high": task.controllers["high"]})
    logs = [*task.logs(10, 0), *replace(task, real=Ledge(slip=0.5)).logs(10, 1)]
    [(code, episodes, _)] = found(logs, task.simulator)
    assert code == "two-systems" and len(episodes) > 5 and min(episodes) >= 10  # a short one tells little


@pytest.mark.parametrize("controllers", [{}, {"controllers": {"steady": Feedback((2.0, 1.0))}}])
def test_drift_is_named_with_its_latest_value(controllers):
    [finding] = screened(logs_with_motors(np.linspace(1, 0.5, 20), **controllers)).diagnostics
    assert (finding.code, finding.severity) == ("drift", "warning")
    assert numbers_in(finding) == pytest.approx([1.0, 0.5], abs=0.04)


def test_ordinary_variation_is_neither():
    assert found(logs_with_motors(np.random.default_rng(0).normal(0.8, 0.08, 20))) == []


@pytest.mark.parametrize("named", [True, False])
@pytest.mark.parametrize("dithers", [(0.5, 3.0), (0.5, 0.8, 1.2, 2.0, 3.0)])
def test_controllers_in_turn_are_neither(dithers, named):
    """Behind a dead zone, a bolder controller gets more from its motor."""
    controllers = {str(each): Feedback((1.0, 1.0), each) for each in dithers}
    logs = logs_of(replace(REAL, motor=1.0, dead_zone=0.8), controllers=controllers)
    assert found(logs if named else [replace(each, policy=None) for each in logs]) == []
