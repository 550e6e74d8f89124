"""Rows that share a person, state or school, and so much of their error."""

from dataclasses import dataclass

import numpy as np
from scipy import special

from app.arrays import Floats, Ints, membership
from app.diagnostics.examined_model import Companion, ExaminedModel
from app.diagnostics.finding import Departure, EffectSize, Status

EFFECT, THRESHOLD = "intraclass_correlation", 0.2
FEWEST_LEVELS = 8
"""With fewer, a column is a feature that was left out, rather than a kind of unit."""
HARMFUL, STRONG = 1.8, 0.5
"""The factor by which standard errors are too small, and the correlation, that make a failure."""
CLIP = 3.0


@dataclass(frozen=True, slots=True)
class Sharing:
    """Standard errors should be `factor` times as large."""

    column: Companion
    n_levels: int
    departure: Departure
    statistic: float
    factor: float

    @property
    def status(self) -> Status:
        """A panel is made of its units. Other groups must be shown to do harm."""
        status, sizes = self.departure.status, np.bincount(self.column.codes)
        is_panel = sizes.std() < sizes.mean() / 3
        is_strong = self.departure.effect.value > STRONG and sizes.mean() >= 2
        if is_panel or is_strong or self.factor > HARMFUL:
            return status
        return "warn" if status == "fail" else "pass"


def find_sharing(model: ExaminedModel) -> Sharing | None:
    """Return the column whose levels most clearly differ in their errors."""
    trial, columns = model.trial, model.companions
    errors = trial.standardized.clip(-CLIP, CLIP)
    clustered = [column.codes for column in columns if column.name in model.clusters]
    found: list[tuple[float, float, float, Companion]] = []
    for column in columns:
        n_levels = int(column.codes.max()) + 1
        if min(n_levels, len(errors) - n_levels) >= FEWEST_LEVELS and not _is_measure(column):
            found += filter(None, [_analysed(column, errors, clustered)])
    if not found:
        return None
    clearness, correlation, statistic, column = max(found, key=lambda each: each[0])
    p_value = min(float(special.ndtr(-clearness)) * len(found), 1.0)
    departure = Departure(p_value, EffectSize(EFFECT, correlation, THRESHOLD))
    is_real = departure.status != "pass"
    factor = _understatement(model, column.codes, correlation) if is_real else 1.0
    return Sharing(column, int(column.codes.max()) + 1, departure, statistic, factor)


def _is_measure(column: Companion) -> bool:
    """A size or a price also repeats, but unevenly: a few values often, and many only once."""
    sizes = np.bincount(column.codes)
    return bool(column.is_number and (sizes == 1).mean() > 0.25 and sizes.max() > 5 * sizes.mean())


def _analysed(
    column: Companion, errors: Floats, clustered: list[Ints]
) -> tuple[float, float, float, Companion] | None:
    """A one-way analysis of variance. Return its normal deviate, the correlation, and F."""
    codes = column.codes
    for clusters in clustered[:1]:  # Only what lies between the model's clusters is left to find.
        width = int(clusters.max()) + 1
        cells, places = np.unique(codes * width + clusters, return_inverse=True)
        errors = np.asarray(np.bincount(places, errors) / np.bincount(places))
        codes = cells // width
    sizes = np.bincount(codes)
    means, n, n_levels = np.bincount(codes, errors) / sizes, len(codes), len(sizes)
    if n - n_levels < FEWEST_LEVELS or len(clustered) > 1:
        return None
    within = max(float(errors @ errors - sizes @ means**2), 1e-12) / (n - n_levels)
    # What changes smoothly with a number is that number's effect, and not a unit's.
    n_smooth = min(n_levels // 4, 8) * column.is_number
    curve = np.polynomial.legendre.legvander(np.linspace(-1, 1, n_levels), n_smooth)
    curve, means = curve * np.sqrt(sizes)[:, None], means * np.sqrt(sizes)
    left = means - curve @ np.linalg.solve(curve.T @ curve, curve.T @ means)
    df = n_levels - 1 - n_smooth
    statistic = float(left @ left / df / within)
    typical = (n - sizes @ sizes / n) / (n_levels - 1)
    # Paulson's approximation, which unlike a p-value does not run out of digits
    a, b, root = 2 / (9 * df), 2 / (9 * (n - n_levels)), np.cbrt(statistic)
    deviate = ((1 - b) * root - (1 - a)) / np.sqrt(b * root**2 + a)
    return float(deviate), max((statistic - 1) / (statistic - 1 + typical), 0.0), statistic, column


def _understatement(model: ExaminedModel, codes: Ints, correlation: float) -> float:
    """Moulton's factor, for the coefficient that it harms most."""
    trial, n = model.trial, len(codes)
    kept = trial.ols.kept.tolist()
    wanted = [c for c in model.focused if c in kept] or kept[trial.ols.intercept :] or kept
    functions = trial.ols.coefficient_functions[:, wanted]
    pulls = (membership(codes) @ trial.basis.T) @ functions / np.linalg.norm(functions, axis=0)
    crowding = np.square(pulls).sum(axis=0).max(initial=1) - 1
    return float(np.sqrt(1 + correlation * max(crowding, 0) * model.ols.n_rows / n))
