"""Simulators with a fixed number of copies and with tensors, and the recipe for Isaac Lab on a stand-in."""

from types import SimpleNamespace

import gymnasium
import numpy as np
import pytest
from gymnasium.spaces import Box, Dict
from simulators.training import example

import offenv
from offenv.simulators.open import open_simulator

torch = pytest.importorskip("torch", reason="needs PyTorch: run make test-all")
pendulums, recipe = example("pendulum"), example("isaac_lab")
TorchPendulum = example("pendulum_torch").TorchPendulum
TASK = pendulums.task()
LOGS = TASK.logs(12, 0)


def path(sim, start, actions, parameters=None):
    rng = np.random.default_rng(0)
    state, seen = sim.sync(sim.reset(len(start), rng, parameters)[0], start), []
    for action in actions:
        state, obs, reward, _ = sim.step(state, action, rng, np.ones(len(start), bool))
        seen.append(np.column_stack([obs, reward]))
    return np.array(seen)


@pytest.mark.parametrize("n", [1, 7, 16])
def test_any_number_of_copies_up_to_the_fixed_one_step_as_plain_ones_do(n):
    rng = np.random.default_rng(n)
    inputs = rng.normal(size=(n, 2)), rng.normal(size=(5, n, 1)), {"mass": rng.uniform(0.5, 2, n)}
    fixed, plain = open_simulator(TorchPendulum(16)), open_simulator(pendulums.NumpyPendulum())
    assert path(fixed, *inputs) == pytest.approx(path(plain, *inputs), abs=1e-4)
    with pytest.raises(offenv.InputError, match="`fixed_batch` is 16"):
        fixed.reset(17, rng)


def test_a_fixed_batch_of_tensors_gives_the_estimate_that_numpy_gives():
    plain, fixed = (
        offenv.evaluate(TASK.policy, sim, LOGS, horizon=50, quick=True)
        for sim in (pendulums.NumpyPendulum(), TorchPendulum(100))
    )
    assert fixed.method == "grounded" and abs(plain.value - plain.sim_value) > 2
    assert (fixed.value, fixed.sim_value) == pytest.approx((plain.value, plain.sim_value), rel=0.01)


def test_what_a_spare_copy_returns_is_ignored():
    class LastDiverges(TorchPendulum):
        sync = None

        def step(self, state, action, rng):
            self.obs[-1] = torch.nan
            return super().step(state, action, rng)

    sim, rng = open_simulator(LastDiverges(4)), np.random.default_rng(0)
    assert np.isfinite(sim.step(sim.reset(3, rng)[0], np.zeros((3, 1)), rng, np.ones(3, bool)).reward).all()
    with pytest.raises(offenv.InputError, match=r"NaN as observation column 0 \(angle\) of copy 3"):
        sim.step(sim.reset(4, rng)[0], np.zeros((4, 1)), rng, np.ones(4, bool))


def test_an_undeclared_fixed_batch_is_named():
    class IgnoresN(pendulums.NumpyPendulum):
        def reset(self, n, rng, parameters=None):
            return super().reset(48, rng)

    with pytest.raises(offenv.InputError, match="give it fixed_batch = 48"):
        open_simulator(IgnoresN())
    undeclared = TorchPendulum(48)
    del undeclared.fixed_batch
    with pytest.raises(offenv.InputError, match="set fixed_batch"):
        open_simulator(undeclared)


class OnAnotherDevice(torch.Tensor):
    """A stand-in for a GPU tensor: NumPy cannot read it until it is moved."""

    def numpy(self, **options):
        raise TypeError("can't convert this device's tensor to numpy")

    def __array__(self, *arguments, **options):
        return self.numpy()

    def cpu(self):
        return torch.tensor(self.tolist(), dtype=self.dtype)


@pytest.mark.parametrize("in_a_dict", [False, True])
@pytest.mark.parametrize(
    "tensor",
    [
        lambda values: torch.tensor(values).as_subclass(OnAnotherDevice),
        lambda values: torch.tensor(values, requires_grad=True),
        lambda values: torch.tensor(values, dtype=torch.bfloat16),
    ],
    ids=["elsewhere", "with gradients", "bfloat16"],
)
def test_tensors_that_numpy_cannot_read_by_itself(tensor, in_a_dict):
    def observation(values):
        return {"x": tensor(values)} if in_a_dict else tensor(values)

    box = Box(-9, 9, (1,))
    sim = open_simulator(
        SimpleNamespace(
            observation_space=Dict({"x": box}) if in_a_dict else box,
            action_space=box,
            reset=lambda n, rng: (None, observation([[0.5], [1.5]])),
            step=lambda *_: (None, observation([[2.0], [3.0]]), tensor([4.0, 5.0]), tensor([0.0, 1.0])),
        )
    )
    state, first = sim.reset(2, None)
    _, obs, reward, terminated = sim.step(state, np.zeros((2, 1)), None, np.ones(2, bool))
    assert np.column_stack([first, obs, reward, terminated]).tolist() == [[0.5, 2, 4, 0], [1.5, 3, 5, 1]]


