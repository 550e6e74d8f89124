"""How far predictions are from the truth, in the target's own units."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from app.arrays import Floats
from app.jsontext import Number, Reply
from app.regression.ols import Line
from app.regression.residuals import Residuals

Transform = Callable[[Floats], Floats]
Inverse = Transform | None
"""Takes the formula's left side back to the target's units; None where it is the target."""


class Metrics(Reply):
    """Unweighted, in the target's own units."""

    n: int
    n_skipped: int
    """Rows that could not be scored."""
    r_squared: Number
    mse: Number
    rmse: Number
    mae: Number
    mape: Number
    """A percentage."""
    rss: Number
    tss: Number


@dataclass(frozen=True, slots=True)
class Errors:
    """Unweighted sums of errors. `relative` is not finite if a target value is zero."""

    n: int = 0
    n_skipped: int = 0
    mean: float = 0.0
    tss: float = 0.0
    rss: float = 0.0
    absolute: float = 0.0
    relative: float = 0.0

    @classmethod
    def of(cls, actual: Floats, error: Floats, n_skipped: int = 0) -> Errors:
        n = len(actual)
        if not n:
            return cls(n_skipped=n_skipped)
        offsets = actual - actual[0]  # Exactly zero for a constant target.
        offset = offsets.sum() / n
        offsets -= offset
        with np.errstate(all="ignore"):
            return cls(
                n,
                n_skipped,
                float(actual[0] + offset),
                float(offsets @ offsets),
                float(error @ error),
                float(np.abs(error).sum()),
                float(np.abs(error / actual).sum()),
            )

    def __add__(self, other: Errors) -> Errors:
        n = self.n + other.n
        gap, share = other.mean - self.mean, other.n / max(n, 1)
        return Errors(
            n,
            self.n_skipped + other.n_skipped,
            self.mean + gap * share,
            self.tss + other.tss + gap * gap * self.n * share,
            self.rss + other.rss,
            self.absolute + other.absolute,
            self.relative + other.relative,
        )

    def metrics(self) -> Metrics:
        """R² is always centred."""
        n = self.n or np.nan
        return {
            "n": self.n,
            "n_skipped": self.n_skipped,
            "r_squared": 1 - self.rss / self.tss if self.tss else np.nan,
            "mse": self.rss / n,
            "rmse": float(np.sqrt(self.rss / n)),
            "mae": self.absolute / n,
            "mape": 100 * self.relative / n if np.isfinite(self.relative) else np.nan,
            "rss": self.rss,
            "tss": self.tss,
        }


def in_target_units(response: Floats, residual: Floats, inverse: Inverse) -> tuple[Floats, Floats]:
    """Return the actual values and the errors."""
    if inverse is None:
        return response, residual
    with np.errstate(over="ignore"):
        actual = inverse(response)
        return actual, actual - inverse(response - residual)


def prediction_errors(residuals: Residuals, line: Line, inverse: Inverse) -> Errors:
    return Errors.of(*in_target_units(residuals.response, residuals.of(line), inverse))


def leave_one_out_errors(residuals: Residuals, inverse: Inverse) -> Errors:
    """Each row's error from the fit without it. Rows of leverage 1 have none, and are counted."""
    response, error = residuals.response, residuals.raw * residuals.inflation
    isolated = residuals.isolated
    if n_skipped := int(np.count_nonzero(isolated)):
        response, error = response[~isolated], error[~isolated]
    return Errors.of(*in_target_units(response, error, inverse), n_skipped)


def skewness(values: Floats) -> Floats:
    """The moment estimate, along the last axis."""
    values = values - values.mean(axis=-1, keepdims=True)
    values /= np.maximum(np.ptp(values, axis=-1, keepdims=True), 1e-300)
    second, third = np.vecdot(values, values), np.vecdot(values * values, values)
    return np.asarray(third * np.sqrt(values.shape[-1]) / np.maximum(second, 1e-100) ** 1.5)
