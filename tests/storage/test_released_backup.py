"""A released format's backup and bundles, of every kind of model, still give the same responses."""

import gzip
import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose

from tests.storage.write_backup import FORMATS_DIRECTORY, collect_predictions
from tests.support.server import Server, body_of

DIRECTORY = FORMATS_DIRECTORY / "2-backup"
EXPECTED = json.loads(gzip.decompress((DIRECTORY / "expected.json.gz").read_bytes()))
CORRECTED = {
    "absorbed": ["confidence"],  # No robust covariance covers a level.
    "two_way_cluster": ["confidence"],
    "disconnected": ["median", "mean"],  # Disconnected levels have no prediction.
    "unconverged": ["adaptive"],  # The interval excluded the prediction.
}
"""Responses of the release that were wrong, and that the changelog lists."""


@pytest.fixture(scope="module")
def restored_api(tmp_path_factory):
    server = Server(tmp_path_factory.mktemp("restored"))
    command = [Path(sys.executable).with_name("leastwise"), "restore", DIRECTORY / "backup.zip"]
    subprocess.run(command, env=server.environment, check=True)
    with server:
        yield server.api


def assert_predictions_unchanged(api, reference, name):
    for call, response in collect_predictions(api, reference).items():
        if call in CORRECTED.get(name, ()):
            continue
        for field, values in response.items():
            expected = np.array(EXPECTED[name]["predictions"][call][field], float)
            assert_allclose(np.array(values, float), expected, rtol=1e-9, err_msg=f"{call} {field}")


@pytest.mark.parametrize("name", EXPECTED)
def test_restored_model_is_unchanged(restored_api, name):
    model = body_of(restored_api.get(f"/v1/models/{name}"))
    for field in ("id", "coefficients", "summary", "metrics", "verdict"):
        assert model[field] == EXPECTED[name]["model"][field]
    assert_predictions_unchanged(restored_api, name, name)
    for resource in ("summary", "assumptions", "observations", "export"):
        assert restored_api.get(f"/v1/models/{name}/{resource}").status_code == 200


@pytest.mark.parametrize("name", EXPECTED)
def test_released_bundle_imports_unchanged(restored_api, name):
    response = restored_api.post("/v1/models/import", json=EXPECTED[name]["bundle"])
    assert_predictions_unchanged(restored_api, body_of(response, 201), name)
