"""The compiled loop for objectives with no plain minimum: saddle points, and targets that move."""

from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import numpy as np
import optax

from offenv.core.progress import stage
from offenv.learning.descent import init_state

# From the parameters, their running average and a batch, to a number.
Objective = Callable[[Any, Any, Any], jax.Array]

STEPS_A_ROUND = 50
_DECAY = optax.cosine_decay_schedule(1.0, decay_steps=1, alpha=0.1)  # by the share of the steps that are done
_ADAM = optax.scale_by_adam(b1=0.5, b2=0.99)


def optimistic_gda(
    payoff: Objective,
    parameters: dict[str, Any],
    rates: dict[str, float],
    draw: Callable[[], Any],
    *,
    steps: int,
    memory: float,
    label: str,
) -> dict[str, Any]:
    """Run optimistic gradient descent-ascent with Adam (Daskalakis et al., 2018), and average the iterates.

    Each player descends the payoff at its own rate, or ascends it if that is negative.

    Descent-ascent spirals away from a saddle, the faster for momentum. Optimistic steps cancel momentum's
    lag, and the running average of about the last `memory` steps, which is the result, finds the centre.
    `draw` gives `STEPS_A_ROUND` batches, stacked.
    """
    state = (parameters, parameters, init_state(_ADAM, parameters), jax.tree.map(np.zeros_like, parameters))
    rounds = -(-steps // STEPS_A_ROUND)
    with stage(label, rounds) as advance:
        for index in range(rounds):
            state = _run_round(
                state, draw(), rates, np.float32(index / rounds), np.float32(1 / memory), payoff
            )
            advance(1)
    return jax.tree.map(np.array, state[1])


@partial(jax.jit, static_argnames="payoff")
def _run_round(state: Any, batches: Any, rates: Any, progress: Any, blend: Any, payoff: Objective) -> Any:
    def step(state: Any, batch: Any) -> tuple[Any, None]:
        parameters, average, moments, previous = state
        direction, moments = _ADAM.update(jax.grad(payoff)(parameters, average, batch), moments)
        optimistic = jax.tree.map(lambda now, before: 2 * now - before, direction, previous)
        parameters = {
            player: optax.tree_utils.tree_add_scale(
                own, -rates[player] * _DECAY(progress), optimistic[player]
            )
            for player, own in parameters.items()
        }
        return (parameters, optax.incremental_update(parameters, average, blend), moments, direction), None

    return jax.lax.scan(step, state, batches)[0]
