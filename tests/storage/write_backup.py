"""Write a format's backup of every kind of model, with its bundles and its responses.

    python -m tests.storage.write_backup FORMAT PATH_TO_LEASTWISE

The second argument is the `leastwise` command of the release that writes that format.
"""

import gzip
import json
import subprocess
import sys
import tempfile
from pathlib import Path

from tests.support.kinds import KINDS, awkward_rows, mixed_table
from tests.support.server import Server, as_parquet, body_of

FORMATS_DIRECTORY = Path(__file__).with_name("formats")
REQUESTS = KINDS | {
    "two_way_cluster": {"formula": "line ~ x + flag | h", "cluster": ["firm", "g"]},
    "hac": {"formula": "line ~ x + z", "covariance": "HAC", "order_by": "at", "test_size": 0.2},
    "random_walk": {"formula": "line ~ x", "covariance": "random_walk", "order_by": "at"},
    "ridge_absorbed": {"formula": "line ~ x + z | firm", "penalty": {"kind": "ridge"}},
    "elastic_net": {"formula": "line ~ x * h", "penalty": {"kind": "elastic_net", "alpha": 0.01}},
    "bounded": {"formula": "line ~ x + z", "bounds": {"x": [None, 0.1]}},
    "robust_cluster": {"formula": "line ~ x", "method": "robust", "cluster": "firm"},
    "grouped_robust": {"formula": "line ~ x", "method": "robust", "group_by": ["flag"]},
    "grouped_absorbed": {"formula": "line ~ x | h", "group_by": ["flag"], "weights": "x"},
    "unconverged": {
        "formula": "line ~ x + z",
        "method": "gradient_descent",
        "gradient_descent": {"learning_rate": 0.001, "max_epochs": 5},
    },
}


def collect_predictions(api, reference):
    """Return predictions of irregular rows, and intervals for complete training rows."""
    irregular_rows = as_parquet(awkward_rows()[:60])
    table = mixed_table()
    is_common_level = table.g.map(table.g.value_counts()) > 40
    complete_rows = as_parquet(
        table[is_common_level & ((table.h == "lo") == (table.k == 0))].dropna()[:5]
    )
    responses = {
        estimate: api.predict(reference, irregular_rows, on_invalid="null", estimate=estimate)
        for estimate in ("median", "mean")
    }
    for interval in ("confidence", "prediction", "adaptive"):
        responses[interval] = api.predict(reference, complete_rows, interval=interval)
    fields = ("predictions", "lower", "upper")
    return {name: {field: body[field] for field in fields} for name, body in responses.items()}


def write_backup(format_number, command):
    directory = FORMATS_DIRECTORY / f"{format_number}-backup"
    directory.mkdir(exist_ok=True)
    with (
        tempfile.TemporaryDirectory() as scratch,
        Server(Path(scratch), command=[command]) as server,
    ):
        api = server.api
        dataset_id = api.upload(mixed_table(), name="mixed")
        for name, request in REQUESTS.items():
            api.fit(dataset_id, name=name, **request)
        backup_command = [command, "backup", directory / "backup.zip"]
        subprocess.run(backup_command, env=server.environment, check=True)
        expected = {
            name: {
                "model": body_of(api.get(f"/v1/models/{name}")),
                "predictions": collect_predictions(api, name),
                "bundle": body_of(api.get(f"/v1/models/{name}/export")),
            }
            for name in REQUESTS
        }
    content = gzip.compress(json.dumps(expected).encode(), mtime=0)
    (directory / "expected.json.gz").write_bytes(content)


if __name__ == "__main__":
    write_backup(*sys.argv[1:])
