"""The monomial basis x, x², ..., which is R's `poly(x, k, raw=TRUE)`."""

from collections.abc import Sequence

import numpy as np

from app.arrays import Floats
from app.formula.nodes import Expression, build_call

SIZE = "degree"
MAX_SIZE = 20

Exponents = Sequence[Sequence[float]]
"""The exponent of each column, shape (degree, 1)."""


def learn(values: Floats, degree: int) -> Exponents:
    """Return the exponents 1 to `degree`. They do not depend on `values`."""
    return [[float(exponent)] for exponent in range(1, degree + 1)]


def columns(values: Floats, exponents: Exponents) -> Floats:
    """Raise `values`, shape (row_count,), to each exponent. Return shape (degree, row_count)."""
    return np.asarray(values ** np.array(exponents))


def written(x: Expression, exponents: Exponents) -> Sequence[Expression]:
    """Return the monomials as expressions in `x`."""
    return [build_call("^", x, *exponent) for exponent in exponents]
