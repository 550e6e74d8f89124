"""Weights for a spread that follows one input."""

import numpy as np

from app.cancellation import raise_if_cancelled
from app.formula.expressions import quote_name
from app.modelling.fitted_model import FittedModel
from app.modelling.search.bench import Bench, Trial

POWERS = np.array([-2, -1, 1, 2, 3, 4])
MARGINS = (0.002, 0.01, 0.05, 0.25, 1.0)
"""In deviations: how far below its least value an input's spread may reach zero."""
PLAINER = 2.0
"""The log-likelihood that is given up for weights with no constant in them."""


def likeliest_weights(bench: Bench, trial: Trial, model: FittedModel) -> tuple[str, str] | None:
    """Return an input, and the power of it that the errors' variance most likely follows."""
    residuals, found = trial.residuals, []
    roots = 1 if residuals.root_weights is None else residuals.root_weights
    squares = np.square((residuals.standardized / roots)[~residuals.isolated])
    for name in model.encoder.untransformed_columns:
        raise_if_cancelled()
        column, (low, _, _, deviation) = bench.plan.dataset.columns[name], model.ranges[name]
        if column.type != "number" or column.n_missing or not deviation:
            continue
        values = bench.numbers(name)[~residuals.isolated]
        shifts = [float(f"{margin * deviation - low:.3g}") for margin in MARGINS]
        shifts = [shift for shift in shifts if low + shift > deviation / 1000]
        for shift in [0.0] * (name in model.positive) + shifts:
            logs = np.log(values + shift)
            logs -= logs.mean()
            fits = -len(logs) / 2 * np.log(np.exp(-POWERS[:, None] * logs) @ squares)
            fits += PLAINER * ((not shift) + (POWERS == 2))
            found.append((fits.max(), name, shift, int(POWERS[fits.argmax()])))
    if not found:
        return None
    _, name, shift, power = max(found)
    size = quote_name(name)
    size = f"({size} {'+' if shift > 0 else '-'} {abs(shift):g})" if shift else size
    size += f"^{abs(power)}" * (abs(power) > 1)
    return name, f"1/{size}" if power > 0 else size
