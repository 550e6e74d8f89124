"""A request and a table to a fitted model."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import pyarrow as pa

from app.data.export import to_json_rows
from app.data.scanning.progress import Progress
from app.data.scanning.table import Table
from app.errors import Notice
from app.modelling.diagnosis import checked_fit
from app.modelling.estimation import Outcome
from app.modelling.group_metrics import with_group_metrics
from app.modelling.grouping import fit_groups
from app.modelling.plan import Plan, make_plan
from app.modelling.selection import Selection, select_rows
from app.modelling.warnings import gravest_first
from app.schemas.fit_request import FitRequest


def prepare_fit(dataset: Table, request: FitRequest) -> Callable[[Progress], Outcome]:
    """Refuse what can be refused quickly, and return the rest of the work."""
    plan, warnings = make_plan(request, dataset)

    def fit(progress: Progress) -> Outcome:
        progress.begin_stage(0.1)
        with dataset.file.cache_decoded_columns() as file:
            own = replace(plan, dataset=replace(dataset, file=file))
            return fit_rows(own, select_rows(own, request), request, progress, warnings)

    return fit


def fit_rows(
    plan: Plan,
    selection: Selection,
    request: FitRequest,
    progress: Progress,
    warnings: Sequence[Notice] = (),
) -> Outcome:
    pooled_progress = progress.create_detached() if plan.groups else progress
    done, training = checked_fit(plan, selection, request, pooled_progress)
    model, warnings = done.model, [*warnings, *done.result["warnings"]]
    if plan.groups:
        groups, more = fit_groups(training, model, request, progress)
        model, warnings = replace(model, groups=groups), warnings + more
        done = replace(done, result=with_group_metrics(done.result, model, training))
    others = [*model.key_columns, *(plan.weights.columns if plan.weights else ())]
    if names := list(dict.fromkeys(column.name for column in others)):
        first = plan.dataset.file.read(names, selection.train.slice(0, 1))
        model = replace(model, example=to_json_rows(pa.Table.from_batches([first]))[0])
    return replace(done, model=model, result=done.result | {"warnings": gravest_first(warnings)})
