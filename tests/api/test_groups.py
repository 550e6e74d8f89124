import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose

from tests.support.server import body_of, codes, column, refusal


def stores(n_stores, n_rows):
    random, n = np.random.default_rng(0), n_stores * n_rows
    table = pd.DataFrame({"store": random.permutation(n) % n_stores, "x": random.normal(size=n)})
    table["y"] = table.store + (1 + table.store % 3) * table.x + random.normal(size=n)
    table.loc[table.store == 2, "y"] += 4 * table.x**2
    return pd.concat(
        [table, pd.DataFrame({"store": [-1], "x": [0.5], "y": [3.0]})], ignore_index=True
    )


@pytest.mark.parametrize("options", [{}, {"diagnose": False}, {"covariance": "HC3"}])
def test_each_group_is_its_own_fit(api, options):
    table = stores(6, 80)
    model = api.fit(table, target="y", group_by=["store"], **options)
    assert_allclose(column(model), smf.ols("y ~ x", table).fit().params)
    lone, *groups = api.read(model, "groups")["items"]
    assert (lone["key"], lone["pooled"], lone["n_obs"]) == ({"store": -1}, True, 1)
    rows = [{"store": store, "x": 0.3} for store in (5, 0, 99, 3, -1, 0)]
    answer = api.predict(model, rows, interval="prediction")
    for group in groups:
        own = table[table.store == group["key"]["store"]]
        expected = smf.ols("y ~ x", own).fit(cov_type=options.get("covariance", "nonrobust"))
        assert_allclose(
            [column(group), column(group, "std_error")], [expected.params, expected.bse]
        )
        alone = body_of(api.post("/v1/models", json=group["request"] | {"diagnose": True}), 201)
        assert alone["verdict"] == group["verdict"]
        single = api.predict(alone, {"x": 0.3}, interval="prediction")
        for index in (i for i, row in enumerate(rows) if row["store"] == group["key"]["store"]):
            assert answer["upper"][index] == pytest.approx(single["upper"][0])
    assert [g["key"]["store"] for g in groups if g["verdict"]["status"] == "fail"] == [2]
    assert (
        answer["predictions"][2]
        == answer["predictions"][4]
        == pytest.approx(column(model) @ np.array([1, 0.3]))
    )
    assert [w["rows"] for w in answer["warnings"] if w["code"] == "pooled_group"] == [[2, 4]]
    assert ("groups_fail" in codes(model)) == options.get("diagnose", True)


def test_many_groups_are_paged_and_checked_as_they_are_listed(api):
    table = stores(600, 40)
    model = api.fit(table, "y ~ x", group_by=["store"])
    assert "groups_unchecked" in codes(model)
    first = api.read(model, "groups", limit=4)
    assert first["items"][3]["verdict"]["primary"] == "linearity"
    (fifth,) = api.read(model, "groups", limit=1, cursor=first["next_cursor"])["items"]
    assert_allclose(column(fifth), smf.ols("y ~ x", table[table.store == 3]).fit().params)


def test_keys_stay_text_in_a_groups_request(api):
    names = ['O"Neil \\ & 1', "x) | (TRUE", "007"]
    table = stores(3, 30).query("store >= 0").assign(**{"a `b`": lambda t: np.take(names, t.store)})
    model = api.fit(table, "y ~ x", group_by=["a `b`"], where="x > 0 | x < -0.1")
    for group in api.read(model, "groups")["items"]:
        alone = body_of(api.post("/v1/models", json=group["request"]), 201)
        assert (alone["n_obs"], column(alone)) == (group["n_obs"], pytest.approx(column(group)))


def test_a_level_that_a_group_lacks_goes_to_the_pooled_model(api):
    table = stores(2, 40).assign(kind=lambda t: np.where((t.store == 0) & (t.x > 0), "new", "old"))
    model = api.fit(table, "y ~ x + kind", group_by=["store"])
    row = {"store": 1, "x": 0.0, "kind": "new"}
    assert "pooled_group" in codes(api.predict(model, row))
    refusal(api.try_predict(model, row | {"kind": "other"}), code="unseen_level")
    refusal(api.get(f"/v1/models/{api.fit(table, 'y ~ x')['id']}/groups"), code="no_groups")


@pytest.mark.parametrize("formula", ["y ~ x", "y ~ 0 + x", "I(2 * y) ~ x + offset(x)"])
@pytest.mark.parametrize("diagnose", [True, False])
def test_metrics_are_those_of_the_served_predictions(api, diagnose, formula):
    random = np.random.default_rng(0)
    table = pd.DataFrame({"site": ["c"] + ["a", "b"] * 199 + ["d"], "x": random.normal(size=400)})
    table["y"] = np.where(table.site == "a", 5, -5) * table.x + random.normal(0, 0.1, 400)
    options = {"group_by": ["site"], "test_size": 0.25, "split": "last", "diagnose": diagnose}
    model = api.fit(table, formula, **options)
    residuals = table.y - api.predict(model, table.to_dict("records"))["predictions"]
    for split, expected in [("train", residuals[:300]), ("test", residuals[300:])]:
        assert model["metrics"][split]["mse"] == pytest.approx(np.mean(expected**2))
    assert residuals[1:-1].std() == pytest.approx(0.1, rel=0.2)
    api.checks(model)
    assert body_of(api.get(f"/v1/models/{model['id']}"))["metrics"]["leave_one_out"] is None
