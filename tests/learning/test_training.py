import numpy as np
import pytest

from offenv.learning import losses
from offenv.learning.members import by_member
from offenv.learning.network import Networks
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


def test_members_learn_their_own_rows_on_any_number_of_cores(monkeypatch):
    inputs = np.random.default_rng(0).normal(size=(300, 4))
    owner = np.arange(300) % 3
    weights, found = 1.0 * (owner == np.arange(3)[:, None]), []
    weights += 1e-9  # so that no row is held out
    for cores in ("1", "3"):
        monkeypatch.setenv("OFFENV_CORES", cores)
        networks = train(losses.squared, inputs, owner[:, None], weights, np.random.default_rng(1), steps=300)
        found.append(networks.predict_all(np.tile(inputs, (40, 1))))
    assert np.array_equal(*found)
    assert found[0].mean(axis=(1, 2)) == pytest.approx([0, 1, 2], abs=0.05)


@pytest.mark.parametrize("rows", [0, 1, 7, 300, 3000])
def test_rows_grouped_by_member_are_predicted_as_one_at_a_time(rows):
    rng = np.random.default_rng(rows)
    start = Networks.initial(9, (3, 8, 8, 2), rng)
    networks = Networks((*start.weights[:-1], rng.normal(size=(9, 8, 2)).astype(np.float32)), start.biases)
    inputs, members = rng.normal(size=(rows, 3)), rng.choice([0, 2, 3, 8], rows, p=[0.6, 0.05, 0.15, 0.2])
    found = np.full((rows, 2), np.nan)
    for member, own in by_member(members):
        found[own] = networks.predict(member, inputs[own])
    expected = [networks.predict(member, row[None])[0] for member, row in zip(members, inputs, strict=True)]
    assert np.allclose(found, np.reshape(expected, (rows, 2)), atol=1e-5)
