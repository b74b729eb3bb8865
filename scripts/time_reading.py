"""Measure the time and memory of reading one and five million rows, in several formats.

Each file is read in a process of its own. Memory is the growth of its peak resident size, on Linux.
"""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

import h5py
import numpy as np
import pyarrow as pa
from pyarrow import csv, parquet

import offenv

SUFFIXES, STEPS = (".csv", ".parquet", ".npz", ".h5"), 1000


def write(path: Path, rows: int) -> None:
    """Episodes of five observations, two actions and a reward."""
    values, episode = np.random.default_rng(0).normal(size=(rows, 8)).round(6), np.arange(rows) // STEPS
    arrays = {"episode": episode, "obs": values[:, :5], "action": values[:, 5:7], "reward": values[:, 7]}
    names = [*(f"obs_{column}" for column in range(5)), "action_0", "action_1", "reward"]
    if path.suffix == ".npz":
        np.savez(path, **arrays)
    elif path.suffix == ".h5":
        with h5py.File(path, "w") as file:
            file.update(arrays)
    else:
        table = pa.table({"episode": episode, **dict(zip(names, values.T, strict=True))})
        (csv.write_csv if path.suffix == ".csv" else parquet.write_table)(table, path)


def peak_bytes() -> int:
    return 1024 * int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0])


def measure(small: str, large: str) -> None:
    offenv.read_logs(small)  # so that imports are not counted
    before, start = peak_bytes(), time.process_time()
    logs = offenv.read_logs(large)
    seconds, growth = time.process_time() - start, peak_bytes() - before
    arrays = [(each.observations, each.actions, each.rewards, each.terminations) for each in logs]
    size = sum(array.nbytes for episode in arrays for array in episode)
    print(
        f"{Path(large).suffix:9}{sum(map(len, logs)):>10,} rows {seconds:5.1f} CPU s, "
        f"{growth / 1e6:4.0f} MB: {growth / size:.1f} times the arrays' {size / 1e6:.0f} MB"
    )


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        for suffix in SUFFIXES:
            small, large = Path(folder, f"small{suffix}"), Path(folder, f"large{suffix}")
            write(small, 2 * STEPS)
            for rows in (1_000_000, 5_000_000):
                write(large, rows)
                subprocess.run([sys.executable, __file__, small, large], check=True)


if __name__ == "__main__":
    if sys.argv[1:]:
        measure(*sys.argv[1:])
    else:
        main()
