"""Find the features through which a formula uses each input, for drift and extrapolation checks."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from app.arrays import Floats, Mask
from app.formula.encoder import Encoder, is_category
from app.formula.expressions import COMPARISONS, Values, evaluate_expression
from app.formula.nodes import Expression, Variable, list_variables
from app.formula.terms import Factor

PERIOD_DAYS = {"hour": 1.0, "weekday": 7.0, "month": 365.0, "quarter": 365.0}
MIN_PERIOD_FRACTION = 0.85
"""The fraction of a period that the training range must span. Seven weekdays span 6/7 of a week."""
PIECEWISE_CONSTANT = ("year", "floor", "pmin", "pmax")
"""Functions whose value can stay in its training range while their operand leaves its own."""


@dataclass(frozen=True, slots=True)
class Feature:
    """A bound expression through which an input reaches the design.

    Attributes
    ----------
    is_bounded : whether it takes no new values when the input leaves its training range.
    category : the categorical factor, if the expression is that entire factor.
    """

    expression: Expression
    is_bounded: bool
    category: Factor | None = None

    def compute_values(self, values: Values) -> Floats:
        """Evaluate the feature without floating-point warnings. Return shape (row_count,)."""
        with np.errstate(all="ignore"):
            return evaluate_expression(self.expression, values)


@dataclass(frozen=True, slots=True)
class IndirectUse:
    """An input, with its training range, that the formula uses only through `features`."""

    name: str
    low: float
    high: float
    features: list[Feature]

    def find_extrapolated_rows(self, values: Floats) -> Mask:
        """Return the mask of `values`, shape (row_count,), at which a feature is extrapolated."""
        is_extrapolated = np.zeros(len(values), dtype=bool)
        clipped_values = values.clip(self.low, self.high)
        for feature in self.features:
            if not feature.is_bounded:
                actual = feature.compute_values({self.name: values})
                nearest = feature.compute_values({self.name: clipped_values})
                is_extrapolated |= np.abs(actual - nearest) > 0
        return is_extrapolated


def find_indirect_uses(
    encoder: Encoder, ranges: Mapping[str, Sequence[float]]
) -> dict[str, IndirectUse]:
    """Return the numeric inputs that enter the design only indirectly, as d does in weekday(d).

    Each entry of `ranges` starts with an input's training minimum and maximum.
    """
    names = set(encoder.number_names).difference(
        encoder.untransformed_columns, encoder.state.levels
    )
    if not names:
        return {}
    features_by_input: dict[str, list[Feature]] = {name: [] for name in names}
    for factor in [*encoder.formula.factors, *encoder.formula.offsets]:
        expression = encoder.computed[factor].expression
        for name in names.intersection(list_variables(expression)):
            features = features_by_input[name]
            if is_category(factor, encoder.columns):
                features.append(Feature(expression, is_bounded=True, category=factor))
            else:
                features.extend(_find_features(expression, name, ranges[name][:2]))
    return {
        name: IndirectUse(name, ranges[name][0], ranges[name][1], features)
        for name, features in features_by_input.items()
        if all(feature.expression != Variable(name) for feature in features)
    }


def _find_features(node: Expression, name: str, bounds: Sequence[float]) -> Iterator[Feature]:
    """Yield the outermost subexpressions that discard part of the input, or else the input."""
    names = list_variables(node)
    if name not in names:
        return
    is_univariate = names == [name]
    is_periodic = is_univariate and _count_periods(node, name, bounds) >= MIN_PERIOD_FRACTION
    if is_periodic or node.function in (*COMPARISONS, "%in%"):
        yield Feature(node, is_bounded=True)
    elif is_univariate and node.function in ("", *PIECEWISE_CONSTANT, *PERIOD_DAYS):
        yield Feature(node, is_bounded=False)
    else:
        for operand in node.operands:
            yield from _find_features(operand, name, bounds)


def _count_periods(node: Expression, name: str, bounds: Sequence[float]) -> float:
    """Return how many periods of a periodic function the range `bounds` spans, or else 0."""
    if node.function in PERIOD_DAYS:
        return (bounds[1] - bounds[0]) / PERIOD_DAYS[node.function]
    if node.function not in ("sin", "cos"):
        return 0.0
    with np.errstate(all="ignore"):
        angles = evaluate_expression(node.operands[0], {name: np.array(bounds)})
    return float(np.ptp(angles) / (2 * np.pi))
