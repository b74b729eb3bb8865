"""Works out from a function's signature how to hand it the random generator."""

import inspect
from collections.abc import Callable
from typing import Any

import numpy as np

Caller = Callable[[tuple[Any, ...], np.random.Generator], Any]


def missing_for_memory(policy: Any) -> list[str]:
    """The methods that it lacks to be a policy with memory."""
    return [method for method in ("reset", "act") if not callable(getattr(policy, method, None))]


def names_rng(function: Callable[..., Any]) -> bool:
    signature = _signature(function)
    return signature is not None and "rng" in signature.parameters


def caller(function: Callable[..., Any], arguments: int, *, with_rng: bool) -> Caller | None:
    """`call(values, rng)` for so many positional arguments, or None if the function cannot take them."""
    values = (None,) * arguments
    if not with_rng:
        return (lambda values, rng: function(*values)) if accepts(function, *values) else None
    if names_rng(function) and accepts(function, *values, rng=None):
        return lambda values, rng: function(*values, rng=rng)
    return (lambda values, rng: function(*values, rng)) if accepts(function, *values, None) else None


def accepts(function: Callable[..., Any], *arguments: Any, **keywords: Any) -> bool:
    signature = _signature(function)
    try:
        if signature is not None:
            signature.bind(*arguments, **keywords)
    except TypeError:
        return False
    return True


def parameters(function: Callable[..., Any]) -> str:
    """The names in brackets, for messages."""
    signature = _signature(function)
    return f"({', '.join(signature.parameters) if signature else ''})"


def _signature(function: Callable[..., Any]) -> inspect.Signature | None:
    try:
        return inspect.signature(function)
    except (TypeError, ValueError):  # some compiled functions have none
        return None
