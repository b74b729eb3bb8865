"""SCOPE-RL's DICE, with its stock networks or plain 2x64 ones. Both its weights and its Q are read out."""

from typing import Any

import numpy as np
import torch
from scope_rl.ope.weight_value_learning import ContinuousDiceStateActionWightValueLearning, function
from stopwatch import Stopwatch
from tasks import GAMMA, Standardised
from torch import nn

watch = Stopwatch()
logs = Standardised(watch.job.task, watch.job.logs)
torch.manual_seed(watch.job.seed)
states, actions = np.concatenate(logs.observations[:, :-1]), np.concatenate(logs.actions)


class Plain(nn.Module):
    """Its stock Q network multiplies its output by the action."""

    def __init__(self, *last: nn.Module) -> None:
        super().__init__()
        hidden = nn.Linear(states.shape[1] + actions.shape[1], 64), nn.ReLU(), nn.Linear(64, 64), nn.ReLU()
        self.layers = nn.Sequential(*hidden, nn.Linear(64, 1), *last)

    def forward(self, state: torch.Tensor, action: torch.Tensor) -> torch.Tensor:
        return self.layers(torch.cat([state, action], dim=1))[:, 0]


class Watched(ContinuousDiceStateActionWightValueLearning):
    def _objective_function(self, **batch: Any) -> torch.Tensor:
        watch.step(self._estimates)  # it has no callback, and calls this once a step
        return super()._objective_function(**batch)

    def _estimates(self) -> dict[str, float]:
        weights = self.predict_weight(states, actions)
        by_weights = weights @ logs.rewards.ravel() / weights.sum() / (1 - GAMMA)
        # Its predict_value adds the multiplier once, though every step's reward has paid it.
        by_q = self.predict_value(logs.starts, logs.policy(logs.starts)).mean()
        by_q += self.lambda_.item() * GAMMA / (1 - GAMMA)
        name = f"SCOPE-RL DICE, {watch.job.variant}"
        return {name: logs.reward_size * float(by_weights), f"{name}, by Q": logs.reward_size * float(by_q)}


if watch.job.variant == "stock":
    sizes = {"action_dim": actions.shape[1], "state_dim": states.shape[1]}
    settings = {
        "q_function": function.ContinuousQFunction(**sizes),
        "w_function": function.ContinuousStateActionWeightFunction(**sizes, enable_gradient_reversal=True),
    }
else:
    networks = {"q_function": Plain(), "w_function": Plain(nn.Softplus(), function.RevGrad())}
    # Its "gen_dice" penalises Q^2 and has a multiplier, which is GradientDICE's objective.
    settings = networks | {"batch_size": 256, "method": "gen_dice" if watch.job.rate_only else "best_dice"}
Watched(gamma=GAMMA, device="cpu", **settings).fit(
    logs.actions.shape[1],
    states,
    actions,
    logs.rewards.ravel(),
    logs.policy(states),
    n_steps=10**7,
    random_state=watch.job.seed,
)
