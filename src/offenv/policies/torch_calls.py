"""Calls a user's PyTorch module, and leaves it as it was."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from itertools import chain
from typing import TYPE_CHECKING, Any

import numpy as np

from offenv.core.arrays import Array
from offenv.core.errors import InputError, import_extra

if TYPE_CHECKING:
    from torch import Tensor
    from torch.nn import Module

Buffers = dict[str, "Tensor"]  # by their dotted names


@contextmanager
def running(module: "Module", rng: np.random.Generator) -> Iterator[None]:
    """Runs in evaluation mode, with no gradients, and with PyTorch's generators seeded from `rng`."""
    torch = import_extra("torch", "torch", "A PyTorch policy")
    seed = int(rng.spawn(1)[0].integers(2**63))
    modes = [(each, getattr(each, "training", False)) for each in module.modules()]
    gpus = {each.device.index for each in chain(module.parameters(), module.buffers()) if each.is_cuda}
    with torch.no_grad(), torch.random.fork_rng(devices=sorted(gpus), device_type="cuda"):
        for generator in (torch.default_generator, *(torch.cuda.default_generators[gpu] for gpu in gpus)):
            generator.manual_seed(seed)
        for each, _ in modes:
            each.training = False
        try:
            yield
        finally:
            for each, training in modes:
                each.training = training


@contextmanager
def holding(module: "Module", buffers: Buffers) -> Iterator[Buffers]:
    """Lends the module copies of some buffers. The dict that it yields is filled with their last values."""
    owners = dict(module.named_modules())
    places = {name: (owners[name.rpartition(".")[0]], name.rpartition(".")[2]) for name in buffers}
    own, after = {name: getattr(*place) for name, place in places.items()}, {}
    try:
        for name, place in places.items():
            setattr(*place, buffers[name].clone())
        yield after
        after.update({name: getattr(*place) for name, place in places.items()})
    finally:
        for name, place in places.items():
            setattr(*place, own[name])


def forward(module: "Module", obs: Any) -> Array:
    torch = import_extra("torch", "torch", "A PyTorch policy")
    like = next(module.parameters(), torch.zeros(1))

    def tensor(obs: Any) -> Any:
        if isinstance(obs, Mapping):
            return {key: tensor(part) for key, part in obs.items()}
        return torch.as_tensor(obs, dtype=like.dtype if obs.dtype.kind == "f" else None, device=like.device)

    action = module(tensor(obs))
    if not isinstance(action, torch.Tensor):
        raise InputError(
            f"The PyTorch policy returned a {type(action).__name__}. Wrap it in a module whose "
            "forward returns the actions alone, as one tensor."
        )
    return action.cpu().double().numpy()
