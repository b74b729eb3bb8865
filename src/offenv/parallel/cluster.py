"""A Dask client for `--workers` or `--scheduler`."""

import asyncio
import logging
import signal
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from importlib import import_module
from multiprocessing import resource_tracker
from typing import Any

from offenv.core.cores import VARIABLE, usable_cores
from offenv.core.errors import InputError, import_extra, one_line

_MOST_WORKERS = 256
_CONNECTING, _CLOSING = 10, 1  # seconds
# A terminal sends Ctrl-C to every process of the job, and it is for this one to end the others.
_IGNORE_CTRL_C = "import signal; signal.signal(signal.SIGINT, signal.SIG_IGN)"


@contextmanager
def connected(workers: int | None, scheduler: str | None) -> Iterator[Any]:
    """None if neither is asked for. A cluster that is started here is also ended here."""
    if workers is None and scheduler is None:
        yield None
        return
    if workers is not None and scheduler is not None:
        raise InputError("--workers starts a cluster, and --scheduler joins one. Give one or the other.")
    if workers is not None and not 1 <= workers <= _MOST_WORKERS:
        raise InputError(f"--workers is {workers}. Give 1 to {_MOST_WORKERS}, or use --scheduler for more.")
    dask = import_extra("distributed", "dask", "Running on a cluster")
    with ExitStack() as stack:
        if workers is not None:
            with _ctrl_c_blocked():
                cluster = stack.enter_context(local_cluster(workers))
            stack.callback(_end_workers, cluster)
            client = dask.Client(cluster, set_as_default=False)
        else:
            client = _join(dask, scheduler or "")
        stack.callback(client.close)
        yield client


def local_cluster(workers: int) -> Any:
    """On loopback alone, which Dask's defaults are not. Whoever reaches its ports can run code."""
    distributed = import_extra("distributed", "dask", "Running on a cluster")
    # With Dask's threshold, glibc takes fresh pages from the system for every large array of every step.
    with import_module("dask").config.set(
        {"distributed.nanny.pre-spawn-environ.MALLOC_TRIM_THRESHOLD_": None}
    ):
        return distributed.LocalCluster(
            n_workers=workers,
            threads_per_worker=1,
            processes=True,
            host="127.0.0.1",
            protocol="tcp://",
            dashboard_address="127.0.0.1:0",
            scheduler_kwargs={"dashboard": False},
            memory_limit=0,  # it can spill nothing, so pausing a worker would only stall the run
            preload=[_IGNORE_CTRL_C],
            silence_logs=logging.CRITICAL,
            # Otherwise JAX gives the first worker most of a GPU's memory.
            env={VARIABLE: str(max(usable_cores() // workers, 1)), "XLA_PYTHON_CLIENT_PREALLOCATE": "false"},
        )


@contextmanager
def _ctrl_c_blocked() -> Iterator[None]:
    """Workers inherit this, which covers the seconds before they can run `_IGNORE_CTRL_C`."""
    if not hasattr(signal, "pthread_sigmask"):  # Windows
        yield
        return
    resource_tracker.ensure_running()  # starting it would lift the block
    before = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT})
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)


def _end_workers(cluster: Any) -> None:
    """Left to itself, Dask gives a busy worker five seconds to finish work that nobody wants any more."""

    async def end() -> None:
        closing = [nanny.close(timeout=_CLOSING) for nanny in cluster.workers.values()]
        await asyncio.gather(*closing, return_exceptions=True)

    cluster.sync(end)


def _join(dask: Any, address: str) -> Any:
    advice = "Give the address that `dask scheduler` printed, such as tcp://host:8786."
    if not address.strip():
        raise InputError(f"--scheduler is empty. {advice}")
    try:
        return dask.Client(address.strip(), timeout=_CONNECTING, set_as_default=False)
    except (OSError, ValueError, RuntimeError, TypeError) as error:
        raise InputError(f"Cannot reach a Dask scheduler at {address}: {one_line(error)}. {advice}") from None
