"""Levels of a category in which a robust fit rejects half of the rows or more.

The fit's breakdown point protects the table as a whole. Within such a level, the retained rows are
no more credible than the rejected ones, so their agreement does not measure the estimate's error.
"""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from app.arrays import Floats
from app.data.names import quote_all
from app.errors import Notice, notice
from app.modelling.fitted_model import FittedModel
from app.regression.inference import BLIND_SHARE
from app.regression.ols import Line
from app.regression.residuals import Residuals, collect
from app.regression.sandwich import Covariance
from app.regression.scan import Blocks
from app.regression.solvers.robust import OUTLYING


@dataclass(frozen=True, slots=True)
class LocalBreakdown:
    """`directions` has a whitened unit row for each of the `level_names`."""

    level_names: list[str]
    directions: Floats

    def build_warning(self) -> Notice:
        return notice(
            "local_breakdown",
            f"The robust fit rejects half of the rows or more of {quote_all(self.level_names)}, "
            "so standard errors and tests that depend on those rows are null. Compare method ols.",
        )


def find_local_breakdown(model: FittedModel, blocks: Blocks) -> LocalBreakdown | None:
    """Return the levels in which at least half of the training rows are outliers, if any."""
    if not model.scale:
        return None
    level_names, selectors = _build_level_selectors(model)
    if not level_names:
        return None
    visit = partial(_sum_design_columns, line=model.line, scale=model.scale)
    row_counts, outlier_counts = collect(blocks, model.ols, visit) @ selectors.T
    is_broken = (2 * outlier_counts >= row_counts) & (row_counts > 0)
    if not is_broken.any():
        return None
    ols = model.ols
    selectors = selectors[is_broken]
    # A level's indicator is a combination of the centered columns, and so of the kept ones.
    selectors[:, 0] += selectors @ ols.shift[:-1]
    selectors += selectors[:, ols.aliased] @ ols.relations
    directions = selectors[:, ols.kept] @ ols.factor.T
    directions /= np.linalg.norm(directions, axis=1, keepdims=True)
    return LocalBreakdown([level_names[i] for i in np.flatnonzero(is_broken)], directions)


def exclude_directions(
    model: FittedModel, covariance: Covariance, directions: Floats
) -> Covariance:
    """Return the covariance with no standard error for whatever depends on `directions`."""
    corrections = covariance.corrections
    if corrections is not None:  # A coefficient's own correction would override `blind`.
        functions = model.ols.coefficient_functions
        overlap = np.linalg.norm(directions @ functions, axis=0)
        is_affected = overlap > BLIND_SHARE * np.linalg.norm(functions, axis=0)
        corrections = np.where(is_affected, np.nan, corrections)
    if covariance.blind is not None:
        directions = np.vstack([covariance.blind, directions])
    return replace(covariance, blind=directions, corrections=corrections)


def _build_level_selectors(model: FittedModel) -> tuple[list[str], Floats]:
    """Return each level's name, and the combination of [1 X] that is its indicator."""
    identity = np.eye(len(model.encoder.names))
    level_names: list[str] = []
    selectors: list[Floats] = []
    for term in model.encoder.terms:
        if not model.ols.indicators[term.columns].all():
            continue
        level_names += term.names
        selectors += list(identity[term.columns])
        if model.ols.intercept:
            level_names.append(f"the reference level of {term.name}")
            selectors.append(identity[0] - identity[term.columns].sum(axis=0))
    return level_names, np.array(selectors)


def _sum_design_columns(residuals: Residuals, line: Line, scale: float) -> Floats:
    """Sum [1 X] over all rows and over the outliers, shape (2, column_count)."""
    is_outlier = np.abs(residuals.weigh(residuals.of(line))) > OUTLYING * scale
    design = residuals.block.data[:-1]
    all_rows = np.append(len(is_outlier), design.sum(axis=1))
    outliers = np.append(np.count_nonzero(is_outlier), design[:, is_outlier].sum(axis=1))
    return np.array([all_rows, outliers])
