"""Brings grounded simulators of format versions 1 and 2 up to version 3. See docs/stored-files.md."""

from typing import Any

# Those versions did not name their records. Each is known by a key that no other has, or none before it here.
_TYPES = {
    "spaces": "grounding", "reached": "probe", "twins": "evidence", "cause_found": "out_of_fold",
    "longest": "sample", "cells": "tabular_model", "first_state": "cells", "circles": "manifold",
    "stiction": "features", "anchors": "support", "primed": "actuator", "network": "regression",
    "input_scale": "network_term", "biases": "networks", "roughness": "bootstrap",
    "coefficients": "noise_scale", "reprieve": "termination", "log_odds": "hazard", "low": "limits",
    "mean": "scaling",
}  # fmt: skip


def migrate(content: dict[str, Any]) -> dict[str, Any]:
    """Name the records, and turn the fixed parts of a Box model into a list of stages."""
    content = {"evidence": None, "diagnostics": [], "chosen": [], "traces": None, **_named(content)}
    if content["evidence"] is not None:
        content["evidence"]["alternatives"] = None
    if "wiring" in (model := content["model"]):
        shared = {key: model[key] for key in ("chart", "features", "support")}
        content["model"] = {"type": "box_model", **shared, "stages": _stages(model)}
    return content


def _named(node: Any) -> Any:
    if not isinstance(node, dict):
        return node
    name = next((name for key, name in _TYPES.items() if key in node), None)
    return {"type": name, **{key: _named(child) for key, child in node.items()}}


def _stages(model: dict[str, Any]) -> list[dict[str, Any]]:
    actuator, gain = model["wiring"]["actuator"], model["wiring"]["trust"]
    noise = {"bootstrap": model["noise"], "draws": model["averaged"], "in_sensors": min(gain) < 1}
    stages = [
        ((actuator["delay"], actuator["lag"], actuator["gain"]) != (0, 0, 1), actuator | {"backlash": 0.0}),
        (min(gain) < 1, {"type": "sensors", "observer_gain": gain}),
        (model["dynamics"], {"type": "residual", "regression": model["dynamics"]}),
        (model["noise"] or model["averaged"] > 1, {"type": "noise", **noise}),
        (model["ending"], model["ending"]),
        (model["reward"], {"type": "reward", "regression": model["reward"]}),
    ]
    return [stage for present, stage in stages if present]
