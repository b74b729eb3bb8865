"""The vector environment as Stable-Baselines3's own kind. Only this file and ppo.py need that library."""

from typing import Any

import gymnasium
import numpy as np
from gymnasium.spaces import Dict, Discrete
from gymnasium.vector import VectorEnv
from stable_baselines3.common.vec_env import VecEnv
from stable_baselines3.common.vec_env.base_vec_env import VecEnvIndices

from offenv.core.arrays import Array
from offenv.core.errors import InputError

_KEYS = ("member", "disagreement", "cut_short")


def check_spaces(observations: gymnasium.Space, actions: gymnasium.Space) -> None:
    if isinstance(observations, Dict) and any(isinstance(each, Dict) for each in observations.values()):
        raise InputError("Stable-Baselines3 takes no Dict within a Dict. Give the observation one level.")
    for name, space in (("observations", observations), ("actions", actions)):
        if isinstance(space, Discrete) and space.start:
            raise InputError(f"The {name} are {space}. Stable-Baselines3 needs them numbered from 0.")


class GroundedVecEnv(VecEnv):
    """`GroundedSimulator.as_sb3_env` makes one, from a vector environment that resets in the same step."""

    def __init__(self, env: VectorEnv) -> None:
        check_spaces(env.single_observation_space, env.single_action_space)
        self._env = env
        super().__init__(env.num_envs, env.single_observation_space, env.single_action_space)

    def reset(self) -> Any:
        observation, info = self._env.reset(seed=self._seeds[0], options=self._options[0])
        self.reset_infos = [{"member": member} for member in info["member"].tolist()]
        self._reset_seeds()
        self._reset_options()
        return observation

    def step_async(self, actions: Array) -> None:
        self._actions = actions

    def step_wait(self) -> tuple[Any, Array, Array, list[dict[str, Any]]]:
        observation, reward, terminated, truncated, info = self._env.step(self._actions)
        done, final = terminated | truncated, info.get("final_info", info)
        columns = [np.where(done, final[key], info[key]) for key in _KEYS] + [truncated & ~terminated]
        infos: list[dict[str, Any]] = [
            {"member": member, "disagreement": disagreement, "cut_short": cut, "TimeLimit.truncated": timed}
            for member, disagreement, cut, timed in zip(*(each.tolist() for each in columns), strict=True)
        ]
        for row in np.flatnonzero(done).tolist():
            infos[row]["terminal_observation"] = info["final_obs"][row]
            self.reset_infos[row] = {"member": int(info["member"][row])}
        return observation, reward.astype(np.float32), done, infos

    def close(self) -> None:
        self._env.close()

    def get_attr(self, attr_name: str, indices: VecEnvIndices = None) -> list[Any]:
        own = f"single_{attr_name}" if attr_name in ("observation_space", "action_space") else attr_name
        return [getattr(self._env, own) for _ in self._get_indices(indices)]

    def set_attr(self, attr_name: str, value: Any, indices: VecEnvIndices = None) -> None:
        if set(self._get_indices(indices)) != set(range(self.num_envs)):
            raise InputError(f"The copies share one simulator. Set {attr_name} for all of them, or for none.")
        setattr(self._env, attr_name, value)

    def env_method(
        self, method_name: str, *method_args: Any, indices: VecEnvIndices = None, **method_kwargs: Any
    ) -> list[Any]:
        raise InputError(f"The copies share one simulator, so none has a method {method_name} of its own.")

    def env_is_wrapped(
        self, wrapper_class: type[gymnasium.Wrapper], indices: VecEnvIndices = None
    ) -> list[bool]:
        return [False for _ in self._get_indices(indices)]
