"""The variance that estimated fixed effects add to an average prediction.

A model's covariance covers its slopes and overall mean. An average that weights the levels in other
proportions than the training rows do also depends on the levels' own estimates.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import sparse

from app.arrays import Floats, Ints, membership
from app.data.scanning.table_file import Rows
from app.modelling.computed_columns import key_codes, numbers
from app.modelling.fitted_model import FittedModel
from app.modelling.training import Training
from app.regression.residuals import Residuals, collect

HETEROSCEDASTIC = ("HC0", "HC1", "HC2", "HC3")
SOLVER_TOLERANCE = 1e-8
MAX_SOLVER_STEPS = 2_000
NEGLIGIBLE_FRACTION = 1e-9
MAX_ABSORBED_CLUSTER_FRACTION = 0.1
"""Where fixed effects absorb more of the clusters' means, residuals understate their variance."""
MAX_CLASSICAL_FRACTION = 0.1
"""With dependent errors, a classical level variance may be this fraction of the total at most."""


@dataclass(frozen=True, slots=True)
class LevelCovariance:
    """What the levels add to the covariance of some averages, and each one's degrees of freedom.

    `df` is None where the model's own apply. `is_identified` is false if the errors are dependent,
    so that `matrix` only shows whether the levels matter.
    """

    matrix: Floats
    df: Floats | None
    is_identified: bool

    def combine(self, coefficients: sparse.csc_array) -> tuple[Floats, Floats | None]:
        """Return the variance and degrees of freedom of each column's linear combination."""
        variances = coefficients.multiply(self.matrix @ coefficients).sum(axis=0)
        if self.df is None:
            return variances, None
        return variances, np.minimum.reduceat(
            self.df[coefficients.indices], coefficients.indptr[:-1]
        )

    def adjust_errors(
        self, coefficients: sparse.csc_array, errors: Floats, df: Floats
    ) -> tuple[Floats, Floats]:
        """Add the levels' variance to standard errors. They become NaN where it is unknown."""
        variances, level_df = self.combine(coefficients)
        totals = (errors**2 + variances).clip(0)
        with np.errstate(all="ignore"):
            fractions = variances / totals
            if level_df is not None:  # Welch and Satterthwaite
                combined_df = 1 / (fractions**2 / level_df + (1 - fractions) ** 2 / df)
                is_affected = np.abs(fractions) > NEGLIGIBLE_FRACTION
                df = np.where(is_affected, np.minimum(combined_df, df), df)
                totals[is_affected & (level_df < 0.5)] = np.nan
        if not self.is_identified:
            totals[fractions > MAX_CLASSICAL_FRACTION] = np.nan
        return np.sqrt(totals), df


