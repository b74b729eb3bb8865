"""The commands. Each imports what it needs when it runs, so that `--help` is quick."""

from pathlib import Path
from typing import Annotated, Any

import typer

import offenv
from offenv.cli.loading import load_policy, load_simulator, named_policies
from offenv.cli.terminal import UNSUPPORTED, show, working
from offenv.core.results import describe
from offenv.estimators.names import NAMES

app = typer.Typer(
    help="Predict how a policy will do on the real system, from a simulator and logs of other controllers.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)

Sim = Annotated[str, typer.Option(metavar="ID|file.py:name", help="A Gymnasium id, or your own simulator.")]
LogsPath = Annotated[
    Path, typer.Option(help="A CSV or Parquet file of the real system, or a folder of them.")
]
Gamma = Annotated[float, typer.Option(help="The discount.")]
Horizon = Annotated[
    float | None, typer.Option(help="In steps, or inf.  [default: the simulator's step limit]")
]
Method = Annotated[str, typer.Option(help=f"One of {', '.join(NAMES)}.")]
Beta = Annotated[str, typer.Option(help="How beta is learnt: logistic, tanh or squared.")]
Readout = Annotated[str, typer.Option(help="Whose rewards the paper's variants weigh: logged or simulator.")]
Confidence = Annotated[float, typer.Option(help="Of the interval.")]
Seed = Annotated[int, typer.Option(help="One seed gives one result.")]
Starts = Annotated[str, typer.Option(help="reset for the simulator's starts, or logs for the logs'.")]
Json = Annotated[bool, typer.Option("--json", help="Print one JSON object and nothing else.")]
Columns = Annotated[
    list[str] | None, typer.Option(help="Columns of the logs, by name or glob. Repeat it or use commas.")
]
Column = Annotated[str | None, typer.Option(help="A column of the logs.")]
EndedEarly = Annotated[
    str, typer.Option(help="truncated or terminated: an episode that stops short, unmarked.")
]


@app.command()
def demo(seed: Seed = 0, as_json: Json = False) -> None:
    """Run a built-in example, and show the truth beside the estimate."""
    with working():
        from offenv.bench.demo import STORY, run_demo

        estimate, truth = run_demo(seed)
    show(f"{STORY}\n\n{describe(estimate, truth)}", {**estimate.to_dict(), "truth": truth}, as_json)
    raise typer.Exit(UNSUPPORTED * (estimate.verdict == "unsupported"))


@app.command()
def evaluate(
    sim: Sim,
    policy: Annotated[str, typer.Option(metavar="file.py:name", help="The policy to evaluate.")],
    logs: LogsPath,
    gamma: Gamma = 1.0,
    horizon: Horizon = None,
    method: Method = "auto",
    confidence: Confidence = 0.9,
    seed: Seed = 0,
    starts: Starts = "reset",
    beta: Beta = "logistic",
    readout: Readout = "logged",
    name: Annotated[
        str | None, typer.Option(help="The policy's name in the logs, if it has episodes there.")
    ] = None,
    observation: Columns = None,
    action: Columns = None,
    next_observation: Columns = None,
    reward: Column = None,
    episode: Column = None,
    terminated: Column = None,
    time: Column = None,
    policy_column: Column = None,
    ended_early: EndedEarly = "truncated",
    as_json: Json = False,
) -> None:
    """Estimate one policy's real return. Exit status: 0 done, 2 bad input, 3 done but unsupported."""
    with working():
        inputs = load_policy(policy), load_simulator(sim), _read_logs(locals())
        estimate = offenv.evaluate(*inputs, name=name, **_options(locals()))
    show(str(estimate), estimate.to_dict(), as_json)
    raise typer.Exit(UNSUPPORTED * (estimate.verdict == "unsupported"))


@app.command()
def compare(
    sim: Sim,
    policy: Annotated[
        list[str], typer.Option(metavar="[NAME=]file.py:name", help="Repeat it for each policy.")
    ],
    logs: LogsPath,
    gamma: Gamma = 1.0,
    horizon: Horizon = None,
    method: Method = "auto",
    confidence: Confidence = 0.9,
    seed: Seed = 0,
    starts: Starts = "reset",
    beta: Beta = "logistic",
    readout: Readout = "logged",
    observation: Columns = None,
    action: Columns = None,
    next_observation: Columns = None,
    reward: Column = None,
    episode: Column = None,
    terminated: Column = None,
    time: Column = None,
    policy_column: Column = None,
    ended_early: EndedEarly = "truncated",
    as_json: Json = False,
) -> None:
    """Estimate several policies' real returns. Exit status 3 means that at least one is unsupported."""
    with working():
        inputs = named_policies(policy), load_simulator(sim), _read_logs(locals())
        estimates = offenv.compare(*inputs, **_options(locals()))
    show(str(estimates), estimates.to_dict(), as_json)
    raise typer.Exit(UNSUPPORTED * any(each.verdict == "unsupported" for each in estimates.values()))


@app.command()
def bench(
    task: Annotated[
        str,
        typer.Argument(
            help="The paper's taxi, cartpole, reacher, halfcheetah, kinova or kinova-gazebo; "
            "all, for the first five; "
            "or gaps, no-harm, exact, speed, or one system in those."
        ),
    ],
    methods: Annotated[str | None, typer.Option(help="With commas.  [default: the task's own]")] = None,
    episodes: Annotated[int | None, typer.Option(min=1, help="To log.  [default: the task's own]")] = None,
    seeds: Annotated[
        int | None, typer.Option(min=1, help="Data sets for each cell.  [default: the task's own]")
    ] = None,
    results: Annotated[
        Path | None,
        typer.Option(help="Keeps each finished cell, to resume from.  [default: under offenv-results]"),
    ] = None,
    figures: Annotated[
        Path | None, typer.Option(help="Also run the paper's sweeps, and draw them in this folder.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Measure the estimators on simulated stand-ins for real systems, whose truth is known."""
    with working():
        from offenv.bench.suites import run_suite

        outcome = run_suite(task, _listed([methods] if methods else None), episodes, seeds, results, figures)
    show(outcome.text, outcome.record, as_json)


def _options(given: dict[str, Any]) -> dict[str, Any]:
    return {
        key: given[key]
        for key in ("gamma", "horizon", "method", "confidence", "seed", "starts", "beta", "readout")
    }


def _read_logs(given: dict[str, Any]) -> Any:
    several = {key: _listed(given[key]) for key in ("observation", "action", "next_observation")}
    single = {key: given[key] for key in ("reward", "episode", "terminated", "time")}
    single["policy"] = given["policy_column"]
    # An empty name sets a default column aside, as [] does in Python.
    columns: dict[str, Any] = several | {key: [] if name == "" else name for key, name in single.items()}
    return offenv.read_logs(given["logs"], ended_early=given["ended_early"], **columns)


def _listed(values: list[str] | None) -> list[str] | None:
    return values and [item.strip() for value in values for item in value.split(",") if item.strip()]


def main() -> None:
    app(prog_name="offenv")
