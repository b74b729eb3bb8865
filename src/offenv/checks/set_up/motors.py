"""The real gap that looks most like a mistake: motors of another strength, or with a steady load."""

from dataclasses import dataclass

import numpy as np
from gymnasium.spaces import Box
from scipy.optimize import lsq_linear

from offenv.checks.set_up.hypothesis import Hypothesis
from offenv.checks.set_up.layout import Layout
from offenv.checks.set_up.replays import FLOOR, Replays, Steps, inward
from offenv.core.arrays import Array
from offenv.core.spec import clip_to

MOST_GAIN = 5.0  # a real motor may be this many times as strong as the simulator's, or as weak
PROBE = 0.05  # the share of its range by which an action is changed, to see the effect
_REWEIGHTINGS = 3


@dataclass(frozen=True, eq=False)
class Allowed:
    """The errors that are left once the motors have been fitted."""

    errors: Array
    gain: float = 1.0  # the geometric mean of the motors'


def allowing_for_motors(
    replays: Replays, layout: Layout, hypothesis: Hypothesis, *, each_motor: bool = False
) -> Allowed:
    """Fit one gain on the actions' effect or, with `each_motor`, a gain and a bias for each.

    The effect is extrapolated, since a stronger motor goes beyond what any action can ask of the simulator.
    A servo gets no gain: however weak, it still heads for the same target.
    """
    steps, space = replays.steps(hypothesis), replays.sim.spec.action_space
    if not (isinstance(space, Box) and steps.judged.any()):
        return Allowed(steps.errors())
    each_motor = each_motor and np.median(steps.errors()) < MOST_GAIN**2  # beyond that, no motor would help
    actions, width = replays.actions(hypothesis), space.shape[0]
    halved, effects, bounds = clip_to(space, actions / 2) - actions, [], []
    for motors in () if layout.servos else np.eye(width) if each_motor else np.ones((1, width)):
        effects.append(-2 * replays.effect(hypothesis, motors * halved))
        bounds.append((1 / MOST_GAIN - 1, MOST_GAIN - 1))
    gains, change, most = len(effects), inward(space, actions, PROBE), most_bias(layout) / PROBE
    for motor in range(width) if each_motor else ():
        effects.append(
            np.sign(change[:, [motor]]) * replays.effect(hypothesis, np.eye(width)[motor] * change)
        )
        bounds.append((-most, most))
    if not effects:
        return Allowed(steps.errors())
    errors, amounts = _fitted(steps, np.stack(effects, axis=-1), np.transpose(bounds))
    return Allowed(errors, float(np.exp(np.log1p(amounts[:gains]).sum() / max(gains, 1))))


def most_bias(layout: Layout) -> float:
    """Return the share of an action's range that a real load may take. A servo only sags."""
    return 0.05 if layout.servos else 0.25


def _fitted(steps: Steps, effects: Array, bounds: Array) -> tuple[Array, Array]:
    """Weigh each column by its own error, as the loss does."""
    errors, amounts = steps.errors(), np.zeros(effects.shape[-1])
    for _ in range(_REWEIGHTINGS):
        weights = steps.judged[:, None] / (steps.motion * np.sqrt(errors + FLOOR))
        # The ridge leaves a motor that never acts as it is.
        design = np.vstack([(weights[..., None] * effects).reshape(-1, len(amounts)), np.eye(len(amounts))])
        wanted = np.append(weights * (steps.real - steps.predicted), np.zeros(len(amounts)))
        amounts = lsq_linear(design, wanted, tuple(bounds), method="bvls").x
        errors = steps.predicting(steps.predicted + effects @ amounts).errors()
    return errors, amounts
