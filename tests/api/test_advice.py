"""The advice on real data, and on the cases in which the textbook's advice does harm."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from sklearn.model_selection import train_test_split

from benchmarks.tasks import rmse_on
from tests.support.public import public
from tests.support.server import column, refusal


def first_advice(api, model):
    return api.checks(model)[model["verdict"]["primary"]]["remedies"][0]


@pytest.fixture(scope="module")
def schools():
    return (
        public("AER::CASchools")
        .eval("score = (read + math) / 2")
        .eval("size = students / teachers")
    )


def test_house_prices_are_logged_first(api):
    formula = "Sale_Price ~ Gr_Liv_Area + Overall_Cond + Garage_Cars + Total_Bsmt_SF + Neighborhood"
    model = api.fit(public("modeldata::ames"), formula)
    advice = first_advice(api, model)
    assert advice["request"]["formula"].startswith("log(Sale_Price) ~")
    assert advice["gain"] > 0.1
    assert not any(request.get("cluster") == "Lot_Area" for request in api.requests(model))


def test_a_gain_is_that_of_refits(api):
    random = np.random.default_rng(0)
    table = pd.DataFrame({"x": random.uniform(1, 50, 80)})
    table["y"] = 5 * np.log(table.x) - 20 + random.normal(size=80)
    advice = first_advice(api, api.fit(table, "y ~ x"))
    assert advice["request"]["formula"] == "y ~ log(x)"

    def left_out(formula):
        guesses = [smf.ols(formula, table.drop(i)).fit().predict(table)[i] for i in table.index]
        return np.sqrt(np.mean((table.y - guesses) ** 2))

    assert advice["gain"] == pytest.approx(1 - left_out("y ~ np.log(x)") / left_out("y ~ x"))


@pytest.mark.parametrize("formula", ["score ~ size", "score ~ size + english + lunch"])
def test_a_file_sorted_by_its_target_is_no_series(api, schools, formula):
    model = api.fit(schools, formula)
    assert api.checks(model)["independence"]["status"] != "fail"
    assert not any(request.get("covariance") == "HAC" for request in api.requests(model))


@pytest.mark.parametrize(
    ("name", "target"), [("carData::Salaries", "salary"), ("AER::HousePrices", "price")]
)
def test_a_grouped_file_gets_no_hac(api, name, target):
    model = api.fit(public(name), target=target)
    assert not any(request.get("covariance") == "HAC" for request in api.requests(model))


@pytest.mark.parametrize("is_shuffled", [False, True])
def test_a_panel_is_found_in_any_order(api, is_shuffled):
    table = public("wooldridge::wagepan")
    table = table.sample(frac=1, random_state=1) if is_shuffled else table
    model = api.fit(table, "lwage ~ educ + exper + union + married")
    assert first_advice(api, model)["request"]["cluster"] == "nr"
    assert api.checks(model)["independence"]["remedies"][1]["request"]["formula"].endswith("| nr")
    assert api.remedied(model)["verdict"]["trust"]["coefficients"] != "fail"


def test_a_date_column_suggests_its_order(api):
    random = np.random.default_rng(0)
    errors = pd.Series(random.normal(size=400)).ewm(alpha=0.4).mean()
    table = pd.DataFrame({"day": pd.date_range("2020", periods=400), "x": random.normal(size=400)})
    model = api.fit(table.assign(y=table.x + errors).sample(frac=1, random_state=0), "y ~ x")
    request = first_advice(api, model)["request"]
    assert (request["covariance"], request["order_by"]) == ("HAC", "day")


def test_random_walks_are_not_believed(api):
    random, believed, after = np.random.default_rng(0), 0, 0
    for _ in range(30):
        table = pd.DataFrame(random.normal(size=(200, 2)).cumsum(axis=0), columns=["x", "y"])
        model = api.fit(table, "y ~ x", covariance="HAC")
        believed += column(model, "p_value")[1] < 0.05 and model["verdict"]["status"] != "fail"
        allowing = api.fit(model["dataset_id"], "y ~ x", covariance="random_walk", diagnose=False)
        after += column(allowing, "p_value")[1] < 0.05
    assert believed <= 3
    assert after <= 4


@pytest.mark.parametrize(
    ("name", "formula", "rows"),
    [
        ("MASS::Animals", "log(brain) ~ log(body)", {5, 15, 25}),
        ("MASS::phones", "calls ~ year", {14, 15, 16, 17, 18, 19}),
    ],
)
def test_outliers_that_hide_each_other_get_a_robust_fit(api, name, formula, rows):
    model = api.fit(public(name), formula)
    assert first_advice(api, model)["request"]["method"] == "robust"
    assert rows <= set(api.checks(model)["influence"]["rows"])


def test_duncans_minister_and_conductor_are_named(api):
    model = api.fit(public("carData::Duncan"), "prestige ~ income + education")
    check = api.checks(model)["influence"]
    assert (check["status"], sorted(check["rows"])) == ("warn", [5, 15])


def test_rows_at_a_floor_are_no_outliers(api):
    model = api.fit(public("ISLR::Credit").drop(columns="ID"), target="Balance")
    assert model["verdict"]["primary"] == "linearity"


@pytest.mark.parametrize("seed", range(3))
def test_a_calibration_line_gets_weights(api, seed):
    random = np.random.default_rng(seed)
    dose = random.uniform(0.5, 100, 200)
    model = api.fit({"dose": dose, "y": 20 + dose * random.normal(3, 0.3, 200)}, "y ~ dose")
    request = first_advice(api, model)["request"]
    assert (request["formula"], request["weights"][:2]) == ("y ~ dose", "1/")
    assert model["verdict"]["trust"]["predictions"] != "fail"
    assert model["verdict"]["trust"]["intervals"] == "fail"
    assert api.remedied(model)["verdict"]["status"] != "fail"


def test_collinearity_spares_predictions_and_a_focus_is_kept(api):
    x, shock, error = np.random.default_rng(0).normal(size=(3, 500))
    table = {"x": x, "twin": x + 0.02 * shock, "y": x + error}
    trust = api.fit(table, target="y")["verdict"]["trust"]
    assert trust == {"predictions": "pass", "intervals": "pass", "coefficients": "fail"}
    for focus in ("x", "twin"):
        model = api.fit(table, target="y", focus=[focus])
        advice, mended = first_advice(api, model), api.remedied(model)
        assert mended["formula"] == f"y ~ {focus}"
        (move,) = advice["moves"]
        assert (move["term"], move["after"]) == (focus, pytest.approx(column(mended)[1]))


def test_a_focus_is_never_reshaped(api):
    model = api.fit(public("ISLR::Auto"), "mpg ~ horsepower + weight", focus=["weight"])
    formulas = [request["formula"] for request in api.requests(model)]
    assert formulas
    assert all("weight" in formula.split() for formula in formulas)
    refusal(api.try_fit(model["dataset_id"], "mpg ~ weight", focus=["wieght"]))


def test_no_remedy_explodes_on_a_mistyped_input(api):
    table = public("ggplot2::diamonds")
    is_typo = (table.y > 20) | (table.z > 20)
    mended = api.remedied(api.fit(table[~is_typo], target="price"))
    found = api.predict(mended, table[is_typo].to_dict("records"), estimate="mean")["predictions"]
    assert max(found) < 10 * table.price.max()


@pytest.mark.parametrize("seed", [1, 17, 26])
def test_a_few_mistyped_rows_neither_hide_a_remedy_nor_spoil_it(api, seed):
    training, test = train_test_split(public("ggplot2::diamonds"), random_state=seed)
    model = api.fit(training.sort_index(), target="price")
    before, after = (rmse_on(api, each, test, "price") for each in (model, api.remedied(model)))
    assert after < 0.7 * before


def test_no_remedy_holds_one_of_two_inputs_that_cancel(api):
    random = np.random.default_rng(1)
    net, tare = random.lognormal(3, 0.4, 300), random.uniform(0, 2, 300)
    y = np.exp(1 + tare + random.normal(size=300) / 10)
    table = pd.DataFrame({"gross": net + tare, "net": net, "y": y})
    is_heavy = table.gross > table.gross.quantile(0.97)
    model = api.fit(table[~is_heavy], target="y")
    models = [api.fit(model["dataset_id"], **each) for each in api.requests(model, "linearity")]
    errors = [rmse_on(api, each, table[is_heavy], "y") for each in (model, *models)]
    assert max(errors) == errors[0]


def test_the_gain_of_leaving_rows_out_is_that_on_the_whole_table(api):
    x, error = np.random.default_rng(0).normal(size=(2, 100_000))
    table = pd.DataFrame({"x": x, "y": x + error})
    table.loc[7] = 500, -500
    remedies = api.checks(api.fit(table, "y ~ x"))["influence"]["remedies"]
    (gain,) = (r["gain"] for r in remedies if r["request"] and r["request"].get("exclude_rows"))
    others = table.drop(7)
    before, after = (others.y - smf.ols("y ~ x", t).fit().predict(others) for t in (table, others))
    assert gain == pytest.approx(1 - after.std() / before.std(), abs=0.03)


def test_the_mean_of_a_log_model_is_duans(api):
    table, formula = public("AER::CPS1988"), "log(wage) ~ education + experience"
    model, fit = api.fit(table, formula), smf.ols(f"np.{formula}", table).fit()
    rows = table[:50].to_dict("records")
    median, mean = api.predict(model, rows), api.predict(model, rows, estimate="mean")
    assert (median["estimate"], mean["estimate"]) == ("median", "mean")
    assert_allclose(median["predictions"], np.exp(fit.fittedvalues[:50]))
    assert_allclose(
        mean["predictions"], np.exp(fit.fittedvalues[:50]) * np.exp(fit.resid).mean(), 1e-5
    )


def test_a_failure_whose_first_remedy_is_only_words(api):
    x, error = np.random.default_rng(0).normal(size=(2, 200))
    table = {"x": x, "y": x + error + 50 * (np.arange(200) >= 160)}
    model = api.fit(table, "y ~ x", test_size=0.2, split="last")
    assert model["verdict"]["primary"] == "fit_quality"
    assert "method auto" not in model["verdict"]["message"]
