"""Where the checkout's files are."""

import sys
from pathlib import Path

ROOT = Path(__file__).parents[2]
HOUSES = ROOT / "examples/houses.csv"
UV = Path(sys.executable).with_name("uv")
