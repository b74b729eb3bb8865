"""Predict a policy's real-world return from an imperfect simulator and logs of other controllers."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from offenv.api import backtest, compare, evaluate, ground, tune
    from offenv.core.backtest import Backtest
    from offenv.core.comparison import Comparison
    from offenv.core.diagnostics import Diagnostic
    from offenv.core.errors import InputError, InputWarning
    from offenv.core.metrics import Metric
    from offenv.core.parameters import FittedParameter, Parameter
    from offenv.core.protocols import Simulator
    from offenv.core.results import Estimate
    from offenv.core.trials import Plan, Trials
    from offenv.core.tuning import Tuning
    from offenv.decisions.trials import plan, update
    from offenv.grounding.simulator import GroundedSimulator
    from offenv.logs.read import read_logs
    from offenv.policies.camera import with_images
    from offenv.policies.lerobot import from_lerobot
    from offenv.policies.load import load_policy
    from offenv.policies.wrappers import chunked, one_at_a_time, rescaled, with_history
    from offenv.report.page import write_report
    from offenv.simulators.gazebo.simulator import GazeboSimulator
    from offenv.simulators.jax_env import JaxSimulator
    from offenv.simulators.mjx import MjxSimulator
    from offenv.simulators.mujoco.simulator import MujocoSimulator
    from offenv.simulators.recorded import RecordedSimulator

__all__ = [
    "Backtest",
    "Comparison",
    "Diagnostic",
    "Estimate",
    "FittedParameter",
    "GazeboSimulator",
    "GroundedSimulator",
    "InputError",
    "InputWarning",
    "JaxSimulator",
    "Metric",
    "MjxSimulator",
    "MujocoSimulator",
    "Parameter",
    "Plan",
    "RecordedSimulator",
    "Simulator",
    "Trials",
    "Tuning",
    "backtest",
    "chunked",
    "compare",
    "evaluate",
    "from_lerobot",
    "ground",
    "load_policy",
    "one_at_a_time",
    "plan",
    "read_logs",
    "rescaled",
    "tune",
    "update",
    "with_history",
    "with_images",
    "write_report",
]

# Imported on first use, so that `offenv --help` and reading logs do not wait for JAX.
_HOMES = {
    "Backtest": "core.backtest",
    "Comparison": "core.comparison",
    "Diagnostic": "core.diagnostics",
    "Estimate": "core.results",
    "FittedParameter": "core.parameters",
    "GazeboSimulator": "simulators.gazebo.simulator",
    "GroundedSimulator": "grounding.simulator",
    "InputError": "core.errors",
    "InputWarning": "core.errors",
    "JaxSimulator": "simulators.jax_env",
    "Metric": "core.metrics",
    "MjxSimulator": "simulators.mjx",
    "Parameter": "core.parameters",
    "Plan": "core.trials",
    "Simulator": "core.protocols",
    "Trials": "core.trials",
    "Tuning": "core.tuning",
    "tune": "api",
    "plan": "decisions.trials",
    "update": "decisions.trials",
    "backtest": "api",
    "compare": "api",
    "evaluate": "api",
    "ground": "api",
    "read_logs": "logs.read",
    "write_report": "report.page",
    "MujocoSimulator": "simulators.mujoco.simulator",
    "RecordedSimulator": "simulators.recorded",
    "chunked": "policies.wrappers",
    "from_lerobot": "policies.lerobot",
    "load_policy": "policies.load",
    "one_at_a_time": "policies.wrappers",
    "rescaled": "policies.wrappers",
    "with_history": "policies.wrappers",
    "with_images": "policies.camera",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'offenv' has no attribute {name!r}")
    return getattr(import_module(f"offenv.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
