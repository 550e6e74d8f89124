import io
import zipfile

import numpy as np
import pyarrow as pa
import pytest

from tests.data.helpers import arrow, parquet, xlsx

MEGABYTE = {"max_decoded_bytes": 1 << 20}


def repeated_text():
    return {"x": pa.DictionaryArray.from_arrays(np.zeros(100_000, np.int8), ["a" * 500_000])}


def workbook_with(cells, strings=""):
    """A workbook whose sheet holds the given XML."""
    parts = {
        "xl/worksheets/sheet1.xml": f"<worksheet><sheetData>{cells}</sheetData></worksheet>",
        "xl/sharedStrings.xml": f"<sst>{strings}</sst>",
    }
    with zipfile.ZipFile(io.BytesIO(xlsx([["x"]]))) as model:
        parts = {name: model.read(name) for name in model.namelist()} | parts
    with zipfile.ZipFile(file := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as book:
        for name, content in parts.items():
            book.writestr(name, content)
    return file.getvalue()


CASES = {
    "csv columns": (lambda: "a,b,c\n1,2,3\n", {"max_columns": 2}, "COLUMNS"),
    "json columns": (lambda: '{"a": 1, "b": 2, "c": 3}', {"max_columns": 2}, "COLUMNS"),
    "a line of commas": (lambda: "," * 100_000, {}, "COLUMNS"),
    "a giant line": (lambda: "x\n" + "1" * 5_000_000, {}, "COLUMNS"),
    "csv cells": (lambda: "a,b\n" + "1,2\n" * 6, {"max_cells": 11}, "CELLS"),
    "parquet cells": (lambda: parquet({"x": np.zeros(100)}), {"max_cells": 99}, "CELLS"),
    "arrow nulls": (lambda: arrow({"x": pa.nulls(10**6)}), {"max_cells": 99}, "CELLS"),
    "json document": (lambda: "[" + '{"x": 1},\n' * 20, {"max_json_bytes": 99}, "BODY_BYTES"),
    "parquet row": (
        lambda: parquet({"x": ["a" * 10_000]}),
        {"max_json_bytes": 999},
        "BODY_BYTES",
    ),
    "parquet dictionary": (
        lambda: parquet(repeated_text(), store_schema=False, write_statistics=False),
        {},
        "UPLOAD_BYTES",
    ),
    "arrow dictionary": (lambda: arrow(repeated_text()), {}, "UPLOAD_BYTES"),
    "arrow compression": (
        lambda: arrow({"x": np.zeros(200_000)}, compression="zstd"),
        MEGABYTE,
        "UPLOAD_BYTES",
    ),
    "far cell": (
        lambda: workbook_with('<row r="900000"><c r="XF900000"><v>1</v></c></row>'),
        {},
        "SHEET_CELLS",
    ),
    "far cell without a reference": (
        lambda: workbook_with('<row r="900000">' + "<c/>" * 50 + "<c><v>1</v></c></row>"),
        {},
        "SHEET_CELLS",
    ),
    "zip bomb": (lambda: workbook_with(" " * 2_000_000), MEGABYTE, "UPLOAD_BYTES"),
    "shared strings": (
        lambda: workbook_with(
            '<row><c t="s"><v>0</v></c></row>' * 100, f"<si><t>{'a' * 30_000}</t></si>"
        ),
        MEGABYTE,
        "UPLOAD_BYTES",
    ),
}


@pytest.mark.parametrize("case", CASES)
def test_input_past_a_limit_is_refused_by_its_setting(refusal, case):
    make, limits, setting = CASES[case]
    error = refusal(make(), limits)
    assert error.status == 413
    assert f"LEASTWISE_MAX_{setting}" in error.detail


def test_input_at_a_limit_is_read(read_file):
    assert read_file("a,b,\n1,2,\n", {"max_columns": 2, "max_cells": 2}).info.n_rows == 1


def test_a_far_cell_with_only_a_style_does_not_count(read_file):
    cells = (
        '<row><c t="inlineStr"><is><t>x</t></is></c></row><row><c><v>1</v></c></row>'
        '<row r="900000"><c r="XF900000" s="0"/></row>'
    )
    assert read_file(workbook_with(cells)).cells == {"x": [1]}
