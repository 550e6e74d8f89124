"""What each format stored still opens, and answers as it did."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

from app.storage.artifacts import FORMAT
from tests.storage.write_format import houses
from tests.support.bundles import list_numbers
from tests.support.server import body_of

# Format 1 gave these of a penalised fit's OLS twin, by mistake.
MISTAKEN = {"studentized_residual", "leverage", "cooks_distance"}


def assert_holds(found, expected, path, ignored=()):
    """A reply may have gained fields, but must have all that it had."""
    if isinstance(expected, dict):
        for key in expected.keys() - ignored:
            assert_holds(found[key], expected[key], f"{path}.{key}", ignored)
    elif isinstance(expected, list):
        for index, pair in enumerate(zip(found, expected, strict=True)):
            assert_holds(*pair, f"{path}[{index}]", ignored)
    else:
        assert found == (pytest.approx(expected, 1e-9) if type(expected) is float else expected), (
            path
        )


@pytest.mark.parametrize("number", range(1, FORMAT + 1))
def test_a_stored_folder_gives_the_same_answers(serve, tmp_path, number):
    folder = shutil.copytree(Path(__file__).with_name("formats") / str(number), tmp_path / "data")
    api, expected = serve(data_dir=folder).api, json.loads((folder / "expected.json").read_text())
    assert body_of(api.get("/v1/datasets/houses/rows?limit=3")) == expected["rows"]
    for call, answer in expected["reads"].items():
        is_mistaken = number == 1 and call.split("/")[0] in ("lasso", "ridge", "net")
        found = body_of(api.get(f"/v1/models/{call}"))
        assert_holds(found, answer, call, MISTAKEN if is_mistaken else ())
    for call, answer in expected["answers"].items():
        found = body_of(api.post(f"/v1/models/{call}", content=expected["body"]))
        assert_holds(found, answer, call, {"warnings"})
    # A stored model's bundle, and any that was stored itself, answer as the model did.
    names = {call.split("/")[0] for call in expected["answers"]} - {"rich@live"}
    bundles = {name: body_of(api.get(f"/v1/models/{name}/export")) for name in names}
    for name, bundle in (bundles | expected.get("bundles", {})).items():
        id = body_of(api.post("/v1/models/import", json=bundle), 201)["id"]
        for call in (call for call in expected["answers"] if call.startswith(f"{name}/")):
            found = body_of(
                api.post(f"/v1/models/{call.replace(name, id, 1)}", content=expected["body"])
            )
            assert_holds(
                found, expected["answers"][call], call, {"warnings", "model_id", "version"}
            )
    assert [
        move["version"]
        for move in body_of(api.get("/v1/models/rich/aliases/live/history"))["items"]
    ] == [1]
    assert api.get("/v1/models/rich/report").status_code == 200
    dataset = body_of(api.get("/v1/datasets/houses"))["id"]
    assert api.fit(dataset, "price ~ area", name="plain")["version"] == 2


@pytest.mark.parametrize("number", range(1, FORMAT + 1))
def test_the_bundle_of_a_stored_model_has_no_exact_extreme(serve, tmp_path, number):
    source = Path(__file__).with_name("formats") / str(number)
    api = serve(data_dir=shutil.copytree(source, tmp_path / "data")).api
    table = houses()
    extremes = table.groupby("district").price.agg(["min", "max"]).to_numpy().ravel()
    extremes = extremes[extremes % 10_000 > 0]  # A multiple of the grid is left as it is.
    for name in ["rich", "descent", *(["grouped", "absorbed", "imported"] if number > 1 else [])]:
        numbers = np.array(list_numbers(body_of(api.get(f"/v1/models/{name}/export"))))
        for secret in [*extremes, *np.log(extremes)]:
            assert not np.isclose(numbers, secret, rtol=1e-12).any(), (name, secret)
