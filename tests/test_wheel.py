import json
import os
import subprocess
import sys
import zipfile
from pathlib import Path

# Runs the command with the extras' packages made unimportable.
WITHOUT_EXTRAS = """
import sys
sys.modules.update(mujoco=None, matplotlib=None, distributed=None)
import offenv.__main__
assert "unpacked" in offenv.__file__
offenv.__main__.main()
"""


def test_the_demo_runs_from_a_wheel_with_no_extras(tmp_path):
    build = [sys.executable, "-m", "build", "--wheel", "--no-isolation", "--outdir", tmp_path]
    subprocess.run([*build, Path(__file__).parents[1]], check=True, capture_output=True)
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        wheel.extractall(tmp_path / "unpacked")
    environment = os.environ | {"PYTHONPATH": str(tmp_path / "unpacked")}
    command = [sys.executable, "-c", WITHOUT_EXTRAS, "demo", "--json", "--report", "demo.html"]
    demo = json.loads(subprocess.check_output(command, cwd=tmp_path, env=environment))
    assert demo["interval"][0] < demo["truth"] < demo["interval"][1]
    assert abs(demo["value"] - demo["truth"]) < abs(demo["sim_value"] - demo["truth"]) / 10
    assert demo["verdict"] == "supported"
    assert "Where the simulator is wrong" in (tmp_path / "demo.html").read_text(encoding="utf-8")