HOME, FALLEN = 0.25, 1.3


class IsaacStandIn(gymnasium.Env):
    """A pendulum with the members and the order of work of Isaac Lab 3.0's ManagerBasedRLEnv."""

    num_envs, device, step_dt = 96, "cpu", pendulums.DT
    single_observation_space = Dict({"policy": Box(-np.inf, np.inf, (2,))})
    single_action_space = pendulums.NumpyPendulum.action_space

    def __init__(self, max_episode_length=10**6):
        self.cfg, self.max_episode_length = SimpleNamespace(compute_final_obs=True), max_episode_length
        self.joints, self.lengths, self.extras = torch.zeros(96, 2), torch.zeros(96), {}
        self.data = SimpleNamespace(
            default_joint_pos=SimpleNamespace(torch=torch.full((96, 1), HOME)),
            default_joint_vel=SimpleNamespace(torch=torch.zeros(96, 1)),
        )
        self.scene = {"robot": self}

    def write_joint_position_to_sim_index(self, *, position):
        self.joints[:, :1] = position

    def write_joint_velocity_to_sim_index(self, *, velocity):
        self.joints[:, 1:] = velocity

    def _observe(self):
        return {"policy": self.joints - torch.tensor([HOME, 0])}

    def _reset_idx(self, rows):
        self.joints[rows], self.lengths[rows] = 0, 0
        self.joints[rows, 0] = torch.rand(int(rows.sum()), generator=self.generator) - 0.5

    def reset(self, *, seed=None, options=None):
        self.generator = torch.Generator().manual_seed(seed)
        self._reset_idx(torch.ones(96, dtype=torch.bool))
        return self._observe(), self.extras

    def step(self, action):
        self.joints = pendulums.advance(torch, self.joints, action[:, 0], 1.0)
        self.lengths += 1
        reward = -((self.joints[:, 0] - pendulums.AIM) ** 2)
        terminated, timed_out = self.joints[:, 0] > FALLEN, self.lengths >= self.max_episode_length
        if (done := terminated | timed_out).any():
            self.extras["final_obs"] = self._observe()
            self._reset_idx(done)
        return self._observe(), reward, terminated, timed_out, self.extras


def test_the_isaac_lab_recipe_syncs_and_keeps_the_last_observation():
    sim, rng = open_simulator(recipe.IsaacLab(IsaacStandIn(), recipe.write_joints)), np.random.default_rng(0)
    joints, action = np.array([[0.1, 0.0], [1.25, 6.0], [-0.4, 1.0]]), np.array([[1.0], [2.0], [3.0]])
    state = sim.sync(sim.reset(3, rng)[0], joints - [HOME, 0])
    _, obs, _, terminated = sim.step(state, action, rng, np.ones(3, bool))
    assert terminated.tolist() == [False, True, False]
    assert obs + np.array([HOME, 0]) == pytest.approx(
        pendulums.advance(np, joints, action[:, 0], 1), abs=1e-5
    )


def test_the_isaac_lab_recipe_is_corrected_by_logs():
    logs = [vars(each) | {"observations": each.observations - [HOME, 0]} for each in LOGS]
    logs = [each for each in logs if each["observations"][:, 0].max() < FALLEN - HOME]
    sim = recipe.IsaacLab(IsaacStandIn(), recipe.write_joints)
    found = offenv.evaluate(
        lambda obs, rng: TASK.policy(obs + np.array([HOME, 0]), rng), sim, logs, horizon=50, quick=True
    )
    truth = TASK.truth(2000)[0]
    assert abs(found.value - truth) < abs(found.sim_value - truth) / 4


def test_isaac_lab_s_time_limit_and_a_bare_environment_are_refused():
    with pytest.raises(offenv.InputError, match="episode_length_s"):
        open_simulator(recipe.IsaacLab(IsaacStandIn(max_episode_length=5), recipe.write_joints))
    for source in (IsaacStandIn(), IsaacStandIn):
        with pytest.raises(offenv.InputError, match=r"holds many copies.*recipe"):
            open_simulator(source)
