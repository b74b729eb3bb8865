"""A pendulum and a two-link arm with free parameters, and stand-ins for the real ones."""

from dataclasses import dataclass
from typing import ClassVar

import mujoco
import numpy as np
from gymnasium.spaces import Box

import offenv
from offenv.bench.task import Task

HORIZON = 30


@dataclass(frozen=True)
class Pendulum:
    """It should hang at 0.5 rad. Only `torque / inertia` shows, and `wind` is no free parameter."""

    gravity: float = 10.0
    torque: float = 4.0
    inertia: float = 1.0
    damping: tuple[float, float] = (0.5, 0.5)  # forward and back
    wind: float = 0.0

    dt: ClassVar = 0.05
    observation_space: ClassVar = Box(-np.inf, np.inf, (2,), np.float64)
    action_space: ClassVar = Box(-2, 2, (1,), np.float64)
    observation_names: ClassVar = ("angle", "speed")

    @property
    def free_parameters(self):
        forward, back = (offenv.Parameter(each, 0.1, 3, "1/s", group="damping") for each in self.damping)
        return {
            "gravity": offenv.Parameter(self.gravity, 4, 25, "1/s^2"),
            "torque": (self.torque, 1, 12),
            "inertia": (self.inertia, 0.4, 2.5),
            "damping/forward": forward,
            "damping/back": back,
        }

    def reset(self, n, rng, parameters=None):
        nominal = [self.gravity, self.torque, self.inertia, *self.damping]
        values = [parameters[name] for name in self.free_parameters] if parameters else nominal
        obs = rng.uniform(-1, 1, (n, 2))
        return (obs, values), obs

    def step(self, state, action, rng):
        (angle, speed), (gravity, torque, inertia, forward, back) = state[0].T, state[1]
        pull = torque / inertia * action[:, 0] - gravity * np.sin(angle) + self.wind
        speed = speed + self.dt * (pull - np.where(speed > 0, forward, back) * speed)
        obs = np.column_stack([angle + self.dt * speed, speed])
        return (obs, state[1]), obs, *self.score(state[0], action, obs)

    def sync(self, state, obs):
        return obs, state[1]

    def score(self, obs, action, next_obs):
        return -((next_obs[:, 0] - 0.5) ** 2), np.zeros(len(obs), bool)


class Rigid(Pendulum):
    """The same pendulum, with no free parameters."""

    free_parameters = None


def windy(wind=0.0):
    return Pendulum(wind=wind)


def hold(obs):
    return 1.2 - 0.3 * obs[:, 1:]


def push(obs):
    return 1.0 - obs[:, :1] - 0.5 * obs[:, 1:]


def explore(obs, rng):
    return rng.normal(0.8, 1.0, (len(obs), 1))


def logs_of(real, episodes=10):
    return Task(None, real, None, {"explore": explore}, HORIZON).logs(episodes, 0)


def mean_return(sim, policy):
    return Task(None, sim, policy, {}, HORIZON).truth(10_000)[0]


def write_csv(logs, path):
    names = [f"obs_{at}" for at in range(logs[0].observations.shape[1])]
    names += [f"action_{at}" for at in range(logs[0].actions.shape[1])]
    lines = [",".join(["episode", *names])]
    for number, episode in enumerate(logs):
        actions = [*episode.actions.tolist(), [""] * episode.actions.shape[1]]
        steps = zip(episode.observations.tolist(), actions, strict=True)
        lines += [",".join(map(str, [number, *obs, *action])) for obs, action in steps]
    path.write_text("\n".join(lines))


ARM = """<mujoco><option timestep="0.005"/>
<default><joint axis="0 1 0" damping="{damping}" armature="0.01"/><geom type="capsule" size="0.02"/></default>
<worldbody><body name="upper"><joint name="shoulder"/><geom fromto="0 0 0 0 0 -0.3" mass="1"/>
  <body name="fore" pos="0 0 -0.3"><joint name="elbow"/><geom fromto="0 0 0 0 0 -0.2" mass="0.5"/></body>
</body></worldbody>
<actuator><motor joint="shoulder" gear="{gear}" ctrlrange="-1 1"/>
  <motor joint="elbow" gear="{gear}" ctrlrange="-1 1"/></actuator></mujoco>"""
NOMINAL_ARM, REAL_ARM = ARM.format(damping=0.2, gear=1), ARM.format(damping=0.35, gear=0.7)
SUBSTEPS = 4


def reach(obs, action, next_obs):
    return -np.abs(next_obs[:, 0] - 0.2)


def arm(path):
    return offenv.MujocoSimulator(path, reward=reach, substeps=SUBSTEPS)


def stepped(xml, controls, delay=0):
    """Return the observations of plain MuJoCo, where each control arrives `delay` substeps late."""
    model = mujoco.MjModel.from_xml_string(xml)
    data, seen = mujoco.MjData(model), [np.zeros(4)]
    arriving = np.vstack([np.zeros((delay, 2)), np.repeat(controls, SUBSTEPS, axis=0)])
    for step in range(len(controls)):
        for data.ctrl in arriving[step * SUBSTEPS : (step + 1) * SUBSTEPS]:
            mujoco.mj_step(model, data)
        seen.append(np.concatenate([data.qpos, data.qvel]))
    return np.array(seen)


def arm_logs(delay=0):
    controls = np.random.default_rng(0).uniform(-1, 1, (6, 10, 2)).repeat(3, axis=1)
    episodes = [{"observations": stepped(REAL_ARM, each, delay), "actions": each} for each in controls]
    return offenv.read_logs([each | {"terminations": np.zeros(30, bool)} for each in episodes])
