"""A PyTorch module that keeps one robot's recurrent state in its buffers, as a policy with memory."""

from contextlib import suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from gymnasium.spaces import Discrete

from offenv.core.arrays import Array
from offenv.core.errors import InputError, import_extra, users_code, warn
from offenv.core.spec import EnvSpec, clip_to
from offenv.policies.adapter import Steps
from offenv.policies.calling import accepts
from offenv.policies.cost import network_cost
from offenv.policies.row_check import TRIAL_SCALES, rows_agree
from offenv.policies.torch_calls import Buffers, forward, holding, running
from offenv.policies.wrappers import row_count, rows_of

if TYPE_CHECKING:
    from torch import Tensor
    from torch.nn import Module

_RESET_METHODS = ("reset_memory", "reset")  # as legged_gym's and Isaac Lab's exporters name them
_TRIAL_STEPS = 3
_HIDDEN_STATE = (
    "The PyTorch policy gave two answers to one observation and seed, so it seems to keep state outside its "
    "buffers, which would leak between episodes. Hold that state with register_buffer, or write a policy "
    "with reset(n) and act(memory, obs, rng)."
)


def starting_state(module: "Module", spec: EnvSpec) -> Buffers:
    """Finds the buffers that a call changes, and gives their values at the start of an episode."""
    saved, answers, changed = dict(module.named_buffers()), [], set()
    row = clip_to(spec.observation_space, _trial_rows(spec, np.ones(1), np.random.default_rng(0)))
    try:
        for _ in range(2):
            with running(module, np.random.default_rng(0)), holding(module, saved) as after:
                answers.append(forward(module, spec.as_given(row)))
            changed |= {name for name in saved if not after[name].equal(saved[name])}
    except (Exception, SystemExit):  # the first real call reports it, with the real observation
        return {}
    if not np.allclose(*answers, atol=1e-6, equal_nan=True):
        if isinstance(module, import_extra("torch", "torch", "A PyTorch policy").jit.ScriptModule):
            raise InputError(_HIDDEN_STATE)
        warn(_HIDDEN_STATE)  # a Python module may only be drawing from a generator of its own
    if not changed:
        return {}
    with running(module, np.random.default_rng(0)), holding(module, saved) as after:
        for name in _RESET_METHODS:
            if callable(reset := getattr(module, name, None)) and accepts(reset):
                with users_code(f"The PyTorch policy's {name}", "It is called with no arguments."):
                    reset()
    return {name: after[name] for name in sorted(changed)}


def recurrent_steps(module: "Module", start: Buffers, spec: EnvSpec, weights: int) -> Steps:
    """Runs the copies together if a trial agrees with running them one at a time."""
    recurrent = _Recurrent(module, start)
    together = Steps(recurrent.act, recurrent.reset, step_cost=network_cost(weights))
    apart = Steps(recurrent.act_by_row, lambda n: [start] * n, step_cost=network_cost(weights, by_row=True))
    with suppress(Exception):  # a module made for one row may fail on a batch in any way
        if rows_agree(_trial(together, spec), _trial(apart, spec)):
            return together
    return apart


@dataclass(frozen=True, eq=False)
class _Recurrent:
    module: "Module"
    start: Buffers

    def reset(self, n: int) -> Buffers:
        return {name: state.repeat_interleave(n, _batch_axis(state)) for name, state in self.start.items()}

    def act(self, memory: Buffers, obs: Any, rng: np.random.Generator) -> tuple[Buffers, Array]:
        with running(self.module, rng):
            return self._step(memory, obs)

    def act_by_row(self, memory: list[Buffers], obs: Any, rng: np.random.Generator) -> tuple[Any, Array]:
        with running(self.module, rng):
            rows = [self._step(memory[row], rows_of(obs, [row])) for row in range(row_count(obs))]
        # A module made for one row may leave the batch axis out of its action.
        actions = [action[0] if action.shape[:1] == (1,) else action for _, action in rows]
        return [state for state, _ in rows], np.array(actions)

    def _step(self, state: Buffers, obs: Any) -> tuple[Buffers, Array]:
        with holding(self.module, state) as after:
            action = forward(self.module, obs)
        return after, action


def _batch_axis(state: "Tensor") -> int:
    """PyTorch's recurrent layers keep (layers, batch, width)."""
    return 1 if state.ndim == 3 and state.shape[1] == 1 else 0


def _trial(steps: Steps, spec: EnvSpec) -> Array:
    rng, memory, actions = np.random.default_rng(0), steps.reset(len(TRIAL_SCALES)), []
    for _ in range(_TRIAL_STEPS):
        memory, action = steps.act(memory, spec.as_given(_trial_rows(spec, TRIAL_SCALES, rng)), rng)
        actions.append(action)
    return np.stack(actions, axis=1)


def _trial_rows(spec: EnvSpec, scales: Array, rng: np.random.Generator) -> Array:
    space = spec.observation_space
    if isinstance(space, Discrete):
        return space.start + rng.integers(space.n, size=len(scales))
    return scales[:, None] * rng.normal(size=(len(scales), *space.shape))
