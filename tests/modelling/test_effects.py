"""Average marginal effects against emmeans, marginaleffects and explicit dummy regressions."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose

from app.data.scanning.table import Table
from app.modelling import fit
from app.modelling.analysis.effects import effects
from app.modelling.analysis.group_results import list_groups
from app.schemas.inference import EffectsRequest
from tests.support.case_files import load_case
from tests.support.server import codes


def estimate_effects(data, formula, question, **options):
    table = load_case(data) if isinstance(data, str) else Table.from_data(data)
    model = fit(table, {"formula": formula, "diagnose": False, **options})
    return effects(model, EffectsRequest(**question))


def get_field(rows, field="estimate"):
    return [row[field] for row in rows]


def assert_estimates(rows, estimates, errors, rtol=1e-6):
    assert_allclose(get_field(rows), estimates, rtol)
    assert_allclose(get_field(rows, "std_error"), errors, rtol)


def make_panel(row_count=240):
    """Return an unbalanced panel whose firms differ in their error variance."""
    random = np.random.default_rng(0)
    firm = random.integers(0, 6, row_count)
    year = (firm + random.integers(0, 3, row_count)) % 6
    data = pd.DataFrame({"firm": firm, "year": year, "g": random.choice(["a", "b"], row_count)})
    data["x"] = random.normal(size=row_count)
    data["w"] = random.uniform(0.5, 2, row_count)
    data["region"] = np.where(data.x + firm > 2, "north", "south")
    noise = random.normal(size=row_count) * (1 + firm) / 10
    data["y"] = firm / 3 + year / 5 + (data.g == "b") + data.x / 2 + noise
    return data


def test_dummy_variable_has_a_contrast_on_the_target_scale():
    question = {"variable": "treated", "scale": "target"}
    result = estimate_effects("binary_target_scale", "log(y) ~ treated", question)
    # avg_comparisons(lm(log(y) ~ treated), comparison = \(hi, lo) mean(exp(hi) - exp(lo)))
    assert_estimates(result["items"], [89.69899441], [5.804710755], 1e-5)


def test_means_average_the_transformed_covariate_over_rows():
    result = estimate_effects("log_covariate_means", "y ~ arm + log(dose)", {"variable": "arm"})
    # avg_predictions(lm(y ~ arm + log(dose)), variables = "arm")
    assert_estimates(result["means"], [2.333333333, 3.366666667], [0.08871511] * 2)


@pytest.mark.parametrize("formula", ["y ~ status/site", "y ~ status + site", "y ~ site + status"])
def test_nested_factor_is_averaged_within_its_parent(formula):
    result = estimate_effects("nested_means", formula, {"variable": "status"})
    # emmeans(lm(y ~ status/site), "status", weights = "proportional"), and its pairs
    assert_estimates(result["means"], [2, 6.75], [0.4677071733] * 2)
    assert_estimates(result["items"], [4.75], [0.6614378278])
    assert codes(result) == ["nested_factors"]


def test_nested_factor_takes_its_parent_level():
    result = estimate_effects("nested_means", "y ~ status/site", {"variable": "site"})
    assert_allclose(get_field(result["means"]), [1.5, 2.5, 5.5, 8])  # The sites' own means


def test_weights_apply_to_the_average():
    result = estimate_effects(
        "weighted_effects", "y ~ arm*device", {"variable": "arm"}, weights="n"
    )
    # emmeans(lm(y ~ arm*device, weights = n), "arm", weights = "proportional"), and its pairs
    assert_estimates(result["means"], [9.63096, 10.45958], [0.007673221835] * 2)
    assert_estimates(result["items"], [0.82862], [0.01085157439])


@pytest.mark.parametrize("term", ["sqrt(spend)", "I(spend^0.25)", "sqrt(16 - spend)"])
def test_infinite_slope_is_explained(term):
    result = estimate_effects("sqrt_at_zero", f"y ~ {term}", {"variable": "spend"})
    assert np.isnan(result["items"][0]["estimate"])
    assert codes(result) == ["infinite_slope"]
    assert f"'spend' is {16 if '16' in term else 0}," in result["warnings"][0]["message"]


def test_finite_slope_at_a_domain_boundary_is_one_sided():
    spend = np.array([0, 1, 4, 9, 16.0])
    data = {"spend": spend, "y": 2 * spend**1.5}
    result = estimate_effects(data, "y ~ I(spend^1.5)", {"variable": "spend"})
    # The one-sided difference of x^1.5 at 0 converges only as the step's square root.
    assert_allclose(get_field(result["items"]), np.mean(3 * np.sqrt(spend)), 1e-4)


@pytest.mark.parametrize("variable", ["arm", "x"])
def test_standard_errors_do_not_depend_on_units(variable):
    random = np.random.default_rng(0)
    time = random.uniform(size=200)
    data = {"arm": ["a", "b"] * 100, "x": random.normal(size=200), "y": random.normal(size=200)}
    formula = f"y ~ t * {variable}"
    rescaled = estimate_effects(data | {"t": time}, formula, {"variable": variable})["items"]
    epoch = estimate_effects(data | {"t": 1.7e12 + 3e10 * time}, formula, {"variable": variable})
    assert_estimates(epoch["items"], get_field(rescaled), get_field(rescaled, "std_error"))


def test_group_without_its_own_model_has_null_effects():
    question = {"variable": "x", "by": "site"}
    result = estimate_effects("pooled_group_effect", "y ~ x", question, group_by=["site"])
    assert [row["by"] for row in result["items"] if np.isnan(row["estimate"])] == ["small"]
    assert codes(result) == ["pooled_group"]


def test_group_with_another_reference_level_says_so():
    model = fit(load_case("group_reference"), {"formula": "y ~ g", "group_by": ["site"]})
    east, west = list_groups(model, 10, None)["items"]
    assert codes(east) == []
    assert codes(west) == ["reference_changed"]
    assert "differences from 'b'" in west["warnings"][0]["message"]


def compute_dummy_means(data, result, by, transform=None):
    """Return each mean and its delta-method error, from the regression with dummy variables."""
    estimates = []
    errors = []
    for _, rows in data.groupby(by):
        for level in "ab":
            design = result.model.exog[rows.index]
            design[:, result.model.exog_names.index("g[T.b]")] = "ab".index(level)
            fitted = design @ result.params.to_numpy()
            factors = transform(fitted) if transform else np.ones(len(rows))
            gradient = np.average(design * factors[:, None], axis=0, weights=rows.w)
            estimates.append(np.average(transform(fitted) if transform else fitted, weights=rows.w))
            errors.append(np.sqrt(gradient @ result.cov_params().to_numpy() @ gradient))
    return estimates, errors


@pytest.mark.parametrize("by", ["firm", "region"])
@pytest.mark.parametrize("scale", ["model", "target"])
@pytest.mark.parametrize("absorbed", [["firm"], ["firm", "year"]], ids="+".join)
def test_means_include_the_variance_of_fixed_effects(by, scale, absorbed):
    data = make_panel()
    dummies = " + ".join(f"C({name})" for name in absorbed)
    reference = smf.wls(f"y ~ g + x + {dummies}", data, weights=data.w).fit()
    result = estimate_effects(
        data.assign(y=np.exp(data.y)),
        f"log(y) ~ g + x | {' + '.join(absorbed)}",
        {"variable": "g", "by": by, "scale": scale},
        weights="w",
    )
    transform = np.exp if scale == "target" else None
    assert_estimates(result["means"], *compute_dummy_means(data, reference, by, transform))


def test_level_variance_is_heteroscedasticity_consistent():
    data = make_panel().assign(w=1.0)
    reference = smf.ols("y ~ g + x + C(firm)", data).fit(cov_type="HC2")
    question = {"variable": "g", "by": "firm"}
    result = estimate_effects(data, "y ~ g + x | firm", question, covariance="HC2")
    # The covariance of a level with the slopes is omitted. It is 0 if the variance is the level's.
    assert_estimates(result["means"], *compute_dummy_means(data, reference, "firm"), rtol=0.05)


@pytest.mark.parametrize("by", [None, "firm"])
def test_means_have_null_bounds_when_levels_absorb_the_clusters(by):
    question = {"variable": "g", "by": by}
    result = estimate_effects(make_panel(), "y ~ g + x | firm", question, cluster="firm")
    assert np.isfinite(get_field(result["means"])).all()
    assert np.isnan(get_field(result["means"], "conf_low")).all()
    assert np.isfinite(get_field(result["items"], "conf_low")).all()
    assert codes(result) == ["unknown_level_variance"]
