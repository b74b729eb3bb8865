"""Policies that see images, which the simulator renders from the observation."""

import cloudpickle
import gymnasium
import mujoco
import numpy as np
import pytest
from simulators.training import example, require_rendering

import offenv
from offenv.policies.open import open_policy
from offenv.simulators.open import open_simulator

pendulums = example("pendulum")
TASK = pendulums.task()
LOGS = TASK.logs(6, 0)
OBS = np.array([[0.1, 1.0], [0.2, 2.0], [0.3, 3.0], [0.4, 4.0], [0.5, 5.0]])


class Drawn(pendulums.NumpyPendulum):
    """Its picture is 2 by 4 pixels. The top row's red is a hundred times the angle, and 100 more."""

    def render(self, obs):
        images = np.zeros((len(obs), 2, 4, 3), np.uint8)
        images[:, 0, :, 0] = np.clip(np.round(100 * obs[:, :1] + 100), 0, 255)
        return images


def angle_in(images):
    return images[:, 0, 0, 0] / 100 - 1


def actions(policy, sim=None, obs=OBS):
    opened = open_policy(policy, open_simulator(sim or Drawn()).spec)
    assert opened.sees_images
    return opened.act(opened.reset(len(obs)), obs, np.random.default_rng(0))[1][:, 0]


def test_the_policy_gets_each_row_s_image_and_only_the_chosen_state():
    shown = []

    def policy(seen):
        shown.append(seen["state"].shape)
        return angle_in(seen["pixels"]) + seen["state"][:, 0]

    assert actions(offenv.with_images(policy, state=["angle_dot"], batch_size=2)) == pytest.approx(OBS.sum(1))
    assert shown == [(2, 1), (2, 1), (1, 1)]


def test_images_alone_with_channels_first_and_scaled():
    def policy(images):
        assert images.shape[1:] == (3, 2, 4) and images.dtype == np.float32
        return images[:, 0, 0, 3] * 2.55 - 1

    options = {"render_only": True, "channels_first": True, "scale": True}
    assert actions(offenv.with_images(policy, **options)) == pytest.approx(OBS[:, 0], abs=1e-6)


class Summing:
    """Adds the angle that it sees to its last command."""

    def reset(self, n):
        return np.zeros(n)

    def act(self, memory, images, rng):
        return memory + angle_in(images), memory + angle_in(images)

    def remember(self, memory, action):
        return action[:, 0]


def test_each_batch_keeps_its_own_memory():
    policy = open_policy(
        offenv.with_images(Summing(), render_only=True, batch_size=2), open_simulator(Drawn()).spec
    )
    memory, _ = policy.act(policy.reset(5), OBS, None)
    assert policy.act(memory, OBS, None)[1][:, 0] == pytest.approx(2 * OBS[:, 0])
    assert policy.act(policy.remember(memory, OBS[:, 1:]), OBS, None)[1][:, 0] == pytest.approx(OBS.sum(1))


def test_a_wrapper_does_not_hide_that_a_policy_sees():
    plan = offenv.with_images(lambda images: angle_in(images)[:, None, None].repeat(3, 1), render_only=True)
    assert actions(offenv.rescaled(offenv.chunked(plan, every=3))) == pytest.approx(8 * OBS[:, 0])

    def renders_for_itself(obs):
        return obs[:, 0]

    assert not open_policy(renders_for_itself, open_simulator(Drawn()).spec).sees_images
    renders_for_itself.sees_images = True
    assert actions(offenv.with_history(renders_for_itself)) == pytest.approx(OBS[:, 0])


def test_a_grounded_simulator_still_renders_in_another_process():
    grounded = cloudpickle.loads(cloudpickle.dumps(offenv.ground(Drawn(), TASK.logs(3, 0))))
    assert actions(offenv.with_images(angle_in, render_only=True), grounded) == pytest.approx(OBS[:, 0])


