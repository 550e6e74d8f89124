"""A verdict endorses no poor model, and its advice does no harm."""

import re

import numpy as np
import pandas as pd
import pytest
from scipy.signal import lfilter

from tests.support.paths import HOUSES
from tests.support.public import public
from tests.support.server import body_of, codes, column

SLOW = {
    "method": "gradient_descent",
    "gradient_descent": {"learning_rate": 0.01, "max_epochs": 100},
}


@pytest.fixture(scope="module")
def houses(api):
    return api.upload(HOUSES.read_bytes())


@pytest.fixture(scope="module")
def fatalities(api):
    return api.upload(public("AER::Fatalities").eval("rate = fatal / pop * 10000"))


def noise(n, seed=0):
    return np.random.default_rng(seed).normal(size=(4, n))


def n_aliased(model):
    return sum(others is not None for others in column(model, "aliased_with"))


@pytest.mark.parametrize("diagnose", [True, False])
@pytest.mark.parametrize(
    "options",
    [
        SLOW,
        *(
            {"penalty": {"kind": k, "alpha": a}}
            for k, a in [("lasso", 1), ("lasso", 0.1), ("ridge", 2)]
        ),
    ],
)
def test_a_poor_line_fails_and_is_mended(api, houses, options, diagnose):
    model = api.fit(houses, "log(price) ~ .", diagnose=diagnose, **options)
    verdict = api.read(model, "assumptions")["verdict"]
    assert (verdict["status"], verdict["primary"]) == ("fail", "fit_quality")
    mended = api.remedied(model, "fit_quality")
    assert api.read(mended, "assumptions")["verdict"]["status"] == "pass"
    assert mended["summary"]["r_squared"] > 0.85


@pytest.mark.parametrize(
    "options", [{}, {"covariance": "HC1"}, {"penalty": {"kind": "ridge", "alpha": 1e-6}}]
)
def test_overfitting_fails_and_is_mended(api, options):
    random = np.random.default_rng(0)
    table = pd.DataFrame(random.normal(size=(2364, 166))).add_prefix("x")
    table["y"] = 0.4 * table.x0 + 0.3 * table.x1 + random.normal(size=2364)
    model = api.fit(table[:364], "y ~ .", **options)
    assert model["verdict"]["primary"] == "fit_quality"
    mended = api.remedied(model)
    assert api.checks(mended)["fit_quality"]["status"] != "fail"
    before, after = (api.evaluate(m, table[364:])["metrics"]["r_squared"] for m in (model, mended))
    assert before < -0.2 < 0 < after


def test_no_effect_is_no_failure(api):
    model = api.fit({"treated": noise(500)[0] > 0, "y": noise(500)[1]}, "y ~ treated")
    assert (model["verdict"]["status"], api.requests(model)) == ("warn", [])
    assert "no better than the mean" in model["verdict"]["message"]


@pytest.mark.parametrize("sizes", [[2], [8], [1, 1, 3]], ids=str)
def test_a_short_panel_is_not_taken_for_an_overfit(api, sizes):
    unit = np.repeat(np.arange(300), np.resize(sizes, 300))
    x, error, level, _ = noise(len(unit))
    model = api.fit({"unit": unit, "x": x, "y": x + error + level[unit]}, "y ~ x | unit")
    assert api.checks(model)["fit_quality"]["status"] == "pass"


