from dataclasses import replace

import numpy as np

import offenv
from offenv.bench.exact import EXACT_TASKS, Linear
from offenv.core.objective import Objective
from offenv.estimators.beta_dice.learnt import learn_critic
from offenv.estimators.problem import Problem
from offenv.logs.prepare import prepare
from offenv.policies.open import open_policy
from offenv.rollouts.run import roll_out
from offenv.simulators.open import open_simulator

TASK = EXACT_TASKS["linear-deterministic"]()


def learn(simulator, logs):
    sim, objective, rng = open_simulator(simulator), Objective(1.0, 30), np.random.default_rng(0)
    policy, problem = (
        open_policy(TASK.policy, sim.spec),
        Problem(sim, prepare(logs, sim), objective, 0),
    )
    usual = roll_out(policy, sim, objective, rng, allowance=3e4).occupancy
    return learn_critic(problem, policy, usual, np.ones(30), rng), problem.logs


def test_the_critic_knows_what_actions_that_the_policy_never_takes_are_worth():
    critic, logs = learn(TASK.simulator, TASK.logs(30, 0))
    rows = np.flatnonzero(logs.observation[:, 0] > 0.5)
    state, action = logs.observation[rows], logs.action[rows]
    learnt = critic(np.column_stack([state, action]))[0][:, 0]

    def exact(action):
        following, _, reward, _ = TASK.simulator.step(state, action, np.random.default_rng(0))
        starts = [replace(TASK.simulator, start_mean=each, start_spread=0) for each in following]
        return reward + [start.value(TASK.policy, 1, 29) for start in starts]

    on_policy = state @ TASK.policy.gain.T
    learnt_loss = learnt - critic(np.column_stack([state, on_policy]))[0][:, 0]
    assert np.corrcoef(learnt, exact(action))[0, 1] > 0.95
    assert np.corrcoef(learnt_loss, exact(action) - exact(on_policy))[0, 1] > 0.7


class Touchy(Linear):
    def step(self, state, action, rng):
        if not np.allclose(action, state @ TASK.policy.gain.T):
            raise RuntimeError("only the policy's own actions work here")
        return super().step(state, action, rng)

    sync = None


def test_a_simulator_that_breaks_on_a_detour_still_gives_an_answer():
    simulator, logs = Touchy(**vars(TASK.simulator)), TASK.logs(30, 0)
    assert learn(simulator, logs)[0] is None
    estimate = offenv.evaluate(TASK.policy, simulator, logs, horizon=30, method="beta-dice")
    assert abs(estimate.value / TASK.exact_value - 1) < 0.02
