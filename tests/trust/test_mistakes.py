from dataclasses import replace

import gymnasium
import numpy as np
import pytest

import offenv
from offenv.bench.gaps import GAP_TASKS, NO_GAP_TASKS, slider_task
from offenv.bench.machines import Feedback, Slider
from offenv.bench.paper.plan import EXPERIMENTS
from offenv.bench.task import Task
from offenv.core.episodes import Logs

DEGREES = 180 / np.pi
# Every stand-in has a real gap as well, which must not hide the mistake.
SLIDER = slider_task(Slider(), Slider(mass=1.2, gusts=0.1))
PENDULUM = Task(
    "Pendulum-v1",
    lambda: gymnasium.make("Pendulum-v1", g=11.0),
    None,
    {"random": lambda obs, rng: rng.uniform(-2, 2, (len(obs), 1))},
    horizon=60,
)
POLE, GRID = GAP_TASKS["falling-pole"](), GAP_TASKS["slippery-grid"]()


def seeing(change):
    return lambda episode: replace(episode, observations=change(episode.observations))


def acting(change):
    return lambda episode: replace(episode, actions=change(episode.actions))


def every_other_step(episode):
    fields = ("observations", "actions", "rewards", "terminations")
    return replace(episode, **{name: getattr(episode, name)[::2] for name in fields})


def previous_action(actions):
    return np.concatenate([actions[:1], actions[:-1]])


def mistakes(task, logs, seed=0):
    """The checks run before any method, so this asks for the cheapest estimate that there is."""
    policy, cheap = next(iter(task.controllers.values())), {"horizon": 1, "max_rollouts": 2}
    found = offenv.evaluate(policy, task.simulator, logs, method="simulator", seed=seed, **cheap)
    return [each for each in found.diagnostics if each.code != "simulator-only"]


@pytest.mark.parametrize(
    ("task", "change", "words"),
    [
        (SLIDER, seeing(lambda obs: obs[:, ::-1]), ["position and velocity", "swapped"]),
        (POLE, seeing(lambda obs: obs[:, [0, 3, 2, 1]]), ["x_dot and theta_dot", "swapped"]),
        (PENDULUM, seeing(lambda obs: obs[:, [1, 0, 2]]), ["cos", "sin", "swapped"]),
        (SLIDER, seeing(lambda obs: obs * [1000, 1]), ["column position", "rescaled", "1000 times"]),
        (SLIDER, seeing(lambda obs: obs * 100), ["position and velocity", "rescaled", "100 times"]),
        (SLIDER, seeing(lambda obs: obs * [1, -1]), ["velocity", "sign"]),
        (POLE, seeing(lambda obs: obs * [1, 1, DEGREES, DEGREES]), ["theta and theta_dot", "in degrees"]),
        (PENDULUM, seeing(lambda obs: obs * [1, 1, DEGREES]), ["theta_dot", "in degrees"]),
        (SLIDER, every_other_step, ["control period", "not 0.1 s"]),
        (PENDULUM, every_other_step, ["control period", "not 0.05 s"]),
        (SLIDER, acting(previous_action), ["action_0", "shifted by a step"]),
        (POLE, acting(previous_action), ["shifted by a step"]),
        (replace(GRID, real=GRID.simulator), acting(previous_action), ["shifted by a step"]),
        (PENDULUM, acting(lambda actions: actions / 2), ["action_0", "unscaled"]),
        (SLIDER, acting(lambda actions: actions / 3), ["unscaled", "-3 to 3"]),
        (PENDULUM, acting(lambda actions: 1500 + 250 * actions), ["unscaled"]),
    ],
)
def test_a_mistake_is_named(task, change, words):
    found = mistakes(task, [*map(change, task.logs(12, 0))])
    assert found[0].severity == "fatal" and found[0].columns
    assert [word for word in words if word not in found[0].message] == [], found


def test_two_mistakes_are_both_named():
    logs = map(seeing(lambda obs: obs * [1000, 1, DEGREES, 1]), POLE.logs(12, 0))
    reasons = " ".join(each.message for each in mistakes(POLE, [*logs]))
    assert "column x looks rescaled" in reasons and "column theta looks to be in degrees" in reasons


def test_the_other_shift_is_named_but_may_be_a_real_delay():
    (note,) = mistakes(SLIDER, replace(SLIDER, real=Slider(delay=1)).logs(12, 0))
    assert (note.code, note.severity) == ("delayed-actions", "note") and "real delay" in note.message


ORDINARY = (
    {name: make() for name, make in (GAP_TASKS | NO_GAP_TASKS).items()}
    | {f"mass {mass}": slider_task(Slider(), Slider(mass=mass)) for mass in (0.4, 2.0, 3.0)}
    | {
        name: EXPERIMENTS[name].tasks(gap, 0.5)["0.1"]
        for name, gap in [("reacher", 0.05), ("halfcheetah", 1.6)]
    }
)


@pytest.mark.parametrize("name", ORDINARY)
def test_a_real_gap_is_not_called_a_mistake(name):
    for seed in range(1 if name in EXPERIMENTS else 3):
        found = mistakes(ORDINARY[name], ORDINARY[name].logs(6, seed), seed)
        assert not [each for each in found if each.severity != "note"]


def test_the_verdict_leads_with_the_mistake_in_the_logs_own_names():
    logs = Logs(map(seeing(lambda obs: obs * [1000, 1]), SLIDER.logs(8, 0)), ["x_mm", "speed"])
    found = offenv.evaluate(Feedback((4, 2)), Slider(), logs, horizon=20, method="beta-dice")
    assert found.verdict == "unsupported" and found.reasons[0].startswith("The column x_mm looks rescaled")
    assert (found.diagnostics[0].code, found.diagnostics[0].columns) == ("other-units", ("x_mm",))
    assert found.reasons == tuple(each.message for each in found.diagnostics)


def test_a_simulator_that_fails_on_misread_logs_says_why():
    class Fragile(Slider):
        def sync(self, hidden, obs):
            if np.abs(obs).max() > 100:
                raise OverflowError("off the rail")
            return super().sync(hidden, obs)

    logs = [*map(seeing(lambda obs: obs * 1000), SLIDER.logs(8, 0))]
    with pytest.raises(offenv.InputError, match=r"off the rail.*may be why.*rescaled"):
        offenv.evaluate(Feedback((4, 2)), Fragile(), logs, horizon=20)
