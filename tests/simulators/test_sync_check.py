import numpy as np
import pytest
from gymnasium.spaces import Box, Discrete
from simulators.carts import Cart, Table

from offenv.core.errors import InputError, InputWarning
from offenv.simulators.open import open_simulator

pytestmark = pytest.mark.filterwarnings("error")

LEGITIMATE = {
    "plain": {},
    "random": {"gusts": 5},
    "mostly random": {"gusts": 100, "drag": 15},
    "one start": {"start": 0},
    "one start, two actions": {"start": 0, "action_space": Discrete(2), "delay": 1},
    "ends soon": {"start": 0.1, "bound": 0.11},
    "ends at once": {"bound": 0},
    "lag": {"lag": 0.9, "start": 0},
    "delay": {"delay": 3, "lag": 0.5},
    "integrator": {"integrator": 2},
    "hidden wind": {"wind": 20, "drag": 10},
    "sensor noise": {"sensor_noise": 0.1},
    "noisy velocity": {"sensor_noise": (0, 1), "start": 0},
    "noise at a wall": {"sensor_noise": 0.02, "wall": True, "start": 0.01},
    "encoder": {"resolution": 0.05},
    "filtered": {"smoothing": 0.9, "lag": 0.5},
    "differenced": {"differenced": True, "delay": 1},
    "goal": {"extra": "goal"},
    "clock": {"extra": "clock"},
    "derived": {"extra": "energy"},
    "last action": {"extra": "action"},
    "accelerometer": {"extra": "force", "lag": 0.4, "delay": 1},
    "single precision": {"dtype": np.float32, "start": 1000},
    "wraps": {"wraps": True, "start": 10},
    "unbounded actions": {"action_space": Box(-np.inf, np.inf, (1,))},
    "contact": {"wall": True, "start": 0.1},
    "stiff drag": {"drag": 70, "delay": 2},
    "elastic": {"spring": 200},
}
FAULTY = {
    "nothing": ({"fault": "nothing"}, r"did not take in column 0 \(x\), column 1 \(v\)"),
    "nothing, one start": ({"fault": "nothing", "start": 0, "drag": 5}, "did not take"),
    "forgets x": ({"fault": "forgets x"}, r"take in column 0 \(x\):"),
    "forgets x, one start": ({"fault": "forgets x", "start": 0}, r"take in column 0 \(x\):"),
    "forgets v": ({"fault": "forgets v", "lag": 0.5}, r"take in column 1 \(v\):"),
    "forgets v, one start": ({"fault": "forgets v", "start": 0}, r"take in column 1 \(v\):"),
    "forgets damped v": ({"fault": "forgets v", "drag": 8}, r"take in column 1 \(v\):"),
    "forgets noisy v": ({"fault": "forgets v", "gusts": 2, "sensor_noise": 0.05}, r"column 1 \(v\):"),
    "forgets goal": ({"fault": "forgets extra", "extra": "goal"}, r"take in column 2 \(goal\):"),
    "forgets clock": ({"fault": "forgets extra", "extra": "clock"}, r"take in column 2 \(clock\):"),
    "swaps": ({"fault": "swaps"}, "its own observation"),
    "swaps changes": ({"fault": "swaps changes"}, "did not take"),
    "degrees": ({"fault": "degrees", "start": 0}, r"column 0 \(x\).*its own observation"),
    "wipes lag": ({"fault": "wipes", "lag": 0.7, "start": 0.2}, "keep hidden state"),
    "wipes queue": ({"fault": "wipes", "delay": 2}, "keep hidden state"),
    "wipes integrator": ({"fault": "wipes", "integrator": 0.5}, "keep hidden state"),
    "wipes, random": ({"fault": "wipes", "delay": 2, "gusts": 0.5}, "keep hidden state"),
    "returns None": ({"fault": "returns None"}, "sync returned None"),
}


def unseeded(repeatable):
    return None if repeatable else np.random.default_rng(0)


@pytest.mark.parametrize("repeatable", [True, False])
@pytest.mark.parametrize("name", LEGITIMATE)
def test_accepts_a_legitimate_sync(name, repeatable):
    assert open_simulator(Cart(**LEGITIMATE[name], own_rng=unseeded(repeatable))).can_sync


@pytest.mark.parametrize("repeatable", [True, False])
@pytest.mark.parametrize("name", FAULTY)
def test_refuses_a_faulty_sync(name, repeatable):
    options, message = FAULTY[name]
    with pytest.raises(InputError, match=message):
        open_simulator(Cart(**options, own_rng=unseeded(repeatable)))


@pytest.mark.parametrize("max_batch", [1, 7])
def test_works_in_small_batches(max_batch):
    assert open_simulator(Cart(max_batch=max_batch, lag=0.8, delay=1, sensor_noise=0.01)).can_sync
    for name in ("forgets v", "wipes lag"):
        options, message = FAULTY[name]
        with pytest.raises(InputError, match=message):
            open_simulator(Cart(max_batch=max_batch, **options))


def test_only_warns_of_a_column_that_may_be_a_reading_of_hidden_state():
    with pytest.warns(InputWarning, match=r"does not set column 2 \(force\)"):
        assert open_simulator(Cart(extra="force", lag=0.8)).can_sync


@pytest.mark.parametrize("repeatable", [True, False])
@pytest.mark.parametrize("options", [{}, {"concentration": 100}, {"misread": 0.2}, {"states": 200}])
def test_accepts_discrete_observations(options, repeatable):
    assert open_simulator(Table(**options, own_rng=unseeded(repeatable))).can_sync


@pytest.mark.parametrize(("fault", "repeatable"), [("nothing", True), ("nothing", False), ("offset", True)])
def test_refuses_a_faulty_discrete_sync(fault, repeatable):
    with pytest.raises(InputError, match="sync"):
        open_simulator(Table(fault=fault, own_rng=unseeded(repeatable)))


def test_refuses_a_sync_that_does_nothing_where_no_column_persists():
    with pytest.raises(InputError, match="did not take"):
        open_simulator(Cart(fault="nothing", wall=True, start=0.01))
