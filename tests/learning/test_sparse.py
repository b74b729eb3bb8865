import numpy as np
import pytest

from offenv.learning.folds import MEMBERS, Split
from offenv.learning.noise_scale import NoiseScale
from offenv.learning.sparse import fit_sparse, group_grams
from offenv.learning.support import Support
from offenv.learning.whitening import autocorrelation, whiten, whitening_taps

ROWS = 2000
RUN = np.arange(ROWS) // 100


def fit(features, target, source=None, seed=0):
    split = Split.of(RUN, np.zeros(ROWS, int) if source is None else source, np.random.default_rng(seed))
    return fit_sparse(group_grams(features, target, split), ROWS, np.zeros(features.shape[1]), split)


@pytest.mark.parametrize("seed", range(5))
def test_finds_the_true_terms_with_their_least_squares_values(seed):
    rng = np.random.default_rng(seed)
    features = rng.normal(size=(ROWS, 30)) + 0.5 * rng.normal(size=(ROWS, 1))
    target = features[:, [3, 17]] @ [1.0, -0.5] + 0.3 * rng.normal(size=ROWS)
    found = fit(features, target, seed=seed)
    used = np.flatnonzero(found.overall)
    assert {3, 17} <= set(used) and len(used) <= 3
    assert found.overall[used] == pytest.approx(np.linalg.lstsq(features[:, used], target)[0], abs=1e-4)
    assert found.members.mean(axis=0) == pytest.approx(found.overall, abs=2e-3)


def test_a_response_spread_over_every_feature_gets_a_dense_fit_and_a_sparse_one_does_not():
    rng = np.random.default_rng(0)
    features, weights = rng.normal(size=(ROWS, 80)), rng.normal(size=80)
    features[RUN > 0, 0] = 0  # must not run wild when its one run is held out
    split = Split.of(RUN, 0 * RUN, rng)

    def found(weights):
        grams = group_grams(features, features @ weights + 0.3 * rng.normal(size=ROWS), split)
        return fit_sparse(grams, ROWS, np.zeros(80), split, may_be_dense=True).overall

    assert found(weights) == pytest.approx(weights, abs=0.1)
    assert np.flatnonzero(found(np.eye(80)[5])).tolist() == [5]


def test_finds_nothing_in_noise():
    rng = np.random.default_rng(0)
    finds = [
        fit(rng.normal(size=(ROWS, 20)), rng.normal(size=ROWS), seed=s).overall.any() for s in range(100)
    ]
    assert sum(finds) <= 1


def test_members_spread_by_the_sampling_error():
    rng = np.random.default_rng(0)
    spreads = [fit(np.ones((ROWS, 1)), 1 + rng.normal(size=ROWS), seed=s).members.var() for s in range(40)]
    assert np.sqrt(np.mean(spreads)) == pytest.approx(ROWS**-0.5, rel=0.25)


def test_a_term_that_holds_for_one_source_only_is_refused():
    features, source = np.random.default_rng(0).normal(size=(ROWS, 1)), RUN % 2
    target = features[:, 0] * np.where(source == 0, 2.0, 0.4)
    assert fit(features, target).overall.any()
    assert not fit(features, target, source).overall.any()


@pytest.mark.parametrize(
    ("runs", "sources"), [(1, 1), (3, 1), (20, 1), (20, 2), (20, 7), (500, 3), (500, 100)]
)
def test_splits_keep_sources_and_runs_whole(runs, sources):
    run = np.arange(ROWS) * runs // ROWS
    split = Split.of(run, run % sources, np.random.default_rng(runs))
    fold = split.controller_fold[split.group]
    assert len(np.unique(fold)) >= 2
    if runs > 1:
        whole = run % sources if sources > 1 else run
        assert all(len(np.unique(fold[whole == each])) == 1 for each in np.unique(whole))
    assert split.member_weights.mean(axis=0) == pytest.approx(1)
    assert len(np.unique(split.member_fold)) == MEMBERS


def test_whitening_recovers_an_autoregression_and_leaves_white_noise_alone():
    rng, position = np.random.default_rng(0), np.arange(ROWS) % 100
    shocks = rng.normal(size=ROWS)
    series = shocks.copy()
    for row in np.flatnonzero(position):
        series[row] += 0.8 * series[row - 1]
    taps = whitening_taps(series, position, 8)
    assert taps[50, :3] == pytest.approx([1, -0.8, 0], abs=0.04)
    assert abs(autocorrelation(whiten(taps, series), position, 1)[1]) < 0.06
    assert np.array_equal(whiten(whitening_taps(shocks, position, 8), shocks), shocks)


def test_spread_follows_noise_that_grows_with_a_feature():
    rng = np.random.default_rng(0)
    features = rng.normal(size=(ROWS, 3))
    errors = np.column_stack([np.exp(0.5 * features[:, 1]), np.ones(ROWS)]) * rng.normal(size=(ROWS, 2))
    spread = NoiseScale.fit(features, errors, Split.of(RUN, 0 * RUN, rng))
    low, high = spread(np.array([[0.0, -1, 0], [0, 1, 0]]))
    assert high / low == pytest.approx([np.e, 1], rel=0.15)


def test_support_is_one_on_the_data_and_nothing_far_away():
    rng = np.random.default_rng(0)
    angle = rng.uniform(0, 2 * np.pi, ROWS)
    ring = np.column_stack([np.cos(angle), np.sin(angle)])
    support = Support.of(ring, rng)
    assert support.mahalanobis_weight(ring).min() == support.nearest_neighbour_weight(ring).min() == 1
    centre, far = np.zeros((1, 2)), np.full((1, 2), 30.0)
    assert support.mahalanobis_weight(centre) == 1 and support.nearest_neighbour_weight(centre) < 0.1
    assert support.mahalanobis_weight(far) < 1e-9
