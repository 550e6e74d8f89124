"""ANOVA, evaluation and comparison."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from sklearn.linear_model import Ridge
from sklearn.model_selection import LeaveOneOut, cross_val_predict
from sklearn.preprocessing import StandardScaler

from tests.support.public import public
from tests.support.server import codes, column, refusal


@pytest.mark.parametrize("formula", ["y ~ g + a + b", "y ~ g * a + b", "y ~ g * a * b"])
def test_anova_equals_statsmodels(api, sample, formula):
    expected = sm.stats.anova_lm(smf.ols(formula, sample).fit(), typ=2)
    for item in api.read(api.fit(sample, formula), "anova")["items"]:
        found = [item[key] for key in ("sum_sq", "df", "f_statistic", "p_value")]
        assert_allclose(found, expected.loc[item["term"]], rtol=1e-7)


def test_anova_with_aliased_columns_compares_refits(api, sample):
    table = sample.assign(west=(sample.g == "west") * 1)
    items = api.read(api.fit(table, "y ~ west + g + a"), "anova")["items"]
    gain = smf.ols("y ~ west + a", table).fit().ssr - smf.ols("y ~ g + a", table).fit().ssr
    assert [item["df"] for item in items] == [0, 1, 1]
    assert (items[0]["p_value"], items[1]["sum_sq"]) == (None, pytest.approx(gain))


def test_anova_follows_the_covariance(api, sample):
    model = api.fit(sample, "y ~ a + b", covariance="HC3")
    found = [item["p_value"] for item in api.read(model, "anova")["items"]]
    assert_allclose(found, column(model, "p_value")[1:])


def test_robust_anova_with_an_interaction_equals_car(api):
    items = api.read(
        api.fit(public("datasets::mtcars"), "mpg ~ wt * hp", covariance="HC3"), "anova"
    )
    # car::Anova(lm(mpg ~ wt * hp, mtcars), white.adjust = "hc3")
    assert_allclose([item["f_statistic"] for item in items["items"][:2]], [42.30, 16.30], atol=5e-3)


@pytest.mark.parametrize("kind", ["hc0", "hc3"])
def test_robust_anova_equals_statsmodels(api, sample, kind):
    expected = sm.stats.anova_lm(smf.ols("y ~ g * a * b", sample).fit(), typ=2, robust=kind)
    model = api.fit(sample, "y ~ g * a * b", covariance=kind.upper())
    for item in api.read(model, "anova")["items"]:
        assert item["f_statistic"] == pytest.approx(expected.F[item["term"]], rel=1e-7)


def test_observations_of_a_ridge_are_its_own(api, sample):
    table, alpha = sample[:60], 2.0
    model = api.fit(table, "y ~ a + b + c", penalty={"kind": "ridge", "alpha": alpha})
    found = pd.DataFrame(api.read(model, "observations")["items"])
    scaled = StandardScaler().fit_transform(table[["a", "b", "c"]])
    ridge = Ridge(alpha * len(table))
    left_out = table.y - cross_val_predict(ridge, scaled, table.y, cv=LeaveOneOut())
    assert_allclose(found.residual, table.y - ridge.fit(scaled, table.y).predict(scaled))
    assert_allclose(found.residual / (1 - found.leverage), left_out)
    assert (np.sign(found.residual) == np.sign(found.studentized_residual)).all()


@pytest.mark.parametrize(
    "options",
    [
        {"penalty": {"kind": "lasso", "alpha": 2}},
        {"penalty": {"kind": "lasso", "alpha": 100}, "formula": "y ~ 0 + c"},
        {"penalty": {"kind": "elastic_net"}, "formula": "y ~ a + I(2 * a) + g", "weights": "w"},
        {
            "method": "gradient_descent",
            "gradient_descent": {"learning_rate": 0.01, "max_epochs": 9},
        },
    ],
)
@pytest.mark.parametrize("split", ["train", "test"])
def test_a_residual_and_its_studentized_form_agree_in_sign(api, sample, options, split):
    model = api.fit(sample, **{"formula": "y ~ a + b", "test_size": 0.3} | options)
    found = pd.DataFrame(api.read(model, "observations", split=split)["items"])
    assert (np.sign(found.residual) == np.sign(found.studentized_residual)).all()


def test_evaluation_on_new_rows(api, sample):
    old, new = sample[:200], sample[200:].assign(a=sample.a + 10, y=sample.y + 5)
    model, fit = api.fit(old, "log(y) ~ a + b + g"), smf.ols("np.log(y) ~ a + b + g", old).fit()
    bounds = np.exp(fit.get_prediction(new).summary_frame().set_index(new.index))
    found = api.evaluate(model, new)
    assert found["metrics"]["mae"] == pytest.approx((new.y - bounds["mean"]).abs().mean())
    assert found["coverage"] == new.y.between(bounds.obs_ci_lower, bounds.obs_ci_upper).mean()
    assert [item["drifted"] for item in found["drift"]] == [True, False, False]
    assert found["drift"][0]["shift"] == pytest.approx(
        (new.a.mean() - old.a.mean()) / old.a.std(ddof=0)
    )


def test_evaluation_refuses_or_counts_unusable_rows(api, sample):
    model, new = api.fit(sample, "y ~ a + g"), sample.assign(g=sample.g.replace("east", "south"))
    refusal(api.try_evaluate(model, new), code="unseen_level")
    refusal(api.try_evaluate(model, new.drop(columns="a")), code="missing_column")
    found = api.evaluate(model, new, on_invalid="null")
    assert found["n_skipped"] == (sample.g == "east").sum()
    assert [(d["column"], d["drifted"]) for d in found["drift"]] == [("g", True), ("a", False)]


def test_nested_models_are_compared_by_leaving_one_out(api, sample):
    dataset, formulas = api.upload(sample), ["y ~ a", "y ~ poly(a, 2) + b + g"]
    small, large = smf.ols("y ~ a", sample).fit(), smf.ols("y ~ a + I(a**2) + b + g", sample).fit()
    models = [api.fit(dataset, formula) for formula in formulas]
    found = api.compare(*models)
    assert (found["basis"], found["n_common"]) == ("leave_one_out", 300)
    assert found["f_test"]["statistic"] == pytest.approx(large.compare_f_test(small)[0])
    assert found["models"][1]["metrics"]["rss"] == pytest.approx(large.get_influence().ess_press)
    assert found["recommendation"]["model_id"] == models[1]["id"]


def test_models_with_different_splits_meet_on_rows_that_both_held_out(api, sample):
    dataset = api.upload(sample.assign(c=sample.c.mask(sample.index % 5 == 0)))
    models = [
        api.fit(dataset, formula, test_size=0.5) for formula in ("y ~ a + c", "log(y) ~ a + b")
    ]
    pages = [api.read(model, "observations", split="test", limit=300)["items"] for model in models]
    first, second = ({item["row"]: item for item in page} for page in pages)
    shared = first.keys() & second.keys()
    found = api.compare(*models)
    assert (found["basis"], found["n_common"]) == ("held_out", len(shared))
    training = api.read(models[1], "observations", limit=300)["items"]
    smearing = np.mean(np.exp([item["residual"] for item in training]))
    errors = [sample.y[row] - smearing * np.exp(second[row]["fitted"]) for row in shared]
    assert found["models"][1]["metrics"]["mse"] == pytest.approx(np.mean(np.square(errors)))
    assert found["f_test"] is found["models"][0]["aic"] is None


def test_a_penalised_model_meets_new_rows(api, sample):
    dataset = api.upload(sample[:200])
    models = [
        api.fit(dataset, "y ~ a + b", penalty=penalty) for penalty in (None, {"kind": "ridge"})
    ]
    assert api.compare(*models, dataset_id=api.upload(sample[200:]))["n_common"] == 100
    refusal(api.try_compare(models[0], api.fit(dataset, "c ~ a")), code="different_targets")


def test_one_row_that_decides_is_named(api, sample):
    dataset = api.upload(sample.assign(b=sample.b.mask(sample.index == 299, 500)))
    models = [
        api.fit(dataset, f, test_size=0.3, split="last") for f in ("y ~ a + g", "y ~ a + g + b")
    ]
    found = api.compare(*models)
    assert (codes(found), found["warnings"][0]["rows"]) == (["one_row_decides"], [299])
