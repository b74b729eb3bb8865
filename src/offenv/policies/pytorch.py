"""A PyTorch module as a policy."""

from dataclasses import replace
from io import BytesIO
from pathlib import Path
from typing import Any
from zipfile import ZipFile, is_zipfile

import numpy as np

from offenv.core.arrays import Array
from offenv.core.errors import InputError, import_extra, users_code
from offenv.core.spec import EnvSpec
from offenv.policies.adapter import Adapter, Steps
from offenv.policies.cost import declared_cost, network_cost
from offenv.policies.torch_calls import forward, running
from offenv.policies.torch_state import recurrent_steps, starting_state


class TorchPolicy(Adapter):
    """It is called on a batch, in evaluation mode and with no gradients."""

    def __init__(self, module: Any) -> None:
        self._module = module

    def __reduce__(self) -> tuple[Any, ...]:
        torch = import_extra("torch", "torch", "A PyTorch policy")
        if not isinstance(self._module, torch.jit.ScriptModule):
            return type(self), (self._module,)
        torch.jit.save(self._module, saved := BytesIO())  # TorchScript refuses to be pickled
        return _from_script, (saved.getvalue(),)

    def bind(self, spec: EnvSpec) -> Steps:
        weights = sum(each.numel() for each in self._module.parameters())
        if start := starting_state(self._module, spec):
            steps = recurrent_steps(self._module, start, spec, weights)
        else:
            steps = Steps(self._act, step_cost=network_cost(weights))
        return replace(steps, step_cost=declared_cost(self._module) or steps.step_cost)

    def _act(self, memory: Any, obs: Any, rng: np.random.Generator) -> tuple[Any, Array]:
        with running(self._module, rng):
            return memory, forward(self._module, obs)


def _from_script(saved: bytes) -> TorchPolicy:
    return TorchPolicy(import_extra("torch", "torch", "A PyTorch policy").jit.load(BytesIO(saved)))


def load_module(path: Path) -> TorchPolicy:
    """TorchScript, or a whole pickled module."""
    torch = import_extra("torch", "torch", f"Loading {path}")
    with users_code(f"Loading {path}", "It may be corrupt, or need a class that cannot be imported here."):
        if is_zipfile(path) and _is_script(path):
            return TorchPolicy(torch.jit.load(path, map_location="cpu"))
        module = torch.load(path, map_location="cpu", weights_only=False)
    if not isinstance(module, torch.nn.Module):
        raise InputError(
            f"{path} holds a {type(module).__name__}: weights, perhaps, but no network. Build the module in "
            "a Python file, load the weights into it, and name it as file.py:name."
        )
    return TorchPolicy(module)


def _is_script(path: Path) -> bool:
    with ZipFile(path) as archive:
        return any(name.endswith("/constants.pkl") for name in archive.namelist())
