"""K-fold cross-validation of penalised and bounded fits, from one summary per fold."""

import operator
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import partial, reduce

import numpy as np

from app.arrays import Floats, Ints
from app.regression.ols import Line, Ols
from app.regression.residuals import residuals_of
from app.regression.scaling import Scaler
from app.regression.scan import Block, Blocks, Totals
from app.regression.solvers.penalty import (
    Checkpoint,
    Moments,
    Penalty,
    compute_cross_products,
    deal_folds,
    solve_constrained,
)
from app.regression.summary import Summary, summarise_block
from app.sampling import hash_row_indices

NEGLIGIBLE_RIDGE = Penalty(1e-10, 0.0)
"""Stands in for no penalty, so that a column which is constant without a fold gets a zero."""


@dataclass(frozen=True, slots=True)
class Splitter:
    """Assign scanned rows to folds: by `codes`, one per row, or else at random from `seed`.

    With `forward`, a fold is predicted from the lower folds only.
    """

    fold_count: int
    seed: int = 0
    codes: Ints | None = None
    forward: bool = False

    @classmethod
    def from_clusters(cls, clusters: Ints, fold_count: int, seed: int) -> Splitter:
        """Keep each cluster in one fold. The folds have equally many clusters, within one."""
        distinct, indices = np.unique(clusters, return_inverse=True)
        ranks = np.argsort(np.argsort(hash_row_indices(np.arange(len(distinct)), seed)))
        return cls._from_codes(ranks[indices] % fold_count, fold_count, seed)

    @classmethod
    def from_times(cls, times: Floats, fold_count: int, seed: int) -> Splitter:
        """Make each fold a contiguous period. Rows of equal time share a fold."""
        ranks = np.searchsorted(np.sort(times), times)
        return cls._from_codes(ranks * fold_count // len(times), fold_count, seed)

    @classmethod
    def _from_codes(cls, codes: Ints, fold_count: int, seed: int) -> Splitter:
        if codes.min() == codes.max():  # A single fold would leave no rows to train on.
            return cls(fold_count, seed)
        return cls(fold_count, seed, codes.astype(np.int8))

    def assign_folds(self, block: Block) -> Ints:
        stop = block.start + len(block)
        if self.codes is not None:
            return self.codes[block.start : stop]
        return deal_folds(np.arange(block.start, stop), self.fold_count, self.seed)


def summarize_folds(blocks: Blocks, splitter: Splitter) -> Mapping[int, Summary]:
    """Return the summary of each fold that has rows, from one scan."""
    return blocks.compact.scan(partial(_summarize_block_folds, splitter=splitter))


def _summarize_block_folds(block: Block, splitter: Splitter) -> Totals[int, Summary]:
    folds = splitter.assign_folds(block)
    block = block.with_data(np.ascontiguousarray(block.data))
    return Totals(
        {fold: summarise_block(block.select(folds == fold)) for fold in np.unique(folds).tolist()}
    )


def _merge_training_folds(
    summaries: Mapping[int, Summary], splitter: Splitter
) -> Iterator[tuple[int, Summary]]:
    """Yield each fold that can be predicted, with the summary of the rows that predict it."""
    for fold in summaries:
        training_summaries = [
            summary
            for other, summary in summaries.items()
            if other < fold or (other > fold and not splitter.forward)
        ]
        if training_summaries:
            yield fold, reduce(operator.add, training_summaries)


def cross_validate_alphas(
    blocks: Blocks,
    ols: Ols,
    scaler: Scaler,
    bounds: Floats | None,
    l1_ratio: float,
    splitter: Splitter,
    report: Callable[[float], None],
) -> tuple[Floats, Floats, Moments]:
    """Return decreasing alphas, the mean squared out-of-fold error of each, and the full problem.

    `report` takes the fraction done, and is the checkpoint.
    """
    summaries = summarize_folds(blocks, splitter)
    total = reduce(operator.add, summaries.values())
    full_problem = Moments(total, ols, scaler, bounds, partial(report, 0))
    alphas = full_problem.alphas(l1_ratio, 1e-3 if len(blocks) > blocks.n_columns else 1e-2)
    squared_errors = np.zeros(len(alphas))
    for index, (fold, summary) in enumerate(_merge_training_folds(summaries, splitter)):
        checkpoint = partial(report, index / len(summaries))
        checkpoint()
        problem = Moments(summary, ols, scaler, bounds, checkpoint)
        coefficients = problem.centred(problem.path(alphas, l1_ratio))
        contrasts = np.column_stack([-coefficients, np.ones(len(alphas))])
        products = compute_cross_products(summaries[fold], ols.shift)
        squared_errors += np.einsum("ij,ij->i", contrasts @ products, contrasts)
    return alphas, squared_errors / ols.weight, full_problem


def refit_folds(
    summaries: Mapping[int, Summary],
    splitter: Splitter,
    ols: Ols,
    scaler: Scaler,
    penalty: Penalty | None = None,
    bounds: Floats | None = None,
    checkpoint: Checkpoint = lambda: None,
) -> dict[int, Line]:
    """Return the coefficients that predict each fold, fitted without it, about `ols.shift`.

    Leverages give such predictions only for a linear smoother. Under an L1 penalty or bounds, the
    active columns change when rows are left out.
    """
    if not (penalty and penalty.alpha):
        penalty = NEGLIGIBLE_RIDGE
        scaler = Scaler.learn("standard", ols)
    return {
        fold: solve_constrained(summary, ols, scaler, penalty, bounds, checkpoint)
        for fold, summary in _merge_training_folds(summaries, splitter)
    }


def compute_out_of_fold_residuals(
    block: Block, ols: Ols, splitter: Splitter, fold_lines: Mapping[int, Line]
) -> Floats:
    """Return each row's unweighted residual from its fold's fit; NaN where the fold has none."""
    folds = splitter.assign_folds(block)
    residuals = np.full(len(block), np.nan)
    for fold, line in fold_lines.items():
        is_in_fold = folds == fold
        if is_in_fold.any():
            residuals[is_in_fold] = residuals_of(block.select(is_in_fold), ols).of(line)
    return residuals
