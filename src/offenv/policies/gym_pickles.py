"""Unpickles what was saved with OpenAI Gym's spaces in it, without Gym."""

import pickle
from io import BytesIO
from typing import Any


def unpickle(pickled: bytes) -> Any:
    """This can run any code, so the caller must have had permission."""
    return _Unpickler(BytesIO(pickled)).load()


class _Unpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        if module.startswith("gym.spaces"):  # Gymnasium's spaces accept the state of Gym's
            return super().find_class(module.replace("gym", "gymnasium", 1), name)
        if module == "gym.utils.seeding":
            return _UnusedGenerator
        return super().find_class(module, name)


class _UnusedGenerator:
    """Stands in for the generator that an old space sampled with."""

    def __init__(self, *arguments: Any) -> None:
        pass

    def __setstate__(self, state: Any) -> None:
        pass
