"""Inputs that other regression tools get wrong. Figures are exact arithmetic, or R's."""

import string

import numpy as np
import pytest
from pytest import approx  # noqa: PT013

from tests.support.server import codes, column, refusal

X, Y, Z = np.arange(1.0, 7), np.array([2.0, 4, 5, 4, 5, 7]), np.array([0.0, 1, 1, 0, 0, 1])
BASE = {"x": X, "y": Y, "z": Z}
GROUPS = ["a", "b", "a", "b", "c", "c"]


def near(value):
    return approx(value, rel=3e-6)


def test_the_plain_case(api):
    model = api.fit(BASE, "y ~ x")
    slope = model["coefficients"][1]
    assert column(model) == near([1.8, 0.7714286])
    assert (slope["std_error"], slope["p_value"]) == near((0.2099563, 0.0213116))
    assert (model["summary"]["r_squared"], model["summary"]["aic"]) == near((0.7714286, 19.0374))


def test_features_of_very_different_sizes(api):
    model = api.fit(BASE | {"x": 1e6 * X}, "y ~ x + z")
    assert (column(model)[2], model["summary"]["r_squared"]) == near((1.4230769, 0.9943020))


def test_a_timestamp(api):
    model = api.fit(BASE | {"x": 1.7e12 + 1000 * X}, "y ~ x")
    assert (column(model)[1], model["summary"]["r_squared"]) == near((7.714286e-4, 0.7714286))


def test_the_dummy_trap(api):
    _, kept, aliased = api.fit(BASE | {"other": 1 - Z}, "y ~ z + other")["coefficients"]
    assert (kept["estimate"], kept["p_value"]) == approx((1.6666667, 0.2524), rel=2e-4)
    assert (aliased["estimate"], aliased["aliased_with"]) == (None, ["(Intercept)", "z"])


def test_a_feature_twice(api):
    model = api.fit(BASE | {"again": X}, "y ~ x + again")
    assert column(model)[1:] == [near(0.7714286), None]
    assert column(model, "aliased_with") == [None, None, ["x"]]


def test_no_intercept_has_two_r_squareds(api):
    model = api.fit(BASE, "y ~ 0 + x")
    assert model["summary"]["r_squared"] == approx(0.9495, abs=1e-4)
    assert model["metrics"]["train"]["r_squared"] == approx(0.4945, abs=1e-4)


def test_vif_ignores_a_shift(api):
    model = api.fit({"x": X + 100, "z": Z + 100, "y": Y}, "y ~ x + z")
    assert api.checks(model)["multicollinearity"]["terms"] == near({"x": 1.0096154, "z": 1.0096154})


def test_a_tiny_feature(api):
    assert column(api.fit(BASE | {"x": 1e-8 * X}, "y ~ x"), "p_value")[1] == near(0.0213116)


def test_a_missing_target(api):
    model = api.fit(BASE | {"y": [2, 4, None, 4, 5, 7]}, "y ~ x")
    assert column(model) == near([1.5116279, 0.8023256])
    assert (model["n_dropped"], model["warnings"][0]["rows"]) == (1, [2])


def test_predicting_with_a_missing_value(api):
    model, rows = api.fit(BASE, "y ~ x"), {"columns": {"x": [1, None, 3]}}
    response = api.try_predict(model, rows)
    assert "row 1" in refusal(response)
    assert response.json()["errors"] == [{"row": 1, "column": "x", "code": "missing_value"}]
    found = api.predict(model, rows, on_invalid="null")["predictions"]
    assert found == [near(2.5714286), None, near(4.1142857)]


def test_predicting_an_unseen_level(api):
    detail = refusal(api.try_predict(api.fit(BASE | {"g": GROUPS}, "y ~ g"), {"g": "mars"}))
    assert "'g'" in detail
    assert "'mars'" in detail


def test_columns_match_by_name(api):
    found = api.predict(api.fit(BASE, "y ~ x + z"), {"z": 0, "x": 3})
    assert found["predictions"] == near([3.4230769])


def test_one_row_equals_its_batch(api, sample):
    model, rows = api.fit(sample, "y ~ poly(a, 3) + g * b + log(w)"), sample[:20].to_dict("records")
    alone = [api.predict(model, row)["predictions"][0] for row in rows]
    assert alone == api.predict(model, rows)["predictions"]


def test_test_rows_teach_nothing(api):
    options = {"formula": "y ~ poly(x, 2) + z", "test_size": 0.1, "split": "last"}
    calm, wild = (
        api.fit({"x": [*X, last], "z": [*Z, last], "y": [*Y, 3]}, **options) for last in (4, 1e6)
    )
    assert (calm["scaler"], calm["coefficients"]) == (wild["scaler"], wild["coefficients"])


