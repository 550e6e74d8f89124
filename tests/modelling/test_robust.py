"""Robust fits with penalties, bounds and small levels."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose

from app import modelling
from app.data.scanning.table import Table
from tests.support.paths import ROOT
from tests.support.server import codes, column

TINY_RIDGE = {"penalty": {"kind": "ridge", "alpha": 1e-9}}


def fit_robust(table, formula, **options):
    request = {"formula": formula, "method": "robust", **options}
    return modelling.fit(Table.from_data(table), request).result()


@pytest.mark.parametrize("outlier", [500, 1e9])
@pytest.mark.parametrize(
    "options",
    [{}, {"bounds": {"x": [0, None]}}, TINY_RIDGE, {"penalty": {"kind": "lasso", "alpha": 1e-9}}],
)
def test_exact_majority_ignores_the_outlier(options, outlier):
    table = pd.DataFrame({"x": np.arange(1.0, 11)})
    table["y"] = np.append(2 * table.x[:-1], outlier)
    assert_allclose(column(fit_robust(table, "y ~ x", **options)), [0, 2], atol=1e-5)


@pytest.mark.parametrize("noise", [0, 1e-3, 0.1])
def test_binding_bound_fits_the_inliers(noise):
    random = np.random.default_rng(0)
    table = pd.DataFrame({"x": np.linspace(0, 10, 40)})
    table["y"] = 2 * table.x + random.normal(0, noise, 40)
    is_outlier = table.index % 10 == 3
    table.loc[is_outlier, "y"] += 500
    inliers = table[~is_outlier]
    expected_intercept = (inliers.y - 1.5 * inliers.x).mean()
    result = fit_robust(table, "y ~ x", bounds={"x": [None, 1.5]})
    assert_allclose(column(result), [expected_intercept, 1.5], atol=0.05)


def test_inactive_bound_changes_nothing(sample):
    free = fit_robust(sample, "y ~ a + b")
    bounded = fit_robust(sample, "y ~ a + b", bounds={"a": [0, None]})
    for field in ("estimate", "std_error"):
        assert_allclose(column(bounded, field), column(free, field), rtol=1e-3)


@pytest.mark.parametrize(
    ("formula", "options", "is_null", "level_name"),
    [
        ("y ~ g", {}, [False, True], "g[b]"),
        ("y ~ g", {"covariance": "HAC"}, [False, True], "g[b]"),
        ("y ~ 0 + g", {}, [False, True], "g[b]"),
        ('y ~ C(g, ref="b")', {}, [True, True], "the reference level"),
    ],
)
def test_level_with_one_retained_row_has_no_inference(formula, options, is_null, level_name):
    table = pd.read_csv(ROOT / "tests/cases/robust_single_row_level.csv")
    result = fit_robust(table, formula, **options)
    assert [error is None for error in column(result, "std_error")] == is_null
    (warning,) = [each for each in result["warnings"] if each["code"] == "local_breakdown"]
    assert level_name in warning["message"]


def test_slope_through_two_retained_rows_has_no_inference():
    random = np.random.default_rng(0)
    table = pd.DataFrame({"g": ["a"] * 40 + ["b"] * 3, "x": random.normal(size=43)})
    table["y"] = table.x + random.normal(0, 0.1, 43)
    table.loc[40:, ["x", "y"]] = [[0, 0], [1, 30], [2, 2]]
    result = fit_robust(table, "y ~ g * x")
    assert [error is None for error in column(result, "std_error")] == [False, True, False, True]


def test_bad_leverage_points_leave_inference():
    random = np.random.default_rng(0)
    table = pd.DataFrame({"x": random.normal(size=200), "g": ["a", "b"] * 100})
    table["y"] = table.x + random.normal(size=200)
    expected = smf.ols("y ~ g + x", table[5:]).fit().bse
    table.loc[:4, "x"] += 1e3
    result = fit_robust(table, "y ~ g + x")
    assert_allclose(column(result, "std_error"), expected, rtol=0.25)
    assert "local_breakdown" not in codes(result)
