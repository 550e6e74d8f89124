"""Choosing the few pairs of terms whose interaction is worth a test."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import combinations, islice

import numpy as np

from app.arrays import Floats, Ints, membership
from app.diagnostics.examined_model import ExaminedModel
from app.diagnostics.trial_fit import TrialFit

Pair = tuple[int, int]

MAX_COLUMNS = 500
MAX_CATEGORY_PAIRS = 1_000
PROMISING = 2.5
"""In standard deviations. The screen leaves out the other terms, so it is a rough guide."""


@dataclass(frozen=True, slots=True, order=True)
class _Candidate:
    """A pair is `whole` if each of its columns has rows to be estimated from."""

    score: float
    pair: Pair
    whole: bool


def count_pairs(model: ExaminedModel) -> int:
    n_terms = len(model.features) + len(model.categories)
    return n_terms * (n_terms - 1) // 2


def crossed(trial: TrialFit, model: ExaminedModel, pair: Pair) -> Floats:
    """Return the columns that the pair's interaction would add."""
    terms = (model.terms[term] for term in pair)
    first, second = (trial.scores(term.contrasts or term.columns) for term in terms)
    return (first[:, None] * second).reshape(-1, len(trial.block))


def likeliest_product(trial: TrialFit, model: ExaminedModel) -> Pair | None:
    features = model.features
    if len(features) < 2:
        return None
    scores = trial.scores(list(features.values()))
    pull = np.abs((scores * trial.weigh(trial.weighted)) @ scores.T)
    first, second = divmod(int(np.triu(pull, 1).argmax()) or 1, len(pull))
    return list(features)[first], list(features)[second]


def likeliest_with_category(trial: TrialFit, model: ExaminedModel) -> list[Pair]:
    """Return the best pair that has a category of several columns, and the best that is whole."""
    data = trial.block.unabsorbed
    codes = {
        term: np.rint(np.arange(1.0, len(at) + 1) @ data[at[0] - 1 : at[-1]]).astype(int)
        for term, at in model.categories.items()
    }
    if not codes:
        return []
    found = [*_slopes(trial, model, codes), *_cells(trial, model, codes)]
    ranked = sorted((each for each in found if each.score > PROMISING), reverse=True)
    best = [*ranked[:1], *[each for each in ranked if each.whole][:1]]
    return list(dict.fromkeys(each.pair for each in best))


def _score(trial: TrialFit, explained: Floats | float, df: Floats | int) -> Floats:
    """Return chi-square as a normal deviate (Wilson and Hilferty); 0 where it cannot be tested."""
    usable = (df > 0) & (df <= min(MAX_COLUMNS, trial.ols.df_residual / 2))
    spread = 2 / (9 * np.maximum(df, 1))
    ratio = explained / trial.ols.sigma**2 / np.maximum(df, 1)
    return np.asarray(usable * (np.cbrt(ratio) - 1 + spread) / np.sqrt(spread))


def _slopes(trial: TrialFit, model: ExaminedModel, codes: dict[int, Ints]) -> Iterator[_Candidate]:
    """Fit each feature's slope to the residuals within each level."""
    if not model.features:
        return
    scores = trial.scores(list(model.features.values()))
    values = np.ascontiguousarray(np.vstack([scores, scores * scores, scores * trial.raw]).T)
    for term, levels in codes.items():
        member = membership(levels, trial.block.weights, len(model.categories[term]) + 1)
        sums, squares, products = np.split(member @ values, 3, axis=1)
        spread = squares - sums**2 / np.maximum(member.sum(axis=1), 1e-300)[:, None]
        varies = spread > 1e-9 * squares
        explained = (products**2 / np.where(varies, spread, np.inf)).sum(axis=0)
        found = _score(trial, explained, varies.sum(axis=0) - 1).tolist()
        for feature, score, whole in zip(model.features, found, varies.all(axis=0), strict=True):
            yield _Candidate(score, (min(feature, term), max(feature, term)), bool(whole))


def _cells(trial: TrialFit, model: ExaminedModel, codes: dict[int, Ints]) -> Iterator[_Candidate]:
    """Fit a mean to the residuals within each cell of two categories."""
    pull = trial.weigh(trial.weighted)
    for pair in islice(combinations(codes, 2), MAX_CATEGORY_PAIRS):
        across, down = (len(model.categories[term]) + 1 for term in pair)
        if (across - 1) * (down - 1) <= MAX_COLUMNS:
            cells = codes[pair[0]] * down + codes[pair[1]]
            sizes, sums = np.bincount(cells, trial.block.weights), np.bincount(cells, pull)
            n_cells = int(np.count_nonzero(sizes))
            explained = float(sums @ (sums / np.maximum(sizes, 1e-300)))
            score = float(_score(trial, explained, n_cells - across - down + 1))
            yield _Candidate(score, pair, n_cells == across * down)
