"""Rewards from a user's function, for logs that hold none."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from offenv.core.arrays import Array
from offenv.core.episodes import Episode, Logs
from offenv.core.errors import InputError, users_code
from offenv.logs.memory import describe

RewardFunction = Callable[[Array, Array, Array], Array]


def with_rewards(logs: Logs, reward: RewardFunction) -> Logs:
    episodes = (
        _rewarded(episode, reward, describe(index, episode.source)) for index, episode in enumerate(logs)
    )
    return Logs(filter(len, episodes), logs.observation_names, logs.action_names)


def _rewarded(episode: Episode, reward: RewardFunction, where: str) -> Episode:
    """A last step that led nobody knows where keeps its reward only if the function does not look there."""

    def call(following: Array) -> Array:
        advice = "It is called as reward(obs, action, next_obs), with a row for each step of an episode."
        with users_code(f"The reward function, on {where},", advice):
            rewards = np.asarray(
                reward(episode.observations[:-1].copy(), episode.actions.copy(), following), float
            )
        if rewards.size != len(episode):
            raise InputError(f"The reward function returned shape {rewards.shape} for {where}. {advice}")
        return rewards.reshape(-1)

    following = episode.observations[1:].astype(float)
    if not episode.final_observation_known:
        following[-1] = np.nan
    with np.errstate(invalid="ignore"):
        rewards = call(following)
    known = len(rewards) - (not episode.final_observation_known)
    if not (finite := np.isfinite(rewards[:known])).all():
        raise InputError(f"The reward function is NaN or infinite for {where}, step {np.argmin(finite)}.")
    if episode.final_observation_known:
        return replace(episode, rewards=rewards)
    # A comparison hides NaN, so the function is also asked about staying put.
    staying = call(episode.observations[1:].astype(float))
    if rewards[-1] == staying[-1]:
        return replace(episode, rewards=rewards)
    if episode.terminations[-1]:
        return replace(episode, rewards=staying)
    times = None if episode.times is None else episode.times[:-1]
    parts = (episode.observations[:-1], episode.actions[:-1], rewards[:-1], episode.terminations[:-1], times)
    return Episode(*parts, episode.policy, source=episode.source)
