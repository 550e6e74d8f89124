"""Fixed effects, absorbed: each column less its own regression on the levels.

One scan gives each level's sums. The rest works on how often levels meet, and touches no rows.
Columns keep their overall means, so the fit still has a constant and effects average zero.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from app.arrays import Floats, Ints, Mask, membership
from app.regression.clusters import ClusterSums
from app.regression.crossed_effects import CrossedEffects
from app.regression.fixed_effect_rank import compute_indicator_rank
from app.regression.scan import Block, Blocks, Totals
from app.regression.summary import Summary, about_means, summarise_block

NOISE = 1e-7
"""A column with less than this share of its spread left is determined by the fixed effects."""
MAX_SINGLETON_ROUNDS = 100
SLACK_TOLERANCE = 1e-4


@dataclass(frozen=True)
class Absorbed:
    """Arrays have a row for each level of each effect in turn, and a last for the average level.

    `effects` has a column for each of [X y], and `sizes` each level's weight. A combination of
    levels can be estimated if its `slack` sums to zero. `tss` is the response's, before anything is
    absorbed. Loosely connected effects have `loadings`: see `CrossedEffects`.

    Only a weighted fit has `row_counts`, for all but the average level. For the levels at the
    indices `withheld`, a bundle has the estimated effect but no column means or weight, so it also
    has the `effect_variances` that depend on the weights.
    """

    effects: Floats
    sizes: Floats
    slack: Floats
    n_levels: Sequence[int]
    tss: float
    loadings: Floats | None = None
    row_counts: Ints | None = None
    withheld: Ints | None = None
    effect_variances: Floats | None = None

    @cached_property
    def has_redundant_levels(self) -> bool:
        """Whether the effects are nested or disconnected, so that each loses over one level."""
        return bool(np.abs(self.slack).max() > SLACK_TOLERANCE / 10)

    def count_parameters(self, levels: Ints) -> int:
        """Return the rank, beyond the intercept, of `levels` of some effects and training rows."""
        if self.has_redundant_levels and len(levels) > 1:
            return compute_indicator_rank(levels) - 1
        return sum(int(np.count_nonzero(np.bincount(codes))) - 1 for codes in levels)

    def find_disconnected_rows(self, levels: Ints) -> Mask:
        """Mark the rows whose levels are all known but whose sum of effects is not estimable."""
        is_disconnected = np.abs(self.slack[self.places(levels)].sum(axis=0)) > SLACK_TOLERANCE
        return np.asarray(is_disconnected & (levels >= 0).all(axis=0))

    def compute_level_effects(self, slopes: Floats) -> Floats:
        """Return what each level adds to a prediction, given the slopes of the design's columns."""
        return np.asarray(self.effects @ np.append(-slopes, 1.0))

    def compute_effect_variances(self, slopes: Floats) -> Floats:
        """Return the weighted variance of each effect's levels, given the design's slopes."""
        if self.effect_variances is not None:
            return self.effect_variances
        starts = np.cumsum([0, *self.n_levels[:-1]])
        total_weights = np.add.reduceat(self.sizes[:-1], starts)
        squares = self.sizes * self.compute_level_effects(slopes) ** 2
        return np.asarray(np.add.reduceat(squares[:-1], starts) / total_weights)

    def find_withheld_rows(self, level_indices: Ints) -> Mask:
        """Mark the rows that are in a withheld level, given the result of `places`."""
        return np.asarray(self._is_withheld[level_indices].any(axis=0))

    @cached_property
    def _is_withheld(self) -> Mask:
        is_withheld = np.zeros(len(self.sizes), bool)
        if self.withheld is not None:
            is_withheld[self.withheld] = True
        return is_withheld

    def places(self, levels: Ints) -> Ints:
        """Take a row of codes for each effect. A negative code is the average level."""
        starts = np.cumsum([0, *self.n_levels[:-1]])[:, None]
        return np.where(levels < 0, -1, levels + starts)

    def part(self, places: Ints) -> Floats:
        """Return what the levels account for in each of [X y], shape (n_columns + 1, n_rows)."""
        total = self.effects.take(places[0], 0)
        for each in places[1:]:
            total += self.effects.take(each, 0)
        return np.asarray(total.T)

    def variance(self, places: Ints) -> Floats:
        """Return the variance of each row's sum of level estimates, over σ².

        Without `loadings` it is exact for one effect or balanced ones, and otherwise nearly so.
        """
        by_effect = 1 / self.sizes[places] - 1 / self.sizes[-1]
        if self.loadings is None:
            return np.asarray(by_effect.sum(axis=0))
        summed_loadings = self.loadings[places].sum(axis=0)
        eliminated = np.argmax(self.n_levels)
        return np.asarray(by_effect[eliminated] + np.vecdot(summed_loadings, summed_loadings))

    def sweep(self, block: Block, levels: Ints) -> Block:
        places, weights = self.places(levels), 1.0 if block.weights is None else block.weights
        part = self.part(places)
        # Exact for one effect or balanced ones, and 1 for a level's only row.
        leverage = 1 - (1 - weights / self.sizes[places]).prod(axis=0) - weights / self.sizes[-1]
        offset = part[-1] + (0.0 if block.offset is None else block.offset)
        data = np.subtract(block.data, part, order="C")
        return replace(block, data=data, offset=offset, absorbed=part, level_leverage=leverage)


