"""Least squares in exact rational arithmetic."""

from fractions import Fraction


def least_squares(columns, y, weights=None):
    """Solve the normal equations for these columns, with an intercept first."""
    columns = [[Fraction(value) for value in column] for column in [[1] * len(y), *columns, y]]
    weights = [Fraction(weight) for weight in weights or [1] * len(y)]
    rows = [
        [sum(w * a * b for w, a, b in zip(weights, left, right, strict=True)) for right in columns]
        for left in columns[:-1]
    ]
    for index in range(len(rows)):
        pivot = rows[index] = [value / rows[index][index] for value in rows[index]]
        for other in set(range(len(rows))) - {index}:
            factor = rows[other][index]
            rows[other] = [a - factor * b for a, b in zip(rows[other], pivot, strict=True)]
    return [float(row[-1]) for row in rows]
