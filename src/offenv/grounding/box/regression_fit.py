"""Fit a `Regression`, taking only as much of it as held-out rows approve."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from offenv.core.arrays import Array
from offenv.core.budget import Budget
from offenv.core.cores import usable_cores
from offenv.grounding.box.features import Inputs
from offenv.grounding.box.regression import NetworkTerm, Regression
from offenv.learning import losses
from offenv.learning.folds import MEMBERS, Split
from offenv.learning.network import Networks
from offenv.learning.scaling import Scaling
from offenv.learning.significance import clearly_better, significant, total_and_error
from offenv.learning.sparse import SparseFit, fit_sparse, group_grams
from offenv.learning.support import Support
from offenv.learning.training import train
from offenv.learning.whitening import whiten, whitening_taps

_LONGEST_FILTER = 8  # the highest order of the autoregressive model of the residuals
_SELECTION_PENALTY = 8.0  # extra chi-squared for a lagged or nonlinear feature, as a less likely cause
_PAST_SCALE = 0.3  # the same preference for the network, whose lagged inputs are scaled down by this
_FEWEST_ROWS_FOR_A_NETWORK = 150
_BIASED = 4.0  # standard errors from zero at which a column's mean residual is taken off; many are tested
_SPARE_BYTES = 500_000_000  # each column that is being fitted holds a filtered copy of the features
EXPLAINED = 1e-4  # an error whose variance has been cut to this share is not worth pursuing


@dataclass(frozen=True, eq=False)
class Rows:
    """What is known of the logged steps being fitted, besides their features."""

    position: Array  # steps since the last break in the record
    state_action: Array
    split: Split


class RegressionFit(NamedTuple):
    """A regression, and what is needed to judge it on rows that it has not seen."""

    regression: Regression | None  # None if held-out groups approve of no term
    cross_fitted: Array  # each row's prediction, from fits without its group
    validator: Regression  # the same terms, with a member for each of `Split.validator_folds`


def fit_regression(
    inputs: Inputs, targets: Array, rows: Rows, budget: Budget, rng: np.random.Generator, label: str
) -> RegressionFit:
    """Regress the targets, `(rows, outputs)`, on the inputs: a sparse linear term first, then a network.

    Each member's linear term is fitted on its half-sample, and its network on seven eighths of the groups.
    """
    regression, (linear_folds, network_folds) = _empty(inputs, targets), rows.split.validator_folds[0]
    validator = replace(regression, coefficients=regression.coefficients[[0] * len(linear_folds)])
    if not targets.any():
        return RegressionFit(None, np.zeros_like(targets), validator)
    features = np.column_stack([regression.features(inputs), np.ones(len(targets), np.float32)])
    present, seen = inputs.present.shape[1], inputs.present.shape[1] + inputs.past.shape[1]
    selection_penalty = np.full(features.shape[1], _SELECTION_PENALTY)
    selection_penalty[:present], selection_penalty[-1] = 2, 0

    fitted, held_out = np.zeros_like(targets), np.zeros_like(targets)
    own_member = rows.split.held_out_by
    columns = np.flatnonzero(targets.any(axis=0))
    with ThreadPoolExecutor(int(np.clip(_SPARE_BYTES // features.nbytes, 1, usable_cores()))) as threads:
        linear = list(
            threads.map(lambda c: _fit_linear(features, targets[:, c], selection_penalty, rows), columns)
        )
    for column, (fit, predicted) in zip(columns, linear, strict=True):
        held_out[:, column] = predicted
        regression.coefficients[:, :, column] = fit.members
        validator.coefficients[:, :, column] = fit.by_controller_fold[linear_folds]
        fitted[:, column] = features @ fit.members.mean(axis=0).astype(np.float32)

    residuals = targets - fitted
    residuals[:, np.mean(residuals**2, axis=0) <= EXPLAINED * np.mean(targets**2, axis=0)] = 0
    input_scale = np.where(np.arange(seen) < present, 1, _PAST_SCALE).astype(np.float32)
    if not budget.quick and (networks := _fit_networks(features, input_scale, residuals, rows, rng, label)):
        network, by_fold = networks
        regression = replace(regression, network=network)
        validator = replace(validator, network=replace(network, networks=by_fold.select(network_folds)))
        for each in range(MEMBERS):
            held_out[own_member == each] += network.predict(each, features[own_member == each])

    # Filtering makes a slow error nearly invisible, so the level is checked on its own.
    for column, error in enumerate((targets - held_out).T):
        total, standard_error = total_and_error(rows.split.totals(error))
        if significant(abs(total), standard_error, _BIASED):
            regression.coefficients[:, -1, column] += error.mean()
            validator.coefficients[:, -1, column] += error.mean()
            held_out[:, column] += error.mean()
    needed = regression.network is not None or regression.coefficients.any()
    return RegressionFit(regression if needed else None, held_out, validator)


def _empty(inputs: Inputs, targets: Array) -> Regression:
    """Return a regression that predicts zero, with its scaling and bounds measured on these rows."""
    joined = inputs.joined()
    scaling = Scaling.of(joined)
    # Physics is sparse about zero, not about the logs' mean, so only far-off columns are centred.
    scaling = replace(scaling, mean=np.where(np.abs(scaling.mean) > scaling.std, scaling.mean, 0))
    low, high = scaling(joined.min(axis=0)), scaling(joined.max(axis=0))
    coefficients = np.zeros((MEMBERS, joined.shape[1] + 1, targets.shape[1]), np.float32)
    margin = (high - low) / 2
    return Regression(
        scaling, low - margin, high + margin, coefficients, None, 2 * np.abs(targets).max(axis=0)
    )


class _Linear(NamedTuple):
    fit: SparseFit
    held_out: Array  # each row's prediction from other groups


def _fit_linear(features: Array, target: Array, selection_penalty: Array, rows: Rows) -> _Linear:
    """Fit by feasible generalised least squares from two starts, whitened and raw.

    A slow error may be a disturbance or dynamics, and each start favours one. The fit with the lower held-out
    innovation variance is kept.
    """

    def innovation_variance(linear: _Linear) -> float:
        error = target - linear.held_out
        return _power(whitening_taps(error, rows.position, _LONGEST_FILTER), error)

    taps = whitening_taps(target, rows.position, _LONGEST_FILTER)
    from_whitened = _alternate(features, target, taps, selection_penalty, rows)
    if not taps[:, 1:].any() or np.mean((target - from_whitened.held_out) ** 2) <= EXPLAINED * np.mean(
        target**2
    ):
        return from_whitened
    from_raw = _alternate(features, target, np.ones((len(target), 1)), selection_penalty, rows)
    return min(from_whitened, from_raw, key=innovation_variance)


def _alternate(features: Array, target: Array, taps: Array, selection_penalty: Array, rows: Rows) -> _Linear:
    """Alternate between fitting the terms and the filter that whitens their errors (Cochrane-Orcutt)."""
    for attempts_left in (2, 1, 0):
        grams = group_grams(whiten(taps, features), whiten(taps, target), rows.split)
        fit = fit_sparse(grams, len(target), selection_penalty, rows.split, may_be_dense=True)
        error = target - features @ fit.overall.astype(np.float32)
        taps, previous = whitening_taps(error, rows.position, _LONGEST_FILTER), taps
        if not attempts_left or _power(taps, error) > 0.97 * _power(previous, error):
            by_member = features @ fit.cross_fitted.T.astype(np.float32)
            return _Linear(fit, by_member[np.arange(len(target)), rows.split.held_out_by])
    raise AssertionError


def _power(taps: Array, series: Array) -> float:
    """Return the mean square of the series after whitening."""
    return float(np.mean(whiten(taps, series) ** 2))


def _fit_networks(
    features: Array, input_scale: Array, residuals: Array, rows: Rows, rng: np.random.Generator, label: str
) -> tuple[NetworkTerm, Networks] | None:
    """Train a network for each member, if networks trained without a fold predict it. Return both kinds."""
    if len(residuals) < _FEWEST_ROWS_FOR_A_NETWORK or not residuals.any():
        return None
    split, size = rows.split, np.sqrt(np.mean(residuals**2, axis=0))
    wanted = residuals / np.where(size > 0, size, 1)
    taps = np.stack([whitening_taps(column, rows.position, 2) for column in wanted.T], axis=-1)
    taps /= np.sqrt([_power(taps[..., column], wanted[:, column]) or np.inf for column in range(len(size))])
    inputs = features[:, : len(input_scale)] * input_scale
    targets = np.column_stack([wanted, taps.reshape(len(taps), -1)])
    steps = int(np.clip(len(residuals) / 4, 1500, 4000))

    def trained(stop_on: Array, unseen: Array, label: str) -> NetworkTerm:
        weights = 1.0 * ~(stop_on | unseen)
        networks = train(
            losses.whitened,
            inputs,
            targets,
            weights,
            rng,
            steps=steps,
            outputs=len(size),
            window=losses.WINDOW,
            unseen=unseen,
            label=label,
        )
        return NetworkTerm(networks, input_scale, size)

    # First, one network for each validation fold shows how much of its output holds on unseen controllers.
    # Only if some does are the members' own networks trained, and scaled by that share.
    folds = np.unique(split.network_fold)
    own = split.held_out_by == np.arange(MEMBERS)[:, None]
    validated = split.network_fold[split.group] == folds[:, None]
    # Stopping early on the rows that judge it would let a network that learnt nothing look useful.
    stopping = [np.flatnonzero(split.network_fold != fold)[:: MEMBERS - 1] for fold in folds]
    validators = trained(
        np.array([np.isin(split.group, groups) for groups in stopping]), validated, f"{label}: testing"
    )
    predicted = np.zeros_like(residuals)
    for member, out in enumerate(validated):
        if not out.all():
            nearness = Support.of(rows.state_action[~out], rng).nearest_neighbour_weight(
                rows.state_action[out]
            )
            predicted[out] = validators.predict(member, features[out]) * nearness[:, None]
    share = np.array([_approved_share(*pair, rows) for pair in zip(residuals.T, predicted.T, strict=True)])
    if not share.any():
        return None
    return replace(trained(own, np.zeros_like(own), label), output_scale=size * share), validators.networks


def _approved_share(target: Array, predicted: Array, rows: Rows) -> float:
    """Return the factor, 0 to 1, that fits held-out predictions best; 0 unless that is clearly a gain."""
    if not predicted.any():
        return 0.0
    taps = whitening_taps(target, rows.position, _LONGEST_FILTER)
    white_target, white_predicted = whiten(taps, target), whiten(taps, predicted)
    share = float(np.clip(white_target @ white_predicted / (white_predicted @ white_predicted), 0, 1))
    loss = rows.split.totals((white_target - share * white_predicted) ** 2)
    return share if clearly_better(loss, rows.split.totals(white_target**2)) else 0.0
