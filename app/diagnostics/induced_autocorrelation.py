"""The autocorrelation that absorbing fixed effects induces in independent errors."""

from collections.abc import Callable

import numpy as np

from app.arrays import Floats, Ints
from app.diagnostics.evidence import TESTED_LAGS
from app.regression.absorption import absorb
from app.regression.scan import Block

MAX_SIMULATIONS = 100
MAX_SIMULATED_CELLS = 1_000_000
"""A long table needs few simulations, because each one's autocorrelations are then precise."""


def simulate_autocorrelations(
    levels: Ints, weights: Floats | None, checkpoint: Callable[[], None]
) -> Floats:
    """Return the residual autocorrelations of seeded white noise, regressed on the fixed effects.

    Parameters
    ----------
    levels : shape (effect_count, row_count)
        Level codes, in the order in which rows are tested.
    weights : shape (row_count,), or None

    Returns
    -------
    shape (simulation_count, TESTED_LAGS)
    """
    row_count = levels.shape[1]
    simulation_count = min(max(MAX_SIMULATED_CELLS // row_count, 1), MAX_SIMULATIONS)
    sqrt_weights = 1.0 if weights is None else np.sqrt(weights)
    noise = np.random.default_rng(0).normal(size=(simulation_count, row_count)) / sqrt_weights
    block = Block(noise, np.arange(row_count), weights, levels=levels)
    absorbed, summary = absorb(block, levels, weights, checkpoint)
    residuals = noise - absorbed.part(absorbed.places(levels)) - summary.shift[1:, None]
    residuals *= sqrt_weights
    lags = range(1, TESTED_LAGS + 1)
    autocovariances = [np.vecdot(residuals[:, lag:], residuals[:, :-lag]) for lag in lags]
    return np.asarray(np.array(autocovariances).T / np.vecdot(residuals, residuals)[:, None])
