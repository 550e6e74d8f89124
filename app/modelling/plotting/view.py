"""What the plots see of a model. Its rows are scanned at most once, however many are drawn."""

from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np

from app.arrays import Floats
from app.data.scanning.table import Table
from app.data.scanning.table_file import Rows
from app.data.schema import Column
from app.diagnostics.evidence import autocovariances, rows_to_show
from app.formula.coding import CodedTerm
from app.modelling.analysis.observations import observe
from app.modelling.computed_columns import imputed
from app.modelling.finished_fit import Fit
from app.modelling.plotting.of_columns import axis_of
from app.modelling.training import Training
from app.plots.sample import MAX_POINTS, Sample
from app.plots.vega import Axis
from app.regression.residuals import Residuals, collect, together
from app.regression.scan import Block, Lagged, Shown, Sums
from app.schemas.analysis import Check, Diagnosis
from app.schemas.models import FitResult

HELD_ROWS = 1_000


@dataclass(frozen=True)
class _Seen(Sums):
    shown: Shown
    lagged: Lagged | None


class ModelView:
    """`in_order` reads training rows in the order of `order_by`, as autocorrelation needs."""

    def __init__(
        self,
        fit: Fit,
        split: str = "train",
        *,
        in_order: bool = False,
        max_points: int = MAX_POINTS,
    ) -> None:
        self.fit, self.predictor = fit, fit.predictor
        self.model, self.split = self.predictor.model, split
        self.in_order, self.max_points = in_order, max_points
        self.formula = self.model.encoder.formula

    @cached_property
    def training(self) -> Training:
        return self.fit.training()

    @cached_property
    def diagnosed(self) -> tuple[FitResult, Diagnosis]:
        return self.fit.diagnosed()

    def check(self, name: str) -> Check:
        return next(check for check in self.diagnosed[1]["checks"] if check["name"] == name)

    @cached_property
    def _scanned(self) -> tuple[Sample, Block, Lagged | None]:
        rows = self.training.split(self.split)
        if self.in_order and self.split == "train":
            rows = self.training.sequence
        show = partial(rows_to_show, n_rows=len(rows))
        visit = partial(together, _Seen, (show, autocovariances if self.in_order else None))
        seen: _Seen = collect(self.training.blocks(rows).compact, self.model.ols, visit)
        return *Sample.join(seen.shown, len(rows), self.max_points), seen.lagged

    @property
    def autocovariances(self) -> Floats:
        lagged = self._scanned[2]
        assert lagged
        return lagged.total

    @property
    def sample(self) -> Sample:
        return self._scanned[0]

    @cached_property
    def residuals(self) -> Residuals:
        return Residuals(self._scanned[1], self.model.ols)

    @cached_property
    def observed(self) -> dict[str, Floats]:
        is_same = self.model.is_least_squares
        own = self.residuals if is_same else Residuals(self.residuals.block, self.model.own)
        found = observe(own, self.split, bool(self.model.scale))
        if self.split == "train" and self.model.is_least_squares and not self.model.ols.rss:
            found["residual"] = np.zeros_like(found["residual"])  # They are only rounding noise.
        return found

    @cached_property
    def twin(self) -> dict[str, Floats]:
        """What the checks observe, which is the OLS twin where the model has one."""
        return self.observed if self._is_own else observe(self.residuals, self.split)

    @cached_property
    def standardised(self) -> Floats:
        """Of the OLS fit or twin. NaN at leverage 1, and where the fit is exact."""
        if self.split == "test":
            return self.twin["studentized_residual"]
        if self.model.scale:
            return self.observed["studentized_residual"]
        return np.where(self.residuals.isolated, np.nan, self.residuals.standardized)

    @property
    def _is_own(self) -> bool:
        return self.model.own is self.model.ols or bool(self.model.scale)

    def sizes(self, marks: Floats) -> Floats:
        """Return how much the part of the fit in each row of `marks` varies over the rows."""
        parts = (marks * self.model.line.centred) @ self.residuals.centred[:-1]
        parts -= np.average(parts, 1, self.sample.counts)[:, None]
        return np.asarray(np.sqrt(np.average(parts * parts, 1, self.sample.counts)))

    @cached_property
    def strengths(self) -> dict[str, float]:
        """The size of all the terms that each input is in, the strongest first."""
        names = {name: at for at, name in enumerate(self.formula.inputs)}
        marks = np.zeros((len(names), len(self.model.encoder.names)))
        for term in self.model.encoder.terms:
            for name in term.inputs:
                marks[names[name], term.columns] = 1.0
        sizes = zip(names, self.sizes(marks).tolist(), strict=True)
        return dict(sorted(sizes, key=lambda pair: -pair[1]))

    @cached_property
    def held(self) -> Table:
        """The inputs and weights of some training rows, in memory."""
        rows = self.training.selection.train.sample(HELD_ROWS)
        weights = self.model.weights
        layout = self.predictor.layout.with_columns(weights.columns if weights else ())
        return self.training.plan.dataset.load_subset(layout.names, rows)

    def along(self, term: CodedTerm) -> tuple[Floats, Axis]:
        """Return the number that a term is a function of, in each row of the sample."""
        factor, encoder = term.term[0], self.model.encoder
        if not factor.degree:
            column = encoder.columns.get(term.names[0], Column(term.names[0], "number"))
            return self.residuals.block.unabsorbed[term.start - 1], axis_of(column)
        value, table = encoder.computed[factor], self.training.plan.dataset
        table = table.load_subset(value.layout.names, Rows(self.sample.rows))
        return imputed(table, value, encoder.state.medians or {}), axis_of(value.as_column)

    @property
    def note(self) -> str:
        return "Test rows." if self.split == "test" else ""

    @property
    def twin_note(self) -> str:
        twin = "" if self._is_own else "These are the errors of least squares on the same terms."
        return f"{self.note} {twin}".strip()
