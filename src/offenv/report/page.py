"""From a result, live or saved, to its page."""

import json
from collections.abc import Sequence
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING

from jinja2 import Environment, PackageLoader, StrictUndefined, Template, TemplateError

from offenv.core import backtest, comparison, gate, results, text, trials, tuning
from offenv.core.backtest import Backtest
from offenv.core.comparison import Comparison
from offenv.core.diagnostics import verdict_of
from offenv.core.errors import InputError
from offenv.core.parameter_text import findings, gap_table
from offenv.core.results import Estimate
from offenv.core.trials import Plan, Trials
from offenv.core.tuning import Tuning
from offenv.report.charts import Axis, outliers, panel, traces
from offenv.storage.atomic import replacing

if TYPE_CHECKING:
    from offenv.grounding.simulator import GroundedSimulator

Result = Estimate | Comparison | Backtest | Plan | Trials | Tuning
# Each kind of result but an estimate: a key that tells its JSON from those below, and its words.
_KINDS = {
    Plan: ("plan", trials),
    Trials: ("trials", trials),
    Tuning: ("gain", tuning),
    Backtest: ("real", backtest),
    Comparison: ("estimates", comparison),
}

_LARGEST_FILE = 200 * 2**20
_MALFORMED = (ValueError, KeyError, TypeError, AttributeError, IndexError, StopIteration, ArithmeticError)


def write_report(result: "Result | GroundedSimulator", path: str | PathLike[str]) -> None:
    """Write what `evaluate`, `compare`, `backtest` or `ground` returned as one HTML file, for use offline."""
    _write(_render(result) if isinstance(result, Result) else _render_grounding(result), path)


def write_result(result: Result, path: Path, checks: Sequence[gate.GateCheck]) -> None:
    """Write a result's page, with how it fared at a gate."""
    _write(_render(result, checks), path)


def report_saved(source: Path, path: Path) -> None:
    """`source` holds what `--json` printed."""
    try:
        if source.stat().st_size > _LARGEST_FILE:
            raise InputError(f"it is over {_LARGEST_FILE >> 20} MB, which no result is.")
        stored = json.loads(source.read_bytes())
        kind = next((kind for kind, (key, _) in _KINDS.items() if key in stored), Estimate)
        page = _render(kind.from_dict(stored), gate.from_dict(stored))
    except OSError as error:
        raise InputError(f"Cannot read {source}: {error.strerror}. Check the path.") from None
    except InputError as error:
        raise InputError(f"{source}: {error}") from None
    except (*_MALFORMED, RecursionError, TemplateError) as error:
        raise InputError(
            f"{source} is not a whole offenv result ({type(error).__name__}: {error}). Save one with "
            "offenv evaluate ... --json > result.json"
        ) from None
    _write(page, path)


def _write(page: str, path: str | PathLike[str]) -> None:
    with replacing(path) as file:
        file.write(page.encode(errors="xmlcharrefreplace"))


def _render(result: Result, checks: Sequence[gate.GateCheck] = ()) -> str:
    if isinstance(result, Estimate):
        return _template("estimate.html").render(estimate=result, checks=checks)
    kind = next(kind for kind in _KINDS if isinstance(result, kind))
    return _template(f"{kind.__name__.lower()}.html").render(
        result=result, words=_KINDS[kind][1], checks=checks
    )


def _render_grounding(better: object) -> str:
    # Imported here, so that `offenv report` loads no simulator.
    from offenv.grounding.simulator import CONFIDENCE, GroundedSimulator

    if not isinstance(better, GroundedSimulator):
        raise InputError(
            "A report is of what evaluate, compare, backtest or ground returns, not a "
            f"{type(better).__name__}."
        )
    verdict = verdict_of(better.diagnostics)
    return _template("grounding.html").render(better=better, confidence=CONFIDENCE, verdict=verdict)


def _template(name: str) -> Template:
    pages = Environment(
        loader=PackageLoader("offenv.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    words = {"text": text, "gate": gate, "results": results, "findings": findings, "gap_table": gap_table}
    pages.globals |= words | {"Axis": Axis, "panel": panel, "traces": traces, "outliers": outliers}  # pyright: ignore[reportAttributeAccessIssue]
    return pages.get_template(name)
