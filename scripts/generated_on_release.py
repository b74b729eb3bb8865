"""Run the generated benchmark's problems through the estimator of another commit.

python scripts/generated_on_release.py COMMIT RESULTS

The problems are today's, so the rows compare with those of `offenv bench generated`.
"""

import argparse
import io
import os
import shutil
import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path

ROOT = Path(__file__).parents[1]
BENCH = Path("src/offenv/bench")
RUN = """
import sys
from importlib import import_module
from pathlib import Path

import offenv.core.errors

vars(offenv.core.errors).setdefault("import_extra", lambda module, *_: import_module(module))

from offenv.bench.generated.suite import run_generated
from offenv.bench.store import Store

print(run_generated("generated", None, None, None, Store(Path(sys.argv[1]))).text)
"""


def main() -> None:
    parser = argparse.ArgumentParser(description="Run the generated benchmark on another commit.")
    parser.add_argument("commit")
    parser.add_argument("results", type=Path, help="a folder of its own for the finished cells")
    arguments = parser.parse_args()
    export = ["git", "archive", "--end-of-options", arguments.commit, "src"]
    archive = subprocess.run(export, cwd=ROOT, stdout=subprocess.PIPE, check=True).stdout
    with tempfile.TemporaryDirectory() as folder:
        with tarfile.open(fileobj=io.BytesIO(archive)) as files:
            files.extractall(folder, filter="data")
        for name in ("generated", "walking"):
            shutil.copytree(ROOT / BENCH / name, folder / BENCH / name, dirs_exist_ok=True)
        environment = os.environ | {"PYTHONPATH": str(Path(folder) / "src")}
        subprocess.run([sys.executable, "-c", RUN, arguments.results], env=environment, check=True)


if __name__ == "__main__":
    main()
