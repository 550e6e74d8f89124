"""Per-row residuals and influence, sorted and paged by a scan that keeps only one page."""

from functools import partial
from typing import cast

import numpy as np

from app.arrays import Floats
from app.errors import bad_cursor, notice
from app.modelling.finished_fit import Fit
from app.regression.residuals import Residuals, collect
from app.regression.scan import Block, Top, highest
from app.schemas.analysis import Observation, ObservationPage

FIELDS = tuple(Observation.__annotations__)
SORTS = (*FIELDS, "abs_residual", "abs_studentized_residual")


def observe(residuals: Residuals, split: str, is_robust: bool = False) -> dict[str, Floats]:
    """Return each of FIELDS, on the scale of the formula's left side.

    A test row had no say in the fit, so its error varies more, not less, with its leverage.
    """
    residual, leverage = residuals.raw, residuals.leverage
    if split == "train":
        undefined = np.where(residuals.isolated, np.nan, 0.0)
        # No one row has a say in a robust scale, so there is none to leave out of it.
        scaled = residuals.standardized if is_robust else residuals.studentized
        studentized, cook = scaled + undefined, residuals.cooks_distance + undefined
    else:
        studentized = residuals.weighted / np.sqrt(1 + leverage) / (residuals.ols.sigma or np.nan)
        cook = np.full(len(residual), np.nan)
    actual, rows = residuals.response, residuals.block.rows.astype(float)
    found = (rows, actual, actual - residual, residual, studentized, leverage, cook)
    return dict(zip(FIELDS, found, strict=True))


def observations(
    fit: Fit, split: str, sort: str, limit: int, cursor: str | None
) -> ObservationPage:
    model = fit.predictor.model
    training = fit.training()
    after = (np.inf, -1.0) if cursor is None else _read_cursor(cursor)
    visit = partial(
        _page, is_robust=bool(model.scale), split=split, sort=sort, after=after, count=limit + 1
    )
    pages = collect(training.blocks(training.split(split)).compact, model.own, visit)
    found = pages.block.data.T[highest(pages.scores[0], pages.block.rows, limit + 1)]
    rows = found[:limit].tolist()
    items = [dict(zip(FIELDS, row, strict=False)) | {"row": int(row[0])} for row in rows]
    warnings = []
    if np.isnan(found[:limit]).any():
        message = (
            "Studentised residuals and Cook's distances are null for a row of leverage 1 and in an "
            "exact fit. Test rows have no Cook's distance."
        )
        warnings.append(notice("undefined_statistic", message))
    following = f"{rows[-1][-1].hex()}_{int(rows[-1][0])}" if len(found) > limit else None
    return {
        "items": cast(list[Observation], items),
        "next_cursor": following and following.replace("+", ""),
        "warnings": warnings,
    }


def _page(
    residuals: Residuals,
    is_robust: bool,
    split: str,
    sort: str,
    after: tuple[float, float],
    count: int,
) -> Top:
    fields, name = observe(residuals, split, is_robust), sort.removeprefix("-")
    key = np.abs(fields[name[4:]]) if name.startswith("abs_") else fields[name]
    score = np.nan_to_num(key if sort.startswith("-") else -key, nan=-np.inf)
    later = np.flatnonzero((score < after[0]) | ((score == after[0]) & (fields["row"] > after[1])))
    best = later[highest(score[later], later, count)]
    data = np.array([values[best] for values in (*fields.values(), score)])
    return Top(Block(data, residuals.block.rows[best]), data[-1:], count)


def _read_cursor(cursor: str) -> tuple[float, float]:
    try:
        score, row = cursor.split("_")
        return float.fromhex(score), float(row)
    except ValueError, OverflowError:
        raise bad_cursor() from None
