"""Watching a model in use: counts, drift without labels, slices and scored files."""

import numpy as np
import pandas as pd
import pytest
from prometheus_client.parser import text_string_to_metric_families

from app.api.middleware import prometheus
from tests.support.kinds import mixed_table
from tests.support.server import body_of, codes, column, refusal


def counts(text, model):
    samples = (s for family in text_string_to_metric_families(text) for s in family.samples)
    found = (s for s in samples if s.name.endswith("_total") and s.labels.get("model") == model)
    return {(s.labels.get("code", s.name[10:-6]), s.labels["version"]): s.value for s in found}


def test_predictions_refusals_and_warnings_are_counted_by_version(api, sample):
    for _ in range(2):
        api.fit(sample, "y ~ a + g", name="watched")
    rows = {"a": [50, 50, 200, None], "g": ["east", "new", "east", "east"]}
    api.predict("watched:1", rows, on_invalid="null")
    refusal(api.try_predict("watched", rows))
    refusal(api.try_predict("watched", {"b": 1}))
    body_of(
        api.post("/v1/models/watched/invocations", json={"inputs": {"a": [200], "g": ["east"]}})
    )
    assert counts(api.get("/metrics").text, "watched") == {
        ("predictions", "1"): 2,
        ("refused_rows", "1"): 2,
        ("extrapolation", "1"): 1,
        ("outside_target_range", "1"): 1,
        ("unseen_level", "1"): 1,
        ("missing_value", "1"): 1,
        ("refused_rows", "2"): 3,
        ("predictions", "2"): 1,
        ("extrapolation", "2"): 1,
        ("outside_target_range", "2"): 1,
    }


def test_labels_are_bounded(monkeypatch):
    monkeypatch.setattr(prometheus, "MAX_MODELS", 3)
    metrics = prometheus.PrometheusMetrics()
    for name in "abcde":
        for version in range(1, 4):
            metrics.refused(type("Model", (), {"name": name, "version": version}), 1)
    text = metrics.text({}).decode()
    assert [list(counts(text, name).values()) for name in ("a", "c", "(other)")] == [
        [1, 1, 1],
        [3],
        [6],
    ]


def test_drift_needs_no_target_and_is_ranked_by_its_effect(api):
    random = np.random.default_rng(0)
    old, new = (pd.DataFrame(random.normal(size=(4_000, 3)), columns=[*"abc"]) for _ in range(2))
    model = api.fit(
        old.assign(y=0.1 * old.a - 3 * old.b + old.c + random.normal(size=4_000)), target="y"
    )
    new += [4, 0.5, 0]
    for table in (new, new.assign(y=np.nan)):
        found = api.evaluate(model, table)
        assert (found["metrics"], codes(found)) == (None, ["no_target"])
        assert [(d["column"], d["drifted"]) for d in found["drift"]] == [
            ("b", True),
            ("a", True),
            ("c", False),
        ]
    expected = (new.mean() - old.mean()) * column(model)[1:]
    assert [d["effect"] for d in found["drift"]] == pytest.approx(expected[[*"bac"]].tolist())


@pytest.mark.parametrize(
    ("by", "key"),
    [
        ("sparse", lambda t: t.sparse_),
        ("month(at)", lambda t: t["at"].dt.month),
        ("at", lambda t: t["at"].dt.strftime("%Y-%m-%d")),
        ("flag", lambda t: t.flag),
    ],
)
def test_errors_are_sliced(small_blocks, by, key):
    api, new = small_blocks, mixed_table(200, seed=3)
    model = api.fit(mixed_table(100), "y ~ x + z")
    found = api.evaluate(model, new, by=by, where="x > 2")["slices"]
    new = new[new.x > 2].assign(sparse_=lambda t: t["sparse"])
    answer = api.predict(model, new[["x", "z"]].to_dict("list"), interval="prediction")
    scores = pd.DataFrame(
        {
            "error": (new.y - answer["predictions"]).abs(),
            "inside": new.y.between(answer["lower"], answer["upper"]),
        }
    )
    expected = scores.groupby(key(new), dropna=False).mean()
    assert [s["key"] for s in found] == [None if k != k else k for k in expected.index]
    assert [s["metrics"]["mae"] for s in found] == pytest.approx(expected.error.tolist())
    assert [s["coverage"] for s in found] == pytest.approx(expected.inside.tolist())


def test_scores_keep_columns(small_blocks):
    api, dataset = small_blocks, small_blocks.upload(mixed_table(300).assign(row=1))
    path, kept = f"/v1/models/{api.fit(dataset, 'y ~ x')['id']}/score", ["sparse", "at", "x"]
    scored = body_of(
        api.post(path, json={"dataset_id": dataset, "keep": kept, "where": "z > 0"}), 201
    )
    given, found = (
        body_of(api.get(f"/v1/datasets/{d}/rows?limit=300"))["rows"]
        for d in (dataset, scored["id"])
    )
    assert list(found[0]) == ["row", *kept, "prediction", "lower", "upper"]
    assert [[r[k] for k in kept] for r in found] == [
        [r[k] for k in kept] for r in given if r["z"] > 0
    ]
    assert scored["columns"][1]["n_missing"] == sum(r["sparse"] is None for r in found)
    refusal(api.post(path, json={"dataset_id": dataset, "keep": ["nope"]}), code="unknown_column")
    refusal(api.post(path, json={"dataset_id": dataset, "keep": ["row"]}), code="duplicate_column")
