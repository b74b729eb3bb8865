"""Workers on a Dask cluster."""

import uuid
import warnings
from collections.abc import Iterator, Sequence
from typing import Any

from offenv.core.errors import InputError, import_extra, one_line, users_code, warn
from offenv.core.progress import stage
from offenv.core.shipping import Crate
from offenv.parallel.fingerprint import fingerprint
from offenv.parallel.task import Parcel, delivered, run
from offenv.parallel.workers import Call, ThisProcess, Workers


class DaskWorkers:
    def __init__(self, client: Any) -> None:
        self._dask = import_extra("distributed", "dask", "Running on a cluster")
        if not isinstance(client, self._dask.Client):
            raise InputError(
                f"client is {client!r}. Pass a distributed.Client, such as Client('tcp://host:8786')."
            )
        if client.status != "running" or client.asynchronous:
            raise InputError("The Dask client is closed or asynchronous. Pass a running, ordinary one.")
        self._client = client

    def share(self, value: Any) -> Any:
        """As a task: unlike scattered data, that is made again if the workers that hold it die."""
        return self._submit(delivered, _parcel(value))

    def map(self, calls: Sequence[Call], label: str) -> Iterator[tuple[int, Any]]:
        if calls and not self._client.nthreads():
            warn("The Dask cluster has no workers yet. offenv waits until one joins.")
        numbers = {}
        try:
            for number, call in enumerate(calls):
                parcels = [each if isinstance(each, self._dask.Future) else _parcel(each) for each in call]
                numbers[self._submit(run, fingerprint(), *parcels, priority=-number)] = number
            with stage(label, len(calls)) as advance:
                for future in self._dask.as_completed(list(numbers), loop=self._client.loop):
                    yield numbers.pop(future), self._result(future)
                    advance(1)
        finally:
            for future in numbers:
                future.release()

    def _submit(self, function: Any, *arguments: Any, priority: int = 0) -> Any:
        key = f"offenv_{function.__name__}-{uuid.uuid4().hex}"
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Sending large graph")  # the logs, which go once
            return self._client.submit(function, *arguments, key=key, priority=priority)

    def _result(self, future: Any) -> Any:
        try:
            outcome = future.result()
        except self._dask.KilledWorker as error:
            raise InputError(
                "One piece of work killed each worker that tried it. Give the workers more memory, or run "
                "without them to see whether the simulator crashes."
            ) from error
        except Exception as error:
            raise InputError(
                f"The work failed on the cluster: {one_line(error)}. Check that it is still up, and that its "
                "scheduler and workers have the same offenv installed."
            ) from error
        for message in outcome.warned:
            warn(message)
        if outcome.error is not None:
            raise outcome.error
        return outcome.value


def _parcel(value: Any) -> Parcel:
    with users_code(
        "Packing the simulator and policies for the workers",
        "Pass a function that makes the simulator, and policies from load_policy or from their own file.",
    ):
        return Parcel(Crate.of(value))


def workers_of(client: Any) -> Workers:
    """Return the Dask client's workers, or this process if there is no client."""
    return ThisProcess() if client is None else DaskWorkers(client)
