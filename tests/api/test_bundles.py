"""Moving a model between deployments, and bundles that are not what they should be."""

import copy
import json
import tracemalloc

import numpy as np
import pandas as pd
import pytest

from app import modelling
from app.data.parsed import NO_OPTIONS, read_records
from app.data.scanning.table import Table
from app.errors import InvalidError
from app.modelling.export.bundle import from_bundle, to_bundle
from app.modelling.prediction.grouped import predictor_of
from app.schemas.predict_options import PredictOptions
from app.settings import Settings
from app.storage.artifacts import FORMAT
from tests.support.bundles import assert_same_answers
from tests.support.kinds import KINDS, awkward_rows, mixed_table
from tests.support.server import as_parquet, body_of, codes, column, refusal

TABLE, ROWS = mixed_table(), as_parquet(awkward_rows())


@pytest.fixture(scope="module")
def dataset(api):
    return api.upload(TABLE)


def bundle_of(api, model):
    return api.read(model, "export", format="bundle")


def imported(api, bundle, **query):
    return body_of(api.post("/v1/models/import", json=bundle, params=query), 201)


@pytest.mark.parametrize("kind", KINDS)
def test_a_moved_model_answers_as_it_did(api, small_blocks, dataset, kind):
    model = api.fit(dataset, **KINDS[kind])
    moved = imported(small_blocks, bundle_of(api, model), name=kind)
    for interval in ("confidence", "prediction", "adaptive"):
        options = {"interval": interval, "on_invalid": "null", "explain": True, "estimate": "mean"}
        here = api.predict(model, ROWS, **options)
        there = small_blocks.predict(kind, ROWS, **options)
        assert_same_answers(there, here)
    model = body_of(api.get(f"/v1/models/{model['id']}"))  # It may have been checked since.
    for key in ("formula", "equation", "n_obs", "metrics", "solver", "steps"):
        assert moved[key] == model[key]
    assert column(moved) == column(model)
    assert moved["summary"]["r_squared"] == pytest.approx(model["summary"]["r_squared"], 1e-12)
    assert codes(moved) == codes(model)
    assert moved["verdict"] == model["verdict"] | {"message": moved["verdict"]["message"]}
    covariance = np.array(small_blocks.read(moved, "covariance")["matrix"], float)
    expected = np.array(api.read(model, "covariance")["matrix"], float)
    is_withheld = np.isnan(covariance.diagonal()) & ~np.isnan(expected.diagonal())
    withheld_terms = np.array(column(model, "term"))[is_withheld]
    assert set(withheld_terms) <= {"g[constructor]"}  # This level has one row.
    disclosed = np.ix_(~is_withheld, ~is_withheld)
    np.testing.assert_allclose(covariance[disclosed], expected[disclosed], rtol=1e-7)
    assert bundle_of(small_blocks, moved) == bundle_of(api, model)


@pytest.mark.parametrize("kind", KINDS)
def test_a_stored_model_has_the_intervals_of_its_fit(api, dataset, kind):
    rows = json.loads(TABLE[:20].to_json(orient="records", date_format="iso"))
    fit, model = modelling.fit(Table.from_data(TABLE), KINDS[kind]), api.fit(dataset, **KINDS[kind])
    found = api.predict(model, rows, interval="prediction", on_invalid="null")
    expected = fit.predict(rows, interval="prediction", on_invalid="null").values
    np.testing.assert_allclose(
        np.array([found["lower"], found["upper"]], float), expected[1:], 1e-7
    )


def test_a_bundle_does_not_grow_with_the_rows(api):
    table = mixed_table(20_000)
    text = json.dumps(bundle_of(api, api.fit(table, "y ~ x + z", weights="1/x", test_size=0.3)))
    inner = table.x[(table.x > table.x.quantile(0.001)) & (table.x < table.x.quantile(0.999))]
    assert len(text) < 25_000
    assert not any(repr(value) in text for value in inner[:2_000])


def test_calls_that_need_the_training_rows_say_so(api, dataset):
    original = api.fit(dataset, "y ~ x + h")
    model = imported(api, bundle_of(api, original))
    assert model["dataset_id"] is None
    for leaf in ("assumptions", "observations", "report", "summary", "plots/residuals"):
        assert "gone" in refusal(
            api.get(f"/v1/models/{model['id']}/{leaf}"), 409, "training_rows_gone"
        )
    refusal(api.post(f"/v1/models/{model['id']}/effects", json={"variable": "x"}), 409)
    new = api.upload(mixed_table(seed=5).eval("x = x + 3"))
    here, there = api.evaluate(original, new), api.evaluate(model, new)
    assert there["metrics"] == here["metrics"]
    assert "training_rows_gone" in codes(there)
    for key in ("column", "drifted", "shift", "effect"):
        assert [d[key] for d in there["drift"]] == pytest.approx([d[key] for d in here["drift"]])
    assert api.compare(model, api.fit(dataset, "y ~ 1"), dataset_id=new)["basis"] == "held_out"
    refusal(api.try_compare(model, original), code="different_datasets")


