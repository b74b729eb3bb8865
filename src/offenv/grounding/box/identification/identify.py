"""Fit a simulator's free parameters to the logs by the prediction-error method (Ljung, 1999)."""

from dataclasses import dataclass

import numpy as np
from gymnasium.spaces import Box

from offenv.core.arrays import Array
from offenv.core.parameters import Parameter
from offenv.core.progress import stage
from offenv.grounding.box.data import FitData
from offenv.grounding.box.identification.findings import Finding, findings_of
from offenv.grounding.box.identification.gauss_newton import GaussNewton
from offenv.grounding.box.identification.global_search import best_single_change, search_globally
from offenv.grounding.box.identification.posterior import Posterior
from offenv.grounding.box.identification.space import Scales, Space
from offenv.grounding.box.identification.splitting import choose_splits
from offenv.grounding.box.identification.windows import DELAY, SMALLEST_GAIN, Windows
from offenv.learning.significance import significant

# The allowance pays for this many replays of the sample, plus some for each group of parameters.
_REPLAYS, _REPLAYS_A_GROUP = 100, 12
# Its shares. What one part leaves goes to the next, and the rest checks the members' draws.
_GLOBAL, _SHARED, _SPLITTING, _SPLIT = 0.14, 0.28, 0.2, 0.3
_FEWEST_WINDOWS_TO_SPLIT = 6
_LOWER_GAINS = (0.1, 0.03)  # of the observer, for logs whose errors are mostly sensor noise
_LONGEST_DELAY_STEPS, _LONGEST_DELAY_SECONDS = 4, 0.1  # the longer of the two
_CLEAR = 2.5  # standard errors that a fit must gain


@dataclass(frozen=True, eq=False)
class Identified:
    """`values` and `draws` are in the order of the simulator's `free_parameters`."""

    values: Array
    draws: Array | None  # (members, parameters), or None if the logs gave no reason to change the simulator
    findings: tuple[Finding, ...]


def identify(data: FitData, rng: np.random.Generator) -> Identified:
    """Search globally, refine with like parameters shared, split those that differ, and draw the members."""
    declared, allowance = data.base.free_parameters, data.budget.identification
    scales = Scales({**declared, **_nuisance_delay(data)})
    space, replays = Space(scales), _REPLAYS + _REPLAYS_A_GROUP * len(scales.groups)
    with stage("Fitting the parameters", allowance) as advance:
        windows = Windows(data, scales.names, scales.nominal, allowance / replays, rng, advance)
        point = np.zeros(len(space))
        point, errors = search_globally(windows, space, point, windows.nominal, _GLOBAL * allowance, rng)
        if windows.observer_gain:
            windows.discount_outliers(errors)
        fit = GaussNewton(windows, space, point)
        fit.refine((_GLOBAL + _SHARED) * allowance - windows.spent)
        fit.undo_needless(np.flatnonzero(point))
        fit = _without_needless_nuisance(fit, _SPLIT * allowance)
        fit, all_split = _split(fit, (_GLOBAL + _SHARED + _SPLITTING) * allowance - windows.spent)
        if fit.space.split or len(fit.linearised) < len(windows) or not fit.converged:
            fit.refine((_GLOBAL + _SHARED + _SPLITTING + _SPLIT) * allowance - windows.spent)
        fit = _or_single_change(fit, space, point, _SHARED * allowance)
        posterior = Posterior.of(fit.quadratic()).narrowed(fit)
        changed = _beats_nominal(fit, posterior)
        draws = fit.space.values(posterior.draw_members(fit, rng))[:, : len(declared)] if changed else None
    values = fit.space.values(fit.point) if changed else scales.nominal
    return Identified(values[: len(declared)], draws, findings_of(posterior, all_split, values))


