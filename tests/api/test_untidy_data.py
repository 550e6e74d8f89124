"""Missing values and rare levels."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose

from tests.support.server import codes, column, refusal


@pytest.fixture
def gappy(sample):
    return sample.assign(
        a=sample.a.mask(sample.index % 7 == 0), g=sample.g.mask(sample.index % 11 == 0)
    )


def test_dropped_rows_are_counted_by_column(api, gappy):
    (warning,) = api.fit(gappy, "y ~ a + g")["warnings"]
    assert warning["message"] == "Left out 67 rows with missing values: a (43), g (28)."


def test_missing_can_be_an_error(api, gappy):
    assert "'g' in row 0 is missing" in refusal(api.try_fit(gappy, "y ~ g", missing="error"))


def test_imputation_learns_from_training_rows_and_serves_predictions(api, gappy):
    model = api.fit(gappy, "y ~ g + a + b", missing="impute", test_size=0.2, split="last")
    filled = gappy.assign(
        a=gappy.a.fillna(gappy.a[:240].median()), marked=gappy.a.isna() * 1, g=gappy.g.fillna("zz")
    )
    fit = smf.ols("y ~ g + a + b + marked", filled[:240]).fit()
    assert column(model, "term")[3:] == ["g[(missing)]", "a", "b", "a[missing]"]
    assert_allclose(column(model), fit.params)
    answer = api.predict(model, gappy.to_csv())
    assert_allclose(answer["predictions"], fit.predict(filled))
    assert "imputed" in codes(answer)

    # b was never missing in training, so it has a median but no indicator.
    found = api.predict(model, {"a": 50, "b": None, "g": "east"})["predictions"]
    row = {"a": 50, "b": gappy.b[:240].median(), "g": "east", "marked": 0}
    assert_allclose(found, fit.predict(pd.DataFrame([row])))
    refusal(api.try_predict(model, {"a": "fifty", "b": 1, "g": "east"}), code="unreadable_value")


def test_rare_levels_are_pooled_and_take_unseen_ones(api, sample):
    table = sample.assign(
        g=np.where(sample.index < 9, [f"rare{i % 3}" for i in sample.index], sample.g)
    )
    model = api.fit(table, "y ~ g", min_level_count=4)
    assert column(model, "term")[1:] == ["g[north]", "g[west]", "g[(other)]"]
    answer = api.predict(model, [{"g": "rare1"}, {"g": "never seen"}])
    assert answer["predictions"] == pytest.approx([sample.y[:9].mean()] * 2)
    assert answer["warnings"][0]["rows"] == [1]


def test_a_reference_level(api, sample):
    model = api.fit(sample, 'y ~ C(g, ref="west")')
    means = sample.groupby("g").y.mean()
    assert column(model, "term")[1:] == ["C(g)[east]", "C(g)[north]"]
    assert_allclose(column(model), [means.west, means.east - means.west, means.north - means.west])


def test_values_declared_missing_stay_missing_in_predictions(api):
    model = api.fit(api.upload("x,y\n1,2\n2,3\n-999,9\n4,6\n", na_values="-999"), "y ~ x")
    assert model["n_obs"] == 3
    refusal(api.try_predict(model, {"x": -999}), code="missing_value")
