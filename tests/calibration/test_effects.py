"""Coverage and bias of effects and hypotheses, on simulated data that the model specifies."""

import itertools
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pytest
from scipy import signal

from app.data.scanning.table import Table
from app.errors import InvalidError
from app.modelling import fit
from app.modelling.analysis.effects import effects
from app.modelling.analysis.hypotheses import hypothesis_tests
from app.schemas.inference import EffectsRequest, HypothesesRequest

pytestmark = pytest.mark.slow

ROW_COUNT = 720
REPLICATES = 30
FIRM_COUNT = 12
CLUSTER_COUNT = 40
NOISE = 0.2
ESTIMATORS = {
    "ols": {"formula": "{y} ~ x * arm"},
    "weighted": {"formula": "{y} ~ x * arm", "weights": "w"},
    "descent": {"formula": "{y} ~ x + arm", "method": "gradient_descent"},
    "robust": {"formula": "{y} ~ x * arm", "method": "robust"},
    "fixed_effects": {"formula": "{y} ~ x * arm | firm"},
    "group_by": {"formula": "{y} ~ x * arm", "group_by": ["site"]},
    "log": {"formula": "log({y}) ~ x * arm"},
    "log_fixed_effects": {"formula": "log({y}) ~ x * arm | firm + period", "weights": "w"},
}
COVARIANCES = {
    "classical": {},
    "HC3": {"covariance": "HC3"},
    "HAC": {"covariance": "HAC", "order_by": "time", "max_lags": 8},
    "cluster": {"cluster": "cluster"},
    "nested_cluster": {"cluster": "firm"},
}
# The offset and scale of x, then those of y.
UNITS = [(1.7e12, 1e9, 1e-3, 1e-8), (1e-6, 1e-9, 1e9, 1e3), (0.0, 1.0, 0.0, 1.0)]
COMBINATIONS = [
    (estimator, covariance)
    for estimator, covariance in itertools.product(ESTIMATORS, COVARIANCES)
    if covariance != "nested_cluster" or "fixed_effects" in estimator
]


