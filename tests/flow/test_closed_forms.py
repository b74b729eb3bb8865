"""The closed forms, against the inner maximum found by search and the paper's formulas written out."""

import numpy as np
import pytest
from scipy.optimize import minimize
from scipy.spatial.distance import cdist

from offenv.estimators.flow.bases import kernel_features
from offenv.estimators.flow.design import Design
from offenv.estimators.flow.steps import Points, Steps

PLACES = np.array([[0, 0], [2, 0], [0, 2], [2, 2], [-2, 1], [1, -2]], np.float32)
KERNEL = 1 + np.exp(-cdist(PLACES, PLACES, "sqeuclidean") / 4)


@pytest.fixture(params=[0.0, 0.2], ids=["endless", "terminating"])
def steps(request):
    rng, n = np.random.default_rng(0), 40_000

    def points(count, chances=None):
        return Points(rng.choice(len(PLACES), count, p=chances), np.zeros(count), np.zeros(count, int))

    now, share = points(n), rng.uniform(0.5, 1.5, n)
    following = now._replace(observation=(now.observation + rng.integers(3, size=n)) % len(PLACES))
    carry, reward = 0.8 * (rng.random(n) >= request.param), np.sin(now.observation) + rng.random(n)
    starts, simulated, rows = points(500, [0.5, 0.5, 0, 0, 0, 0]), points(500), np.arange(n)
    logged = (now, (following,), carry, reward, rows, rows, share / share.sum())
    return Steps(None, None, *logged, 4.0, starts, simulated, np.sin(simulated.observation), None)


def miss_of_weights(steps, w, q):
    """Eq. 5, with w and q as tables by place."""
    now, following = steps.now.observation, steps.following[0].observation
    flow = steps.share @ (w[now] * (q[now] - steps.carry * q[following]))
    return flow - q[steps.starts.observation].mean() / steps.mass


def miss_of_values(steps, w, q):
    """Eq. 11."""
    now, following = steps.now.observation, steps.following[0].observation
    flow = steps.share @ (w[now] * (q[now] - steps.carry * q[following]))
    return flow - np.mean(w[steps.simulated.observation] * steps.simulated_reward)


def searched_maximum(miss):
    """Of a linear `miss(f)`, over f = K c in the kernel's unit ball, c K c <= 1."""
    slope = np.array([miss(column) for column in KERNEL])
    ball = {"type": "ineq", "fun": lambda c: 1 - c @ KERNEL @ c}
    unit = slope / max(np.abs(slope).max(), 1e-300)
    return slope @ minimize(lambda c: -unit @ c, 0.1 * unit, constraints=ball, tol=1e-12).x


def kernel_design(steps):
    features = kernel_features(PLACES)
    return Design.of(steps, lambda points: features(PLACES[points.observation]))


def table_of(design, coefficients):
    first = np.unique(design.steps.now.observation, return_index=True)[1]
    return design.now[first] @ coefficients


def test_lemma_9_1_is_the_largest_miss_of_w_and_the_solution_makes_it_least(steps):
    design, w = kernel_design(steps), np.linspace(0.2, 2, len(PLACES))

    def largest(w):
        return searched_maximum(lambda q: miss_of_weights(steps, w, q))

    closed = design.spectrum @ design.unmet(w[steps.now.observation]) ** 2
    assert closed == pytest.approx(largest(w) ** 2, rel=1e-3)
    assert largest(1 + table_of(design, design.solve_weights(design.spectrum))) < 1e-3 * largest(w)


def test_lemma_9_3_is_the_largest_miss_of_q_and_the_solution_makes_it_least(steps):
    design = kernel_design(steps)
    zeta, rewards = np.linspace(-1, 2, len(design.inflow)), design.rewards("simulator")

    def largest(zeta):
        return searched_maximum(lambda w: miss_of_values(steps, w, table_of(design, zeta)))

    assert design.spectrum @ (design.flow.T @ zeta - rewards) ** 2 == pytest.approx(
        largest(zeta) ** 2, rel=1e-3
    )
    assert largest(design.solve_values(rewards, design.spectrum)) < 1e-3 * largest(zeta)


def test_lemmas_9_2_and_9_4_leave_no_linear_rival_anything(steps):
    phi = np.column_stack([np.ones(len(PLACES)), PLACES])
    design = Design.of(steps, lambda points: phi[points.observation])
    w = 1 + table_of(design, design.solve_weights())
    q = table_of(design, design.solve_values(design.rewards("simulator")))
    for rival in np.random.default_rng(0).standard_normal((20, 3)) @ phi.T:
        assert miss_of_weights(steps, w, rival) == pytest.approx(0, abs=1e-4)
        assert miss_of_values(steps, rival, q) == pytest.approx(0, abs=1e-4)

    now, following = phi[steps.now.observation], phi[steps.following[0].observation]
    matrix = (now - steps.carry[:, None] * following).T @ (steps.share[:, None] * now)
    inflow = phi[steps.starts.observation].mean(axis=0) / steps.mass
    rewards = steps.simulated_reward @ phi[steps.simulated.observation] / len(steps.simulated_reward)
    assert w == pytest.approx(phi @ np.linalg.solve(matrix, inflow), abs=1e-3)  # Eq. 10
    assert q == pytest.approx(phi @ np.linalg.solve(matrix.T, rewards), abs=1e-3)  # Eq. 13
