"""MuJoCo Playground's Go1 policy, as a batched policy with memory, and gentler and bolder variants of it."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
from scipy.special import softmax

HOME = np.array([0.1, 0.9, -1.8, -0.1, 0.9, -1.8] * 2)  # the joint angles of the model's `home` keyframe
IMU = np.array([-0.01592, -0.06659, -0.00617])  # in the base's frame, whose axes it shares
FRONT, LEFT = np.array([1, 1, -1, -1]), np.array([-1, 1, -1, 1])  # for the four legs, in the model's order
LINK = 0.213  # the length of a thigh, and of a calf

# In job A, `pace` is the commanded speed in m/s. In job B, it multiplies the logged command.
GENTLE = {
    "crawl": {"pace": 0.4},
    "slow": {"pace": 0.6},
    "steady": {"pace": 1.0},
    "soft": {"pace": 0.8, "strength": 0.9},
    "firm": {"pace": 0.7, "strength": 1.05},
}
BOLD = {
    "A": {
        "fast": {"pace": 2.0},
        "faster": {"pace": 2.5},
        "smoothed": {"pace": 1.5, "smoothing": 0.7},
        "strong": {"pace": 1.2, "strength": 1.5},
        "fast-smoothed": {"pace": 2.2, "smoothing": 0.5},
    },
    "B": {
        "fast": {"pace": 1.5},
        "faster": {"pace": 2.0},
        "smoothed": {"pace": 1.0, "smoothing": 0.65},
        "strong": {"pace": 1.0, "strength": 1.45},
        "fast-smoothed-strong": {"pace": 1.5, "smoothing": 0.5, "strength": 1.2},
    },
}


class Network:
    """The ONNX file, which declares a batch of one, run on any number of rows."""

    def __init__(self, path: Path) -> None:
        self._path, model = path, onnx.load(path)
        for tensor in (*model.graph.input, *model.graph.output):
            tensor.type.tensor_type.shape.dim[0].dim_param = "batch"
        del model.graph.value_info[:]
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        self._session = onnxruntime.InferenceSession(model.SerializeToString(), options)

    def __reduce__(self) -> tuple[type, tuple[Path]]:
        return Network, (self._path,)  # a session cannot be pickled

    def __call__(self, inputs: np.ndarray) -> np.ndarray:
        return self._session.run(None, {"obs": inputs.astype(np.float32)})[0]


@dataclass(frozen=True)
class Walk:
    """Job A's policy, which walks straight ahead. It remembers its last action."""

    network: Network
    pace: float
    smoothing: float = 0.0  # the share of the last action that is kept
    strength: float = 1.0  # times the network's output

    def reset(self, n: int) -> np.ndarray:
        return np.zeros((n, 12))

    def act(self, last: np.ndarray, obs: np.ndarray, rng: np.random.Generator) -> tuple[np.ndarray, ...]:
        velocity, sensed, command = self.split(obs)
        gyro, gravity, angles, speeds = np.split(sensed, [3, 6, 18], axis=1)
        at_imu = velocity + np.cross(gyro, IMU)
        inputs = np.hstack([at_imu, gyro, gravity, angles - HOME, speeds, last / self.strength, command])
        action = self.smoothing * last + (1 - self.smoothing) * self.strength * self.network(inputs)
        return action, action

    def remember(self, last: np.ndarray, action: np.ndarray) -> np.ndarray:
        return action

    def split(self, obs: np.ndarray) -> tuple[np.ndarray, ...]:
        """Give the base's velocity, the other sensors' readings, and the command."""
        return obs[:, :3], obs[:, 3:], np.tile([self.pace, 0, 0], (len(obs), 1))


class Follow(Walk):
    """Job B's policy, which follows commands, and works out its velocity from its legs."""

    def split(self, obs: np.ndarray) -> tuple[np.ndarray, ...]:
        return odometry(obs), obs[:, :30], self.pace * obs[:, 30:]


def odometry(obs: np.ndarray) -> np.ndarray:
    """Estimate the base's velocity from job B's columns, taking the lowest feet to stand still."""
    gyro, gravity, angles, speeds = np.split(obs[:, :30], [3, 6, 18], axis=1)
    feet, instant = _feet(angles), 1e-4
    moving = (_feet(angles + instant * speeds) - feet) / instant + np.cross(gyro[:, None], feet)
    standing = softmax(feet @ gravity[:, :, None] / 0.01, axis=1)  # a foot 1 cm higher counts e times less
    return -(standing * moving).sum(axis=1)


def _feet(angles: np.ndarray) -> np.ndarray:
    """Locate the feet in the base's frame, as (n, 4, 3)."""
    roll, hip, knee = angles.reshape(-1, 4, 3).transpose(2, 0, 1)
    back, down = LINK * (np.sin(hip) + np.sin(hip + knee)), LINK * (np.cos(hip) + np.cos(hip + knee))
    sideways = LEFT * (0.04675 + 0.08 * np.cos(roll)) + down * np.sin(roll)
    return np.stack([0.1881 * FRONT - back, sideways, 0.08 * LEFT * np.sin(roll) - down * np.cos(roll)], -1)


def variants(job: str, network: Network) -> tuple[dict[str, Walk], dict[str, Walk]]:
    """Make a job's gentle controllers, which log, and its bold policies, which are to be predicted."""
    kind = Walk if job == "A" else Follow
    gentle = {name: kind(network, **settings) for name, settings in GENTLE.items()}
    return gentle, {name: kind(network, **settings) for name, settings in BOLD[job].items()}
