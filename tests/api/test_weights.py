"""A weighted model bounds each new row by that row's own weight."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose

from tests.plots.helpers import drawn
from tests.support.server import body_of, codes, refusal

TOWNS = {
    "x": range(1, 7),
    "y": [2.1, 3.9, 6.2, 7.8, 10.1, 12],
    "pop": [120_000, 90_000, 200_000, 150_000, 110_000, 170_000],
}


def calibration(n, seed):
    """The error is in proportion to the dose."""
    random = np.random.default_rng(seed)
    x = random.uniform(1, 100, n)
    return pd.DataFrame({"x": x, "w": 1e4 / x**2, "y": 3 * x + 0.1 * x * random.normal(size=n)})


@pytest.fixture(scope="module")
def towns(api):
    return api.fit(TOWNS, "y ~ x", weights="pop")


@pytest.mark.parametrize("body", [{"x": 3, "pop": 150_000}, "pop,x\n150000,3\n"])
def test_the_interval_is_that_of_r(api, towns, body):
    found = api.predict(towns, body, interval="prediction")
    # predict(lm(y ~ x, weights = pop), data.frame(x = 3), interval = "p", weights = 150000)
    assert found["lower"] + found["upper"] == pytest.approx([5.5435, 6.5354], abs=5e-5)


def test_only_an_interval_for_a_row_needs_the_weight(api, towns):
    for interval in ("prediction", "adaptive"):
        detail = refusal(api.try_predict(towns, {"x": 3}, interval=interval), code="missing_column")
        assert "'pop'" in detail
    assert api.predict(towns, {"x": 3}, interval="confidence")["lower"] != [None]
    assert api.predict(towns, {"x": 3})["predictions"] == pytest.approx([6.03945], abs=1e-4)


@pytest.mark.parametrize("weight", [None, -1, "heavy"])
def test_a_row_without_a_usable_weight(api, towns, weight):
    rows = [{"x": 3, "pop": 150_000}, {"x": 3, "pop": weight}, {"x": 3, "pop": 0}]
    assert "'pop' in row 1" in refusal(api.try_predict(towns, rows, interval="prediction"))
    found = api.predict(towns, rows, interval="prediction", on_invalid="null")
    assert found["lower"] == [pytest.approx(5.5435, abs=5e-5), None, None]
    assert (None in found["predictions"], codes(found)) == (False, ["no_weight"])


def test_a_weight_that_is_also_an_input(api, sample):
    model = api.fit(sample, "y ~ w + g", weights="w")
    fit = smf.wls("y ~ w + g", sample, weights=sample.w)
    expected = fit.fit().get_prediction(sample[:5], weights=sample.w[:5]).conf_int(obs=True)
    for body in (sample[:5].to_dict("records"), sample[:5].rename(columns=str.upper).to_csv()):
        assert_allclose(api.predict(model, body, interval="prediction")["lower"], expected[:, 0])


@pytest.mark.parametrize("interval", ["prediction", "adaptive"])
def test_coverage_holds_for_light_and_heavy_rows(api, interval):
    model, new = api.fit(calibration(3000, 0), "y ~ x", weights="w"), calibration(20_000, 1)
    for rows in (new[new.x < 15], new[new.x > 85]):
        assert 0.93 < api.evaluate(model, rows, interval=interval)["coverage"] < 0.97


def test_adaptive_intervals_hold_where_weights_are_no_variances(api):
    random = np.random.default_rng(0)
    x, w = random.normal(size=23_000), random.lognormal(0, 1, 23_000)
    table = pd.DataFrame({"x": x, "w": w, "y": x + random.normal(size=23_000)})
    model, new = api.fit(table[:3000], "y ~ x", weights="w"), table[3000:]
    for rows in (new[new.w < 0.4], new[new.w > 2.5]):
        assert 0.93 < api.evaluate(model, rows, interval="adaptive")["coverage"] < 0.97


def test_scoring_and_evaluating_stored_rows(api, towns):
    score, bare = f"/v1/models/{towns['id']}/score", api.upload({"x": [3], "y": [6]})
    scored = body_of(api.post(score, json={"dataset_id": api.upload(TOWNS)}), 201)
    fit = smf.wls("y ~ x", pd.DataFrame(TOWNS), weights=TOWNS["pop"]).fit()
    rows = body_of(api.get(f"/v1/datasets/{scored['id']}/rows"))["rows"]
    assert_allclose([row["upper"] for row in rows], fit.get_prediction().conf_int(obs=True)[:, 1])
    assert "'pop'" in refusal(api.post(score, json={"dataset_id": bare}))
    assert "'pop'" in refusal(api.try_evaluate(towns, bare))
    assert api.post(score, json={"dataset_id": bare, "interval": None}).status_code == 201
    assert api.evaluate(towns, bare, interval=None)["coverage"] is None


def test_the_schemas_example_gets_an_interval(api, towns):
    schema = api.read(towns, "schema")
    assert (list(schema["properties"]), schema["required"]) == (["x", "pop"], ["x"])
    found = api.predict(towns, schema["examples"][0], interval="prediction")
    assert found["upper"][0] - found["lower"][0] < 2
    in_order = {"instances": [list(schema["examples"][0].values())]}
    invoked = body_of(api.post(f"/v1/models/{towns['id']}/invocations", json=in_order))
    assert invoked["predictions"] == found["predictions"]


def test_the_plots_band_follows_the_weights(api):
    spec = api.read(api.fit(calibration(1000, 0), "y ~ x", weights="w"), "plots/fit")
    band = drawn(spec, "prediction")
    band = band[band.x > 10]
    assert_allclose(band.y2 - band.y, 2 * 1.96 * 0.1 * band.x, rtol=0.15)
