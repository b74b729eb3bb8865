"""offenv, called as a user calls it; or one of its training loops, at a peer's size, to count its steps."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

import numpy as np
from stopwatch import Stopwatch
from tasks import task_named

import offenv
from offenv.core.progress import reporting_to

OPTIONS = {
    "quick": {"quick": True},
    "default": {},
    "fqe": {"method": "fqe"},
    "gradientdice": {"method": "gradientdice"},
}

watch = Stopwatch()
task, stored = task_named(watch.job.task), np.load(watch.job.logs)
logs = [
    {
        "observations": seen,
        "actions": actions,
        "rewards": rewards,
        "terminations": np.zeros(len(rewards), bool),
    }
    for seen, actions, rewards in zip(
        stored["observations"], stored["actions"], stored["rewards"], strict=True
    )
]


def evaluate() -> offenv.Estimate:
    objective = {"gamma": task.gamma, "horizon": task.horizon}
    return offenv.evaluate(
        task.policy, task.simulator, logs, seed=watch.job.seed, **objective, **OPTIONS[watch.job.variant]
    )


def count_steps() -> None:
    import jax

    from offenv.estimators.flow import batches, dice, fqe
    from offenv.learning.game import STEPS_A_ROUND

    jax.config.update("jax_cpu_enable_async_dispatch", False)  # so that a counted step is a finished one
    # One set of networks, not two; as many starts in a batch as SCOPE-RL draws; and no end to the training.
    batches.RESTARTS = dice.RESTARTS = 1
    batches._HIDDEN, batches._SIDE_BATCH = (256 if watch.job.variant == "fqe" else 64), 256
    dice._STEPS = fqe._FEWEST_STEPS = fqe._MOST_STEPS = 10**7

    @contextmanager
    def listen(label: str, total: float) -> Iterator[Callable[[float], None]]:
        training = label in ("Fitting values", "Searching for the saddle point")
        yield lambda rounds: watch.step(dict, STEPS_A_ROUND) if training else None

    with reporting_to(listen):
        evaluate()


if watch.job.rate_only:
    count_steps()
watch.answer({f"offenv, {watch.job.variant}": evaluate().value})
