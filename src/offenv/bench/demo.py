"""The example behind `offenv demo`."""

from offenv.api import evaluate
from offenv.bench.gaps import swing_task
from offenv.bench.machines import Swing
from offenv.core.options import check_options
from offenv.core.results import Estimate

EPISODES = 20
STORY = f"""\
A new policy is to lift a pendulum and hold it at an angle; the return is its time on target, in steps.
The "real" pendulum is a simulated stand-in. It is heavier than the simulator's, meets air drag and
obeys a step late. offenv sees only the simulator and {EPISODES} episodes of three other controllers."""


def run_demo(seed: int) -> tuple[Estimate, float]:
    """The estimate, and the truth from running the policy on the stand-in."""
    task = swing_task(Swing(gravity=12.5, drag=0.3, late=True, jitter=0.5))
    seed = check_options({"seed": seed})["seed"]
    estimate = evaluate(
        task.policy, task.simulator, task.logs(EPISODES, seed), horizon=task.horizon, seed=seed
    )
    return estimate, task.truth(20_000)[0]
