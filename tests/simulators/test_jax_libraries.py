"""The docs' recipes for Brax and MuJoCo Playground, against those libraries, where they are installed."""

import re
from pathlib import Path
from pkgutil import resolve_name

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import offenv
from offenv.simulators.open import open_simulator

PAGE = Path(__file__).parents[2] / "docs" / "training-simulators.md"


@pytest.mark.parametrize(
    ("library", "heading", "wrap"),
    [
        ("brax", "Brax", "brax.envs.wrappers.training:wrap"),
        ("mujoco_playground", "MuJoCo Playground", "mujoco_playground:wrapper.wrap_for_brax_training"),
    ],
)
def test_each_copy_steps_as_the_library_steps_one_with_its_parameter(library, heading, wrap):
    pytest.importorskip(library, reason=f"{heading} is not installed")
    block = re.search(rf"### {heading}\n\n```py\n(.*?)```", PAGE.read_text(encoding="utf-8"), re.DOTALL)
    exec(block[1], recipe := {"offenv": offenv, "jnp": jnp})
    sim, rng = open_simulator(recipe["sim"]), np.random.default_rng(0)
    ((name, parameter),) = sim.free_parameters.items()
    values, actions = np.array([parameter.low, parameter.high]), rng.uniform(-0.3, 0.3, (3, 1))
    state, obs = sim.reset(2, rng, {name: values})
    start = obs[[0, 0]]
    state = sim.sync(state, start)
    for action in actions:
        state, obs, reward, _ = sim.step(state, np.tile(action, (2, 1)), rng, np.ones(2, bool))

    env = recipe["make"](parameter.high)
    own, step = (
        recipe["sync"](jax.jit(env.reset)(jax.random.PRNGKey(0)), jnp.array(start[0])),
        jax.jit(env.step),
    )
    for action in actions:
        own = step(own, action)
    observe = recipe.get("observe", lambda state: state.obs)
    assert obs[1] == pytest.approx(np.array(observe(own)), abs=1e-4)
    assert reward[1] == pytest.approx(float(own.reward)) and np.abs(obs[0] - obs[1]).max() > 1e-3
    assert sim.spec.dt == pytest.approx(float(env.dt))

    with pytest.raises(offenv.InputError, match="a wrapper for training"):
        offenv.JaxSimulator(resolve_name(wrap)(recipe["base"]))
