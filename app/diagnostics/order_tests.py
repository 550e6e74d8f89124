"""Tests of normality on sorted, standardised values.

SciPy has both, but importing `scipy.stats` takes 40 MB and holds up the first fit.
"""

import numpy as np
from numpy.polynomial.polynomial import polyval
from scipy import special

from app.arrays import Floats
from app.diagnostics.finding import Test

_LAST_WEIGHTS = [
    [0, 0.221157, -0.147981, -2.071190, 4.434685, -2.706056],
    [0, 0.042981, -0.293762, -1.752461, 5.682633, -3.582633],
]


def shapiro_wilk(scores: Floats) -> Test:
    """Royston's approximations, which hold for 3 to 5,000 values."""
    n = len(scores)
    weights = special.ndtri((np.arange(n, n - n // 2, -1) - 0.375) / (n + 0.25))
    weights /= np.sqrt(2 * weights @ weights)
    if n > 3:
        ends = 2 if n > 5 else 1
        weights[:ends] += [polyval(n**-0.5, each) for each in _LAST_WEIGHTS[:ends]]
        inner = weights[ends:]
        inner *= np.sqrt((0.5 - weights[:ends] @ weights[:ends]) / (inner @ inner))
    w = min(float(weights @ (scores[::-1] - scores)[: n // 2]) ** 2 / (n - 1), 1 - 1e-16)
    if n == 3:
        return Test("shapiro_wilk", w, None, max(6 / np.pi * np.arcsin(np.sqrt(w)) - 2, 0))
    if n <= 11:
        value = -np.log(max(0.459 * n - 2.273 - np.log1p(-w), 1e-99))
        mean = polyval(n, [0.544, -0.39978, 0.025054, -6.714e-4])
        log_deviation = polyval(n, [1.3822, -0.77857, 0.062767, -0.0020322])
    else:
        value = np.log1p(-w)
        mean = polyval(np.log(n), [-1.5861, -0.31082, -0.083751, 0.0038915])
        log_deviation = polyval(np.log(n), [-0.4803, -0.082676, 0.0030302])
    p_value = special.ndtr((mean - value) / np.exp(log_deviation))
    return Test("shapiro_wilk", w, None, float(p_value))


def anderson_darling(scores: Floats) -> Test:
    """The p-value is D'Agostino and Stephens's approximation."""
    n = len(scores)
    logs = special.log_ndtr(scores) + special.log_ndtr(-scores[::-1])
    statistic = float(-n - np.arange(1, 2 * n, 2) @ logs / n)
    a = min(statistic * (1 + 0.75 / n + 2.25 / n**2), 150)  # The fitted curve turns up after that.
    if a < 0.2:
        p_value = 1 - np.exp(-13.436 + 101.14 * a - 223.73 * a * a)
    elif a < 0.34:
        p_value = 1 - np.exp(-8.318 + 42.796 * a - 59.938 * a * a)
    elif a < 0.6:
        p_value = np.exp(0.9177 - 4.279 * a - 1.38 * a * a)
    else:
        p_value = np.exp(1.2937 - 5.709 * a + 0.0186 * a * a)
    return Test("anderson_darling", statistic, None, float(p_value))
