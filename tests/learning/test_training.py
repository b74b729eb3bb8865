import numpy as np

from offenv.learning import losses
from offenv.learning.training import train


def test_learns_a_function_and_stops_before_learning_noise():
    rng = np.random.default_rng(0)
    inputs, fresh = rng.normal(size=(2, 600, 4))
    weights = 1.0 * (np.arange(600) % 4 != np.arange(2)[:, None])

    def error(function, noise, weights=weights):
        targets = function(inputs) + noise * rng.normal(size=600)
        networks = train(losses.squared, inputs, targets[:, None], weights, rng, steps=1000)
        return np.sqrt(np.mean((networks.predict_mean(fresh)[:, 0] - function(fresh)) ** 2))

    assert error(lambda x: np.sin(x[:, 0]) * np.tanh(x[:, 1]), noise=0) < 0.1
    stopped, unstopped = (error(lambda x: 0 * x[:, 0], 1, each) for each in (weights, 1 + 0 * weights))
    assert stopped < 0.7 * unstopped
