"""Odd tables under random options: every reply is a refusal, or fits its schema."""

import json

import jsonschema
import numpy as np
import pandas as pd
import pytest

COLUMNS = [
    lambda random, n: random.normal(size=n),
    lambda random, n: random.normal(size=n),
    lambda random, n: random.lognormal(0, 3, n),
    lambda random, n: random.integers(0, 2, n),
    lambda random, n: random.integers(1, 4, n),
    lambda random, n: np.arange(1.0, n + 1),
    lambda random, n: np.full(n, random.choice([0, 0.1])),
    lambda random, n: np.arange(n) == n - 1,
    lambda random, n: (np.arange(n) == 0) * 1e9 + 1,
    lambda random, n: random.uniform(1, 2, n) * 10.0 ** random.choice([-90, -30, 30, 90]),
    lambda random, n: 1.7e12 + random.integers(0, 99, n),
    lambda random, n: np.where(random.random(n) < 0.3, np.nan, random.uniform(1, 9, n)),
]
LABELS = [
    lambda random, n: random.choice(["u", "v", "w", None], n, p=[0.6, 0.25, 0.1, 0.05]),
    lambda random, n: ["only"] * n,
    lambda random, n: pd.to_datetime(random.integers(0, 9, n), unit="D"),
]
LEFT = ["y"] * 4 + ["log(y)", "sqrt(y)", "log1p(y)"]
RIGHT = ["a", "a + b", "a * b", "0 + a", "0 + g + a", "1", "g", "a * g", "C(b)", "poly(a, 2) + b"]
RIGHT += ["log(a) + b", "a + I(2 * a)", "a:b", ".", "a + C(a)", "I(a - b) + g"]
OPTIONS = [
    {"weights": "w"},
    {"test_size": 0.3},
    {"test_size": 0.2, "split": "last", "order_by": "g"},
    {"order_by": "b"},
    {"missing": "impute"},
    {"min_level_count": 3},
    {"diagnose": False},
    {"scaling": "none"},
    {"scaling": "minmax"},
    *({"covariance": kind} for kind in ("HC1", "HC3", "HAC")),
    {"covariance": "cluster", "cluster": "g"},
    *({"penalty": {"kind": kind, "alpha": a}} for kind in ("lasso", "ridge") for a in ("cv", 0, 1)),
    *(
        {"method": "gradient_descent", "gradient_descent": {"max_epochs": 30} | descent}
        for descent in (
            {},
            {"batch_size": 2},
            {"learning_rate": 0.05},
            {"learning_rate": 0.01, "batch_size": 1},
        )
    ),
]
PLOTS = """fit residuals actual_vs_predicted kde qq histogram scale_location leverage acf
partial_residuals coefficients vif features""".split()


def exercise(api, document, seed):
    """Return whether the random model could be fitted."""
    random = np.random.default_rng(seed)

    def pick(options):
        return options[random.integers(len(options))]

    def call(method, template, reference="", **sent):
        response = api.request(method, template.format(ref=reference, kind=pick(PLOTS)), **sent)
        assert response.status_code < 500, (seed, request, response.url)
        if response.is_success and response.headers["content-type"] == "application/json":
            replies = document["paths"][template][method]["responses"][str(response.status_code)]
            schema = replies["content"]["application/json"]["schema"]
            jsonschema.Draft202012Validator(document | schema).validate(response.json())
        return (
            response.json()
            if response.is_success and "report" not in template and "summary" not in template
            else None
        )

    n = pick([1, 2, 3, 4, 5, 8, 12, 40, 40, 300, 6000])
    table = pd.DataFrame({name: pick(COLUMNS)(random, n) for name in "aby"})
    table = table.assign(g=pick(LABELS)(random, n), w=random.integers(0, 9, n))
    if random.random() < 0.4:
        table["y"] = table.y * random.choice([0, 1e-9, 1]) + (table.a * 1.0) ** pick([1, 2])
    request = {"dataset_id": api.upload(table), "formula": f"{pick(LEFT)} ~ {pick(RIGHT)}"}
    for _ in range(random.integers(4)):
        request |= pick(OPTIONS)
    if not (model := call("post", "/v1/models", json=request)):
        return False
    id, on = model["id"], {"dataset_id": model["dataset_id"], "on_invalid": "null"}
    for leaf in ("summary", "anova", "schema", "observations", "plots/{kind}", "plots/{kind}"):
        call("get", "/v1/models/{ref}/" + leaf, id)
    query = {"interval": pick(["prediction", "adaptive"]), "explain": True, "on_invalid": "null"}
    call("post", "/v1/models/{ref}/predict", id, content=table[:20].to_csv(), params=query)
    call("post", "/v1/models/{ref}/evaluate", id, json=on)
    call("post", "/v1/models/{ref}/score", id, json=on)
    other = model
    for check in call("get", "/v1/models/{ref}/assumptions", id)["checks"]:
        for remedy in check["remedies"][:1]:
            other = (
                remedy["request"] and call("post", "/v1/models", json=remedy["request"])
            ) or other
    call("post", "/v1/comparisons", json={"models": [id, other["id"]]})
    return True


@pytest.mark.slow
def test_odd_models(serve):
    server = serve()
    document = server.api.get("/openapi.json").json()
    assert sum(exercise(server.api, document, seed) for seed in range(80)) > 40
    assert {json.loads(line)["level"] for line in server.log.read_text().splitlines()} == {"info"}
