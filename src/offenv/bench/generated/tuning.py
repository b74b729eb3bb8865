"""`offenv bench tuning`: how much of the possible gain `tune` gets, and whether its lower bound holds."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from itertools import product
from typing import Any

from offenv.api import tune
from offenv.bench.cells import FORMAT_VERSION, Cell, Seeds
from offenv.bench.generated.families import draw
from offenv.bench.store import Store
from offenv.bench.summary import Outcome, markdown
from offenv.bench.task import episode_returns
from offenv.core.seeds import stream
from offenv.core.tuning import Tuning
from offenv.decisions.search import SearchSpace, Settings, maximise
from offenv.policies.open import open_policy
from offenv.simulators.open import open_simulator

_REPORTED, _DEVELOPMENT = (
    ("tanks", "crane", "car", "biped"),
    ("cart", "pendulum", "quadrotor", "motor", "pogo"),
)
# The families, the first repeat, and whether the logs hold the starting policy itself or a dithered version.
TUNING_SUITES = {
    "tuning": (_REPORTED, 15, True),
    "tuning-dithered": (_REPORTED, 0, False),
    "tuning-development": (_DEVELOPMENT, 0, True),
}
_RANGES = {"aim": (1.0, 0.3, 1.5), "stiffness": (1.0, 0.25, 4.0), "damping": (1.0, 0.25, 4.0)}
_SEEDS, _NOTHING_TO_GAIN = 15, 5  # one run in so many starts from the best settings for the stand-in
_EPISODES, _DITHER = 30, 0.1
_GENERATIONS, _SEARCH_EPISODES, _TRUTH_EPISODES = 30, 128, 20_000


def run_tuning(name: str, episodes: int | None, seeds: Seeds, store: Store) -> Outcome:
    families, first, own = TUNING_SUITES[name]
    repeats = seeds.repeats(_SEEDS, first)
    keys = [(family, repeat, episodes) for repeat, family in product(repeats, families)]
    runs = store.records(name, partial(_run, own), keys, f"Benchmark {name}")
    rows = [tuning_row(family, [run for run in runs if run["family"] == family]) for family in families]
    rows.append(
        tuning_row("all", runs) | dict.fromkeys(("share_of_the_gain", "share_if_always_changed"))
    )  # the families' units differ
    return Outcome(markdown(rows), {"format_version": FORMAT_VERSION, "task": name, "rows": rows})


def best_settings(
    value: Callable[[Settings], float], ranges: dict[str, Any], generations: int, seed: int
) -> Settings:
    """Tune on a system that can be run at will: the simulator, or the stand-in."""

    def scores(population: Sequence[Settings], generation: int) -> list[float]:
        return [value(each) for each in population]

    return maximise(scores, SearchSpace.of(ranges), generations, stream(seed, "oracle"), tolerance=0.002)[0]


def scored(tuned: Tuning, best: Settings, truth: Callable[[Settings], float]) -> dict[str, Any]:
    """Set a tuning beside the real gains, of its settings and of the `best` ones."""
    start, found = truth(tuned.start), truth(tuned.found)
    return {
        "real_start": start,
        "possible_gain": max(truth(best), found, start) - start,
        "real_gain": (found - start) * tuned.improved,
        "real_gain_of_found": found - start,
        "predicted_gain": tuned.found_gain.value,
        "lower_bound": tuned.found_gain.interval[0],
        "improved": tuned.improved,
        "verdict": tuned.comparison["found"].verdict,
    }


def tuning_row(label: str, runs: Sequence[dict[str, Any]]) -> dict[str, Any]:
    possible = sum(run["possible_gain"] for run in runs)
    return {
        "system": label,
        "runs": len(runs),
        "changed": sum(run["improved"] for run in runs),
        "share_of_the_gain": sum(run["real_gain"] for run in runs) / possible if possible else None,
        "share_if_always_changed": sum(run["real_gain_of_found"] for run in runs) / possible
        if possible
        else None,
        "made_worse": sum(run["real_gain"] < 0 for run in runs),
        "changed_and_below_the_bound": sum(r["improved"] and r["real_gain"] < r["lower_bound"] for r in runs),
        "found_below_the_bound": sum(run["real_gain_of_found"] < run["lower_bound"] for run in runs),
    }


def _run(own: bool, family: str, repeat: int, episodes: int | None) -> dict[str, Any]:
    seed = Cell(family, "auto", 0, repeat).seed
    task = draw(family, seed).tasks["a"]
    make_policy, real = partial(replace, task.policy, dither=0.0), open_simulator(task.real)

    def value(system: Any, count: int, settings: Settings) -> float:
        policy, rng = open_policy(make_policy(**settings), system.spec), stream(count, "truth")
        return float(episode_returns(policy, system, count, int(task.horizon), 1.0, rng).mean())

    start, best = (
        best_settings(partial(value, system, _SEARCH_EPISODES), _RANGES, _GENERATIONS, seed)
        for system in (open_simulator(task.simulator), real)
    )
    start = best if repeat % _NOTHING_TO_GAIN == _NOTHING_TO_GAIN - 1 else start
    settings = {name: (start[name], low, high) for name, (_, low, high) in _RANGES.items()}
    # A team that tunes has run its starting settings, which is how it knows that they disappoint.
    controllers = {**task.controllers, "start": make_policy(**start, dither=0.0 if own else _DITHER)}
    logs = replace(task, controllers=controllers).logs(episodes or _EPISODES, seed)
    tuned = tune(
        make_policy,
        settings,
        task.simulator,
        logs,
        horizon=task.horizon,
        seed=seed,
        name="start" if own else None,
    )
    return {"family": family, **scored(tuned, best, partial(value, real, _TRUTH_EPISODES))}