def test_too_many_slopes_in_a_panel_are_an_overfit(api):
    table = pd.DataFrame(np.random.default_rng(0).normal(size=(200, 61))).add_prefix("x")
    model = api.fit(table.assign(unit=np.arange(200) // 2), "x0 ~ . | unit")
    assert api.checks(model)["fit_quality"]["status"] == "fail"


def test_errors_that_grow_with_a_logged_series_are_no_breakdown(api):
    t = np.arange(200)
    table = {"t": t, "y": np.exp(0.02 * t + 0.1 * noise(200)[0])}
    model = api.fit(table, "log(y) ~ t", test_size=0.25, split="last")
    assert api.checks(model)["fit_quality"]["status"] == "pass"


def test_a_fit_that_breaks_down_on_its_test_rows(api):
    table = public("datasets::AirPassengers")
    model = api.fit(table, "value ~ poly(time, 12)", test_size=0.1, split="last")
    assert api.checks(model)["fit_quality"]["status"] == "fail"


@pytest.mark.parametrize("n_levels", [3, 12, 60])
@pytest.mark.parametrize("seed", range(3))
def test_slopes_that_differ_by_level(api, n_levels, seed):
    x, z, error, _ = noise(900, seed)
    g = np.random.default_rng(seed).integers(n_levels, size=900)
    y = np.resize([2, -2, 0], n_levels)[g] * x + z + error
    model = api.fit({"x": x, "z": z, "g": [f"g{i}" for i in g], "y": y}, "y ~ x + z + g")
    assert model["verdict"]["primary"] == "linearity"
    mended = api.remedied(model)
    assert mended["formula"] == "y ~ I(x - mean(x)) + z + g + I(x - mean(x)):g"
    assert mended["verdict"]["primary"] is None


def test_two_categories_that_interact(api):
    a, b = np.random.default_rng(1).integers(4, size=(2, 600))
    model = api.fit({"a": a, "b": b, "y": 2 * (a == b) + noise(600)[0]}, "y ~ C(a) + C(b)")
    assert api.remedied(model)["formula"] == "y ~ C(a) + C(b) + C(a):C(b)"


def test_levels_that_only_differ_in_spread_do_not_interact(api):
    def status(seed):
        x, error, *_ = noise(400, seed)
        g = np.random.default_rng(seed).geometric(0.2, 400)
        table = {"x": x, "g": g, "y": x + error * np.where(g > 8, 5, 1)}
        return api.checks(api.fit(table, "y ~ x + C(g)"))["linearity"]["status"]

    assert [status(seed) for seed in range(20)].count("fail") <= 1


@pytest.mark.parametrize("rows", [[123_457], [5, 77_777, 199_000]])
def test_a_few_wrong_rows_among_exact_ones(api, rows):
    x = noise(200_000)[0]
    y = 1 + 2 * x + 1000 * np.isin(np.arange(200_000), rows)
    model = api.fit({"x": x, "y": y}, "y ~ x")
    assert model["verdict"]["primary"] == "influence"
    assert sorted(api.checks(model)["influence"]["rows"]) == rows
    assert column(api.remedied(model)) == pytest.approx([1, 2])


@pytest.mark.parametrize("formula", ["y ~ treat + z", "y ~ z + treat"])
def test_a_confounder_is_not_dropped(api, formula):
    z, shock, error, _ = noise(500)
    model = api.fit({"z": z, "treat": z + 0.25 * shock, "y": 2 * z + error}, formula)
    remedy = api.checks(model)["multicollinearity"]["remedies"][0]
    assert remedy["request"]["formula"] == "y ~ z"
    assert "z will stand for both" in remedy["description"]
    before, after = (
        m["metrics"]["train"] for m in (model, api.remedied(model, "multicollinearity"))
    )
    assert after["rmse"] < 1.01 * before["rmse"]


def test_a_dropped_term_stands_for_no_other(api):
    a, b, shock, error = noise(500)
    table = {"a": a, "b": b, "sum": a + b, "like_a": a + 0.05 * shock}
    model = api.fit(table | {"y": 9 * table["like_a"] + b + error}, target="y")
    words = api.checks(model)["multicollinearity"]["remedies"][0]["description"]
    assert re.match("Drop sum and a, .* Then b and like_a will stand", words)


def test_inflation_with_nothing_to_spare_is_a_warning(api):
    z, shock, error, _ = noise(500)
    table = pd.DataFrame({"z": z, "treat": z + 0.25 * shock}).eval("y = 2 * z + 2 * treat")
    model = api.fit(table.assign(y=table.y + error), "y ~ treat + z")
    check = api.checks(model)["multicollinearity"]
    assert (check["status"], check["effect"]["value"] > 10, check["remedies"]) == ("warn", True, [])
    assert "intervals already show" in check["message"]


@pytest.mark.parametrize("more", ["", " + income + unemp"])
def test_inflation_from_categories_drops_nothing(api, fatalities, more):
    formula = f"rate ~ beertax + state + C(year){more}"
    model = api.fit(fatalities, formula, covariance="cluster", cluster="state")
    assert api.checks(model)["multicollinearity"]["status"] == "warn"
    assert all("beertax" in request["formula"] for request in api.requests(model))


@pytest.mark.parametrize("built", ["I(x^2)", "x:z"])
def test_a_term_that_another_is_built_on_stays(api, built):
    x, shock, error, z = noise(500)
    table = {"twin": x + 0.1 * shock, "x": x, "z": z, "y": 9 * (x + 0.1 * shock) + error}
    assert api.requests(api.fit(table, f"y ~ twin + x + z + {built}"), "multicollinearity") == []
    assert api.requests(api.fit(table, "y ~ twin + x + z"), "multicollinearity")


@pytest.mark.parametrize(("cluster", "status"), [("year", "fail"), ("state", "warn")])
def test_clusters_allow_only_for_what_is_within_them(api, fatalities, cluster, status):
    for diagnose in (True, False):
        options = {"covariance": "cluster", "cluster": cluster, "diagnose": diagnose}
        check = api.checks(api.fit(fatalities, "rate ~ beertax", **options))["independence"]
        assert (check["status"], "allow for that" in check["message"]) == (status, status == "warn")


def test_hac_allows_only_for_what_its_lags_reach(api):
    x, error, *_ = noise(500)
    table = {"x": x, "y": x + lfilter([1], [1, -0.85], error)}
    model = api.fit(table, "y ~ x", covariance="HAC", max_lags=1)
    assert api.checks(model)["independence"]["status"] == "fail"
    assert "allow for that" in api.checks(api.remedied(model))["independence"]["message"]


def test_a_bend_beside_a_power_gets_a_spline(api):
    year = np.tile(np.arange(1990, 2021), 10)
    table = {"year": year, "y": (year - 2005.0) ** 3 / 500 + noise(310)[0]}
    mended = api.remedied(api.fit(table, "y ~ year + I(year^2)"))
    assert "ns(year, " in mended["formula"]
    assert mended["metrics"]["train"]["rmse"] == pytest.approx(1, abs=0.1)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"penalty": {"kind": "lasso", "alpha": 50}},
        {"covariance": "cluster", "cluster": "firm"},
        {"method": "gradient_descent", "gradient_descent": {"learning_rate": 0.1}},
    ],
)
@pytest.mark.parametrize(
    ("name", "formula"),
    [
        ("AER::HousePrices", "price ~ . + log10(lotsize)"),
        ("AER::Journals", "subs ~ price + pages + citations + field"),
        ("carData::Salaries", "salary ~ . + I(yrs.service^2)"),
    ],
)
def test_every_remedy_is_accepted_and_adds_no_aliased_term(api, name, formula, options):
    table = public(name).assign(firm=lambda table: table.index % 30)
    model = api.fit(table, formula, test_size=0.2, **options)
    remedies = [r for check in api.checks(model).values() for r in check["remedies"]]
    assert not (
        "penalty" in options and any("standard errors" in r["description"] for r in remedies)
    )
    assert api.requests(model)
    for request in api.requests(model):
        mended = body_of(api.post("/v1/models", json=request), 201)
        assert n_aliased(mended) <= n_aliased(model), request
        assert any(column(mended)[1:])


