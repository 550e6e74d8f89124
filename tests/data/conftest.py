from dataclasses import replace

import pyarrow.parquet as pq
import pytest

from app.data.ingest import ingest_file
from app.data.options import ReadOptions
from app.data.readers import delimited, raw
from app.data.source_text import list_source_names
from app.errors import LeastwiseError
from tests.data.helpers import LIMITS, Upload, as_bytes


@pytest.fixture(scope="session")
def read_file(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tables")

    def read(content, limits=None, **options):
        source, stored = folder / "upload", folder / "stored.parquet"
        source.write_bytes(as_bytes(content))
        stored.unlink(missing_ok=True)
        try:
            info = ingest_file(
                source, stored, ReadOptions(**options), replace(LIMITS, **limits or {})
            )
        except LeastwiseError:
            assert not stored.exists()
            raise
        table = pq.ParquetFile(stored).read()
        return Upload(info, table.drop_columns(list_source_names(info.columns)))

    return read


@pytest.fixture
def refusal(read_file):
    def refuse(content, limits=None, **options):
        with pytest.raises(LeastwiseError) as caught:
            read_file(content, limits, **options)
        return caught.value

    return refuse


@pytest.fixture
def small_blocks(monkeypatch):
    """Lets a small file span many blocks."""
    monkeypatch.setattr(delimited, "_CHUNK", 512)
    monkeypatch.setattr(delimited, "_CHUNK_PER_COLUMN", 1)
    monkeypatch.setattr(raw, "BLOCK_CELLS", 1)
