"""The disagreement, against stepping every member from the same place."""

from dataclasses import dataclass, replace

import numpy as np
import pytest
from grounding.stored_groundings import CASES, FOLDER

import offenv
from offenv.bench.machines import Feedback, Ledge, Slider
from offenv.grounding.simulator import saved_in
from offenv.learning.folds import MEMBERS
from offenv.simulators.open import open_simulator


@dataclass(frozen=True)
class Placed(Slider):
    """Its episodes begin this many times as far out."""

    reach: float = 1.0

    def reset(self, n, rng):
        hidden, obs = super().reset(n, rng)
        return replace(hidden, state=self.reach * obs), self.reach * obs


def with_stages(name, kinds, **options):
    """A stored grounding with only some of its stages, and the standard deviations of its logs."""
    saved, (task, episodes) = saved_in(FOLDER / f"{name}.npz")[0], CASES[name]
    stages = tuple(each for each in saved.model.stages if type(each).__name__.removesuffix("Stage") in kinds)
    base = open_simulator(lambda mass=1.0: Placed(mass, **options), {"mass": (1.0, 0.5, 3.0)})
    scale = np.concatenate([each.observations[:-1] for each in task.logs(episodes, 0)]).std(axis=0)
    return offenv.GroundedSimulator(base, replace(saved, model=replace(saved.model, stages=stages))), scale


def first_step(better, n=64, repeats=1):
    """Return starts, actions, and the root mean square of what is reported for them."""
    env, found = better.as_vector_env(n), []
    for repeat in range(repeats):
        start, _ = env.reset(seed=0)
        action = np.clip(Feedback((3.0, 1.5), 0.3)(start, np.random.default_rng(0)), -3, 3)
        env.np_random = np.random.default_rng(repeat)
        found.append(env.step(action)[-1]["disagreement"])
    return start, action, np.sqrt(np.mean(np.square(found), axis=0))


def by_every_member(better, scale, start, action):
    sim, n, reached = better._simulator, len(start), []
    for member in range(MEMBERS):
        rng = np.random.default_rng(0)
        state = sim.sync(sim.reset(n, rng, members=np.full(n, member))[0], start)
        reached.append(sim.step(state, action, rng, np.ones(n, bool)).observation)
    return np.sqrt(np.mean(np.var(np.array(reached) / scale, axis=0, ddof=1), axis=1))


@pytest.mark.parametrize(
    ("name", "kinds"),
    [
        ("v3-parameters", ["Parameter"]),
        ("v3-parameters", ["Parameter", "Residual"]),
        ("v3-delay-and-gusts", ["Residual"]),
    ],
)
def test_it_is_the_members_standard_deviation_in_units_of_the_logs(name, kinds):
    better, scale = with_stages(name, kinds)
    start, action, found = first_step(better)
    truth = by_every_member(better, scale, start, action)
    assert truth.min() > 0
    np.testing.assert_allclose(found, truth, rtol=0.05, atol=0.02 * truth.mean())


def test_networks_count_about_as_much_as_they_differ():
    better, scale = with_stages("v2-network", ["Residual"])
    start, action, found = first_step(better, repeats=60)
    # It is measured before the correction is bounded and faded, and so errs on the high side.
    assert 0.9 < found.mean() / by_every_member(better, scale, start, action).mean() < 2


def test_a_random_simulators_noise_is_not_disagreement():
    calm, gusty = (with_stages("v3-parameters", ["Parameter"], gusts=gusts)[0] for gusts in (0.0, 0.3))
    assert first_step(gusty)[2].mean() == pytest.approx(first_step(calm)[2].mean(), rel=0.2)


@pytest.mark.parametrize(
    ("name", "kind"),
    [("v3-parameters", "Parameter"), ("v3-delay-and-gusts", "Residual"), ("v2-network", "Residual")],
)
def test_it_grows_away_from_the_logs_even_where_the_correction_has_faded(name, kind):
    near, far, farther = (
        first_step(with_stages(name, [kind], reach=x)[0], repeats=8)[2].mean() for x in (1, 25, 100)
    )
    assert min(far, farther) > 3 * near


def test_for_discrete_states_it_is_a_total_variation_distance():
    better = offenv.GroundedSimulator.load(FOLDER / "v2-discrete-delay.npz", Ledge(0.05))
    model, env = saved_in(better)[0].model, better.as_vector_env(256, 30)
    table = np.zeros((MEMBERS, 40 * 4 * 80))
    table[:, model.keys] = model.real
    table = table.reshape(MEMBERS, 40, 4, 80)
    distance = np.abs(table - table.mean(axis=0)).sum(axis=-1).mean(axis=0) / 2
    distance[table[0].sum(axis=-1) == 0] = distance.max()
    (obs, _), rng = env.reset(seed=0), np.random.default_rng(0)
    for _ in range(10):
        before, action = obs, rng.integers(4, size=256)
        obs, *_, info = env.step(action)
        np.testing.assert_allclose(info["disagreement"], distance[before, action] * info["_disagreement"])
    assert distance.max() > 0


def test_the_penalty_comes_off_the_reward_and_changes_nothing_else():
    better, steps = offenv.GroundedSimulator.load(FOLDER / "v2-network.npz", Slider()), []
    for penalty in (0, 7):
        env = better.as_vector_env(4, 3, penalty)
        env.reset(seed=0)
        steps.append([env.step(np.ones((4, 1))) for _ in range(6)])
    for (obs, reward, *_, info), (same, less, *_) in zip(*steps, strict=True):
        assert (obs == same).all() and ((info["disagreement"] > 0) == info["_disagreement"]).all()
        np.testing.assert_allclose(less, reward - 7 * info["disagreement"])
