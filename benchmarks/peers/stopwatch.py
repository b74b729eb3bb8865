"""How a contestant is told what to do, and reports back. Its clock starts before its process does."""

import json
import sys
import time
from collections.abc import Callable
from pathlib import Path
from types import SimpleNamespace

CHECKPOINTS = (10, 15, 20, 30, 45, 60, 90, 120, 150, 180, 240, 300)  # seconds
_WARM_UP, _TIMED = 2.0, 10.0  # seconds, when only the rate of steps is wanted


class Stopwatch:
    def __init__(self) -> None:
        self.job = SimpleNamespace(**json.loads(sys.argv[1]))
        self._due = [second for second in CHECKPOINTS if second <= self.job.seconds]
        self._points: list[dict[str, object]] = []
        self._steps, self._first_step, self._warm = 0, None, None

    def step(self, estimates: Callable[[], dict[str, float]], count: int = 1) -> None:
        """Call this as training goes. It ends the process once the job is done."""
        now, self._steps = time.time(), self._steps + count
        if self.job.rate_only:
            self._first_step = self._first_step or now
            if self._warm is None and now > self._first_step + _WARM_UP:
                self._warm = now, self._steps
            if self._warm and now > self._warm[0] + _TIMED:
                self._finish({"steps_a_second": (self._steps - self._warm[1]) / (now - self._warm[0])})
        elif now - self.job.began >= self._due[0]:
            self._points.append({"seconds": self._due.pop(0), "steps": self._steps, "values": estimates()})
            if not self._due:
                self._finish({"points": self._points})

    def answer(self, values: dict[str, float]) -> None:
        """For a contestant that stops by itself."""
        self._finish({"points": [{"seconds": time.time() - self.job.began, "values": values}]})

    def _finish(self, result: dict[str, object]) -> None:
        Path(self.job.out).write_text(json.dumps(result))
        sys.exit()
