"""The Open Inference Protocol through the real tritonclient, and MLflow's payloads."""

import json

import numpy as np
import pytest
import tritonclient.http as triton
from numpy.testing import assert_allclose
from tritonclient.utils import InferenceServerException, np_to_triton_dtype

from tests.support.server import as_parquet, body_of


@pytest.fixture(scope="module")
def rows(sample):
    return sample[["a", "firm", "g"]].assign(flag=sample.c > 2)[:5]


@pytest.fixture(scope="module")
def expected(api, sample, rows):
    dataset = api.upload(sample.assign(flag=sample.c > 2))
    formulas = ["y ~ a + firm", "y ~ a + firm + g + flag"]
    models = [api.fit(dataset, formula, name="served") for formula in formulas]
    return [api.predict(model, rows.to_dict("records"))["predictions"] for model in models]


@pytest.fixture
def client(server, expected):
    with triton.InferenceServerClient(f"127.0.0.1:{server.port}") as client:
        yield client


def tensor(name, values, binary):
    made = triton.InferInput(name, list(values.shape), np_to_triton_dtype(values.dtype))
    return made.set_data_from_numpy(values, binary_data=binary)


def test_metadata(client):
    assert client.is_server_live()
    assert client.is_server_ready()
    assert [client.is_model_ready("served", version) for version in ("", "1", "9")] == [
        True,
        True,
        False,
    ]
    assert client.get_server_metadata()["extensions"] == ["binary_tensor_data"]
    found = client.get_model_metadata("served")
    assert found["versions"] == ["1", "2"]
    assert [each["datatype"] for each in found["inputs"]] == ["FP64", "FP64", "BYTES", "BOOL"]


@pytest.mark.parametrize("binary", [True, False])
def test_inference(client, rows, expected, binary):
    named = [tensor(name, rows[[name]].to_numpy(), binary) for name in rows.columns[::-1]]
    result = client.infer(
        "served", named, request_id="mine", outputs=[triton.InferRequestedOutput("predict")]
    )
    assert result.as_numpy("predict").tolist() == [[value] for value in expected[1]]
    assert (result.get_response()["id"], result.get_response()["model_version"]) == ("mine", "2")
    matrix = [tensor("input-0", rows[["a", "firm"]].to_numpy(np.float32), binary)]
    assert_allclose(
        client.infer("served", matrix, "1").as_numpy("predict")[:, 0], expected[0], rtol=1e-6
    )
    with pytest.raises(InferenceServerException, match="takes 4 columns"):
        client.infer("served", matrix)
    with pytest.raises(InferenceServerException, match="404"):
        client.infer("absent", matrix)


@pytest.mark.parametrize("algorithm", ["gzip", "deflate"])
@pytest.mark.parametrize("binary", [True, False])
def test_compressed_inference(client, rows, expected, algorithm, binary):
    named = [tensor(name, rows[[name]].to_numpy(), binary) for name in rows.columns]
    result = client.infer("served", named, request_compression_algorithm=algorithm)
    assert result.as_numpy("predict")[:, 0].tolist() == expected[1]


@pytest.mark.parametrize("asked", [None, True, False])
def test_binary_output(client, rows, expected, asked):
    """With no output named, tritonclient sends `binary_data_output`."""
    named = [tensor(name, rows[[name]].to_numpy(), False) for name in rows.columns]
    outputs = None if asked is None else [triton.InferRequestedOutput("predict", asked)]
    result = client.infer("served", named, outputs=outputs)
    assert result.as_numpy("predict")[:, 0].tolist() == expected[1]
    output = result.get_output("predict")
    assert output.get("parameters") == (None if asked is False else {"binary_data_size": 40})
    assert ("data" in output) == (asked is False)


def test_an_outputs_choice_overrides_the_requests(api, expected):
    def infer(binary_data):
        request = {
            "inputs": [{"name": "x", "shape": [1, 2], "datatype": "FP64", "data": [50, 3]}],
            "parameters": {"binary_data_output": True},
            "outputs": [{"name": "predict", "parameters": {"binary_data": binary_data}}],
        }
        return api.post("/v2/models/served/versions/1/infer", json=request)

    assert len(body_of(infer(False))["outputs"][0]["data"]) == 1
    assert "binary_data" in body_of(infer("yes"), 400)["error"]


def test_v2s_advice_can_be_followed(client, rows, expected):
    spoilt = rows.assign(g=["south", *rows.g[1:]])
    named = [tensor(name, spoilt[[name]].to_numpy(), True) for name in rows.columns]
    with pytest.raises(InferenceServerException, match="on_invalid=null"):
        client.infer("served", named)
    result = client.infer("served", named, query_params={"on_invalid": "null"})
    assert_allclose(result.as_numpy("predict")[:, 0], [np.nan, *expected[1][1:]])


