"""Modules that keep one robot's state inside them, against a fresh copy for each episode."""

from copy import deepcopy
from types import SimpleNamespace

import numpy as np
import pytest
from gymnasium.spaces import Box

import offenv
from offenv.core.spec import EnvSpec
from offenv.policies.open import open_policy
from offenv.policies.torch_calls import running

torch = pytest.importorskip("torch", reason="needs PyTorch: run make test-all")

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::FutureWarning")
SPEC = EnvSpec(Box(-8, 8, (3,)), Box(-99, 99, (2,)), ("x", "y", "z"))
OBS = np.random.default_rng(0).normal(size=(4, 5, 3))  # steps, copies, columns


class Lstm(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.lstm, self.head = torch.nn.LSTM(3, 4, num_layers=2), torch.nn.Linear(4, 2)
        self.register_buffer("h", torch.zeros(2, 1, 4))
        self.register_buffer("c", torch.zeros(2, 1, 4))
        self.register_buffer("mean", torch.full((1, 3), 0.5))

    def forward(self, obs):
        features, (h, c) = self.lstm((obs - self.mean)[None], (self.h, self.c))
        self.h.copy_(h)
        self.c.copy_(c)
        return self.head(features[0])

    @torch.jit.export
    def reset_memory(self):
        self.h.zero_()
        self.c.zero_()


class Filter(torch.nn.Module):
    """It reads only the first row, starts from ones, has no reset, and drops the batch axis."""

    def __init__(self):
        super().__init__()
        self.register_buffer("last", torch.ones(2))

    def forward(self, obs):
        self.last = 0.5 * self.last + obs[0, :2]
        return self.last


class Leaky(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.total = torch.zeros(1, 2)

    def forward(self, obs):
        self.total = self.total + obs[:, :2]
        return self.total


@pytest.mark.parametrize("scripted", [True, False])
@pytest.mark.parametrize(
    ("make", "in_batches"), [(Lstm, True), (lambda: torch.nn.Sequential(Filter()), False)]
)
def test_each_copy_has_its_own_state_from_the_start_of_its_episode(make, in_batches, scripted, tmp_path):
    module, episodes = make(), torch.tensor(OBS, dtype=torch.float32).transpose(0, 1)
    with torch.no_grad():
        robots = [deepcopy(module) for _ in episodes]
        expected = [
            [robot(obs[None]).ravel().tolist() for obs in episodes[i]] for i, robot in enumerate(robots)
        ]
        if hasattr(module, "reset_memory"):
            module(torch.ones(1, 3))  # saved in the middle of an episode
    before = deepcopy(module.state_dict())
    if scripted:
        torch.jit.script(module).save(tmp_path / "policy.pt")
    policy = open_policy(
        offenv.load_policy(tmp_path / "policy.pt", allow_pickle=True) if scripted else module, SPEC
    )
    assert policy.has_memory and (policy.step_cost < 1) == in_batches

    rng = np.random.default_rng(0)
    for _ in range(2):
        memory = policy.reset(5)
        for time, obs in enumerate(OBS):
            policy.act(memory, 7 * obs, rng)  # the old memory must stay intact
            memory, action = policy.act(memory, obs, rng)
            assert action == pytest.approx(np.array(expected)[:, time], abs=1e-5)
    assert all(value.equal(before[name]) for name, value in module.state_dict().items())


def test_state_outside_the_buffers_is_named():
    with pytest.raises(offenv.InputError, match="state outside its buffers"):
        open_policy(torch.jit.script(Leaky()), SPEC)
    with pytest.warns(offenv.InputWarning, match="state outside its buffers"):
        open_policy(Leaky(), SPEC)


def test_the_generator_of_a_stand_in_for_a_gpu_is_seeded_and_then_put_back(monkeypatch):
    gpus = torch.Generator(), torch.Generator()
    monkeypatch.setattr(torch.cuda, "default_generators", gpus)
    monkeypatch.setattr(torch.cuda, "get_rng_state", lambda gpu: gpus[gpu].get_state())
    monkeypatch.setattr(torch.cuda, "set_rng_state", lambda state, gpu: gpus[gpu].set_state(state))
    weight = SimpleNamespace(is_cuda=True, device=torch.device("cuda", 1))
    module = SimpleNamespace(modules=list, parameters=lambda: [weight], buffers=list)

    def draw(seed):
        with running(module, np.random.default_rng(seed)):
            return torch.rand(1, generator=gpus[1]).item()

    before = gpus[1].get_state()
    assert draw(0) == draw(0) != draw(1)
    assert gpus[1].get_state().equal(before)
