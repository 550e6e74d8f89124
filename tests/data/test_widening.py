"""Narrow floats are read as their shortest decimal."""

import numpy as np
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal

from app.data.frame import Layout
from app.data.options import ReadOptions
from app.data.parsed import read_cells, read_columns, read_records
from app.data.reading import read_frame
from app.data.schema import Column
from app.data.widening import convert_to_float64, restore_decimals
from tests.data.helpers import LIMITS, arrow, parquet

DOSES = [0.1, 0.2, 0.3]
NARROW_TYPES = [np.float32, np.float16]


def test_float32_matches_numpys_shortest_repr():
    random = np.random.default_rng(0)
    values = np.concatenate(
        [
            random.integers(0, 2**32, 50_000, dtype=np.uint32).view(np.float32),
            random.normal(size=50_000).astype(np.float32),
            (random.normal(size=50_000) * 1e9).astype(np.float32),
            (random.integers(0, 2**24, 20_000) / 64).astype(np.float32),  # Decimal ties
            np.ldexp(np.float32(1), np.arange(-149, 128)),  # Asymmetric rounding intervals
            np.array([0, -0.0, np.inf, -np.inf, np.nan], np.float32),
        ]
    )
    assert_array_equal(convert_to_float64(values), [float(str(value)) for value in values])


@pytest.mark.parametrize("dtype", NARROW_TYPES)
@pytest.mark.parametrize("write_file", [parquet, arrow])
def test_files_give_the_decimals_that_were_written(read_file, write_file, dtype):
    doses = pa.array(np.array([*DOSES, np.nan], dtype), from_pandas=True)
    content = write_file({"dose": doses})
    assert read_file(content).cells["dose"] == [*DOSES, None]
    frame, _ = read_frame(content, Layout([Column("dose", "category")]), ReadOptions(), LIMITS)
    assert frame.labels[0].values == ["0.1", "0.2", "0.3"]


@pytest.mark.parametrize("dtype", NARROW_TYPES)
@pytest.mark.parametrize("options", [ReadOptions(), ReadOptions(na_values="-1")])
def test_arrays_give_the_decimals_that_were_written(dtype, options):
    doses = np.array(DOSES, dtype)
    layout = Layout([Column("dose", "number")])
    assert read_cells(doses, layout, options).numbers.tolist() == [DOSES]
    assert read_columns({"dose": doses}, layout, options)[0].numbers.tolist() == [DOSES]
    rows = [{"dose": dose} for dose in doses]
    assert read_records(rows, layout, options)[0].numbers.tolist() == [DOSES]


def test_only_exact_narrow_values_are_restored():
    values = np.array([0.20000000298023224, 0.123456789012, 1e300])
    assert restore_decimals(values, np.dtype("f4")).tolist() == [0.2, 0.123456789012, 1e300]
