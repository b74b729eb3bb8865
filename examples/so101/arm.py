"""A real SO-101 arm: its logs, its makers' model, and how well a simulator replays its motions."""

import argparse
import warnings
from dataclasses import dataclass
from pathlib import Path

import numpy as np

import offenv

STEPS = 500  # the first 10 s of each motion
FITTED = 9  # motions; the others are the test
SUBSTEPS = 10
ARM, JAW = slice(0, 5), 5  # columns of the angles, and of the targets
# The jaw is logged from 0 to 1, in steps of 1/1523, and its encoder has 4,096 steps a turn. The middle of
# that travel is taken for the middle of the model's range.
JAW_TRAVEL, JAW_MIDDLE = 1523 * 2 * np.pi / 4096, np.pi / 4


@dataclass(frozen=True)
class Motion:
    """An episode, as offenv takes one."""

    policy: str  # the motion's name
    observations: np.ndarray  # (STEPS + 1, 12): six angles, then six speeds
    actions: np.ndarray  # (STEPS, 6): target angles


@dataclass(frozen=True)
class Score:
    """How far a simulator is from some real motions, on the five joints of the arm."""

    joint_error: float  # root mean square, in radians
    mean_joint_error: float  # mean absolute, in radians
    tracking_miss: float  # of a motion's predicted tracking error, as a share of its real one; the mean


def load(folder: Path) -> list[Motion]:
    """Read the start of each motion, in the order of their names, from the folder that holds one for each."""
    logs = offenv.read_logs(
        folder,
        observation=["state_motor/positions", "state_motor/velocities"],
        action="control/positions",
        time_unit="us",
        policy_from="folder",
        exclude="joint_list.txt",
    )
    # A pause splits a log into several episodes. Reversed, the first of them is the one that stays.
    firsts = {episode.policy: episode for episode in reversed(logs)}
    motions = []
    for name, episode in sorted(firsts.items()):
        if len(episode.observations) <= STEPS:
            raise offenv.InputError(f"{folder / name} stops or pauses within {STEPS} steps. Move it away.")
        observations, actions = episode.observations[: STEPS + 1], episode.actions[:STEPS]
        motions.append(Motion(name, _jaw_in_radians(observations), _jaw_in_radians(actions)))
    return motions


def _jaw_in_radians(rows: np.ndarray) -> np.ndarray:
    """Its speed is logged in radians a second already."""
    rows = np.array(rows, float)
    rows[:, JAW] = JAW_MIDDLE + JAW_TRAVEL * (rows[:, JAW] - 0.5)
    return rows


def split(motions: list[Motion], seed: int = 0) -> tuple[list[Motion], list[Motion]]:
    """Choose the motions to fit, and those to test. Seed 0 fits every fourth; any other draws at random."""
    if len(motions) <= FITTED:
        raise offenv.InputError(
            f"There are {len(motions)} motions. Over {FITTED} are needed, to test on some."
        )
    if seed == 0:
        chosen = np.arange(FITTED) * ((len(motions) - 1) // (FITTED - 1))
    else:
        chosen = np.random.default_rng(seed).choice(len(motions), FITTED, replace=False)
    fit = [motion for at, motion in enumerate(motions) if at in chosen]
    return fit, [motion for at, motion in enumerate(motions) if at not in chosen]


def simulator(model: Path) -> offenv.MujocoSimulator:
    """Open the makers' model. A step costs its tracking error."""
    with warnings.catch_warnings():
        # The meshes only let the arm hit itself, and these motions are in free space.
        warnings.filterwarnings("ignore", ".* lacks the mesh files", offenv.InputWarning)
        return offenv.MujocoSimulator(
            model,
            observe=["joint_positions", "joint_velocities"],
            reward=lambda obs, action, next_obs: -tracking_error(action, next_obs),
            substeps=SUBSTEPS,
        )


def tracking_error(targets: np.ndarray, reached: np.ndarray) -> np.ndarray:
    """Measure how far the arm's joints end each step from their targets, in the mean."""
    return np.abs(reached[..., ARM] - targets[..., ARM]).mean(axis=-1)


def replay(sim: offenv.Simulator, motions: list[Motion], copies: int = 1) -> np.ndarray:
    """Play each motion's targets from its first observation, open loop: (copies, motions, STEPS, 12)."""
    rng = np.random.default_rng(0)
    starts = np.array([motion.observations[0] for motion in motions] * copies)
    targets = np.stack([motion.actions for motion in motions] * copies, axis=1)
    state, reached = sim.sync(sim.reset(len(starts), rng)[0], starts), []
    for action in targets:
        state, obs, _, _ = sim.step(state, action, rng)
        reached.append(obs)
    return np.stack(reached, axis=1).reshape(copies, len(motions), len(targets), -1)


def score(sim: offenv.Simulator, motions: list[Motion], copies: int = 1) -> Score:
    """Score a simulator's replays. A random one, such as a grounded one, needs several copies of each."""
    return score_replays(replay(sim, motions, copies), motions)


def score_replays(replays: np.ndarray, motions: list[Motion]) -> Score:
    """Score what `replay` gives. The prediction is the copies' mean angles and mean tracking error."""
    targets = np.array([motion.actions for motion in motions])
    real = np.array([motion.observations[1:] for motion in motions])
    errors = replays.mean(axis=0)[..., ARM] - real[..., ARM]
    predicted, true = (
        tracking_error(targets, replays).mean(axis=(0, 2)),
        tracking_error(targets, real).mean(1),
    )
    return Score(
        float(np.sqrt(np.mean(errors**2))),
        float(np.abs(errors).mean()),
        float(np.abs(predicted / true - 1).mean()),
    )


def row(label: str, found: Score) -> dict[str, str]:
    """Word a score for a table."""
    return {
        "simulator": label,
        "joint error, RMS": f"{found.joint_error:.4f} rad",
        "mean absolute": f"{found.mean_joint_error:.4f} rad",
        "tracking error missed by": f"{found.tracking_miss:.1%}",
    }


def command_line(description: str) -> argparse.ArgumentParser:
    """Make a parser of the arguments that both scripts take."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("folder", type=Path, help="output/real/so101/custom, with a folder for each motion")
    parser.add_argument("model", type=Path, help="so101_new_calib.xml")
    parser.add_argument(
        "--split", type=_seed, default=0, help="0 fits every fourth motion; any other seed draws nine"
    )
    return parser


def _seed(text: str) -> int:
    if not text.isdecimal():
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number, 0 or more")
    return int(text)
