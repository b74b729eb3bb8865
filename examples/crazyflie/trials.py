"""Replay `offenv.plan` and `offenv.update` against the recorded flights, and count the flights they need.

python examples/crazyflie/trials.py FOLDER [--comparisons comparisons] [--splits 300] [--picture trials.png]
"""

import argparse
import json
import warnings
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
from drone import Drone
from flights import HORIZON, load

import offenv
from offenv.bench.summary import markdown
from offenv.cli.outputs import check_own_kind
from offenv.core.comparison import Ranking
from offenv.core.errors import import_extra
from offenv.storage.atomic import replacing

GROUPS, GROUP_SEED = 3, 1000
TARGET = 1.0  # seconds of regret
SHOWN = (0, 1, 2, 3, 4, 6, 8, 12)
RANGE = (0, HORIZON * Drone.dt)

Flown = dict[str, list[float]]
Fly = Callable[[str], float]


def comparisons(pilots: dict, flights: list[dict], folder: Path) -> Iterator[offenv.Comparison]:
    """Each third of the policies, compared from the others' flights. A saved one is not made again."""
    order = np.random.default_rng(GROUP_SEED).permutation(sorted(pilots)).tolist()
    for group in range(GROUPS):
        names, path = sorted(order[group::GROUPS]), folder / f"comparison-{GROUP_SEED}-{group}.json"
        if not path.exists():
            logs = [flight for flight in flights if flight["policy"] not in names]
            found = offenv.compare(
                {name: pilots[name] for name in names}, Drone(), logs, horizon=HORIZON, seed=GROUP_SEED
            )
            with replacing(path) as file:
                file.write(json.dumps(found.to_dict()).encode())
        saved = offenv.Comparison.from_dict(json.loads(path.read_bytes()))
        if list(saved) != names:
            raise offenv.InputError(f"{path} is of other policies. Delete it, or use another --comparisons.")
        yield saved


def among(comparison: offenv.Comparison, names: list[str]) -> offenv.Comparison:
    """The part of a comparison that is about these policies. Trials do not read its chances of being best."""
    pairs = [[comparison.difference(name, other) for other in names] for name in names]
    half_widths = tuple(tuple(each.interval[1] - each.value for each in row) for row in pairs)
    return offenv.Comparison({name: comparison[name] for name in names}, Ranking((), half_widths))


def recorded(times: Flown, seed: int) -> Fly:
    """Deal each policy's flights in a random order, and in another once all have been dealt."""
    rngs = {name: np.random.default_rng([seed, at]) for at, name in enumerate(times)}
    left: Flown = {name: [] for name in times}

    def fly(name: str) -> float:
        left[name] = left[name] or rngs[name].permutation(times[name]).tolist()
        return left[name].pop()

    return fly


def planned(comparison: offenv.Comparison, fly: Fly, flights: int) -> Iterator[str]:
    """Yield offenv's choice before any flight, and after each."""
    trials = offenv.plan(comparison, 1, return_range=RANGE).trials
    yield trials.ranking[0]
    for _ in range(flights):
        (name,) = offenv.plan(trials, 1).episodes
        trials = offenv.update(trials, {name: [fly(name)]})
        yield trials.ranking[0]


