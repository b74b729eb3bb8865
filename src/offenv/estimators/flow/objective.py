"""The DICE family as one objective: a maximum over w, and a minimum over Q and the multiplier lambda.

    start_weight E Q(s_0, pi) / mass + E[ w (reward_weight r + carry Q' - Q)
        + lambda (1 - mass (1 - carry) w) + lambda^2 / 2
        + (q_penalty + weighted_q_penalty w) Q^2 / 2 - w_penalty w^2 / 2 ]

The normalisation counts the absorbing state: a step that ends an episode stands for all the discounted
time after it, and (1 - carry) / (1 - gamma) is that time.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp


class Preset(NamedTuple):
    q_penalty: float = 0.0
    weighted_q_penalty: float = 0.0
    w_penalty: float = 0.0
    normalised: float = 0.0
    positive: float = 0.0  # whether w is kept above 0
    reward_weight: float = 0.0
    start_weight: float = 1.0


PRESETS = {
    "dualdice": Preset(w_penalty=1.0),
    "gradientdice": Preset(q_penalty=1.0, normalised=1.0),
    "gendice": Preset(weighted_q_penalty=0.5, normalised=1.0, positive=1.0),
    # The paper's Eq. 12. Here w is only the rival that finds Q's Bellman errors, and Q is the answer.
    "q": Preset(w_penalty=1.0, reward_weight=1.0, start_weight=0.0),
}


def weight_of(preset: Preset, output: Any) -> jax.Array:
    """w from a network's output. At 0 it is 1, or 0 where w is only a rival."""
    return jnp.where(
        preset.positive > 0, jax.nn.softplus(output + jnp.log(jnp.e - 1)), output + preset.start_weight
    )


def entry_payoff(
    preset: Preset, mass: Any, w: Any, q: Any, onward: Any, multiplier: Any, reward: Any, carry: Any
) -> Any:
    """The term inside E[...] for each entry. `onward` is carry Q'."""
    flow = w * (preset.reward_weight * reward + onward - q)
    normalisation = preset.normalised * multiplier * (1 - mass * (1 - carry) * w) + multiplier**2 / 2
    penalties = (preset.q_penalty + preset.weighted_q_penalty * w) * q**2 - preset.w_penalty * w**2
    return flow + normalisation + penalties / 2
