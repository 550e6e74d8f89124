"""One block's residuals and leverages, computed once however many statistics read them."""

from collections.abc import Callable, Sequence
from functools import cached_property, partial
from typing import Any

import numpy as np

from app.arrays import Floats, Ints, Mask
from app.regression.coded import coded_gram, coded_products, coded_quadratic
from app.regression.ols import Line, Ols
from app.regression.scan import Block, Blocks, CodedColumns
from app.regression.summary import centre

FULL_LEVERAGE = 1 - 1e-9
"""Above this, a row decides its own fitted value and its residual says nothing."""


NEAR = 100
"""In sigmas. Such a shift costs the residuals two of their sixteen digits."""


class Residuals:
    def __init__(self, block: Block, ols: Ols) -> None:
        self.block = block
        self.ols = ols
        self.root_weights = None if block.weights is None else np.sqrt(block.weights)

    def of(self, line: Line) -> Floats:
        """Return the unweighted residuals from any line with the same shift."""
        if line is self.ols.line:
            return self.raw
        return np.asarray(self.block.data[-1] - self.ols.shift[-1] - self.along(line))

    def along(self, line: Line) -> Floats:
        """Where the shifts are small beside the errors, the copy that centres is spared."""
        shifts, ols = line.centred * self.ols.shift[:-1], self.ols
        if np.abs(shifts).sum() ** 2 * ols.weight > NEAR**2 * ols.rss:
            return np.asarray(line.centred @ self.centred[:-1])
        level = line.centred[0] - shifts.sum()
        return np.asarray(np.dot(line.centred[1:], self.block.data[:-1]) + level)

    def project(self, columns: Floats) -> Floats:
        """Return these columns' products with the whitened design, shape (n_columns, rank)."""
        return np.asarray(np.dot(self.whitened, columns.T).T)

    def gram(self, scale: Floats | None = None) -> Floats:
        """Return the whitened design's cross-product, with each row times its `scale`."""
        rows = self.whitened if scale is None else self.whitened * scale
        return np.asarray(np.dot(rows, rows.T))

    def basis_at(self, rows: Ints) -> Floats:
        return self.basis[:, rows]

    def weigh(self, values: Floats) -> Floats:
        return values if self.root_weights is None else values * self.root_weights

    @property
    def response(self) -> Floats:
        """The formula's left side."""
        data, offset = self.block.data, self.block.offset
        return np.asarray(data[-1] if offset is None else data[-1] + offset)

    @cached_property
    def centred(self) -> Floats:
        block, shift = self.block, self.ols.shift
        return centre(block.data, shift[block.coded.dense] if block.coded else shift)

    @cached_property
    def fitted(self) -> Floats:
        """Fitted values less the response's shift."""
        return self.along(self.ols.line)

    @cached_property
    def raw(self) -> Floats:
        return np.asarray(self.block.data[-1] - self.ols.shift[-1] - self.fitted)

    @cached_property
    def weighted(self) -> Floats:
        return self.weigh(self.raw)

    @cached_property
    def whitened(self) -> Floats:
        """The design in the coordinates that make it orthonormal once weighted."""
        return self.ols.whiten(self.centred)

    @cached_property
    def basis(self) -> Floats:
        """These rows of Q in the weighted design's QR, shape (rank, n_rows)."""
        return self.weigh(self.whitened)

    @cached_property
    def leverage(self) -> Floats:
        own: Floats = np.einsum("ij,ij->j", self.basis, self.basis)
        return own if self.block.level_leverage is None else own + self.block.level_leverage

    @property
    def isolated(self) -> Mask:
        return self.leverage > FULL_LEVERAGE

    @cached_property
    def inflation(self) -> Floats:
        """1/(1 − leverage), by which leaving a row out enlarges its residual; 0 if isolated."""
        inflation: Floats = 1 / (1 - np.minimum(self.leverage, FULL_LEVERAGE))
        inflation[self.isolated] = 0.0
        return inflation

    @cached_property
    def standardized(self) -> Floats:
        """Internally studentised residuals."""
        return np.asarray(self.weighted * np.sqrt(self.inflation) / (self.ols.sigma or np.nan))

    @cached_property
    def studentized(self) -> Floats:
        """Externally studentised residuals, as R's `rstudent`."""
        df = self.ols.df_residual
        rest = np.maximum(df - self.standardized**2, df * 1e-15)
        return np.asarray(self.standardized * np.sqrt((df - 1 if df > 1 else np.nan) / rest))

    @cached_property
    def cooks_distance(self) -> Floats:
        return self.standardized**2 * self.leverage * self.inflation / (self.ols.n_parameters or 1)


class CodedResiduals(Residuals):
    """Of a block with coded columns. `centred` has only the others, and `basis` is not formed."""

    def __init__(self, block: Block, ols: Ols, coded: CodedColumns) -> None:
        super().__init__(block, ols)
        self.coded = coded
        self._shift = ols.shift[:-1].copy()  # What the codes still have to lose
        self._shift[coded.dense[:-1]] = 0.0

    @cached_property
    def _whitener(self) -> Floats:
        whitener = self.ols.whitener.copy()
        whitener[:, 0] -= whitener @ self._shift
        return whitener

    def along(self, line: Line) -> Floats:
        levels = np.append(0.0, line.centred[1:]).take(self.coded.hits).sum(axis=0)
        dense = line.centred[self.coded.dense[:-1]] @ self.centred[:-1]
        return np.asarray(dense + levels - line.centred @ self._shift)

    def project(self, columns: Floats) -> Floats:
        return np.asarray(
            coded_products(self.coded, self.centred, columns)[:-1].T @ self._whitener.T
        )

    def gram(self, scale: Floats | None = None) -> Floats:
        gram = coded_gram(self.coded, self.centred, None if scale is None else scale * scale)
        return np.asarray(self._whitener @ gram[:-1, :-1] @ self._whitener.T)

    def basis_at(self, rows: Ints) -> Floats:
        return Residuals(self.block.take(rows), self.ols).basis

    @cached_property
    def leverage(self) -> Floats:
        form = self.ols.inverse_gram.copy()
        form[0] -= self._shift @ form
        form[:, 0] -= form @ self._shift
        return self.weigh(self.weigh(coded_quadratic(self.coded, self.centred[:-1], form)))


def residuals_of(block: Block, ols: Ols) -> Residuals:
    return CodedResiduals(block, ols, block.coded) if block.coded else Residuals(block, ols)


type Collector[T] = Callable[[Residuals], T]


def collect[T](blocks: Blocks, ols: Ols, collector: Collector[T]) -> T:
    """Scan the rows' residuals."""
    return blocks.scan(partial(_visit, ols=ols, collector=collector))


def _visit[T](block: Block, ols: Ols, collector: Collector[T]) -> T:
    return collector(residuals_of(block, ols))


def together[T](
    kind: Callable[..., T], collectors: Sequence[Collector[Any] | None], residuals: Residuals
) -> T:
    """Run a collector for each field of a `kind` of sums."""
    return kind(*(collector and collector(residuals) for collector in collectors))
