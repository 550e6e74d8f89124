"""Standard errors, tests and fit statistics, following R's `summary.lm`."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import NotRequired

import numpy as np
from scipy import special
from scipy.linalg import null_space

from app.arrays import Floats, Ints
from app.jsontext import Number, Reply
from app.regression.ols import Line, Ols
from app.regression.sandwich import Covariance

BLIND_SHARE = 1e-7


@dataclass(frozen=True, slots=True)
class FTest:
    df: int
    sum_sq: float = np.nan
    statistic: float = np.nan
    p_value: float = np.nan


@lru_cache(maxsize=256)
def t_quantile(df: float, level: float) -> float:
    """Return the multiple of a standard error that a two-sided interval spans."""
    return float(-special.stdtrit(df, (1 - level) / 2))


def t_p_value(statistic: Floats | float, df: Floats | float) -> Floats:
    return np.asarray(2 * special.stdtr(df, -np.abs(statistic)))


def standard_errors(ols: Ols, covariance: Covariance, whitened: Floats) -> Floats:
    """Return the errors of linear functions of the fit, each given as a whitened column."""
    lengths = np.square(whitened).sum(axis=0)
    if covariance.middle is None:
        return np.asarray(ols.sigma * np.sqrt(lengths))
    errors = np.sqrt(np.einsum("ij,ij->j", whitened, covariance.middle @ whitened).clip(0))
    if covariance.blind is not None:
        unseen = np.linalg.norm(covariance.blind @ whitened, axis=0)
        errors[unseen > BLIND_SHARE * np.sqrt(lengths)] = np.nan
    return np.asarray(errors)


def linear_errors(ols: Ols, covariance: Covariance | None, functions: Floats) -> Floats:
    """Return the standard error and degrees of freedom of each column's function of the estimates.

    One that is a multiple of a single coefficient takes that coefficient's correction.
    """
    if covariance is None:
        return np.full((2, functions.shape[1]), np.nan)
    whitened = ols.coefficient_functions @ functions
    errors = standard_errors(ols, covariance, whitened)
    df = np.full(whitened.shape[1], covariance.df)
    if covariance.corrections is not None:
        single = np.count_nonzero(functions, axis=0) == 1
        multipliers, own = covariance.corrections[:, np.abs(functions).argmax(axis=0)]
        seen = standard_errors(ols, replace(covariance, blind=None), whitened) * multipliers
        errors, df = np.where(single, seen, errors), np.where(single, own, df)
    return np.array([errors, df])


def estimate_table(
    estimates: Floats, errors: Floats, df: Floats, level: float
) -> dict[str, Floats]:
    """Return one array per statistic, NaN where there is no estimate or no inference."""
    errors = np.where(np.isnan(estimates), np.nan, errors)
    statistic = estimates / np.where(errors > 0, errors, np.nan)
    margin = -special.stdtrit(df, (1 - level) / 2) * errors
    return {
        "estimate": estimates,
        "std_error": errors,
        "statistic": statistic,
        "p_value": t_p_value(statistic, df),
        "conf_low": estimates - margin,
        "conf_high": estimates + margin,
    }


def f_test(
    ols: Ols, covariance: Covariance, directions: Floats, expected: Floats | float = 0.0
) -> FTest:
    """Test that the fit has the `expected` components along some orthonormal whitened directions.

    This is the usual F test under classical errors, and Wald's otherwise.
    """
    df = directions.shape[1]
    along = ols.effects @ directions - expected
    sum_sq = float(along @ along)
    if not df or not ols.rss:
        return FTest(df, sum_sq)
    if covariance.middle is None:
        statistic = sum_sq / df / ols.sigma**2
    else:
        variances, axes = np.linalg.eigh(directions.T @ covariance.middle @ directions)
        unseen = 0 if covariance.blind is None else np.abs(covariance.blind @ directions).max()
        if variances[0] <= 1e-12 * variances[-1] or unseen > BLIND_SHARE:
            return FTest(df, sum_sq)
        statistic = float(((along @ axes) ** 2 / variances).sum() / df)
    return FTest(df, sum_sq, statistic, float(special.fdtrc(df, covariance.df, statistic)))


def term_test(
    ols: Ols, covariance: Covariance, columns: Sequence[int], containing: Sequence[int]
) -> FTest:
    """Type II: test `columns` after all others except those of the terms `containing` them.

    As in car, the hypothesis is the part of both that is uncorrelated with the containing terms'
    estimates, under the fit's own covariance.
    """
    lost = _lost_directions(ols, [*columns, *containing])
    ignored = _lost_directions(ols, containing)
    if not ignored.size:
        return f_test(ols, covariance, lost)
    classical = f_test(ols, Covariance(covariance.df), lost @ null_space(ignored.T @ lost))
    if covariance.middle is None:
        return classical
    directions = lost @ null_space(ignored.T @ covariance.middle @ lost)
    if directions.shape[1] != classical.df or np.isnan(f_test(ols, covariance, ignored).statistic):
        return FTest(classical.df, classical.sum_sq)
    return replace(f_test(ols, covariance, directions), sum_sq=classical.sum_sq)


def lost_sum(ols: Ols, columns: Sequence[int]) -> float:
    """Return what the residual sum of squares would gain without these columns."""
    return float(np.square(ols.effects @ _lost_directions(ols, columns)).sum())


def _lost_directions(ols: Ols, columns: Sequence[int]) -> Floats:
    """Return a basis of what the design loses with `columns`, once aliased ones step in."""
    dropped: Ints = np.intersect1d(columns, ols.kept).astype(np.intp)
    lengths = np.linalg.norm(ols.whitener[:, dropped], axis=0)
    directions = ols.whitener[:, dropped] / lengths
    stand_ins = ols.relations[~np.isin(ols.aliased, columns)][:, dropped] / lengths
    stand_ins = stand_ins[stand_ins.any(axis=1)]
    if stand_ins.size:
        stand_ins /= np.linalg.norm(stand_ins, axis=1, keepdims=True)
        directions = directions @ null_space(stand_ins, rcond=1e-9)
    return np.asarray(np.linalg.qr(directions)[0])


class FitSummary(Reply):
    """As R reports them, on the scale of the formula's left side."""

    r_squared: Number
    within_r_squared: NotRequired[Number]
    """Of what the fixed effects leave. Null without any."""
    adj_r_squared: Number
    sigma: Number
    f_statistic: Number
    f_p_value: Number
    log_likelihood: Number
    aic: Number
    bic: Number
    condition_number: Number
    """Of the standardised design."""


