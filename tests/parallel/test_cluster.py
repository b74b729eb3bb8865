"""On a real Dask cluster of two processes."""

import json
import os
import signal
import subprocess
import sys
import time
from dataclasses import replace
from pathlib import Path

import gymnasium
import numpy as np
import psutil
import pytest
from distributed import Client

import offenv
from offenv.bench.machines import Feedback, Slider
from offenv.bench.pendulum import pendulum_task
from offenv.bench.suites import run_suite
from offenv.bench.task import Task
from offenv.core.errors import warn
from offenv.parallel import dask_workers
from offenv.parallel.cluster import connected, local_cluster
from offenv.parallel.dask_workers import workers_of
from offenv.parallel.workers import in_order

POLICIES = {f"gain {gain}": Feedback((gain, 2.0), 0.5) for gain in (1.5, 2.5, 3.5, 4.5)}
TASK = Task(Slider(), Slider(mass=1.5, friction=0.8), None, POLICIES, horizon=20)
LOGS = TASK.logs(16, 0)
OFFENV = [sys.executable, "-m", "offenv"]


@pytest.fixture(scope="module")
def client():
    with local_cluster(2) as cluster, Client(cluster, set_as_default=False) as client:
        yield client


def quickly(policies, sim=TASK.simulator, logs=LOGS, **options):
    return offenv.compare(policies, sim, logs, horizon=20, quick=True, **options).to_dict()


def test_it_listens_on_loopback_alone(client):
    nannies = client.cluster.workers.values()
    processes = map(psutil.Process, [os.getpid(), *(nanny.pid for nanny in nannies)])
    listening = [c.laddr.ip for p in processes for c in p.net_connections() if c.status == "LISTEN"]
    assert len(listening) >= 5 and set(listening) == {"127.0.0.1"}


def test_workers_keep_the_memory_that_they_free_for_the_next_step(client):
    thresholds = client.run(os.getenv, "MALLOC_TRIM_THRESHOLD_")
    assert list(thresholds.values()) == [None, None]


def test_compare_gives_what_one_process_gives(client):
    policies = dict(list(POLICIES.items())[:2])
    there = offenv.compare(policies, Slider(), LOGS, horizon=20, client=client)
    assert there.to_dict() == offenv.compare(policies, Slider(), LOGS, horizon=20).to_dict()
    assert there["gain 1.5"].value < there["gain 1.5"].sim_value


def test_tune_gives_what_one_process_gives(client):
    options = {"horizon": 20, "quick": True, "max_rollouts": 64, "generations": 2}
    options["metrics"] = {"effort": lambda obs, action, next_obs: action[:, 0] ** 2}
    here, there = (
        offenv.tune(
            lambda kp: Feedback((kp, 2.0)), {"kp": (1.5, 1, 4)}, Slider(), LOGS, client=each, **options
        )
        for each in (None, client)
    )
    assert here.to_dict() == there.to_dict() and here.found != here.start


def test_backtest_gives_what_one_process_gives(client):
    here, there = (
        offenv.backtest(POLICIES, Slider(), LOGS, horizon=20, folds=2, quick=True, client=each).to_dict()
        for each in (None, client)
    )
    assert there == here


def test_an_id_that_only_this_process_registered_travels(client):
    gymnasium.register("Lunar-v0", "gymnasium.envs.classic_control:PendulumEnv", kwargs={"g": 1.6})
    task = replace(pendulum_task(), horizon=20)
    arguments = task.controllers, "Lunar-v0", task.logs(8, 0)
    assert quickly(*arguments, client=client, method="simulator") == quickly(*arguments, method="simulator")


def test_what_is_shared_is_opened_once_on_each_worker_and_both_work(client):
    def visit(shared):
        time.sleep(0.3)
        shared.append(None)
        return os.getpid(), len(shared)

    workers = workers_of(client)
    shared = workers.share([])
    visits = in_order(workers, [(visit, shared)] * 10, "")
    assert len({pid for pid, _ in visits}) == 2
    assert [count for _, count in visits].count(1) == 2


def test_warnings_and_bad_input_come_back(client):
    with pytest.warns(offenv.InputWarning, match="mind the gap"):
        in_order(workers_of(client), [(warn, "mind the gap")], "")
    late = {"late": lambda obs: np.zeros(len(obs)) if len(obs) < 10 else 1 / 0}
    with pytest.raises(offenv.InputError, match=r"'late'.*ZeroDivisionError"):
        quickly(late, client=client)


def test_a_policy_that_differs_on_the_workers_is_refused(client):
    home = os.getpid()
    with pytest.raises(offenv.InputError, match="'homesick' behaves differently"):
        quickly({"homesick": lambda obs: np.full(len(obs), 1.0 * (os.getpid() == home))}, client=client)


