"""A ridge whose penalties are learned from the data, by the evidence.

Each coefficient has a normal prior. Its variance, over that of the errors, is a weighted sum of a
few shared ones. MacKay's update finds those that make the data likeliest, and useless ones go to
zero.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.linalg import lapack

from app.arrays import Floats, Ints
from app.regression.ols import Line, Ols
from app.regression.summary import Summary, about_means, invert

NEGLIGIBLE, LARGEST, SOLVABLE = 0.1, 1e10, (1e-4, 1e10)
"""Of a coefficient's prior variance, over that of its least-squares estimate alone."""
HASTE = 1.4
"""The update creeps, so each step goes this much further."""
SETTLED = 0.4
"""The change in the effective number of coefficients, for any one variance, at which to stop."""


@dataclass(frozen=True, slots=True)
class CrossProducts:
    """Of centred columns and a centred target."""

    gram: Floats
    moment: Floats
    total: float
    n_rows: int


@dataclass(frozen=True, slots=True)
class Posterior:
    """`root` times its transpose is the `active` coefficients' covariance, over the noise."""

    active: Ints
    estimates: Floats
    root: Floats
    penalties: Floats
    noise: float

    @classmethod
    def of(cls, products: CrossProducts, variances: Floats) -> Posterior:
        sizes = products.gram.diagonal()
        (active,) = (variances * sizes > NEGLIGIBLE).nonzero()
        penalties = np.maximum(1 / variances[active], sizes[active] / LARGEST)
        system = products.gram.take(active, 0).take(active, 1)
        system.ravel()[:: len(active) + 1] += penalties
        if active.size:
            factor = lapack.dpotrf(system.T, overwrite_a=True)[0]
            system = lapack.dtrtri(factor, overwrite_c=True)[0]
        effects = products.moment[active] @ system
        left = max(products.total - float(effects @ effects), 1e-13 * products.total, 1e-300)
        return cls(active, system @ effects, system, penalties, left / (products.n_rows - 1))

    @property
    def determined(self) -> Floats:
        """The share of each coefficient that the data settle, rather than its prior."""
        return np.asarray(np.maximum(1 - np.vecdot(self.root, self.root) * self.penalties, 0))


def likeliest(
    products: CrossProducts, loadings: Floats, shared: Floats, costs: Floats, n_steps: int
) -> Floats:
    """Improve the `shared` variances. A `cost` is the evidence that one needs to stay."""
    for _ in range(n_steps):
        found, figures = Posterior.of(products, loadings @ shared), np.zeros((2, len(loadings)))
        figures[0, found.active] = np.square(found.estimates * found.penalties) / found.noise
        figures[1, found.active] = found.determined * found.penalties
        explained, used = figures @ loadings * shared
        ratios = explained / (used + costs + 1e-12)
        shared = shared * np.minimum(ratios**HASTE, 30)
        if (np.abs(ratios - 1) * used).max(initial=0) < SETTLED:
            break
    return shared


def shrunken_fit(summary: Summary, priors: Sequence[Floats]) -> Ols:
    """Solve from cross-products. `priors` are the covariances of successive runs of columns.

    The factor is that of the penalised system, so leverages and `trace` are the shrunken fit's own.
    """
    summary = about_means(summary)
    gram, moment = summary.matrix[1:-1, 1:-1], summary.matrix[1:-1, -1]
    total = summary.matrix[-1, -1]
    spread = np.where(summary.low == summary.high, 0.0, summary.matrix.diagonal().clip(0))
    sizes = np.sqrt(np.where(spread > 0, spread, 1.0))[1:-1]
    penalty, start = np.zeros_like(gram), 0
    for prior in priors:
        run = slice(start, start := start + len(prior))
        variances, axes = np.linalg.eigh(prior * np.outer(sizes[run], sizes[run]))
        penalty[run, run] = axes / variances.clip(*SOLVABLE) @ axes.T
    factor = np.zeros((len(gram) + 1,) * 2)
    factor[0, 0] = np.sqrt(summary.weight)
    factor[1:, 1:] = np.linalg.cholesky(gram / np.outer(sizes, sizes) + penalty).T * sizes
    inverse = invert(factor[1:, 1:])
    slopes = inverse @ (moment @ inverse)
    return Ols(
        n_rows=summary.n_rows,
        weight=summary.weight,
        log_weight=summary.log_weight,
        intercept=True,
        shift=summary.shift,
        mean=summary.shift,
        deviation=np.sqrt(spread / summary.weight),
        low=summary.low,
        high=summary.high,
        kept=np.arange(len(factor)),
        aliased=np.arange(0),
        relations=np.zeros((0, len(factor))),
        factor=factor,
        line=Line.from_centred(np.append(0.0, slopes), summary.shift),
        rss=max(float(total - slopes @ (2 * moment - gram @ slopes)), 1e-14 * total),
        tss=float(total * (spread[-1] > 0)),
        trace=1 + float((gram @ inverse * inverse).sum()),
    )
