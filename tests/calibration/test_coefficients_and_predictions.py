"""Coverage and bias of coefficients and predictions, for each estimator under each covariance.

Every sample is well specified for its covariance, and is stored in one of several extreme units.
"""

from dataclasses import dataclass
from functools import cache
from itertools import cycle, islice

import numpy as np
import pandas as pd
import pytest
from scipy import signal, special

from app import modelling
from app.data.scanning.table import Table
from tests.support.server import column

pytestmark = pytest.mark.slow

SAMPLE_COUNT = 120
FIRM_COUNT = 30
PERIOD_COUNT = 24
X_SLOPE = 0.8
TREATMENT_EFFECT = 0.5


@dataclass(frozen=True)
class Units:
    x_offset: float
    x_scale: float
    y_offset: float
    y_scale: float


@dataclass(frozen=True)
class Process:
    """The data-generating process."""

    is_weighted: bool
    fixed_effects: tuple[str, ...]
    autocorrelation: float
    is_random_walk: bool


UNITS = [
    Units(0, 1, 0, 1),
    Units(1.7e12, 1e4, 0, 1e-9),
    Units(40.75, 1e-3, 1e9, 10),
    Units(0, 1e-12, -1e15, 1e9),
]
DEFAULT_OPTIONS = {"formula": "y ~ x + treated", "diagnose": False}
ESTIMATORS = {
    "ols": {},
    "weighted": {"weights": "weight"},
    "gradient_descent": {"method": "gradient_descent"},
    "inactive_bounds": {"bounds": {"treated": [-1e15, None]}},
    "robust": {"method": "robust"},
    "weighted_robust": {"method": "robust", "weights": "weight"},
    "one_fixed_effect": {"formula": "y ~ x + treated | firm"},
    "two_fixed_effects": {"formula": "y ~ x + treated | firm + period", "weights": "weight"},
    "nested_fixed_effects": {"formula": "y ~ x + treated | firm + region^period"},
    "grouped": {"group_by": ["region"]},
}
COVARIANCES = {
    "classical": {},
    **{name: {"covariance": name} for name in ("HC0", "HC1", "HC2", "HC3")},
    "HAC": {"covariance": "HAC", "order_by": "time", "max_lags": 8},
    "panel_HAC": {"covariance": "HAC", "order_by": "period", "panel_id": "firm", "max_lags": 8},
    "random_walk": {"covariance": "random_walk", "order_by": "time"},
    "cluster": {"cluster": "firm"},
    "two_way_cluster": {"cluster": ["firm", "period"]},
}
AUTOCORRELATIONS = {"HAC": 0.4, "panel_HAC": 0.4, "cluster": 0.4, "two_way_cluster": 0.4}


def choose_process(options, covariance):
    """Return the process for which these fit options and this covariance are well specified."""
    return Process(
        is_weighted="weights" in options,
        fixed_effects=tuple(name for name in ("firm", "period") if name in options["formula"]),
        autocorrelation=AUTOCORRELATIONS.get(covariance, 0.0),
        is_random_walk=covariance == "random_walk",
    )


def generate_series(random, autocorrelation):
    """Return a stationary AR(1) series of variance 1, with a value for each firm and period."""
    burn_in = 50
    innovations = random.normal(size=FIRM_COUNT * PERIOD_COUNT + burn_in)
    gain = np.sqrt(1 - autocorrelation**2)
    return signal.lfilter([gain], [1, -autocorrelation], innovations)[burn_in:]


