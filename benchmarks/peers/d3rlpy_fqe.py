"""d3rlpy's FQE: 2x256, batch 256, and otherwise its defaults."""

from types import SimpleNamespace

import d3rlpy
import numpy as np
import torch
from stopwatch import Stopwatch
from tasks import GAMMA, Standardised

watch = Stopwatch()
logs = Standardised(watch.job.task, watch.job.logs)
d3rlpy.seed(watch.job.seed)

# It drops the last row of an episode that timed out, so each gets a closing row to lose.
actions, rewards = (np.concatenate([each, each[:, -1:]], axis=1) for each in (logs.actions, logs.rewards))
timeouts = np.zeros(rewards.shape)
timeouts[:, -1] = 1
dataset = d3rlpy.dataset.MDPDataset(
    np.concatenate(logs.observations),
    np.concatenate(actions),
    rewards.reshape(-1, 1),
    np.zeros(rewards.size),
    timeouts.ravel(),
    action_space=d3rlpy.ActionSpace.CONTINUOUS,
)
on_tensors = SimpleNamespace(predict_best_action=lambda obs: torch.from_numpy(logs.policy(obs.numpy())))
config = d3rlpy.ope.FQEConfig(
    gamma=GAMMA, batch_size=256, encoder_factory=d3rlpy.models.VectorEncoderFactory([256, 256])
)
fqe = d3rlpy.ope.FQE(SimpleNamespace(impl=on_tensors, predict=logs.policy), config, device="cpu:0")


def estimates() -> dict[str, float]:
    values = fqe.predict_value(logs.starts, logs.policy(logs.starts))
    return {"d3rlpy FQE": logs.reward_size * float(values.mean())}


fqe.fit(
    dataset,
    n_steps=10**9,
    logger_adapter=d3rlpy.logging.NoopAdapterFactory(),
    show_progress=False,
    callback=lambda *_: watch.step(estimates),
)