class LevelVariance:
    """Computes level covariances for a fixed-effects `model` that was fitted on `rows`."""

    def __init__(self, model: FittedModel, training: Training, rows: Rows) -> None:
        assert model.absorbed
        self._model = model
        self._training = training
        self._rows = rows
        plan = training.plan
        self._codes = [key_codes(plan.dataset, keys, rows) for keys in model.effects]
        self._weights = np.ones(len(rows))
        if plan.weights:
            self._weights = rows.select_from(numbers(plan.dataset, plan.weights))
        indicators = [
            membership(codes, n_codes=len(keys))
            for codes, keys in zip(self._codes, model.effects, strict=True)
        ]
        self._indicators = sparse.vstack(indicators, format="csr")
        self._gram = (self._indicators * self._weights @ self._indicators.T).tocsr()

    def compute_covariance(self, level_gradients: sparse.csc_array) -> LevelCovariance:
        """Return what the levels add for averages with these gradients, one in each column."""
        model = self._model
        gradients = np.nan_to_num(level_gradients.toarray())
        # On the model's scale every average has the same gradient, so one solve serves them all.
        is_shared = (gradients == gradients[:, :1]).all()
        distinct = gradients[:, :1] if is_shared else gradients
        indices = np.arange(gradients.shape[1]) % distinct.shape[1]
        solutions = np.column_stack([self._solve_normal_equations(d) for d in distinct.T])
        overall = distinct[: len(model.effects[0])].sum(axis=0) / self._weights.sum()
        df = None
        if model.recipe.covariance in HETEROSCEDASTIC:
            # Row i's error enters each average with the multiplier weight_i * influence_i.
            influence = self._indicators.T @ solutions
            variances = self._weights * self._error_variances
            matrix = (influence.T * variances) @ influence
            matrix -= np.outer(overall, overall) * variances.sum()
            shares = self._weights[:, None] * influence**2
            with np.errstate(all="ignore"):
                df = (shares.sum(axis=0) ** 2 / (shares**2).sum(axis=0) - 1)[indices]
        else:
            matrix = distinct.T @ solutions
            if self._covers_overall_mean:
                matrix -= np.outer(overall, overall) * self._weights.sum()
            matrix *= model.ols.sigma**2
        is_identified = model.recipe.covariance in ("classical", *HETEROSCEDASTIC)
        return LevelCovariance(matrix[np.ix_(indices, indices)], df, is_identified)

    def _solve_normal_equations(self, gradient: Floats) -> Floats:
        """Solve D'WD u = gradient, where D has an indicator for each level of every effect."""
        from scipy.sparse import linalg  # Slow to import, and seldom needed.

        sizes = self._gram.diagonal()
        ends = np.cumsum([len(keys) for keys in self._model.effects])
        # The best solution within one effect is exact for that effect's own levels.
        explained = np.split(gradient**2 / sizes, ends[:-1])
        best = int(np.argmax([part.sum() for part in explained]))
        levels = slice(ends[best] - len(explained[best]), ends[best])
        start = np.zeros_like(gradient)
        start[levels] = gradient[levels] / sizes[levels]
        solution, status = linalg.cg(
            self._gram,
            gradient,
            start,
            rtol=SOLVER_TOLERANCE,
            maxiter=MAX_SOLVER_STEPS,
            M=sparse.diags_array(1 / sizes),
        )
        return np.asarray(solution) if status == 0 else np.full_like(gradient, np.nan)

    @cached_property
    def _error_variances(self) -> Floats:
        """Each row's squared weighted residual over 1 - leverage, as HC2 estimates its variance."""
        model = self._model
        levels = np.full((len(self._codes), self._training.plan.dataset.file.n_rows), -1, np.int32)
        levels[:, self._rows.to_array()] = self._codes
        # A group's model has its own encoder and levels.
        training = replace(
            self._training, encoder=model.encoder, levels=levels, absorbed=model.absorbed
        )
        return np.concatenate(
            collect(training.blocks(self._rows), model.ols, _estimate_error_variances)
        )

    @cached_property
    def _covers_overall_mean(self) -> bool:
        """Whether the model's covariance is valid for the mean of all rows."""
        clusters = self._training.clusters
        if clusters is None:  # Demeaning within levels removes what HAC errors would measure.
            return self._model.recipe.covariance == "classical"
        return all(
            self._compute_absorbed_fraction(levels, way) <= MAX_ABSORBED_CLUSTER_FRACTION
            for levels in self._codes
            for way in self._rows.select_from(clusters[:2])
        )

    def _compute_absorbed_fraction(self, levels: Ints, clusters: Ints) -> float:
        """Return the R² of the cluster indicators on one fixed effect: 1 if it nests in them."""
        cells = sparse.csr_array((self._weights, (levels, clusters)))
        total = self._weights.sum()
        explained = (cells.power(2).sum(axis=1) / cells.sum(axis=1)).sum() / total
        baseline = np.square(cells.sum(axis=0) / total).sum()
        return float((explained - baseline) / max(1 - baseline, NEGLIGIBLE_FRACTION))


def _estimate_error_variances(residuals: Residuals) -> list[Floats]:
    return [residuals.weighted**2 * residuals.inflation]
