"""Fixed effects, coded categories, bounds and left sides, against the long way round."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from scipy.optimize import lsq_linear
from sklearn.linear_model import Lasso

from app import modelling
from app.data.scanning.table import Table
from app.errors import InvalidError
from app.modelling.analysis.effects import effects
from app.modelling.analysis.group_results import list_groups
from app.modelling.analysis.hypotheses import hypothesis_tests
from app.schemas.inference import EffectsRequest, HypothesesRequest
from tests.support.server import column


def fit(table, formula, **options):
    return modelling.fit(Table.from_data(table), {"formula": formula, **options})


def panel(n, seed=0, **counts):
    random = np.random.default_rng(seed)
    table = pd.DataFrame({name: random.integers(0, count, n) for name, count in counts.items()})
    effect = sum(random.normal(size=count)[table[name]] for name, count in counts.items())
    table["x"], table["w"] = effect + random.normal(size=n), random.uniform(0.5, 2, n)
    return table.assign(y=20 + 0.5 * table.x + effect + random.normal(size=n))


@pytest.mark.parametrize("covariance", ["classical", "HC3"])
def test_one_absorbed_effect_is_its_dummies(covariance):
    table, options = panel(300, a=20), {"weights": "w", "covariance": covariance}
    absorbed, spelled = (fit(table, f, **options) for f in ("y ~ x | a", "y ~ x + C(a)"))
    first, second = absorbed.result(), spelled.result()
    for field in ("estimate", "std_error", "p_value"):
        assert_allclose(column(first, field), column(second, field)[1], 1e-9)
    for field in ("r_squared", "adj_r_squared", "sigma", "aic"):
        assert first["summary"][field] == pytest.approx(second["summary"][field])
    assert first["metrics"]["leave_one_out"] == pytest.approx(second["metrics"]["leave_one_out"])
    if covariance == "classical":
        rows = table[:5].to_dict("records")
        found, expected = (
            f.predict(rows, interval="prediction").values for f in (absorbed, spelled)
        )
        assert_allclose(found, expected, 1e-3)


def test_a_chain_of_firms_linked_by_single_movers():
    """Conjugate gradients alone would need a step for each firm."""
    n_firms, random = 1_200, np.random.default_rng(0)
    worker = np.repeat(np.arange(3 * n_firms), 3)
    firm = worker // 3 + ((worker % 3 == 0) & (np.arange(len(worker)) % 3 == 0))
    x = random.normal(size=len(firm)) + firm / 100
    exact = pd.DataFrame({"worker": worker, "firm": firm, "x": x, "still": np.sin(firm) + worker})
    exact["y"] = 2 * x + np.cos(firm) + np.sqrt(worker)
    result = fit(exact, "y ~ x + still | worker + firm").result()
    assert column(result) == [pytest.approx(2, 1e-8), None]
    assert result["coefficients"][1]["aliased_with"] == ["worker", "firm"]


def test_unseen_levels():
    table = panel(400, a=20).assign(b=lambda t: t.a // 10 * 5 + t.index % 5)
    model = fit(table, "y ~ x | a + b")
    with pytest.raises(InvalidError, match="'a' in row 0 has the level '77'"):
        model.predict([{"x": 0, "a": 77, "b": 2}])
    lenient = fit(table, "y ~ x | a", min_level_count=100)
    assert column(lenient.result()) == column(fit(table, "y ~ x | a").result())
    assert lenient.predict([{"x": table.x.mean(), "a": 77}]).values[0] == pytest.approx(
        table.y.mean()
    )


@pytest.mark.slow
def test_a_million_levels():
    table = panel(3_000_000, a=1_100_000)
    within = table[["x", "y"]] - table.groupby("a")[["x", "y"]].transform("mean")
    result = fit(table.assign(a="id" + table.a.astype(str)), "y ~ x | a", cluster="a").result()
    assert table.a.nunique() > 1_000_000
    assert column(result) == [pytest.approx(within.x @ within.y / (within.x @ within.x))]
    with pytest.raises(InvalidError, match=r"y ~ x \| a"):
        fit(table[:10_000], "y ~ x + C(a)")


@pytest.mark.parametrize(
    "right", ["x + C(a) + C(b)", "0 + C(a) * C(c) + x", "C(a) + C(half) + x + C(b)"]
)
@pytest.mark.filterwarnings("ignore::UserWarning")
def test_coded_categories_give_what_dense_ones_do(monkeypatch, right):
    table = panel(3_000, a=30, b=12, c=3).assign(half=lambda t: t.a // 5)
    options = {"weights": "w", "covariance": "HC3"}
    coded = fit(table, f"y ~ {right}", **options)
    monkeypatch.setattr("app.modelling.design_blocks.FEWEST_CODED", 10**6)
    dense = fit(table, f"y ~ {right}", **options)

    def figures(model):
        result, diagnosis = model.diagnosed()
        tests = [test["statistic"] for check in diagnosis["checks"] for test in check["tests"]]
        loo = result["metrics"]["leave_one_out"]["mse"]
        return np.array([*column(result), *column(result, "std_error"), *tests, loo], float)

    assert_allclose(figures(coded), figures(dense), 1e-7, 1e-9)
    # statsmodels builds the design, but its pseudoinverse misjudges the rank of an aliased one.
    design = smf.ols(f"y ~ {right}", table).exog
    sqrt_weights = np.sqrt(table.w.to_numpy())
    solution, *_ = np.linalg.lstsq(design * sqrt_weights[:, None], table.y * sqrt_weights, 1e-10)
    predictions = coded.predict(table[:9].to_dict("records")).values[0]
    assert_allclose(predictions, design[:9] @ solution)


@pytest.mark.parametrize("seed", range(20))
def test_bounds_and_a_positive_lasso(seed):
    random = np.random.default_rng(seed)
    x = random.normal(size=(60, 6)) @ random.normal(size=(6, 6)) + 3
    y, names = x @ random.normal(size=6) + random.normal(size=60), list("abcdef")
    table = pd.DataFrame(x, columns=names).assign(y=y)
    ends = np.sort(random.choice([-9, -0.5, 0, 0.3, 9], (7, 2)), axis=1) + np.array([0, 0.1])
    bounds = dict(zip(["(Intercept)", *names], ends.tolist(), strict=True))
    expected = lsq_linear(np.c_[np.ones(60), x], y, ends.T, "bvls", 1e-13).x
    assert_allclose(
        column(fit(table, "y ~ .", bounds=bounds, diagnose=False).result()), expected, 1e-7, 1e-9
    )
    options = {"penalty": {"kind": "lasso", "alpha": 0.3}, "scaling": "none", "diagnose": False}
    lasso = fit(table, "y ~ .", bounds={name: [0, None] for name in names}, **options)
    expected = Lasso(0.3, positive=True, tol=1e-13, max_iter=10**6).fit(x, y).coef_
    assert_allclose(column(lasso.result())[1:], expected, 1e-6, 1e-8)


def test_a_bound_that_does_not_bind_leaves_the_inference():
    table = panel(100, a=3)
    assert fit(table, "y ~ x", bounds={"x": [0, None]}).result() == fit(table, "y ~ x").result()
    with pytest.raises(InvalidError, match="bounds names 'q'"):
        fit(table, "y ~ x", bounds={"q": [0, None]})


@pytest.mark.parametrize(
    "left",
    [
        "1/y",
        "log(y + 1)",
        "I(5 - 2 * y)",
        "I(y^2)",
        "y^-0.5",
        "log2(y/10)",
        "exp(y/20)",
        "scale(log(y))",
        "sqrt(y) * 3",
    ],
)
def test_answers_come_back_in_the_columns_units(left):
    table = panel(200, a=2)
    model, rows = fit(table, f"{left} ~ x"), [{"x": -1}, {"x": 1}]
    found = model.predict(rows, interval="prediction").values
    assert_allclose(found, fit(table, "y ~ x").predict(rows, interval="prediction").values, 0.03)


def test_left_sides_with_no_way_back_or_a_hidden_one():
    table = panel(200, a=2).assign(p=lambda t: t.y / 50, signed=lambda t: t.y - 20)
    assert fit(table, "log(p / (1 - p)) ~ 1").predict([{}]).values[0, 0] == pytest.approx(
        table.p.mean(), 0.01
    )
    assert fit(table, "I(signed^2) ~ 1").predict([{}]).values[0, 0] == pytest.approx(
        (table.signed**2).mean()
    )


def test_dates_have_the_parts_of_their_own_clocks():
    times = pd.date_range("2024-01-01", periods=400, freq="5h", tz="Asia/Tokyo")
    table = pd.DataFrame(
        {"t": times, "y": times.hour + 100.0 * (times.day_of_week + 1) + (times >= "2024-02-01")}
    )
    found = fit(table, 'y ~ hour(t) + weekday(t) + I(t >= "2024-02-01")').result()["coefficients"]
    estimates = {row["term"]: row["estimate"] for row in found}
    names = ["(Intercept)", "hour(t)[23]", "weekday(t)[7]", 'I(t >= "2024-02-01")[true]']
    assert [estimates[name] for name in names] == pytest.approx([100, 23, 600, 1])


@pytest.mark.parametrize(
    ("request_", "cause"),
    [
        ({"where": 'g == "nrth"'}, "nearest is 'north'"),
        ({"where": "x"}, "must be a condition"),
        ({"where": "x > 99"}, "No row has x > 99"),
        ({"where": "g = 1"}, "write =="),
        ({"where": 'g > "a"'}, "no order"),
        ({"where": "d > 2020"}, "in quotes"),
        ({"where": 'x == "a"'}, "Give a number"),
        ({"where": "month(x) == 1"}, "column of dates"),
        ({"weights": "log(x - 50)"}, "no weight"),
        ({"weights": "1/g"}, "is a category"),
        ({"where": "x > mean(x)"}, "Write the number"),
        ({"focus": ["w"]}, "focus names 'w'"),
        ({"cluster": "g", "where": 'g == "north"'}, "need 2 to"),
        ({"formula": "y ~ x | floor(log(x - 50))"}, "has no finite floor"),
        ({"method": "gradient_descent", "bounds": {"(Intercept)": [0, 1]}}, "cannot hold it"),
        ({"formula": "y ~ x | g", "method": "robust"}, r"\+ C\(g\)"),
    ],
)
def test_refusals_name_the_way_out(request_, cause):
    table = panel(50, a=2).assign(g=["north", "south"] * 25, d=pd.date_range("2020", periods=50))
    with pytest.raises(InvalidError, match=cause):
        fit(table, **{"formula": "y ~ x"} | request_)


def test_average_slopes_follow_the_calculus():
    table = panel(300, a=3).assign(w=lambda t: t.w.round(1))
    model = fit(table, "log(y) ~ log(w) + I(w^2) + I(w >= 1) + x")
    b = column(model.result())
    slopes = b[1] / table.w + 2 * b[2] * table.w
    fitted = model.predict(table.to_dict("records")).values[0]
    for scale, expected in (("model", slopes.mean()), ("target", (slopes * fitted).mean())):
        (found,) = effects(model, EffectsRequest(variable="w", scale=scale))["items"]
        assert found["estimate"] == pytest.approx(expected, 1e-6)
    (at_one,) = effects(model, EffectsRequest(variable="w", at={"w": 1}))["items"]
    asked = HypothesesRequest(hypotheses=["log(w) + 2 * I(w^2)"])
    (tested,) = hypothesis_tests(model, asked)["items"]
    assert at_one["std_error"] == pytest.approx(tested["std_error"], 1e-6)


def test_means_over_a_sample_of_rows_are_exact_where_terms_add(monkeypatch):
    table = panel(3_000, a=3).astype({"a": str}).assign(a=lambda t: "level " + t.a)
    monkeypatch.setattr("app.modelling.analysis.effects.WORK", 1)
    found, theirs = (
        effects(fit(table, "y ~ a + x"), EffectsRequest(variable="a")),
        smf.ols("y ~ a + x", table).fit(),
    )
    expected = [theirs.predict(table.assign(a=row["level"])).mean() for row in found["means"]]
    assert [each["code"] for each in found["warnings"]] == ["sampled"]
    assert_allclose([row["estimate"] for row in found["means"]], expected)


@pytest.mark.parametrize("held_cells", [10, 1_000, 10**6])
def test_groups_keep_their_own_order_however_many_are_held_at_once(monkeypatch, held_cells):
    monkeypatch.setattr("app.modelling.grouping.HELD_CELLS", held_cells)
    table, options = panel(600, a=4), {"order_by": "w", "covariance": "HAC", "max_lags": 2}
    groups = list_groups(fit(table, "y ~ x", group_by=["a"], **options), 10, None)["items"]
    for group, (_, rows) in zip(groups, table.sort_values("w").groupby("a"), strict=True):
        theirs = smf.ols("y ~ x", rows).fit().get_robustcov_results("HAC", maxlags=2)
        assert_allclose(column(group, "std_error"), theirs.bse)


def test_a_column_that_where_pins_is_no_default_feature():
    table = panel(90, a=3).assign(g=["north", "south"] * 45)
    request = {"target": "y", "where": 'a == 1 & g == "north"'}
    assert modelling.fit(Table.from_data(table), request).result()["formula"] == "y ~ x + w"


@pytest.mark.parametrize(
    ("hypotheses", "cause"),
    [
        (["x * w = 0"], "linear"),
        (["q = 0"], "no coefficient 'q'"),
        (["x = w = 0"], "of its own"),
        (["x = 0", "x = 1"], "contradict"),
        (["1 = 1"], "linear"),
    ],
)
def test_bad_hypotheses(hypotheses, cause):
    with pytest.raises(InvalidError, match=cause):
        hypothesis_tests(fit(panel(50, a=2), "y ~ x + w"), HypothesesRequest(hypotheses=hypotheses))


@pytest.mark.parametrize("n", [400, 60_000])
def test_a_robust_fit_ignores_a_third_of_the_rows(n):
    random = np.random.default_rng(n)
    table = pd.DataFrame(random.normal(size=(n, 3)), columns=list("abc"))
    table["y"] = 1 + table @ [1, 2, 3] + random.normal(size=n)
    clean = smf.ols("y ~ a + b + c", table[n // 3 :]).fit()
    table.loc[: n // 3 - 1, ["a", "y"]] += [10, -30]
    model = fit(table, "y ~ .", method="robust")
    assert np.abs((column(model.result()) - clean.params) / clean.bse).max() < 0.5
    assert model.result()["verdict"]["status"] == "warn"
