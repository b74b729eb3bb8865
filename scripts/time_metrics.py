"""Time `evaluate` with the chance of termination as its one metric, and with two more.

python scripts/time_metrics.py
"""

import time
from statistics import median

import offenv
from offenv.bench.generated.families import draw
from offenv.bench.generated.metrics import functions_of
from offenv.bench.summary import markdown

SEED, TURNS = 1000, 3


def ratios(family: str) -> dict[str, object]:
    """Ground once, which no metric affects. Then time the rest, in turns."""
    drawn = draw(family, SEED)
    task = drawn.tasks["a"]
    logs = task.logs(drawn.episodes, SEED)
    more = {name: offenv.Metric(each, "mean") for name, each in functions_of(family).items()}
    grounded = offenv.ground(task.simulator, logs)

    def seconds(metrics: dict[str, offenv.Metric]) -> float:
        began = time.process_time()
        offenv.evaluate(
            task.policy, task.simulator, logs, horizon=task.horizon, grounded=grounded, metrics=metrics
        )
        return time.process_time() - began

    seconds({})  # compiles
    one, three = map(median, zip(*[(seconds({}), seconds(more)) for _ in range(TURNS)], strict=True))
    return {"family": family, "one_metric": one, "three_metrics": three, "ratio": three / one}


if __name__ == "__main__":
    print(markdown([ratios(family) for family in ("quadrotor", "pogo", "car", "biped")]))
