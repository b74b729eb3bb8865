"""Different kinds of gap between a simulator and its simulated stand-in for reality, and none at all."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import gymnasium

from offenv.bench.machines import Balancer, Feedback, Ledge, Lifter, Slider, Swing, Walker
from offenv.bench.task import Task


def slider_task(simulator: Slider, real: Slider, gains: tuple[float, float] = (4.0, 2.0)) -> Task:
    controllers = {
        "soft": Feedback((1.5, 1.0), 0.8),
        "damped": Feedback((3.0, 3.0), 0.8),
        "stiff": Feedback((5.0, 2.5), 0.8),
        "springy": Feedback((2.5, 1.2), 0.8),
    }
    return Task(simulator, real, Feedback(gains), controllers, horizon=100)


def swing_task(real: Swing) -> Task:
    controllers = {"gentle": Lifter(4, 3, 4), "firm": Lifter(12, 4, 4), "lively": Lifter(8, 1.5, 4)}
    return Task(Swing(), real, Lifter(7, 3), controllers, horizon=100)


def _ledge(simulator: Ledge, real: Ledge) -> Task:
    controllers = {"high": Walker(3, 0.3), "middle": Walker(2, 0.3), "low": Walker(1, 0.1)}
    return Task(simulator, real, Walker(2), controllers, horizon=60)


def _cart_pole(**changes: float) -> Task:
    def real() -> gymnasium.Env:
        env: Any = gymnasium.make("CartPole-v1")
        vars(env.unwrapped).update(changes)
        return env

    controllers = {"loose": Balancer((0.1, 0.3, 4, 1), 0.7), "tight": Balancer((0.3, 0.5, 10, 2), 0.6)}
    return Task("CartPole-v1", real, Balancer((0.2, 0.4, 8, 1.5), 0.5), controllers, horizon=200)


_GUSTY = Slider(gusts=2.0)

GAP_TASKS: dict[str, Callable[[], Task]] = {
    "changed-gravity": partial(swing_task, Swing(gravity=13.0)),
    "air-drag": partial(swing_task, Swing(drag=2.0)),
    "actuator-delay": partial(slider_task, Slider(), Slider(delay=2)),
    "actuator-lag": partial(slider_task, Slider(), Slider(lag=0.7, mass=1.2)),
    "dry-friction": partial(slider_task, Slider(), Slider(friction=1.2)),
    "dead-zone": partial(slider_task, Slider(), Slider(dead_zone=1.0)),
    "sensor-noise": partial(slider_task, Slider(), Slider(sensor_noise=0.2)),
    "biased-gusts": partial(slider_task, _GUSTY, replace(_GUSTY, bias=1.2)),
    "calmer-gusts": partial(slider_task, Slider(gusts=4.0), Slider(gusts=1.5)),
    "slippery-grid": partial(_ledge, Ledge(slip=0.05), Ledge(slip=0.35)),
    "falling-pole": partial(_cart_pole, gravity=25.0),
}

NO_GAP_TASKS: dict[str, Callable[[], Task]] = {
    "exact-swing": partial(swing_task, Swing()),
    "exact-delay": partial(slider_task, Slider(delay=2), Slider(delay=2)),
    "exact-gusts": partial(slider_task, _GUSTY, _GUSTY),
    "exact-lasting-gusts": partial(slider_task, *[Slider(gusts=1.0, gust_memory=0.9)] * 2),
    "exact-noisy-sensors": partial(slider_task, *[Slider(sensor_noise=0.2)] * 2),
    "exact-grid": partial(_ledge, Ledge(slip=0.2), Ledge(slip=0.2)),
    "exact-pole": _cart_pole,
}
