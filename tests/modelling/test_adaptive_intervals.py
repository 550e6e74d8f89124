"""Adaptive intervals stay of the order of the data, and keep their coverage without a slope."""

import json

import numpy as np
import pandas as pd
import pytest

from app import modelling
from app.data.scanning.table import Table
from tests.support.public import public


def predict_bounds(training, request, rows):
    fit = modelling.fit(Table.from_data(training), request)
    records = json.loads(rows.to_json(orient="records", double_precision=15))
    return fit.predict(records, interval="adaptive").values[1:]


@pytest.mark.parametrize(
    "options", [{}, {"method": "auto"}, {"method": "robust"}, {"penalty": {"kind": "lasso"}}]
)
@pytest.mark.parametrize(
    ("name", "target"), [("AER::NMES1988", "hospital"), ("AER::DoctorVisits", "visits")]
)
def test_bounds_of_a_count_are_of_its_order(name, target, options):
    table = public(name)
    lower, upper = predict_bounds(table, {"target": target} | options, table)
    assert np.abs([lower, upper]).max() < 3 * table[target].max()
    assert 0.94 < table[target].between(lower, upper).mean() < 0.985


@pytest.mark.parametrize("offset", [0, 1e9])
@pytest.mark.parametrize(
    "request_body",
    [
        {"formula": "y ~ 1"},
        {"formula": "y ~ 1", "method": "robust"},
        {"formula": "y ~ x", "penalty": {"kind": "lasso", "alpha": 10}},
        {"target": "y", "method": "auto"},
    ],
)
def test_coverage_without_a_slope(request_body, offset):
    coverages = []
    for seed in range(5):
        table = pd.DataFrame(
            np.random.default_rng(seed).normal(size=(2_500, 2)), columns=["x", "y"]
        )
        table["y"] += offset
        lower, upper = predict_bounds(table[:500], request_body, table[500:])
        coverages.append(table.y[500:].between(lower, upper).mean())
    assert np.mean(coverages) == pytest.approx(0.95, abs=0.02)


def test_extrapolated_bounds_include_the_variance_of_the_slope():
    random = np.random.default_rng(0)
    x = random.uniform(0, 10, 200)
    table = pd.DataFrame({"x": x, "y": 2 * x + random.normal(size=200)})
    rows = pd.DataFrame({"x": [x.max(), 100.0]})
    lower, upper = predict_bounds(table, {"formula": "y ~ x"}, rows)
    # The classical interval's width is proportional to this.
    expected = np.sqrt(1 + 1 / 200 + (rows.x - x.mean()) ** 2 / (200 * x.var()))
    widths = upper - lower
    assert widths[1] / widths[0] == pytest.approx(expected[1] / expected[0], rel=0.02)
