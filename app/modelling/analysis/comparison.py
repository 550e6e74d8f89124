"""Ranking models on the same rows, none of which they were fitted to."""

from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from app.arrays import Floats, Ints
from app.data.names import match_name, quote_all
from app.data.scanning.table import Table
from app.errors import InvalidError, Notice, notice
from app.formula.invalid_values import MAX_MAGNITUDE
from app.modelling.analysis.common_rows import CommonRows, Entrant
from app.modelling.analysis.lead import N_RUNS, Lead
from app.modelling.analysis.nesting import f_test, share_likelihood
from app.modelling.analysis.overlap import UNKNOWN_OVERLAP
from app.modelling.computed_columns import rows_where
from app.modelling.finished_fit import Fit
from app.modelling.fitted_model import FittedModel
from app.modelling.prediction.predictor import Predictor
from app.modelling.selection import order_keys
from app.modelling.warnings import metric_warnings
from app.regression.inference import fit_statistics
from app.regression.metrics import Errors, Metrics
from app.schemas.analysis import ComparedModel, Comparison, Recommendation


def compare(
    names: list[str], fits: Sequence[Fit], dataset: Table, where: str | None = None
) -> Comparison:
    predictors = [fit.predictor for fit in fits]
    targets = {predictor.model.target for predictor in predictors}
    if len(targets) > 1:
        raise InvalidError(
            "different_targets", f"The models predict different columns: {quote_all(targets)}."
        )
    trainings = [fit.training() if fit.has_rows else None for fit in fits]
    entrants = [
        Entrant.of(*each, dataset) for each in zip(names, predictors, trainings, strict=True)
    ]
    trial = CommonRows.choose(entrants, dataset, rows_where(dataset, where))
    actuals, errors = map(list, zip(*map(trial.errors, entrants), strict=True))
    scored = np.logical_and.reduce([np.abs(error) <= MAX_MAGNITUDE for error in errors])
    if not scored.any():
        detail = "No row can be predicted out of sample by every model. Give a new dataset_id."
        raise InvalidError("no_common_rows", detail)
    rows, actual, errors = trial.rows[scored], actuals[0][scored], [e[scored] for e in errors]
    metrics = [Errors.of(actual, error, len(scored) - len(rows)).metrics() for error in errors]
    ranking = np.argsort([found["rmse"] for found in metrics], kind="stable").tolist()
    models = [predictor.model for predictor in predictors]
    comparable = all(trainings) and share_likelihood(list(filter(None, trainings)), models)
    groupings = list(_groupings(models, dataset, rows))
    warnings = [
        *[UNKNOWN_OVERLAP] * (not all(trainings)),
        *metric_warnings(comparison=metrics[0]),
        *_warnings(errors, ranking, rows, comparable),
    ]
    return {
        "basis": trial.basis,
        "dataset_id": dataset.id,
        "n_common": len(rows),
        "models": [
            _describe(entrant, metrics[index], ranking.index(index) + 1, comparable)
            for index, entrant in enumerate(entrants)
        ],
        "f_test": f_test(predictors) if comparable else None,
        "recommendation": _recommend(entrants, errors, ranking, metrics, trial.basis, groupings),
        "warnings": warnings,
    }


def shared_dataset(predictors: list[Predictor]) -> str:
    ids = {predictor.model.recipe.dataset_id for predictor in predictors}
    if len(ids) > 1 or "" in ids:
        detail = (
            "The models were not fitted on one dataset here. Give a dataset_id to judge them on."
        )
        raise InvalidError("different_datasets", detail)
    return ids.pop()


def _describe(entrant: Entrant, metrics: Metrics, rank: int, comparable: bool) -> ComparedModel:
    predictor, model = entrant.predictor, entrant.predictor.model
    fit = fit_statistics(model.ols, model.covariance if comparable else None, model.ols.rss)
    return {
        "ref": entrant.reference,
        "model_id": predictor.id,
        "formula": str(model.encoder.formula),
        "n_terms": _size(entrant),
        "rank": rank,
        "metrics": metrics,
        "aic": fit["aic"],
        "bic": fit["bic"],
    }


def _size(entrant: Entrant) -> int:
    return int(np.count_nonzero(entrant.predictor.model.line.estimates))


def _recommend(
    entrants: list[Entrant],
    errors: list[Floats],
    ranking: list[int],
    metrics: list[Metrics],
    basis: str,
    groupings: list[Ints],
) -> Recommendation:
    """Take the best, or a smaller model whose squared errors are within a standard error of it."""
    best, n = ranking[0], len(errors[0])

    def rmse(index: int) -> str:
        value = metrics[index]["rmse"]
        return f"{value:,.0f}" if 1e4 <= value < 1e15 else f"{value:.5g}"

    close = [i for i in ranking if Lead.of(errors[i], errors[best]).is_close]
    chosen = min(close, key=lambda index: _size(entrants[index]))
    name, rival = entrants[chosen].reference, ranking[1] if chosen == best else best
    versus = (
        f"RMSE {rmse(chosen)} against {rmse(rival)} for {entrants[rival].reference}, on {n:,} rows"
        + ", each predicted from earlier ones" * (basis == "forward")
    )
    lead = Lead.of(errors[chosen], errors[rival], groupings)
    if chosen != best:
        message = f"Use {name}: it has fewer terms and predicts as well, within noise ({versus})."
    elif lead.is_decisive:
        message = f"Use {name}: it predicts clearly better ({versus})."
    elif lead.is_real:
        message = f"{name} predicts best ({versus}), but by too little to matter."
    else:
        message = f"{name} predicts best ({versus}), but the lead could be chance."
    return {
        "ref": name,
        "model_id": entrants[chosen].predictor.id,
        "decisive": lead.is_decisive,
        "difference": lead.difference,
        "message": message,
    }


def _groupings(models: list[FittedModel], dataset: Table, rows: Ints) -> Iterator[Ints]:
    """Yield the ways in which rows may share their luck: runs in time, and the models' clusters."""

    def columns(names: Iterable[str | None]) -> set[str]:
        return set(filter(None, (match_name(n, dataset.columns) for n in names if n)))

    times = [
        order_keys(dataset.file, dataset.columns[n])[rows]
        for n in columns(m.recipe.order_by for m in models)
    ]
    for keys in times or [rows.astype(np.float64)]:
        yield np.searchsorted(np.sort(keys), keys) * N_RUNS // len(rows)
    for name in columns(cluster for model in models for cluster in model.recipe.clusters):
        yield dataset.file.read_codes(name)[0][rows] + 1


def _warnings(
    errors: list[Floats], ranking: list[int], rows: np.ndarray, comparable: bool
) -> list[Notice]:
    warnings = []
    excess = errors[ranking[1]] ** 2 - errors[ranking[0]] ** 2
    top = int(excess.argmax())
    if excess[top] > excess.sum() > 1e-9 * (errors[ranking[0]] @ errors[ranking[0]]):
        message = f"Row {rows[top]} decides the result: without it, the runner-up would win."
        warnings.append(notice("one_row_decides", message, rows=[rows[top]]))
    if not comparable:
        need = "they need least-squares fits of the same left side, rows and weights"
        message = f"AIC, BIC and the F test are null: {need}."
        warnings.append(notice("likelihoods_not_comparable", message))
    return warnings
