"""A process that steps some of the live environments, and the handle on it."""

import os
import pickle
import signal
import subprocess
import sys
import threading
import warnings
import weakref
from contextlib import suppress
from typing import IO, Any

import numpy as np

from offenv.core.arrays import Array
from offenv.core.errors import InputError
from offenv.core.shipping import Crate
from offenv.simulators.checked import CheckedSimulator
from offenv.simulators.gym.batch import EnvironmentBatch
from offenv.simulators.trace import trace


class Shard:
    """Leases by number, since they cannot leave the process that holds their environments."""

    def __init__(self, batch: EnvironmentBatch) -> None:
        self._batch, self._leases = batch, {}

    def answer(self, released: list[int], verb: str, lease: int, *rows: Array) -> tuple[Array, ...]:
        for number in released:
            self._leases.pop(number, None)
        if verb == "reset":
            self._leases[lease], observation = self._batch.reset_with(*rows)
            return (observation,)
        if verb == "sync":
            self._batch.set_observations(self._leases[lease], *rows)
            return ()
        return self._batch.step_active(self._leases[lease], *rows)


class Helper:
    """It is `ready` once its environments have been seen to do exactly what ours do. That may be never."""

    def __init__(self, crate: Crate, expected: Array) -> None:
        self.ready = False
        command = [sys.executable, "-P", "-m", __name__]
        # In a session of its own, so that Ctrl-C does not reach it while it starts.
        self._process: Any = subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, start_new_session=True
        )
        self.close = weakref.finalize(self, _end, self._process)
        threading.Thread(target=self._introduce, args=(crate, expected), daemon=True).start()

    def _introduce(self, crate: Crate, expected: Array) -> None:
        with suppress(InputError):
            self.send(crate)
            self.ready = np.array_equal(self.receive(), expected)
        if not self.ready:
            self.close()

    def send(self, message: Any) -> None:
        with suppress(OSError, ValueError):  # it has gone, and `receive` will say so
            _write(message, self._process.stdin)

    def receive(self) -> Any:
        try:
            return pickle.load(self._process.stdout)
        except (EOFError, OSError, ValueError, pickle.UnpicklingError):
            raise InputError(
                "A process that was stepping the environment has died. Set OFFENV_CORES=1 to step it in this "
                "one, and see why."
            ) from None


def _write(message: Any, pipe: IO[bytes]) -> None:
    pipe.write(pickle.dumps(message))
    pipe.flush()


def _end(process: Any) -> None:
    process.kill()
    process.wait()
    for pipe in (process.stdin, process.stdout):
        with suppress(OSError):
            pipe.close()


def _serve() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the parent's to handle
    warnings.simplefilter("ignore")  # the parent runs the same code, and shows them
    replies = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # what the environment prints must not end up among the replies
    try:
        batch = pickle.load(sys.stdin.buffer).open()
        _write(trace(CheckedSimulator(batch, takes_active=True)), replies)
    except Exception:  # then the parent carries on alone
        return
    shard = Shard(batch)
    with suppress(EOFError, BrokenPipeError):
        while True:
            request = pickle.load(sys.stdin.buffer)
            try:
                with np.errstate(all="ignore"):
                    _write(shard.answer(*request), replies)
            except InputError as error:
                _write(error, replies)


if __name__ == "__main__":
    _serve()
