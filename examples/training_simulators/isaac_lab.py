"""A recipe: an Isaac Lab 3 environment as a batched simulator. It has been run only on a stand-in."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch

import offenv


class IsaacLab:
    """Runs a manager-based or direct environment, whose number of copies is fixed when it is made.

    Args:
        env: Made with `compute_final_obs = True`, and with an `episode_length_s` that is never reached.
        write: `write(env, obs)` sets every copy to its row of a tensor of observations.
        group: The observation group that holds what the real robot measures.
    """

    def __init__(self, env: Any, write: Callable[[Any, torch.Tensor], None], group: str = "policy") -> None:
        self._env, self._write, self._group = env.unwrapped, write, group
        if not self._env.cfg.compute_final_obs:
            raise offenv.InputError("Set cfg.compute_final_obs = True, or an episode's last step is lost.")
        self.fixed_batch, self.dt = self._env.num_envs, self._env.step_dt
        self.observation_space = self._env.single_observation_space[group]
        self.action_space = self._env.single_action_space

    def reset(self, n: int, rng: np.random.Generator) -> tuple[None, torch.Tensor]:
        observations, _ = self._env.reset(seed=int(rng.integers(2**31)))
        return None, observations[self._group]

    def step(self, state: None, action: np.ndarray, rng: np.random.Generator) -> tuple[Any, ...]:
        observations, reward, terminated, timed_out, extras = self._env.step(self._tensor(action))
        if timed_out.any():
            raise offenv.InputError(
                "Isaac Lab timed an episode out and reset it. Make cfg.episode_length_s longer than the "
                "horizon and than any log, and remove other terms that have time_out=True."
            )
        obs = observations[self._group]
        if terminated.any():  # those copies have been reset already, and `obs` shows their new start
            obs = torch.where(terminated[:, None], extras["final_obs"][self._group], obs)
        return None, obs, reward, terminated

    def sync(self, state: None, obs: np.ndarray) -> None:
        self._write(self._env, self._tensor(obs))

    def _tensor(self, array: np.ndarray) -> torch.Tensor:
        return torch.as_tensor(array, dtype=torch.float32, device=self._env.device)


def write_joints(env: Any, obs: torch.Tensor) -> None:
    """For an observation of `joint_pos_rel` and then `joint_vel_rel`, as the cartpole's is."""
    robot = env.scene["robot"]
    position, velocity = obs.chunk(2, dim=1)
    robot.write_joint_position_to_sim_index(position=position + robot.data.default_joint_pos.torch)
    robot.write_joint_velocity_to_sim_index(velocity=velocity + robot.data.default_joint_vel.torch)
