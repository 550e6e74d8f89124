"""The fit under examination, described in arrays and names."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np

from app.arrays import Floats, Ints
from app.diagnostics.evidence import Evidence
from app.diagnostics.performance import Performance
from app.diagnostics.trial_fit import TrialFit
from app.regression.ols import Ols
from app.regression.sandwich import CovarianceKind
from app.regression.scan import Block


@dataclass(frozen=True, slots=True)
class TermColumns:
    """`columns` are positions in [1 X y].

    A `numeric` term is one function of numbers. A `leading` one brings in a variable that no
    earlier term has. An `implicit` one marks missing values, and is not in the formula. A
    `contained` one is part of a power or an interaction. A category has `contrasts`, a column for
    each level but the first, and `clusters` if errors are clustered by it.
    """

    name: str
    columns: list[int]
    numeric: bool = True
    leading: bool = True
    implicit: bool = False
    contained: bool = False
    contrasts: list[int] | None = None
    clusters: bool = False
    focused: bool = False
    bounded: bool = False


@dataclass(frozen=True, slots=True)
class Companion:
    """A column of the dataset that may tell which rows belong together, or in what order.

    `codes` are those of some rows, and rank their values. `in_runs` says that neighbouring rows
    tend to share a value, and `is_sorted` that the rows are in its order.
    """

    name: str
    codes: Ints
    is_number: bool
    is_time: bool
    is_input: bool
    in_runs: bool
    is_sorted: bool


@dataclass(frozen=True)
class ExaminedModel:
    """`found` is None where the fit leaves no residuals to learn from.

    `ols` is the least-squares fit, even where the model's line is another. A `tuned` penalty had
    its alpha chosen by cross-validation. `lags` are those of HAC errors. `untested` names the
    coefficients that clustered errors leave without any. Of a robust fit, `ols` lacks the rows that
    it has `set_aside`.
    """

    target: str
    terms: list[TermColumns]
    ols: Ols
    found: Evidence | None
    performance: Performance
    covariance: CovarianceKind = "classical"
    penalty: Literal["fixed", "tuned"] | None = None
    converged: bool = True
    lags: int = 0
    untested: Sequence[str] = ()
    set_aside: Ints | None = None
    clusters: Sequence[str] = ()
    order_by: str | None = None
    read_companions: Callable[[Ints], list[Companion]] = lambda rows: []
    series_names: Sequence[str] = ()
    """The columns that identify each of the `series_count` series of a panel."""
    series_count: int = 1
    has_repeated_times: bool = False
    """Whether a series of the panel has two rows at one time."""
    has_tied_values: Callable[[str], bool] = lambda column_name: False
    simulate_autocorrelations: Callable[[], Floats] | None = None
    """Gives those of independent errors, where fixed effects distort them."""

    @property
    def evidence(self) -> Evidence:
        assert self.found is not None
        return self.found

    @property
    def allowance(self) -> str | None:
        """Why uneven or lopsided errors leave the model's inference unharmed, if they do."""
        if self.penalty:
            return "A penalised fit has no standard errors for that to spoil."
        if self.set_aside is not None:
            return "A robust fit's standard errors allow for that."
        robust = f"The model's {self.covariance} standard errors allow for that."
        return None if self.covariance == "classical" else robust

    @property
    def is_sampled(self) -> bool:
        return self.found is not None and len(self.evidence.sample) < self.ols.n_rows

    @cached_property
    def trial(self) -> TrialFit:
        if not self.is_sampled:
            return TrialFit(self.evidence.sample, self.ols)
        trial = TrialFit.fit(self.evidence.sample, intercept=self.ols.intercept)
        # All the error may lie in a few rows that the sample missed.
        return trial if trial.ols.has_residuals else self.trial_with_extremes

    @cached_property
    def trial_with_extremes(self) -> TrialFit:
        if not self.is_sampled:
            return self.trial
        sample, extremes = self.evidence.sample, self.evidence.extremes
        missed = extremes.take(~np.isin(extremes.rows, sample.rows))
        return TrialFit.fit(Block.join([sample, missed]), intercept=self.ols.intercept)

    @cached_property
    def companions(self) -> list[Companion]:
        return self.read_companions(self.trial.block.rows)

    @property
    def focused(self) -> list[int]:
        """The columns of the coefficients that the caller is after."""
        return [column for term in self.terms if term.focused for column in term.columns]

    @cached_property
    def features(self) -> dict[int, int]:
        """The first column of each leading term that has only one, or is numeric, by term."""
        kept = set(self.ols.kept.tolist())
        return {
            index: term.columns[0]
            for index, term in enumerate(self.terms)
            if term.leading and term.columns[0] in kept and (term.numeric or len(term.columns) == 1)
        }

    @cached_property
    def continuous(self) -> dict[int, int]:
        """Those of `features` that are numeric and take more than two values."""
        return {
            index: column
            for index, column in self.features.items()
            if self.terms[index].numeric and not self.ols.two_valued[column]
        }

    @cached_property
    def categories(self) -> dict[int, list[int]]:
        """The contrasts of each category that is not among `features`, by term.

        Slopes that differ between clusters are part of what clustered errors allow for.
        """
        return {
            index: term.contrasts
            for index, term in enumerate(self.terms)
            if term.contrasts and len(term.columns) > 1 and not term.clusters
        }

    def is_indicator(self, term: TermColumns) -> bool:
        return not term.numeric or self.ols.indicators[term.columns[0]]
