"""The options that several commands share, declared once, and what they load."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass, field, fields
from functools import wraps
from pathlib import Path
from typing import Annotated, Any

import typer

import offenv
from offenv.cli.loading import keyword_options, load_simulator, named
from offenv.cli.study_file import read_study
from offenv.cli.terminal import working
from offenv.core.errors import InputError
from offenv.core.references import load_object
from offenv.estimators.names import NAMES
from offenv.storage.atomic import check_destination

Seed = Annotated[int, typer.Option(help="One seed gives one result.")]
Json = Annotated[bool, typer.Option("--json", help="Print one JSON object and nothing else.")]
Report = Annotated[Path | None, typer.Option(metavar="out.html", help="Also write a report to this file.")]
_Columns = Annotated[
    list[str] | None, typer.Option(help="Columns of the logs, by name or glob. Repeat it or use commas.")
]
_Column = Annotated[str | None, typer.Option(help="A column of the logs.")]


@dataclass(frozen=True)
class LogOptions:
    study: Annotated[
        Path | None, typer.Option(metavar="study.toml", help="A file of these options. Flags override it.")
    ] = None
    observation: _Columns = None
    action: _Columns = None
    next_observation: _Columns = None
    reward: Annotated[
        str | None, typer.Option(help="A column of the logs, or a function as file.py:name.")
    ] = None
    success: Annotated[str | None, typer.Option(help="A column of flags, in place of rewards.")] = None
    episode: _Column = None
    terminated: _Column = None
    truncated: _Column = None
    time: _Column = None
    policy_column: _Column = None
    ended_early: Annotated[
        str, typer.Option(help="truncated or terminated: an episode that stops short, unmarked.")
    ] = "truncated"
    episode_length: Annotated[int | None, typer.Option(help="In steps, where nothing marks the ends.")] = None
    period: Annotated[
        float | None, typer.Option(help="Align streams to a control step of so many seconds.")
    ] = None
    as_json: Json = False
    from_study: dict[str, Any] = field(default_factory=dict)  # what it holds that no flag overrides

    def for_read_logs(self) -> dict[str, Any]:
        roles = ("observation", "action", "next_observation")
        options = {
            key: getattr(self, key) if key in self.from_study else split(getattr(self, key)) for key in roles
        }
        single = ("reward", "success", "episode", "terminated", "truncated", "time")
        options |= {key: getattr(self, key) for key in (*single, "ended_early", "episode_length", "period")}
        options["policy"] = self.policy_column
        if isinstance(self.reward, str) and ".py:" in self.reward:
            options["reward"] = load_object(self.reward)
        # An empty name sets a default column aside, as [] does in Python.
        return {key: [] if value == "" else value for key, value in options.items() if value is not None}


@dataclass(frozen=True)
class Request(LogOptions):
    sim: Annotated[
        str | None,
        typer.Option(metavar="ID|file.py:name|model.xml", help="A Gymnasium id, or your own simulator."),
    ] = None
    sim_option: Annotated[
        list[str] | None, typer.Option(metavar="KEY=VALUE", help="For making the simulator. Repeat it.")
    ] = None
    rollouts: Annotated[
        list[str] | None,
        typer.Option(metavar="[NAME=]PATH", help="In place of --sim: a policy's simulated episodes."),
    ] = None
    logs: Annotated[Path | None, typer.Option(help="A file or folder of the real system's logs.")] = None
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
    gamma: Annotated[float, typer.Option(help="The discount.")] = 1.0
    horizon: Annotated[
        float | None, typer.Option(help="In steps, or inf.  [default: the simulator's step limit]")
    ] = None
    method: Annotated[str, typer.Option(help=f"One of {', '.join(NAMES)}.")] = "auto"
    confidence: Annotated[float, typer.Option(help="Of the interval.")] = 0.9
    seed: Seed = 0
    starts: Annotated[str, typer.Option(help="reset for the simulator's starts, or logs for the logs'.")] = (
        "reset"
    )
    beta: Annotated[str, typer.Option(help="How beta is learnt: logistic, tanh or squared.")] = "logistic"
    readout: Annotated[
        str, typer.Option(help="Whose rewards the paper's variants weigh: logged or simulator.")
    ] = "logged"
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
        if self.logs is None:
            raise InputError("The logs are missing. Give --logs, or a --study that has them.")
        check_destination(self.report and Path(self.report), Path(self.logs))
        check_destination(self.report and Path(self.report), self.study)
        options = ("gamma", "horizon", "method", "confidence", "seed", "starts", "beta", "readout")
        inputs = {"sim": self._simulator(), "logs": offenv.read_logs(self.logs, **self.for_read_logs())}
        return inputs | {name: getattr(self, name) for name in options}

    def _chosen(self) -> dict[str, dict[str, Any]]:
        listed = self.from_study.get("policies", {})
        if not (self.policy or listed):
            raise InputError("The policy is missing. Give --policy, or a --study that has policies.")
        given = named(self.policy or [], "--policy")
        return {
            each if each in listed else name: listed.get(each, {"source": each})
            for name, each in given.items()
        } or listed

    def _simulator(self) -> Any:
        chosen = self._chosen()
        files = {name: own["rollouts"] for name, own in chosen.items() if "rollouts" in own}
        files |= named(self.rollouts or [], "--rollouts")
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
        options = {} if overridden else self.from_study.get("sim_options", {})
        return load_simulator(self.sim, options | keyword_options(self.sim_option or []))


def takes(shared: type[LogOptions]) -> Callable[[Callable[..., None]], Callable[..., None]]:
    """Shows Typer the fields of a command's first argument, and fills in what the study file gives."""
    declared = [each for each in inspect.signature(shared).parameters.values() if each.name != "from_study"]

    def decorate(command: Callable[..., None]) -> Callable[..., None]:
        @wraps(command, assigned=("__name__", "__doc__"))
        def flattened(context: typer.Context, **given: Any) -> None:
            with working():
                study = read_study(given["study"]) if given["study"] else {}
            sources = {key: context.get_parameter_source(key) for key in study.keys() & given.keys()}
            study = {
                key: v
                for key, v in study.items()
                if getattr(sources.get(key), "name", "DEFAULT") == "DEFAULT"
            }
            given |= {key: value for key, value in study.items() if key in given} | {"from_study": study}
            command(shared(**{each.name: given.pop(each.name) for each in fields(shared)}), **given)

        _, *own = inspect.signature(command).parameters.values()
        context = inspect.Parameter(
            "context", inspect.Parameter.POSITIONAL_OR_KEYWORD, annotation=typer.Context
        )
        parameters = [context, *own, *sorted(declared, key=lambda each: hasattr(LogOptions, each.name))]
        vars(flattened)["__signature__"] = inspect.Signature(parameters)
        flattened.__annotations__ = {each.name: each.annotation for each in parameters}
        return flattened

    return decorate


def split(values: list[str] | None) -> list[str] | None:
    return values and [item.strip() for value in values for item in value.split(",") if item.strip()]
