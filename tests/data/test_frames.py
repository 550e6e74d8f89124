from dataclasses import replace
from datetime import datetime
from math import nan

import numpy as np
import orjson
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal

from app.data.frame import Layout
from app.data.options import ReadOptions
from app.data.parsed import NO_OPTIONS, read_columns, read_records
from app.data.reading import convert_batch_to_frame, read_frame
from app.data.schema import Column
from app.errors import InvalidError, TooLargeError
from tests.data.helpers import LIMITS, arrow, as_bytes, parquet, xlsx

X, Z, G = Column("x", "number"), Column("z", "number"), Column("g", "category")
OK, DAY = Column("ok", "boolean"), Column("day", "datetime")
COLUMNS = {
    "g": ["a", "b"],
    "z": [3, 4],
    "extra": ["u", "v"],
    "x": [1.5, 2.5],
    "ok": [True, False],
    "day": ["1970-01-03", "1970-01-01T12:00:00"],
}
ROWS = [dict(zip(COLUMNS, row, strict=True)) for row in zip(*COLUMNS.values(), strict=True)]
LAYOUT = Layout([X, G, OK, Z, DAY])
NUMBERS = [[1.5, 2.5], [1, 0], [3, 4], [2, 0.5]]


def frame_from_records(rows, layout):
    return read_records(rows, layout, NO_OPTIONS)[0]


def frame_from_columns(columns, layout):
    return read_columns(columns, layout, NO_OPTIONS)[0]


def read(body, *columns, **options):
    body = as_bytes(body) if isinstance(body, str | bytes) else orjson.dumps(body)
    frame, notices = read_frame(body, Layout(columns), ReadOptions(**options), LIMITS)
    return frame, [notice["code"] for notice in notices]


def labels(frame):
    [column] = frame.labels
    return [None if code < 0 else column.values[code] for code in column.codes]


def unreadable(frame):
    return {name: np.flatnonzero(mask).tolist() for name, mask in frame.unreadable.items()}


FRAMES = {
    "list": lambda: read(ROWS, *LAYOUT.columns)[0],
    "rows": lambda: read({"rows": ROWS}, *LAYOUT.columns)[0],
    "columns": lambda: read({"columns": COLUMNS}, *LAYOUT.columns)[0],
    "lines": lambda: read(b"\n".join(map(orjson.dumps, ROWS)), *LAYOUT.columns)[0],
    "utf-16": lambda: read(orjson.dumps(ROWS).decode().encode("utf-16"), *LAYOUT.columns)[0],
    "csv": lambda: read(
        "X ;g;OK;z;day\n1,5;a;y;3;03.01.1970\n2,5;b;0;4;1970-01-01 12:00\n",
        *LAYOUT.columns,
        date_order="dmy",
    )[0],
    "parquet": lambda: read(parquet(COLUMNS), *LAYOUT.columns)[0],
    "arrow": lambda: read(arrow(COLUMNS), *LAYOUT.columns)[0],
    "xlsx": lambda: read(xlsx([[*COLUMNS], *([*r.values()] for r in ROWS)]), *LAYOUT.columns)[0],
    "records": lambda: frame_from_records(ROWS, LAYOUT),
    "lists": lambda: frame_from_columns(COLUMNS, LAYOUT),
    "arrays": lambda: frame_from_columns({k: np.array(v) for k, v in COLUMNS.items()}, LAYOUT),
    "batch": lambda: convert_batch_to_frame(pa.record_batch(COLUMNS).select(LAYOUT.names), LAYOUT),
}


@pytest.mark.parametrize("source", FRAMES)
def test_every_source_gives_the_same_frame(source):
    frame = FRAMES[source]()
    assert (frame.numbers.tolist(), labels(frame), frame.unreadable) == (NUMBERS, ["a", "b"], {})
    assert frame.numbers.flags.c_contiguous
    assert frame.numbers.flags.writeable


def test_one_row():
    frame, _ = read({"z": 0, "x": 3}, X, Z)
    assert frame.numbers.tolist() == [[3], [0]]
    assert frame.numbers.flags.writeable


@pytest.mark.parametrize("body", [ROWS, {"columns": COLUMNS}, "a\n1\n2\n"])
def test_a_model_without_columns_still_gets_its_rows(body):
    assert read(body)[0].n_rows == 2


@pytest.mark.parametrize("body", [[], {"columns": {"x": [], "g": []}}, "x,g\n"])
def test_no_rows(body):
    frame, _ = read(body, X, G)
    assert (frame.numbers.shape, labels(frame)) == ((1, 0), [])


@pytest.mark.parametrize("body", [{"prize": 1}, {"columns": {"prize": [1]}}, "prize\n1\n"])
def test_an_absent_column_is_named_with_the_nearest(body):
    with pytest.raises(InvalidError, match=r"'price'.*'prize'") as caught:
        read(body, Column("price", "number"))
    assert caught.value.code == "missing_column"


@pytest.mark.parametrize("body", [{"x": 1}, "x\n1\n"])
def test_one_name_does_not_serve_two_columns(body):
    with pytest.raises(InvalidError, match="'X'"):
        read(body, X, Column("X", "number"))


def test_rows_may_lack_a_key_or_spell_it_differently():
    frame, _ = read([{"x": 1}, {}, {"X": 3}, {"x": None}, {"x": "NA"}, {"x": " 6 "}], X)
    assert_array_equal(frame.numbers, [[1, nan, 3, nan, nan, 6]])
    assert frame.unreadable == {}


