"""The published tables are those of the saved cells."""

import json
from pathlib import Path

import pytest

from offenv.bench.store import Store
from offenv.bench.suites import run_suite

ROOT = Path(__file__).parents[2]


@pytest.fixture
def publish(importer):
    return importer(ROOT / "benchmarks")("publish")


def forbid_measuring(monkeypatch):
    monkeypatch.setattr(Store, "_write", lambda store, key, record: pytest.fail(f"{key} is not saved"))


@pytest.mark.filterwarnings("ignore:MuJoCo")
@pytest.mark.parametrize("name", sorted(path.stem for path in ROOT.glob("benchmarks/cells/*.jsonl")))
def test_a_page_has_the_tables_of_its_cells(name, publish, monkeypatch):
    pytest.importorskip("mujoco.batch")
    forbid_measuring(monkeypatch)
    page = publish.PAGES / publish.BENCHMARKS[name].page
    assert publish.page_with_tables(name) == page.read_text(encoding="utf-8")
    with publish.unpacked(name) as folder:
        assert (
            publish.sweeps_of(publish.BENCHMARKS[name], folder).keys()
            == publish.BENCHMARKS[name].sweeps.keys()
        )


def test_every_file_of_cells_is_a_benchmarks_and_every_table_has_its_place(publish):
    assert {path.stem for path in publish.CELLS.iterdir()} <= set(publish.BENCHMARKS)
    for benchmark in publish.BENCHMARKS.values():
        page = (publish.PAGES / benchmark.page).read_text(encoding="utf-8")
        assert all(f"<!-- table: {table} -->\n" in page for table in benchmark.tables)


def test_packed_cells_give_the_same_rows_and_replace_only_their_table(
    publish, importer, tmp_path, monkeypatch
):
    published = importer(ROOT / "benchmarks")("published")
    run = published.Run("slippery-grid", ["simulator"], 5, 2)
    tables = {"grid": lambda rows: published.with_columns({"Error": "{rmse:.6f}", "Runs": "{runs}"}, rows)}
    monkeypatch.setitem(publish.BENCHMARKS, "grid", published.Benchmark("page.md", [run], tables))
    monkeypatch.setattr(publish, "CELLS", tmp_path)
    monkeypatch.setattr(publish, "PAGES", tmp_path)
    (row,) = run_suite(run.task, run.methods, 5, 2, tmp_path / "cells", None, None, run.first_seed).record[
        "rows"
    ]
    publish.pack(tmp_path / "cells", tmp_path / "grid.jsonl")
    lines = (tmp_path / "grid.jsonl").read_text().splitlines()
    assert [json.loads(line)["format_version"] for line in lines] == [1, 1, 1]
    assert [json.loads(line)["estimate"]["seed"] for line in lines[:2]] == [5000, 5001]

    forbid_measuring(monkeypatch)
    (tmp_path / "page.md").write_text(
        "| mine |\n\n<!-- table: grid -->\n| old |\n| older |\n\n| mine too |\n"
    )
    found = publish.page_with_tables("grid").splitlines()
    assert found[:3] + found[-2:] == ["| mine |", "", "<!-- table: grid -->", "", "| mine too |"]
    assert len(found) == 8 and found[5].split() == ["|", f"{row['rmse']:.6f}", "|", "2", "|"]
