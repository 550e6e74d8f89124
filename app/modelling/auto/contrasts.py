"""Differences of nearly collinear inputs, such as `end - start`, as inputs of their own.

Independent priors on standardized inputs give such a difference almost no variance, so without a
term of its own its effect is shrunk to zero.
"""

from collections.abc import Iterator, Sequence

import numpy as np

from app.arrays import Floats
from app.formula.nodes import Expression, Variable, build_call
from app.regression.summary import triangle

MIN_VARIANCE_INFLATION = 100.0
MIN_STANDARDIZED_COEFFICIENT = 3.0
"""Standardized coefficients exceed 1 only where effects cancel. The priors learn smaller ones."""
MIN_T_STATISTIC = 2.0
ROUNDING_ERROR = 1e-13
"""Relative to a column's magnitude. A smaller residual means that the collinearity is exact."""
MAX_RSS_RATIO = 1.5
"""By how much a contrast with fewer inputs, or with rounder coefficients, may exceed the RSS."""
MAX_DIGITS = 15


def find_contrasts(names: Sequence[str], values: Floats) -> Iterator[Expression]:
    """Yield the residual of an input on a few earlier ones, where that predicts the target.

    `values` has shape (input_count + 1, row_count): the inputs, and then the target.
    """
    input_count = len(names)
    row_count = values.shape[1]
    if input_count < 2 or row_count < 2 * input_count:
        return
    factor = triangle((values - values.mean(axis=1, keepdims=True)).T)
    norms = np.linalg.norm(factor, axis=0)
    residual_norms = np.abs(factor.diagonal())
    is_independent = residual_norms > ROUNDING_ERROR * np.linalg.norm(values, axis=1)
    sigma = residual_norms[-1] / np.sqrt(row_count - input_count - 1)
    for index in np.flatnonzero(is_independent[:-1]).tolist():
        projection = abs(factor[index, -1])
        inflation = (norms[index] / residual_norms[index]) ** 2
        is_cancelling = projection * np.sqrt(inflation) > MIN_STANDARDIZED_COEFFICIENT * norms[-1]
        is_significant = projection > MIN_T_STATISTIC * sigma
        if not (inflation > MIN_VARIANCE_INFLATION and is_cancelling and is_significant):
            continue
        earlier = np.flatnonzero(is_independent[:index])
        max_rss = MAX_RSS_RATIO * residual_norms[index] ** 2
        chosen = earlier[_select_predictors(factor[:, earlier], factor[:, index], max_rss)]
        coefficients = _fit_round_coefficients(factor[:, chosen], factor[:, index])
        expression: Expression = Variable(names[index])
        for other, coefficient in zip(chosen, coefficients, strict=True):
            expression = _subtract_multiple(expression, coefficient, Variable(names[other]))
        yield expression


def _select_predictors(columns: Floats, response: Floats, max_rss: float) -> list[int]:
    """Choose columns by forward selection, until the RSS of `response` is at most `max_rss`."""
    remaining = list(range(columns.shape[1]))
    chosen = []
    while remaining and response @ response > max_rss:
        directions = columns[:, remaining] / np.linalg.norm(columns[:, remaining], axis=0)
        best = int(np.abs(response @ directions).argmax())
        chosen.append(remaining.pop(best))
        direction = directions[:, best]
        response = response - direction * (direction @ response)
        columns = columns - np.outer(direction, direction @ columns)
    return sorted(chosen)


def _fit_round_coefficients(columns: Floats, response: Floats) -> Floats:
    """Return the least-squares coefficients, to the fewest digits that nearly keep the RSS."""
    norms = np.linalg.norm(columns, axis=0)
    exact = np.linalg.lstsq(columns / norms, response)[0] / norms
    max_rss = MAX_RSS_RATIO * np.square(response - columns @ exact).sum()
    for digit_count in range(1, MAX_DIGITS):
        rounded = np.array([float(f"{value:.{digit_count}g}") for value in exact])
        if np.square(response - columns @ rounded).sum() <= max_rss:
            return rounded
    return np.asarray(exact)


def _subtract_multiple(expression: Expression, coefficient: float, other: Variable) -> Expression:
    multiple = other if abs(coefficient) == 1 else build_call("*", abs(coefficient), other)
    return expression - multiple if coefficient > 0 else expression + multiple
