"""The residuals of many groups' least-squares fits, without a loop over the groups."""

from dataclasses import dataclass

import numpy as np

from app.arrays import Floats
from app.regression.metrics import Errors, Inverse, in_target_units
from app.regression.scan import Block


@dataclass(frozen=True, slots=True)
class GroupCoefficients:
    """Row g of `coefficients` applies to [1 X] less row g of `centers`, which also has y's."""

    centers: Floats
    coefficients: Floats

    @classmethod
    def from_summaries(cls, summaries: Floats, *, intercept: bool) -> GroupCoefficients:
        """Solve the packed summaries of `by_group.factors`."""
        factors = summaries[:, :-4]
        centers = summaries[:, -4]
        coefficients = np.zeros_like(centers[:, :-1])
        first = 0
        if not intercept:
            uncentered = factors + factors[:, :, :1] * centers[:, None]
            factors = np.linalg.qr(uncentered[:, :, 1:], mode="r")
            centers = np.zeros_like(centers)
            first = 1
        solutions = np.linalg.solve(factors[:, :-1, :-1], factors[:, :-1, -1:])
        coefficients[:, first:] = solutions[:, :, 0]
        return cls(centers, coefficients)

    def sum_errors(self, block: Block, inverse: Inverse) -> Errors:
        """Return the prediction errors of a block whose `clusters` are its rows' groups."""
        assert block.clusters is not None
        (groups,) = block.clusters
        centered = block.data.T - self.centers[groups, 1:]
        coefficients = self.coefficients[groups]
        fitted = coefficients[:, 0] + np.vecdot(centered[:, :-1], coefficients[:, 1:])
        response = block.data[-1] if block.offset is None else block.data[-1] + block.offset
        return Errors.of(*in_target_units(response, centered[:, -1] - fitted, inverse))
