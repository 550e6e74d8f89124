"""Which columns are determined by earlier ones.

No fixed tolerance can tell. A true pivot of NIST's Filip is 6e-8, and a redundant sum of
timestamps leaves a false one of 1e-7. So each pivot is compared with the rounding error that its
own relation could carry: the sizes of the columns that would cancel to produce it.
"""

import numpy as np

from app.arrays import Floats, Ints
from app.regression.summary import invert

EPSILON = float(np.finfo(np.float64).eps)
ALIAS_NOISE = 1000 * EPSILON


def find_rank(
    factor: Floats, sizes: Floats, *, intercept: bool
) -> tuple[Ints, Ints, Floats, Floats]:
    """Keep columns in order, as R does. `sizes` are the columns' uncentred norms.

    Return the kept and aliased columns; each aliased one as a combination of the kept, shifted
    ones; and the factor of the kept columns and the response.
    """
    width, columns = len(factor) - 1, np.arange(len(factor) - 1)
    # Where no column is aliased, one inverse gives all that the loop would compare.
    with np.errstate(all="ignore"):
        if intercept and (sizes[:-1] @ np.abs(invert(factor[:-1, :-1])) < 1 / ALIAS_NOISE).all():
            return columns, columns[:0], np.empty((0, width)), factor
    work = factor.copy()
    inverse = np.zeros((width, width))
    kept = np.zeros(width, dtype=np.intp)
    aliased, relations = [], []
    rank = 0
    for column in range(0 if intercept else 1, width):
        below = work[rank : column + 1, column]
        pivot = float(below @ below) ** 0.5
        relation = inverse[:rank, :rank] @ work[:rank, column]
        parts = np.abs(relation) * sizes[kept[:rank]]
        noise = ALIAS_NOISE * (sizes[column] + parts.sum())
        if pivot <= noise:
            aliased.append(column)
            relations.append(np.zeros(width))
            shares = np.abs(relation) * np.linalg.norm(work[:rank, kept[:rank]], axis=0)
            real = (shares > 1e-7 * shares.max(initial=0)) & (parts > noise)
            relations[-1][kept[:rank]] = np.where(real, relation, 0.0)
            continue
        if rank < column:
            _reflect(work[rank : column + 1, column:], pivot)
        inverse[rank, rank] = 1 / work[rank, column]
        inverse[:rank, rank] = -relation * inverse[rank, rank]
        kept[rank] = column
        rank += 1
    related = np.array(relations).reshape(len(aliased), width)
    return kept[:rank], np.array(aliased, dtype=np.intp), related, work[:, [*kept[:rank], width]]


def _reflect(rows: Floats, norm: float) -> None:
    """Zero the first column below its top, in place, with one Householder reflection."""
    mirror = rows[:, 0].copy()
    mirror[0] += np.copysign(norm, mirror[0])
    rows -= np.outer(mirror, mirror @ rows * (2 / (mirror @ mirror)))
    rows[1:, 0] = 0.0
