"""The real flights and the policies that flew them, from the data folder."""

from pathlib import Path

import numpy as np
from drone import DT, MEASURED
from pilot import Pilot

import offenv

HORIZON = 2000  # flight time is capped at 20 s


def load(folder: Path) -> tuple[dict[str, Pilot], list[dict]]:
    """The policies by name, and their flights."""
    pilots, flights = {}, []
    for model in sorted((folder / "models" / "PWM").glob("PWM_seed_*_model.json")):
        name = model.name.removesuffix("_model.json")
        if files := sorted((folder / "logs" / "PWM" / name).rglob("log*.csv")):
            # The logged clock has half precision and repeats itself, so rows are counted instead.
            logs = offenv.read_logs(files, observation=MEASURED, action="n?", time=[])
            pilots[name] = Pilot(model)
            flights += [_flight(episode.observations[:-1], episode.actions, name) for episode in logs]
    if not pilots:
        raise offenv.InputError(f"{folder} has no models/PWM and logs/PWM. Pass the folder that holds both.")
    return pilots, flights


def _flight(observations: np.ndarray, actions: np.ndarray, name: str) -> dict:
    """A log that stops before the cap is a crash: the safety stop came before the next row was written."""
    steps = min(len(actions), HORIZON)
    return {
        "observations": observations[: steps + 1],
        "actions": actions[:steps],
        "rewards": np.full(steps, DT),
        "terminations": (np.arange(steps) == steps - 1) & (steps < HORIZON),
        "policy": name,
    }