@dataclass
class Simulation:
    """A fixed design, with one response column for each replicate."""

    estimator: str
    covariance: str
    seed: int

    def __post_init__(self):
        self.random = np.random.default_rng(self.seed)
        self.x_offset, self.x_scale, self.y_offset, self.y_scale = UNITS[self.seed % len(UNITS)]
        self.is_log = self.estimator.startswith("log")
        self.has_fixed_effects = "fixed_effects" in self.estimator
        self.is_weighted = "weights" in ESTIMATORS[self.estimator]
        time = np.arange(ROW_COUNT)
        self.rows = pd.DataFrame(
            {
                "time": time,
                "z": self.random.normal(size=ROW_COUNT),
                "arm": self.random.choice(["a", "b"], ROW_COUNT),
                "firm": time * FIRM_COUNT // ROW_COUNT,
                "period": self.random.integers(0, 5, ROW_COUNT),
                "site": np.where(time < ROW_COUNT // 2, "east", "west"),
                "cluster": self.random.integers(0, CLUSTER_COUNT, ROW_COUNT),
            }
        )
        # The weights depend on z, so an unweighted average would be biased.
        self.rows["w"] = np.exp(self.rows.z / 2) if self.is_weighted else 1.0

    def compute_mean(self, rows):
        """Return the true linear predictor, in standard units."""
        is_treated = np.where(rows.arm == "b", 1.0, 0.0)
        mean = 0.3 * rows.z + 0.4 * is_treated
        if self.estimator != "descent":
            mean += 0.2 * rows.z * is_treated
        if self.has_fixed_effects:
            mean += np.sin(rows.firm)
        if self.estimator == "group_by":
            mean *= np.where(rows.site == "east", 1.0, -1.0)
        return mean

    def convert_to_target(self, values):
        if self.is_log:
            return self.y_scale * np.exp(values)
        return self.y_offset + self.y_scale * values

    def draw_errors(self):
        errors = self.random.normal(size=ROW_COUNT)
        if self.covariance == "HC3":
            errors *= np.where(self.rows.arm == "b", 1.5, 0.6)
        elif self.covariance in ("HAC", "nested_cluster"):
            errors = signal.lfilter([1], [1, -0.3], errors)
        elif self.covariance == "cluster":
            errors += 0.5 * self.random.normal(size=CLUSTER_COUNT)[self.rows.cluster]
        return NOISE * errors / np.sqrt(self.rows.w)

    def build_table(self):
        mean = self.compute_mean(self.rows)
        responses = {
            f"y{index}": self.convert_to_target(mean + self.draw_errors())
            for index in range(REPLICATES)
        }
        inputs = self.x_offset + self.x_scale * self.rows.z
        return Table.from_data(self.rows.assign(x=inputs, **responses))

    def list_questions(self):
        at = {"x": self.x_offset + self.x_scale}
        questions = [
            {"variable": "x"},
            {"variable": "arm"},
            {"variable": "arm", "at": at},
            {"variable": "x", "by": "arm"},
            {"variable": "arm", "by": "site"},
        ]
        if self.estimator == "group_by":  # The pooled model is misspecified.
            return [question | {"by": "site"} for question in questions[:3]]
        if self.is_log:
            return [question | {"scale": "target"} for question in questions]
        if self.has_fixed_effects:
            questions[-1] = {"variable": "arm", "by": "firm"}
        return questions

    def compute_expected(self, question):
        """Return the true values of the result's `items`, followed by those of its `means`."""
        rows = self.rows.assign(z=1.0) if "at" in question else self.rows
        by = question.get("by")
        if by == "arm":
            strata = [rows.assign(arm=arm) for arm in "ab"]
        else:
            strata = [stratum for _, stratum in rows.groupby(by)] if by else [rows]
        items = []
        means = []
        for stratum in strata:
            if question["variable"] == "x":
                above = self.average_target(stratum.assign(z=stratum.z + 1e-3))
                below = self.average_target(stratum.assign(z=stratum.z - 1e-3))
                items.append((above - below) / (2e-3 * self.x_scale))
            else:
                means += [self.average_target(stratum.assign(arm=arm)) for arm in "ab"]
                items.append(means[-1] - means[-2])
        return items + means

    def average_target(self, rows):
        return np.average(self.convert_to_target(self.compute_mean(rows)), weights=rows.w)


def collect_estimates(simulation, questions):
    """Return, for each question, an array of shape (REPLICATES, row_count, 4)."""
    table = simulation.build_table()
    request = ESTIMATORS[simulation.estimator] | COVARIANCES[simulation.covariance]
    fields = ["estimate", "std_error", "conf_low", "conf_high"]
    results = [[] for _ in questions]
    for index in range(REPLICATES):
        formula = request["formula"].format(y=f"y{index}")
        model = fit(table, request | {"formula": formula, "diagnose": False})
        for question, collected in zip(questions, results, strict=True):
            if "hypotheses" in question:
                result = hypothesis_tests(model, HypothesesRequest(**question))
            else:
                result = effects(model, EffectsRequest(**question))
            rows = result["items"] + result.get("means", [])
            collected.append([[row[field] for field in fields] for row in rows])
            if np.isnan(collected[-1]).any():
                assert "unknown_level_variance" in [w["code"] for w in result["warnings"]], question
    return [np.array(collected) for collected in results]


@pytest.mark.parametrize(("estimator", "covariance"), COMBINATIONS)
def test_effects_are_calibrated(estimator, covariance):
    simulation = Simulation(estimator, covariance, COMBINATIONS.index((estimator, covariance)))
    questions = simulation.list_questions()
    expected = [simulation.compute_expected(question) for question in questions]
    if estimator != "group_by":
        questions.append({"hypotheses": ["2 * x"]})
        response_scale = 1.0 if simulation.is_log else simulation.y_scale
        expected.append([0.6 * response_scale / simulation.x_scale])
    results = collect_estimates(simulation, questions)
    coverages = []
    for question, truth, result in zip(questions, expected, results, strict=True):
        estimates, errors, lower, upper = np.moveaxis(result, -1, 0)
        spread = estimates.std(axis=0, ddof=1)
        bias = (estimates - truth).mean(axis=0)
        # Some 600 statistics with a t(29) distribution: 4.5 gives a 6% chance of any false alarm.
        assert (np.abs(bias) < 4.5 * spread / np.sqrt(REPLICATES)).all(), question
        has_bounds = ~np.isnan(errors)
        if simulation.covariance in ("classical", "HC3"):
            assert has_bounds.all(), question
        if np.count_nonzero(has_bounds) >= REPLICATES:
            # The root mean square of 30 z-scores has a standard error of 0.13.
            z_scores = (1.96 * (estimates - truth) / (upper - estimates))[has_bounds]
            assert 0.55 < np.sqrt(np.mean(z_scores**2)) < 1.55, question
            coverages.append(((lower <= truth) & (truth <= upper))[has_bounds].mean())
    # The questions share 30 samples, so their mean coverage has a standard error of about 0.025.
    assert np.mean(coverages) > 0.87


def test_unsupported_combination_is_rejected():
    table = Simulation("fixed_effects", "classical", 0).build_table()
    with pytest.raises(InvalidError, match="robust"):
        fit(table, {"formula": "y0 ~ x | firm", "method": "robust"})