@pytest.mark.parametrize("n_good", [1, 1_000])
@pytest.mark.parametrize(
    ("column", "good", "bad"),
    [
        *((X, 2.5, bad) for bad in ("oops", True, [1], {"a": 1}, "1,234", "5 kg", "2024-01-01")),
        (OK, True, 2),
        (DAY, "2024-01-31", 45_000),
        (DAY, "2024-01-31", "02/01/2024"),
        (G, "a", ["a"]),
    ],
)
def test_a_bad_cell_is_flagged_not_raised(column, good, bad, n_good):
    frame, _ = read([{column.name: good}] * n_good + [{column.name: bad}], column)
    assert unreadable(frame) == {column.name: [n_good]}
    assert np.isnan(frame.numbers[:, -1]).all()


def test_a_wanted_name_with_a_space_is_one_column():
    column = Column("Sale Type", "category")
    assert labels(read("Sale Type\nNew Home\nOld Home\n", column)[0]) == ["New Home", "Old Home"]


def test_labels():
    frame, _ = read({"columns": {"g": [3, 3.0, "3", True, 1, " a ", "", None, "NA"]}}, G)
    assert labels(frame) == ["3", "3", "3", "true", "1", "a", None, None, "NA"]
    assert labels(read("g\n020\n", G)[0]) == ["020"]
    assert labels(read(parquet({"g": [3.0, nan]}), G)[0]) == ["3", None]
    assert labels(read({"g": "NA"}, G, na_values="NA")[0]) == [None]


@pytest.mark.parametrize(
    "body",
    ["x,z\n1,0\n,\n\n3,1\n", "x\n1\n\n3\n", 'x\n1\n""\n3\n', xlsx([["x"], [1], [], [3]])],
    ids=["separators", "blank", "quotes", "xlsx"],
)
def test_an_empty_row_keeps_its_place(body):
    assert_array_equal(read(body, X)[0].numbers, [[1, nan, 3]])


def test_a_first_row_that_is_empty_or_text_keeps_its_place():
    assert_array_equal(read("x\n\n3\n", X)[0].numbers, [[nan, 3]])
    assert unreadable(read("x,z\nbad,worse\n1,2\n3,4\n", X)[0]) == {"x": [0]}


def test_blank_rows_at_the_end_are_skipped_with_a_warning():
    frame, codes = read("x,z\n1,0\n,\n,\n", X)
    assert (frame.n_rows, codes) == (1, ["blank_rows"])


def test_two_readings_follow_options_then_the_body_then_training():
    german = replace(X, decimal=",")
    assert read('x\n"1,234"\n', german, decimal=".")[0].numbers[0, 0] == 1234
    assert read('x\n"1,234"\n0.5\n', german)[0].numbers[0, 0] == 1234
    assert read("x,z\n1.234,1\n", german)[0].numbers[0, 0] == 1.234
    assert read({"x": 1.234}, german)[0].numbers[0, 0] == 1.234
    frame, codes = read({"x": "1,234"}, german)
    assert (frame.numbers[0, 0], codes) == (1.234, ["decimal_assumed"])
    assert read({"day": "02/01/1970"}, replace(DAY, date_order="mdy"))[0].numbers[0, 0] == 31


def test_a_unit_must_be_the_one_in_training():
    frame, _ = read("x\n5 kg\n6\n7 lb\n", replace(X, unit="kg"))
    assert_array_equal(frame.numbers, [[5, 6, nan]])
    assert unreadable(frame) == {"x": [2]}


@pytest.mark.parametrize(
    "columns", [{"x": [1], "z": [1, 2]}, {"x": 1, "z": 2}, {"x": np.ones((2, 2)), "z": [1, 2]}]
)
def test_misshapen_columns_are_refused(columns):
    with pytest.raises(InvalidError):
        frame_from_columns(columns, Layout([X, Z]))


def test_odd_values_from_a_protocol():
    cells = [np.float32(1.5), b"2", 10**400, object(), "\ud800", b"\xff"]
    frame = frame_from_columns({"x": cells, "g": cells}, Layout([X, G]))
    assert frame.numbers[0, :3].tolist() == [1.5, 2, np.inf]
    assert unreadable(frame) == {"x": [3, 4, 5], "g": [3, 4, 5]}


def test_a_packed_body_holds_no_more_than_a_text_one():
    limits = replace(LIMITS, max_json_bytes=5_000)
    with pytest.raises(TooLargeError, match="LEASTWISE_MAX_BODY_BYTES"):
        read_frame(parquet({"x": np.zeros(10_000)}), Layout([X]), ReadOptions(), limits)


def test_a_slice_of_a_stored_batch_is_copied():
    levels = pa.array(["a", "b", None, "c"]).dictionary_encode()
    batch = pa.record_batch([[0.0, 1.0, None, 3.0], levels, [4.0, 5, 6, 7]], ["p", "q", "r"])
    frame = convert_batch_to_frame(batch.slice(1, 2), Layout([X, G, Z]))
    assert_array_equal(frame.numbers, [[1, nan], [5, 6]])
    assert labels(frame) == ["b", None]
    frame.numbers[:] = -1
    assert batch["r"].to_pylist() == [4, 5, 6, 7]
    assert convert_batch_to_frame(batch.slice(0, 0), Layout([X, G, Z])).numbers.shape == (2, 0)


def test_stored_types_are_converted_to_the_layout():
    moments = [datetime(1970, 1, 2), None]
    batch = pa.record_batch([["2", "oops"], [3.0, None], [1.0, 7.0], moments], list("abcd"))
    frame = convert_batch_to_frame(batch, Layout([X, G, OK, DAY]))
    assert_array_equal(frame.numbers, [[2, nan], [1, nan], [1, nan]])
    assert (labels(frame), unreadable(frame)) == (["3", None], {"x": [1], "ok": [1]})