def _nuisance_delay(data: FitData) -> dict[str, Parameter]:
    """A delay that no parameter expresses would bias them all. The actuator stage later fits it for good."""
    if "latency" in data.base.free_parameters or not isinstance(data.spec.action_space, Box):
        return {}
    return {
        DELAY: Parameter(0, 0, max(_LONGEST_DELAY_STEPS, _LONGEST_DELAY_SECONDS / (data.spec.dt or np.inf)))
    }


def _without_needless_nuisance(fit: GaussNewton, allowance: float) -> GaussNewton:
    """Lower the observer's gain if that predicts better, and drop a delay that is not clearly there.

    Sensor noise that gets through the observer biases the fit toward more damping (errors in variables).
    """
    windows, space, before = fit.windows, fit.space, fit.windows.observer_gain
    errors = fit.errors
    for gain in _LOWER_GAINS if before else ():
        kept, windows.observer_gain = windows.observer_gain, gain
        lower = windows.errors(space.values(fit.point[None]))[0]
        if not windows.loss(lower) < windows.loss(errors):
            windows.observer_gain = kept
            break
        errors = lower
    if windows.observer_gain != before:
        fit = GaussNewton(windows, space, fit.point)
        fit.refine(allowance)
    if (delay := space.group == DELAY).any():
        error = np.sqrt(np.diag(Posterior.of(fit.quadratic()).covariance))
        if not significant(fit.point[delay], error[delay], _CLEAR).any():
            fit = fit.moved_to(space.fixing(DELAY))
            fit.refine(allowance)
    return fit


def _or_single_change(fit: GaussNewton, space: Space, searched: Array, allowance: float) -> GaussNewton:
    """Start again from one changed group, if that alone fits clearly better than all of them together.

    On precise logs the right value lies in a narrow well. Among contacts, Gauss-Newton can stall beside it,
    where other parameters nearly make up for it.
    """
    if not searched.any():
        return fit
    windows = fit.windows
    point = best_single_change(windows, space, searched)
    gain, error = windows.excess(fit.errors, windows.errors(space.values(point[None]))[0])
    if gain < SMALLEST_GAIN * windows.rows / 2 or not significant(gain, error, _CLEAR):
        return fit
    single = GaussNewton(windows, space, point)
    if not point[space.group == DELAY].any():
        single = single.moved_to(space.fixing(DELAY))
    single.refine(allowance)
    return single


def _split(fit: GaussNewton, allowance: float) -> tuple[GaussNewton, Posterior | None]:
    """Split the groups that held-out windows ask for. Also return the posterior with all of them split."""
    tied, flat = fit.space, Posterior.of(fit.quadratic()).flat
    candidates = [str(group) for group in tied.group[~flat] if len(tied.scales.groups[group]) > 1]
    trial = fit.moved_to(tied.splitting(*candidates))
    if (
        fit.windows.exact
        or not candidates
        or (count := trial.affordable(allowance)) < _FEWEST_WINDOWS_TO_SPLIT
    ):
        return fit, None
    trial.linearise(count)
    model = trial.quadratic()
    chosen = choose_splits(trial, model, tied)
    return trial.moved_to(chosen) if chosen.split else fit, Posterior.of(model)


def _beats_nominal(fit: GaussNewton, posterior: Posterior) -> bool:
    """Whether the fit is clearly better than the nominal parameters, after what chance alone would gain."""
    windows, space = fit.windows, fit.space
    nominal = windows.errors(space.values((fit.point * (space.group == DELAY))[None]))[0]
    gain, error = windows.excess(nominal, fit.errors)
    # Takeuchi's (1976) correction: the fit has seen the windows that judge it.
    model = posterior.model
    gain -= np.sum(np.linalg.inv(model.precision) * model.score_covariance()) * model.dispersion
    large = windows.rows / 2 * np.log(2) * (windows.mean_squares(nominal) > windows.floor).sum()
    return bool(
        gain > SMALLEST_GAIN * windows.rows / 2 and (significant(gain, error, _CLEAR) or gain > large > 0)
    )