def test_an_import_is_retried_and_limited(api, dataset, serve):
    bundle, key = bundle_of(api, api.fit(dataset, "y ~ x + g")), {"idempotency-key": "moving"}
    first, again = (
        api.post("/v1/models/import?name=moved", json=bundle, headers=key).json() for _ in "12"
    )
    assert (again["id"], again["version"]) == (first["id"], 1)
    refusal(api.post("/v1/models/import", json=bundle | {"format": 99}), code="newer_format")
    for body in (b"", b"[1]", b"\x80\x04\x95", b'{"kind": "leastwise.bundle"}'):
        refusal(api.post("/v1/models/import", content=body), code="invalid_bundle")
    narrow = serve(max_design_width=3, max_body_bytes=100_000).api
    assert "MAX_DESIGN_WIDTH" in refusal(narrow.post("/v1/models/import", json=bundle))
    refusal(narrow.post("/v1/models/import", content=b" " * 200_000), 413)


def damaged(bundle, random):
    """Change one part, anywhere in the model."""
    holder = (bundle := copy.deepcopy(bundle))
    key = "groups" if bundle["groups"] and random.random() < 0.5 else "model"
    while (part := holder[key]) and isinstance(part, dict | list) and random.random() < 0.9:
        holder = part
        key = list(part if isinstance(part, dict) else range(len(part)))[random.integers(len(part))]
    others = [
        None,
        -1,
        0,
        3,
        10**14,
        1e300,
        "",
        "log",
        "__import__('os')",
        [],
        [[]],
        {},
        [part],
        True,
    ]
    others += [part[:-1], part * 2, part[::-1]] * 4 if isinstance(part, list) else []
    holder[key] = others[random.integers(len(others))]
    return bundle


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize(
    "kind", ["mended", "bases", "offset", "crossed", "grouped", "summarised", "auto"]
)
def test_a_damaged_bundle_is_refused_or_else_predicts(kind):
    bundle = json.loads(to_bundle(modelling.fit(Table.from_data(TABLE), KINDS[kind]), 2))
    random = np.random.default_rng(0)
    rows, n_refused = json.loads(awkward_rows(40).to_json(orient="records", date_format="iso")), 0
    for _ in range(60):
        try:
            model = from_bundle(json.dumps(damaged(bundle, random)).encode(), 2, Settings()).model
        except InvalidError:
            n_refused += 1
            continue
        predictor = predictor_of(model)
        options = PredictOptions(interval="adaptive", on_invalid="null")
        frame = read_records(rows, predictor.layout_for(options), NO_OPTIONS)[0]
        assert predictor.predict(frame, options).values.shape == (3, 40)
    assert n_refused > 20


@pytest.mark.slow
@pytest.mark.parametrize(
    ("level_count", "request_fields"),
    [
        (90_000, {"formula": "y ~ x0 + x1", "group_by": ["id"], "min_group_rows": 4}),
        (250_000, {"formula": "y ~ x0 + x1 + x2 + x3 + x4 + x5 + x6 + x7 | id"}),
    ],
    ids=["groups", "fixed_effects"],
)
def test_a_bundle_larger_than_a_body_imports(api, level_count, request_fields):
    random = np.random.default_rng(0)
    ids = np.repeat([f"customer-{code:07}" for code in range(level_count)], 7)
    table = pd.DataFrame({f"x{index}": random.normal(size=len(ids)) for index in range(8)})
    table = table.assign(id=ids, y=table.x0 + random.normal(size=len(ids)))
    fit = modelling.fit(Table.from_data(table), request_fields | {"diagnose": False})
    bundle = to_bundle(fit, FORMAT)
    moved = body_of(api.post("/v1/models/import", content=bundle), 201)

    rows = table[::9_973].to_dict("records")
    answer = api.predict(moved, rows, interval="prediction")
    expected = fit.predict(rows, interval="prediction").values
    actual = [answer["predictions"], answer["lower"], answer["upper"]]
    np.testing.assert_allclose(actual, expected, rtol=1e-12)
    tracemalloc.start()
    from_bundle(bundle, FORMAT, Settings())
    _, peak_bytes = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert len(bundle) > Settings().max_body_bytes
    assert peak_bytes < 6 * len(bundle)


def test_many_group_models_are_packed_and_import(api, serve):
    random = np.random.default_rng(0)
    table = pd.DataFrame({"id": np.repeat(np.arange(600), 12), "x": random.normal(size=7_200)})
    table["y"] = table.x + random.normal(size=7_200)
    small_api = serve(max_body_bytes=400_000).api
    model = small_api.fit(table, "y ~ poly(x, 2)", group_by=["id"], diagnose=False)
    bundle = small_api.get(f"/v1/models/{model['id']}/export").content
    assert len(bundle) > 400_000
    moved = body_of(small_api.post("/v1/models/import", content=bundle), 201)
    rows = table[::100].to_dict("records")
    answers = [small_api.predict(each, rows, interval="prediction") for each in (moved, model)]
    assert_same_answers(*answers)


def test_a_bundle_that_could_not_be_imported_is_not_exported(serve):
    small_api = serve(max_body_bytes=20_000).api
    model = small_api.fit(TABLE, "y ~ C(firm) * x")
    reply = small_api.get(f"/v1/models/{model['id']}/export")
    assert "LEASTWISE_MAX_BODY_BYTES" in refusal(reply, 413)
