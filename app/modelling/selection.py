"""Which rows train the model, which test it, and which are left out."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from app.arrays import Floats, Ints, Mask, stable_order
from app.data.scanning.table_file import Rows, TableFile
from app.data.schema import Column
from app.errors import InvalidError, Notice, notice
from app.formula.binding import ComputedColumn
from app.formula.invalid_values import InvalidValue, build_invalid_value_error, find_invalid_weights
from app.modelling.computed_columns import matching, numbers
from app.modelling.plan import Plan
from app.schemas.fit_request import FitRequest


@dataclass(frozen=True, slots=True)
class Split:
    """The training and test rows as a model keeps them: each a range's ends, or a bit a row."""

    train: tuple[int, int] | bytes
    test: tuple[int, int] | bytes

    @classmethod
    def of(cls, train: Mask, test: Mask) -> Split:
        return cls(_pack(train), _pack(test))


@dataclass(frozen=True, slots=True)
class Selection:
    """`train` and `test` are in file order, and `ordered` is `train` in the order of `order_by`."""

    split: Split
    train: Rows
    test: Rows
    ordered: Rows
    dropped: Ints = field(default_factory=lambda: np.empty(0, dtype=np.intp))
    n_excluded: int = 0
    warnings: Sequence[Notice] = ()

    @classmethod
    def of(cls, split: Split, order: Ints | None) -> Selection:
        train = ordered = _unpack(split.train)
        if order is not None:
            is_all = len(train) == len(order) == train.indices[-1] + 1 == order.max() + 1
            kept = order if is_all else order[np.isin(order, train.to_array(), kind="table")]
            ordered = Rows(kept, reordered=True)
        return cls(split, train, _unpack(split.test), ordered)


def only(rows: Ints, n_rows: int, order: Ints | None = None) -> Selection:
    """Return the selection that trains on these rows, and tests on none."""
    train = np.zeros(n_rows, dtype=bool)
    train[rows] = True
    return Selection.of(Split.of(train, train[:1] & False), order)


def select_rows(plan: Plan, request: FitRequest) -> Selection:
    """Excluded rows take part in drawing the split, so that it is the same split less those."""
    n_rows = plan.dataset.file.n_rows
    warnings: list[Notice] = []
    wanted = np.ones(n_rows, dtype=bool)
    if request.exclude_rows:
        wanted[request.exclude_rows] = False
        rows = sorted(set(request.exclude_rows))
        warnings.append(notice("rows_excluded", f"{_count(len(rows))} in exclude_rows.", rows=rows))
    usable = np.ones(n_rows, dtype=bool)
    if plan.where:
        usable = matching(plan.dataset, plan.where)
    if plan.weights:
        usable &= ~_weightless(plan, plan.weights, wanted & usable, warnings)
    wanted &= usable
    dropped = _drop_incomplete(plan, usable, wanted, warnings)
    order = order_of(plan.dataset.file, plan.order_by) if plan.order_by else None
    test = _held_out(request, usable, order) & wanted
    usable &= wanted & ~test
    if not usable.any():
        reasons = " ".join(warning["message"] for warning in warnings)
        advice = "Lower test_size." if test.any() else "Try missing: impute, or fewer features."
        raise InvalidError("too_few_rows", f"No row is left to train on. {reasons} {advice}")
    selection, n_wanted = Selection.of(Split.of(usable, test), order), int(np.count_nonzero(wanted))
    return replace(selection, dropped=dropped, n_excluded=n_rows - n_wanted, warnings=warnings)


def _held_out(request: FitRequest, usable: Mask, order: Ints | None) -> Mask:
    test, n_usable = np.zeros_like(usable), int(np.count_nonzero(usable))
    n_test = math.ceil(request.test_size * n_usable)
    if n_test and request.split == "random":
        # The permutation that scikit-learn's train_test_split draws.
        chosen = np.random.RandomState(request.seed).permutation(n_usable)[:n_test]
        test[np.flatnonzero(usable)[chosen] if n_usable < len(usable) else chosen] = True
    elif n_test:
        test[(np.flatnonzero(usable) if order is None else order[usable[order]])[-n_test:]] = True
    return test


