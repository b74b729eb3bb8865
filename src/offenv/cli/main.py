"""The commands. Each imports what it needs when it runs, so that `--help` is quick."""

import sys
from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Any

import typer

import offenv
from offenv.cli import train, trials, tune
from offenv.cli.gate import GatedRequest
from offenv.cli.inspection_text import describe_inspection
from offenv.cli.log_options import Json, LogOptions, split
from offenv.cli.outputs import check_report
from offenv.cli.replay_text import replay_lines
from offenv.cli.request import Grounded, Inputs, Report, Request, Scheduler, Seed, WorkerCount
from offenv.cli.shared import takes
from offenv.cli.terminal import BAD_INPUT, UNSUPPORTED, finish, show, working
from offenv.core import gate
from offenv.core.diagnostics import verdict_of
from offenv.core.errors import InputError
from offenv.core.options import BacktestOptions, GroundOptions, Options, check_options
from offenv.core.parameter_text import findings
from offenv.core.results import FORMAT_VERSION, Estimate, describe
from offenv.core.words import listed
from offenv.parallel.cluster import connected

app = typer.Typer(
    help="Predict how a policy will do on the real system, from a simulator and logs of other controllers.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
app.add_typer(trials.app)
app.add_typer(tune.app)
app.add_typer(train.app)


@app.command()
def demo(seed: Seed = 0, report: Report = None, as_json: Json = False) -> None:
    """Run a built-in example, and show the truth beside the estimate."""
    with working():
        from offenv.bench.demo import STORY, run_demo

        check_report(report)
        estimate, truth = run_demo(seed)
    show(f"{STORY}\n\n{describe(estimate, truth)}", {**estimate.to_dict(), "truth": truth}, as_json)
    finish(estimate, report, [estimate])


@app.command()
@takes(GatedRequest, Options)
def evaluate(
    request: GatedRequest,
    name: Annotated[
        str | None, typer.Option(help="The policy's name in the logs, if it has episodes there.")
    ] = None,
    grounded: Grounded = None,
) -> None:
    """Estimate one policy's real return. Exit status: 0 done, 2 bad input, 3 unsupported, 4 gate failed."""
    with working():
        check_report(request.report, request.paths())
        (label, policy), *others = request.policies().items()
        if others:
            raise InputError(
                f"There are {1 + len(others)} policies. Choose one with --policy, or use compare."
            )
        name = label if name is None and request.names_its_policy() else name
        arguments = request.arguments()
        judge = request.gate({name or label: policy}, arguments)
        estimate = offenv.evaluate(policy, name=name, grounded=grounded, **arguments)
    _answer(request, estimate, [estimate], judge(estimate))


@app.command()
@takes(GatedRequest, Options)
def compare(
    request: GatedRequest,
    grounded: Grounded = None,
    workers: WorkerCount = None,
    scheduler: Scheduler = None,
) -> None:
    """Estimate and rank several policies. Exit status 3 means that at least one is unsupported."""
    with working():
        check_report(request.report, request.paths())
        policies, arguments = request.policies(), request.arguments()
        judge = request.gate(policies, arguments)
        with connected(workers, scheduler) as client:
            estimates = offenv.compare(policies, grounded=grounded, client=client, **arguments)
    _answer(request, estimates, list(estimates.values()), judge(estimates))


@app.command()
@takes(Request, BacktestOptions)
def backtest(
    request: Request,
    workers: WorkerCount = None,
    scheduler: Scheduler = None,
) -> None:
    """Predict each logged policy from the others' episodes, and score that against its own."""
    with working():
        check_report(request.report, request.paths())
        policies, arguments = request.policies(), request.arguments()
        with connected(workers, scheduler) as client:
            result = offenv.backtest(policies, client=client, **arguments)
    show(str(result), result.to_dict(), request.as_json)
    finish(result, request.report, [])


@app.command()
@takes(Inputs, GroundOptions)
def ground(
    inputs: Inputs,
    out: Annotated[
        Path | None, typer.Option("--out", "-o", help="The file to write.  [default: the study's grounded]")
    ] = None,
    export: Annotated[
        Path | None, typer.Option(metavar="fitted.xml", help="Write the MuJoCo model with the fitted values.")
    ] = None,
    randomization: Annotated[
        Path | None, typer.Option(metavar="ranges.json", help="Write each parameter's range, for training.")
    ] = None,
    # Not called `report`, which in a study is the page of its estimates.
    page: Annotated[
        Path | None, typer.Option("--report", metavar="out.html", help="Also write a report to this file.")
    ] = None,
) -> None:
    """Correct the simulator by the logs once, and save that for --grounded. Status 3: the logs look wrong."""
    with working():
        from offenv.cli.handover import Handover
        from offenv.grounding.simulator import CONFIDENCE

        path = out or inputs.from_study.get("grounded")
        files = Handover(path and Path(path), export, randomization, page)
        files.check_paths(inputs.paths())
        sim, logs = inputs.simulator(), inputs.read_logs()
        files.check_simulator(sim, check_options(inputs.options, GroundOptions)["parameters"])
        better = offenv.ground(sim, logs, **inputs.options)
        if path:
            better.save(path)
        written, record = files.write(better)
    corrections = listed(better.corrections or ["nothing"])
    lines = [
        f"The simulator, corrected with {corrections}, is in {path}"
        if path
        else f"The simulator was corrected with {corrections}.",
        *findings(better.parameters, CONFIDENCE).lines(),
        *replay_lines(better.evidence),
        *(["", *written] if written else []),
    ]
    record = {
        "format_version": FORMAT_VERSION,
        "path": path and str(path),
        "corrections": better.corrections,
        "diagnostics": [asdict(each) for each in better.diagnostics],
        "parameters": {name: asdict(each) for name, each in better.parameters.items()},
        **record,
    }
    show("\n".join(lines), record, inputs.as_json)
    raise typer.Exit(UNSUPPORTED if verdict_of(better.diagnostics) == "unsupported" else 0)


@app.command()
@takes(LogOptions)
def inspect(
    options: LogOptions,
    logs: Annotated[Path | None, typer.Argument(metavar="PATH", help="A file or folder of logs.")] = None,
) -> None:
    """Show what some logs hold, and suggest a mapping of their columns."""
    with working():
        from offenv.checks.inspection import faults_in
        from offenv.logs.inspection import inspect_logs

        if logs is None:
            raise InputError("The logs are missing. Give their path, or a --study that has them.")
        found = inspect_logs(Path(logs), options.for_read_logs(), faults_in)
    show(describe_inspection(found), found, options.as_json)
    raise typer.Exit(BAD_INPUT * found["refused"])


@app.command()
def report(
    result: Annotated[
        Path, typer.Argument(help="What demo, evaluate, compare or backtest printed with --json.")
    ],
    out: Annotated[
        Path | None, typer.Option("--out", "--report", "-o", help="The page.  [default: RESULT, as .html]")
    ] = None,
) -> None:
    """Write a saved result as one HTML file that works offline."""
    with working():
        from offenv.report.page import report_saved

        out = out or result.parent / f"{result.stem}.html"
        check_report(out, [result])
        report_saved(result, out)
    print(f"The report is in {out}")


@app.command()
def bench(
    task: Annotated[
        str,
        typer.Argument(
            help="The paper's taxi, cartpole, reacher, reacher-0.05, reacher-0.125, halfcheetah or kinova; "
            "all, for those; kinova-gazebo; "
            "or gaps, no-harm, exact, coverage, walkers, generated, metrics, tuning, overlap, advice, speed, "
            "scale, overhead, or one system in the first five."
        ),
    ],
    methods: Annotated[str | None, typer.Option(help="With commas.  [default: the task's own]")] = None,
    episodes: Annotated[int | None, typer.Option(min=1, help="To log.  [default: the task's own]")] = None,
    seeds: Annotated[
        int | None, typer.Option(min=1, help="Data sets for each cell.  [default: the task's own]")
    ] = None,
    first_seed: Annotated[int, typer.Option(min=0, help="The seed of the first data set.")] = 1000,
    results: Annotated[
        Path | None,
        typer.Option(help="Keeps each finished cell, to resume from.  [default: under offenv-results]"),
    ] = None,
    figures: Annotated[
        Path | None, typer.Option(help="Also run the paper's sweeps, and draw them in this folder.")
    ] = None,
    workers: WorkerCount = None,
    scheduler: Scheduler = None,
    as_json: Json = False,
) -> None:
    """Measure the estimators on simulated stand-ins for real systems, whose truth is known."""
    with working(), connected(workers, scheduler) as client:
        from offenv.bench.suites import run_suite

        named = split([methods] if methods else None)
        outcome = run_suite(task, named, episodes, seeds, results, figures, client, first_seed)
    show(outcome.text, outcome.record, as_json)


def _answer(request: Request, result: Any, estimates: list[Estimate], checks: list[gate.GateCheck]) -> None:
    lines = [str(result), *replay_lines(estimates[0].evidence), *gate.describe(checks)]
    show("\n".join(lines), result.to_dict() | gate.to_dict(checks), request.as_json)
    if request.as_json and not all(each.passed for each in checks):  # so that the job's log says why
        print("\n".join(gate.describe(checks)[1:]), file=sys.stderr)
    finish(result, request.report, estimates, checks)


def main() -> None:
    """Serves scripts that were installed before `offenv.__main__` became the entry point."""
    app(prog_name="offenv")
