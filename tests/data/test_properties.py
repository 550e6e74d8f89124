"""A table written in any supported form reads back the same, and no bytes crash the reader."""

import csv
import io
import random
from datetime import datetime

import orjson
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from app.data.frame import Layout
from app.data.options import ReadOptions
from app.data.reading import read_frame
from app.data.schema import Column
from app.errors import InvalidError, TooLargeError
from tests.data.helpers import LIMITS, arrow, parquet, xlsx

seeded = settings(derandomize=True, database=None, deadline=None, max_examples=25)

CELLS = {
    "amount": st.floats(allow_nan=False, allow_infinity=False),
    "count": st.integers(-(10**9), 10**9).map(float),
    "größe, m": st.integers(-(10**9), 10**9).map(lambda cents: cents / 100),
    "place": st.sampled_from(["Köln", "a, b", 'say "hi"', "x;y|z", "two\nlines", "São Paulo"]),
    "ok": st.booleans(),
    "day": st.dates(datetime(1950, 1, 1).date(), datetime(2100, 1, 1).date()).map(
        lambda day: datetime(day.year, day.month, day.day)
    ),
}
# Shows each convention, as any real table of some length does.
TELLING_ROW = dict(zip(CELLS, [0.5, 2e6, 0.25, "Köln", True, datetime(2024, 1, 31)], strict=True))


@st.composite
def tables(draw):
    names = ["amount", *draw(st.lists(st.sampled_from(list(CELLS)[1:]), min_size=1, unique=True))]
    cells = {name: CELLS[name] | st.none() for name in names} | {"amount": CELLS["amount"]}
    rows = draw(st.lists(st.fixed_dictionaries(cells), max_size=3))
    rows.insert(draw(st.integers(0, len(rows))), TELLING_ROW)
    return {name: [row[name] for row in rows] for name in names}


def rows_of(table):
    return [list(row) for row in zip(*table.values(), strict=True)]


def records_of(table):
    return [dict(zip(table, row, strict=True)) for row in rows_of(table)]


WRITERS = {
    "parquet": parquet,
    "arrow stream": arrow,
    "arrow file": lambda table: arrow(table, pa.ipc.new_file, compression="lz4"),
    "json list": lambda table: orjson.dumps(records_of(table), option=orjson.OPT_INDENT_2),
    "json rows": lambda table: orjson.dumps({"rows": records_of(table)}),
    "json columns": lambda table: orjson.dumps({"columns": table}),
    "json lines": lambda table: b"\r\n".join(map(orjson.dumps, records_of(table))),
    "xlsx": lambda table: xlsx([list(table), *rows_of(table)]),
}


@pytest.mark.parametrize("form", WRITERS)
@seeded
@given(table=tables())
def test_typed_formats_read_back(read_file, form, table):
    if form == "xlsx":  # Its writer keeps only 15 digits.
        table["amount"] = [float(f"{value / 2:.15g}") for value in table["amount"]]
    assert read_file(WRITERS[form](table)).cells == table


@settings(seeded, max_examples=200)
@given(
    table=tables(),
    delimiter=st.sampled_from(",;\t|"),
    marks=st.sampled_from([("", "."), ("", ","), (",", "."), (".", ","), ("\xa0", ",")]),
    dates=st.sampled_from(["%Y-%m-%d", "%d/%m/%Y", "%m/%d/%Y", "%d.%m.%Y %H:%M", "%d %b %Y"]),
    missing=st.sampled_from(["", "NA", "null"]),
    ending=st.sampled_from(["\n", "\r\n", "\r"]),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "cp1252"]),
    title=st.sampled_from([[], [["Report"], []]]),
    trailing=st.sampled_from([[], [""]]),
)
def test_delimited_text_reads_back(
    read_file, table, delimiter, marks, dates, missing, ending, encoding, title, trailing
):
    def spell(name, value):
        if value is None:
            return "" if name == "place" else missing
        if isinstance(value, float):
            return f"{value:,}".translate({ord(","): marks[0], ord("."): marks[1]})
        return value.strftime(dates) if name == "day" else str(value)

    rows = [[spell(*cell) for cell in row.items()] for row in records_of(table)]
    file = io.StringIO()
    csv.writer(file, delimiter=delimiter, lineterminator="\n").writerows(
        title + [row + trailing for row in [list(table), *rows]]
    )
    assert read_file(file.getvalue().replace("\n", ending).encode(encoding)).cells == table


SAMPLE = {name: [value, None, value] for name, value in TELLING_ROW.items()}
SAMPLES = {form: write(SAMPLE) for form, write in WRITERS.items()} | {
    "csv": 'Title\namount;place;day\n"1.234,5 €";Köln;31.01.2024\n(3);NA;\nTotal;;1\n'.encode()
}


@pytest.mark.parametrize("form", SAMPLES)
def test_damaged_bytes_are_read_or_refused(read_file, form):
    layout = Layout([Column("amount", "number"), Column("place", "category")])
    generator = random.Random(form)
    n_refused = 0
    for _ in range(60):
        content = bytearray(SAMPLES[form])
        for _ in range(generator.randint(1, 4)):
            content[generator.randrange(len(content))] = generator.choice(b'\0\x01\x7f\xff",;\n9')
        try:
            upload = read_file(bytes(content))
            assert upload.info.n_rows == upload.table.num_rows
            read_frame(bytes(content), layout, ReadOptions(), LIMITS)
        except InvalidError, TooLargeError:
            n_refused += 1
    assert n_refused > 0
