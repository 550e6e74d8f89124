"""Drift is a change in an input that is both large and more than chance."""

import numpy as np
import pandas as pd
import pytest


def draw(n, seed):
    random = np.random.default_rng(seed)
    table = pd.DataFrame(
        {
            "x": random.uniform(1, 50, n),
            "skewed": random.lognormal(0, 1.5, n),
            "count": random.poisson(2, n),
            "sparse": random.exponential(size=n) * (random.random(n) < 0.07),
            "g": random.choice([*"abcd"], n, p=[0.93, 0.03, 0.03, 0.01]),
        }
    )
    return table.assign(w=table.x**-2, y=table.x + random.normal(size=n))


@pytest.fixture(scope="module")
def model(api):
    return api.fit(draw(1000, 0), "y ~ x + skewed + count + sparse + g", missing="impute")


def drifted(found):
    return {item["column"]: item["reasons"] for item in found["drift"] if item["drifted"]}


@pytest.mark.parametrize(("name", "value"), [("x", 25.5), ("count", 2), ("sparse", 0), ("g", "a")])
def test_a_stuck_input(api, model, name, value):
    assert drifted(api.evaluate(model, draw(400, 1).assign(**{name: value}))) == {
        name: ["distribution"]
    }


def test_a_narrowed_input(api, model):
    new = draw(400, 1)
    assert list(drifted(api.evaluate(model, new.assign(x=17 + new.x / 3)))) == ["x"]


@pytest.mark.parametrize("name", ["x", "g"])
@pytest.mark.parametrize("missing", ["drop", "impute"])
def test_gaps_that_training_did_not_have(api, name, missing):
    model, new = api.fit(draw(1000, 0), "y ~ x + g", missing=missing), draw(400, 1)
    new[name] = new[name].mask(new.index % 5 < 3)
    assert drifted(api.evaluate(model, new, on_invalid="null")) == {name: ["missing"]}
    used_to_it = api.fit(new, "y ~ x + g", missing=missing)
    assert not drifted(api.evaluate(used_to_it, new, on_invalid="null"))


def test_weights_do_not_move_the_baseline(api):
    model = api.fit(draw(1000, 0), "y ~ x", weights="w")
    (found,) = api.evaluate(model, model["dataset_id"])["drift"]
    assert (found["shift"], found["drifted"]) == (0, False)


@pytest.mark.parametrize("n_rows", [3, 30, 300, 30_000])
def test_rows_like_the_training_rows_have_not_drifted(api, model, n_rows):
    assert not any(drifted(api.evaluate(model, draw(n_rows, seed))) for seed in range(1, 11))