def fit_statistics(
    ols: Ols, covariance: Covariance | None, rss: float, tss: float | None = None
) -> FitSummary:
    """AIC and BIC count sigma, and R² is uncentred without an intercept.

    Without a covariance, only R² means anything. `tss` is that before any fixed effects.
    """
    n, first = ols.n_rows, int(ols.intercept)
    unexplained = rss / ((ols.tss if tss is None else tss) or np.nan)
    overall, sigma, adjusted, likelihood = FTest(0), np.nan, np.nan, np.nan
    if covariance:
        overall = f_test(ols, covariance, np.eye(ols.rank)[:, first:])
        sigma, adjusted = ols.sigma, 1 - unexplained * (n - first) / ols.df_residual
        if rss:
            likelihood = (ols.log_weight - n * (np.log(2 * np.pi * rss / n) + 1)) / 2
    return {
        "r_squared": 1 - unexplained,
        "within_r_squared": 1 - rss / ols.tss if tss is not None and ols.tss else np.nan,
        "adj_r_squared": adjusted,
        "sigma": sigma,
        "f_statistic": overall.statistic,
        "f_p_value": overall.p_value,
        "log_likelihood": likelihood,
        "aic": 2 * (ols.n_parameters + 1) - 2 * likelihood,
        "bic": np.log(n) * (ols.n_parameters + 1) - 2 * likelihood,
        "condition_number": ols.condition_number,
    }


def residual_sum(ols: Ols, line: Line) -> float:
    """Return the weighted RSS of any line: the least, plus its distance from the best."""
    gap = line.centred - ols.line.centred
    distance = ols.factor @ (gap + gap[ols.aliased] @ ols.relations)[ols.kept]
    return ols.rss + float(distance @ distance)


def holm(p_values: Floats) -> Floats:
    order = np.argsort(p_values)[: np.count_nonzero(~np.isnan(p_values))]
    adjusted = np.full(len(p_values), np.nan)
    adjusted[order] = np.maximum.accumulate(p_values[order] * np.arange(len(order), 0, -1))
    return adjusted.clip(max=1)
