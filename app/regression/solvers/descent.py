"""Gradient descent. Full-batch steps need only the summary, so an epoch does not read the rows."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import numpy as np

from app.arrays import Floats, Ints
from app.errors import InvalidError, notice
from app.regression.ols import EXACT_NOISE
from app.regression.scaling import Scaler
from app.regression.solvers.objective import Objective, Solved
from app.regression.solvers.penalty import Penalty
from app.regression.solvers.stochastic import Epochs
from app.regression.summary import Summary

DEFAULT_TOLERANCE = 1e-6
LOOSEST_TOLERANCE = 0.1  # Further away than this, p-values would describe another fit.
BATCH_EPOCHS = 100_000
STOCHASTIC_EPOCHS = 1_000
PATIENCE = 10


@dataclass(frozen=True, slots=True)
class _Cost:
    """‖design·w − response‖² + 2·l1·|w|: the MSE, plus twice the penalty on half of it."""

    design: Floats
    response: Floats
    l1: Floats
    bounds: Floats | None = None

    def __call__(self, weights: Floats) -> float:
        residual = self.design @ weights - self.response
        return float(residual @ residual + 2 * self.l1 @ np.abs(weights))

    def gradient(self, weights: Floats) -> Floats:
        return np.asarray(2 * (self.design @ weights - self.response) @ self.design)

    def step(self, weights: Floats, rate: float) -> Floats:
        """A gradient step, then the lasso's shrinkage towards zero, within any bounds."""
        moved = weights - rate * self.gradient(weights)
        moved -= moved.clip(-2 * rate * self.l1, 2 * rate * self.l1)
        return moved if self.bounds is None else moved.clip(*self.bounds)

    @property
    def rate_limit(self) -> float:
        """The rate from which full-batch steps no longer converge."""
        return float(1 / np.linalg.norm(self.design, 2) ** 2)


def descend(objective: Objective) -> Solved:
    """Descend from zero. The optimum serves only to judge convergence."""
    blocks, ols, scaler = objective.blocks, objective.ols, objective.scaler
    penalty, options = objective.penalty, objective.options
    rate, batch_size, most = map(options.get, ("learning_rate", "batch_size", "max_epochs"))
    space = scaler if rate else Scaler.learn("standard", ols)
    is_free = objective.optimum is ols.line and not penalty
    columns = ols.kept if is_free else np.arange(1 - ols.intercept, len(space.scale))
    cost = _cost_in(space, columns, objective.summary, penalty, scaler)
    if objective.bounds is not None and not is_free:
        cost = replace(cost, bounds=(objective.bounds * space.scale)[:, columns])
    epochs = None
    if batch_size and batch_size < ols.n_rows:
        random, mean_weight = np.random.default_rng(objective.seed), ols.weight / ols.n_rows
        epochs = Epochs(blocks, space, columns, mean_weight, batch_size, random)
    if rate:
        steps = _textbook(cost, rate, epochs)
    elif cost.l1.any() or cost.bounds is not None:
        steps = _accelerated(cost)
    else:
        steps = _conjugate(cost, epochs.variance_reduced if epochs else np.negative)

    goal = space.weights(objective.optimum, ols.shift)[columns]
    noise = EXACT_NOISE * np.linalg.norm(np.abs(cost.design) @ np.abs(goal) + np.abs(cost.response))
    unit = max(np.sqrt(cost(goal) / ols.n_rows), noise, np.finfo(float).tiny)
    tolerance = options.get("tolerance", DEFAULT_TOLERANCE)
    limit = most or (STOCHASTIC_EPOCHS if epochs else BATCH_EPOCHS)
    weights = np.zeros(len(columns))
    costs, gap, best = [cost(weights)], np.inf, 0
    with np.errstate(over="ignore", invalid="ignore"):
        for epoch, weights in zip(range(1, limit + 1), steps, strict=False):
            objective.checkpoint()
            costs.append(cost(weights))
            if epochs and not costs[-1] <= 100 * costs[0]:
                raise _diverged(rate, epochs.stable_rate)
            best = epoch if costs[-1] < costs[best] else best
            last_gap, gap = gap, float(np.linalg.norm(cost.design @ (weights - goal)))
            wandering = epochs and rate and not most and epoch - best >= PATIENCE
            if gap <= tolerance * unit or last_gap <= gap <= noise or wandering:
                break
    full = np.zeros(len(space.scale))
    full[columns] = weights
    line = space.line(full, ols.shift)
    if gap <= max(min(tolerance, LOOSEST_TOLERANCE) * unit, noise):
        return Solved(line, costs=costs)
    spent, left = f"{len(costs) - 1:,} epochs", f"{gap / unit:.2g} standard errors from the optimum"
    if not options:
        detail = f"After {spent} descent is {left}, as features are nearly collinear."
        raise InvalidError("not_converged", f"{detail} Use method ols.")
    stop = f"Descent stopped after {spent}, {left}. Raise max_epochs, or leave learning_rate out."
    return Solved(line, "descent did not converge", False, costs, [notice("not_converged", stop)])


