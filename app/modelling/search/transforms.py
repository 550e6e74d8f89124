"""The transforms that remedies and automatic models try on a target."""

import numpy as np

from app.arrays import Floats

FEWEST_VALUES = 5
WORDS = {"log": "the log of {}", "log1p": "the log of 1 + {}", "sqrt": "the square root of {}"}


def transforms_of(values: Floats, lowest: float) -> list[str]:
    """Any log comes first. `lowest` is of every row that must have the transform."""
    if lowest < 0 or len(np.unique(values)) < FEWEST_VALUES:
        return []
    return ["log" if lowest else "log1p"] * bool(lowest or np.median(values) >= 3) + ["sqrt"]
