"""Every kind of model answers every call, however its rows are scanned."""

from functools import cache
from typing import get_args

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from app.modelling.plotting.of_models import PlotKind
from tests.support.server import body_of, column

RANDOM, N = np.random.default_rng(3), 360
SHOPS = pd.DataFrame(
    {
        "x": RANDOM.uniform(1, 9, N),
        "z": RANDOM.normal(size=N),
        "kind": RANDOM.choice(["a", "b", "c"], N),
        "shop": RANDOM.choice([f"s{k}" for k in range(20)], N),
        "year": RANDOM.integers(2018, 2024, N),
        "open": RANDOM.random(N) < 0.5,
        "day": pd.Timestamp("2023-01-01") + pd.to_timedelta(RANDOM.permutation(N), "D"),
        "gaps": np.where(RANDOM.random(N) < 0.1, np.nan, RANDOM.uniform(1, 2, N)),
    }
)
SHOPS["y"] = 30 + 2 * SHOPS.x - SHOPS.z + SHOPS.shop.str[1:].astype(int) / 4 + RANDOM.normal(size=N)
ABSORBING = "y ~ x + kind | shop + year"
MODELS = {
    "terms": {
        "formula": 'log(y + 1) ~ ns(x, 3) + kind + quarter(day) + I(shop == "s1") + offset(z / 50)',
        "weights": "1 / x",
        "covariance": "HC3",
    },
    "imputed": {"formula": "1/y ~ x + scale(gaps) + I(gaps > 1.5) + kind", "missing": "impute"},
    "ratio": {"formula": "I(y / x) ~ x + kind", "where": "year > 2018 & !open", "test_size": 0.2},
    "coded": {"formula": "y ~ x + kind + shop", "covariance": "HC3", "weights": "x"},
    "coded_lasso": {"formula": "y ~ x + kind * C(year) + shop", "penalty": {"kind": "lasso"}},
    "absorbed": {
        "formula": ABSORBING,
        "cluster": ["shop", "year"],
        "weights": "x",
        "test_size": 0.2,
    },
    "absorbed_hac": {"formula": ABSORBING, "covariance": "HAC", "order_by": "day"},
    "absorbed_ridge": {
        "formula": "log(y) ~ x + kind | month(day)^open",
        "penalty": {"kind": "ridge"},
    },
    "absorbed_descent": {
        "formula": ABSORBING,
        "method": "gradient_descent",
        "gradient_descent": {"batch_size": 50},
    },
    "robust": {"formula": "y ~ x + kind", "method": "robust", "cluster": "shop", "test_size": 0.2},
    "robust_bounded": {
        "formula": "y ~ x + z + kind",
        "method": "robust",
        "bounds": {"z": [0, None]},
    },
    "bounded_lasso": {
        "formula": "y ~ x + z + kind",
        "penalty": {"kind": "lasso"},
        "bounds": {"x": [None, 1.5]},
    },
    "grouped": {"formula": "y ~ x + kind", "group_by": ["year", "open"], "weights": "1/x"},
    "grouped_later": {"formula": "y ~ x + kind", "group_by": ["year"], "diagnose": False},
    "grouped_absorbed": {"formula": ABSORBING, "group_by": ["open"], "covariance": "HC1"},
    "grouped_robust": {"formula": "y ~ x + kind", "group_by": ["open"], "method": "robust"},
}


@cache
def shops(api):
    return api.upload(SHOPS)


@pytest.mark.parametrize("name", MODELS)
def test_every_call(api, small_blocks, name):
    model = api.fit(shops(api), **MODELS[name])
    path, rows = f"/v1/models/{model['id']}", SHOPS[:40].to_csv(index=False)
    streamed = small_blocks.fit(shops(small_blocks), **MODELS[name])
    for field in ("estimate", "std_error"):
        found, expected = (np.array(column(m, field), float) for m in (streamed, model))
        assert_allclose(found, expected, 1e-4, 1e-6)  # Descent stops at a tolerance.
    assert streamed["verdict"] == model["verdict"]

    for leaf in ("summary", "assumptions", "observations", "anova", "covariance"):
        assert api.get(f"{path}/{leaf}").status_code == 200, leaf
    absent = {"cost": "descent" not in name, "path": "penalty" not in MODELS[name]}
    for kind in get_args(PlotKind):
        assert api.get(f"{path}/plots/{kind}").status_code == (422 if absent.get(kind) else 200), (
            kind
        )
    for interval in ("confidence", "prediction", "adaptive"):
        answer = api.predict(model, rows, interval=interval)
        if interval == "confidence" and name in ("absorbed", "absorbed_hac", "grouped_absorbed"):
            assert set(answer["lower"]) == {None}  # No robust covariance covers a level.
        elif (interval == "adaptive" and "later" not in name) or column(model, "std_error")[1]:
            assert np.all(
                np.diff([answer[k] for k in ("lower", "predictions", "upper")], axis=0) > 0
            )
    explained = api.predict(model, rows, explain=True, scale="model")
    assert_allclose(
        [sum(row.values()) for row in explained["contributions"]], explained["predictions"]
    )
    (example,) = api.read(model, "schema")["examples"]
    assert api.predict(model, example, interval="prediction")["predictions"][0] is not None

    actual = SHOPS.y / SHOPS.x if name == "ratio" else SHOPS.y
    errors = actual[:40] - answer["predictions"]
    found = api.evaluate(model, SHOPS[:40], where="x > 2")["metrics"]
    assert found["mse"] == pytest.approx((errors[SHOPS.x[:40] > 2] ** 2).mean())
    scored = body_of(
        api.post(f"{path}/score", json={"dataset_id": shops(api), "where": "x > 8"}), 201
    )
    listed = body_of(api.get(f"/v1/datasets/{scored['id']}/rows"))["rows"]
    assert [row["row"] for row in listed] == SHOPS.index[SHOPS.x > 8].tolist()
    for variable, scale in (("x", "target"), ("kind", "model")):
        asked = {"variable": variable, "scale": scale, "by": "open"}
        assert body_of(api.post(f"{path}/effects", json=asked))["items"][0]["estimate"] is not None

    rival = api.fit(shops(api), "I(y / x) ~ 1" if name == "ratio" else "y ~ 1")
    assert api.compare(model, rival)["recommendation"]["model_id"] == model["id"]
    for request in api.requests(model):
        body_of(api.post("/v1/models", json=request), 201)


@pytest.mark.slow
@pytest.mark.parametrize("name", MODELS)
def test_the_report(api, name):
    model = api.fit(shops(api), **MODELS[name])
    page = api.get(f"/v1/models/{model['id']}/report")
    assert page.status_code == 200
    assert ("cannot be trusted" in page.text) == ("group_by" in MODELS[name])
