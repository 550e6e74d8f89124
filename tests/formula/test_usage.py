"""Drift and extrapolation warnings follow what the formula uses of a column."""

import numpy as np
import pandas as pd
import pytest

from tests.support.case_files import get_case_path
from tests.support.server import body_of, codes

DAYS = pd.date_range("2022-01-01", "2023-06-30")


@pytest.fixture(scope="module")
def dataset(api):
    random = np.random.default_rng(0)
    inputs = {"day": DAYS, "x": np.linspace(0, 20, len(DAYS))}
    return api.upload(inputs | {"y": random.normal(size=len(DAYS))})


def test_later_weeks_are_not_drift(api):
    model = api.fit(get_case_path("drift_weekday").read_text(), "y ~ weekday(day)")
    imported = body_of(api.post("/v1/models/import", json=api.read(model, "export")), 201)
    later = api.upload(get_case_path("drift_weekday_next").read_text())
    for candidate in (model, imported):
        (drift,) = api.evaluate(candidate, later)["drift"]
        assert drift["reasons"] == []
        assert drift["outside_share"] == 0
        assert "extrapolation" not in codes(api.predict(candidate, {"day": "2023-03-01"}))
    mondays = {"day": pd.date_range("2023-03-06", periods=40, freq="7D"), "y": [0.0] * 40}
    assert api.evaluate(model, mondays)["drift"][0]["reasons"] == ["distribution"]


@pytest.mark.parametrize(
    ("terms", "row", "is_extrapolated"),
    [
        ("month(day) + weekday(day)", {"day": "2030-01-01"}, False),
        ("day + weekday(day)", {"day": "2030-01-01"}, True),
        ("year(day)", {"day": "2023-12-01"}, False),
        ("year(day)", {"day": "2024-01-01"}, True),
        ("sin(2 * pi * day / 365)", {"day": "2030-01-01"}, False),
        ("sin(x / 100)", {"x": 50}, True),
        ("I(x > 10)", {"x": 50}, False),
        ("I(x > 10):x", {"x": 50}, True),
        ("pmin(x, 15)", {"x": 50}, False),
        ("pmin(x, 15)", {"x": -5}, True),
        ("log(x + 1)", {"x": 50}, True),
        ("ns(x, 3)", {"x": 50}, True),
    ],
)
def test_extrapolation_and_range_drift_agree(api, dataset, terms, row, is_extrapolated):
    model = api.fit(dataset, f"y ~ {terms}", diagnose=False)
    assert ("extrapolation" in codes(api.predict(model, row))) == is_extrapolated
    (drift,) = api.evaluate(model, api.upload(pd.DataFrame([row] * 50).to_csv(index=False)))[
        "drift"
    ]
    assert ("range" in drift["reasons"]) == is_extrapolated
