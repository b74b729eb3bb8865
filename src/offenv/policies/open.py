"""From whatever the user passed as a policy to a checked `Policy`."""

from dataclasses import replace
from os import PathLike
from typing import Any

from offenv.core.errors import InputError
from offenv.core.protocols import Policy
from offenv.core.spec import EnvSpec
from offenv.policies.adapter import Adapter, Steps, Wrapped
from offenv.policies.calling import missing_for_memory
from offenv.policies.function import FunctionPolicy, function_steps
from offenv.policies.lerobot import is_from_lerobot
from offenv.policies.load import load_policy
from offenv.policies.memory import MemoryPolicy, memory_steps
from offenv.policies.pytorch import TorchPolicy
from offenv.policies.sb3 import Sb3Policy, from_model


def recognised(policy: Any) -> Any:
    """An adapter for a path or another library's model. Anything else is left as it is."""
    if isinstance(policy, str | PathLike):
        policy = load_policy(policy)
    classes = {f"{each.__module__.partition('.')[0]}.{each.__name__}" for each in type(policy).__mro__}
    if "stable_baselines3.BaseAlgorithm" in classes:
        return from_model(policy)
    if "stable_baselines3.BasePolicy" in classes:
        return Sb3Policy(policy)
    if is_from_lerobot(policy):
        raise InputError("Pass a LeRobot policy as offenv.from_lerobot(policy, preprocessor, postprocessor).")
    return TorchPolicy(policy) if "torch.Module" in classes and missing_for_memory(policy) else policy


def open_policy(policy: Any, spec: EnvSpec, name: str = "the policy") -> Policy:
    """Wrap `policy` without calling it. `name` is how messages refer to it."""
    name = name[:1].upper() + name[1:] if name.startswith(("the ", "policy ")) else name
    policy = recognised(policy)
    if isinstance(policy, type):
        raise InputError(f"{name} is the class {policy.__name__}. Pass an instance: {policy.__name__}(...).")
    steps = steps_of(policy, spec, name)
    return (FunctionPolicy if callable(policy) and not steps.has_memory else MemoryPolicy)(steps, spec, name)


def steps_of(policy: Any, spec: EnvSpec, name: str = "The wrapped policy") -> Steps:
    """Puts any policy in one shape, and checks its signatures."""
    policy = recognised(policy)
    if isinstance(policy, Wrapped):
        inner = steps_of(policy.policy, policy.inner_spec(spec))
        outer = policy.wrap(inner, spec)
        return replace(outer, sees_images=inner.sees_images or outer.sees_images)
    if isinstance(policy, Adapter):
        return policy.bind(spec)
    missing = missing_for_memory(policy)
    if not missing or callable(policy):
        steps = function_steps(policy, name) if missing else memory_steps(policy, name)
        return replace(steps, sees_images=getattr(policy, "sees_images", False) is True)
    raise InputError(
        f"{name} is a {type(policy).__name__}, which cannot be called and has no {' or '.join(missing)} "
        "method. Pass a function policy(obs) or policy(obs, rng) of a batch of observations, or an object "
        "with reset(n) and act(memory, obs, rng)."
    )
