"""R's answers on public datasets, and NIST's certified values."""

import json
from functools import cache

import numpy as np
import pytest
from numpy.testing import assert_allclose

from tests.support.server import column

CASES = """anscombe_simple ames_four_features ames_log_categorical ames_neighborhood ames_collinear
boston_all diabetes_all mtcars_interaction mtcars_quadratic mtcars_no_intercept airquality_missing
prestige_interaction prestige_weighted""".split()
NIST = "Norris Pontius NoInt1 NoInt2 Filip Longley".split() + [f"Wampler{n}" for n in range(1, 6)]
AMES_FOUR = ["Overall Qual", "Overall Cond", "Gr Liv Area", "Total Bsmt SF"]


@pytest.fixture(scope="module")
def upload(api, reference):
    return cache(lambda file, **options: api.upload((reference / file).read_bytes(), **options))


@pytest.fixture(params=CASES)
def case(request, reference):
    cases = {case["name"]: case for case in json.loads((reference / "cases.json").read_text())}
    assert list(cases) == CASES
    return cases[request.param]


@pytest.fixture
def fit(api, upload, case):
    dataset = upload(case["file"], na_values="NA")
    return lambda **options: api.fit(dataset, case["formula"], weights=case["weights"], **options)


def assert_same(found, expected, rtol=1e-9):
    assert_allclose(np.array(found, float), np.array(expected, float), rtol=rtol, atol=1e-300)


def test_inference_equals_r(fit, case):
    model = fit()
    assert (model["n_obs"], model["df_residual"]) == (case["n"], case["df_residual"])
    names = [term.replace("[", "").replace("]", "") for term in column(model, "term")]
    assert names == [term.replace("`", "") for term in case["terms"]]
    for field in ("estimate", "std_error", "p_value", "conf_low", "conf_high"):
        assert_same(column(model, field), case[field])
    for field in "r_squared adj_r_squared f_statistic sigma log_likelihood aic bic".split():
        assert_same(model["summary"][field], case[field])


def test_intervals_equal_r(api, fit, case):
    model, expected = fit(), case["predict"]
    weight = {case["weights"]: 1} if case["weights"] else {}  # R's answers are for that weight.
    rows = [row | weight for row in expected["rows"]]
    for interval, prefix in [("confidence", "conf"), ("prediction", "pred")]:
        found = api.predict(model, rows, interval=interval, scale="model")
        assert_same(found["predictions"], expected["fit"])
        assert_same(found["lower"], expected[f"{prefix}_low"])
        assert_same(found["upper"], expected[f"{prefix}_high"])


@pytest.mark.parametrize("kind", ["HC1", "HC3"])
def test_robust_errors_equal_r(fit, case, kind):
    found, expected = column(fit(covariance=kind), "std_error"), case[f"std_error_{kind.lower()}"]
    if expected is None:  # R gives up on all of them, where only one level's rests on one row.
        assert found.count(None) == 1
    else:
        assert_same(found, expected)


def test_checks_equal_r(api, fit, case):
    model = fit()
    for field, key in [("leverage", "max_leverage"), ("cooks_distance", "max_cooks_distance")]:
        (top,) = api.read(model, "observations", sort=f"-{field}", limit=1)["items"]
        assert top["row"] in case[key].get("tied_rows", [case[key]["row"]])
        assert_same(top[field], case[key]["value"])
    if case["vif"]:
        found = api.checks(model)["multicollinearity"]["terms"]
        assert list(found) == [term.replace("`", "") for term in case["vif"]]
        assert_same(list(found.values()), list(case["vif"].values()))
    if case["weights"] is None:
        tests = api.statistics(model)
        assert_same(tests["durbin_watson"]["statistic"], case["durbin_watson"])
        names = ["breusch_godfrey", "reset", "shapiro_wilk", "jarque_bera"]
        for name in names + ["breusch_pagan"] * ("0 +" not in case["formula"]):
            assert_same(tests[name]["statistic"], case[name]["statistic"], 1e-7)
            # A tiny p-value magnifies the last digits of its statistic.
            assert_same(tests[name]["p_value"], case[name]["p_value"], 1e-5)


@pytest.mark.parametrize("descent", [{}, {"batch_size": 1}, {"batch_size": 32}])
def test_descent_reaches_r(fit, case, descent):
    model = fit(method="gradient_descent", gradient_descent=descent)
    gaps = np.array(column(model), float) - np.array(case["estimate"], float)
    assert model["solver"]["converged"]
    assert np.nanmax(np.abs(gaps / np.array(case["std_error"], float))) < 1e-5


@pytest.mark.parametrize("name", NIST)
def test_nist_digits(api, upload, reference, name):
    certified = json.loads((reference / "nist/certified.json").read_text())[name]
    powers = [f"I(x^{power})" for power in range(1, (certified["degree"] or 0) + 1)]
    formula = f"y ~ {int(certified['intercept'])} + {' + '.join(powers) or '.'}"
    dataset = upload(f"nist/{name}.csv")
    model = api.fit(dataset, formula)
    assert_same(column(model), certified["estimates"], 1e-7 if name == "Filip" else 1e-13)
    assert_same(
        column(model, "std_error"), certified["std_errors"], 1e-6 if name == "Filip" else 1e-11
    )
    descended = api.fit(dataset, formula, method="gradient_descent")
    gaps = np.abs(np.subtract(column(descended), column(model)))
    assert (
        gaps <= 1e-4 * np.array(column(model, "std_error")) + 1e-8 * np.abs(column(model))
    ).all()


def test_splits_equal_scikit_learn(api, upload):
    boston = api.fit(upload("data/boston.csv"), target="MEDV", test_size=0.33, seed=5)
    assert boston["metrics"]["test"]["mse"] == pytest.approx(28.530459, abs=1e-6)
    ames = api.fit(
        upload("data/AmesHousing.txt"), target="SalePrice", features=AMES_FOUR, test_size=0.2
    )
    assert ames["metrics"]["train"]["r_squared"] == pytest.approx(0.759951, abs=1e-6)
    assert ames["metrics"]["test"]["r_squared"] == pytest.approx(0.776453, abs=1e-6)


@pytest.mark.parametrize(
    ("number", "primary", "rows"),
    [(1, None, []), (2, "linearity", None), (3, "influence", [2]), (4, "influence", [7])],
)
def test_anscombe(api, upload, number, primary, rows):
    model = api.fit(upload("data/anscombe.csv"), f"y{number} ~ x{number}")
    assert model["verdict"]["primary"] == primary
    assert rows is None or api.checks(model)["influence"]["rows"] == rows


@pytest.mark.parametrize("features", [AMES_FOUR, ["Gr Liv Area"]])
def test_ames_has_a_fan_and_huge_cheap_houses(api, upload, features):
    checks = api.checks(
        api.fit(upload("data/AmesHousing.txt"), target="SalePrice", features=features)
    )
    assert checks["homoscedasticity"]["status"] == checks["influence"]["status"] == "fail"
    assert {1498, 2180, 2181} <= set(checks["influence"]["rows"])


def test_raw_ames_needs_no_cleaning(api, upload, reference):
    options = {"missing": "impute", "min_level_count": 10, "test_size": 0.2}
    model = api.fit(upload("data/AmesHousing.txt"), "log(SalePrice) ~ . - Order - PID", **options)
    assert model["n_obs"] + model["metrics"]["test"]["n"] == 2930
    assert model["metrics"]["test"]["mape"] < 10
    found = api.predict(model, (reference / "data/AmesHousing.txt").read_bytes())["predictions"]
    assert np.isfinite(np.array(found, float)).sum() == 2930
