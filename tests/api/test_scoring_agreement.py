"""`score`, `evaluate` and comparisons read a dataset's cells as `predict` reads the same file."""

import struct
from random import Random

import numpy as np
import orjson
import pytest
from numpy.testing import assert_allclose

from tests.support.cell_styles import CELL_FAMILIES, draw_cells, write_csv
from tests.support.server import body_of, refusal

IMPUTED = "x,y\n1,2\n2,3\n3,4\n-999,4\n5,6\n4,5\n"


def try_score(api, model, dataset, **options):
    return api.post(f"/v1/models/{model['id']}/score", json={"dataset_id": dataset, **options})


def score_file(api, model, content, **upload_options):
    dataset = api.upload(content, **upload_options)
    scores = body_of(try_score(api, model, dataset, on_invalid="null"), 201)
    return [row["prediction"] for row in api.rows(scores["id"])]


def write_rows(random, cells, delimiter):
    targets = [random.randint(1, 50) for _ in cells]
    return write_csv({"y": targets, "v": cells}, delimiter)


@pytest.mark.parametrize("family", CELL_FAMILIES)
def test_random_files_score_as_they_predict(api, family):
    random = Random(family)
    answer_count = 0
    for style in CELL_FAMILIES[family]:
        training = write_rows(random, style * 3, random.choice(",;\t"))
        options = random.choice([{}, {"na_values": "-999,unknown,1900-01-01,3"}])
        dataset = api.upload(training, header_row=1, **options)
        formula = "y ~ v + hour(v)" if "T" in style[0] else "y ~ v"
        fitted = api.try_fit(dataset, formula, missing=random.choice(["drop", "impute"]))
        if fitted.status_code == 422:  # The column is unresolved or constant.
            continue
        model = fitted.json()
        for _ in range(20):
            cells = draw_cells(random, family, random.randint(1, 8))
            content = write_rows(random, cells, random.choice(",;\t"))
            expected = api.predict(model, content, on_invalid="null", header_row=1)["predictions"]
            actual = score_file(api, model, content, header_row=1)
            context = repr((style, options, content))
            assert_allclose(np.array(actual, float), np.array(expected, float), err_msg=context)
            answer_count += len(expected) - expected.count(None)
    assert answer_count > 200


@pytest.mark.parametrize("upload_options", [{}, {"na_values": "-1"}])
def test_the_training_na_values_apply(api, upload_options):
    model = api.fit(api.upload(IMPUTED, na_values="-999"), "y ~ x", missing="impute")
    content = "x,y\n-999,4\n2,3\n"
    # y = x + 1, and the median of x is 3.
    assert score_file(api, model, content, **upload_options) == pytest.approx([4, 3])
    assert api.predict(model, content, **upload_options)["predictions"] == pytest.approx([4, 3])
    dataset = api.upload(content, **upload_options)
    assert api.evaluate(model, dataset)["metrics"]["mae"] == pytest.approx(0, abs=1e-9)


@pytest.mark.parametrize("code_count", [1, 3], ids=["number", "unresolved"])
def test_a_missing_code_in_the_target_is_skipped(api, code_count):
    dataset = api.upload(IMPUTED, na_values="-999")
    models = [api.fit(dataset, formula) for formula in ("y ~ x", "y ~ 1")]
    new = api.upload("x,y\n6,7\n7,8\n8,9\n9,10\n" + "2,-999\n" * code_count)
    metrics = api.evaluate(models[0], new)["metrics"]
    assert metrics["n_skipped"] == code_count
    assert metrics["mae"] == pytest.approx(0, abs=1e-9)
    assert "on 4 rows" in api.compare(*models, dataset_id=new)["recommendation"]["message"]


def test_another_unit_is_refused(api):
    dataset = api.upload("w,y\n1kg,2\n2kg,4\n3kg,7\n4kg,8\n")
    model = api.fit(dataset, "y ~ w")
    pounds = api.upload("w,y\n2lb,2\n3lb,3\n")
    refusal(try_score(api, model, pounds), code="unreadable_value")
    evaluation = api.try_evaluate(model, pounds, on_invalid="error")
    refusal(evaluation, code="unreadable_value")


def test_the_training_date_order_applies(api):
    model = api.fit(api.upload("d,y\n25/01/2024,0\n26/01/2024,1\n27/01/2024,2\n"), "y ~ d")
    content = "d,y\n01/02/2024,0\n01/25/2024,0\n2024-01-28,0\n"
    assert score_file(api, model, content) == pytest.approx([7, None, 3])
    assert score_file(api, model, content, date_order="mdy") == pytest.approx([-23, 0, 3], abs=1e-6)


def test_source_text_stays_out_of_downloads_and_bundles(api):
    dataset = api.upload("w,y\n1kg,2\n2kg,4\n3kg,7\n4kg,8\n")
    assert b"kg" not in api.get(f"/v1/datasets/{dataset}/download?format=parquet").content
    bundle = api.get(f"/v1/models/{api.fit(dataset, 'y ~ w')['id']}/export").text
    assert "survey_state" not in bundle


@pytest.mark.parametrize("row_count", [1, 1_000])
@pytest.mark.parametrize("is_binary", [False, True])
def test_a_float32_tensor_matches_its_levels(api, is_binary, row_count):
    model = api.fit({"dose": [0.1, 0.2, 0.3] * 2, "y": [1, 4, 9, 1, 6, 9]}, "y ~ C(dose)")
    tensor = {"name": "dose", "shape": [row_count], "datatype": "FP32"}
    url = f"/v2/models/{model['id']}/infer"
    if is_binary:
        tensor["parameters"] = {"binary_data_size": 4 * row_count}
        header = orjson.dumps({"inputs": [tensor]})
        content = header + struct.pack("<f", 0.2) * row_count
        headers = {"Inference-Header-Content-Length": str(len(header))}
        reply = api.post(url, content=content, headers=headers)
    else:
        tensor["data"] = [float(np.float32(0.2))] * row_count
        reply = api.post(url, json={"inputs": [tensor]})
    assert body_of(reply)["outputs"][0]["data"] == pytest.approx([5] * row_count)