def generate_table(random, process, units):
    """Return an unbalanced panel in random order, with the `mean` and `sigma` of each row's `y`."""
    time = np.arange(FIRM_COUNT * PERIOD_COUNT)
    table = pd.DataFrame({"time": time, "firm": time // PERIOD_COUNT})
    table["period"] = time % PERIOD_COUNT
    table["region"] = np.where(table.firm < FIRM_COUNT // 2, "east", "west")
    table["treated"] = (random.random(len(time)) < 0.4).astype(float)
    table["weight"] = random.uniform(0.3, 3, len(time)) if process.is_weighted else 1.0
    x = generate_series(random, process.autocorrelation)
    mean = X_SLOPE * x + TREATMENT_EFFECT * table.treated
    for effect in process.fixed_effects:
        mean += random.normal(0, 3, table[effect].nunique())[table[effect]]
    errors = generate_series(random, process.autocorrelation)
    if process.is_random_walk:
        errors = errors.cumsum()
    table["x"] = units.x_offset + units.x_scale * x
    table["mean"] = units.y_offset + units.y_scale * mean
    table["sigma"] = units.y_scale / np.sqrt(table.weight)
    table["y"] = table["mean"] + table.sigma * errors
    return table.sample(frac=0.9, random_state=random)


@cache
def generate_samples(process):
    """Return, for each sample, its units, its training table and some new rows."""
    random = np.random.default_rng(0)
    samples = []
    for units in islice(cycle(UNITS), SAMPLE_COUNT):
        table = generate_table(random, process, units)
        samples.append((units, Table.from_data(table[10:]), table[:10].to_dict("records")))
    return samples


def measure_coefficients(model, units):
    """Return each slope's error in standard errors, and whether its interval covers the truth."""
    result = model.result()
    expected = np.array([X_SLOPE / units.x_scale, TREATMENT_EFFECT]) * units.y_scale
    estimates, std_errors, lower, upper = (
        np.array(column(result, field)[-2:], float)
        for field in ("estimate", "std_error", "conf_low", "conf_high")
    )
    return (estimates - expected) / std_errors, (lower <= expected) & (expected <= upper)


def measure_predictions(model, rows, units):
    """Return the mean error of the predictions, and the coverage of both kinds of interval."""
    mean, sigma = np.array([[row["mean"], row["sigma"]] for row in rows]).T
    predictions, *prediction_bounds = model.predict(rows, interval="prediction").values
    lower_tail, upper_tail = special.ndtr((prediction_bounds - mean) / sigma)
    _, lower, upper = model.predict(rows, interval="confidence").values
    return {
        "prediction_error": np.mean(predictions - mean) / units.y_scale,
        "prediction": np.mean(upper_tail - lower_tail),
        "has_confidence": np.mean(np.isfinite(lower)),
        "confidence": np.mean((lower <= mean) & (mean <= upper)),
    }


@pytest.mark.parametrize("covariance", COVARIANCES)
@pytest.mark.parametrize("estimator", ESTIMATORS)
def test_intervals_cover_and_estimates_are_unbiased(estimator, covariance):
    options = DEFAULT_OPTIONS | ESTIMATORS[estimator] | COVARIANCES[covariance]
    process = choose_process(options, covariance)
    coefficients = []
    predictions = []
    for units, table, new_rows in generate_samples(process):
        model = modelling.fit(table, options)
        coefficients.append(measure_coefficients(model, units))
        predictions.append(measure_predictions(model, new_rows, units))
    mean_z_statistics, coverages = np.mean(coefficients, axis=0)
    predictions = pd.DataFrame(predictions)

    # The limits are about three Monte Carlo standard errors from 0.95 and from 0.
    assert np.abs(mean_z_statistics).max() < 0.3
    assert abs(predictions.prediction_error.mean()) < 3.5 * predictions.prediction_error.sem()
    assert coverages.mean() >= 0.9
    if not (process.is_random_walk and process.fixed_effects):
        assert coverages.mean() <= 0.995  # Absorbed levels add steps, which is conservative.
    if process.is_random_walk:
        return  # A random walk has no mean to which a new row returns.
    assert 0.925 <= predictions.prediction.mean() <= 0.975
    if process.fixed_effects and covariance != "classical":
        assert predictions.has_confidence.max() == 0
    else:
        assert 0.89 <= predictions.confidence.mean() <= 0.99


@pytest.mark.parametrize("covariance", COVARIANCES)
@pytest.mark.parametrize("estimator", ESTIMATORS)
def test_checks_run_and_their_remedies_fit(estimator, covariance):
    options = DEFAULT_OPTIONS | ESTIMATORS[estimator] | COVARIANCES[covariance]
    for _, table, _ in generate_samples(choose_process(options, covariance))[: len(UNITS)]:
        _, diagnosis = modelling.fit(table, options | {"diagnose": True}).diagnosed()
        remedies = [remedy for check in diagnosis["checks"] for remedy in check["remedies"]]
        for request in filter(None, (remedy["request"] for remedy in remedies)):
            assert modelling.fit(table, request | {"diagnose": False}).result()["n_obs"] > 0


@pytest.mark.parametrize("kind", ["ridge", "lasso", "elastic_net"])
@pytest.mark.parametrize(
    "estimator", ["ols", "weighted", "gradient_descent", "robust", "one_fixed_effect", "grouped"]
)
def test_cross_validated_penalty_predicts_the_mean(estimator, kind):
    options = DEFAULT_OPTIONS | ESTIMATORS[estimator] | {"penalty": {"kind": kind}}
    errors = []
    for units, table, new_rows in generate_samples(choose_process(options, "classical"))[:24]:
        (predictions,) = modelling.fit(table, options).predict(new_rows).values
        errors.append((predictions - [row["mean"] for row in new_rows]) / units.y_scale)
    assert abs(np.mean(errors)) < 0.06
    # Least squares has an error of √(33/638) with the fixed effect, and less without it.
    assert np.sqrt(np.mean(np.square(errors))) < 0.3


@pytest.mark.parametrize("interval", ["confidence", "prediction"])
@pytest.mark.parametrize(
    ("formula", "options", "changed_cells"),
    [
        ("y ~ x + treated | firm", {"missing": "impute"}, {"firm": None}),
        ("y ~ x + treated | firm", {"missing": "impute"}, {"x": None}),
        ("y ~ x + treated | firm", {"min_level_count": 2}, {"firm": -1}),
        ("y ~ x + treated | firm + period", {"missing": "impute"}, {"firm": None, "period": None}),
        ("y ~ x + treated + C(firm)", {"missing": "impute"}, {"firm": None}),
        ("y ~ x + treated + C(firm)", {"min_level_count": 2}, {"firm": -1}),
        ("y ~ x + treated", {"missing": "impute"}, {"x": None}),
    ],
)
def test_intervals_cover_rows_with_unknown_inputs(formula, options, changed_cells, interval):
    options = DEFAULT_OPTIONS | options | {"formula": formula}
    is_covered = []
    for _, table, new_rows in generate_samples(choose_process(options, "classical"))[:60]:
        rows = [row | changed_cells for row in new_rows]
        _, lower, upper = modelling.fit(table, options).predict(rows, interval=interval).values
        expected = np.array([row["y" if interval == "prediction" else "mean"] for row in rows])
        is_covered.append((lower <= expected) & (expected <= upper))
    assert 0.92 <= np.mean(is_covered) <= 0.99


@pytest.mark.parametrize("scale", [1e-9, 1, 1e12])
@pytest.mark.parametrize("method", ["ols", "gradient_descent", "robust"])
def test_log_target_has_an_unbiased_mean_and_covering_intervals(method, scale):
    random = np.random.default_rng(0)
    options = {"formula": "log(y) ~ x", "method": method, "diagnose": False}
    mean_ratios = []
    coverages = []
    for _ in range(30):
        x = random.normal(size=500)
        table = pd.DataFrame({"x": 1e9 + x, "y": scale * np.exp(x + random.normal(0, 0.7, 500))})
        model = modelling.fit(Table.from_data(table), options)
        mean, *bounds = model.predict([{"x": 1e9}], interval="prediction", estimate="mean").values
        mean_ratios.append(mean / (scale * np.exp(0.7**2 / 2)))
        coverages.append(np.diff(special.ndtr(np.log(np.ravel(bounds) / scale) / 0.7)))
    assert np.mean(mean_ratios) == pytest.approx(1, abs=0.025)
    assert np.mean(coverages) == pytest.approx(0.95, abs=0.01)
