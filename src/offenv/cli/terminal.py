"""What every command shares: results on standard output, everything else on standard error."""

import json
import os
import sys
import warnings
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, redirect_stdout
from pathlib import Path
from typing import Any, NoReturn

import typer
from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn

from offenv.cli.interrupts import was_interrupted
from offenv.core.errors import InputError, InputWarning
from offenv.core.gate import GateCheck
from offenv.core.progress import Advance, reporting_to

BAD_INPUT, UNSUPPORTED, GATE_FAILED = 2, 3, 4


@contextmanager
def working() -> Iterator[None]:
    """Shows progress and warnings, and turns bad input into one message and its exit status."""
    try:
        with _stdout_diverted(), _progress_bars(), warnings.catch_warnings():
            warnings.simplefilter("default", InputWarning)
            warnings.showwarning = lambda message, *_: print(f"Warning: {message}", file=sys.stderr)
            yield
    except InputError as error:
        print(f"Error: {error}", file=sys.stderr)
        raise typer.Exit(BAD_INPUT) from None
    except SystemExit as error:  # its status would pass for ours
        print(f"Error: Your code called sys.exit({error.code!r}). It must return.", file=sys.stderr)
        raise typer.Exit(BAD_INPUT) from None
    if was_interrupted():
        raise KeyboardInterrupt


def show(text: str, record: dict[str, Any], as_json: bool) -> None:
    print(json.dumps(record, allow_nan=False) if as_json else text)


def finish(
    result: Any, report: Path | None, judged: Iterable[Any], gate: Sequence[GateCheck] = ()
) -> NoReturn:
    """Write the report, and exit by the gate and by the verdicts of the `judged`.

    It comes after the result has been printed, so that a full disk does not lose that.
    """
    if report is not None:
        with working():
            from offenv.report.page import write_result

            write_result(result, report, gate)
            print(f"The report is in {report}")
    if not all(each.passed for each in gate):
        raise typer.Exit(GATE_FAILED)
    raise typer.Exit(UNSUPPORTED * any(each.verdict == "unsupported" for each in judged))


@contextmanager
def _stdout_diverted() -> Iterator[None]:
    """Users' code may print, from Python or from C, and that must not end up among the JSON."""
    sys.stdout.flush()  # or a result that is still in the buffer would be diverted too
    original = os.dup(1)
    os.dup2(2, 1)
    try:
        with redirect_stdout(sys.stderr):
            yield
    finally:
        sys.stdout.flush()
        os.dup2(original, 1)
        os.close(original)


@contextmanager
def _progress_bars() -> Iterator[None]:
    console = Console(stderr=True)
    columns = (TextColumn("{task.description}", markup=False), BarColumn(), TimeElapsedColumn())
    with Progress(*columns, console=console, transient=True, disable=not console.is_terminal) as bars:

        @contextmanager
        def bar(label: str, total: float) -> Iterator[Advance]:
            task = bars.add_task(label, total=float(total))
            try:
                yield lambda amount: bars.advance(task, float(amount))
            finally:
                bars.remove_task(task)

        with reporting_to(bar):
            yield
