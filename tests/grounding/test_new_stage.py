"""The stage that docs/architecture.md adds works as the page says."""

import re
import sys
from pathlib import Path
from types import ModuleType
from unittest.mock import patch

import numpy as np
import pytest

import offenv
from offenv.bench.gaps import slider_task
from offenv.bench.machines import Slider
from offenv.grounding.box import fit
from offenv.storage.archive import SCHEMA

PAGE = (Path(__file__).parents[2] / "docs" / "architecture.md").read_text(encoding="utf-8")
SOURCE, ROW = (re.search(rf"^```{kind}\n(.*?)^```", PAGE, re.S | re.M)[1] for kind in ("py", "diff"))


@pytest.fixture
def added(monkeypatch):
    """Run the page's file, and put its row into the table where the page shows it."""
    module, (before, new, after) = ModuleType("dead_zone"), re.findall(r"\w+", ROW)
    monkeypatch.setitem(sys.modules, "dead_zone", module)
    place = [stage.__name__ for stage in fit.STAGES].index(after)
    assert fit.STAGES[place - 1].__name__ == before
    with patch.dict(SCHEMA):
        exec(SOURCE, vars(module))
        monkeypatch.setattr(fit, "STAGES", [*fit.STAGES[:place], getattr(module, new), *fit.STAGES[place:]])
        yield


def test_the_file_is_under_sixty_lines():
    assert len(SOURCE.splitlines()) < 60


def test_it_is_fitted_saved_and_loaded_and_leaves_later_stages_nothing(added, tmp_path):
    real, rng = Slider(dead_zone=1.0), np.random.default_rng(0)
    offenv.ground(Slider(), slider_task(Slider(), real).logs(8, 0)).save(tmp_path / "better.npz")
    better = offenv.GroundedSimulator.load(tmp_path / "better.npz", Slider())
    assert better.corrections[0] == "a dead zone of 1"
    assert not [each for each in better.corrections if "dynamics" in each]
    (state, obs), action = better.reset(200, rng), rng.uniform(-3, 3, (200, 1))
    expected = real.step(real.sync(real.reset(200, rng)[0], obs), action, rng)[1]
    assert better.step(state, action, rng)[1] == pytest.approx(expected, abs=1e-9)


def test_it_is_left_out_when_the_gap_is_another(added):
    better = offenv.ground(Slider(), slider_task(Slider(), Slider(mass=1.6)).logs(8, 0))
    assert better.corrections and not [each for each in better.corrections if "dead zone" in each]
