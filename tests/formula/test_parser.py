import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from app.errors import InvalidError
from app.formula.parser import parse_formula
from app.formula.terms import format_term_name
from app.jsontext import as_stored
from app.modelling.artifact import restored_formula, stored_formula

COLUMNS = ["y", "a", "b", "c", "log", "Sale Price", "Solar.R"]
PIECES = [*"+-*/:^~(),=.`'\"\\ 012", "**", "1e999", "0.5", "ref", "degree", "é", "\0", *COLUMNS]
PIECES += ["I(", "log(", "poly(", "C(", "factor(", "abs(", "`Sale Price`", '"level"', " + "]
PIECES += [*"|&!<>", "==", " %in% c(", "ns(", "offset(", "pmin(", "scale(", "pi", "np.power(", "Q("]


def parsed(text):
    return parse_formula(text, COLUMNS, lambda targets: [c for c in "yabc" if c not in targets], 50)


@pytest.mark.parametrize(
    ("right", "terms", "intercept"),  # As R's terms() has them.
    [
        ("a * b * c", "a b c a:b a:c b:c a:b:c", True),
        ("(a + b + c)^2", "a b c a:b a:c b:c", True),
        ("b:a + a + a:b", "a b:a", True),
        ("(a + b):c", "a:c b:c", True),
        ("a * b - a:b", "a b", True),
        (". - b", "a c", True),
        (".^2 - a:b", "a b c a:c b:c", True),
        ("a:a", "a", True),
        ("a / b / c", "a a:b a:b:c", True),
        ("(a + b) / c", "a b a:b:c", True),
        ("a + b %in% a", "a a:b", True),
        (". | c", "a b", True),
        ("0 + a", "a", False),
        ("-1 + a", "a", False),
        ("a - 1 + 1", "a", True),
        ("1", "", True),
        ("log + log(log) + Solar.R", "log log(log) Solar.R", True),
        ("A + I(a/(b^-2))", "a I(a/(b^-2))", True),
    ],
)
def test_terms_come_in_rs_order(right, terms, intercept):
    formula = parsed(f"y ~ {right}")
    assert ([format_term_name(term) for term in formula.terms], formula.intercept) == (
        terms.split(),
        intercept,
    )


@pytest.mark.parametrize(
    ("text", "position", "cause"),
    [
        ("y ~ a +", 8, "found the end"),
        ("y ~ a > 1", 7, "inside I()"),
        ("y ~ a + (1 | b)", 12, "y ~ x | g"),
        ("y ~ bs(a, df=4)", 5, "ns(x, 4)"),
        ("y ~ ns(a, knot=c(1, 2))", 11, "ns(x, 3)"),
        ("y ~ C(a, Sum)", 10, "/effects"),
        ("y ~ center(a)", 5, "I(x - mean(x))"),
        ("y ~ I(1 < a < 2)", 13, "x > 1 & x < 5"),
        ("y ~ I(a = 1)", 9, "write =="),
        ("y ~ log(ns(a, 2))", 9, "whole term"),
        ("y ~ pmin(a)", 5, "2 or more values"),
        ("y ~ a:offset(b)", 16, "not crossed"),
        ("y ~ a | b[c]", 9, "x:g"),
        ("y ~ a | b | c", 11, "instrumental"),
        ("y ~ a b", 7, "backticks"),
        ("y ~ `a", 5, "never closed"),
        ("y ~ 2 * a", 5, "inside I()"),
        ("y ~ (a:b)^2", 10, "I((a * b)^2)"),
        ("y ~ eval(a)", 5, "'eval' is not allowed"),
        ("y ~ poly(a, 2.5)", 13, "whole number"),
        ("y ~ I(2)", 5, "no column"),
        ("y ~ a * 1", 7, "not crossed"),
        ("y ~ 0", 6, "no terms"),
        ("exp(1) ~ a", 1, "left side"),
        ("y, a ~ b", 2, "expected ~"),
        ("y ~ a; import os", 6, "';'"),
    ],
)
def test_refusals_give_a_position_and_a_cause(text, position, cause):
    with pytest.raises(InvalidError, match=f"position {position}:.*{re.escape(cause)}"):
        parsed(text)


@pytest.mark.parametrize(
    ("written", "usual"),
    [
        ("np.log(a) + np.sqrt(b) + numpy.exp(c)", "log(a) + sqrt(b) + exp(c)"),
        ("np.power(a + 1, 2) + np.square(b)", "I((a + 1)^2) + I(b^2)"),
        (
            "np.minimum(a, 3) + log(b, base=2) + sin(2*np.pi*c)",
            "pmin(a, 3) + log2(b) + sin(2*pi*c)",
        ),
        ("as.factor(a) + Q('Sale Price')", "factor(a) + `Sale Price`"),
        ("relevel(factor(a), ref = 'x') + relevel(b, 'y')", 'factor(a, ref="x") + C(b, ref="y")'),
        ("C(a, Treatment('x')) + C(b, Treatment(reference=2))", 'C(a, ref="x") + C(b, ref="2")'),
        ("splines::ns(a, df = 3) + poly(b, 2, raw = T)", "ns(a, 3) + poly(b, 2, raw=TRUE)"),
        ("I(a in [1, 2] and not b == True)", "I(a %in% c(1, 2) & !b == TRUE)"),
        ("I(a > 1 && b < 2 || c != 0)", "I(a > 1 & b < 2 | c != 0)"),
        ("a | factor(b) + c:a", "a | b + c^a"),
    ],
)
def test_other_spellings(written, usual):
    assert parsed(f"y ~ {written}") == parsed(f"y ~ {usual}")


@settings(max_examples=1500)
@given(st.lists(st.sampled_from(PIECES), max_size=12).map("".join).map("y ~ {}".format) | st.text())
def test_any_text_parses_or_is_refused_with_a_position(text):
    try:
        formula = parsed(text)
    except InvalidError as error:
        position = int(re.search(r"position (\d+)", error.detail)[1])
    else:
        position = 1
        assert restored_formula(as_stored(stored_formula(formula))) == formula
        assert list(map(set, parsed(str(formula)).terms)) == list(map(set, formula.terms))
    assert 1 <= position <= len(text) + 1
