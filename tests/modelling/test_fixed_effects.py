"""Absorbed fixed effects, against regressions on indicator columns."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose

from app import modelling
from app.data.scanning.table import Table
from app.errors import InvalidError
from app.modelling.prediction.flags import to_warnings
from app.modelling.prediction.intervals import interval_warnings
from app.regression.fixed_effect_rank import compute_indicator_rank
from app.schemas.predict_options import PredictOptions
from tests.support.paths import ROOT
from tests.support.public import public
from tests.support.server import body_of, codes, column


def fit_model(table, formula, **options):
    return modelling.fit(Table.from_data(table), {"formula": formula, **options})


def build_indicators(levels):
    return np.hstack([pd.get_dummies(level_codes).to_numpy(float) for level_codes in levels])


@pytest.mark.parametrize(("offset", "spread"), [(40.75, 0.005), (1.7e9, 100.0), (-1e6, 1.0)])
@pytest.mark.parametrize("seed", range(12))
def test_slope_does_not_depend_on_column_offset(seed, offset, spread):
    random = np.random.default_rng(seed)
    levels = [random.integers(0, 40, 2_000), random.integers(0, 25, 2_000)]
    latitude = offset + spread * random.random(2_000)
    response = (latitude - offset) / spread + levels[0] + random.normal(size=2_000)
    table = pd.DataFrame({"shop": levels[0], "day": levels[1], "lat": latitude, "y": response})
    design = np.column_stack([(latitude - offset) / spread, build_indicators(levels)])
    expected = np.linalg.lstsq(design, response, 1e-10)[0][0] / spread
    result = fit_model(table, "y ~ lat | shop + day", diagnose=False).result()
    assert column(result) == [pytest.approx(expected, rel=1e-7)]


@pytest.mark.parametrize("term", ['I(state == "Ohio")', "I(year > 1990)", "I(0.1 * year)"])
def test_term_determined_by_one_effect_is_aliased(term):
    result = fit_model(public("AER::Guns"), f"violent ~ income + {term} | state + year").result()
    # R 4.5: coef(lm(violent ~ income + state + factor(year), Guns))["income"]
    assert column(result) == [pytest.approx(0.017035, abs=5e-7), None]


@pytest.mark.parametrize(
    ("name", "formula", "options", "expected"),
    [
        # R's lm, and fixest for HC1: degrees of freedom, standard error and p-value.
        ("redundant_effects", "y ~ x | firm + state^year", {}, (2, 0.104, 0.0065)),
        ("double_singletons", "y ~ x | firm + period", {}, (11, 0.172, 0.00014)),
        ("double_singletons", "y ~ x | firm + period", {"covariance": "HC1"}, (11, None, 0.00077)),
    ],
)
def test_redundant_levels_take_no_degrees_of_freedom(name, formula, options, expected):
    table = pd.read_csv(ROOT / f"tests/cases/{name}.csv")
    result = fit_model(table, formula, **options).result()
    df_residual, std_error, p_value = expected
    assert result["df_residual"] == df_residual
    assert column(result, "p_value") == [pytest.approx(p_value, rel=0.04)]
    if std_error:
        assert column(result, "std_error") == [pytest.approx(std_error, abs=5e-4)]


@pytest.mark.parametrize("seed", range(40))
def test_indicator_rank_matches_singular_values(seed, monkeypatch):
    random = np.random.default_rng(seed)
    first, second, third = random.integers(0, random.integers(2, 30, (3, 1)), (3, 60))
    candidates = [first, second, third, first + second, first // 3, first // 3 * 30 + second]
    levels = np.array(candidates)[random.permutation(6)[: random.integers(2, 5)]]
    expected = np.linalg.matrix_rank(build_indicators(levels))
    assert compute_indicator_rank(levels) == expected
    monkeypatch.setattr("app.regression.fixed_effect_rank.MAX_DENSE_LEVELS", 0)
    assert expected <= compute_indicator_rank(levels)


@pytest.fixture(scope="module")
def disconnected_table():
    """Levels 0 to 9 of `a` occur only with 0 to 4 of `b`, and 10 to 19 only with 5 to 9."""
    random = np.random.default_rng(0)
    table = pd.DataFrame({"a": random.integers(0, 20, 400), "x": random.normal(size=400)})
    table["b"] = table.a // 10 * 5 + table.index % 5
    return table.assign(y=table.x + table.a + random.normal(size=400))


def test_disconnected_levels_are_an_invalid_row(disconnected_table):
    model = fit_model(disconnected_table, "y ~ x | a + b")
    rows = [{"x": 0, "a": 1, "b": 2}, {"x": 0, "a": 1, "b": 7}]
    with pytest.raises(InvalidError, match="'a and b' in row 1") as raised:
        model.predict(rows)
    assert raised.value.code == "unconnected_levels"
    answer = model.predict(rows, on_invalid="null")
    assert np.isnan(answer.values[0]).tolist() == [False, True]
    (warning,) = to_warnings(answer.flags)
    assert (warning["code"], warning["rows"]) == ("unconnected_levels", [1])


def test_test_metrics_skip_disconnected_levels(disconnected_table):
    table = disconnected_table.copy()
    table.loc[399, ["a", "b"]] = [1, 7]
    result = fit_model(table, "y ~ x | a + b", test_size=0.1, split="last").result()
    assert result["metrics"]["test"]["n_skipped"] == 1
    assert "unconnected_levels" in codes(result)


@pytest.mark.parametrize("formula", ["y ~ x | g", "y ~ x + g"])
def test_interval_for_missing_level_includes_variance_between_levels(formula):
    random = np.random.default_rng(0)
    table = pd.DataFrame({"g": ["a", "b", "c"] * 100, "x": random.normal(size=300)})
    table["y"] = table.g.map({"a": 2, "b": 52, "c": 102}) + table.x + random.normal(0, 0.1, 300)
    model = fit_model(table, formula, missing="impute")
    rows = [{"x": 0, "g": None}, {"x": 0, "g": "b"}]
    for interval in ("confidence", "prediction", "adaptive"):
        _, lower, upper = model.predict(rows, interval=interval).values
        assert lower[0] < 2 < 102 < upper[0] < 200
        assert_allclose([lower[1], upper[1]], 52, atol=0.3)


@pytest.mark.parametrize(
    "options", [{"cluster": "a"}, {"covariance": "HC1"}, {"covariance": "HAC"}]
)
def test_confidence_interval_is_null_under_robust_covariance(disconnected_table, options):
    model = fit_model(disconnected_table, "y ~ x | a", **options)
    rows = [{"x": 0, "a": 1}]
    assert np.isnan(model.predict(rows, interval="confidence").values[1:]).all()
    assert np.isfinite(model.predict(rows, interval="prediction").values).all()
    (warning,) = interval_warnings(model.predictor.model, PredictOptions(interval="confidence"))
    assert "absorbed level" in warning["message"]


@pytest.mark.parametrize(("firm_count", "tolerance"), [(40, 1e-5), (200, 0.1)])
def test_confidence_interval_of_loosely_connected_effects(api, firm_count, tolerance):
    """Few workers change firms, so an unobserved pair is far less certain than its counts imply."""
    random = np.random.default_rng(0)
    workers = np.repeat(np.arange(4 * firm_count), 3)
    has_moved = random.random(len(workers)) < 0.3
    firms = np.where(has_moved, random.integers(0, firm_count, len(workers)), workers // 4)
    table = pd.DataFrame({"worker": workers, "firm": firms, "x": random.normal(size=len(workers))})
    table["y"] = table.x + random.normal(size=len(table))
    table["w"] = random.uniform(0.5, 2, len(table))
    rows = table[::20].assign(firm=random.permutation(firms[::20]))
    reference = smf.wls("y ~ x + C(worker) + C(firm)", table, weights=table.w).fit(method="qr")
    expected = np.diff(reference.get_prediction(rows).conf_int())[:, 0]

    model = api.fit(table, "y ~ x | worker + firm", weights="w", diagnose=False)
    bundle = api.get(f"/v1/models/{model['id']}/export").content
    imported = body_of(api.post("/v1/models/import", content=bundle), 201)
    for each in (model, imported):
        answer = api.predict(each, rows.to_dict("records"), interval="confidence")
        relative_errors = np.subtract(answer["upper"], answer["lower"]) / expected - 1
        assert np.sqrt(np.mean(relative_errors**2)) < tolerance
