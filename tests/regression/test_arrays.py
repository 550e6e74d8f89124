"""Sorting and quantiles, against NumPy's own."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from app.arrays import quantiles, stable_order

NEIGHBOURS = [sign * (1 + step * 2.0**-52) for sign in (1, -1) for step in range(4)]
KEYS = st.floats(allow_nan=False) | st.sampled_from([0.0, -0.0, *NEIGHBOURS])


@given(st.lists(KEYS, min_size=1, max_size=300))
def test_order_is_stable_among_ties_and_exact_among_neighbours(keys):
    assert stable_order(np.array(keys)).tolist() == np.argsort(keys, kind="stable").tolist()


@given(st.lists(st.floats(-1e6, 1e6), min_size=1), st.floats(0, 1))
def test_quantiles(values, share):
    assert_allclose(quantiles(np.sort(values), share), np.quantile(values, share), atol=1e-6)
