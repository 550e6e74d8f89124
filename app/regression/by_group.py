"""The summaries of many groups from one scan, and their factors all at once."""

from collections.abc import Sequence
from itertools import pairwise, starmap

import numpy as np

from app.arrays import Floats, Ints, Mask
from app.regression.scan import Block, Totals
from app.regression.summary import (
    Summary,
    about_means,
    summarise_block,
)

GROUP_INFLATION = 1e5
"""Cholesky leaves such a group some ten digits."""


def summarise_groups(block: Block, ends: Ints) -> Totals[int, Summary]:
    """The scan's rows come group by group, and those of group g end at `ends[g]`."""
    first, last = np.searchsorted(ends, [block.start, block.start + len(block) - 1], "right")
    cuts = [0, *(ends[first:last] - block.start).tolist(), len(block)]
    runs = enumerate(starmap(block.run, pairwise(cuts)), int(first))
    return Totals({code: summarise_block(run) for code, run in runs})


def factors(summaries: Sequence[Summary]) -> tuple[Floats, Mask]:
    """Return the summaries packed, and which of them are well enough conditioned to be solved."""
    grams = np.array([each.matrix for each in summaries])
    lengths = np.sqrt(grams.diagonal(0, 1, 2))[:, None]
    correlations = grams / np.maximum(lengths * lengths.mT, 1e-300)
    is_sound = np.linalg.eigvalsh(correlations)[:, 0] > 1 / GROUP_INFLATION
    grams[~is_sound] = np.eye(grams.shape[1])
    figures = np.zeros((len(grams), 4, grams.shape[1]))
    figures[:, :3] = [(each.shift, each.low, each.high) for each in summaries]
    figures[:, 3, :2] = [(each.weight, each.log_weight) for each in summaries]
    return np.hstack([np.linalg.cholesky(grams, upper=True), figures]), is_sound


def unpacked(packed: Floats, n_rows: int) -> Summary:
    shift, low, high, (weight, log_weight, *_) = packed[-4:]
    return about_means(Summary(n_rows, weight, log_weight, shift, low, high, packed[:-4], True))
