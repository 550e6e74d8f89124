"""The quick reader of small bodies, against the general one."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from app.data.few_rows import read_few_rows
from app.data.frame import Layout
from app.data.options import ReadOptions
from app.data.reading import read_any
from app.data.scanning.table import build_table_limits
from app.data.schema import Column
from app.settings import Settings

NUMBERS = [
    "1.5",
    "-0.25",
    "12",
    "1.234",
    "0.123",
    "1234.567",
    "-12.500",
    "2e-3",
    "1.250e3",
    "0",
    "",
]
ODD = ["007", "NA", " 3", "1 000", "5%", "1.2.3", '"4"', "Total", "#", "a;b", "1,5", "\t"]
CELLS = {
    "g": ["North", "Žilina", " padded ", "1.0", "NA", "", "Total"],
    "on": ["true", "FALSE", "yes", "1", ""],
    "day": ["2024-01-31", "01/02/2024", "2024-01-31T09:30:00+02:00", ""],
    "spare": ["x", "1,5", "2.5", ""],
}
TYPES = {"g": "category", "on": "boolean", "day": "datetime"}


@pytest.mark.parametrize("delimiter", ",;\t")
def test_it_agrees_or_else_declines(delimiter):
    random, n_read = np.random.default_rng(ord(delimiter)), 0
    for _ in range(300):
        names = random.choice([*"abc", *CELLS], random.integers(1, 6), replace=False).tolist()
        mark = random.choice([*".,"[: 1 + (delimiter != ",")]])
        numbers = [cell.replace(".", mark) for cell in NUMBERS]
        rows = [
            [
                random.choice(ODD if random.random() < 0.03 else CELLS.get(name, numbers))
                for name in names
            ]
            for _ in range(random.integers(1, 4))
        ]
        body = random.choice(["\n", "\r\n"]).join(
            map(delimiter.join, [names, *rows])
        ).encode() + b"\n" * random.integers(3)
        trained = {"decimal": random.choice([None, ".", ","]), "date_order": "dmy"}
        layout = Layout(
            [Column(n, TYPES.get(n, "number"), **trained) for n in names if n != "spare"]
        )
        options = ReadOptions(decimal=random.choice([None, None, None, ".", ","]))
        if quick := read_few_rows(body, layout, options):
            n_read += 1
            (found, notices) = quick
            (expected, theirs) = read_any(body, layout, options, build_table_limits(Settings()))
            assert_array_equal(found.numbers, expected.numbers, repr(body))
            assert_array_equal(
                *(
                    [np.array([*e.values, None])[e.codes] for e in f.labels]
                    for f in (found, expected)
                )
            )
            assert found.unreadable.keys() == expected.unreadable.keys(), body
            assert sorted(map(str, notices)) == sorted(map(str, theirs)), body
    assert n_read > 50
