"""Ridge, lasso, elastic net and bounds, solved exactly from cross-products.

The objective is RSS/2n + alpha·(l1_ratio·‖w‖₁ + (1 − l1_ratio)/2·‖w‖²) in the scaled space. Under
weights, n is their sum. `bounds` has a row of lower ones and a row of upper ones, for the
estimates.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from app.arrays import Floats, Ints, Mask
from app.cancellation import raise_if_cancelled
from app.errors import InvalidError
from app.regression.ols import Line, Ols
from app.regression.scaling import Scaler
from app.regression.summary import Summary
from app.sampling import hash_row_indices

Checkpoint = Callable[[], None]
"""Called between steps. It raises if the work is no longer wanted."""

UNBOUNDED = np.array([[-np.inf], [np.inf]])
PATH_LENGTH = 100
JITTER = 1e-13  # Keeps the active columns' system solvable when they are collinear.


@dataclass(frozen=True, slots=True)
class Penalty:
    alpha: float
    l1_ratio: float

    @property
    def l1(self) -> float:
        return self.alpha * self.l1_ratio

    @property
    def l2(self) -> float:
        return self.alpha * (1 - self.l1_ratio)


class Moments:
    """Mean cross-products of the scaled columns and the response, with any intercept swept out.

    With `pinned`, the intercept is held at that value instead.
    """

    def __init__(
        self,
        summary: Summary,
        ols: Ols,
        scaler: Scaler,
        bounds: Floats | None = None,
        checkpoint: Checkpoint = raise_if_cancelled,
        pinned: float | None = None,
    ) -> None:
        self.checkpoint = checkpoint
        shift = ols.shift if pinned is None else np.append(0 * ols.shift[:-1], pinned)
        products = compute_cross_products(summary, shift) / summary.weight
        self.means = products[0, 1:] * (ols.intercept and pinned is None)
        self.scale, self.is_bounded = scaler.scale[1:], bounds is not None
        self.low, self.high = (UNBOUNDED if bounds is None else bounds[:, 1:]) * self.scale
        scale = np.append(self.scale, 1.0)
        products = (products[1:, 1:] - np.outer(self.means, self.means)) / np.outer(scale, scale)
        self.gram, self.moment = products[:-1, :-1], products[:-1, -1]

    def centred(self, path: Floats) -> Floats:
        """Turn rows of scaled weights into coefficients of the shifted columns."""
        slopes = path / self.scale
        return np.column_stack([self.means[-1] - slopes @ self.means[:-1], slopes])

    def path(self, alphas: Floats, l1_ratio: float) -> Floats:
        if not (l1_ratio or self.is_bounded) and len(alphas) > 1:
            values, axes = np.linalg.eigh(self.gram)
            return np.asarray(self.moment @ axes / (values.clip(0) + alphas[:, None]) @ axes.T)
        weights = np.zeros(len(self.moment))
        return np.array([weights := self._solve(Penalty(a, l1_ratio), weights) for a in alphas])

    def _solve(self, penalty: Penalty, start: Floats) -> Floats:
        """An active-set method: with the free weights' signs fixed, it is a linear system."""
        gram, l1 = self.gram + np.diag(penalty.l2 + JITTER * self.gram.diagonal()), penalty.l1
        if not (l1 or self.is_bounded):
            return np.asarray(np.linalg.solve(gram, self.moment))
        weights = start.clip(self.low, self.high)
        signs = np.sign(weights) * (self.low < weights) * (weights < self.high)
        for _ in range(100 + 50 * len(weights)):
            self.checkpoint()
            active = np.flatnonzero(signs)
            now, sign, rows = weights[active], signs[active], gram[active]
            held = self.moment[active] - rows @ (weights * (signs == 0))
            goal = np.linalg.solve(rows[:, active], held - l1 * sign)
            limit = np.where(l1 * goal * sign < 0, 0, goal)
            limit = limit.clip(self.low[active], self.high[active])
            if (crossing := np.flatnonzero(limit != goal)).size:
                # Go as far as the first weight to reach zero or a bound, and hold it.
                reach = (limit - now)[crossing] / (goal - now)[crossing]
                weights[active] += reach.min() * (goal - now)
                stopped = crossing[reach == reach.min()]
                weights[active[stopped]], signs[active[stopped]] = limit[stopped], 0.0
                continue
            weights[active] = goal
            pull = self.moment - gram @ weights
            noise = 1e-12 * (np.abs(self.moment) + np.abs(gram) @ np.abs(weights))
            side = np.sign(np.where(weights == 0, pull, weights))
            left = pull - l1 * side
            left *= (weights != 0) | (np.abs(pull) > l1)
            rises = (left > noise) & (weights < self.high)
            falls = (left < -noise) & (weights > self.low)
            if not (joining := (rises | falls) & (signs == 0)).any():
                return weights
            signs[joining] = side[joining]
        raise InvalidError(
            "not_converged", "The penalised fit did not settle. Use a larger alpha or elastic_net."
        )

    def alphas(self, l1_ratio: float, depth: float) -> Floats:
        """From where the penalty leaves (nearly) nothing, down to where it hardly acts."""
        variances = self.gram.diagonal()[self.gram.diagonal() > 0]
        low, high = (variances.min(), variances.max()) if variances.size else (1.0, 1.0)
        if not l1_ratio:
            return np.geomspace(1e3 * high, depth**2 * low, PATH_LENGTH)
        top = np.abs(self.moment).max(initial=0) / l1_ratio or 1.0
        bottom = top * depth * min(1, 10 * l1_ratio)
        if l1_ratio < 1:
            # The lasso part scales with the response, but the ridge part does not.
            bottom = min(bottom, depth * low / (1 - l1_ratio))
        return np.geomspace(top, bottom, PATH_LENGTH)


