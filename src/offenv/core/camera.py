"""What joins a simulator that renders to a policy that sees."""

from typing import Protocol

from offenv.core.arrays import Array

Images = Array | dict[str, Array]  # uint8 `(n, height, width, channels)`, or one such array for each camera


class Camera(Protocol):
    def render(self, observation: Array) -> Images:
        """The images of a batch of observations, which may come from any simulator or from the logs."""
        ...

    @property
    def example(self) -> Images:
        """The images of one start, which show their names and sizes."""
        ...
