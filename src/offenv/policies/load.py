"""`load_policy`: from a file, or a reference to a Python object, to a policy."""

import inspect
from os import PathLike, fspath
from pathlib import Path
from typing import Any

from offenv.core.errors import InputError, users_code, warn
from offenv.core.references import load_object
from offenv.policies.normalization import (
    Statistics,
    load_statistics,
    normalized,
    only_statistics_beside,
    statistics_beside,
)
from offenv.policies.onnx import OnnxPolicy
from offenv.policies.pytorch import load_module
from offenv.policies.sb3 import load_zip
from offenv.policies.vec_normalize import Training
from offenv.policies.wrappers import rescaled

MODELS = (".onnx", ".zip", ".pt", ".pth")


def load_policy(
    source: str | PathLike[str],
    *,
    allow_pickle: bool = False,
    normalization: str | PathLike[str] | bool = True,
    rescale_actions: bool = False,
    deterministic: bool = True,
) -> Any:
    """A policy from `file.py:name`, `module:name`, or an ONNX, Stable-Baselines3 or PyTorch file.

    Args:
        allow_pickle: Needed for `.zip`, `.pt`, `.pth` and `.pkl` files, since loading one can run any code.
        normalization: The file of the observation's statistics. True looks beside a model; False uses none.
        rescale_actions: Stretches actions from -1..1 to the action space.
        deterministic: False lets a Stable-Baselines3 policy draw its actions, as in training.
    """
    path, training = Path(source), None
    kind = path.suffix.lower()
    if kind not in MODELS:
        policy = _from_code(fspath(source))
    elif kind == ".onnx":
        policy = OnnxPolicy(_readable(path, allow_pickle))
    elif kind == ".zip":
        policy, training = load_zip(_readable(path, allow_pickle), deterministic)
    else:
        policy = load_module(_readable(path, allow_pickle))

    if not isinstance(normalization, bool):
        statistics = load_statistics(_readable(Path(normalization), allow_pickle))
    elif not normalization or kind not in MODELS:
        statistics = None
    elif training is None:
        statistics = _beside_export(path, allow_pickle)
    else:
        statistics = _beside_zip(path, training)
    if statistics is not None:
        policy = normalized(policy, statistics) if training is None else training.wrap(policy, statistics)
    return rescaled(policy) if rescale_actions else policy


def _from_code(reference: str) -> Any:
    if ":" not in reference:
        raise InputError(
            f"The policy {reference} is no Python object or model. Write it as file.py:name or module:name, "
            f"or name a file that ends in {', '.join(MODELS)}."
        )
    policy = load_object(reference)
    if not inspect.isclass(policy):
        return policy
    with users_code(
        f"Making {reference}", "Name a function or an instance, or a class that needs no arguments."
    ):
        return policy()


def _beside_export(model: Path, allow_pickle: bool) -> Statistics | None:
    if (stored := only_statistics_beside(model)) is None:
        return None
    warn(
        f"The statistics in {stored} are taken to be {model.name}'s. If it normalises by itself, pass "
        "normalization=False (--normalization none)."
    )
    return load_statistics(_readable(stored, allow_pickle))


def _beside_zip(model: Path, training: Training) -> Statistics | None:
    needed = training.was_normalized()
    if needed is None:
        return _that_fit(model, training)
    if not needed:
        return None
    if (stored := only_statistics_beside(model)) is None:
        raise InputError(
            f"{model} was trained with VecNormalize, but its statistics are not beside it, and without them "
            "it would act on the wrong numbers. Name the file from VecNormalize's save() with "
            "normalization=, or pass normalization=False (--normalization none) if only rewards were "
            "normalised."
        )
    return load_statistics(stored)


def _that_fit(model: Path, training: Training) -> Statistics | None:
    """Statistics beside an off-policy model may be a neighbour's, so they must fit its last observation."""
    for stored in statistics_beside(model):
        statistics = load_statistics(stored)
        fit = statistics is not None and training.was_normalized_by(statistics)
        if fit:
            return statistics
        if fit is None:
            warn(
                f"The statistics in {stored} do not clearly fit {model.name}, so they are not used. If it "
                "was trained with them, name them with normalization=. If not, pass normalization=False "
                "(--normalization none)."
            )
    return None


def _readable(path: Path, allow_pickle: bool) -> Path:
    if not path.is_file():
        raise InputError(f"There is no file {path}. Check the path.")
    if path.suffix.lower() in (".zip", ".pt", ".pth", ".pkl") and not allow_pickle:
        raise InputError(
            f"{path} holds pickled objects, and loading them can run any code on this machine. If you trust "
            "it, pass --allow-pickle, or use offenv.load_policy(path, allow_pickle=True)."
        )
    return path
