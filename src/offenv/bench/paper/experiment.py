"""What one of the paper's experiments consists of."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

from offenv.bench.task import Task
from offenv.core.episodes import Logs


@dataclass(frozen=True, eq=False)
class Experiment:
    title: str
    tasks: Callable[[float, float], Mapping[str, Task]]  # from a gap and a delta to a task for each target
    gap: float  # this and `delta` are Table 1's
    delta: float  # the noise of the controller that logs
    swept_target: str
    deltas: tuple[float, ...] = ()
    gaps: tuple[float, ...] = ()
    gap_percent: Callable[[float], float] = float
    gap_label: str = ""
    truth_episodes: int = 10_000
    counts_steps: bool = False  # its episodes end early, so it logs as many steps as whole ones would have

    def swept_task(self) -> Task:
        """Return the task of the target that the sweeps use, at Table 1's gap and delta."""
        return self.tasks(self.gap, self.delta)[self.swept_target]

    def logs(self, task: Task, episodes: int, seed: int) -> Logs:
        if not self.counts_steps:
            return task.logs(episodes, seed)
        wanted, kept = episodes * int(task.horizon), []
        for episode in task.logs(wanted // 5, seed):
            if wanted <= 0:
                break
            kept.append(episode)
            wanted -= len(episode)
        return Logs(kept)
