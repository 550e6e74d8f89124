"""The small datasets in tests/cases, as tables."""

from app.data.options import ReadOptions
from app.data.scanning.table import Table
from app.settings import Settings
from tests.support.paths import ROOT


def get_case_path(name):
    return ROOT / "tests" / "cases" / f"{name}.csv"


def load_case(name):
    return Table.from_file(get_case_path(name), ReadOptions(), Settings())[0]
