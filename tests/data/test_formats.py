import io
from datetime import date, datetime
from decimal import Decimal
from math import inf, nan

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from app.data.ingest import ingest_parquet
from app.data.options import ReadOptions
from app.data.store import write_batches
from app.errors import InvalidError
from tests.data.helpers import LIMITS, arrow, parquet, xlsx


@pytest.mark.parametrize("write", [parquet, arrow])
def test_typed_columns_take_the_stored_types(read_file, write):
    upload = read_file(
        write(
            {
                "small": pa.array([1, None], pa.int8()),
                "float": pa.array([nan, inf], pa.float32()),
                "decimal": [Decimal("0.1"), Decimal("123456.789")],
                "day": [date(2024, 1, 31), None],
                "zoned": pa.array([1_001, 0], pa.timestamp("ns", "Asia/Tokyo")),
                "level": pa.array(["a ", "b"]).dictionary_encode(),
                "view": pa.array(["1.5", None], pa.string_view()),
                "nested": [[1], [2]],
            }
        )
    )
    assert upload.cells == {
        "small": [1, None],
        "float": [None, inf],
        "decimal": [0.1, 123456.789],
        "day": [datetime(2024, 1, 31), None],
        "zoned": [datetime(1970, 1, 1, microsecond=1), datetime(1970, 1, 1)],
        "level": ["a", "b"],
        "view": [1.5, None],
    }
    assert upload.codes == ["column_skipped"]


def test_long_integers_keep_their_digits_as_a_category(read_file):
    for content in (parquet({"id": [2**60 + 1]}), f'[{{"id": {2**60 + 1}}}]'):
        assert read_file(content, types="id:category").cells == {"id": [str(2**60 + 1)]}


def test_junk_under_a_null_is_ignored(read_file):
    def array(kind, *buffers):
        return pa.Array.from_buffers(kind, 3, [pa.py_buffer(b) for b in (b"\x05", *buffers)])

    views = np.int32([[1, ord("a"), 0, 0], [-738197504, 0, 0, 0], [1, ord("b"), 0, 0]])
    content = arrow(
        {
            "view": array(pa.string_view(), views),
            "text": array(pa.string(), np.int32([0, 1, 3, 3]), b"a07"),
        }
    )
    assert read_file(content).cells == {"view": ["a", None, "b"], "text": ["a", None, None]}


def test_delta_coded_text(read_file):
    encoding = {"a": "DELTA_BYTE_ARRAY"}
    content = parquet({"a": ["x", "y"]}, use_dictionary=False, column_encoding=encoding)
    assert read_file(content).cells == {"a": ["x", "y"]}


def test_no_damaged_footer_byte_ends_the_process(read_file):
    """Arrow aborts, rather than raises, on some ways of asking about a damaged column chunk."""
    content = parquet({"g": ["a", None]}, store_schema=False)
    footer = range(len(content) - 8 - int.from_bytes(content[-8:-4], "little"), len(content) - 8)
    outcomes = set()
    for position in footer:
        try:
            read_file(content[:position] + b"\0" + content[position + 1 :])
            outcomes.add("read")
        except InvalidError:
            outcomes.add("refused")
    assert outcomes == {"read", "refused"}


def test_several_parquet_files_are_one_table(tmp_path):
    def store(*tables):
        sources = [lambda table=table: io.BytesIO(parquet(table)) for table in tables]
        ingest_parquet(sources, tmp_path / "all", ReadOptions(), LIMITS)
        return pq.read_table(tmp_path / "all").to_pydict()

    first = {"x": [1], "g": ["a"]}
    assert store(first, {"g": ["b"], "x": [2.5]}) == {"x": [1, 2.5], "g": ["a", "b"]}
    for other in ({"g": ["b"]}, {"x": ["one"], "g": ["b"]}):
        with pytest.raises(InvalidError, match=r"File 2 .* 'x'"):
            store(first, other)


def test_row_groups_depend_on_the_shape_alone(tmp_path):
    batch = pa.record_batch({f"x{i}": pa.repeat(1.5, 10_000) for i in range(21)})
    write_batches([batch] * 7, tmp_path / "table")
    metadata = pq.read_metadata(tmp_path / "table")
    assert [metadata.row_group(i).num_rows for i in range(2)] == [65_536, 4_464]
    column = metadata.row_group(0).column(0)
    assert column.compression == "UNCOMPRESSED"
    assert (column.has_dictionary_page, column.is_stats_set) == (False, False)


