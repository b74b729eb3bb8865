"""Install each extra alone in a fresh environment, and use it there.

Run it with the development environment's Python, whose libraries write the sample files. It takes several
minutes, so CI leaves it out. Give names to check only those; `default` is the install with no extra.
"""

import os
import shutil
import subprocess
import sys
import tempfile
import venv
from importlib import import_module
from pathlib import Path

from offenv.bench.gaps import slider_task
from offenv.bench.machines import Slider

ROOT = Path(__file__).parents[1]
TORCH = "torch==2.13.0"  # as in the dev-torch extra
# With PYTHONPATH, pip and the fresh Python would see packages that are not installed there.
VARIABLES = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}

SET_UP = """
import numpy as np
import offenv
from offenv.bench.machines import Slider

def evaluate(policy, sim=Slider(), logs="log.tsv"):
    assert np.isfinite(offenv.evaluate(policy, sim, logs, horizon=5, method="simulator").value)

def rest(observations, actions):
    arrays = {"observations": np.zeros((6, observations)), "actions": np.zeros((5, actions))}
    return [arrays | {"rewards": np.zeros(5)}]
"""
HINGE = """
open("arm.xml", "w").write('''<mujoco><worldbody><body><joint name="j"/><geom size="0.1"/></body></worldbody>
<actuator><motor joint="j" ctrlrange="-1 1"/></actuator></mujoco>''')
arm = offenv.{}("arm.xml", reward=lambda obs, action, after: after[:, 0])
evaluate(lambda obs: -obs[:, 0], arm, rest(2, 1))
"""
USES = {
    "default": """
assert len(offenv.read_logs("log.feather")) == len(offenv.read_logs("log.mat")) == 6
offenv.write_report(offenv.evaluate(lambda obs: -obs[:, 0], Slider(), "log.tsv", horizon=5), "report.html")
""",
    "mujoco": HINGE.format("MujocoSimulator")
    + 'evaluate(lambda obs: obs[:, 1], "InvertedPendulum-v5", rest(4, 1))',
    "mjx": HINGE.format("MjxSimulator"),
    "plot": """
from offenv.cli.main import app
options = "--methods simulator --episodes 5 --seeds 2 --figures figures"
assert not app(["bench", "taxi", *options.split()], standalone_mode=False)
assert list(__import__("pathlib").Path("figures").glob("*.png"))
""",
    "hdf5": 'assert len(offenv.read_logs("log.hdf5")) == 6',
    "minari": 'assert len(offenv.read_logs("minari_hdf5")) == len(offenv.read_logs("minari_arrow")) == 6',
    "ros": """
for bag in ("ros1.bag", "ros2_mcap", "ros2_db3"):
    assert len(offenv.read_logs(bag, observation="/x/data/*", action="/u/data/*", period=0.1)[0]) == 9
""",
    "onnx": """
import onnx
graph = '''<ir_version: 8, opset_import: ["" : 17]> policy (float[1, 2] obs) => (float[1, 1] action)
<float[2, 1] w = {-1, -1}> { action = MatMul(obs, w) }'''
onnx.save(onnx.parser.parse_model(graph), "policy.onnx")
evaluate("policy.onnx")
""",
    "ulog": """
columns = {"observation": "vehicle_attitude_0/q*", "action": "actuator_motors_0/control*"}
assert len(offenv.read_logs("flight.ulg", **columns, period=0.02)[0]) == 4
""",
    "excel": 'assert len(offenv.read_logs("log.xlsx")) == 6',
    "torch": """
import torch
torch.jit.script(torch.nn.Linear(2, 1)).save("policy.pt")
evaluate(offenv.load_policy("policy.pt", allow_pickle=True))
""",
    "sb3": """
from stable_baselines3 import PPO
PPO("MlpPolicy", "Pendulum-v1").save("ppo.zip")
evaluate(offenv.load_policy("ppo.zip", allow_pickle=True), "Pendulum-v1", rest(3, 1))
""",
    "dask": """
from distributed import Client
with Client(n_workers=1, processes=False, dashboard_address=None) as client:
    policies = {"a": lambda obs: -obs[:, 0], "b": lambda obs: -obs[:, 1]}
    found = offenv.compare(policies, Slider(), "log.tsv", horizon=5, method="simulator", client=client)
assert sorted(found) == ["a", "b"]
""",
}


def write_samples(folder: Path) -> None:
    sys.path.append(str(ROOT / "tests"))
    writers, episodes = import_module("logs.writers"), slider_task(Slider(), Slider()).logs(6, 0)
    for write in (writers.tsv, writers.feather, writers.matlab, writers.d4rl):
        write(episodes, folder)
    writers.wide(episodes).to_excel(folder / "log.xlsx", index=False)
    for kind in ("hdf5", "arrow"):
        (folder / f"minari_{kind}").mkdir()
        writers.minari(episodes, folder / f"minari_{kind}", kind)
    messages = [(step / 10, topic, [step]) for step in range(9) for topic in ("/x", "/u")]
    for name, kind in (("ros1", "bag"), ("ros2_mcap", "mcap"), ("ros2_db3", "db3")):
        writers.write_bag(folder / name, messages, kind)
    writers.write_ulog(folder / "flight.ulg", 0)


def python_of(environment: Path) -> Path:
    return environment / ("Scripts" if os.name == "nt" else "bin") / "python"


def install(environment: Path, *wanted: str) -> None:
    pip = [sys.executable, "-m", "pip", "--python", python_of(environment)]
    subprocess.run([*pip, "install", "--quiet", "--no-compile", *wanted], check=True, env=VARIABLES)


def check(extra: str, default: Path, samples: Path) -> bool:
    """Print the installed size, and whether the extra works."""
    with tempfile.TemporaryDirectory() as folder:
        # Linking the default install's files is far quicker than installing them again.
        environment = shutil.copytree(default, Path(folder, extra), symlinks=True, copy_function=os.link)
        if extra != "default":
            install(environment, f"{ROOT}[{extra}]", *([TORCH] if extra in ("torch", "sb3") else []))
        size = sum(each.lstat().st_size for each in environment.rglob("*") if each.is_file())
        use = [python_of(environment), "-c", SET_UP + USES[extra]]
        done = subprocess.run(use, cwd=samples, env=VARIABLES, capture_output=True, text=True)
    outcome = f"fails:\n{done.stderr}" if done.returncode else "works"
    print(f"{extra:8} {size / 1e6:6.0f} MB  {outcome}", flush=True)
    return done.returncode == 0


def main() -> None:
    extras = sys.argv[1:] or list(USES)
    if unknown := set(extras) - set(USES):
        sys.exit(f"No check for {', '.join(sorted(unknown))}. Choose from {', '.join(USES)}.")
    with tempfile.TemporaryDirectory() as samples, tempfile.TemporaryDirectory() as default:
        write_samples(Path(samples))
        venv.create(default)
        install(Path(default), str(ROOT))
        passed = [check(extra, Path(default), Path(samples)) for extra in extras]
    sys.exit(0 if all(passed) else 1)


if __name__ == "__main__":
    main()