@pytest.mark.parametrize(
    "fault",
    [
        {"shape": [2, 2]},
        {"shape": [1, -2]},
        {"datatype": "FP128"},
        {"data": [[1], [2, 3]]},
        {"data": [1, "two"]},
        {"data": [1, None]},
        {"data": None, "parameters": {"binary_data_size": 16}},
    ],
)
def test_bad_tensors(api, expected, fault):
    def infer(**changes):
        good = {"name": "x", "shape": [1, 2], "datatype": "FP64", "data": [[50, 3]]}
        return api.post("/v2/models/served/versions/1/infer", json={"inputs": [good | changes]})

    assert body_of(infer())["outputs"][0]["shape"] == [1, 1]
    assert list(body_of(infer(**fault), 400)) == ["error"]


def invoke(api, content, media_type="application/json", path="/v1/models/served/invocations"):
    content = json.dumps(content) if isinstance(content, dict) else content
    return api.post(path, content=content, headers={"content-type": media_type})


def test_mlflow_payloads(api, rows, expected):
    shuffled, split = rows[rows.columns[::-1]].assign(extra=np.nan), rows.to_dict("split")
    for sent in [
        [{"dataframe_split": shuffled.to_dict("split"), "params": {}}],
        [{"dataframe_split": {"data": split["data"]}}],
        [{"dataframe_records": shuffled.to_dict("records")}],
        [{"instances": split["data"]}],
        [{"instances": shuffled.to_dict("records")}],
        [{"inputs": shuffled.to_dict("list")}, "application/json; charset=utf-8"],
        [shuffled.to_csv(index=False), "text/csv"],
        [as_parquet(shuffled), "application/vnd.apache.parquet"],
    ]:
        assert body_of(invoke(api, *sent)) == {"predictions": expected[1]}


@pytest.mark.parametrize(
    "content",
    [
        "[1",
        {},
        {"inputs": [], "instances": []},
        {"inputs": [[1, 2]]},
        {"dataframe_records": [{"a": 1}]},
    ],
)
def test_mlflow_errors(api, expected, content):
    assert list(body_of(invoke(api, content), 400)) == ["error_code", "message"]
    assert invoke(api, content, "text/plain").status_code == 415


def test_mlflows_advice_can_be_followed(api, rows, expected):
    spoilt = rows.assign(g=["south", *rows.g[1:]])
    for content, media_type, option, answer in [
        (
            {"dataframe_records": spoilt.to_dict("records")},
            "application/json",
            "on_invalid=null",
            [None, *expected[1][1:]],
        ),
        (
            rows.assign(note="é").to_csv(index=False).encode("utf-32"),
            "text/csv; charset=utf-16",
            "encoding=utf-32",
            expected[1],
        ),
    ]:
        advice = body_of(invoke(api, content, media_type), 400)["message"]
        assert option.partition("=")[0] in advice
        followed = invoke(api, content, media_type, f"/v1/models/served/invocations?{option}")
        assert body_of(followed) == {"predictions": answer}


def test_mlflows_version(api):
    assert api.get("/version").text == api.get("/openapi.json").json()["info"]["version"]


def test_the_default_model(serve, api):
    assert invoke(api, {"inputs": [1]}, path="/invocations").status_code == 404
    api = serve(default_model="line").api
    api.fit({"x": [0, 1, 2], "y": [1, 3, 5]}, "y ~ x", name="line")
    assert body_of(invoke(api, {"inputs": [3, 4]}, path="/invocations")) == {"predictions": [7, 9]}
    assert api.get("/ping").status_code == api.get("/health").status_code == 200


def test_flat_split_data_follows_its_columns(api, expected):
    api.fit({"x": [0, 1, 2], "y": [1, 3, 5]}, "y ~ x", name="flat")

    def invoke_split(name, **split):
        return invoke(api, {"dataframe_split": split}, path=f"/v1/models/{name}/invocations")

    one_column = body_of(invoke_split("flat", columns=["x"], data=[3, 4]))
    assert_allclose(one_column["predictions"], [7, 9])
    assert "'x'" in body_of(invoke_split("flat", columns=["z"], data=[3, 4]), 400)["message"]
    for name, columns in [("served:1", ["firm", "a"]), ("flat", ["x", "z"])]:
        response = invoke_split(name, columns=columns, data=[3, 50])
        assert "list of rows" in body_of(response, 400)["message"]


@pytest.mark.parametrize("row_count", [3, 3_000])
@pytest.mark.parametrize("nested_width", [1, 3])
def test_tensor_nesting_must_match_its_shape(api, expected, row_count, nested_width):
    data = np.full((row_count * 2 // nested_width, nested_width), 1.5).tolist()
    inputs = [{"name": "x", "shape": [row_count, 2], "datatype": "FP64", "data": data}]
    response = api.post("/v2/models/served/versions/1/infer", json={"inputs": inputs})
    assert "is nested as" in body_of(response, 400)["error"]


def test_allow_lists_every_method_of_the_path(api):
    for path, methods in [
        ("/v1/datasets", "GET, POST"),
        ("/v1/models", "DELETE, GET, POST"),
        ("/v1/models/served/aliases/live", "DELETE, GET, PUT"),
    ]:
        response = api.patch(path)
        assert (response.status_code, response.headers["allow"]) == (405, methods)
