"""The Crazyflie replay's bookkeeping, on flights whose regrets can be worked out by hand."""

import json
from pathlib import Path

import numpy as np
import pytest

import offenv

ROOT = Path(__file__).parents[2]


@pytest.fixture
def replay(importer):
    return importer(ROOT / "examples" / "crazyflie")("trials")


def test_no_flight_comes_again_until_all_have_been_dealt(replay):
    fly = replay.recorded({"a": [1.0, 2.0, 3.0]}, seed=0)
    assert [sorted(fly("a") for _ in range(3)) for _ in range(2)] == [[1, 2, 3]] * 2


@pytest.mark.filterwarnings("ignore::offenv.InputWarning")
def test_each_way_pays_until_it_has_flown_the_better_policy(replay):
    comparison = offenv.Comparison.from_dict(json.loads((ROOT / "tests/data/comparison-v1.json").read_text()))
    first, second = sorted(comparison, key=lambda name: -comparison[name].sim_value)
    found = replay.regrets(comparison, {first: [0.0] * 3, second: [2.0] * 3}, 2, 4, seed=0)
    assert found["simulator's order"] == [2, 2, 0, 0, 0]
    assert found["simulator's order, twice each"] == [2, 2, 2, 0, 0]
    favourite = replay.regrets(comparison, {"high": [0.1] * 3, "middle": [0.4] * 3}, 2, 2, seed=0)
    assert favourite["offenv"] == [0, 0, 0]
    assert [replay.needed(np.array(each)) for each in ([0, 2, 0], [0, 0], [2, 2])] == [2, 0, 2]
