"""From a result, live or saved, to its page."""

import json
from os import PathLike
from pathlib import Path

from jinja2 import Environment, PackageLoader, StrictUndefined, TemplateError

from offenv.core import backtest, comparison, results, text
from offenv.core.backtest import Backtest
from offenv.core.comparison import Comparison
from offenv.core.errors import InputError
from offenv.core.results import Estimate
from offenv.report.charts import Axis, panel
from offenv.storage.atomic import replacing

Result = Estimate | Comparison | Backtest

_LARGEST_FILE = 200 * 2**20
_MALFORMED = (ValueError, KeyError, TypeError, AttributeError, IndexError, StopIteration, ArithmeticError)


def write_report(result: Result, path: str | PathLike[str]) -> None:
    """Write what `evaluate`, `compare` or `backtest` returned as one HTML file that works offline."""
    if not isinstance(result, Result):
        raise InputError(
            f"A report is of what evaluate, compare or backtest returns, not a {type(result).__name__}."
        )
    _write(_render(result), path)


def report_saved(source: Path, path: Path) -> None:
    """`source` holds what `--json` printed."""
    try:
        if source.stat().st_size > _LARGEST_FILE:
            raise InputError(f"it is over {_LARGEST_FILE >> 20} MB, which no result is.")
        stored = json.loads(source.read_bytes())
        kind = Backtest if "real" in stored else Comparison if "estimates" in stored else Estimate
        page = _render(kind.from_dict(stored))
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


def _render(result: Result) -> str:
    pages = Environment(
        loader=PackageLoader("offenv.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    pages.globals |= {"text": text, "results": results, "Axis": Axis, "panel": panel}  # pyright: ignore[reportAttributeAccessIssue]
    if isinstance(result, Estimate):
        return pages.get_template("estimate.html").render(estimate=result)
    if isinstance(result, Comparison):
        return pages.get_template("comparison.html").render(result=result, words=comparison)
    return pages.get_template("backtest.html").render(result=result, words=backtest)
