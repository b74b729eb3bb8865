"""The one schema of options, behind the functions, the command's flags and the study file."""

import inspect
import math
from collections.abc import Callable, Mapping
from numbers import Real
from typing import Annotated, Any, Literal, TypedDict, TypeVar, get_type_hints

import msgspec
import numpy as np

from offenv.core.errors import InputError

Function = TypeVar("Function", bound=Callable[..., Any])


def _option(default: object, description: str, wanted: str) -> msgspec.Meta:
    """Describe an option. `wanted` completes the sentence "Give ..." for a value that is refused."""
    return msgspec.Meta(description=description, extra={"default": default, "wanted": wanted})


class GroundOptions(TypedDict, total=False):
    """The options of `ground`."""

    seed: Annotated[
        int, msgspec.Meta(ge=0), _option(0, "One seed gives one result.", "a whole number, 0 or more")
    ]
    parameters: Annotated[
        Mapping[str, Any] | list[str] | None,
        _option(
            None,
            "The simulator's parameters to fit, and their ranges. By default, all that it declares.",
            "a list of names, or a mapping from each name to its (nominal, low, high)",
        ),
    ]


class Options(GroundOptions, total=False):
    """The options of `evaluate` and `compare`."""

    gamma: Annotated[
        float, msgspec.Meta(ge=0, le=1), _option(1.0, "The discount.", "a discount between 0 and 1")
    ]
    horizon: Annotated[
        Annotated[float, msgspec.Meta(ge=1)] | None,
        _option(
            None,
            "In steps, or inf. By default it is the simulator's step limit; with none, it is infinite.",
            "a whole number of steps, 1 or more, or infinity",
        ),
    ]
    method: Annotated[
        str,
        _option("auto", "auto, grounded, beta-dice, or a baseline from docs/choosing.md.", "a method's name"),
    ]
    confidence: Annotated[
        float,
        msgspec.Meta(gt=0, lt=1),
        _option(0.9, "The level of the interval.", "a probability strictly between 0 and 1, such as 0.9"),
    ]
    starts: Annotated[
        Literal["reset", "logs"],
        _option("reset", "reset for the simulator's starts, or logs for the logs'.", "'reset' or 'logs'"),
    ]
    beta: Annotated[
        Literal["logistic", "tanh", "squared"],
        _option("logistic", "How beta is learnt: logistic, tanh or squared.", "logistic, tanh or squared"),
    ]
    readout: Annotated[
        Literal["logged", "simulator"],
        _option("logged", "Whose rewards the paper's variants weigh.", "logged or simulator"),
    ]
    quick: Annotated[
        bool, _option(False, "A first look in seconds. It is never called supported.", "True or False")
    ]
    max_rollouts: Annotated[
        Annotated[int, msgspec.Meta(ge=2)] | None,
        _option(None, "The most episodes in each run of a policy.", "a whole number, 2 or more"),
    ]
    min_rollouts: Annotated[
        Annotated[int, msgspec.Meta(ge=2, le=200_000)] | None,
        _option(
            None,
            "The fewest episodes behind a value, for when their noise is much of the error.",
            "a whole number from 2 to 200,000",
        ),
    ]
    metrics: Annotated[
        Mapping[str, Any] | None,
        _option(
            None,
            "More to estimate from the same rollouts, such as effort. The chance of termination always is.",
            "a mapping from each name to a function(obs, action, next_obs) or an offenv.Metric",
        ),
    ]
    by: Annotated[
        Mapping[str, Any] | list[str] | None,
        _option(
            None,
            "Columns to break the results down by, as episodes start. By default, those that matter most.",
            "a list of column names, or a mapping from each name to a function of the first observations",
        ),
    ]
    calibration: Annotated[
        Any,
        _option(
            None,
            "A backtest on this system, or its JSON file, to scale intervals by.",
            "a backtest or a path",
        ),
    ]


class BacktestOptions(Options, total=False):
    """The options of `backtest`."""

    folds: Annotated[
        int,
        msgspec.Meta(ge=2),
        _option(5, "The most groups of policies to hold out in turn.", "a whole number, 2 or more"),
    ]


class TuneOptions(Options, total=False):
    """The options of `tune`."""

    generations: Annotated[
        Annotated[int, msgspec.Meta(ge=1, le=1000)] | None,
        _option(
            None,
            "The most that the search runs, of eight or more tries. By default, ten and five a setting.",
            "a whole number from 1 to 1,000",
        ),
    ]


HINTS = get_type_hints(BacktestOptions, include_extras=True) | get_type_hints(
    TuneOptions, include_extras=True
)
ABOUT = {
    name: {"description": hint.__metadata__[-1].description, **hint.__metadata__[-1].extra}
    for name, hint in HINTS.items()
}


def check_options(given: Mapping[str, Any], schema: type = Options) -> dict[str, Any]:
    """Return every option of the schema, checked, with defaults for those that were not given."""
    if unknown := given.keys() - schema.__annotations__.keys():
        raise TypeError(f"got an unexpected keyword argument {min(unknown)!r}")
    found = {name: _checked(name, given.get(name, ABOUT[name]["default"])) for name in schema.__annotations__}
    if (fewest := found.get("min_rollouts") or 0) > (most := found.get("max_rollouts") or math.inf):
        raise InputError(f"min_rollouts is {fewest}, but max_rollouts is only {most}. Leave one of them out.")
    return found


def _checked(name: str, value: Any) -> Any:
    plain = value.item() if isinstance(value, np.generic) else value
    if isinstance(ABOUT[name]["default"], bool) and plain in (0, 1):
        return bool(plain)
    if name == "by" and isinstance(plain, str):
        return [plain]
    if isinstance(plain, Real) and not isinstance(plain, bool):
        plain = int(float(plain)) if isinstance(plain, float) and plain.is_integer() else plain
    try:
        plain = msgspec.convert(plain, HINTS[name])
        if name == "horizon" and plain not in (None, math.inf) and plain % 1:
            raise msgspec.ValidationError("not a whole number")
    except msgspec.ValidationError:
        raise InputError(f"{name} is {value!r}. Give {ABOUT[name]['wanted']}.") from None
    if name == "parameters" and isinstance(plain, list):
        return dict.fromkeys(plain)
    return plain


def lists_options(schema: type) -> Callable[[Function], Function]:
    """Make `help` and `inspect.signature` show the schema's options in place of `**options`."""

    def decorate(function: Function) -> Function:
        *own, _ = (signature := inspect.signature(function)).parameters.values()
        for name, hint in get_type_hints(schema).items():
            kind, default = inspect.Parameter.KEYWORD_ONLY, ABOUT[name]["default"]
            own.append(inspect.Parameter(name, kind, default=default, annotation=hint))
            function.__doc__ = (
                f"{(function.__doc__ or '').rstrip()}\n        {name}: {ABOUT[name]['description']}"
            )
        vars(function)["__signature__"] = signature.replace(parameters=own)
        return function

    return decorate