def test_a_zero_target_has_no_mape(api):
    model = api.fit(BASE | {"y": Y - 2}, "y ~ x")
    assert (model["metrics"]["train"]["mape"], codes(model)) == (None, ["mape_undefined"])


def test_descent_on_a_large_feature(api):
    dataset, options = api.upload(BASE | {"x": 1000 * X}), {"method": "gradient_descent"}
    assert column(api.fit(dataset, "y ~ x", **options))[1] == near(7.714286e-4)
    options |= {"scaling": "none", "gradient_descent": {"learning_rate": 0.01}}
    assert "is stable" in refusal(api.try_fit(dataset, "y ~ x", **options), code="diverged")
    assert len(api.get("/v1/models", params={"dataset_id": dataset}).json()["items"]) == 1


def test_squares_of_large_integers(api):
    model = api.fit(BASE | {"x": 10**9 * X.astype(int)}, "y ~ I(x^2)")
    assert column(model)[1] == approx(1.0560626e-19, rel=1e-7, abs=0)
    assert model["summary"]["r_squared"] == near(0.7392438)


def test_a_constant_target(api):
    model = api.fit(BASE | {"y": [0.1] * 6}, "y ~ x")
    assert (column(model), column(model, "p_value")) == ([0.1, 0], [None, None])
    assert model["summary"]["r_squared"] is model["summary"]["f_p_value"] is None


@pytest.mark.parametrize("unit", [1, 0.1])
def test_a_perfect_fit(api, unit):
    model = api.fit(BASE | {"x": unit * X, "y": 1 + 2 * unit * X}, "y ~ x + z")
    assert column(model) == approx([1, 2, 0], rel=1e-14, abs=0)
    assert (codes(model), column(model, "p_value")) == (["perfect_fit"], [None] * 3)
    assert api.checks(model)["normality"]["status"] == "not_applicable"


def test_as_many_rows_as_terms(api):
    two = api.upload({name: values[:2] for name, values in BASE.items()})
    model = api.fit(two, "y ~ x")
    assert (column(model), column(model, "std_error")) == (approx([0, 2]), [None, None])
    refusal(api.try_fit(two, "y ~ x + z"), code="too_few_rows")
    ridge = api.fit(two, "y ~ x + z", penalty={"kind": "ridge", "alpha": 1})
    assert column(ridge)[1:] == approx([2 / 3, 2 / 3])


def test_hc3_with_a_row_of_leverage_one(api):
    model = api.fit(BASE | {"last": X == 6}, "y ~ x + last", covariance="HC3")
    assert column(model, "std_error")[1:] == [near(0.4297603), None]
    assert model["warnings"][0]["rows"] == [5]


def test_zero_weights_are_not_observations(api):
    model = api.fit(BASE | {"w": [1, 1, 1, 1, 0, 0]}, "y ~ x", weights="w")
    slope = model["coefficients"][1]
    assert (model["n_obs"], model["df_residual"], model["summary"]["aic"]) == (4, 2, near(15.13797))
    assert (slope["std_error"], slope["p_value"]) == near((0.4795832, 0.2818152))


def test_normality_past_shapiro_wilks_range(api):
    random = np.random.default_rng(0)
    x = random.normal(size=5001)
    model = api.fit({"x": x, "y": x + random.exponential(size=5001)}, "y ~ x")
    check = api.checks(model)["normality"]
    assert check["status"] == "fail"
    assert "shapiro_wilk" not in [test["name"] for test in check["tests"]]


@pytest.mark.parametrize(
    ("cell", "formula"), [("inf", "y ~ x"), ("0", "y ~ log(x)"), ("-1", "y ~ log(x)")]
)
def test_cells_with_no_finite_value(api, cell, formula):
    table = f"x,y\n1,2\n2,4\n{cell},5\n4,4\n"
    for response in (api.try_fit(table, formula), api.try_predict(api.fit(BASE, formula), table)):
        assert "'x' in row 2" in refusal(response)


def test_na_and_none_are_levels(api):
    rows = zip(["NA", "NA", "EU", "EU", "None", "None"], Y, strict=True)
    model = api.fit("g,y\n" + "".join(f"{g},{y}\n" for g, y in rows), "y ~ g")
    assert (model["n_obs"], column(model, "term")) == (6, ["(Intercept)", "g[NA]", "g[None]"])


def test_awkward_names(api):
    names = ["1B", "a-b", "C", "class", "a.b", "a", "größe", "</script>", "back`tick\\"]
    random = np.random.default_rng(0)
    table = {name: random.normal(size=30) for name in ["Sale Price", *names]}
    model = api.fit(table, target="Sale Price")
    assert column(model, "term")[1:] == names
    assert column(api.fit(model["dataset_id"], model["formula"])) == column(model)
    for page in ("report", "plots/partial_residuals?format=svg"):
        text = api.get(f"/v1/models/{model['id']}/{page}").raise_for_status().text
        assert "größe" in text
        assert "</script>" not in text


