"""Rows that the search's random sample must include: those with a rare value of an input.

Choosing rows by their inputs does not bias a regression on those inputs.
"""

import numpy as np

from app.arrays import Floats, Ints
from app.data.frame import Layout
from app.data.scanning.table_file import Rows
from app.data.schema import Column
from app.modelling.plan import Plan
from app.sampling import hash_row_indices, sample_rows

MIN_STRATUM_ROW_COUNT = 10
"""Enough to detect an effect of one residual standard deviation, at three standard errors."""
TYPICAL, LOW, HIGH, MISSING = range(4)
"""The strata of a number."""


def find_rare_rows(plan: Plan, train: Rows, sample_size: int) -> Ints:
    """Return the rows to add, so that each stratum of each input has enough in the sample."""
    if len(train) <= sample_size:
        return np.arange(0)
    file = plan.dataset.file
    rows = train.to_array()
    drawn = sample_rows(rows, sample_size / len(rows))
    added: list[Ints] = [np.arange(0)]
    for column in plan.inputs:
        if column.type == "category":
            added.append(
                _fill_strata(train.select_from(file.read_codes(column.name)[0]) + 1, drawn)
            )
            continue
        low, high = _compute_fences(file.read_frame(Layout([column]), Rows(rows[drawn])).numbers[0])
        if _may_have_atypical_values(column, low, high):
            values = train.select_from(file.read_numbers(column))
            strata = np.full(len(values), TYPICAL, np.int8)
            strata[values < low] = LOW
            strata[values > high] = HIGH
            strata[np.isnan(values)] = MISSING
            added.append(_fill_strata(strata, drawn))
    return file.get_original_rows(Rows(rows[np.unique(np.concatenate(added))])).to_array()


def _compute_fences(sample: Floats) -> tuple[float, float]:
    """Return the bounds of typical values: the sample's bulk, extended by its width each way."""
    ordered = np.sort(sample[~np.isnan(sample)])
    if len(ordered) < 2 * MIN_STRATUM_ROW_COUNT:
        return -np.inf, np.inf
    low = ordered[MIN_STRATUM_ROW_COUNT - 1]
    high = ordered[-MIN_STRATUM_ROW_COUNT]
    return low - (high - low), high + (high - low)


def _may_have_atypical_values(column: Column, low: float, high: float) -> bool:
    """Consult the column's stored range, which spares reading most columns."""
    if column.n_missing or column.low is None or column.high is None:
        return True
    return column.low < low or column.high > high


def _fill_strata(strata: Ints, drawn: Ints) -> Ints:
    """Return the indices of the pseudo-random rows that bring each stratum to the minimum count."""
    drawn_counts = np.bincount(strata[drawn], minlength=int(strata.max()) + 1)
    shortfalls = MIN_STRATUM_ROW_COUNT - drawn_counts
    is_eligible = (shortfalls > 0)[strata]
    is_eligible[drawn] = False
    indices = np.flatnonzero(is_eligible)
    indices = indices[np.lexsort((hash_row_indices(indices), strata[indices]))]
    sorted_strata = strata[indices]
    ranks = np.arange(len(indices)) - np.searchsorted(sorted_strata, sorted_strata)
    return indices[ranks < shortfalls[sorted_strata]]