def test_an_onnx_network_is_not_given_its_pixels_in_the_wrong_order(tmp_path):
    from onnx import TensorProto, helper, save

    graph = helper.make_graph(
        [helper.make_node("ReduceMax", ["image"], ["action"], axes=[1, 2, 3], keepdims=0)],
        "brightest",
        [helper.make_tensor_value_info("image", TensorProto.FLOAT, ["n", 3, 2, 4])],
        [helper.make_tensor_value_info("action", TensorProto.FLOAT, ["n"])],
    )
    path = tmp_path / "policy.onnx"
    save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 13)], ir_version=8), path)
    found = actions(offenv.with_images(path, render_only=True, channels_first=True, scale=True))
    assert found == pytest.approx((OBS[:, 0] + 1) / 2.55)
    with pytest.raises(offenv.InputError, match=r"shape \(3, 2, 4\).*given \(2, 4, 3\).*channels_first"):
        actions(offenv.with_images(path, render_only=True))


def drawing(render):
    return type("Drawing", (Drawn,), {"render": staticmethod(render)})()


SEES = offenv.with_images(angle_in, render_only=True)


@pytest.mark.parametrize(
    ("policy", "sim", "message"),
    [
        (SEES, pendulums.NumpyPendulum(), r"renders none.*render\(obs\)"),
        (SEES, drawing(lambda: None), r"render raised TypeError.*called as render\(obs\)"),
        (SEES, drawing(lambda obs: np.zeros((len(obs), 2, 4, 3))), "float64 of shape.*uint8"),
        (SEES, drawing(lambda obs: np.zeros((len(obs), 3, 8, 8), np.uint8)), "height, width, channels"),
        (SEES, drawing(lambda obs: np.zeros((1, 2, 4, 3), np.uint8)), "for 5 observation"),
        (offenv.with_history(SEES, 2), Drawn(), "cannot be inside with_history"),
        (offenv.with_images(angle_in, state=["angel"]), Drawn(), "Did you mean 'angle'"),
        (offenv.with_images(lambda seen: 0.0), Drawn(), "one row of actions for each"),
    ],
)
def test_images_that_cannot_be_had(policy, sim, message):
    with pytest.raises(offenv.InputError, match=message):
        actions(policy, sim)


def test_a_render_that_means_something_else_does_no_harm_to_a_blind_policy():
    found = offenv.evaluate(TASK.policy, drawing(lambda: None), LOGS, horizon=2, method="simulator")
    assert "appearance-gap" not in [each.code for each in found.diagnostics]


def test_a_gymnasium_environment_is_drawn_as_it_draws_itself():
    require_rendering()

    def make():
        return gymnasium.make("InvertedPendulum-v5", render_mode="rgb_array", width=32, height=24)

    env, seen, frames = make(), [], []
    env.reset(seed=0)
    for position in ([0.6, 0.2], [-0.6, -1.0]):
        env.unwrapped.set_state(np.array(position), np.zeros(2))
        seen.append([*position, 0, 0])
        frames.append(env.render())
    env.close()
    assert np.array_equal(open_simulator(make).spec.camera.render(np.array(seen)), frames)
    assert not np.array_equal(*frames)


@pytest.fixture(scope="module")
def puck(tmp_path_factory):
    require_rendering()
    return example("red_target").task(tmp_path_factory.mktemp("puck"))


def test_mujoco_draws_the_red_marker_where_the_observation_has_it(puck):
    obs = puck.simulator.reset(20, np.random.default_rng(0))[1]
    for sim in (puck.simulator, cloudpickle.loads(cloudpickle.dumps(puck.simulator))):
        assert example("red_target").find_red(sim.render(obs)["top"]) == pytest.approx(obs[:, 2:4], abs=0.05)


def test_a_policy_that_finds_a_target_by_its_colour_is_predicted_and_the_appearance_is_doubted(puck):
    found = offenv.evaluate(
        puck.policy, puck.simulator, puck.logs(12, 0), horizon=30, quick=True, max_rollouts=32
    )
    truth = puck.truth(32)[0]
    assert abs(found.value - truth) < abs(found.sim_value - truth) / 4
    assert "appearance-gap" in [each.code for each in found.diagnostics]


def test_with_no_opengl_the_way_to_get_it_is_named(tmp_path, monkeypatch):
    def fail(*arguments):
        raise mujoco.FatalError("an OpenGL platform library has not been loaded")

    monkeypatch.setattr(mujoco, "Renderer", fail)
    with pytest.raises(offenv.InputError, match=r"cannot render here.*MUJOCO_GL=egl"):
        actions(SEES, example("red_target").table(tmp_path))
