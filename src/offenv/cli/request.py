"""The options that `evaluate`, `compare`, `backtest` and `ground` share, and what they load."""

import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any

import typer

import offenv
from offenv.cli.loading import keyword_options, load_simulator, named
from offenv.cli.log_options import LogOptions
from offenv.core.episodes import Logs
from offenv.core.errors import InputError

Seed = Annotated[int, typer.Option(help="One seed gives one result.")]
Report = Annotated[Path | None, typer.Option(metavar="out.html", help="Also write a report to this file.")]
Grounded = Annotated[
    Path | None, typer.Option(metavar="better.npz", help="What `offenv ground` saved for these inputs.")
]
WorkerCount = Annotated[
    int | None, typer.Option("--workers", metavar="N", help="Spread the work over N local processes.")
]
Scheduler = Annotated[
    str | None, typer.Option(metavar="ADDRESS", help="Spread the work over the Dask cluster there.")
]


@dataclass(frozen=True)
class Inputs(LogOptions):
    sim: Annotated[
        str | None,
        typer.Option(metavar="ID|file.py:name|model.xml", help="A Gymnasium id, or your own simulator."),
    ] = None
    sim_option: Annotated[
        list[str] | None, typer.Option(metavar="KEY=VALUE", help="For making the simulator. Repeat it.")
    ] = None
    logs: Annotated[Path | None, typer.Option(help="A file or folder of the real system's logs.")] = None
    options: dict[str, Any] = field(default_factory=dict)  # those of the schema in core/options.py

    def simulator(self) -> Any:
        if self.sim is None:
            raise InputError("The simulator is missing. Give --sim, or a --study that has one.")
        options = self.from_study.get("sim_options", {}) if "sim" in self.from_study else {}
        return load_simulator(self.sim, options | keyword_options(self.sim_option or []))

    def read_logs(self) -> Logs:
        if self.logs is None:
            raise InputError("The logs are missing. Give --logs, or a --study that has them.")
        return offenv.read_logs(self.logs, **self.for_read_logs())

    def paths(self) -> list[Path]:
        """Lists the files and folders that the options name, which no output may replace."""
        return [
            file_of(each)
            for each in (self.study, self.logs, self.sim, self.options.get("calibration"))
            if each
        ]


@dataclass(frozen=True)
class Request(Inputs):
    rollouts: Annotated[
        list[str] | None,
        typer.Option(metavar="[NAME=]PATH", help="In place of --sim: a policy's simulated episodes."),
    ] = None
    policy: Annotated[
        list[str] | None,
        typer.Option(
            metavar="[NAME=]file.py:name|MODEL",
            help="In Python, ONNX, SB3 or PyTorch; or a name in the study. Repeat it to compare.",
        ),
    ] = None
    allow_pickle: Annotated[bool, typer.Option(help="Trust a pickled policy, which can run any code.")] = (
        False
    )
    normalization: Annotated[
        str | None, typer.Option(help="The policy's observation statistics, or none.  [default: beside it]")
    ] = None
    rescale_actions: Annotated[
        bool | None, typer.Option(help="Stretch actions from -1..1 to the action space.")
    ] = None
    deterministic: Annotated[
        bool | None, typer.Option(help="Of a Stable-Baselines3 policy; it is, by default.")
    ] = None
    report: Report = None

    def policies(self) -> dict[str, Any]:
        flags = {key: getattr(self, key) for key in ("normalization", "rescale_actions", "deterministic")}
        flags = {key: value != "none" and value for key, value in flags.items() if value is not None}
        return {
            name: offenv.load_policy(
                **{key: value for key, value in own.items() if key != "rollouts"} | flags,
                allow_pickle=self.allow_pickle,
            )
            for name, own in self._chosen().items()
        }

    def names_its_policy(self) -> bool:
        """Whether the user chose the name, so that it may mean logged episodes."""
        name, own = next(iter(self._chosen().items()))
        return own in self.from_study.get("policies", {}).values() or (self.policy or [""])[0].startswith(
            f"{name}="
        )

    def arguments(self) -> dict[str, Any]:
        """For the function of the same name as the command."""
        return {"sim": self._simulator_or_rollouts(), "logs": self.read_logs(), **self.options}

    def paths(self) -> list[Path]:
        sources = [own["source"] for own in self._chosen().values()] + [*self._rollouts().values()]
        return [*super().paths(), *map(file_of, sources)]

    def _rollouts(self) -> dict[str, str]:
        files = {name: own["rollouts"] for name, own in self._chosen().items() if "rollouts" in own}
        return files | named(self.rollouts or [], "--rollouts")

    def _chosen(self) -> dict[str, dict[str, Any]]:
        listed = self.from_study.get("policies", {})
        if not (self.policy or listed):
            raise InputError("The policy is missing. Give --policy, or a --study that has policies.")
        given = named(self.policy or [], "--policy")
        return {
            each if each in listed else name: listed.get(each, {"source": each})
            for name, each in given.items()
        } or listed

    def _simulator_or_rollouts(self) -> Any:
        chosen, files = self._chosen(), self._rollouts()
        overridden = self.sim is not None and "sim" not in self.from_study
        if self.sim is not None and files and overridden == bool(self.rollouts):
            raise InputError("There is both a simulator and files of its rollouts. Give one or the other.")
        if files and not overridden:
            logs = {name: offenv.read_logs(path, **self.for_read_logs()) for name, path in files.items()}
            return offenv.RecordedSimulator(
                next(iter(logs.values())) if len(chosen) == len(logs) == 1 else logs
            )
        if self.sim is None:
            raise InputError("The simulator is missing. Give --sim or --rollouts, or a --study that has one.")
        return self.simulator()


def file_of(reference: str | Path) -> Path:
    return Path(re.sub(r"(?<=\.py):\w+$", "", str(reference)))
