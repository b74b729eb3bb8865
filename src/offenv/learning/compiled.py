"""What the compiled loops share: the networks in JAX, the device, and a cache of compiled code."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp

from offenv.learning.network import hidden_layers

_WORTH_KEEPING = 0.1  # seconds of compiling


def forward(weights: Sequence[Any], biases: Sequence[Any], inputs: Any) -> jax.Array:
    """Return every member's outputs, `(members, rows, outputs)`."""
    return (weights[-1].mT @ hidden_layers(weights, biases, inputs, jnp)).mT + biases[-1]


def device_name() -> str:
    device = jax.devices()[0]
    return "cpu" if device.platform == "cpu" else f"{device.platform}: {device.device_kind}"


def keep_compiled_code() -> None:
    """Across runs, unless the user has chosen a place for it."""
    if jax.config.values["jax_compilation_cache_dir"] is not None:
        return
    try:
        folder = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "offenv", "jax")
        folder.mkdir(0o700, parents=True, exist_ok=True)  # whoever can write there can run code as this user
    except (OSError, RuntimeError):  # no home to write to, as in many containers
        return
    jax.config.update("jax_compilation_cache_dir", str(folder))
    jax.config.update("jax_persistent_cache_min_compile_time_secs", _WORTH_KEEPING)


keep_compiled_code()