def _cost_in(
    space: Scaler, columns: Ints, summary: Summary, penalty: Penalty | None, penalised: Scaler
) -> _Cost:
    factor = summary.about(np.append(space.center, 0.0)) / np.sqrt(summary.weight)
    design, response = (factor[:, :-1] / space.scale)[:, columns], factor[:, -1]
    if not penalty:
        return _Cost(design, response, np.zeros(len(columns)))
    stretch = (penalised.scale / space.scale)[columns] * (columns > 0)
    ridge = np.diag(np.sqrt(penalty.l2) * stretch)
    padded = np.append(response, np.zeros(len(columns)))
    return _Cost(np.vstack([design, ridge]), padded, penalty.l1 * stretch)


def _textbook(cost: _Cost, rate: float, epochs: Epochs | None) -> Iterator[Floats]:
    if rate >= cost.rate_limit and not epochs:
        raise _diverged(rate, cost.rate_limit / 2)
    weights = np.zeros(len(cost.l1))
    while True:
        weights = epochs.textbook(weights, rate) if epochs else cost.step(weights, rate)
        yield weights


def _conjugate(cost: _Cost, downhill: Callable[[Floats], Floats]) -> Iterator[Floats]:
    """Go downhill with the momentum that undoes no earlier step, and the rate that is best.

    This is conjugate gradients: about one epoch per column, however ill-conditioned the design.
    """
    width = len(cost.l1)
    weights = np.zeros(width)
    while True:
        directions, images = np.zeros((width, width)), np.zeros((width, len(cost.response)))
        for taken in range(width):
            direction = downhill(cost.gradient(weights))
            for _ in range(2):  # The second pass removes what rounding left of the first.
                overlap = images[:taken] @ (cost.design @ direction)
                direction = direction - overlap @ directions[:taken]
            image = cost.design @ direction
            if length := np.linalg.norm(image):
                directions[taken], images[taken] = direction / length, image / length
                weights = weights + images @ (cost.response - cost.design @ weights) @ directions
            yield weights


def _accelerated(cost: _Cost) -> Iterator[Floats]:
    """Nesterov's momentum with shrinkage (FISTA), restarted whenever it points uphill."""
    rate = cost.rate_limit / 2
    weights = ahead = np.zeros(len(cost.l1))
    run = 0
    while True:
        previous, weights = weights, cost.step(ahead, rate)
        run = 0 if (ahead - weights) @ (weights - previous) > 0 else run + 1
        ahead = weights + run / (run + 3) * (weights - previous)
        yield weights


def _diverged(rate: float | None, stable: float) -> InvalidError:
    return InvalidError(
        "diverged",
        f"Gradient descent diverges at learning_rate {rate:g}. A rate of {stable:.3g} is stable "
        "here. Or leave learning_rate out, and descent tunes itself.",
    )
