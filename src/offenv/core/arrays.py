"""The array type used throughout: NumPy, batch first."""

from typing import Any

from numpy.typing import NDArray

Array = NDArray[Any]
