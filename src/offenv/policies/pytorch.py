"""A PyTorch module as a policy."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from io import BytesIO
from pathlib import Path
from typing import Any
from zipfile import ZipFile, is_zipfile

import numpy as np

from offenv.core.errors import InputError, import_extra, users_code
from offenv.core.spec import EnvSpec
from offenv.policies.adapter import Adapter, Steps
from offenv.policies.cost import declared_cost, network_cost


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
        torch = import_extra("torch", "torch", "A PyTorch policy")
        like = next(self._module.parameters(), torch.zeros(1))

        def tensor(obs: Any) -> Any:
            if isinstance(obs, Mapping):
                return {key: tensor(part) for key, part in obs.items()}
            return torch.as_tensor(
                obs, dtype=like.dtype if obs.dtype.kind == "f" else None, device=like.device
            )

        def act(memory: Any, obs: Any, rng: np.random.Generator) -> tuple[Any, Any]:
            with running(self._module, rng):
                action = self._module(tensor(obs))
            if not isinstance(action, torch.Tensor):
                raise InputError(
                    f"The PyTorch policy returned a {type(action).__name__}. Wrap it in a module whose "
                    "forward returns the actions alone, as one tensor."
                )
            return memory, action.cpu().double().numpy()

        weights = sum(each.numel() for each in self._module.parameters())
        return Steps(act, step_cost=declared_cost(self._module) or network_cost(weights))


def _from_script(saved: bytes) -> TorchPolicy:
    return TorchPolicy(import_extra("torch", "torch", "A PyTorch policy").jit.load(BytesIO(saved)))


@contextmanager
def running(module: Any, rng: np.random.Generator) -> Iterator[None]:
    """With random numbers that follow offenv's seed. The user's module and generator stay as they were."""
    torch = import_extra("torch", "torch", "A PyTorch policy")
    modes = [(each, getattr(each, "training", False)) for each in module.modules()]
    with torch.no_grad(), torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(int(rng.spawn(1)[0].integers(2**63)))
        for each, _ in modes:
            each.training = False
        try:
            yield
        finally:
            for each, training in modes:
                each.training = training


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
