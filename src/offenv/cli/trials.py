"""The commands for real trials: `plan` and `update`."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

import typer

import offenv
from offenv.cli.log_options import Json
from offenv.cli.outputs import check_own_kind, check_report
from offenv.cli.request import Report, Seed
from offenv.cli.study_file import read_study
from offenv.cli.terminal import show, working
from offenv.core.errors import InputError, warn
from offenv.storage.atomic import replacing

app = typer.Typer()

_Source = Annotated[
    Path | None, typer.Argument(metavar="COMPARISON", help="What compare or update printed with --json.")
]
_Outcomes = Annotated[
    Path | None,
    typer.Option(
        metavar="outcomes.csv", help="A table of real episodes: policy, return and maybe terminated."
    ),
]
_Range = Annotated[
    str | None,
    typer.Option(metavar="LOW,HIGH", help="The lowest and highest return that an episode can have."),
]
_Study = Annotated[
    Path | None, typer.Option(metavar="study.toml", help="Its [trials] table gives what no flag does.")
]
_Out = Annotated[Path | None, typer.Option("--out", "-o", help="Also write the JSON to this file.")]
_ENDINGS = {"": None, "terminated": True, "truncated": False}


@app.command()
def plan(
    comparison: _Source = None,
    budget: Annotated[int | None, typer.Option(help="How many real episodes to run next.")] = None,
    outcomes: _Outcomes = None,
    exclude: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="A policy that you will not run. Repeat it.")
    ] = None,
    return_range: _Range = None,
    study: _Study = None,
    seed: Seed = 0,
    out: _Out = None,
    report: Report = None,
    as_json: Json = False,
) -> None:
    """Say which policies to run on the real system, and how often, to find the best one."""
    with working():
        from offenv.decisions.outcomes import NoOutcomes

        job = _Job.of("plan", study, comparison, outcomes, out, report)
        if (budget := job.budget if budget is None else budget) is None:
            raise InputError(
                "The budget is missing. Give --budget, or a --study that has one under [trials]."
            )
        source, options = job.comparison, {"return_range": _ends(return_range), "seed": seed}
        if job.outcomes and not (outcomes or job.outcomes.exists()):
            warn(f"There is no {job.outcomes} yet, so this plan is from the comparison alone.")
        elif job.outcomes:
            try:
                source = offenv.update(source, job.outcomes, **options)
            except NoOutcomes:
                warn(f"{job.outcomes} has no rows yet, so this plan is from the comparison alone.")
        result = offenv.plan(source, budget, exclude=exclude or (), **options)
    job.finish(result, as_json)


@app.command()
def update(
    comparison: _Source = None,
    outcomes: _Outcomes = None,
    outcome: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NAME=RETURN",
            help="A real episode, in place of a table. Repeat it, or use commas. A return may end in "
            ":terminated or :truncated.",
        ),
    ] = None,
    return_range: _Range = None,
    study: _Study = None,
    seed: Seed = 0,
    out: _Out = None,
    report: Report = None,
    as_json: Json = False,
) -> None:
    """Fold the returns of real episodes into a comparison, with no refit."""
    with working():
        job = _Job.of("trials", study, comparison, outcomes, out, report)
        if outcome and job.outcomes and (outcomes or job.outcomes.exists()):
            raise InputError(f"Both --outcome and {job.outcomes} give outcomes. Add these to that table.")
        returns, terminated = _episodes(outcome) if outcome else (job.outcomes, None)
        if returns is None:
            raise InputError("The outcomes are missing. Give --outcomes FILE, or --outcome NAME=RETURN.")
        result = offenv.update(
            job.comparison, returns, terminated=terminated, return_range=_ends(return_range), seed=seed
        )
    job.finish(result, as_json)


@dataclass(frozen=True)
class _Job:
    """The files of one command, from its flags and its study."""

    comparison: Path
    outcomes: Path | None
    budget: int | None
    out: Path | None
    report: Path | None

    @classmethod
    def of(cls, kind: str, study: Path | None, *paths: Path | None) -> "_Job":
        (comparison, outcomes, out, report), keys = paths, read_study(study) if study else {}
        comparison = comparison or (Path(keys["comparison"]) if "comparison" in keys else None)
        outcomes = outcomes or (Path(keys["outcomes"]) if "outcomes" in keys else None)
        if comparison is None:
            raise InputError(
                "The comparison is missing. Save one with offenv compare ... --json > comparison.json, and "
                "give its path, or a --study that has it under [trials]."
            )
        inputs = [path for path in (study, comparison, outcomes) if path]
        check_report(report, inputs)
        if out:
            check_own_kind(out, inputs, f"offenv's {kind}", lambda path: _kind_of(path) == kind)
        if out and report and out.resolve() == report.resolve():
            raise InputError(f"--out and --report are both {out}. Give each a file of its own.")
        return cls(comparison, outcomes, keys.get("budget"), out, report)

    def finish(self, result: Any, as_json: bool) -> None:
        """The files come after the result has been printed, so that a full disk does not lose it."""
        record = result.to_dict()
        show(str(result), record, as_json)
        with working():
            if self.out:
                with replacing(self.out) as file:
                    file.write(f"{json.dumps(record, allow_nan=False)}\n".encode())
                print(f"The JSON is in {self.out}")
            if self.report:
                offenv.write_report(result, self.report)
                print(f"The report is in {self.report}")


def _kind_of(path: Path) -> str | None:
    try:
        with path.open("rb") as file:
            start = file.read(64)
    except OSError:
        return None
    kinds = (kind for kind in ("plan", "trials") if f', "{kind}": '.encode() in start)
    return next(kinds, None) if start.startswith(b'{"format_version": ') else None


def _episodes(flags: list[str]) -> tuple[dict[str, list[float]], dict[str, list[bool | None]]]:
    returns, terminated = {}, {}
    for flag in flags:
        name, _, episodes = flag.rpartition("=")
        for episode in episodes.split(","):
            number, _, ending = episode.partition(":")
            try:
                returns.setdefault(name.strip(), []).append(float(number if name else ""))
                terminated.setdefault(name.strip(), []).append(_ENDINGS[ending.strip().lower()])
            except (ValueError, KeyError):
                raise InputError(
                    f"--outcome is {flag!r}. Write NAME=RETURN, as in a=20 or a=3.5:terminated,20:truncated."
                ) from None
    return returns, terminated


def _ends(text: str | None) -> tuple[float | None, float | None] | None:
    if text is None:
        return None
    try:
        low, high = (float(end) if end.strip() else None for end in text.split(","))
    except ValueError:
        raise InputError(f"--return-range is {text!r}. Write LOW,HIGH, as in 0,20.") from None
    return low, high
