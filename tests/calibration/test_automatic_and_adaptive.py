"""Coverage and bias of automatic models and adaptive intervals, on well-specified data."""

import itertools

import numpy as np
import pandas as pd
import pytest

from app.data.scanning.table import Table
from app.modelling import fit

pytestmark = pytest.mark.slow

TRAINING_ROW_COUNT = 500
TEST_ROW_COUNT = 600
REPLICATES = 8
CLUSTER_SIZE = 5
NOISE = 0.3
ESTIMATORS = {
    "ols": {},
    "ridge": {"penalty": {"kind": "ridge", "alpha": 1e-3}},
    "lasso": {"penalty": {"kind": "lasso"}},
    "robust": {"method": "robust"},
    "auto": {"method": "auto"},
}
DESIGNS = {
    "independent": {},
    "no_slope": {},
    "weights": {"weights": "w"},
    "clusters": {"cluster": "unit"},
    "ordered": {"order_by": "time"},
    "log": {},
    "sqrt": {},
}
INVERSES = {"log": np.exp, "sqrt": lambda values: (values + 10) ** 2}
UNITS = [(0, 1), (1e9, 1), (0, 1e-9), (-1e13, 1e7)]
"""Offsets and scales, which the replicates take in turn. They apply to `x` and to `y`."""


def simulate_table(design, seed):
    """Return training and test rows, and the true mean and standard deviation of each."""
    random = np.random.default_rng(seed)
    row_count = TRAINING_ROW_COUNT + TEST_ROW_COUNT
    offset, scale = UNITS[seed % len(UNITS)]
    x, z, errors = random.normal(size=(3, row_count))
    group = random.integers(0, 3, row_count)
    units = np.arange(row_count) // CLUSTER_SIZE
    weights = random.lognormal(size=row_count) if design == "weights" else np.ones(row_count)
    if design == "clusters":
        errors = (errors + random.normal(size=row_count)[units]) / np.sqrt(2)
    deviation = NOISE / np.sqrt(weights)
    mean = np.zeros(row_count) if design == "no_slope" else x / 2 - z / 4 + group / 3
    y = mean + deviation * errors
    if design in INVERSES:
        nodes, node_weights = np.polynomial.hermite_e.hermegauss(20)
        outcomes = INVERSES[design](mean[:, None] + NOISE * nodes)
        y = scale * INVERSES[design](y)
        mean = scale * np.average(outcomes, 1, node_weights)
        deviation = np.sqrt(np.average((scale * outcomes - mean[:, None]) ** 2, 1, node_weights))
    else:
        y = offset + scale * y
        mean = offset + scale * mean
        deviation = scale * deviation
    columns = {"x": offset + scale * x, "z": z, "g": np.array(list("abc"))[group], "y": y}
    roles = {"w": weights * scale, "unit": units, "time": 1.7e9 + 60 * np.arange(row_count)}
    return pd.DataFrame(columns | roles), mean, deviation


def build_request(estimator, design):
    options = ESTIMATORS[estimator] | DESIGNS[design]
    if estimator == "auto":
        return {"target": "y", "features": ["x", "z", "g"], "diagnose": False} | options
    response = f"{design}(y)" if design in INVERSES else "y"
    return {"formula": f"{response} ~ x + z + g"} | options


@pytest.mark.parametrize(("estimator", "design"), list(itertools.product(ESTIMATORS, DESIGNS)))
def test_intervals_cover_and_means_are_unbiased(estimator, design):
    coverages = []
    biases = []
    errors = []
    for seed in range(REPLICATES):
        table, mean, deviation = simulate_table(design, seed)
        model = fit(Table.from_data(table[:TRAINING_ROW_COUNT]), build_request(estimator, design))
        test = table[TRAINING_ROW_COUNT:]
        answer = model.predict(test.to_dict("records"), interval="adaptive", estimate="mean")
        predictions, lower, upper = answer.values
        coverages.append(test.y.between(lower, upper).mean())
        standardized = (predictions - mean[TRAINING_ROW_COUNT:]) / deviation[TRAINING_ROW_COUNT:]
        biases.append(standardized.mean())
        errors.append(np.sqrt(np.mean(standardized**2)))
    # A replicate's coverage has a standard deviation of 0.013, and its bias one of 0.045, or 0.08
    # with clusters. Each tolerance is about four standard errors. OLS has an error of 0.1.
    assert np.mean(coverages) == pytest.approx(0.95, abs=0.02)
    assert min(coverages) > 0.89
    assert np.mean(biases) == pytest.approx(0, abs=0.11 if design == "clusters" else 0.065)
    assert max(errors) < 0.35
