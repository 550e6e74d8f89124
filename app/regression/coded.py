"""Products with indicators that are kept as codes: counts and sums by level, at the rows' cost."""

from itertools import combinations

import numpy as np
from scipy import sparse

from app.arrays import Floats
from app.regression.scan import CodedColumns


def coded_products(coded: CodedColumns, dense: Floats, columns: Floats) -> Floats:
    """Return every column's products with `columns`. `dense` has the first of the dense ones."""
    n_terms, n_rows = coded.hits.shape
    layout = (np.ones(coded.hits.size), coded.hits.T.ravel(), n_terms * np.arange(n_rows + 1))
    products: Floats = sparse.csc_array(layout, shape=(coded.width, n_rows)) @ columns.T
    products[coded.dense[: len(dense)]] = np.dot(dense, columns.T)
    return products


def coded_gram(coded: CodedColumns, dense: Floats, weights: Floats | None) -> Floats:
    """Return the weighted cross-product of all the columns."""
    gram, places = np.zeros((coded.width, coded.width)), coded.dense[: len(dense)]
    gram[:, places] = coded_products(coded, dense, dense if weights is None else dense * weights)
    gram[places] = gram[:, places].T
    terms = [
        (slice(span.start, span.stop), len(span) + 1, np.maximum(hits - (span.start - 1), 0))
        for span, hits in zip(coded.spans, coded.hits, strict=True)
    ]
    for span, _, _ in terms:
        np.fill_diagonal(gram[span, span], gram[0, span])
    for (down, n_down, first), (across, n_across, second) in combinations(terms, 2):
        counts = np.bincount(first * n_across + second, weights, n_down * n_across)
        gram[down, across] = counts.reshape(n_down, n_across)[1:, 1:]
        gram[across, down] = gram[down, across].T
    return gram


def coded_quadratic(coded: CodedColumns, dense: Floats, form: Floats) -> Floats:
    """Return zᵀ·form·z for each row z. `dense` lacks the response, and so does `form`."""
    places, pairs = coded.dense[:-1], form.copy()
    pairs[0] = 0.0
    beside, width = 2 * pairs[:, places].T.copy(), len(form)
    pairs[:, 0] = 0.0
    beside[0] += pairs.diagonal()
    linear = form[np.ix_(places, places)] @ dense + sum(beside.take(h, 1) for h in coded.hits)
    crossed = sum(pairs.take(a * width + b) for a, b in combinations(coded.hits, 2))
    return np.asarray(np.einsum("ij,ij->j", linear, dense) + 2 * crossed)
