"""LeRobot-style policies: a small one here, and LeRobot's own ACT where it is installed."""

import copy
from collections import deque
from types import SimpleNamespace

import numpy as np
import pytest
from simulators.training import example

import offenv
from offenv.policies.open import open_policy
from offenv.simulators.open import open_simulator

torch = pytest.importorskip("torch", reason="needs PyTorch: run make test-all")

TOP, STATE = "observation.images.top", "observation.state"
OBS = np.random.default_rng(0).uniform(-1, 1, (7, 5, 2))  # steps, copies, columns


class Filmed(example("pendulum").NumpyPendulum):
    def render(self, obs):
        pattern = np.sin(3 * obs[:, :1] + np.arange(32 * 48 * 3) ** 1.1).reshape(-1, 32, 48, 3)
        return {"top": (127 + 127 * pattern).astype(np.uint8)}


SPEC = open_simulator(Filmed()).spec


class Queued(torch.nn.Module):
    """Plans three actions at a time, and keeps a running mean that it changes in place."""

    def __init__(self, **shapes):
        super().__init__()
        self.head = torch.nn.Linear(3, 3)
        features = {STATE: (1,), TOP: (3, 32, 48)} | shapes
        self.config = SimpleNamespace(
            input_features={key: SimpleNamespace(shape=shape) for key, shape in features.items() if shape}
        )
        self.reset()

    def reset(self):
        self.queue, self.mean = deque(), None

    def select_action(self, batch):
        assert batch["task"] == ["swing"] * len(batch[STATE])
        if self.mean is None:
            self.mean = batch[STATE].clone()
        self.mean.lerp_(batch[STATE], 0.5)
        if not self.queue:
            self.queue.extend(self.head(batch[TOP][:, :, 1, 2]).T[..., None])
        return self.queue.popleft() + self.mean


def batch_of(obs):
    images = torch.from_numpy(Filmed().render(obs)["top"]).permute(0, 3, 1, 2) / 255
    return {STATE: torch.tensor(obs[:, 1:]).float(), TOP: images, "task": ["swing"] * len(obs)}


def through_offenv(*pipeline):
    wrapped = offenv.from_lerobot(*pipeline, state=["angle_dot"], task="swing", batch_size=2)
    policy, rng, found = open_policy(wrapped, SPEC), np.random.default_rng(0), []
    assert policy.sees_images and policy.has_memory
    memory = policy.reset(OBS.shape[1])
    for obs in OBS:
        policy.act(memory, -obs, rng)  # which must leave no trace in the old memory
        memory, action = policy.act(memory, obs, rng)
        found.append(action)
    return np.array(found)


def test_queues_run_as_they_do_on_one_robot_and_the_user_s_policy_is_untouched():
    policy, expected = Queued(), np.empty((*OBS.shape[:2], 1))
    for row in range(OBS.shape[1]):
        policy.reset()
        with torch.no_grad():
            expected[:, row] = [2 * policy.select_action(batch_of(obs[[row]]))[0].numpy() for obs in OBS]
    left = len(policy.queue)
    assert through_offenv(policy, None, lambda action: 2 * action) == pytest.approx(expected, abs=1e-5)
    assert len(policy.queue) == left == 2


def test_inputs_that_differ_from_those_of_training_are_named():
    with pytest.raises(offenv.InputError, match=r"shape \(2,\), and is given shape \(1,\).*state="):
        through_offenv(Queued(**{STATE: (2,)}))
    with pytest.raises(offenv.InputError, match=r"'observation\.images\.wrist'.*given only.*images\.top"):
        through_offenv(Queued(**{TOP: None, "observation.images.wrist": (3, 32, 48)}))
    with pytest.warns(offenv.InputWarning, match=r"shape \(3, 64, 96\), and is given shape \(3, 32, 48\)"):
        through_offenv(Queued(**{TOP: (3, 64, 96)}))
    with pytest.raises(offenv.InputError, match="needs reset"):
        offenv.from_lerobot(torch.nn.Linear(1, 1))


def test_a_policy_of_state_alone_is_shown_no_images():
    assert not open_policy(offenv.from_lerobot(Queued(**{TOP: None}), state=[1]), SPEC).sees_images


@pytest.mark.parametrize(
    ("options", "relative"),
    [
        ({"n_action_steps": 3}, False),
        ({"n_action_steps": 3}, True),
        ({"n_action_steps": 1, "temporal_ensemble_coeff": 0.1}, False),
    ],
    ids=["queue", "relative actions", "temporal ensemble"],
)
def test_lerobot_s_act_gives_the_actions_of_lerobot_s_own_loop(options, relative):
    pytest.importorskip("lerobot", reason="LeRobot is not installed; it needs Python 3.12")
    from lerobot import processor
    from lerobot.configs.types import FeatureType, PolicyFeature
    from lerobot.envs.utils import preprocess_observation
    from lerobot.policies.act.configuration_act import ACTConfig
    from lerobot.policies.act.modeling_act import ACTPolicy
    from lerobot.policies.factory import make_pre_post_processors

    config = ACTConfig(
        input_features={
            STATE: PolicyFeature(FeatureType.STATE, (1,)),
            TOP: PolicyFeature(FeatureType.VISUAL, (3, 32, 48)),
        },
        output_features={"action": PolicyFeature(FeatureType.ACTION, (1,))},
        pretrained_backbone_weights=None,
        **{"chunk_size": 4, "dim_model": 16, "dim_feedforward": 16, "n_heads": 2, "device": "cpu"} | options,
    )
    statistics = {
        key: {"mean": torch.full(shape, 0.3), "std": torch.full(shape, 0.4)}
        for key, shape in {STATE: (1,), TOP: (3, 1, 1), "action": (1,)}.items()
    }
    torch.manual_seed(0)
    pipeline = ACTPolicy(config), *make_pre_post_processors(config, dataset_stats=statistics)
    if relative:
        anchor = processor.RelativeActionsProcessorStep(enabled=True)
        pipeline[1].steps = [anchor, *pipeline[1].steps]
        pipeline[2].steps = [*pipeline[2].steps, processor.AbsoluteActionsProcessorStep(True, anchor)]

    policy, before, after = copy.deepcopy(pipeline)
    processor.bind_relative_anchor(policy, before)
    expected = []
    for obs in OBS:
        batch = preprocess_observation({"pixels": Filmed().render(obs), "agent_pos": obs[:, 1:]})
        expected.append(after(policy.select_action(before(batch))).numpy())
    assert np.std(expected, axis=1).min() > 1e-3
    assert through_offenv(*pipeline) == pytest.approx(np.array(expected), abs=1e-5)

    with pytest.raises(offenv.InputError, match="Pass both"):
        offenv.from_lerobot(pipeline[0])
    with pytest.raises(offenv.InputError, match="from_lerobot"):
        open_policy(pipeline[0], SPEC)