def by_mean(order: list[str], fly: Fly, flights: int, repeats: int = 1) -> Iterator[str]:
    """Fly each in turn, and choose the best mean so far. A tie goes to the earlier in the order."""
    flown: Flown = {}
    yield order[0]
    for flight in range(flights):
        name = order[flight // repeats % len(order)]
        flown.setdefault(name, []).append(fly(name))
        yield max(flown, key=lambda name: np.mean(flown[name]))


def by_update(comparison: offenv.Comparison, order: list[str], fly: Fly, flights: int) -> Iterator[str]:
    """Fly each in turn, and leave the choice to `offenv.update`."""
    trials = offenv.plan(comparison, 1, return_range=RANGE).trials
    yield trials.ranking[0]
    for flight in range(flights):
        name = order[flight % len(order)]
        trials = offenv.update(trials, {name: [fly(name)]})
        yield trials.ranking[0]


def regrets(
    group: offenv.Comparison, times: Flown, candidates: int, flights: int, seed: int
) -> dict[str, list]:
    """One split: each way's regret by the number of flights. All are dealt the same flights."""
    shuffled = np.random.default_rng(seed).permutation(list(group)).tolist()[:candidates]
    comparison, own = among(group, shuffled), {name: times[name] for name in shuffled}
    simulated = sorted(shuffled, key=lambda name: -group[name].sim_value)
    ways = {
        "offenv": planned(comparison, recorded(own, seed), flights),
        "evenly": by_mean(shuffled, recorded(own, seed), flights),
        "simulator's order": by_mean(simulated, recorded(own, seed), flights),
        "simulator's order, twice each": by_mean(simulated, recorded(own, seed), flights, repeats=2),
        "evenly, with update": by_update(comparison, shuffled, recorded(own, seed), flights),
        "simulator's order, with update": by_update(comparison, simulated, recorded(own, seed), flights),
    }
    truth = {name: np.mean(each) for name, each in own.items()}
    return {way: [max(truth.values()) - truth[name] for name in choices] for way, choices in ways.items()}


def needed(regret: np.ndarray) -> int:
    """The flights from which on a regret stays under the target; if never, one more than were flown."""
    return int(max(np.flatnonzero(regret >= TARGET), default=-1)) + 1


def row(way: str, regret: np.ndarray) -> dict[str, object]:
    """`regret` is by split and by the number of flights."""
    mean, flights = regret.mean(axis=0), regret.shape[1] - 1
    return {
        "way": way,
        **{str(count): f"{mean[count]:.2f}" for count in SHOWN if count <= flights},
        "standard_error": f"{np.median(regret.std(axis=0)) / len(regret) ** 0.5:.2f}",
        "needed_by_the_mean": needed(mean) if mean[-1] < TARGET else f"over {flights}",
        "needed_in_a_split": f"{np.mean([needed(each) for each in regret]):.2f}",
    }


def draw(curves: dict[str, np.ndarray], path: Path) -> None:
    figure = import_extra("matplotlib.figure", "plot", "The picture").Figure(
        figsize=(7, 4), layout="constrained"
    )
    axes = figure.subplots()
    for way, curve in curves.items():
        colour = {"o": "#1f6fb2", "e": "#6d7480", "s": "#c1542e"}[way[0]]
        style = "--" if "update" in way else ":" if "twice" in way else "-"
        axes.plot(curve, style, color=colour, label=way, lw=2.4 if way == "offenv" else 1.3)
    axes.axhline(TARGET, color="0.8", lw=1, zorder=0)
    axes.set(xlabel="Real flights", ylabel="Mean regret (s)", ylim=(0, 4), xmargin=0)
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(frameon=False)
    with replacing(path) as file:
        figure.savefig(file, dpi=100, format="png")


def main() -> None:
    parser = argparse.ArgumentParser(
        description="Count the real flights that it takes to find the best policy."
    )
    parser.add_argument("folder", type=Path, help="the folder that holds logs/PWM and models/PWM")
    parser.add_argument(
        "--comparisons", type=Path, default=Path("comparisons"), help="a folder to keep them in"
    )
    parser.add_argument("--splits", type=int, default=300)
    parser.add_argument("--candidates", type=int, default=8, help="in a split")
    parser.add_argument("--flights", type=int, default=12, help="in a split")
    parser.add_argument("--seed", type=int, default=1000, help="of the first split")
    parser.add_argument("--picture", type=Path, help="also draw regret against flights, in this PNG file")
    arguments = parser.parse_args()
    if min(arguments.splits, arguments.candidates, arguments.flights) < 2 or arguments.seed < 0:
        parser.error("give at least 2 splits, candidates and flights, and a seed of 0 or more")
    try:
        if arguments.picture:
            check_own_kind(arguments.picture, [], "a PNG file", lambda path: path.suffix.lower() == ".png")
        pilots, flights = load(arguments.folder)
        arguments.comparisons.mkdir(parents=True, exist_ok=True)
        groups = list(comparisons(pilots, flights, arguments.comparisons))
        times = {
            name: [len(f["actions"]) * Drone.dt for f in flights if f["policy"] == name] for name in pilots
        }
        warnings.simplefilter("ignore", offenv.InputWarning)  # a replay does repeat outcomes
        splits = [
            regrets(groups[seed % GROUPS], times, arguments.candidates, arguments.flights, seed)
            for seed in range(arguments.seed, arguments.seed + arguments.splits)
        ]
        every = {way: np.array([split[way] for split in splits]) for way in splits[0]}
        print("Mean regret in seconds, by the number of flights\n")
        print(markdown([row(way, regret) for way, regret in every.items()]))
        if arguments.picture:
            draw({way: regret.mean(axis=0) for way, regret in every.items()}, arguments.picture)
    except (offenv.InputError, OSError) as error:
        parser.error(str(error))


if __name__ == "__main__":
    main()
