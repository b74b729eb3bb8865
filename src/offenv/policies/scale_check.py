"""Whether a policy looks as if its actions were never stretched from -1..1."""

from contextlib import suppress

import numpy as np
from gymnasium.spaces import Box

from offenv.core.errors import InputError, warn
from offenv.core.protocols import Policy
from offenv.core.spec import EnvSpec
from offenv.core.transitions import Transitions

_ROWS = 255
_EXAGGERATION = 30.0


def warn_if_unscaled(policy: Policy, spec: EnvSpec, logs: Transitions, name: str) -> None:
    """It does if it levels off at 1, however far out the observation, where the logs' controllers went on."""
    space, rng = spec.action_space, np.random.default_rng(0)
    if not (isinstance(space, Box) and space.is_bounded()) or np.abs(logs.action).max() < 1.1:
        return
    observation = logs.observation[rng.integers(len(logs), size=_ROWS)]
    reach = np.abs(policy.act(policy.reset(_ROWS), observation, rng)[1]).max()
    if reach <= 1 and isinstance(spec.observation_space, Box):
        with suppress(InputError):  # it need not cope with such observations
            reach = max(
                reach, np.abs(policy.act(policy.reset(_ROWS), _EXAGGERATION * observation, rng)[1]).max()
            )
    if 0.95 < reach <= 1:
        warn(
            f"The actions of {name} level off at -1 and 1, but the simulator's run from "
            f"{space.low.min():.3g} to "
            f"{space.high.max():.3g}. If it was trained to output -1..1, pass --rescale-actions, or wrap it "
            "in offenv.rescaled."
        )
