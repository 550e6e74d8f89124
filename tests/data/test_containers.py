"""Tables as they are published: packed, in other workbooks, and from other programs."""

import bz2
import gzip
import io
import lzma
import zipfile
from compression import zstd
from datetime import datetime

import duckdb
import numpy as np
import openpyxl
import pandas as pd
import polars
import pyarrow as pa
import pytest
import xlwt

from app.data.frame import Layout
from app.data.options import ReadOptions
from app.data.reading import read_frame
from app.data.schema import Column
from app.errors import InvalidError
from tests.data.helpers import LIMITS, arrow, parquet, xlsx

TEXT = b"g,x\na,1.5\nb,2\n"
CELLS = {"g": ["a", "b"], "x": [1.5, 2]}
MERGED = {"g": ["a", "a", "a", "b"], "x": [1, 2, 3, 4]}


def written(write):
    write(file := io.BytesIO())
    return file.getvalue()


def zipped(**members):
    with zipfile.ZipFile(file := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return file.getvalue()


def xls(rows, merge=None):
    book = xlwt.Workbook()
    sheet, dated = book.add_sheet("Data", True), xlwt.easyxf(num_format_str="yyyy-mm-dd")
    for (line, position), cell in np.ndenumerate(np.array(rows, object)):
        if cell is not None:
            sheet.write(line, position, cell, *[dated] * isinstance(cell, datetime))
    if merge:
        sheet.merge(*merge)
    return written(book.save)


def ods(rows):
    table = f'<table:table table:name="Data">{rows}</table:table>'
    spaces = " ".join(
        f'xmlns:{name}="urn:oasis:names:tc:opendocument:xmlns:{name}:1.0"'
        for name in ("office", "table", "text")
    )
    body = f"<office:body><office:spreadsheet>{table}</office:spreadsheet></office:body>"
    with zipfile.ZipFile(io.BytesIO(PACKED["ods"]())) as model:
        parts = {name: model.read(name) for name in model.namelist()}
    content = f"<office:document-content {spaces}>{body}</office:document-content>"
    return zipped(**parts | {"content.xml": content})


def ods_row(*cells, attributes=""):
    return f"<table:table-row {attributes}>{''.join(cells)}</table:table-row>"


def ods_cell(value, attributes=""):
    kind = 'office:value-type="string"'
    kind = kind if isinstance(value, str) else f'office:value-type="float" office:value="{value}"'
    return f"<table:table-cell {kind} {attributes}><text:p>{value}</text:p></table:table-cell>"


PACKED = {
    "gz": lambda: gzip.compress(TEXT),
    "bz2": lambda: bz2.compress(TEXT, 3),
    "xz": lambda: lzma.compress(TEXT),
    "zstd": lambda: pa.compress(TEXT, "zstd", asbytes=True),
    "json.gz": lambda: gzip.compress(pd.DataFrame(CELLS).to_json(orient="records").encode()),
    "zip": lambda: zipped(data=TEXT),
    "zip with notes": lambda: zipped(
        **{"d/": "", "d/README.txt": "Hi", "d/t.csv": TEXT, "__MACOSX/d/._t.csv": b"\0"}
    ),
    "zip of parquet": lambda: zipped(**{"t.parquet": parquet(CELLS)}),
    "zip of xlsx": lambda: zipped(**{"t.xlsx": xlsx([["g", "x"], ["a", 1.5], ["b", 2]])}),
    "xls": lambda: xls([["g", "x"], ["a", 1.5], ["b", 2]]),
    "ods": lambda: written(lambda f: pd.DataFrame(CELLS).to_excel(f, engine="odf", index=False)),
    "polars": lambda: written(polars.DataFrame(CELLS).write_ipc),
    "polars packed": lambda: written(
        lambda file: polars.DataFrame(CELLS, {"g": polars.Categorical, "x": float}).write_ipc(
            file, compression="zstd"
        )
    ),
}


@pytest.mark.parametrize("form", PACKED)
def test_a_form_reads_as_the_plain_file(read_file, form):
    upload = read_file(PACKED[form]())
    assert (upload.cells, upload.codes) == (CELLS, [])
    frame, _ = read_frame(PACKED[form](), Layout([Column("x", "number")]), ReadOptions(), LIMITS)
    assert frame.numbers.tolist() == [CELLS["x"]]


@pytest.mark.parametrize("form", PACKED)
def test_a_form_cut_short_is_refused(refusal, form):
    content = PACKED[form]()
    assert refusal(content[: len(content) * 2 // 5]).status == 422


@pytest.mark.parametrize(
    "content",
    [
        lambda: gzip.compress(b"x\n" + b"1\n" * 1_000_000),
        lambda: bz2.compress(b"x\n" + b"1\n" * 1_000_000),
        lambda: zipped(data=b"x\n" + b"1\n" * 1_000_000),
        lambda: ods(ods_row(ods_cell(1), attributes='table:number-rows-repeated="999999999"')),
        lambda: ods(ods_row(ods_cell("a" * 999, 'table:number-columns-repeated="1500"'))),
        lambda: ods(ods_row(ods_cell('a<text:s text:c="999999999"/>'))),
        lambda: xls([["t"], *[["a" * 30_000]] * 100]),
        lambda: written(
            lambda f: polars.DataFrame({"x": [0.0] * 10**6}).write_ipc(f, compression="zstd")
        ),
    ],
)
def test_what_unpacks_past_the_limit_is_refused(refusal, content):
    assert refusal(content(), {"max_decoded_bytes": 1_000_000}).status == 413


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (lambda: zipped(**{"train.csv": TEXT, "test.csv": TEXT}), "'train.csv', 'test.csv'"),
        *(
            (
                lambda v=version: written(lambda f: pd.DataFrame(CELLS).to_stata(f, version=v)),
                "Stata",
            )
            for version in (114, 118)
        ),
        (lambda: b"$FL2@(#) SPSS DATA FILE" + bytes(range(256)), "SPSS"),
        (lambda: gzip.compress(b"X\n\0\0\0\3" + bytes(range(256))), "R's"),
        (lambda: written(lambda file: np.save(file, np.arange(999.0))), "not text"),
    ],
)
def test_other_formats_are_named(refusal, content, words):
    error = refusal(content())
    assert (error.code, words in error.detail) == ("unsupported_format", True)


@pytest.mark.parametrize(
    ("workbook", "name", "part"),
    [
        (PACKED["ods"], "Configurations2/accelerator/current.xml", ""),
        (
            lambda: xlsx([["g", "x"], ["a", 1.5], ["b", 2]]),
            "xl/pivotCache/pivotCacheDefinition1.xml",
            '<sharedItems><s v="[Data].[g].[a]" c="a"/></sharedItems>',
        ),
    ],
    ids=["empty settings", "pivot captions"],
)
def test_parts_that_are_no_sheets_do_no_harm(read_file, workbook, name, part):
    with zipfile.ZipFile(io.BytesIO(workbook())) as archive:
        parts = {each: archive.read(each) for each in archive.namelist()}
    assert read_file(zipped(**parts | {name: part})).cells == CELLS


@pytest.mark.parametrize(("n_above", "options"), [(1, {}), (1, {"sheet": "1"}), (100, {})])
def test_a_duration_past_any_calendar_is_refused(refusal, n_above, options):
    book = openpyxl.Workbook()
    for row in [["g", "x"], *[["a", 1]] * n_above, ["b", 1e15]]:
        book.active.append(row)
    book.active.cell(n_above + 2, 2).number_format = "[h]:mm"
    assert refusal(written(book.save), **options).code == "damaged_file"


def test_cells_merged_downwards(read_file):
    rows = [["g", "x"], ["a", 1], [None, 2], [None, 3], ["b", 4]]
    book = openpyxl.load_workbook(io.BytesIO(xlsx([[], *([None, *row] for row in rows)])))
    book.active.merge_cells("B3:B5")
    covered = "<table:covered-table-cell/>"
    firsts = [
        ods_cell("g"),
        ods_cell("a", 'table:number-rows-spanned="3"'),
        covered,
        covered,
        ods_cell("b"),
    ]
    sheet = "".join(ods_row(a, ods_cell(row[1])) for a, row in zip(firsts, rows, strict=True))
    for content in (written(book.save), xls(rows, (1, 3, 0, 0)), ods(sheet)):
        assert read_file(content).cells == MERGED


def test_dates_and_booleans_in_xls(read_file):
    cells = read_file(xls([["day", "ok"], [datetime(2024, 1, 31), True], [None, False]])).cells
    assert cells == {"day": [datetime(2024, 1, 31), None], "ok": [True, False]}


def test_sparks_last_day(read_file):
    days = {"until": [datetime(9999, 12, 31), datetime(2024, 1, 31)]}
    assert (
        read_file(parquet(days, use_deprecated_int96_timestamps=True, store_schema=False)).cells
        == days
    )


def test_duckdbs_infinity_is_missing(read_file, tmp_path):
    rows = "('2024-01-31'), ('infinity'), ('-infinity')"
    query = f"SELECT t::date a, t::timestamp b, t::timestamptz c, 1 x FROM (VALUES {rows}) v(t)"
    duckdb.sql("SET TimeZone = 'UTC'")
    duckdb.sql(query).write_parquet(str(tmp_path / "x.parquet"))
    cells = read_file((tmp_path / "x.parquet").read_bytes()).cells
    assert cells["a"] == cells["b"] == cells["c"] == [datetime(2024, 1, 31), None, None]


@pytest.mark.parametrize("write", [parquet, arrow])
def test_bytes_are_left_out_unless_they_are_text(read_file, write):
    upload = read_file(write({"g": [b"a", b"b"], "shape": [b"ok", b"\x01\xff"], "x": [1.5, 2]}))
    assert (upload.cells, upload.codes) == (CELLS, ["column_skipped"])


HALVES = [b"x,y\n" + b"1,2\n" * 50, b"".join(b"%d,4\n" % value for value in range(50))]
COMPRESSORS = {"gzip": gzip.compress, "bzip2": bz2.compress, "xz": lzma.compress}
COMPRESSORS["zstd"] = zstd.compress
SKIPPABLE_ZSTD_FRAME = b"\x50\x2a\x4d\x18\x04\x00\x00\x00size"


@pytest.mark.parametrize(
    ("codec", "prefix", "padding"),
    [
        *((codec, b"", b"") for codec in COMPRESSORS),
        ("xz", b"", bytes(8)),
        ("gzip", b"", bytes(8)),
        ("zstd", SKIPPABLE_ZSTD_FRAME, SKIPPABLE_ZSTD_FRAME),  # As pzstd writes
    ],
)
def test_every_concatenated_stream_is_read(read_file, codec, prefix, padding):
    content = prefix + padding.join(map(COMPRESSORS[codec], HALVES))
    assert read_file(content).cells["y"] == [2] * 50 + [4] * 50


@pytest.mark.parametrize("codec", COMPRESSORS)
def test_damage_in_a_later_stream_loses_no_rows(read_file, codec):
    first, second = map(COMPRESSORS[codec], HALVES)
    if codec == "zstd":  # Only with its optional checksum can zstd notice every changed byte.
        second = zstd.compress(HALVES[1], options={zstd.CompressionParameter.checksum_flag: 1})
    expected = read_file(first + second).cells
    truncated = [second[:length] for length in range(1, len(second))]
    changed = [
        second[:index] + bytes([second[index] ^ 0xFF]) + second[index + 1 :]
        for index in range(len(second))
    ]
    error_codes = []
    for damaged in [*truncated, *changed]:
        try:
            assert read_file(first + damaged).cells == expected  # Some header fields are unused.
        except InvalidError as error:
            error_codes.append(error.code)
    assert set(error_codes) == {"damaged_file"}
    assert len(error_codes) > len(truncated)


def test_damaged_zstd_zip_member_is_rejected(refusal):
    with zipfile.ZipFile(file := io.BytesIO(), "w", zipfile.ZIP_ZSTANDARD) as archive:
        archive.writestr("table.csv", b"".join(HALVES))
    content = file.getvalue().replace(b"\x28\xb5\x2f\xfd", b"\x28\xb5\x2f\x00")
    assert refusal(content).code == "damaged_file"


@pytest.mark.parametrize(
    "members",
    [
        {"data.txt": TEXT, "meta.json": '[{"source": "survey"}]'},
        {"data.txt": b"x y\n1 2\n3 4\n", "data.json": '[{"source": "survey"}]'},
        {"data": b"x\n1\n2\n", "codebook.csv": b"name,meaning\nx,length\n"},
        {"data.csv.gz": gzip.compress(TEXT), "codebook.csv": b"name,meaning\nx,length\n"},
    ],
)
def test_metadata_in_a_zip_does_not_become_the_table(refusal, members):
    error = refusal(zipped(**members))
    assert all(name in error.detail for name in members)


@pytest.mark.parametrize(
    "others",
    [
        {"notes.txt": "Lengths by group.\nThey were measured in 2020, by hand.\nAsk us.\n"},
        {"t.dta": b"<stata_dta>", "t.txt": TEXT, "paper.pdf": b"%PDF-"},
    ],
)
def test_notes_and_copies_in_a_zip_are_ignored(read_file, others):
    assert read_file(zipped(**{"t.csv": TEXT}, **others)).cells == CELLS
