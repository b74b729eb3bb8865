"""The arithmetic of the race against the peers, and offenv's own lane. The peers are not installed here."""

import subprocess
import sys
from pathlib import Path

import pytest

PEERS = Path(__file__).parents[2] / "benchmarks" / "peers"


@pytest.fixture
def module(importer):
    return importer(PEERS)


def run(name, *points):
    return {"points": [{"seconds": seconds, "values": {name: value}} for seconds, value in points]}


def test_the_ratios_are_against_the_peers_best_checkpoint(module):
    scores = module("scores")
    runs = [
        run("peer", (10, 20), (100, 11), (300, 15)),
        run("peer", (10, 10), (100, 3), (300, float("nan"))),
        *(run(scores.QUICK, point) for point in ((2, 16), (3, 4))),
        *(run(scores.DEFAULT, point) for point in ((20, 11), (25, 9))),
    ]
    found = scores.curves(runs, truth=10)
    assert scores.ratios(found) == {
        "best_peer": "peer",
        "reached_by": scores.DEFAULT,
        "share_of_its_time": 0.25,
        "default's_share_of_its_error": 0.2,
    }


def test_saved_records_in_any_order_give_the_tables_and_the_picture(module, tmp_path):
    scores = module("scores")

    def record(package, variant, seed, **found):
        return {"task": "Reacher", "package": package, "variant": variant, "seed": seed, **found}

    records = [
        record("d3rlpy", "fqe", 0, **run("peer", (10, 20), (100, 14))),
        record("offenv", "quick", 0, **run(scores.QUICK, (2, 7))),
        record("offenv", "default", 0, **run(scores.DEFAULT, (20, 11))),
        {"task": "Reacher", "truth": 10.0, "truth_error": 0.1},
        *(record("offenv", "fqe", seed, steps_a_second=rate) for seed, rate in ((1, 600), (0, 200))),
        *(record("d3rlpy", "fqe", seed, steps_a_second=rate) for seed, rate in ((0, 100), (1, 200))),
        record("offenv", "gradientdice", 0, steps_a_second=1500),
        record("scope-rl", "plain", 0, steps_a_second=300),
    ]

    def column(table):
        return [line.split("|")[2].strip() for line in table.splitlines()[2:]]

    errors = ["10, 0.1", "1 at 20 s", "3 at 2 s", "4 at 100 s", "0.020", "0.25"]
    assert column(scores.error_table(records)) == errors == column(scores.error_table(records[::-1]))
    rates = ["1,500 / 300 = **5.0** (5.0 to 5.0)", "600 / 200 = **3.0** (2.0 to 3.0)"]
    assert column(scores.rate_table(records)) == rates
    scores.draw(records, tmp_path / "peers.png")
    assert (tmp_path / "peers.png").read_bytes()[:4] == b"\x89PNG"


def test_the_rates_are_those_of_the_median_turn(module):
    found = module("scores").rate_ratios([[900, 100], [600, 300], [500, 100]])
    assert found == {"offenv": 500, "peer": 100, "ratio": 5, "lowest": 2, "highest": 9}


def test_offenv_runs_in_a_fresh_process_and_is_kept(module, tmp_path):
    contestants = module("contestants")
    arena, quick = (
        contestants.Arena(tmp_path, tmp_path, 1, 10),
        contestants.Contestant("offenv", "ours.py", "quick"),
    )
    found = arena.run(quick, "Pendulum", 0)
    truth = module("tasks").task_named("Pendulum").truth(4000)[0]
    assert found["points"][0]["values"]["offenv, quick"] == pytest.approx(truth, rel=0.05)
    assert arena.run(quick, "Pendulum", 0) == found


def test_the_tasks_need_none_of_the_adapters_that_a_peers_older_gymnasium_would_break():
    check = "import sys, tasks; tasks.task_named('Pendulum'); print('offenv.simulators.open' in sys.modules)"
    done = subprocess.run(
        [sys.executable, "-c", check], cwd=PEERS, capture_output=True, text=True, check=True
    )
    assert done.stdout.strip() == "False"
