from dataclasses import replace

import pytest

import offenv
from offenv.bench.gaps import slider_task
from offenv.bench.machines import Feedback, Slider
from offenv.core.episodes import Logs

COLUMN = "<img src=x onerror=alert(1)> & {{ 7 * 7 }}"
POLICY = "</title><script>alert('$x$')</script>_a_long_name_with_nowhere_to_break_it_at_all_0123456789"


@pytest.fixture(scope="session")
def names():
    return COLUMN, POLICY


@pytest.fixture(scope="session")
def results():
    """One of each kind, with names that would be markup if they were not kept as text."""
    policies = {POLICY: Feedback((4, 2), 0.5), "soft": Feedback((1.5, 1), 0.5), "firm": Feedback((6, 3), 0.5)}
    task = replace(slider_task(Slider(), Slider(mass=1.6)), controllers=policies, horizon=20)
    logs = Logs(task.logs(9, 0), [COLUMN, "speed"])
    comparison = offenv.compare(policies, Slider(), logs, horizon=20)
    backtest = offenv.backtest(policies, Slider(), logs, horizon=20, method="simulator")
    return {"estimate": comparison[POLICY], "comparison": comparison, "backtest": backtest}