def test_a_failed_write_leaves_no_file(tmp_path):
    def batches():
        yield pa.record_batch({"x": [1.0]})
        raise OSError(28, "No space left on device")

    with pytest.raises(OSError, match="No space"):
        write_batches(batches(), tmp_path / "table")
    assert list(tmp_path.iterdir()) == []


def test_workbook_with_a_title_errors_and_totals(read_file):
    rows = [
        [],
        [None, "Trial"],
        [None, "zip", "dose", "day"],
        [None, "02134", 1.5, date(2024, 2, 1)],
        [None, 10001, "#DIV/0!", "2024-04-03"],
        [],
        [None, "00501", "2,5", datetime(2024, 4, 25, 6)],
        [None, "Total", 4],
    ]
    upload = read_file(xlsx(rows))
    assert upload.cells == {
        "zip": ["02134", "10001", "00501"],
        "dose": [1.5, None, 2.5],
        "day": [datetime(2024, 2, 1), datetime(2024, 4, 3), datetime(2024, 4, 25, 6)],
    }
    assert upload.codes == ["rows_above_header", "totals_row", "leading_zeros"]
    assert read_file(xlsx(rows), header_row=3).cells == upload.cells


def test_choice_of_sheet(read_file, refusal):
    book = xlsx([["x", "y"], [1, 2], [3, 4]], Notes=[["About"], ["Made by us"]], Empty=[])
    upload = read_file(book)
    assert (upload.cells, upload.codes) == ({"x": [1, 3], "y": [2, 4]}, ["sheet_assumed"])
    assert read_file(book, sheet="notes").cells == {"About": ["Made by us"]}
    assert read_file(book, sheet="3").cells == upload.cells
    assert refusal(book, sheet="Empty").code == "empty_table"
    assert "'Notes'" in refusal(book, sheet="Other").detail


def test_json_numbers_are_never_read_by_a_decimal_mark(read_file):
    assert read_file('[{"x": 1.234}, {"x": "1.234"}]', decimal=",").cells == {"x": [1.234, 1234]}


def test_json_may_have_bare_nan_and_infinity(read_file):
    upload = read_file('[{"x": NaN, "g": "a NaN"}, {"x": -Infinity}]')
    assert upload.cells == {"x": [None, -inf], "g": ["a NaN", None]}


@pytest.mark.usefixtures("small_blocks")
def test_json_lines_may_bring_a_key_late_and_pass_the_document_limit(read_file):
    upload = read_file('{"x": 1}\n' * 3_000 + '{"y": 2}\n', {"max_json_bytes": 100})
    assert [(c.name, c.n_missing) for c in upload.info.columns] == [("x", 1), ("y", 3_000)]


@pytest.mark.parametrize(
    ("content", "code"),
    [
        ('{"x": 1,}', "invalid_json"),
        ("{'x': 1}", "invalid_json"),
        ('{"x": 1}\n{"x": 2}\n{"x"\n', "invalid_json"),
        ("[" * 5_000, "invalid_json"),
        ("[[1, 2]]", "invalid_shape"),
        ('{"rows": [{"x": 1}], "name": "a"}', "invalid_shape"),
        ('{"columns": {"x": 1}}', "invalid_shape"),
        ('{"columns": {"x": [1], "y": []}}', "ragged_columns"),
        ('{"data": [{"x": 1}]}', "nested_value"),
        (arrow(pa.table([[1], [2]], names=["", ""])), "duplicate_column"),
        ("[]", "empty_table"),
        ("{}", "empty_table"),
        (parquet({"x": [1]})[:-9], "damaged_file"),
        (parquet({"x": [b"\xff"]}), "empty_table"),
        (arrow({"x": [1]})[:-12], "damaged_file"),
        (xlsx([["x"], [1]])[:-30], "damaged_file"),
        (xlsx([["x"], [1]])[:-6] + b"\xff\xff\0\0\0\0", "damaged_file"),  # Parts before byte 0.
    ],
    ids=lambda value: ascii(value)[:30],
)
def test_refusals(refusal, content, code):
    assert refusal(content).code == code
