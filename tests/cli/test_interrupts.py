"""Ctrl-C, sent to the whole job as a terminal does."""

import os
import signal
import subprocess
import sys
import time

import psutil
import pytest

WAIT = "open('waiting', 'w').close(); time.sleep(60)"
# Each stands for a kind of code that Ctrl-C may arrive in.
CODE = {
    "plain": WAIT,
    "raises another error": f"try: {WAIT}\nexcept BaseException: raise RuntimeError('cut short')",
    "swallows it for good": f"while True:\n try: {WAIT}\n except BaseException: pass",
    "swallows it once": f"class Slow:\n def __del__(self): {WAIT}\nSlow()\ndef pid(obs): return obs[:, 0]",
}
LOGS = "obs_0,obs_1,obs_2,action_0,reward\n1,0,0,0,0\n1,0,0,,\n"
EVALUATE = ["evaluate", "--sim", "Pendulum-v1", "--logs", "logs.csv", "--policy", "mine.py:pid"]


def interrupted(folder, arguments, is_ready):
    def heed_ctrl_c():  # a background job, as CI may be, passes on a SIGINT that is ignored
        signal.signal(signal.SIGINT, signal.SIG_DFL)

    with subprocess.Popen(
        [sys.executable, "-m", "offenv", *arguments],
        cwd=folder,
        start_new_session=True,
        preexec_fn=heed_ctrl_c,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    ) as run:
        try:
            while run.poll() is None and not is_ready(psutil.Process(run.pid)):
                time.sleep(0.02)
            os.killpg(run.pid, signal.SIGINT)
            said = run.communicate(timeout=40)[0]  # it waits for every process that holds the pipe
        finally:
            run.kill()
    return run.returncode, said


@pytest.mark.parametrize("kind", CODE)
def test_in_the_users_code(kind, tmp_path):
    (tmp_path / "mine.py").write_text(f"import time\n{CODE[kind]}")
    (tmp_path / "logs.csv").write_text(LOGS)
    arguments = [*EVALUATE, "--method", "simulator", "--horizon", "1", "--report", "out.html"]
    assert interrupted(tmp_path, arguments, lambda _: (tmp_path / "waiting").exists()) == (130, "")
    assert not (tmp_path / "out.html").exists()


def test_while_the_libraries_load(tmp_path):
    (tmp_path / "typer.py").write_text(f"import time; {WAIT}")  # found first, from the working folder
    assert interrupted(tmp_path, ["demo"], lambda _: (tmp_path / "waiting").exists()) == (130, "")


def test_while_the_workers_start(tmp_path):
    def has_a_young_worker(process):
        workers = [each for each in process.children() if "--multiprocessing-fork" in each.cmdline()]
        return any(each.cpu_times().user > 0.1 for each in workers)

    assert interrupted(tmp_path, ["bench", "actuator-delay", "--workers", "1"], has_a_young_worker) == (
        130,
        "",
    )
