"""Orthogonal polynomials, equal to those of R's `poly`."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from app.arrays import Floats
from app.formula.nodes import Expression, Numeral

SIZE = "degree"
MAX_SIZE = 20

Recurrence = Sequence[Sequence[float]]
"""The three-term recurrence, as a (center, norm) pair for each degree k from 0.

q[k] = ((x − center[k])·q[k−1] − norm[k−1]·q[k−2]) / norm[k]. center[0] is the mean, which is
subtracted from x beforehand.
"""


def learn(values: Floats, degree: int) -> Recurrence:
    """Compute the recurrence coefficients by the Stieltjes procedure.

    `values`, shape (row_count,), must have more than `degree` distinct values.
    """
    mean = float(values.mean())
    norm = float(np.sqrt(len(values)))
    recurrence = [[mean, norm]]
    centered = values - mean
    previous = np.zeros(1)
    current = np.full(len(values), 1 / norm)
    for _ in range(degree):
        center = float((centered * current) @ current)
        unnormalized = (centered - center) * current - norm * previous
        norm = float(np.linalg.norm(unnormalized))
        recurrence.append([center, norm])
        previous = current
        current = unnormalized / norm
    return recurrence


def columns(values: Floats, recurrence: Recurrence) -> Floats:
    """Evaluate the polynomials of degree 1 and above by the three-term recurrence.

    `values` has shape (row_count,), and the result has shape (degree, row_count).
    """
    mean, constant_norm = recurrence[0]
    centered = values - mean
    # Row k + 1 holds degree k. Row 0 is the zero that starts the recurrence.
    basis = np.zeros((len(recurrence) + 1, len(values)))
    basis[1] = 1 / constant_norm
    for degree, (center, norm) in enumerate(recurrence[1:], start=1):
        previous_term = recurrence[degree - 1][1] * basis[degree - 1]
        basis[degree + 1] = ((centered - center) * basis[degree] - previous_term) / norm
    return basis[2:]


def written(x: Expression, recurrence: Recurrence) -> Sequence[Expression]:
    """Return the polynomials of degree 1 and above as expressions in `x`."""
    mean, constant_norm = recurrence[0]
    centered = x - mean
    basis: list[Expression] = [Numeral(0.0), Numeral(1 / constant_norm)]
    for (_, previous_norm), (center, norm) in pairwise(recurrence):
        basis.append(((centered - center) * basis[-1] - basis[-2] * previous_norm) / norm)
    return basis[2:]
