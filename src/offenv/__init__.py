"""Predict a policy's real-world return from an imperfect simulator and logs of other controllers."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from offenv.api import compare, evaluate, ground
    from offenv.core.errors import InputError, InputWarning
    from offenv.core.protocols import Simulator
    from offenv.core.results import Estimate
    from offenv.grounding.simulator import GroundedSimulator
    from offenv.logs.read import read_logs
    from offenv.simulators.gazebo.simulator import GazeboSimulator

__all__ = [
    "Estimate",
    "GazeboSimulator",
    "GroundedSimulator",
    "InputError",
    "InputWarning",
    "Simulator",
    "compare",
    "evaluate",
    "ground",
    "read_logs",
]

# Imported on first use, so that `offenv --help` and reading logs do not wait for JAX.
_HOMES = {
    "Estimate": "core.results",
    "GazeboSimulator": "simulators.gazebo.simulator",
    "GroundedSimulator": "grounding.simulator",
    "InputError": "core.errors",
    "InputWarning": "core.errors",
    "Simulator": "core.protocols",
    "compare": "api",
    "evaluate": "api",
    "ground": "api",
    "read_logs": "logs.read",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'offenv' has no attribute {name!r}")
    return getattr(import_module(f"offenv.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