def _pack(mask: Mask) -> tuple[int, int] | bytes:
    count, first = int(np.count_nonzero(mask)), int(mask.argmax())
    is_range = mask[first : first + count].all()
    return (first, first + count) if is_range else np.packbits(mask).tobytes()


def _unpack(packed: tuple[int, int] | bytes) -> Rows:
    if isinstance(packed, tuple):
        return Rows(range(*packed))
    mask = np.unpackbits(np.frombuffer(packed, np.uint8)).view(bool)
    return Rows(_compact(np.flatnonzero(mask), len(mask)))


def _compact(positions: Ints, n_rows: int) -> Ints:
    return positions.astype(np.int32) if n_rows < 2**31 else positions


def _count(n_rows: int) -> str:
    return f"Left out {n_rows:,} row{'s' * (n_rows != 1)}"


def _weightless(plan: Plan, column: ComputedColumn, wanted: Mask, warnings: list[Notice]) -> Mask:
    weights = numbers(plan.dataset, column)
    if column.expression.function:  # Gaps drop a row, but what is undefined is a fault.
        gaps = [absent(plan.dataset.file, each) for each in column.columns]
        weights[np.isnan(weights) & ~np.any(gaps, axis=0)] = -np.inf
    zero: Mask = weights == 0
    if (invalid := wanted & find_invalid_weights(weights)).any():
        fault = InvalidValue(column.name, "invalid_weight", invalid)
        raise build_invalid_value_error(
            [fault], range(len(invalid)), f"It is {weights[invalid][0]:g}."
        )
    if (rows := np.flatnonzero(wanted & zero)).size:
        message = f"{_count(len(rows))} of weight 0."
        warnings.append(notice("zero_weight", message, column=column.name, rows=rows))
    return zero


def _drop_incomplete(plan: Plan, usable: Mask, wanted: Mask, warnings: list[Notice]) -> Ints:
    """Clear the incomplete rows from `usable`, and return those of them that were `wanted`."""
    missing = plan.recipe.missing
    needed = dict.fromkeys(plan.essential + (plan.inputs if missing != "impute" else []))
    counts, incomplete = {}, np.zeros_like(usable)
    for column in (column for column in needed if column.n_missing):
        gaps = absent(plan.dataset.file, column)
        usable &= ~gaps
        gaps &= wanted
        if count := int(np.count_nonzero(gaps)):
            if missing == "error":
                fault = InvalidValue(column.name, "missing_value", gaps)
                raise build_invalid_value_error(
                    [fault], range(len(gaps)), "Set missing to drop or impute."
                )
            counts[column.name] = count
            incomplete |= gaps
    if not counts:
        return np.empty(0, dtype=np.intp)
    dropped = np.flatnonzero(incomplete)
    by_column = ", ".join(f"{name} ({count:,})" for name, count in counts.items())
    message = f"{_count(len(dropped))} with missing values: {by_column}."
    only = next(iter(counts)) if len(counts) == 1 else None
    warnings.append(notice("rows_dropped", message, column=only, rows=dropped))
    return dropped


def absent(table: TableFile, column: Column) -> Mask:
    batches = table.iter_batches([column.name])
    return np.concatenate([batch.column(0).is_null().to_numpy(False) for batch in batches])


def order_keys(table: TableFile, column: Column) -> Floats:
    """Return numbers that sort as the column does, NaN where it is missing."""
    if column.type != "category":
        return table.read_numbers(column)
    codes, values = table.read_codes(column.name)
    return np.asarray(np.append(pc.rank(values.cast(pa.large_string())).to_numpy(), np.nan)[codes])


def order_of(table: TableFile, column: Column) -> Ints | None:
    """Return the rows in the column's order, ties as in the file; None if they already are."""
    keys = order_keys(table, column)
    if (keys[:-1] <= keys[1:]).all():
        return None
    return _compact(stable_order(keys), table.n_rows)