def test_what_cannot_travel_is_named(client, tmp_path):
    with (tmp_path / "log").open("w") as file, pytest.raises(offenv.InputError, match="Packing"):
        quickly({"chatty": lambda obs: np.zeros(len(obs)) * file.write(".")}, client=client)


def test_another_offenv_on_the_workers_is_refused(client, monkeypatch):
    monkeypatch.setattr(dask_workers, "fingerprint", lambda: "other")
    with pytest.raises(offenv.InputError, match="another offenv"):
        quickly(POLICIES, client=client)


@pytest.mark.parametrize("unpicklable", ["None", "__import__('threading').Lock()"])
def test_a_cluster_that_lives_on_sees_an_edited_file(client, tmp_path, unpicklable):
    columns = "observations", "actions", "rewards"
    np.savez(tmp_path / "logs.npz", **{key: [getattr(each, key) for each in LOGS] for key in columns})
    command = [*OFFENV, "compare", "--sim", "mine.py:sim", "--policy", "mine.py:policy", "--logs", "logs.npz"]
    command += ["--horizon", "20", "--method", "simulator", "--json", "--scheduler", client.scheduler.address]
    for gain in (1.0, 3.25):
        (tmp_path / "mine.py").write_text(
            f"from offenv.bench.machines import Slider\nsim, held = Slider(), {unpicklable}\n"
            f"def policy(obs): return (held, -{gain} * obs.sum(axis=1))[1]\n"
        )
        found = json.loads(subprocess.check_output(command, cwd=tmp_path))["estimates"]["policy"]
        expected = offenv.evaluate(
            lambda obs, gain=gain: -gain * obs.sum(axis=1), Slider(), LOGS, horizon=20, method="simulator"
        )
        assert found["value"] == expected.value


def test_killing_a_worker_in_mid_run_loses_nothing(client, tmp_path):
    home, done = os.getpid(), tmp_path / "killed"

    def fatal_once(obs, rng):
        if len(obs) > 100 and os.getpid() != home and not done.exists():
            done.touch()
            os.kill(os.getpid(), signal.SIGKILL)
        return POLICIES["gain 2.5"](obs, rng)

    policies = POLICIES | {"fatal": fatal_once}
    assert quickly(policies, client=client) == quickly(policies)
    assert done.exists()
    client.wait_for_workers(2)


def test_a_benchmark_resumes_after_ctrl_c(tmp_path):
    arguments = ["bench", "actuator-delay", "--methods", "auto+quick", "--episodes", "8", "--seeds", "8"]
    command = [*OFFENV, *arguments, "--results", tmp_path / "cells", "--workers", "2", "--json"]

    def cells():
        return {path: path.stat().st_mtime_ns for path in tmp_path.glob("cells/actuator*.json")}

    def heed_ctrl_c():  # a background job, as CI may be, passes on a SIGINT that is ignored
        signal.signal(signal.SIGINT, signal.SIG_DFL)

    with subprocess.Popen(
        command, start_new_session=True, preexec_fn=heed_ctrl_c, stderr=subprocess.PIPE, text=True
    ) as run:
        while not cells() and run.poll() is None:
            time.sleep(0.02)
        children = psutil.Process(run.pid).children(recursive=True)
        os.killpg(run.pid, signal.SIGINT)  # as a terminal does
        assert "Traceback" not in run.communicate(timeout=120)[1]
    assert run.returncode == 130
    assert all(each.status() == psutil.STATUS_ZOMBIE for each in psutil.wait_procs(children, timeout=5)[1])
    before = cells()
    assert 0 < len(before) < 8

    resumed = json.loads(subprocess.check_output(command))
    assert before.items() < cells().items() and len(cells()) == 8
    assert resumed == run_suite("actuator-delay", ["auto+quick"], 8, 8, Path(tmp_path, "alone"), None).record


@pytest.mark.parametrize(
    ("workers", "scheduler", "message"),
    [(2, "tcp://127.0.0.1:1", "one or the other"), (0, None, "1 to 256"), (None, " ", "is empty")],
)
def test_a_bad_cluster_is_named(workers, scheduler, message):
    with pytest.raises(offenv.InputError, match=message), connected(workers, scheduler):
        pass


def test_an_address_is_no_client():
    with pytest.raises(offenv.InputError, match=r"Pass a distributed\.Client"):
        quickly(POLICIES, client="tcp://127.0.0.1:1")


def test_chosen_parameters_reach_the_workers(client):
    def make(mass):
        return Slider(mass=mass, friction=0.8)

    chosen = {"mass": (1, 0.5, 3)}
    spread = quickly(POLICIES, make, parameters=chosen, client=client)
    assert spread["estimates"]["gain 1.5"]["parameters"]["mass"]["value"] == pytest.approx(1.5, rel=0.02)
    assert spread == quickly(POLICIES, make, parameters=chosen)
    better = offenv.ground(make, LOGS, parameters=chosen)
    assert quickly(POLICIES, make, grounded=better, client=client) == quickly(POLICIES, make, grounded=better)
