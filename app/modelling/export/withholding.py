"""Removing from a model the sums over levels of one or two rows, which would be those rows.

Predictions do not change. Nor do the intervals of rows outside those levels.
"""

from dataclasses import replace

import numpy as np
from scipy import linalg

from app.arrays import Floats, Ints, Mask
from app.modelling.export.small_levels import MIN_DISCLOSED_ROWS, find_small_directions
from app.modelling.fitted_model import FittedModel
from app.regression.absorption import Absorbed
from app.regression.ols import Line
from app.regression.sandwich import Covariance
from app.regression.summary import invert

NOISE = 1e-9
ROUNDING_DEVIATIONS = 4
"""A rounded mean locates one row only to within this many standard deviations."""


def withhold_small_levels(model: FittedModel, level_counts: Ints | None) -> FittedModel:
    """Return `model` without the values of its small levels.

    `level_counts` has the rows of each fixed-effect level; None withholds every level.
    """
    directions = find_small_directions(model)
    is_exclusive = _find_exclusive_columns(directions)
    if model.absorbed and not model.is_automatic:  # Random intercepts keep no means of inputs.
        model = _withhold_level_means(model, model.absorbed, level_counts, is_exclusive)
        directions[:, 0] = 0.0  # They now apply to columns less their level means.
    else:
        directions[:, 0] += directions[:, 1:] @ model.ols.shift[1:-1]
    if not directions.any():
        return model
    model = _withhold_cross_products(model, directions, is_exclusive)
    return _withhold_column_statistics(model, is_exclusive)


def _find_exclusive_columns(directions: Floats) -> Mask:
    """Mark the columns of [1 X] that are zero outside the small levels."""
    is_exclusive = directions[np.count_nonzero(directions, axis=1) == 1].any(axis=0)
    is_exclusive[0] = False
    return np.asarray(is_exclusive)


def _withhold_level_means(
    model: FittedModel, absorbed: Absorbed, level_counts: Ints | None, is_exclusive: Mask
) -> FittedModel:
    """Keep only the estimated effect of each small fixed-effect level."""
    ols = model.ols
    slopes = model.line.centred[1:]
    counts = np.zeros(len(absorbed.sizes) - 1) if level_counts is None else level_counts
    is_withheld = np.append(counts < MIN_DISCLOSED_ROWS, False)
    means = absorbed.effects[:, :-1].copy()
    center = ols.shift[1:-1].copy()
    if (columns := np.flatnonzero(is_exclusive[1:])).size:
        # The level means of such a column are a small level's values, divided by a count.
        uncentered = means[:, columns]
        uncentered[: absorbed.n_levels[0]] += center[columns]
        is_withheld |= (np.abs(uncentered) > NOISE * np.abs(uncentered).max(axis=0)).any(axis=1)
        is_withheld[-1] = True
        means[:, columns] = 0.0
        center[columns] = 0.0
    if not is_withheld.any():
        return model

    sizes = absorbed.sizes.copy()
    has_derivable_level = False
    for indices in np.split(np.arange(len(counts)), np.cumsum(absorbed.n_levels[:-1])):
        withheld = indices[is_withheld[indices]]
        disclosed = indices[~is_withheld[indices]]
        if not withheld.size:
            continue
        if model.recipe.weights:
            sizes[withheld] = sizes[disclosed].min() if disclosed.size else 1.0
        if disclosed.size and counts[withheld].sum() < MIN_DISCLOSED_ROWS:
            # Means that sum to zero would give the withheld one as the others' remainder.
            step = np.average(means[disclosed], axis=0, weights=sizes[disclosed])
            means[disclosed] -= step
            center += step
            has_derivable_level = True
    is_withheld[-1] |= has_derivable_level
    means[is_withheld] = 0.0
    loadings = absorbed.loadings
    if loadings is not None:
        loadings = np.where(is_withheld[:, None], np.float32(0), loadings)
    absorbed = replace(
        absorbed,
        effects=np.column_stack([means, absorbed.compute_level_effects(slopes) + means @ slopes]),
        sizes=sizes,
        loadings=loadings,
        withheld=np.flatnonzero(is_withheld),
        effect_variances=absorbed.compute_effect_variances(slopes),
    )

    step = center - ols.shift[1:-1]
    step = np.hstack([0.0, step, step @ slopes])
    if step.any():
        shift = np.hstack([ols.shift[0], center, ols.shift[-1] + step[-1]])
        moved = replace(ols, shift=shift, low=ols.low + step, high=ols.high + step)
        model = _with_single_line(replace(model, ols=moved), model.line, model.own.rss)
        model = replace(model, ols=replace(model.ols, mean=np.append(ols.mean[0], shift[1:])))
    if has_derivable_level:
        model = _round_input_moments(model)
    return replace(model, absorbed=absorbed)


