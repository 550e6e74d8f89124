"""A model for each group: the very fit that its rows would get alone."""

import pickle
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from app.arrays import Floats, Ints, Mask, code_order
from app.data.scanning.progress import Progress
from app.data.scanning.table_file import Rows
from app.diagnostics.finding import listing
from app.diagnostics.verdict import Verdict
from app.errors import InvalidError, Notice, notice
from app.formula.binding import ComputedColumn
from app.formula.nodes import (
    Variable,
)
from app.modelling.artifact import to_artifact
from app.modelling.computed_columns import learn_keys
from app.modelling.diagnosis import checked_fit
from app.modelling.estimation import Outcome
from app.modelling.fitted_model import FittedModel
from app.modelling.groups import Groups
from app.modelling.selection import only
from app.modelling.training import Training
from app.regression.by_group import factors, summarise_groups
from app.schemas.fit_request import FitRequest

MAX_GROUPS, MAX_GROUP_CELLS = 100_000, 20_000_000
MAX_CHECKED = 500
"""With more groups than this, each is checked when it is listed."""
HELD_CELLS = 4_000_000


def fit_groups(
    training: Training, pooled: FittedModel, request: FitRequest, progress: Progress
) -> tuple[Groups, list[Notice]]:
    plan, width = training.plan, len(pooled.ols.shift)
    parts = [
        ComputedColumn.from_expression(Variable(column.name), plan.dataset.columns)
        for column in plan.groups
    ]
    keys, codes = learn_keys(plan.dataset, parts, training.selection.train)
    if len(keys) > (most := min(MAX_GROUPS, MAX_GROUP_CELLS // width**2)):
        raise InvalidError(
            "too_many_groups",
            f"With these terms there may be {most:,} groups, and there are {len(keys):,}. For a "
            f"level for each and common slopes, write y ~ x | {keys.name}.",
        )
    sizes, fewest = np.bincount(codes), request.min_group_rows or 2 * pooled.ols.rank
    small = f"it has fewer than {fewest:,} rows (min_group_rows)"
    reasons = dict.fromkeys(np.flatnonzero(sizes < fewest).tolist(), small)
    is_checked = request.diagnose and len(keys) <= MAX_CHECKED
    summaries, left = np.empty((0, width + 4, width)), sizes >= fewest
    progress.begin_stage(0.3)
    if not is_checked and _is_summary_enough(pooled):
        summaries, is_sound = _summaries(replace(training, progress=progress), codes, sizes)
        left &= ~is_sound
    progress.begin_stage(0.95)
    artifacts, verdicts = {}, dict[int, Verdict]()
    asked = request.model_copy(update={"diagnose": is_checked})
    for code, done in fit_alone(training, asked, codes, np.flatnonzero(left), progress):
        if isinstance(done, InvalidError):
            reasons[code] = f"its own fit is refused: {done.detail.rstrip('.')}"
            continue
        artifacts[code] = pickle.dumps(to_artifact(replace(done.model, split=None)))
        verdicts |= {code: done.diagnosis["verdict"]} if done.diagnosis else {}
    groups = Groups(keys, sizes, summaries, artifacts, reasons, verdicts)
    return groups, list(_warnings(groups, request.diagnose and not is_checked))


def _is_summary_enough(pooled: FittedModel) -> bool:
    """Whether a group needs only its cross-products, of columns that it would not encode anew."""
    recipe, learned = pooled.recipe, pooled.encoder.state
    is_encoded = learned.constants or learned.statistics or learned.indicated
    is_plain = not (recipe.penalty or recipe.bounds or recipe.min_level_count or pooled.effects)
    return (
        is_plain and not is_encoded and (recipe.method, recipe.covariance) == ("ols", "classical")
    )


def _summaries(training: Training, codes: Ints, sizes: Ints) -> tuple[Floats, Mask]:
    rows = Rows(training.selection.train.to_array()[code_order(codes)], reordered=True)
    found = training.blocks(rows).scan(partial(summarise_groups, ends=np.cumsum(sizes)))
    return factors(list(found.values()))


def fit_alone(
    training: Training, request: FitRequest, codes: Ints, wanted: Ints, progress: Progress
) -> Iterator[tuple[int, Outcome | InvalidError]]:
    """`codes` has the group of each training row. Small groups are read many at a time."""
    if not wanted.size:
        return
    plan, selection, table = training.plan, training.selection, training.plan.dataset
    rows = selection.ordered.to_array()
    if selection.ordered.reordered:
        codes = codes[np.searchsorted(selection.train.to_array(), rows)]
    each = np.split(rows[code_order(codes)], np.cumsum(np.bincount(codes)))
    names, fitted = plan.read, 0
    for batch in _batches(wanted.tolist(), each, HELD_CELLS // len(names)):
        together = np.concatenate([each[code] for code in batch])
        is_held = len(together) <= HELD_CELLS // len(names)
        held, start = table.load_subset(names, Rows(together, True)) if is_held else table, 0
        for code in batch:
            progress.report((fitted := fitted + 1) / len(wanted))
            n_rows = len(each[code])
            if is_held:
                source = held.load_subset(names, Rows(range(start, start := start + n_rows)))
                chosen = only(np.arange(n_rows), n_rows)
            else:
                order = each[code] if selection.ordered.reordered else None
                source, chosen = table, only(each[code], table.file.n_rows, order)
            alone = replace(plan, dataset=source, is_part=True)
            try:
                yield code, checked_fit(alone, chosen, request, progress.create_detached())[0]
            except InvalidError as error:
                yield code, error


def _batches(codes: list[int], rows: Sequence[Ints], most: int) -> Iterator[list[int]]:
    batch, size = list[int](), 0
    for code in codes:
        if batch and size + len(rows[code]) > most:
            yield batch
            batch, size = [], 0
        batch.append(code)
        size += len(rows[code])
    yield batch


def _warnings(groups: Groups, is_put_off: bool) -> Iterator[Notice]:
    def some(codes: list[int]) -> str:
        labels = [groups.keys.format_label(code)[:60] for code in codes[:5]] + [""] * len(codes[5:])
        return f"{len(codes):,} of the {len(groups.keys):,} groups ({listing(labels)})"

    if failing := [code for code, found in groups.verdicts.items() if found["status"] == "fail"]:
        yield notice("groups_fail", f"A check fails in {some(failing)}. /groups says why.")
    if groups.pooled:
        message = f"The pooled model serves {some(sorted(groups.pooled))}. /groups says why."
        yield notice("pooled_group", message)
    if is_put_off:
        message = f"With over {MAX_CHECKED} groups, each is checked when /groups lists it."
        yield notice("groups_unchecked", message)
