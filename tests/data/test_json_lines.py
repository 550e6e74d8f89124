"""Long JSON Lines, which Arrow parses, against the same rows as one document, which Python does."""

import json

import pyarrow.parquet as pq
import pytest

from app.data.ingest import ingest_file
from app.data.options import ReadOptions
from app.data.readers import json_tables
from app.data.scanning.table import build_table_limits
from app.errors import InvalidError
from app.settings import Settings

ROWS = [
    {
        "n": n / 4,
        "count": n % 50,
        "code": str(n % 7),
        "on": n % 3 == 0,
        "day": f"2024-01-{n % 28 + 1:02}",
        "none": None,
    }
    for n in range(3_000)
]


def read(folder, text):
    (folder / "given").write_text(text)
    info = ingest_file(
        folder / "given", folder / "typed", ReadOptions(), build_table_limits(Settings())
    )
    return info, pq.read_table(folder / "typed", columns=[c.name for c in info.columns])


@pytest.fixture(autouse=True)
def _short_chunks(monkeypatch):
    monkeypatch.setattr(json_tables, "_CHUNK", 5_000)


@pytest.mark.parametrize(
    "late",
    [
        {},
        {"new": 1.5},
        {"n": "7"},
        {"n": "many"},
        {"n": float("nan")},
        {"count": 12345678901234567891},
        {"code": 3},
        {"none": 2.5},
        {"on": "yes"},
    ],
    ids=str,
)
def test_a_late_surprise_is_read_as_in_a_document(tmp_path, late):
    rows = [*ROWS[:2_500], ROWS[0] | late, *ROWS[2_500:]]
    assert read(tmp_path, "\n".join(map(json.dumps, rows))) == read(tmp_path, json.dumps(rows))


@pytest.mark.parametrize("line", ["[1]", "null", '{"n": 1} {"n": 2}', '{"n": }'])
def test_a_bad_line_is_named(tmp_path, line):
    with pytest.raises(InvalidError, match="ine 2501"):
        read(tmp_path, "\n".join([*map(json.dumps, ROWS[:2_500]), line, json.dumps(ROWS[0])]))
