"""Count how often the parameters' 90% intervals hold, on walking stand-ins whose faults are all parameters.

python scripts/check_parameters.py [--seeds 1000 1001]
"""

import argparse
from collections import defaultdict
from statistics import fmean

import offenv
from offenv.bench.summary import markdown
from offenv.bench.walking.tasks import walking_tasks
from offenv.bench.walking.walkers import WALKERS, Walker

EPISODES = 10
JOINT_FIELDS = {"joint_damping": "damping", "armature": "armature", "dry_friction": "frictionloss"}


def true_value(robot: Walker, name: str, nominal: float) -> float | None:
    """Return a parameter's value on the stand-in, or None if it is not one of the drawn faults."""
    model, faults, (group, _, part) = robot.model, robot.faults, name.partition("/")
    if not part:
        lone = {
            "payload": faults.payload,
            "contact_friction": faults.floor_friction,
            "latency": faults.latency,
        }
        return lone.get(name)
    if group == "link_mass":
        return model.body_mass[int(part[5:]) if part.startswith("body_") else model.body(part).id]
    if group in JOINT_FIELDS:
        return getattr(model.joint(part), JOINT_FIELDS[group]).item()
    if group == "encoder_offset":
        return faults.encoder_offsets[model.actuator_trnid[:, 0].tolist().index(model.joint(part).id)]
    return nominal * faults.gain if group == "motor_strength" else None


def check(system: str, seed: int) -> dict[str, object]:
    """Ground one robot. Each group of parameters counts once, by the share of its members that hold."""
    task = next(iter(walking_tasks(system, seed, parameters_only=True).values()))
    found, held = (
        offenv.ground(task.simulator, task.logs(EPISODES, seed), seed=seed).parameters,
        defaultdict(list),
    )
    for name, fitted in found.items():
        if (truth := true_value(task.real, name, fitted.nominal)) is not None:
            held[name.partition("/")[0]].append(fitted.interval[0] <= truth <= fitted.interval[1])
    return {
        "system": system,
        "seed": seed,
        "held": fmean(map(fmean, held.values())),
        "mostly_missed": ", ".join(group for group, each in held.items() if fmean(each) < 0.5),
        "latency_error_in_steps": abs(found["latency"].value - task.real.faults.latency) / task.real.dt,
    }


def main() -> None:
    parser = argparse.ArgumentParser(description="Check the intervals of fitted parameters on walkers.")
    parser.add_argument("--seeds", type=int, nargs="+", default=[1000, 1001], help="one for each robot")
    rows = []
    for seed in parser.parse_args().seeds:
        for system in WALKERS:
            rows.append(check(system, seed))
            print(f"{system} {seed}: {rows[-1]['held']:.0%} held", flush=True)
    print(f"\n{markdown(rows)}\n\nIn all, {fmean(row['held'] for row in rows):.0%} held.")


if __name__ == "__main__":
    main()
