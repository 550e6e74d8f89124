"""Design columns, as R's model.matrix has them."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from app.formula import polynomials
from app.formula.coding import assign_design_columns
from app.formula.levels import UNSEEN_CODE, Levels
from app.formula.parser import parse_formula

LEVELS = {"f": Levels({"a": 1, "b": 1, "c": 1}), "g": Levels({"u": 1, "v": 1})}


@pytest.mark.parametrize(
    ("right", "names"),
    [
        ("f * g", "f[b] f[c] g[v] f[b]:g[v] f[c]:g[v]"),
        ("0 + x + f + g", "x f[a] f[b] f[c] g[v]"),
        ("x:g", "x:g[u] x:g[v]"),
        ("x + x:g", "x x:g[v]"),
        ("g + g:f", "g[v] g[u]:f[b] g[v]:f[b] g[u]:f[c] g[v]:f[c]"),
        ("0 + x + x:g", "x x:g[u] x:g[v]"),
    ],
)
def test_contrasts(right, names):
    formula = parse_formula(f"y ~ {right}", "yxfg", list, 50)
    coded = assign_design_columns(formula, lambda factor: LEVELS.get(factor.column), 50)
    assert [name for term in coded for name in term.names] == names.split()


def test_polynomials_are_the_tabulated_orthogonal_contrasts():
    x = np.arange(1.0, 6) + 1e9
    table = np.array([[-2, -1, 0, 1, 2], [2, -1, -2, -1, 2], [-1, 2, 0, -2, 1]])
    expected = table / np.linalg.norm(table, axis=1, keepdims=True)
    assert_allclose(polynomials.columns(x, polynomials.learn(x, 3)), expected, atol=1e-12)


def test_levels_sort_by_code_point_or_by_value():
    assert Levels.fit(dict.fromkeys(["b", "Z", "a", "10"], 1), 0, 0).names == [
        "10",
        "Z",
        "a",
        "b",
    ]
    assert Levels.fit(dict.fromkeys(["10", "9", "020"], 1), 0, 0).names == ["9", "10", "020"]


def test_a_label_matches_loosely_only_where_one_level_fits():
    levels = Levels(dict.fromkeys(["020", "North", "north", "Zürich"], 1))
    assert [levels.find_code(label) for label in ("20", "north", "NORTH", "ZU\u0308RICH")] == [
        0,
        2,
        UNSEEN_CODE,
        3,
    ]
