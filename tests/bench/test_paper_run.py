import json
import shutil
from pathlib import Path

import numpy as np
import pytest

import offenv
from offenv.bench.cells import Cell
from offenv.bench.paper.measuring import measure_cells
from offenv.bench.paper.plan import EXPERIMENTS
from offenv.bench.store import Store
from offenv.bench.suites import run_suite

TAXI = EXPERIMENTS["taxi"]


def test_taxi_draws_its_table_and_figures_and_then_reads_them_back(tmp_path):
    arguments = ("taxi", ["beta-dice", "simulator"], 200, 1, tmp_path / "cells", tmp_path / "figures")
    first = run_suite(*arguments)
    cells = [json.loads(path.read_text()) for path in tmp_path.glob("cells/taxi_beta-dice_200_0_0.1_0.3_*")]
    errors = [(0.1 * (cell["estimate"]["value"] - cell["truth"])) ** 2 for cell in cells]
    assert len(errors) == 3
    assert first.record["log10_mse"]["beta-dice"] == pytest.approx(np.log10(np.mean(errors)))
    assert first.record["log10_mse"]["beta-dice"] < -3 < -1.1 < first.record["log10_mse"]["simulator"]
    assert "-1.60, +1.4" in first.text
    drawn = {path.name: path.read_bytes()[:4] for path in tmp_path.glob("figures/*")}
    assert drawn == {f"error-by-{field}.png": b"\x89PNG" for field in ("delta", "gap", "episodes")}

    written = {path: path.stat().st_mtime_ns for path in tmp_path.glob("cells/*")}
    assert run_suite(*arguments).record == first.record
    assert {path: path.stat().st_mtime_ns for path in tmp_path.glob("cells/*")} == written


def test_sharing_work_between_cells_changes_no_result(tmp_path):
    methods = (
        "auto",
        "beta-dice+grounded",
        "beta-gradientdice",
        "beta-gradientdice+tanh+simulator",
        "gradientdice",
        "dr-dice",
    )
    cells = [Cell("taxi", method, 10, 0, 0.1, 0.3, target) for method in methods for target in ("0.1", "0.2")]
    together = measure_cells(TAXI, cells, Store(tmp_path / "together"))
    for cell in cells[1::2]:
        assert measure_cells(TAXI, [cell], Store(tmp_path / "alone"))[cell] == together[cell]


def test_a_cell_of_format_version_1_still_opens(tmp_path):
    cell = Cell("taxi", "auto", 200, 0, 0.1, 0.3, "0.1")
    shutil.copy(
        Path(__file__).parents[1] / "data" / "cell-v1.json", tmp_path / "taxi_auto_200_0_0.1_0.3_0.1.json"
    )
    measured = Store(tmp_path).saved(cell)
    assert measured.truth == pytest.approx(TAXI.tasks(0.1, 0.3)["0.1"].exact_value)
    assert measured.estimate.method == "grounded"


@pytest.mark.parametrize(
    ("name", "methods", "figures", "message"),
    [
        ("all", ["fqe+tanh"], None, "takes no beta"),
        ("taxi", ["beta-q+relu"], None, "beta is 'relu'"),
        ("gaps", ["gendice"], None, "gamma below 1"),
        ("gaps", ["beta-dice+grounded"], None, "Only the paper's tasks"),
        ("gaps", None, Path("figures"), "no figures"),
        ("taxis", None, None, "Choose one of all, taxi"),
    ],
)
def test_a_bad_request_is_refused_before_any_work(name, methods, figures, message, tmp_path):
    with pytest.raises(offenv.InputError, match=message):
        run_suite(name, methods, None, None, tmp_path / "cells", figures)
    assert not (tmp_path / "cells").exists()
