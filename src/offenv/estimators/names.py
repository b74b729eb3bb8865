"""The one table of method names."""

from difflib import get_close_matches
from importlib import import_module

from offenv.core.errors import InputError
from offenv.core.protocols import Plant
from offenv.estimators.problem import Method

# Modules are imported on use, so that bad input is reported before JAX has loaded.
_MODULES = {
    "grounded": "offenv.estimators.grounded",
    "beta-dice": "offenv.estimators.beta_dice.estimator",
    "simulator": "offenv.estimators.simulator",
}
NAMES = ("auto", *_MODULES)


def check_name(name: object) -> None:
    if name not in NAMES:
        close = get_close_matches(str(name).lower(), NAMES, 1, 0.8)
        hint = f" Did you mean {close[0]!r}?" if close else ""
        raise InputError(f"There is no method {name!r}.{hint} Choose one of {', '.join(NAMES)}.")


def resolve(name: str, plant: Plant) -> tuple[str, Method]:
    if name == "auto":
        name = "grounded" if plant.can_sync else "beta-dice"
    return name, import_module(_MODULES[name]).prepare