def constrained(
    summary: Summary,
    ols: Ols,
    scaler: Scaler,
    penalty: Penalty | None,
    bounds: Floats | None = None,
    checkpoint: Checkpoint = raise_if_cancelled,
) -> Line:
    """Return the best line under any penalty and bounds. `ols` is the summary's own solution."""
    penalty = penalty or Penalty(0.0, 0.0)
    if not penalty.alpha and (bounds is None or not np.any(at_bounds(ols.line, bounds, 0.0))):
        return ols.line
    return solve_constrained(summary, ols, scaler, penalty, bounds, checkpoint)


def solve_constrained(
    summary: Summary,
    ols: Ols,
    scaler: Scaler,
    penalty: Penalty,
    bounds: Floats | None,
    checkpoint: Checkpoint,
) -> Line:
    """Minimize the objective on `summary`. `ols` gives only the shift, and any intercept."""

    def path_end(problem: Moments) -> Floats:
        alphas = np.array([penalty.alpha])
        if penalty.l1:  # Coming down the path keeps the active set small.
            above = problem.alphas(penalty.l1_ratio, 1e-4)[::5]
            alphas = np.append(above[above > penalty.alpha], alphas)
        return np.asarray(problem.centred(problem.path(alphas, penalty.l1_ratio))[-1])

    problem = partial(Moments, summary, ols, scaler, bounds, checkpoint)
    line = Line.from_centred(path_end(problem()), ols.shift)
    if bounds is None:
        return line
    estimates = line.estimates
    if (pinned := float(estimates[0].clip(*bounds[:, 0]))) != estimates[0]:
        estimates = np.append(pinned, path_end(problem(pinned))[1:])
    for bound in bounds:  # Scaling and back may have cost a digit.
        estimates = np.where(np.isclose(estimates, bound, 1e-14, 0), bound, estimates)
    level = estimates[0] + estimates @ ols.shift[:-1] - ols.shift[-1]
    return Line(estimates, np.append(level, estimates[1:]))


def at_bounds(line: Line, bounds: Floats, margin: float = 1e-12) -> Mask:
    """Mark the estimates that are past a bound, or within a relative margin of one."""
    room = np.minimum(line.estimates - bounds[0], bounds[1] - line.estimates)
    return np.asarray(room <= margin * np.abs(line.estimates) if margin else room < 0)


def compute_cross_products(summary: Summary, shift: Floats) -> Floats:
    matrix = summary.about(shift)
    return matrix.T @ matrix if summary.triangular else matrix


def deal_folds(positions: Ints, n_folds: int, seed: int) -> Ints:
    """Deal each run of `n_folds` rows to the folds from a random start: even in any order."""
    return (positions + (hash_row_indices(positions // n_folds, seed) >> 16)) % n_folds
