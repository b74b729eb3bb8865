"""Score predictions against the real episodes that were held out from them."""

from collections.abc import Mapping

import numpy as np
from scipy.special import stdtrit

from offenv.core.arrays import Array
from offenv.core.backtest import Backtest, Real, Scores
from offenv.core.errors import InputError
from offenv.core.objective import Objective
from offenv.core.results import Estimate
from offenv.core.transitions import Transitions
from offenv.core.words import listed
from offenv.trust.calibration import Calibration
from offenv.trust.interval import Range, with_interval
from offenv.trust.own import own_episodes

_ENOUGH_EPISODES = 3  # for a policy's own scatter to be used; with fewer, that of all policies is pooled


def real_returns(logs: Transitions, objective: Objective, names: list[str]) -> dict[str, Array]:
    """Return each policy's logged returns. Refuse logs with nothing to hold out, or nothing besides."""
    logged = [name for name in dict.fromkeys(logs.controllers) if name is not None]
    if not logged:
        raise InputError(
            "The logs do not name their policies, so none can be held out. Add a `policy` column, or give "
            "each episode a `policy`."
        )
    if missing := [name for name in names if name not in logged]:
        raise InputError(
            f"The logs hold no episode of {missing[0]!r}. Name each policy as the logs do: "
            f"{listed([*map(repr, logged[:40])])}."
        )
    if len(set(logs.controllers)) == 1:
        raise InputError(
            f"Every logged episode is of {logged[0]!r}, so none is left to predict it from. Add logs of "
            "another controller."
        )
    return {name: _whole_returns(logs, objective, name) for name in names}


def mean_return(logs: Transitions, objective: Objective, name: str, confidence: float) -> tuple[float, float]:
    """Return a logged controller's mean return, and the half-width of Student's interval for it."""
    own = _whole_returns(logs, objective, name)
    if len(own) < 2:
        raise InputError(
            f"The logs hold one episode of {name!r}, which gives no interval for its return. Log another, or "
            "pass that policy itself to compare."
        )
    noise = stdtrit(len(own) - 1, (1 + confidence) / 2) * own.std(ddof=1) / np.sqrt(len(own))
    return float(own.mean()), float(noise)


def _whole_returns(logs: Transitions, objective: Objective, name: str) -> Array:
    returns, whole = own_episodes(logs, objective, name)
    if not len(returns):
        raise InputError(
            f"A sensor fails in every episode of {name!r}, so its real return is unknown. Leave that "
            "policy out. `offenv inspect` names the steps."
        )
    if not whole.all():
        own = np.array([each == name for each in logs.controllers]) & logs.return_known
        shortest = logs.lengths[own][~whole].min()
        raise InputError(
            f"An episode of {name!r} was cut off after {shortest} steps, before the horizon, so its real "
            f"return is unknown. Give horizon={shortest}, or ended_early='terminated' if it failed there."
        )
    return returns


def score(estimates: dict[str, Estimate], returns: Mapping[str, Array], confidence: float) -> Backtest:
    """Compare the estimates, and the simulator's values, with each policy's mean real return."""
    squares = {name: np.sum((own - own.mean()) ** 2) for name, own in returns.items()}
    pooled = sum(squares.values()), sum(len(own) - 1 for own in returns.values())
    real = {}
    for name, own in returns.items():
        total, dof = (squares[name], len(own) - 1) if len(own) >= _ENOUGH_EPISODES else pooled
        noise = stdtrit(dof, (1 + confidence) / 2) * np.sqrt(total / dof / len(own)) if dof else 0
        real[name] = Real(float(own.mean()), float(noise), len(own))
    return _scored(estimates, real)


def cross_calibrated(backtest: Backtest, possible: Range) -> Backtest:
    """Return the backtest with each policy's interval calibrated on the other policies alone."""
    calibration = Calibration.of(backtest)
    estimates = {
        name: with_interval(each, possible, calibration) for name, each in backtest.estimates.items()
    }
    return _scored(estimates, backtest.real)


def _scored(estimates: dict[str, Estimate], real: dict[str, Real]) -> Backtest:
    truth, noise = np.array([(each.value, each.half_width) for each in real.values()]).T
    value, low, high, simulated = np.array(
        [(each.value, *each.interval, each.sim_value) for each in map(estimates.__getitem__, real)]
    ).T
    reach = np.hypot(np.where(truth > value, high - value, value - low), noise)
    return Backtest(estimates, real, _scores(value, truth, reach), _scores(simulated, truth, noise))


def _scores(predicted: Array, truth: Array, reach: Array) -> Scores:
    from scipy.stats import rankdata  # it takes most of a second to load

    errors, ranked = np.abs(predicted - truth), len(truth) > 2 and np.ptp(predicted) and np.ptp(truth)
    return Scores(
        float(errors.mean()),
        float(np.corrcoef(rankdata(predicted), rankdata(truth))[0, 1]) if ranked else None,
        float(truth.max() - truth[predicted == predicted.max()].mean()),
        float(np.mean(errors <= reach + 1e-9 * np.abs(truth))),
    )