def absorb(
    blocks: Blocks,
    levels: Ints,
    weights: Floats | None,
    checkpoint: Callable[[], None],
    *,
    for_intervals: bool = False,
) -> tuple[Absorbed, Summary]:
    """Regress each column on the fixed effects. Also return the rows' summary as it was before.

    `levels` and `weights` are those of the blocks' rows. `for_intervals` adds any `loadings`.
    """
    level_sums = blocks.scan(_sum_by_level)
    summary = about_means(level_sums.summary)
    row_counts = None if weights is None else count_level_rows(levels)
    weights = np.ones(levels.shape[1]) if weights is None else weights
    sizes = [np.bincount(codes, weights).astype(float) for codes in levels]
    sums = [each.total[:, 1:] for each in level_sums.recenter(summary.shift).values()]
    loadings = None
    if len(levels) == 1:
        effects = [sums[0] / sizes[0][:, None]]
        slack = [np.zeros_like(sizes[0])]
    else:
        system = CrossedEffects(levels, weights, sizes, checkpoint)
        effects, slack = system.solve(sums, np.sqrt(summary.matrix.diagonal()[1:].clip(0)))
        loadings = system.compute_variance_loadings() if for_intervals else None
    absorbed = Absorbed(
        _stack_centered(effects, sizes),
        np.hstack([*sizes, summary.weight]),
        _stack_centered(slack, sizes).astype(np.float32),
        list(map(len, sizes)),
        float(summary.matrix[-1, -1]),
        None if loadings is None else _stack_centered(loadings, sizes).astype(np.float32),
        row_counts,
    )
    return absorbed, summary


def count_level_rows(levels: Ints) -> Ints:
    """Return the rows of each level of each effect in turn, given a row of codes per effect."""
    return np.concatenate([np.bincount(codes) for codes in levels])


def _stack_centered(by_effect: Sequence[Floats], sizes: Sequence[Floats]) -> Floats:
    """Center each effect's rows on their weighted mean, and append zeros for the average level."""
    pairs = zip(by_effect, sizes, strict=True)
    centered = [values - size @ values / size.sum() for values, size in pairs]
    return np.concatenate([*centered, np.zeros_like(centered[0][:1])])


@dataclass(frozen=True)
class _LevelSums:
    """Each level's weighted sums of [1 X y] less `center`, by effect.

    Centering precedes summing, so that a column with a large mean loses no digits.
    """

    by_effect: Totals[int, ClusterSums]
    center: Floats
    summary: Summary

    def recenter(self, center: Floats) -> Totals[int, ClusterSums]:
        """Return `by_effect` as it would be about another center."""
        step = self.center - center
        recentered = Totals[int, ClusterSums]()
        for effect, level_sums in self.by_effect.items():
            pieces = [(codes, sums + sums[:, :1] * step) for codes, sums in level_sums.pieces]
            recentered[effect] = ClusterSums(pieces)
        return recentered

    def __add__(self, other: _LevelSums) -> _LevelSums:
        by_effect = self.by_effect + other.recenter(self.center)
        return _LevelSums(by_effect, self.center, self.summary + other.summary)


def _sum_by_level(block: Block) -> _LevelSums:
    assert block.levels is not None
    summary = summarise_block(block)
    rows = np.ones((len(block), len(summary.shift)))
    np.subtract(block.data.T, summary.shift[1:], out=rows[:, 1:])
    if block.weights is not None:
        rows *= block.weights[:, None]
    sums = Totals(enumerate(ClusterSums.of(codes, rows) for codes in block.levels))
    return _LevelSums(sums, summary.shift, summary)


def informative(levels: Ints) -> Mask:
    """Mark the rows that are left once those alone in a level are dropped, again and again."""
    kept, index = np.zeros(levels.shape[1], dtype=bool), np.arange(levels.shape[1])
    for _ in range(MAX_SINGLETON_ROUNDS):
        counts = [np.bincount(codes) for codes in levels]
        if not any((count == 1).any() for count in counts):
            break
        shared = np.all([n[codes] > 1 for n, codes in zip(counts, levels, strict=True)], axis=0)
        levels, index = levels.compress(shared, 1), index[shared]
    kept[index] = True
    return kept


def is_nested(inner: Ints, outer: Ints) -> bool:
    home = np.empty(inner.max(initial=0) + 1, outer.dtype)
    home[inner] = outer
    return bool((home[inner] == outer).all())


def within(block: Block, columns: Floats) -> Floats:
    """Take the levels' means from some new columns, roughly. That is enough to try them out."""
    if block.levels is None:
        return columns
    n, shape = len(block), columns.shape
    values = columns.reshape(-1, n).T
    codes = [np.unique(each, return_inverse=True)[1] for each in block.levels]
    # In a sample of a long table most levels have one row, and nothing would be left.
    codes = [each for each in codes if each.max() < 0.6 * n]
    for each in codes * min(len(codes), 3):
        member = membership(each, block.weights)
        values = values - (member @ values / member.sum(axis=1)[:, None])[each]
    return np.asarray(values.T.reshape(shape))
