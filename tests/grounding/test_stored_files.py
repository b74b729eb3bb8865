"""Files that released versions wrote open whole, and docs/stored-files.md is their schema."""

import json
import re
from dataclasses import fields
from pathlib import Path

import numpy as np
import pytest
from grounding.stored_groundings import CASES, FOLDER, mean_return
from typer.testing import CliRunner

import offenv
from offenv.cli.main import app
from offenv.storage.archive import SCHEMA

DATA, PAGE = FOLDER.parent, Path(__file__).parents[2] / "docs" / "stored-files.md"


def manifest_of(path):
    with np.load(path) as archive:
        return json.loads(str(archive["manifest"]))


def arrays_in(path):
    with np.load(path) as archive:
        return sorted(archive[name].tobytes() for name in archive if name != "manifest")


@pytest.mark.parametrize("name", CASES)
def test_a_stored_grounding_gives_what_it_gave_when_it_was_written(name):
    task, recorded = CASES[name][0], json.loads((FOLDER / f"{name}.json").read_text())
    assert name.startswith(f"v{manifest_of(FOLDER / f'{name}.npz')['format_version']}-")
    loaded = offenv.GroundedSimulator.load(FOLDER / f"{name}.npz", task.simulator)
    assert list(loaded.corrections) == recorded["corrections"]
    # Another version may deal its random numbers differently, so the two means are independent samples.
    allowed = 3 * np.sqrt(2) * recorded["standard_error"]
    assert mean_return(loaded, task)[0] == pytest.approx(recorded["mean_return"], abs=allowed)


@pytest.mark.parametrize("name", CASES)
def test_saving_a_stored_grounding_again_loses_nothing(name, tmp_path):
    task, again = CASES[name][0], tmp_path / "again.npz"
    loaded = offenv.GroundedSimulator.load(FOLDER / f"{name}.npz", task.simulator)
    loaded.save(again)
    assert arrays_in(again) == arrays_in(FOLDER / f"{name}.npz")
    reloaded = offenv.GroundedSimulator.load(again, task.simulator)
    assert mean_return(reloaded, task, 50) == mean_return(loaded, task, 50)


@pytest.mark.parametrize(
    ("kind", "name"),
    [
        (offenv.Estimate, "estimate-v1"),
        (offenv.Estimate, "estimate-v1-every-key"),
        (offenv.Comparison, "comparison-v1"),
        (offenv.Backtest, "backtest-v1"),
    ],
)
def test_a_stored_result_keeps_every_number(kind, name):
    def check(found, stored):
        if isinstance(stored, dict):
            for key in stored:  # later versions add keys
                check(found[key], stored[key])
        elif isinstance(stored, list):
            for pair in zip(found, stored, strict=True):
                check(*pair)
        else:
            assert found == stored

    stored = json.loads((DATA / f"{name}.json").read_text())
    check(kind.from_dict(stored).to_dict(), stored)


def test_a_stored_truth_is_used_and_not_measured_again(tmp_path):
    stored = json.loads((DATA / "truth-v1.json").read_text())
    marked = stored | {"truth": stored["truth"] + 1}  # so that measuring it again would show
    (tmp_path / "truth_taxi_0.1_0.1.json").write_text(json.dumps(marked))
    options = ["--methods", "simulator", "--episodes", "10", "--seeds", "1", "--results", str(tmp_path)]
    assert CliRunner().invoke(app, ["bench", "taxi", *options]).exit_code == 0
    cell = json.loads((tmp_path / "taxi_simulator_10_0_0.1_0.3_0.1.json").read_text())
    assert cell.items() >= marked.items()
    assert cell.keys() == json.loads((DATA / "cell-v1.json").read_text()).keys()


def documented(heading):
    """Return the names in backticks in each row of a section's tables, by the name in its first column."""
    section = re.split(r"^#+ ", PAGE.read_text(encoding="utf-8").split(f"# {heading}\n")[1], flags=re.M)[0]
    rows = re.findall(r"^\| `(\w+)` \|(.*?)\|", section, re.MULTILINE)
    return {name: set(re.findall(r"`(\w+)`", keys)) for name, keys in rows}


def test_the_page_lists_every_record_and_key():
    assert offenv.GroundedSimulator  # importing it declares every record
    ours = {name: set(keys) for name, (kind, keys) in SCHEMA.items() if kind.__module__.startswith("offenv.")}
    assert documented("Records") == ours


def test_the_page_lists_every_key_of_a_result():
    kinds = {"estimate": offenv.Estimate, "comparison": offenv.Comparison, "backtest": offenv.Backtest}
    written = {
        name: set(kind.from_dict(json.loads((DATA / f"{name}-v1.json").read_text())).to_dict())
        for name, kind in kinds.items()
    }
    written["tuning"] = {"improved", *(each.name for each in fields(offenv.Tuning))}
    assert documented("Results") == {name: keys - {"format_version"} for name, keys in written.items()}


def test_there_is_a_stored_grounding_of_every_version(tmp_path):
    task = CASES["v2-past-limits"][0]
    offenv.GroundedSimulator.load(FOLDER / "v2-past-limits.npz", task.simulator).save(tmp_path / "new.npz")
    newest = manifest_of(tmp_path / "new.npz")["format_version"]
    kept = [*FOLDER.glob("*.npz"), DATA / "grounded-v1-box.npz"]
    assert {manifest_of(path)["format_version"] for path in kept} == set(range(1, newest + 1))
