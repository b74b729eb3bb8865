"""One call, as a Dask worker runs it."""

import threading
import warnings
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from offenv.core.cores import sharing_the_machine
from offenv.core.errors import InputError, InputWarning, users_code
from offenv.core.shipping import Crate
from offenv.parallel.fingerprint import fingerprint

# Environments, PyTorch's seed and the filters for warnings are all the whole process's.
_ONE_AT_A_TIME = threading.Lock()


class Parcel:
    """A value that is opened once on each worker, and lives there for as long as Dask keeps the parcel."""

    def __init__(self, crate: Crate) -> None:
        self._crate = crate

    def __reduce__(self) -> tuple[Any, ...]:
        return Parcel, (self._crate,)

    def __sizeof__(self) -> int:
        return len(self._crate.content)

    @cached_property
    def value(self) -> Any:
        with users_code(
            "Unpacking the simulator and policies on a worker",
            "A worker needs the same packages as this process, and the same files at the same paths.",
        ):
            return self._crate.open()


@dataclass
class Outcome:
    """Failures are returned, not raised, so that Dask does not log a traceback for bad input."""

    value: Any = None
    error: InputError | None = None
    warned: list[str] = field(default_factory=list)


def delivered(parcel: Parcel) -> Parcel:
    return parcel


def run(code: str, *parcels: Parcel) -> Outcome:
    """The parcels hold a function and its arguments. `code` is the sender's fingerprint."""
    if code != fingerprint():
        advice = "Install the same one everywhere, and restart the workers."
        return Outcome(error=InputError(f"A worker runs another offenv than this process does. {advice}"))
    with _ONE_AT_A_TIME, sharing_the_machine(), warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", InputWarning)
        try:
            function, *arguments = (parcel.value for parcel in parcels)
            outcome = Outcome(function(*arguments))
        except InputError as error:
            outcome = Outcome(error=InputError(str(error)))  # its cause may not be able to travel
    outcome.warned = [str(each.message) for each in caught if each.category is InputWarning]
    return outcome
