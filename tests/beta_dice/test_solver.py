import numpy as np
import pytest
from scipy.optimize import minimize

from offenv.estimators.beta_dice.chain import Chain, Edges
from offenv.estimators.beta_dice.solver import gram, solve, total


def random_problem(seed, rows=25):
    rng = np.random.default_rng(seed)
    beta = rng.uniform(0.1, 1, rows)
    flows = np.column_stack([np.ones(rows), rng.normal(size=(rows, 3))])
    return beta, flows, (beta * rng.uniform(0.3, 2, rows)) @ flows


@pytest.mark.parametrize("seed", range(4))
def test_newton_on_the_dual_agrees_with_a_search_over_the_weights(seed):
    beta, flows, inflow = random_problem(seed)
    slack = np.array([0, 0.1, 1, 10])

    def primal(omega):
        unmet = (omega @ flows - inflow)[1:]
        return np.sum(omega * np.log(omega / beta) - omega + beta) + np.sum(unmet**2 / (2 * slack[1:]))

    exact_mass = {"type": "eq", "fun": lambda omega: omega.sum() - inflow[0]}
    bounds = [(1e-9, None)] * len(beta)
    plain = minimize(primal, beta, method="SLSQP", bounds=bounds, constraints=exact_mass, tol=1e-13)
    solution = solve(beta, flows, inflow, slack)
    assert solution.converged
    assert solution.weights == pytest.approx(plain.x, abs=1e-4)
    assert solution.weights.sum() == pytest.approx(inflow[0])


def test_beta_is_kept_when_it_already_obeys_the_equations():
    beta, flows, _ = random_problem(0)
    assert solve(beta, flows, beta @ flows, np.zeros(4)).weights == pytest.approx(beta)


def test_an_infeasible_problem_does_not_converge_and_stays_finite():
    beta, flows, inflow = random_problem(1)
    inflow[1] = 2 * inflow[0] * flows[:, 1].max()
    solution = solve(beta, flows, inflow, np.zeros(4))
    assert not solution.converged
    assert np.isfinite(solution.weights).all()


def test_sums_in_single_precision_take_weights_of_either_sign():
    rng = np.random.default_rng(0)
    weights, matrix = rng.normal(size=9000), rng.normal(size=(9000, 3)).astype(np.float32)
    assert total(weights, matrix) == pytest.approx(weights @ matrix, abs=1e-2)
    assert gram(weights**2, matrix) == pytest.approx((matrix.T * weights**2) @ matrix, abs=1e-1)


def test_substitution_finds_the_weights_of_the_convex_problem_with_a_one_hot_critic():
    rng, states, actions, horizon, gamma = np.random.default_rng(0), 3, 2, 4, 0.9
    cells = np.arange(states * actions)
    moves = 0.8 * rng.dirichlet(np.ones(states), len(cells))  # the rest terminates
    choices = np.zeros((states, len(cells)))
    choices[cells // actions, cells] = rng.dirichlet(np.ones(actions), states).ravel()
    start, reward = rng.dirichlet(np.ones(states)), rng.normal(size=len(cells))

    def edges(matrix):
        return Edges(*np.nonzero(matrix), matrix[np.nonzero(matrix)])

    flow = Chain(start, edges(choices), edges(moves), reward, gamma, horizon).flow()
    flows = np.eye(horizon * len(cells)) - gamma * np.kron(np.eye(horizon, k=1), moves @ choices)
    inflow = np.kron(np.eye(horizon)[0], start @ choices)
    omega = solve(rng.uniform(0.1, 1, len(inflow)), flows, inflow, np.zeros(len(inflow))).weights
    assert flow.visits == pytest.approx(omega.reshape(horizon, -1).sum(axis=0), abs=1e-6)
    assert start @ flow.start_values == pytest.approx(flow.visits @ reward)