def _withhold_cross_products(
    model: FittedModel, directions: Floats, is_exclusive: Mask
) -> FittedModel:
    """Keep the coefficients' covariance only for rows on which all `directions` are zero.

    `directions` apply to the centered columns. Along them the covariance becomes arbitrary, and
    is marked as unknown.
    """
    ols = model.ols
    shift = _choose_shift(model, is_exclusive)
    # Takes a row about the new shift to the same row about the old one.
    translation = np.eye(len(shift) - 1)
    translation[:, 0] += (shift - ols.shift)[:-1]
    # Powers of two disclose no deviation, and make the projection independent of the units.
    has_scale = (ols.deviation[:-1] > 0) & ~is_exclusive
    scales = np.exp2(np.ceil(np.log2(np.where(has_scale, ols.deviation[:-1], 1.0))))[ols.kept]

    on_kept_columns = directions + directions[:, ols.aliased] @ ols.relations
    on_kept_columns[:, ols.aliased] = 0.0
    basis = _compute_basis((on_kept_columns @ translation)[:, ols.kept] * scales)
    if not len(basis):  # The fixed effects absorb every small level.
        return model
    projection = np.eye(ols.rank) - basis.T @ basis
    whitener = (ols.whitener @ translation)[:, ols.kept] * scales @ projection
    stacked = np.vstack([whitener, basis / np.sqrt(ols.weight)])
    # A QL decomposition, since a whitener is lower triangular.
    rotation, triangle = (np.flip(part) for part in np.linalg.qr(np.flip(stacked)))
    factor = invert(np.ascontiguousarray((triangle / scales).T))

    relations = ols.relations @ translation
    relations[:, 0] -= (shift - ols.shift)[ols.aliased]
    projected = relations[:, ols.kept] * scales @ projection
    noise = NOISE * np.abs(relations[:, ols.kept] * scales).max(axis=1, keepdims=True, initial=0)
    relations[:, ols.kept] = np.where(np.abs(projected) > noise, projected, 0.0) / scales
    withheld = np.zeros((len(basis), len(translation)))
    withheld[:, ols.kept] = basis / scales

    masked = replace(ols, shift=shift, factor=factor, relations=relations)
    result = replace(model, ols=masked, withheld_directions=withheld)
    result = _with_single_line(result, model.line.about(ols.shift, shift), model.own.rss)
    if model.covariance:
        covariance = _rotate_covariance(result, model.covariance, rotation)
        result = replace(result, covariance=covariance)
    if model.spread:
        drivers = model.spread.drivers.copy()
        columns = [-1] if model.spread.column is None else [-1, model.spread.column]
        drivers[: len(columns), [0, 2, 3]] += (ols.shift - shift)[columns, None]
        result = replace(result, spread=replace(model.spread, drivers=drivers))
    return result


def _choose_shift(model: FittedModel, is_exclusive: Mask) -> Floats:
    """Return column centers from which the other rows' means cannot be subtracted."""
    ols = model.ols
    if not ols.intercept or (model.absorbed and not model.is_automatic):
        return ols.shift
    return _compute_disclosed_means(model, is_exclusive, ols.shift)


def _compute_disclosed_means(model: FittedModel, is_exclusive: Mask, means: Floats) -> Floats:
    ols = model.ols
    if ols.n_rows < MIN_DISCLOSED_ROWS:
        return np.append(means[0], np.zeros(len(means) - 1))
    if not model.is_automatic:  # Its contributions are differences from the exact means.
        means = np.where(ols.indicators, means, _round_statistics(means, ols.deviation, ols.n_rows))
    return np.where(np.append(is_exclusive, False) & ~_find_level_columns(model), 0.0, means)


