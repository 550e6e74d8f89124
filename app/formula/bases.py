"""Basis expansions, such as `poly`: fitted to the training rows, each gives several columns."""

from collections.abc import Sequence
from typing import Protocol

from app.arrays import Floats
from app.formula import linear_splines, polynomials, powers, splines
from app.formula.nodes import Expression

Constants = Sequence[Sequence[float]]
"""The fitted parameters of a basis. Each basis defines its own layout."""


class Basis(Protocol):
    """An expansion that a formula writes as name(x, size), and that gives `size` columns.

    `SIZE` is the name of the size argument in a formula, and `MAX_SIZE` is its upper limit.
    """

    SIZE: str
    MAX_SIZE: int

    def learn(self, values: Floats, size: int, /) -> Constants:
        """Fit the basis to the training `values`, shape (row_count,)."""

    def columns(self, values: Floats, constants: Constants, /) -> Floats:
        """Evaluate the basis at `values`, shape (row_count,). Return shape (size, row_count)."""

    def written(self, x: Expression, constants: Constants, /) -> Sequence[Expression]:
        """Return the basis columns as expressions in `x`, for exports."""


RAW_POLY = "poly, raw"
BASES: dict[str, Basis] = {
    "poly": polynomials,
    RAW_POLY: powers,
    "ns": splines,
    "curve": linear_splines.CURVE,
    "trend": linear_splines.TREND,
}
