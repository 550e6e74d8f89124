"""Least squares and its inference, against statsmodels and exact arithmetic."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from sklearn import metrics
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import train_test_split

from tests.support.exact import least_squares
from tests.support.server import codes, column, refusal

COVARIANCES = {
    "classical": ({}, {}),
    **{kind: ({"covariance": kind}, {"cov_type": kind}) for kind in ("HC0", "HC1", "HC2", "HC3")},
    "HAC": (
        {"covariance": "HAC", "max_lags": 9},
        {"cov_type": "HAC", "cov_kwds": {"maxlags": 9, "use_correction": False}},
    ),
    "cluster": ({"covariance": "cluster", "cluster": "firm"}, {"cov_type": "cluster"}),
}


def test_the_textbook_line(api):
    model = api.fit(
        {"x": range(1, 11), "y": [2, 1, 3, 6, 9, 11, 13, 15, 17, 20]}, target="y", features=["x"]
    )
    assert model["equation"] == "y = -2.2 + 2.163636 * x"


@pytest.mark.parametrize("weights", [None, "w"])
@pytest.mark.parametrize("kind", COVARIANCES)
def test_inference_equals_statsmodels(api, small_blocks, sample, kind, weights):
    options, theirs = COVARIANCES[kind]
    timed = sample.sort_values("time")
    theirs = theirs | ({"cov_kwds": {"groups": timed.firm}} if kind == "cluster" else {})
    fit = smf.wls("y ~ g + a + b", timed, weights=timed.w if weights else 1).fit(
        use_t=True, **theirs
    )
    for client in (api, small_blocks):
        model = client.fit(
            sample, "y ~ g + a + b", weights=weights, order_by="time", confidence=0.9, **options
        )
        assert_allclose(column(model), fit.params, rtol=1e-10)
        assert_allclose(column(model, "std_error"), fit.bse, rtol=1e-10)
        assert_allclose(column(model, "p_value"), fit.pvalues, rtol=1e-7)
        assert_allclose(column(model, "conf_low"), fit.conf_int(0.1)[0], rtol=1e-9)
        found = [
            model["summary"][key]
            for key in "r_squared adj_r_squared f_statistic f_p_value log_likelihood aic".split()
        ]
        assert_allclose(
            found,
            [fit.rsquared, fit.rsquared_adj, fit.fvalue, fit.f_pvalue, fit.llf, fit.aic + 2],
            rtol=1e-8,
        )


@pytest.mark.parametrize("n_rows", [40, 6_000])
@pytest.mark.parametrize("weighted", [False, True])
def test_ill_conditioned_fits_are_exact(api, n_rows, weighted):
    random = np.random.default_rng(1)
    x, w = random.uniform(100, 103, n_rows), random.uniform(0.1, 10, n_rows)
    table = {
        "a": x,
        "b": x**2,
        "c": x**3,
        "d": x**4,
        "w": w,
        "y": np.sin(x) + random.normal(size=n_rows),
    }
    model = api.fit(table, "y ~ a + b + c + d", weights="w" if weighted else None)
    exact = least_squares(
        [table[name] for name in "abcd"], table["y"], list(w) if weighted else None
    )
    assert_allclose(column(model), exact, rtol=1e-13)


def test_a_large_well_conditioned_fit_is_accurate(api):
    random = np.random.default_rng(2)
    stamp, b = 1.7e12 + random.integers(0, 10**6, 9_000), random.normal(size=9_000)
    y = 1e-5 * (stamp - 1.7e12) + b + random.normal(size=9_000)
    model = api.fit({"stamp": stamp, "b": b, "y": y}, "y ~ stamp + b")
    assert_allclose(column(model), least_squares([stamp, b], y), rtol=1e-13)


@pytest.mark.parametrize("n_rows", [50, 20_000])
def test_a_redundant_sum_of_timestamps_is_aliased(api, n_rows):
    random = np.random.default_rng(3)
    start, length = 1.7e9 + random.uniform(0, 10, n_rows), random.uniform(0, 1, n_rows)
    table = {
        "start": start,
        "length": length,
        "end": start + length,
        "y": random.normal(size=n_rows),
    }
    assert column(api.fit(table, target="y"), "aliased_with") == [None] * 3 + [["start", "length"]]


def test_metrics_equal_scikit_learns_on_its_split(api, sample):
    features, table = ["a", "b", "c"], sample.assign(a=sample.a.mask(sample.index % 9 == 0))
    model = api.fit(
        table, f"log(y) ~ {' + '.join(features)}", test_size=0.33, seed=5, exclude_rows=[1, 2]
    )
    parts = train_test_split(table.dropna(), test_size=0.33, random_state=5)
    train, test = (part.drop([1, 2], errors="ignore") for part in parts)
    fit = LinearRegression().fit(train[features], np.log(train.y))
    assert (model["n_dropped"], model["n_excluded"]) == (34, 2)
    for name, rows in [("train", train), ("test", test)]:
        pair = rows.y, np.exp(fit.predict(rows[features]))
        assert model["metrics"][name] == pytest.approx(
            {
                "n": len(rows),
                "n_skipped": 0,
                "r_squared": metrics.r2_score(*pair),
                "mse": metrics.mean_squared_error(*pair),
                "rmse": metrics.root_mean_squared_error(*pair),
                "mae": metrics.mean_absolute_error(*pair),
                "mape": 100 * metrics.mean_absolute_percentage_error(*pair),
                "rss": metrics.mean_squared_error(*pair) * len(rows),
                "tss": rows.y.var(ddof=0) * len(rows),
            },
            rel=1e-9,
        )
    assert api.read(model, "metrics") == model["metrics"]


def test_leave_one_out_equals_refitting(api, sample):
    rows = sample[:40]
    fits = [smf.wls("y ~ a + b", rows.drop(i), weights=rows.w.drop(i)).fit() for i in rows.index]
    errors = [rows.y[i] - fit.predict(rows.loc[[i]])[i] for i, fit in enumerate(fits)]
    found = api.fit(rows, "y ~ a + b", weights="w")["metrics"]["leave_one_out"]
    assert found["rss"] == pytest.approx(np.sum(np.square(errors)), rel=1e-10)


def test_the_last_rows_are_held_out_in_order(api, sample):
    model = api.fit(sample, "y ~ a", test_size=0.1, split="last", order_by="time")
    held_out = api.read(model, "observations", split="test")["items"]
    assert [item["row"] for item in held_out] == list(sample.index[sample.time >= 270])


def test_dates_enter_as_days_and_booleans_as_levels(api):
    days = np.array([19_000, 19_010, 19_025, 19_100, 19_101])
    flags = [True, False, True, False, True]
    y = [1.0, 3, 2, 8, 6]
    model = api.fit({"day": pd.to_datetime(days, unit="D"), "flag": flags, "y": y}, target="y")
    assert column(model, "term") == ["(Intercept)", "day", "flag[true]"]
    assert_allclose(column(model), least_squares([days.tolist(), flags], y), rtol=1e-12)
    found = api.predict(model, {"day": "2022-01-08", "flag": True})["predictions"]
    assert_allclose(found, [np.dot(column(model), [1, 19_000, 1])])


def test_default_features_leave_out_what_makes_no_sense(api, sample):
    table = sample[["a", "w", "firm", "y"]].assign(
        label=[f"row {i}" for i in sample.index], n=sample.index + 1
    )
    model = api.fit(table.to_csv(), target="y", weights="w", covariance="cluster", cluster="firm")
    assert model["formula"] == "y ~ a + n"
    assert codes(model) == ["column_left_out"] * 4 + ["row_counter"]


def test_the_text_summary(api, sample):
    model, fit = api.fit(sample, "y ~ a + b", diagnose=False), smf.ols("y ~ a + b", sample).fit()
    text = api.get(f"/v1/models/{model['id']}/summary").text
    lines = {line.split()[0]: line.split()[1:] for line in text.splitlines()}
    expected = [fit.params.b, fit.bse.b, fit.tvalues.b, fit.pvalues.b, *fit.conf_int().loc["b"]]
    assert_allclose(np.array(lines["b"], float), expected, rtol=1e-5)
    for value in (
        fit.condition_number,
        sm.stats.durbin_watson(fit.resid),
        sm.stats.omni_normtest(fit.resid)[0],
    ):
        assert f"{value:.6g}" in text


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"formula": "y ~ a", "target": "y"}, "not both"),
        ({}, "give a formula"),
        ({"target": "y", "test_sise": 0.2}, "Did you mean test_size"),
        ({"target": "g"}, "'g' is a category"),
        ({"formula": "y ~ log(g)"}, "'g' is a category"),
        ({"target": "y", "weights": "c"}, "A weight must be"),
        ({"target": "y", "covariance": "cluster"}, "needs a cluster column"),
        ({"target": "y", "cluster": "firm", "covariance": "HC3"}, "needs covariance cluster"),
        ({"target": "y", "max_lags": 3}, "needs covariance HAC"),
        ({"target": "y", "covariance": "HC3", "penalty": {"kind": "ridge"}}, "HC3 cannot apply"),
        ({"target": "y", "penalty": {"kind": "ridge", "l1_ratio": 0.5}}, "elastic_net"),
        ({"target": "y", "gradient_descent": {"max_epochs": 3}}, "needs method"),
        ({"target": "y", "exclude_rows": [300]}, "0 to 299"),
        ({"target": "y", "test_size": 0.9999}, "Lower test_size"),
        ({"formula": 'y ~ C(g, ref="south")'}, "'east', 'north', 'west'"),
        ({"formula": "y ~ poly(firm, 20) + poly(I(0 * a), 1)"}, "distinct values"),
        ({"formula": "y ~ C(a):C(b)"}, "LEASTWISE_MAX_DESIGN_WIDTH"),
    ],
)
def test_refusals_name_their_cause(api, sample, options, cause):
    assert cause in refusal(api.try_fit(sample, **options))
