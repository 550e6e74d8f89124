"""Merging the results of blocks equals working on the whole."""

import operator
from functools import reduce

import numpy as np
import pandas as pd
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from app.regression.correlation import PairSums
from app.regression.scan import Block, Lagged, Top
from app.regression.summary import summarise_block

N = 40
DATA = np.random.default_rng(0).normal(size=(3, N)) + np.array([[0], [1e9], [5]])
RUNS = st.sets(st.integers(1, N - 1)).map(lambda cuts: np.split(np.arange(N), sorted(cuts)))


def total(parts):
    return reduce(operator.add, parts)


@given(RUNS, st.booleans())
def test_summaries(runs, triangular):
    found = total(summarise_block(Block(DATA[:, run], run), triangular=triangular) for run in runs)
    products = found.matrix.T @ found.matrix if triangular else found.matrix
    centred = products[1:, 1:] - np.outer(products[0, 1:], products[0, 1:]) / N
    assert_allclose(centred, np.cov(DATA - DATA[:, :1]) * (N - 1), rtol=1e-11)


@given(RUNS, st.integers(1, 12))
def test_lagged_sums(runs, lag):
    def pairs(series):
        return series[lag:] @ series[:-lag]

    assert_allclose(
        total(Lagged.of(DATA[0, run], lag, pairs) for run in runs).total, pairs(DATA[0])
    )


@given(RUNS)
def test_top_rows(runs):
    score = DATA[0].round()
    found = total(Top.of(Block(DATA[:, run], run), [score[run]], 5) for run in runs)
    assert set(found.block.rows) == set(np.argsort(-score, kind="stable")[:5])


@given(RUNS)
def test_pairwise_correlations(runs):
    values = np.where(np.random.default_rng(1).random(DATA.shape) < 0.2, np.nan, DATA)
    found = total(PairSums.of(values[:, run]) for run in runs).correlation()
    assert_allclose(found, pd.DataFrame(values.T).corr(), atol=1e-6)
