"""From a table's columns to the components that the search chooses among."""

from collections.abc import Collection
from dataclasses import dataclass, field, replace

import numpy as np

from app.arrays import Floats
from app.cancellation import raise_if_cancelled
from app.data.scanning.table_file import Rows
from app.data.schema import Column
from app.formula.bases import BASES, Constants
from app.formula.coding import CodedTerm
from app.formula.encoder import Encoder, is_category
from app.formula.expressions import evaluate_expression, render_expression
from app.formula.nodes import (
    Expression,
    Variable,
    build_call,
)
from app.formula.terms import Factor, Formula
from app.modelling.auto.components import PriorTerm
from app.modelling.auto.contrasts import find_contrasts
from app.modelling.plan import Plan
from app.regression.scan import Block

YEAR = 365.25
PERIODS = {"month": YEAR, "weekday": 7, "hour": 1}
"""In days. Dates must span one and a half, for a season to be told from the trend."""
MOST_KNOTS, ALL_KNOTS = 24, 480
SIDE_KNOTS, MORE_KNOTS_FROM = (2, 3, 4, 6), (150, 700, 4_000)
MOST_SIDE_LEVELS = 30


def opening_formula(plan: Plan, train: Rows, excluded: Collection[str]) -> Formula:
    """Each input as it is, but for the `excluded` ones, and the seasons of each date."""
    factors = []
    for column in plan.inputs:
        if column.name in excluded:
            continue
        factor = Factor.from_column(column.name)
        is_level = is_category(factor, plan.dataset.columns)
        factors.append(factor._replace(wrapper="levels") if is_level else factor)
        if column.type == "datetime":
            factors += _seasons(
                factor.expression, train.select_from(plan.dataset.file.read_numbers(column))
            )
    return replace(plan.formula, terms=tuple((factor,) for factor in factors))


def _seasons(date: Expression, days: Floats) -> list[Factor]:
    days = days[~np.isnan(days)]
    steps = np.diff(np.unique(days))
    step = np.median(steps) if steps.size else np.inf
    parts = [part for part, period in PERIODS.items() if step < period / 2 < steps.sum() / 3]
    found = [Factor(build_call(part, date), "levels") for part in parts]
    for cycles in (1, 2) if "month" in parts else ():
        angle = build_call("*", date, 2 * np.pi * cycles / YEAR)
        found += [Factor(build_call(wave, angle)) for wave in ("sin", "cos")]
    return found


@dataclass
class Candidates:
    """`block` has the sample's rows, as `encoder` gives them for the opening formula."""

    encoder: Encoder
    block: Block
    order_by: Column | None
    components: list[PriorTerm] = field(default_factory=list)
    sides: list[PriorTerm] = field(default_factory=list)

    def __post_init__(self) -> None:
        n_rows, n_numbers = len(self.block), max(len(self.encoder.untransformed_columns), 1)
        self.most_knots = int(max(min(MOST_KNOTS, 1.3 * n_rows**0.5, ALL_KNOTS / n_numbers), 1))
        self.side_knots = SIDE_KNOTS[sum(n_rows > least for least in MORE_KNOTS_FROM)]
        for coded in self.encoder.terms:
            columns = self.block.data[coded.start - 1 : coded.columns.stop - 1]
            if np.ptp(columns, axis=1).any():
                self._add(coded, columns)
        number_rows = [index - 1 for index in self.encoder.untransformed_columns.values()]
        numbers_and_target = self.block.data[[*number_rows, -1]]
        for contrast in find_contrasts(
            list(self.encoder.untransformed_columns), numbers_and_target
        ):
            self._add_number(contrast)

    def _add(self, coded: CodedTerm, columns: Floats) -> None:
        raise_if_cancelled()
        name = coded.inputs[0]
        if coded.codes and coded.codes[0]:
            self.components.append(PriorTerm.of_levels(name, coded.term[0], columns))
            if len(columns) <= MOST_SIDE_LEVELS:
                self.sides.append(self.components[-1])
        elif coded.term and coded.term[0].column:
            self._add_number(Variable(name))
        else:
            self.components.append(PriorTerm.of_column(name, coded.term, columns[0]))

    def _add_number(self, expression: Expression) -> None:
        self.components.append(self.build_curve(expression, self.most_knots))
        self.sides.append(self.build_curve(expression, self.side_knots))

    def build_curve(self, expression: Expression, max_df: int) -> PriorTerm:
        """Return the component for a numeric input, or for a contrast of several."""
        values = self._evaluate_sample(expression)
        distinct_count = max(len(np.unique(values)), 2)
        wrapper = "trend" if self._is_time(expression, values) else "curve"
        factor = Factor(expression, wrapper, min(max_df, distinct_count - 1))
        constants = self.learn_constants(factor)
        columns = BASES[wrapper].columns(values, constants)
        name = factor.column or render_expression(expression)
        return PriorTerm.of_curve(name, factor, values, np.array(constants[0]), columns)

    def learn_constants(self, factor: Factor) -> Constants:
        """Return the knots, means and bounds of a `curve` or a `trend` on the sample."""
        values = self._evaluate_sample(factor.expression)
        return BASES[factor.wrapper or ""].learn(values, factor.degree)

    def _evaluate_sample(self, expression: Expression) -> Floats:
        numbers = {
            name: self.block.data[index - 1]
            for name, index in self.encoder.untransformed_columns.items()
        }
        return np.asarray(evaluate_expression(expression, numbers))

    def _is_time(self, expression: Expression, values: Floats) -> bool:
        if not isinstance(expression, Variable):
            return False
        column = self.encoder.columns[expression.name]
        # A year goes on, but a month's number or a time taken does not.
        is_year = values.min() > 1500 and values.max() < 2500
        is_clock = column.is_time and (is_year or column.role == "counter")
        return bool(column.type == "datetime" or column == self.order_by or is_clock)
