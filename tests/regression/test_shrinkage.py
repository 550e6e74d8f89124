"""The evidence ridge, against scikit-learn's and against the textbook formulas."""

import numpy as np
from numpy.testing import assert_allclose
from sklearn.linear_model import BayesianRidge

from app.formula.linear_splines import CURVE, compute_spline_coefficients
from app.regression.scan import Block
from app.regression.shrinkage import CrossProducts, Posterior, likeliest, shrunken_fit
from app.regression.summary import summarise_block

RANDOM = np.random.default_rng(0)
X = RANDOM.normal(size=(400, 30))
X -= X.mean(axis=0)
Y = X @ RANDOM.normal(size=30) / 10 + RANDOM.normal(size=400)
Y -= Y.mean()


def test_one_shared_variance_is_a_bayesian_ridge():
    products, shared = CrossProducts(X.T @ X, X.T @ Y, Y @ Y, 400), np.ones(1)
    for _ in range(20):
        shared = likeliest(products, np.ones((30, 1)), shared, np.zeros(1), 1)
    found = Posterior.of(products, np.full(30, shared[0]))
    assert_allclose(found.estimates, BayesianRidge(tol=1e-9).fit(X, Y).coef_, atol=2e-4)


def test_a_shrunken_fit_is_the_posterior_mean():
    root = RANDOM.normal(size=(30, 30)) / 30
    prior = root @ root.T + np.eye(30) / 1e3
    block = Block(np.vstack([X.T + 5, Y + 2]), np.arange(400))
    fit = shrunken_fit(summarise_block(block), [prior])
    gain = prior @ X.T @ np.linalg.inv(X @ prior @ X.T + np.eye(400))
    assert_allclose(fit.line.estimates, np.append(2 - 5 * (gain @ Y).sum(), gain @ Y))
    assert_allclose([fit.trace, fit.rss], [1 + np.trace(X @ gain), np.sum((Y - X @ gain @ Y) ** 2)])


def test_a_curve_interpolates_its_heights_and_then_levels_off():
    values = RANDOM.lognormal(size=200).round(1)
    constants = CURVE.learn(values, 12)
    knots, heights = np.array(constants[0]), RANDOM.normal(size=(13, 1))
    assert (np.diff(knots) > 0).all()
    slopes = compute_spline_coefficients(heights, knots)[:, 0]
    expected = np.interp(values, knots, heights[:, 0])
    assert_allclose(slopes @ CURVE.columns(values, constants), expected - expected.mean())
    assert not np.ptp(slopes @ CURVE.columns(np.array([1e3, 1e9]), constants))
