"""Ridge, lasso and elastic net, against scikit-learn."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.linear_model import ElasticNet, LassoCV, Ridge, RidgeCV

from tests.support.server import codes, column

PENALTIES = [{"kind": "ridge"}, {"kind": "lasso"}, {"kind": "elastic_net", "l1_ratio": 0.3}]


def sparse_problem(n_rows, n_features, seed=0):
    random = np.random.default_rng(seed)
    x = random.normal(size=(n_rows, n_features)) + random.normal(size=(n_rows, 1)) + 2
    y = 5 + x[:, :4] @ [3, -2, 1, 0.5] + random.normal(size=n_rows)
    x *= random.uniform(0.5, 5, n_features)
    return x, y, pd.DataFrame(x).add_prefix("x").assign(y=y)


def peer(penalty, n_rows, **options):
    if penalty["kind"] == "ridge":
        return Ridge(penalty["alpha"] * n_rows, **options)
    ratio = penalty.get("l1_ratio", 1)
    return ElasticNet(penalty["alpha"], l1_ratio=ratio, tol=1e-14, max_iter=10**6, **options)


@pytest.mark.parametrize("shape", [(200, 12), (30, 80)], ids=["tall", "wide"])
@pytest.mark.parametrize("method", ["ols", "gradient_descent"])
@pytest.mark.parametrize("scaling", ["standard", "none"])
@pytest.mark.parametrize("penalty", PENALTIES, ids=lambda penalty: penalty["kind"])
def test_coefficients(api, penalty, scaling, method, shape):
    (x, y, table), penalty = sparse_problem(*shape), penalty | {"alpha": 0.1}
    scale = x.std(axis=0) if scaling == "standard" else 1
    fit = peer(penalty, len(y)).fit(x / scale, y)
    model = api.fit(table, target="y", penalty=penalty, scaling=scaling, method=method)
    expected = np.append(fit.intercept_, fit.coef_ / scale)
    assert_allclose(column(model), expected, atol=1e-8 if method == "ols" else 1e-4)
    assert ((np.array(column(model)) == 0) == (expected == 0)).all()
    assert model["summary"]["r_squared"] == pytest.approx(fit.score(x / scale, y), abs=1e-6)
    assert (column(model, "p_value"), codes(model)) == ([None] * len(expected), ["no_inference"])


@pytest.mark.parametrize("penalty", PENALTIES, ids=lambda penalty: penalty["kind"])
def test_weights_and_no_intercept(api, penalty):
    (x, y, table), penalty = sparse_problem(100, 6), penalty | {"alpha": 0.2}
    weights = np.linspace(0.5, 1.5, 100)
    fit = peer(penalty, 100, fit_intercept=False).fit(x, y, sample_weight=weights)
    model = api.fit(
        table.assign(w=weights), "y ~ . - 1", penalty=penalty, weights="w", scaling="none"
    )
    assert_allclose(column(model), fit.coef_, atol=1e-8)


@pytest.mark.parametrize("shape", [(150, 30), (60, 100)], ids=["tall", "wide"])
@pytest.mark.parametrize("kind", ["lasso", "ridge"])
def test_cross_validation_predicts_as_well_as_scikit_learns(api, kind, shape):
    x, y, table = sparse_problem(shape[0] + 3000, shape[1])
    n, x = shape[0], x / x[: shape[0]].std(axis=0)
    model = api.fit(table[:n], target="y", penalty={"kind": kind, "alpha": "cv"})
    search = LassoCV(max_iter=10**5) if kind == "lasso" else RidgeCV(np.geomspace(0.01, 1e4, 50))
    theirs = np.mean((search.fit(x[:n], y[:n]).predict(x[n:]) - y[n:]) ** 2)
    ours = np.mean((api.predict(model, table[n:].to_csv())["predictions"] - y[n:]) ** 2)
    assert ours < 1.1 * theirs
    fixed = api.fit(
        table[:n], target="y", penalty={"kind": kind, "alpha": model["solver"]["alpha"]}
    )
    assert column(fixed) == column(model)


def test_a_lasso_with_a_repeated_feature_still_finds_the_optimum(api):
    table = sparse_problem(100, 5)[2]
    options = {"target": "y", "penalty": {"kind": "lasso", "alpha": 0.05}}
    wider = table.assign(again=table.x0, k=1)
    once = api.fit(table, **options)
    twice = api.fit(wider, features=list(wider.columns.drop("y")), **options)
    assert column(twice)[1] + column(twice)[-2] == pytest.approx(column(once)[1], rel=1e-8)
    assert column(twice)[-1] == 0
