"""The array type used throughout: NumPy, batch first."""

import hashlib
import sys
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]


def from_device(value: Any) -> Any:
    """Turns a PyTorch tensor on any device into an array. Anything else is left for `numpy.asarray`."""
    torch: Any = sys.modules.get("torch")
    if torch is None or not isinstance(value, torch.Tensor):
        return value
    tensor = value.detach().cpu()
    return (tensor.float() if tensor.dtype == torch.bfloat16 else tensor).numpy()


def padded(rows: Array, size: int) -> Array:
    """Repeats the rows until there are `size` of them."""
    return rows[np.arange(size) % len(rows)]


def digest(arrays: list[Array]) -> str:
    found = hashlib.sha256()
    for array in arrays:
        found.update(np.ascontiguousarray(array).data)
    return found.hexdigest()[:16]
