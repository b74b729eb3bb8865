"""What offenv adds to MuJoCo's own time: in the grounded simulator, and for each further policy."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from statistics import median
from typing import Any

import numpy as np

from offenv.api import compare, ground
from offenv.bench.paper.plan import EXPERIMENTS
from offenv.bench.task import Task
from offenv.core.cores import serial_algebra, usable_cores
from offenv.core.errors import import_extra
from offenv.core.objective import Objective
from offenv.core.progress import Advance, reporting_to
from offenv.core.seeds import stream
from offenv.policies.open import open_policy
from offenv.rollouts.run import IDLE_COST, roll_out
from offenv.simulators.open import open_simulator

_EPISODES, _SEED, _REPEATS, _SAMPLED = 200, 1000, 3, 128
_Stage = tuple[str, float, list[float]]  # its label, the work that it reported, and when


def measure_overhead() -> list[dict[str, Any]]:
    return [row for name in ("halfcheetah", "reacher") for row in _rows(name)]


def _rows(name: str) -> Iterator[dict[str, Any]]:
    experiment = EXPERIMENTS[name]
    tasks = experiment.tasks(experiment.gap, experiment.delta)
    task = tasks[experiment.swept_target]
    logs = task.logs(_EPISODES, _SEED)
    better = ground(task.simulator, logs, seed=_SEED)
    sim = open_simulator(better)
    policy, objective = open_policy(task.policy, sim.spec), Objective(task.gamma, int(task.horizon))

    def row(what: str, ours: float, bare: float) -> dict[str, Any]:
        return {"task": experiment.title, "what": what, "seconds": ours, "bare": bare, "ratio": ours / bare}

    bare = {
        "Running the simulator": _Replay(task, task.simulator),
        "Running the corrected simulator": _Replay(task, task.real),  # which moves as the grounded one does
    }
    rows = []
    for _ in range(_REPEATS):  # in turns, since the machine's speed wanders
        began = time.perf_counter()
        with serial_algebra():
            episodes = len(roll_out(policy, sim, objective, stream(_SEED, "rollouts")).returns)
        seconds = time.perf_counter() - began
        physics = episodes * bare["Running the corrected simulator"].seconds_an_episode()
        rows.append(row("rollouts in the grounded simulator", seconds, physics))
    yield sorted(rows, key=lambda each: each["ratio"])[_REPEATS // 2]

    stages: list[_Stage] = []
    with reporting_to(partial(_listen, stages)):
        policies = {target: each.policy for target, each in tasks.items()}
        compare(policies, task.simulator, logs, gamma=task.gamma, horizon=task.horizon, grounded=better)
    first, *_, last = next(times for label, _, times in stages if label == "Policies")
    physics, further = 0.0, len(policies) - 1
    for (label, replay), each in zip(bare.items(), (open_simulator(task.simulator), sim), strict=True):
        cost = sum(cost for own, cost, times in stages if own == label and times[0] > first)
        episodes = cost / (each.step_cost + IDLE_COST) / task.horizon
        physics += episodes * median(replay.seconds_an_episode() for _ in range(_REPEATS))
    yield row("each further policy", (last - first) / further, physics / further)


@contextmanager
def _listen(stages: list[_Stage], label: str, total: float) -> Iterator[Advance]:
    reports: dict[float, float] = {}
    yield lambda amount: reports.update({time.perf_counter(): amount})
    stages.append((label, sum(reports.values()), list(reports)))


class _Replay:
    """Episodes of the policy, played again in one call of MuJoCo's own threaded `rollout`."""

    def __init__(self, task: Task, make: Callable[[], Any]) -> None:
        mujoco = import_extra("mujoco", "mujoco", "This benchmark")
        env, rng, kind = make().unwrapped, np.random.default_rng(0), mujoco.mjtState.mjSTATE_FULLPHYSICS
        starts = np.empty((_SAMPLED, mujoco.mj_stateSize(env.model, kind)))
        commands = np.empty((_SAMPLED, int(task.horizon), env.model.nu))
        for episode, start in enumerate(starts):
            observation, _ = env.reset(seed=episode)
            mujoco.mj_getState(env.model, env.data, start, kind)
            for command in commands[episode]:
                command[:] = task.policy(observation[None], rng)[0]
                observation = env.step(command)[0]
        datas = [mujoco.MjData(env.model) for _ in range(usable_cores())]
        rollout = import_extra("mujoco.rollout", "mujoco", "This benchmark").rollout
        self._run = partial(rollout, env.model, datas, starts, commands.repeat(env.frame_skip, axis=1))

    def seconds_an_episode(self) -> float:
        began = time.perf_counter()
        self._run()
        return (time.perf_counter() - began) / _SAMPLED