def _find_level_columns(model: FittedModel) -> Mask:
    """Mark the columns of [1 X y] that are 0 or 1, other than the response."""
    is_level = model.ols.indicators.copy()
    is_level[-1] = False
    return is_level


def _withhold_column_statistics(model: FittedModel, is_exclusive: Mask) -> FittedModel:
    ols = model.ols
    is_cleared = np.append(is_exclusive, ols.n_rows < MIN_DISCLOSED_ROWS)
    is_cleared &= ~_find_level_columns(model)
    mean = _compute_disclosed_means(model, is_exclusive, ols.mean)
    deviation = ols.deviation
    if not model.is_automatic:
        deviation = np.where(
            ols.indicators, deviation, _round_statistics(deviation, deviation, ols.n_rows)
        )
        model = _round_input_moments(model)
    cleared = replace(
        ols,
        mean=mean,
        deviation=np.where(is_cleared, 0.0, deviation),
        low=np.where(is_cleared, 0.0, ols.low),
        high=np.where(is_cleared, 0.0, ols.high),
    )
    return replace(model, ols=cleared)


def _compute_basis(vectors: Floats) -> Floats:
    """Return orthonormal rows that depend on the span of `vectors`, but not on their values."""
    norms = np.linalg.norm(vectors, axis=1)
    span = linalg.orth((vectors[norms > 0] / norms[norms > 0, None]).T, NOISE)
    projection = span @ span.T
    support = np.flatnonzero(projection.diagonal() > NOISE**2)
    eigenvalues, eigenvectors = np.linalg.eigh(projection[np.ix_(support, support)])
    basis = np.zeros((span.shape[1], vectors.shape[1]))
    basis[:, support] = eigenvectors[:, eigenvalues > 0.5].T
    return basis


def _rotate_covariance(model: FittedModel, covariance: Covariance, rotation: Floats) -> Covariance:
    """Express `covariance` in the whitened columns of `model`, whose factor has been replaced."""
    ols = model.ols
    disclosed, withheld = np.split(rotation, [ols.rank])
    if covariance.middle is None:
        middle = ols.sigma**2 * np.eye(ols.rank)
    else:
        middle = disclosed.T @ covariance.middle @ disclosed
    non_estimable = withheld
    if covariance.blind is not None:
        remaining = covariance.blind @ disclosed
        non_estimable = np.vstack([remaining[np.linalg.norm(remaining, axis=1) > NOISE], withheld])
    corrections = covariance.corrections
    if corrections is not None:
        functions = ols.coefficient_functions
        components = np.linalg.norm(withheld @ functions, axis=0)
        is_withheld = components > NOISE * np.linalg.norm(functions, axis=0)
        corrections = np.where(is_withheld, np.nan, corrections)
    return Covariance(covariance.df, middle, non_estimable, corrections)


def _with_single_line(model: FittedModel, line: Line, rss: float) -> FittedModel:
    """Drop the auxiliary OLS coefficients, which meet `line` at the exact means."""
    ols = replace(model.ols, line=line, rss=model.ols.rss if model.covariance else rss)
    return replace(model, ols=ols, line=line)


def _round_input_moments(model: FittedModel) -> FittedModel:
    ranges = {}
    for name, (low, high, mean, deviation) in model.ranges.items():
        moments = _round_statistics(
            np.array([mean, deviation]), np.array(deviation), model.ols.n_rows
        )
        ranges[name] = [low, high, float(moments[0].clip(low, high)), float(moments[1])]
    return replace(model, ranges=ranges)


def _round_statistics(values: Floats, deviations: Floats, row_count: int) -> Floats:
    """Round statistics of `row_count` rows by more than a typical row contributes to them."""
    fraction = min(ROUNDING_DEVIATIONS / row_count, 0.5)
    step = np.exp2(np.ceil(np.log2(np.where(deviations > 0, deviations * fraction, 1.0))))
    return np.where(deviations > 0, np.rint(values / step) * step, values)