def test_a_term_that_one_row_informs_goes_with_it(api):
    x, error, *_ = noise(50)
    model = api.fit({"x": x, "dose": 7.0 * (np.arange(50) == 3), "y": x + error}, "y ~ x + dose")
    dropping, excluding = api.requests(model, "influence")
    assert (dropping["formula"], dropping.get("exclude_rows")) == ("y ~ x", None)
    assert (excluding["formula"], excluding["exclude_rows"]) == ("y ~ x", [3])


def test_a_large_departure_in_few_rows_is_not_called_fine(api):
    model = api.fit(public("datasets::mtcars"), "mpg ~ wt")
    unsure = [
        check
        for check in api.checks(model).values()
        if check["status"] == "pass" and check["effect"]["value"] > check["effect"]["threshold"]
    ]
    assert unsure
    assert all("too few rows to be sure" in check["message"] for check in unsure)
    report = api.get(f"/v1/models/{model['id']}/report").text
    assert report.count(">Too few rows to be sure<") == len(unsure)


def test_like_warnings_are_merged_and_the_gravest_come_first(api):
    random = np.random.default_rng(0)
    table = pd.DataFrame({f"g{i}": [*random.choice([*"ab"], 599), "rare"] for i in range(40)})
    x = pd.Series(noise(600)[0])
    table = table.assign(few=x.mask(x > 2) ** 2, many=x.mask(x.index < 409), y=noise(600)[1])
    model = api.fit(table, "y ~ .", missing="impute", min_level_count=5, covariance="HC3")
    assert codes(model)[:3] == ["leverage_one", "imputed", "imputed"]
    report = api.get(f"/v1/models/{model['id']}/report").text
    shown = re.sub(r"<details>.*?</details>", "", report.split('id="warnings"')[1], flags=re.S)
    items = re.findall(r"<li>(.*)", shown.split("</section>")[0])
    assert len(items) == len(set(codes(model)))
    assert "leverage 1" in items[0]
    assert items[1].startswith("409 missing values")
