"""Writers for the formats under test, and a plain view of what was read."""

import io
from dataclasses import dataclass

import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq

from app.data.schema import TableInfo, TableLimits

LIMITS = TableLimits(
    max_columns=2_000,
    max_cells=10**9,
    max_sheet_cells=10**7,
    max_json_bytes=32 << 20,
    max_decoded_bytes=4 << 30,
)


@dataclass
class Upload:
    info: TableInfo
    table: pa.Table

    @property
    def cells(self):
        return self.table.to_pydict()

    @property
    def columns(self):
        return {column.name: column for column in self.info.columns}

    @property
    def codes(self):
        return [warning["code"] for warning in self.info.warnings]


def as_bytes(content):
    return content.encode() if isinstance(content, str) else content


def xlsx(rows, **other_sheets):
    """`other_sheets` come before the one that holds `rows`, which is named Data."""
    book = openpyxl.Workbook()
    book.remove(book.active)
    for name, content in {**other_sheets, "Data": rows}.items():
        sheet = book.create_sheet(name)
        for row in content:
            sheet.append(row)
    book.save(file := io.BytesIO())
    return file.getvalue()


def parquet(columns, **options):
    pq.write_table(pa.table(columns), file := io.BytesIO(), **options)
    return file.getvalue()


def arrow(columns, new=pa.ipc.new_stream, **options):
    table = pa.table(columns)
    with new(file := io.BytesIO(), table.schema, options=pa.ipc.IpcWriteOptions(**options)) as out:
        out.write_table(table)
    return file.getvalue()
