"""What a fit's results must be read with, the gravest first."""

from collections.abc import Iterable, Iterator
from functools import partial

import numpy as np

from app.arrays import Floats
from app.data.names import quote, quote_all
from app.errors import Notice, notice
from app.modelling.fitted_model import FittedModel
from app.regression.inference import FitSummary
from app.regression.metrics import Metrics
from app.schemas.models import Coefficient

GRAVEST_FIRST = (
    # The results are not what they seem, or are null.
    *("not_converged", "constant_target", "perfect_fit", "no_inference", "too_few_clusters"),
    *("few_clusters", "local_breakdown", "leverage_one", "exact_majority", "groups_fail"),
    "nested_in_number",
    # The data is not all as it was sent.
    *("rows_dropped", "imputed", "levels_lost", "unseen_level", "zero_weight", "rows_excluded"),
    # Some terms are not as they were asked for.
    *("aliased", "constant_column", "column_left_out", "row_counter", "levels_pooled"),
)
_RANKS = {code: rank for rank, code in enumerate(GRAVEST_FIRST)}


def gravest_first(warnings: Iterable[Notice]) -> list[Notice]:
    return sorted(warnings, key=lambda warning: _RANKS.get(warning["code"], len(_RANKS)))


def merged(warnings: Iterable[Notice]) -> list[list[str]]:
    """Return the messages of each code, for a page that shows the first and counts the rest."""
    alike: dict[str, list[str]] = {}
    for warning in gravest_first(warnings):
        alike.setdefault(warning["code"], []).append(warning["message"])
    return list(alike.values())


def aliasing_warnings(model: FittedModel, coefficients: list[Coefficient]) -> Iterator[Notice]:
    ols, outcome = model.ols, "is 0" if model.recipe.penalty else "is null"
    for column in ols.aliased[ols.aliased >= model.first]:
        name = (row := coefficients[column - model.first])["term"]
        if ols.low[column] == ols.high[column] and not model.effects:
            message = f"{quote(name)} is the same in every training row, so its estimate {outcome}."
            yield notice("constant_column", message, column=name)
        elif row["aliased_with"] is not None:
            others = quote_all(row["aliased_with"])
            message = f"{quote(name)} is exactly determined by {others}, so its estimate is null."
            yield notice("aliased", message, column=name)


def no_inference(model: FittedModel, more: str = "") -> Notice:
    message = f"Standard errors and tests are null, because {model.why_no_inference}."
    return notice("no_inference", message + more)


def inference_warnings(
    model: FittedModel, isolated: list[int], summary: FitSummary
) -> Iterator[Notice]:
    ols = model.ols
    if model.covariance is None:
        held = [model.encoder.names[column] for column in model.at_bounds]
        yield no_inference(model, f" At a bound: {quote_all(held)}." * bool(held))
    elif model.scale and model.covariance.blind is not None and not model.recipe.clusters:
        message = (
            "Standard errors and tests are null where they depend on too few retained rows, such "
            "as a row that has leverage 1 once the outliers are rejected."
        )
        yield notice("leverage_one", message)
    elif not ols.tss:
        yield notice("constant_target", "The target never varies, so R² and the tests are null.")
    elif not ols.rss:
        message = "The model fits exactly, so tests and the likelihood are null."
        yield notice("perfect_fit", f"{message} Is the target computed from the features?")
    elif (corrections := model.covariance.corrections) is not None:
        yield from _few_clusters(model, corrections)
    elif isolated:
        message = (
            f"{model.recipe.covariance} learns nothing from a row of leverage 1, such as row "
            f"{isolated[0]}. Errors and tests that depend on one are null."
        )
        yield notice("leverage_one", message, rows=sorted(isolated))
    elif np.isnan(summary["f_statistic"]):
        has_terms = ols.rank > ols.intercept
        reason = "the covariance has too low a rank" if has_terms else "there is no term to test"
        yield notice("no_f_test", f"The F test is null, because {reason}.")


def _few_clusters(model: FittedModel, corrections: Floats) -> Iterator[Notice]:
    names, (multipliers, df) = model.encoder.names, corrections
    if untested := model.untested:
        yield notice(
            "too_few_clusters",
            f"Standard errors and tests are null for {quote_all(untested)}. Each rests on one or "
            "two clusters, whose own errors the fit absorbs, so nothing shows how far off it is.",
        )
    corrected = np.flatnonzero(np.isfinite(df) & (multipliers != 1))
    if widened := [column for column in corrected if column >= model.first]:
        yield notice(
            "few_clusters",
            f"Few clusters inform {quote_all([names[column] for column in widened])}, so the usual "
            "clustered errors would be too small. These are enlarged, and t has as few as "
            f"{df[widened].min():.1f} degrees of freedom. F tests that involve them are null.",
        )


def metric_warnings(**metrics: Metrics | None) -> Iterator[Notice]:
    undefined = partial(notice, "undefined_metric")
    for split, found in metrics.items():
        if not found:
            continue
        if not found["n"]:
            yield undefined(f"The {split} metrics are null: no row could be scored.")
        elif not np.isfinite(found["rss"]):
            yield undefined(f"Some {split} metrics are null: predictions overflow.")
        else:
            if np.isnan(found["mape"]):
                yield notice("mape_undefined", f"The {split} mape is null: a target value is zero.")
            if not found["tss"]:
                yield undefined(f"The {split} R² is null: the target is constant.")
