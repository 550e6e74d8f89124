"""Reference levels in interactions, spline knots and missing values in conditions, against R."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from app.data.scanning.table import Table
from app.errors import InvalidError
from app.modelling import fit
from app.modelling.artifact import from_artifact, to_artifact
from tests.support.case_files import get_case_path, load_case
from tests.support.server import codes, column


def fit_case(name, formula, **options):
    return fit(load_case(name), {"formula": formula, "diagnose": False, **options})


@pytest.mark.parametrize(
    "formula",
    [
        "y ~ treat:C(t, ref=-1) | id + t",
        "y ~ C(t, ref=-1):treat | id + t",
        "y ~ C(treat):C(t, ref=-1) | id + t",
        "y ~ I(treat == 1):relevel(factor(t), ref='-1') | t + id",
        "y ~ C(id) + C(t) + treat:C(t, ref=-1)",
    ],
)
def test_interaction_omits_its_reference_where_the_margin_is_spanned(formula):
    model = fit_case("interaction_reference", formula)
    result = model.result()
    # fixest: feols(y ~ i(t, treat, ref = -1) | id + t, vcov = "iid")
    assert_allclose(column(result)[-4:], [0.2, 3.064, 2.77, 2.878], 1e-9)
    assert_allclose(column(result, "std_error")[-4:], 0.203508667574, 1e-9)
    assert None not in column(result)
    fitted = model.predictor.model
    assert from_artifact(to_artifact(fitted)).encoder.names == fitted.encoder.names


def test_interaction_keeps_every_slope_where_the_margin_is_not_spanned():
    data = pd.read_csv(get_case_path("interaction_reference"))
    data["x"] = np.random.default_rng(0).normal(size=len(data))
    result = fit(Table.from_data(data), {"formula": "y ~ x:C(t, ref=-1) | id + t"}).result()
    assert len(column(result)) == data.t.nunique()


@pytest.mark.parametrize("arguments", ["ref=0", 'ref="0"', "0"])
def test_fixest_interaction_is_translated(arguments):
    with pytest.raises(InvalidError) as raised:
        fit_case("event_study", f"y ~ i(t, treat, {arguments}) | id + t")
    spelling = raised.value.detail.partition("Write ")[2].removesuffix(".")
    assert spelling == 'treat:C(t, ref="0")'
    # fixest: feols(y ~ i(t, treat, ref = 0) | id + t)
    assert_allclose(column(fit_case("event_study", f"y ~ {spelling} | id + t").result()), [3, 4])


# predict(lm(y ~ term), data.frame(x = c(-2, 0.5, 5, 9.5, 13)))
SPLINE_PREDICTIONS = {
    "ns(x, knots=c(3, 6))": [
        -1.2360261066,
        0.1767380094,
        0.4616616665,
        -1.0641001871,
        -1.874573989,
    ],
    "ns(x, 3, Boundary.knots=c(1, 9))": [
        -0.8034750788,
        0.2025781302,
        0.5213362277,
        -1.0449036378,
        -1.794581091,
    ],
    "ns(x, knots=4, Boundary.knots=c(-1, 12))": [
        -0.1272148836,
        0.4030542778,
        0.5136482123,
        -1.2778446483,
        -3.2863610907,
    ],
    "ns(x, Boundary.knots=c(1, 9))": [
        1.4074276197,
        0.9335844222,
        0.0806666667,
        -0.7722510889,
        -1.4356315654,
    ],
}


@pytest.mark.parametrize("term", SPLINE_PREDICTIONS)
def test_spline_knots(api, term):
    model = api.fit(get_case_path("spline_knots").read_text(), f"y ~ {term}")
    refitted = api.fit(model["dataset_id"], model["formula"])
    imported = api.post("/v1/models/import", json=api.read(model, "export")).json()
    for candidate in (model, refitted, imported):
        predictions = api.predict(candidate, {"x": [-2, 0.5, 5, 9.5, 13]})["predictions"]
        assert_allclose(predictions, SPLINE_PREDICTIONS[term], 1e-8)


@pytest.mark.parametrize(
    ("arguments", "reason"),
    [
        ("knots=c(3, 60)", "strictly between"),
        ("knots=c(3, 3)", "distinct"),
        ("knots=median(x)", "must be a number"),
        ("3, Boundary.knots=5", "two numbers"),
        ("3, Boundary.knots=c(100, 200)", "strictly between"),
        ("3, intercept=TRUE", "takes df, knots and Boundary.knots"),
    ],
)
def test_invalid_knots_are_rejected(arguments, reason):
    with pytest.raises(InvalidError, match=reason):
        fit_case("spline_knots", f"y ~ ns(x, {arguments})")


@pytest.mark.parametrize(
    ("where", "row_count"),
    [  # nrow(subset(d, condition)), or len(d.query(condition)) for pandas' spellings
        ('!(status %in% c("void"))', 15),
        ('is.na(status) | status != "void"', 15),
        ('status not in ["void"]', 15),
        ('not status in ["void"]', 15),
        ('status != "void"', 10),
        ('!(status == "void")', 10),
        ("!is.na(status)", 15),
        ("pd.notna(status) and not pd.isna(x)", 15),
    ],
)
def test_where_treats_missing_values_as_r_does(where, row_count):
    result = fit_case("where_missing", "y ~ x", where=where).result()
    assert result["n_obs"] == row_count
    assert "rows_dropped" not in codes(result)


def test_is_na_in_a_term_points_to_imputation():
    with pytest.raises(InvalidError, match="set missing to impute"):
        fit_case("where_missing", "y ~ x + is.na(status)")
