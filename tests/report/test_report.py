import html
import json
import os
import re
import shutil
import subprocess
from dataclasses import replace
from pathlib import Path

import pytest
from typer.testing import CliRunner

import offenv
from offenv.cli.main import app

KINDS = ("estimate", "comparison", "backtest")
BROWSER = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
# The report runs no script, so a page around it lays it out in a frame, and writes down what it finds.
PROBE = """<iframe style="width:{width}px;height:700px" srcdoc="{page}" onload="
  const page = this.contentDocument, box = each => each.getBoundingClientRect();
  document.body.textContent = JSON.stringify({{
    text: page.body.innerText,
    spill: page.documentElement.scrollWidth - page.documentElement.clientWidth,
    active: page.querySelectorAll('script, img, link, a').length,
    lines: [...page.querySelectorAll('polyline')].slice(0, 7).map(each => box(each).width),
    answer: box(page.querySelector('.figures, table')).top,
  }})"></iframe>"""


def page_of(result, folder):
    offenv.write_report(result, folder / "report.html")
    return (folder / "report.html").read_text(encoding="utf-8")


@pytest.mark.skipif(BROWSER is None, reason="no Chromium on the PATH")
@pytest.mark.parametrize("width", [360, 1280])
@pytest.mark.parametrize("kind", KINDS)
def test_in_a_browser(results, names, kind, width, tmp_path):
    probe = tmp_path / "probe.html"
    probe.write_text(
        PROBE.format(width=width, page=html.escape(page_of(results[kind], tmp_path))), "utf-8-sig"
    )
    quiet = [
        "--no-first-run",
        "--disable-background-networking",
        "--disable-component-update",
        "--disable-sync",
    ]
    quiet += ["--host-resolver-rules=MAP * ~NOTFOUND", f"--user-data-dir={tmp_path / 'profile'}"]
    quiet += ["--no-sandbox"] * (os.geteuid() == 0)  # Chromium has no sandbox for root
    command = [BROWSER, "--headless", "--disable-gpu", *quiet, "--dump-dom", probe.as_uri()]
    dom = subprocess.run(command, capture_output=True, check=True, timeout=120, encoding="utf-8").stdout
    seen = json.loads(html.unescape(re.search(r"<body>(.*)</body>", dom, re.DOTALL)[1]))
    assert (seen["spill"], seen["active"]) == (0, 0)
    assert all(name in seen["text"] for name in names)
    assert len(seen["lines"]) >= 7 and min(seen["lines"]) > 150
    assert seen["answer"] < 600


@pytest.mark.parametrize("kind", KINDS)
def test_names_stay_text_in_a_page_and_in_a_notebook(results, names, kind, tmp_path):
    page, cell = page_of(results[kind], tmp_path), results[kind]._repr_html_()
    assert all(name in html.unescape(page) for name in names) and names[1] in html.unescape(cell)
    assert not re.search(r"<script|<img|https?:|url\(|@import", page + cell)


def test_the_answer_comes_first_and_the_evidence_follows(results, tmp_path):
    estimate = results["estimate"]
    page = page_of(estimate, tmp_path)
    parts = [
        f"{estimate.value:.2f}"[:-1],
        estimate.verdict.capitalize(),
        "Trajectories",
        "simulator is wrong",
    ]
    parts += ["what to log next", "seed 0", "numpy", estimate.evidence["hashes"]["logs"]]
    places = [page.index(part, page.index("<body>")) for part in parts]
    assert places == sorted(places)
    assert estimate.evidence["errors"][0]["grounded"] < estimate.evidence["errors"][0]["simulator"] / 10


def test_a_hash_changes_with_its_own_input_only(results):
    hashes = [each.evidence["hashes"] for each in results["comparison"].values()]
    assert [len({each[key] for each in hashes}) for key in ("logs", "simulator", "policy")] == [1, 1, 3]
    assert len({each.evidence["hashes"]["logs"] for each in results["backtest"].estimates.values()}) == 3


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])  # as PowerShell redirects it
@pytest.mark.parametrize("kind", KINDS)
def test_a_saved_result_gives_the_same_page(results, kind, encoding, tmp_path):
    (tmp_path / "saved.json").write_text(json.dumps(results[kind].to_dict()), encoding)
    assert CliRunner().invoke(app, ["report", str(tmp_path / "saved.json")]).exit_code == 0
    assert (tmp_path / "saved.html").read_text(encoding="utf-8") == page_of(results[kind], tmp_path)


@pytest.mark.parametrize("name", ["estimate-v1", "comparison-v1", "backtest-v1"])
def test_stored_results_still_give_a_page(name, tmp_path):
    stored = Path(__file__).parents[1] / "data" / f"{name}.json"
    assert CliRunner().invoke(app, ["report", str(stored), "--out", str(tmp_path / "a.html")]).exit_code == 0
    assert "Predicted return" in (tmp_path / "a.html").read_text(encoding="utf-8")


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda stored: json.dumps(stored)[:200], "not a whole offenv result"),
        (lambda stored: "[1, 2]", "not a whole offenv result"),
        (lambda stored: "{}", "no 'format_version'"),
        (lambda stored: json.dumps(stored | {"format_version": 9}), "Upgrade"),
        (lambda stored: json.dumps(stored | {"value": "high"}), "not a whole offenv result"),
        (lambda stored: json.dumps(stored | {"evidence": {"errors": 1}}), "not a whole offenv result"),
    ],
)
def test_a_spoilt_result_is_refused_and_the_old_page_kept(results, spoil, message, tmp_path):
    (tmp_path / "saved.json").write_text(spoil(results["estimate"].to_dict()))
    (tmp_path / "saved.html").write_text("old")
    done = CliRunner().invoke(app, ["report", str(tmp_path / "saved.json")])
    assert done.exit_code == 2 and message in done.output and "saved.json" in done.output
    assert (tmp_path / "saved.html").read_text() == "old"


def test_a_report_never_replaces_its_input(results, tmp_path):
    (saved := tmp_path / "saved.html").write_text(json.dumps(results["estimate"].to_dict()))
    assert "replace the input" in CliRunner().invoke(app, ["report", str(saved)]).output


def test_an_estimate_with_no_width_and_no_evidence_is_drawn(results, tmp_path):
    bare = replace(results["estimate"], value=0.0, interval=(0.0, 0.0), sim_value=0.0, evidence=None)
    assert "90% interval 0" in page_of(bare, tmp_path)
