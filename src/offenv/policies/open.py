"""From whatever the user passed as a policy to a checked `Actor`."""

from typing import Any

from offenv.core.errors import InputError
from offenv.core.layout import Layout
from offenv.core.protocols import Actor
from offenv.policies.function import FunctionActor
from offenv.policies.memory import MemoryActor


def open_policy(policy: Any, layout: Layout, name: str = "the policy") -> Actor:
    """Wrap `policy` without calling it. `name` is how messages refer to it."""
    name = name[:1].upper() + name[1:] if name.startswith(("the ", "policy ")) else name
    if isinstance(policy, type):
        raise InputError(f"{name} is the class {policy.__name__}. Pass an instance: {policy.__name__}(...).")
    missing = [method for method in ("reset", "act") if not callable(getattr(policy, method, None))]
    if not missing:
        return MemoryActor(policy, layout, name)
    if callable(policy):
        return FunctionActor(policy, layout, name)
    raise InputError(
        f"{name} is a {type(policy).__name__}, which cannot be called and has no {' or '.join(missing)} "
        "method. Pass a function policy(obs) or policy(obs, rng) of a batch of observations, or an object "
        "with reset(n) and act(memory, obs, rng)."
    )
