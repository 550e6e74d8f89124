"""Test added columns against the right error stratum, where rows are repeats of units."""

import numpy as np
from scipy import special

from app.arrays import Floats, Ints, membership
from app.diagnostics.examined_model import Companion, ExaminedModel
from app.diagnostics.sharing import find_sharing
from app.diagnostics.trial_fit import TrialFit

MIN_STRATUM_DF = 0.01
"""Keeps the mean square of an empty stratum finite."""


def find_unit_codes(trial: TrialFit, model: ExaminedModel) -> Ints | None:
    """Return a unit code for each row of `trial`: its cluster, or a level that shares its error."""
    if trial.block.clusters is not None:
        clusters: Ints = trial.block.clusters[0]
        return np.unique(clusters, return_inverse=True)[1]
    if not (column := _find_unit_column(model)):
        return None
    sample_rows = model.trial.block.rows
    is_in_trial = np.isin(sample_rows, trial.block.rows)
    if not np.array_equal(sample_rows[is_in_trial], trial.block.rows):
        return None
    return np.unique(column.codes[is_in_trial], return_inverse=True)[1]


def _find_unit_column(model: ExaminedModel) -> Companion | None:
    for column in model.companions:
        if column.name == model.performance.unit:
            return column
    sharing = find_sharing(model)
    # Residuals that differ between the levels of an input are a lack of fit, not a unit effect.
    if not sharing or sharing.column.is_input or sharing.departure.status == "pass":
        return None
    return sharing.column


def compute_split_plot_p_value(trial: TrialFit, added: Floats, units: Ints) -> float:
    """Return the p-value of an F test of the orthonormal rows of `added`, given unit effects.

    As in a split-plot ANOVA, the part of a column that varies between units is tested against the
    residual mean square between units, and the rest against that within them. The degrees of
    freedom are Satterthwaite's.
    """
    if not len(added):
        return 1.0
    root_weights = trial.weigh(np.ones(len(units)))
    unit_norms = np.sqrt(np.bincount(units, root_weights**2))
    projection = membership(units, root_weights / unit_norms[units])

    def sum_squares_between(rows: Floats) -> float:
        return float(np.square(projection @ rows.T).sum())

    coefficients = added @ trial.weighted
    residuals = trial.weighted - coefficients @ added
    added_between = sum_squares_between(added)
    between_df = len(unit_norms) - sum_squares_between(trial.basis) - added_between
    within_df = trial.ols.df_residual - len(added) - between_df
    df = np.maximum([between_df, within_df], MIN_STRATUM_DF)
    between = sum_squares_between(residuals)
    mean_squares = np.maximum([between, residuals @ residuals - between], 0) / df
    between_fraction = min(added_between / len(added), 1.0)
    variance_parts = np.array([between_fraction, 1 - between_fraction]) * mean_squares
    variance = variance_parts.sum()
    if variance <= 0:
        return 0.0
    denominator_df = 1 / (np.square(variance_parts / variance) / df).sum()
    statistic = coefficients @ coefficients / len(added) / variance
    return float(special.fdtrc(len(added), denominator_df, statistic))
