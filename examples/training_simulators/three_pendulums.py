"""One pendulum in NumPy, in MJX, and in PyTorch with a fixed number of copies. All give one estimate."""

import time

import numpy as np
from pendulum import NumpyPendulum, task
from pendulum_mjx import mjx_pendulum
from pendulum_torch import TorchPendulum

import offenv


def main() -> None:
    pendulum, seeds = task(), range(5)
    logs = pendulum.logs(20, seed=0)
    print("The stand-in's return is {:.3f} +- {:.3f}.".format(*pendulum.truth()))
    print(f"Means and standard deviations over {len(seeds)} seeds, on the same logs:")
    for name, sim in {"NumPy": NumpyPendulum(), "MJX": mjx_pendulum(), "PyTorch": TorchPendulum()}.items():
        start = time.process_time()
        found = [offenv.evaluate(pendulum.policy, sim, logs, horizon=50, seed=seed) for seed in seeds]
        seconds = (time.process_time() - start) / len(seeds)
        values, simulated = np.array([(each.value, each.sim_value) for each in found]).T
        print(
            f"{name:8} simulator {simulated.mean():.3f} +- {simulated.std(ddof=1):.3f}, "
            f"estimate {values.mean():.3f} +- {values.std(ddof=1):.3f}, {seconds:.0f} CPU s each"
        )


if __name__ == "__main__":
    main()
