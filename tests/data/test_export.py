import csv
import io
from datetime import datetime
from math import inf, nan

import pyarrow as pa

from app.data.export import iter_csv_chunks, serialize_arrow, to_json_rows


def written(columns):
    table = pa.table(columns)
    text = b"".join(iter_csv_chunks(table.to_batches(1), table.schema)).decode()
    return list(csv.reader(io.StringIO(text)))


def test_text_that_a_spreadsheet_would_run_is_neutralised():
    risky = ["=1+1", "+A1", "-2+3", "@SUM(A1)", "\tx", " =x"]
    rows = written({"=a,b": pa.array([*risky, "-2.5", "a=b"]).dictionary_encode()})
    assert [cell for (cell,) in rows] == ["'=a,b", *("'" + r for r in risky), "-2.5", "a=b"]


def test_numbers_keep_their_sign_and_precision():
    values = [-0.1 - 0.2, 5e-324, 1.7976931348623157e308]
    assert [float(cell) for (cell,) in written({"x": values})[1:]] == values


def test_a_lone_missing_cell_is_not_a_blank_line():
    assert written({"x": [None, 1.5]}) == [["x"], [""], ["1.5"]]
    assert written({"x": ["a\n\nb", None]}) == [["x"], ["a\n\nb"], [""]]


def test_json_rows_are_strict():
    day, noon = datetime(2024, 1, 31), datetime(2024, 1, 31, 12)
    table = pa.table({"x": [inf, nan], "day": [day, None], "moment": [day, noon]})
    assert to_json_rows(table) == [
        {"x": None, "day": "2024-01-31", "moment": "2024-01-31T00:00:00"},
        {"x": None, "day": None, "moment": "2024-01-31T12:00:00"},
    ]


def test_arrow_bytes_are_a_stream():
    table = pa.table({"x": [1.5, None]})
    assert pa.ipc.open_stream(serialize_arrow(table)).read_all() == table