def test_a_corrupted_artifact_is_never_loaded(api, server):
    folder = server.data_dir / "files/models"
    before = set(folder.iterdir())
    model = api.fit(BASE, "y ~ x")
    (artifact,) = set(folder.iterdir()) - before
    witness = server.folder / "unpickled"
    artifact.write_bytes(f"cos\nmkdir\n(V{witness}\ntR.".encode())
    refusal(api.try_predict(model, {"x": 1}), 409, "corrupt_artifact")
    assert not witness.exists()


@pytest.mark.parametrize(
    "formula",
    [
        "y ~ I(print(1))",
        f"y ~ ({' + '.join(string.ascii_lowercase.replace('y', ''))})^20",
        "y ~ " + "(" * 10_000 + "x" + ")" * 10_000,
        "y ~ I(" + "-" * 10_000 + "x)",
    ],
    ids=["code", "explosion", "brackets", "signs"],
)
def test_hostile_formulas(api, formula):
    dataset = api.upload(dict.fromkeys(string.ascii_lowercase, X))
    assert "position" in refusal(api.try_fit(dataset, formula))


def test_ridge_leaves_the_intercept_alone(api):
    penalty = {"kind": "ridge", "alpha": 1}
    model = api.fit(BASE | {"y": Y + 1000}, "y ~ x", penalty=penalty, scaling="none")
    assert column(model) == near([1002.48936, 0.5744681])


@pytest.mark.parametrize("shift", [0, 1e5])
def test_whites_test_ignores_a_shift(api, shift):
    tests = api.statistics(api.fit(BASE | {"x": X + shift}, "y ~ x"))
    assert tests["white"]["p_value"] == near(0.0973403)


def test_breusch_pagan_follows_the_rank(api):
    model = api.fit({"x": X, "again": X, "y": [2, 4, 5, 4, 9, 5]}, "y ~ x + again")
    test = api.statistics(model)["breusch_pagan"]
    assert (test["df"], test["p_value"]) == (1, approx(0.0929, abs=1e-4))


def test_hc3_uses_students_t(api):
    model = api.fit(BASE, "y ~ x", covariance="HC3")
    assert column(model, "p_value")[1] == approx(0.046573, abs=1e-6)


@pytest.mark.parametrize("formula", ["y ~ x + x^2", "y ~ x + x**2"])
def test_a_power_of_one_term(api, formula):
    assert "I(x^2)" in refusal(api.try_fit(BASE, formula))


@pytest.mark.parametrize(
    ("formula", "types"), [("y ~ x", ""), ("y ~ C(x)", ""), ("y ~ x", "x:category")]
)
def test_three_however_written(api, formula, types):
    model = api.fit(api.upload({"x": [1, 1, 2, 2, 3, 3], "y": Y}, types=types), formula)
    bodies = [{"x": 3}, {"x": 3.0}, {"x": "3"}, {"x": "3.0"}, "x\n3\n", "x\n3.0\n", 'x\n"3"\n']
    assert len({api.predict(model, body)["predictions"][0] for body in bodies}) == 1


def test_levels_only_in_test_or_dropped_rows(api):
    table = {"g": [*"ababab", "dropped", "a", "late"], "y": [*Y, None, 3, 9]}
    model = api.fit(table, "y ~ g", test_size=0.25, split="last")
    warnings = {warning["code"]: warning for warning in model["warnings"]}
    assert column(model, "term") == ["(Intercept)", "g[b]"]
    assert (model["metrics"]["test"]["n"], model["metrics"]["test"]["n_skipped"]) == (1, 1)
    assert warnings["unseen_level"]["rows"] == [8]
    assert "'dropped'" in warnings["levels_lost"]["message"]


def test_a_constant_feature_and_a_single_level(api):
    model = api.fit(BASE | {"k": [0.1] * 6, "g": ["only"] * 6}, "y ~ k + g + x")
    assert column(model) == [near(1.8), None, None, near(0.7714286)]
    assert [warning["column"] for warning in model["warnings"]] == ["k", "g[only]"]


def test_mistaken_columns(api):
    dataset = api.upload({"price": Y, "area": X})
    refusal(
        api.try_fit(dataset, target="price", features=["area", "price"]), code="target_in_features"
    )
    assert "'area'" in refusal(api.try_fit(dataset, target="price", features=["aera"]))
    assert "'area'" in refusal(api.try_fit(dataset, "price ~ arae"))
