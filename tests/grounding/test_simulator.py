import json
from pathlib import Path

import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env

import offenv
from offenv.bench.gaps import GAP_TASKS
from offenv.bench.machines import Ledge, Slider, Swing

DATA = Path(__file__).parents[1] / "data"


@pytest.fixture(scope="module", params=["dead-zone", "slippery-grid"])
def grounded_task(request):
    task = GAP_TASKS[request.param]()
    return offenv.ground(task.simulator, task.logs(20, 0)), task


def mean_return(simulator, task, n=2000):
    rng, total, alive = np.random.default_rng(0), np.zeros(n), np.ones(n, bool)
    state, obs = simulator.reset(n, rng)
    for _ in range(task.horizon):
        state, obs, reward, terminated = simulator.step(state, task.policy(obs, rng), rng)
        total, alive = total + alive * reward, alive & ~terminated
    return total.mean()


def test_it_behaves_like_the_real_system(grounded_task):
    grounded, task = grounded_task
    truth = task.truth(20_000)[0]
    left = 0.2 if isinstance(task.simulator, Ledge) else 0.05  # of the gap
    assert abs(mean_return(grounded, task) - truth) < left * abs(mean_return(task.simulator, task) - truth)


def test_it_is_a_simulator_like_any_other(grounded_task):
    grounded, task = grounded_task
    found = offenv.evaluate(task.policy, grounded, task.logs(4, 1), horizon=task.horizon, method="simulator")
    assert found.value == pytest.approx(mean_return(grounded, task), rel=0.04)


def test_saving_and_loading_changes_nothing(grounded_task, tmp_path):
    grounded, task = grounded_task
    grounded.save(tmp_path / "better")
    assert [path.name for path in tmp_path.iterdir()] == ["better"]
    loaded = offenv.GroundedSimulator.load(tmp_path / "better", task.simulator)
    assert mean_return(loaded, task, 50) == mean_return(grounded, task, 50)
    assert loaded.corrections == grounded.corrections
    with np.load(tmp_path / "better", allow_pickle=False) as archive:
        assert json.loads(str(archive["manifest"]))["format_version"] == 3
        assert all(archive[name].dtype != object for name in archive)


@pytest.mark.filterwarnings("ignore::UserWarning")  # the checker's advice on bounds and render modes
def test_two_environments_run_side_by_side(grounded_task):
    grounded, task = grounded_task
    check_env(grounded.as_env(10))

    def episode(env, other):
        obs, rng, seen = env.reset(seed=3)[0], np.random.default_rng(0), []
        for _ in range(10):
            obs, _, terminated, truncated, _ = env.step(task.policy(np.asarray(obs)[None], rng)[0])
            seen.append(obs)
            if other is not None:
                other.reset()
            if terminated:
                break
        assert terminated or truncated
        return np.array(seen)

    assert np.array_equal(
        episode(grounded.as_env(10), None), episode(grounded.as_env(10), grounded.as_env(10))
    )


@pytest.mark.parametrize("name", ["box", "discrete"])
def test_format_version_1_still_opens_and_steps_the_same(name):
    expected = json.loads((DATA / "grounded-v1.json").read_text())[name]
    base = Slider() if name == "box" else Ledge(0.05)
    loaded = offenv.GroundedSimulator.load(DATA / f"grounded-v1-{name}.npz", base)
    task = GAP_TASKS["dead-zone" if name == "box" else "slippery-grid"]()
    assert list(loaded.corrections) == expected["corrections"]
    assert mean_return(loaded, task) == pytest.approx(expected["mean_return"], rel=0.04)


def test_loading_onto_another_simulator_is_caught(tmp_path):
    task = GAP_TASKS["actuator-delay"]()
    offenv.ground(Slider(), task.logs(8, 0)).save(tmp_path / "better.npz")
    with pytest.raises(offenv.InputError, match=r"Box\(2\) observations.*Box\(3\) observations"):
        offenv.GroundedSimulator.load(tmp_path / "better.npz", Swing())
    with pytest.warns(offenv.InputWarning, match="does not step like"):
        offenv.GroundedSimulator.load(tmp_path / "better.npz", Slider(mass=3.0))


def test_files_that_cannot_be_loaded(tmp_path):
    whole = (DATA / "grounded-v1-discrete.npz").read_bytes()
    (tmp_path / "cut").write_bytes(whole[: len(whole) // 2])
    np.savez(tmp_path / "pickled.npz", manifest=np.array([{}], object))
    np.savez(
        tmp_path / "newer.npz", manifest=json.dumps({"kind": "grounded simulator", "format_version": 99})
    )
    messages = {"cut": "damaged", "pickled.npz": "damaged", "newer.npz": "Upgrade", "absent": "Cannot read"}
    for name, message in messages.items():
        with pytest.raises(offenv.InputError, match=message):
            offenv.GroundedSimulator.load(tmp_path / name, Ledge())


def test_misuse_is_named(grounded_task, tmp_path):
    grounded, _ = grounded_task
    rng = np.random.default_rng(0)
    with pytest.raises(offenv.InputError, match="Cannot write"):
        grounded.save(tmp_path / "no folder" / "better.npz")
    with pytest.raises(offenv.InputError, match=r"action has shape \(2, 5\)"):
        grounded.step(grounded.reset(2, rng)[0], np.zeros((2, 5)), rng)
