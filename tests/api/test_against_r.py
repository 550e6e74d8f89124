"""Formulas, fixed effects, robust fits, bounds and questions, against R's stored answers."""

import json
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from tests.support.public import public
from tests.support.server import body_of, codes, column

LM, FIXEST = (
    json.loads((Path(__file__).parents[1] / "answers" / name).read_text())
    for name in ("lm.json", "fixest.json")
)


def cases(found):
    return pytest.mark.parametrize(
        "case", found, ids=lambda c: " ".join(map(str, c["request"].values()))
    )


@cache
def uploaded(api, name):
    return api.upload(public(name))


def fitted(api, case, **more):
    return api.fit(uploaded(api, case["data"]), **case["request"], **more)


def estimated(model, field):
    return [row[field] for row in model["coefficients"] if row["estimate"] is not None]


@cases(LM["fits"])
@pytest.mark.parametrize("client", ["api", "small_blocks"])
def test_formulas(request, client, case):
    api = request.getfixturevalue(client)
    model = fitted(api, case)
    if "ns(" not in case["request"]["formula"]:  # Its columns only span the same curves.
        assert_allclose(column(model), case["estimate"], 1e-7, 1e-12)
        assert_allclose(column(model, "std_error"), case["std_error"], 1e-7)
    assert model["n_obs"] == case["n_obs"] == len(public(case["data"])) - model["n_excluded"]
    assert_allclose(
        [model["summary"][k] for k in ("sigma", "aic")], [case["sigma"], case["aic"]], 1e-7
    )
    rows = public(case["data"]).iloc[case["rows"]].to_csv(index=False)
    answer = api.predict(model, rows, interval="prediction", scale="model", explain=True)
    assert_allclose([answer[k] for k in ("predictions", "lower", "upper")], case["bounds"], 1e-7)
    assert_allclose([sum(row.values()) for row in answer["contributions"]], case["bounds"][0], 1e-7)


@cases(FIXEST)
def test_fixed_effects_and_two_way_clusters(api, case):
    model = fitted(api, case)
    for field in ("estimate", "std_error"):
        assert_allclose(estimated(model, field), case[field], 1e-7)
    assert_allclose(estimated(model, "p_value"), case["p_value"], 1e-6)
    assert_allclose(model["summary"]["within_r_squared"] or 0, case["within_r_squared"] or 0, 1e-7)
    row = public(case["data"]).iloc[[case["row"]]].to_csv(index=False)
    assert_allclose(api.predict(model, row)["predictions"], case["fitted"], 1e-7)


@cases(LM["robust"])
def test_robust_fits(api, case):
    model = fitted(api, case, method="robust")
    gaps = (np.array(column(model)) - case["estimate"]) / case["std_error"]
    assert np.abs(gaps).max() < 0.01  # Both search at random, and stop at a tolerance.
    assert_allclose(column(model, "std_error"), case["std_error"], 0.01)
    assert (
        0.99 < model["summary"]["sigma"] / case["sigma"] < 1.0001
    )  # A lower one is a better find.
    assert model["summary"]["r_squared"] == pytest.approx(case["r_squared"], abs=1e-3)


@pytest.mark.parametrize(
    ("formula", "options", "expected"),
    [
        # robustbase 0.99.7: summary(lmrob(formula, mtcars, weights = wt))$r.squared
        ("mpg ~ hp + qsec", {"weights": "wt"}, 0.6249536738),
        ("mpg ~ hp + qsec + offset(drat)", {}, 0.6838485311),
    ],
)
def test_robust_r_squared_with_weights_or_an_offset(api, formula, options, expected):
    model = api.fit(public("datasets::mtcars"), formula, method="robust", **options)
    assert model["summary"]["r_squared"] == pytest.approx(expected, abs=1e-4)


@cases(LM["bounded"])
def test_bounds(api, case):
    model = fitted(api, case)
    assert_allclose(column(model), case["estimate"], 1e-7, 1e-12)
    assert set(column(model, "p_value")) == {None}
    assert "a bound binds" in model["warnings"][codes(model).index("no_inference")]["message"]
    if "(Intercept)" not in case["request"]["bounds"]:
        descended = fitted(api, case, method="gradient_descent")
        assert_allclose(column(descended), case["estimate"], 1e-4, 1e-12)


def ask(api, model, question, **body):
    return body_of(api.post(f"/v1/models/{model['id']}/{question}", json=body))


def test_hypotheses_and_covariance(api):
    formula = "I((read + math) / 2) ~ I(students / teachers) + expenditure + english"
    model = api.fit(public("AER::CASchools"), formula, covariance="HC1")
    assert_allclose(api.read(model, "covariance")["matrix"], LM["hypotheses"]["covariance"], 1e-7)
    for name, hypotheses in {
        "zero": ["I(students/teachers) = 0", "expenditure"],
        "mixed": [
            "2 * `I(students/teachers)` = english + 1",
            "1000*expenditure = 2",
            "expenditure/2 = 0.001",
        ],
    }.items():
        joint = ask(api, model, "hypotheses", hypotheses=hypotheses)["joint"]
        assert_allclose([joint["f_statistic"], joint["p_value"]], LM["hypotheses"][name], 1e-7)
        assert joint["df"] == 2
    assert round(LM["hypotheses"]["zero"][0], 3) == 5.434


def test_means_differences_and_slopes(api):
    formula = "log(salary) ~ rank * discipline + sex + rank:yrs.service"
    model = api.fit(public("carData::Salaries"), formula)
    questions = {"rank": {}, "by": {"by": "discipline"}, "at": {"at": {"yrs.service": 10}}}
    for name, question in questions.items():
        found = ask(api, model, "effects", variable="rank", **question)
        expected = LM["effects"][name]
        for part in ("means", "items"):
            for field in ("estimate", "std_error"):
                assert_allclose([row[field] for row in found[part]], expected[part][field], 1e-7)
        assert_allclose([row["p_adjusted"] for row in found["items"]], expected["items"]["p"], 1e-6)
    assert found["items"][0]["contrast"] == "AsstProf - AssocProf"
    slopes = ask(api, model, "effects", variable="yrs.service", by="rank")["items"]
    for field in ("estimate", "std_error"):
        assert_allclose([row[field] for row in slopes], LM["effects"]["slope"][field], 1e-7)


def test_a_forecast_from_dates_alone(api):
    dates = pd.date_range("1949-01", periods=144, freq="MS").strftime("%Y-%m-%d")
    table = pd.DataFrame({"date": dates, "y": public("datasets::AirPassengers").value})
    model = api.fit(
        table.to_csv(index=False), "log(y) ~ date + month(date)", where='date < "1960-01-01"'
    )
    assert_allclose(api.predict(model, {"date": list(dates[132:])})["predictions"], LM["air"], 1e-7)
