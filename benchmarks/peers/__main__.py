"""offenv against d3rlpy's FQE and SCOPE-RL's DICE, on the same logs, policy and cores. Linux only."""

import argparse
import json
import os
import sys
from dataclasses import replace
from itertools import product
from pathlib import Path
from typing import Any

import scores
from contestants import Arena, Contestant
from stopwatch import CHECKPOINTS
from tasks import NAMES, task_named

from offenv.bench.store import make_folder
from offenv.core.errors import InputError
from offenv.storage.atomic import replacing

D3RLPY = Contestant("d3rlpy", "d3rlpy_fqe.py", "fqe")
PLAIN, STOCK = (Contestant("scope-rl", "scope_rl_dice.py", variant) for variant in ("plain", "stock"))
QUICK, DEFAULT, FQE, DICE = (
    Contestant("offenv", "ours.py", variant) for variant in ("quick", "default", "fqe", "gradientdice")
)
SEEDS = (2000, 2001, 2002)
_TRUTH_EPISODES = {"Pendulum": 200_000, "Reacher": 200_000, "HalfCheetah": 40_000}


def truth_of(task: str, results: Path) -> dict[str, Any]:
    if not (path := results / f"{task}_truth.json").exists():
        value, error = task_named(task).truth(_TRUTH_EPISODES[task])
        record = {"format_version": 1, "task": task, "truth": value, "truth_error": error}
        with replacing(path) as file:
            file.write(json.dumps(record).encode())
    return {"task": task} | json.loads(path.read_bytes())


def race(arena: Arena, tasks: list[str], contestants: list[Contestant]) -> None:
    make_folder(arena.results)
    records = [truth_of(task, arena.results) for task in tasks]
    records += [arena.run(each, task, seed) for task, each, seed in product(tasks, contestants, SEEDS)]
    # They take turns, since the machine's speed wanders, and one short sample of each would mislead.
    turns = product(tasks, ((DICE, PLAIN), (FQE, D3RLPY)), SEEDS)
    records += [arena.run(each, task, seed, rate_only=True) for task, pair, seed in turns for each in pair]
    scores.draw(records, picture := arena.results / "peers.png")
    print(scores.error_table(records), scores.rate_table(records), f"Drew {picture}", sep="\n\n")


def main() -> None:
    parser = argparse.ArgumentParser("python benchmarks/peers", description=__doc__)
    home, cores = Path("offenv-results"), range(1, len(os.sched_getaffinity(0)) + 1)
    parser.add_argument("--tasks", nargs="+", choices=NAMES, default=list(NAMES))
    parser.add_argument(
        "--seconds", type=int, choices=CHECKPOINTS, default=300, help="for each run of a peer"
    )
    parser.add_argument("--scope-rl-seconds", type=int, choices=CHECKPOINTS, help="if not --seconds")
    parser.add_argument("--cores", type=int, choices=cores, default=1, help="for each contestant")
    parser.add_argument("--results", type=Path, default=home / "peers", help="finished runs, to resume from")
    parser.add_argument("--environments", type=Path, default=home / "environments", help="of the peers")
    parser.add_argument("--stock", action="store_true", help="also run SCOPE-RL with its stock networks")
    given = parser.parse_args()
    arena = Arena(given.results.resolve(), given.environments.resolve(), given.cores, given.seconds)
    scope_rl = [replace(each, seconds=given.scope_rl_seconds) for each in (PLAIN, *[STOCK] * given.stock)]
    try:
        race(arena, given.tasks, [QUICK, DEFAULT, FQE, D3RLPY, *scope_rl])
    except InputError as error:
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(2)


if __name__ == "__main__":
    main()
