"""Reads the zip that a Stable-Baselines3 model saves, whatever its algorithm and age.

The zip does not name the algorithm, so its `load` cannot be called. This builds the policy alone, with the
allowances that `load` makes for old files.
"""

import json
from base64 import b64decode
from pathlib import Path
from typing import TYPE_CHECKING, Any
from zipfile import ZipFile

from offenv.core.errors import import_extra, users_code
from offenv.policies.gym_pickles import unpickle

if TYPE_CHECKING:
    from stable_baselines3.common.policies import BasePolicy

# The other pickles, such as schedules, may not load in another Python.
_NEEDED = (
    "policy_class",
    "policy_kwargs",
    "observation_space",
    "action_space",
    "train_freq",
    "_last_obs",
    "_last_original_obs",
)


def read_zip(path: Path) -> tuple["BasePolicy", dict[str, Any]]:
    """Gives the policy and the model's attributes. It unpickles, so the caller must have had permission."""
    saving = import_extra("stable_baselines3.common.save_util", "sb3", f"Loading {path}")
    advice = (
        "It should be a whole file from a Stable-Baselines3 model's save(), and the packages that defined "
        "its policy, such as sb3-contrib, must be installed."
    )
    with users_code(f"Loading {path}", advice):
        with ZipFile(path) as archive:
            stored = json.loads(archive.read("data"))
        unpickled = {
            name: unpickle(b64decode(entry[":serialized:"])) if name in _NEEDED else None
            for name, entry in stored.items()
            if isinstance(entry, dict) and ":serialized:" in entry
        }
        attributes, weights, _ = saving.load_from_zip_file(path, device="cpu", custom_objects=unpickled)
        policy = _build(attributes)
        policy.load_state_dict(_under_current_names(weights["policy"], policy))
    return policy, attributes


def _build(attributes: dict[str, Any]) -> "BasePolicy":
    kind, options = attributes["policy_class"], dict(attributes["policy_kwargs"])
    options.pop("device", None)
    layers = options.get("net_arch")
    if layers and isinstance(layers, list) and isinstance(layers[0], dict):  # before version 1.8
        options["net_arch"] = layers[0]
    if attributes.get("use_sde"):
        options["use_sde"] = True
    spaces = attributes["observation_space"], attributes["action_space"]
    if "n_delta" in attributes:  # ARS has no optimiser, and so no learning rate
        return kind(*spaces, **options)
    return kind(*spaces, lambda progress: 0.0, **options)


def _under_current_names(weights: dict[str, Any], policy: "BasePolicy") -> dict[str, Any]:
    """Before version 1.7, actor and critic had one feature extractor, and linear ARS had a bare layer."""
    weights = dict(weights)
    for name in policy.state_dict().keys() - weights.keys():
        if name.startswith(("pi_features_extractor.", "vf_features_extractor.")):
            weights[name] = weights[name.partition("_")[2]]
        elif name.startswith("action_net.0."):
            weights[name] = weights.pop(name.replace(".0.", "."))
    return weights
