"""The statistics that a policy's observations were normalised with, frozen."""

import json
import re
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from offenv.core.arrays import Array
from offenv.core.errors import InputError, import_extra, users_code
from offenv.core.spec import EnvSpec
from offenv.policies.adapter import Steps, Wrapped
from offenv.policies.gym_pickles import unpickle

SUFFIXES = (".pkl", ".npz", ".json")


class Scale(NamedTuple):
    mean: Array
    std: Array
    clip: float

    def __call__(self, obs: Array) -> Array:
        if obs.shape[1:] != self.mean.shape:
            raise InputError(
                f"The policy's statistics have shape {self.mean.shape}, and its observations "
                f"{obs.shape[1:]}. Use those that it was trained with."
            )
        return np.clip((obs - self.mean) / self.std, -self.clip, self.clip)


Statistics = Scale | dict[str, Scale]  # by key, for a Dict


def normalize(statistics: Statistics, obs: Any) -> Any:
    if isinstance(statistics, Scale) == isinstance(obs, Mapping):
        raise InputError(
            "Of the policy's statistics and its observations, only one is a Dict. Use the statistics that it "
            "was trained with."
        )
    if isinstance(statistics, Scale):
        return statistics(obs)
    return {key: statistics[key](part) if key in statistics else part for key, part in obs.items()}


def normalized(policy: Any, statistics: Statistics) -> Wrapped:
    def wrap(inner: Steps, spec: EnvSpec) -> Steps:
        return replace(inner, act=lambda memory, obs, rng: inner.act(memory, normalize(statistics, obs), rng))

    return Wrapped(policy, wrap)


def from_vec_normalize(wrapper: Any) -> Statistics | None:
    """None if it normalised only rewards."""

    def scale(running: Any) -> Scale:
        return Scale(running.mean.copy(), np.sqrt(running.var + wrapper.epsilon), wrapper.clip_obs)

    if not wrapper.norm_obs:
        return None
    known = wrapper.obs_rms
    return {key: scale(each) for key, each in known.items()} if isinstance(known, Mapping) else scale(known)


def load_statistics(path: Path) -> Statistics | None:
    """A `.pkl` is unpickled, so the caller must have had permission."""
    if path.suffix.lower() == ".pkl":
        import_extra("stable_baselines3", "sb3", f"Loading {path}")
        with users_code(f"Loading {path}", "It should be a whole file from VecNormalize's save()."):
            return from_vec_normalize(unpickle(path.read_bytes()))
    advice = "It should be .npz or .json, with `mean`, `std` or `var`, and perhaps `clip`."
    with users_code(f"Loading {path}", advice):
        stored = dict(np.load(path)) if path.suffix.lower() == ".npz" else json.loads(path.read_bytes())
        std = (
            stored["std"] if "std" in stored else np.sqrt(np.add(stored["var"], stored.get("epsilon", 1e-8)))
        )
        found = Scale(
            np.ravel(stored["mean"]).astype(float),
            np.ravel(std).astype(float),
            float(stored.get("clip", np.inf)),
        )
    if found.mean.shape != found.std.shape or not (np.isfinite(found.mean) & (found.std > 0)).all():
        raise InputError(f"{path} needs a finite mean, and a spread above zero, for each column.")
    return found


def statistics_beside(model: Path) -> list[Path]:
    """Named for the model, as SB3's checkpoints are; or else the only ones, as in RL Zoo's folders."""
    nearby = [file for folder in (model.parent, model.with_suffix("")) for file in sorted(folder.glob("*"))]
    found = [
        file
        for file in nearby
        if file.suffix.lower() in SUFFIXES and re.search("norm|obs_?rms", file.stem, re.I)
    ]

    def owner(name: str) -> str:
        return re.sub(r"(vec_?|obs_?)?norm(ali[sz](ation|er?))?|obs_?rms|stats|[\W_]", "", name.lower())

    own = [file for file in found if owner(file.stem) == owner(model.stem)]
    return own or [file for file in found if not owner(file.stem)]


def only_statistics_beside(model: Path) -> Path | None:
    found = statistics_beside(model)
    if len(found) > 1:
        raise InputError(
            f"Both {found[0]} and {found[1]} may be {model}'s statistics. Choose with normalization=."
        )
    return found[0] if found else None
