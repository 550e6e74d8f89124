"""Learning levels, medians and bases' constants, from training rows only.

Columns are read one at a time, and only those that need it.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np

from app.arrays import Floats, Ints
from app.data.frame import Labels
from app.data.names import quote, quote_all
from app.data.schema import SEVERAL_ZONES, Column
from app.errors import InvalidError, Notice, TooLargeError, notice
from app.formula import splines
from app.formula.bases import BASES, Constants
from app.formula.binding import ComputedColumn, compute_statistics
from app.formula.datetime_functions import DATE_PARTS
from app.formula.encoder import Encoder, EncoderState, is_category
from app.formula.expressions import render_expression
from app.formula.invalid_values import MAX_MAGNITUDE
from app.formula.levels import Levels
from app.formula.nodes import (
    Expression,
    Variable,
    list_variables,
    walk_expression,
)
from app.formula.terms import Factor, list_term_variables
from app.modelling.computed_columns import imputed, read_labels, too_many_levels
from app.modelling.plan import Plan
from app.modelling.selection import Selection
from app.modelling.spanned_margins import find_spanned_margins

MAX_POOLED_LABELS = 100_000
MAX_LABEL_CHARACTERS, MAX_NAME_CHARACTERS = 10_000_000, 1_000_000
"""A model keeps every label that it has seen, and its reply repeats each column's name."""


@dataclass
class _Learner:
    plan: Plan
    selection: Selection
    counted: list[tuple[int, Notice]] = field(default_factory=list)
    n_characters: int = 0
    medians: dict[str, float] = field(default_factory=dict)
    statistics: dict[str, list[float]] = field(default_factory=dict)

    @property
    def imputes(self) -> bool:
        return self.plan.recipe.missing == "impute"

    @property
    def warnings(self) -> list[Notice]:
        """Those that concern the most rows first."""
        return [warning for _, warning in sorted(self.counted, key=lambda pair: -pair[0])]

    def figures(self, written: Expression) -> list[float]:
        if (key := render_expression(written)) not in self.statistics:
            self.statistics[key] = compute_statistics(self._usable(written))
        return self.statistics[key]

    def computed(self, written: Expression) -> ComputedColumn:
        return ComputedColumn.from_expression(written, self.plan.dataset.columns, self.figures)

    def _usable(self, written: Expression) -> Floats:
        """Return the training rows' values. The scan names any row that this leaves out."""
        values = imputed(self.plan.dataset, self.computed(written), self.medians)
        values = self.selection.train.select_from(values)
        return np.asarray(values[np.abs(values) <= MAX_MAGNITUDE])

    def levels(self, written: Expression, is_term: bool) -> Levels:
        """A category that is no term, but is tested in a condition, only needs its spellings."""
        value = self.computed(written)
        column, min_count = value.as_column, self.plan.recipe.min_level_count or 0
        most = self.plan.dataset.settings.max_levels if is_term else MAX_POOLED_LABELS
        table, train = self.plan.dataset, self.selection.train
        if column.type == "category" and len(train) == table.file.n_rows:
            counts, values = table.file.count_levels(column.name)
            if len(values) > MAX_POOLED_LABELS + most:
                raise too_many_levels(column, most)
            labels = Labels(counts[:0], values.to_pylist())
        else:
            labels = read_labels(table, value, self.medians, MAX_POOLED_LABELS + most)
            counts = _counts(train.select_from(labels.codes), labels)
        seen = {label: n for label, n in zip(labels.values, counts[1:].tolist(), strict=True) if n}
        self.n_characters += sum(map(len, seen))
        if self.n_characters > MAX_LABEL_CHARACTERS:
            raise _too_long(f"With {quote(column.name)}, the levels", MAX_LABEL_CHARACTERS)
        levels = Levels.fit(seen, int(counts[0]), min_count)
        if len(levels.names) > most:
            raise too_many_levels(column, most)
        if not is_term:
            return levels
        name = quote(column.name)
        lost = _counts(labels.codes[self.selection.dropped], labels)[1:] * (counts[1:] == 0)
        if gone := [labels.values[code] for code in np.flatnonzero(lost)]:
            message = f"With the dropped rows, {name} lost {quote_all(gone)}."
            self._warn("levels_lost", column, int(lost.sum()), message)
        if rare := [label for label, n in levels.counts.items() if n < min_count]:
            message = f"In {name}, (other) stands for {quote_all(rare)}."
            self._warn("levels_pooled", column, levels.row_counts[-1], message)
        if counts[0]:
            level = levels.names[levels.missing_code]
            message = f"{counts[0]:,} missing values of {name} count as {level}."
            self._warn("imputed", column, counts[0], message)
        return levels

    def median(self, column: Column, indicate: bool) -> tuple[float, bool]:
        """Return the training median, and whether it stood in for any training value."""
        values = self.selection.train.select_from(self.plan.dataset.file.read_numbers(column))
        n_missing = int(np.count_nonzero(np.isnan(values)))
        values = values[np.abs(values) <= MAX_MAGNITUDE]
        median = float(np.median(values, overwrite_input=True)) if values.size else 0.0
        if n_missing and indicate:
            message = (
                f"{n_missing:,} missing values of {quote(column.name)} were set to the training "
                f"median, {median:g}, and marked by an indicator."
            )
            self._warn("imputed", column, n_missing, message)
        return median, bool(n_missing and indicate)

    def constants(self, factor: Factor) -> Constants:
        basis, values = BASES[factor.wrapper or ""], self._usable(factor.expression)
        if (distinct := len(np.unique(values))) <= factor.degree:
            raise InvalidError(
                "degree_too_high",
                f"{factor.name} needs more than {factor.degree} distinct values, and the training "
                f"rows have {distinct}. Lower the {basis.SIZE}.",
            )
        with np.errstate(all="ignore"):
            if factor.knots or factor.boundary_knots:
                return _build_spline(factor, values)
            return basis.learn(values, factor.degree)

    def _warn(self, code: str, column: Column, n_rows: int, message: str) -> None:
        self.counted.append((n_rows, notice(code, message, column=column.name)))


def learn_encoder(plan: Plan, selection: Selection) -> tuple[Encoder, list[Notice]]:
    learner, columns = _Learner(plan, selection), plan.dataset.columns
    formula, indicated = plan.formula, []
    categories = {f.key: f.expression for f in formula.factors if is_category(f, columns)}
    others = [f for f in (*formula.factors, *formula.offsets) if f.column not in categories]
    numeric = set(list_term_variables(others)).difference(categories)
    for column in plan.inputs if learner.imputes else []:
        if column.type != "category":
            median, is_indicated = learner.median(column, column.name in numeric)
            learner.medians[column.name] = median
            indicated += [column.name] * is_indicated
    tested = {c.name: Variable(c.name) for c in plan.inputs if c.type == "category"}
    levels = {key: learner.levels(e, key in categories) for key, e in (categories | tested).items()}
    constants = {f.name: learner.constants(f) for f in formula.factors if f.degree}
    for factor in (factor for factor in (formula.response, *others) if not factor.column):
        learner.computed(factor.expression)  # Learns any statistics in it
    medians = learner.medians if learner.imputes else None
    margins = find_spanned_margins(plan, selection.train, learner.computed)
    learned = EncoderState(levels, constants, medians, indicated, learner.statistics, margins)
    encoder = Encoder(plan.formula, columns, learned, plan.dataset.settings.max_design_width)
    if sum(map(len, encoder.names)) > MAX_NAME_CHARACTERS:
        raise _too_long("The names of the model's columns", MAX_NAME_CHARACTERS)
    return encoder, [*learner.warnings, *_check_local_times(encoder)]


def _build_spline(factor: Factor, values: Floats) -> Constants:
    """Return the constants of a natural spline some of whose knots the formula gives."""
    knots = splines.choose_knots(values, factor.degree, factor.knots, factor.boundary_knots)
    if len(knots) <= factor.degree or (np.diff(knots) <= 0).any():
        detail = (
            f"{factor.name} needs {factor.degree - 1} distinct interior knots strictly between its "
            f"boundary knots, {knots[0]:g} and {knots[-1]:g}. Change knots or Boundary.knots."
        )
        raise InvalidError("invalid_formula", detail)
    return splines.compute_spline_constants(knots)


def _check_local_times(encoder: Encoder) -> Iterator[Notice]:
    """Warn of date parts of a column that format 1 or 2 stored without its UTC offsets."""
    nodes = (
        node for factor in encoder.formula.factors for node in walk_expression(factor.expression)
    )
    for name in list_variables(*(node for node in nodes if node.function in DATE_PARTS)):
        column = encoder.columns[name]
        if column.zone == SEVERAL_ZONES and not column.has_utc_offsets:
            message = (
                f"The date parts of {quote(name)} are in UTC, because the dataset was stored "
                "without its UTC offsets. Upload it again to use local time."
            )
            yield notice("utc_date_parts", message, column=name)


def _counts(codes: Ints, labels: Labels) -> Ints:
    """Return the number of missing cells, then the number with each label."""
    return np.bincount(codes + 1, minlength=len(labels.values) + 1)


def _too_long(subject: str, most: int) -> TooLargeError:
    way_out = "Shorten the longest names and levels, or leave their columns out."
    return TooLargeError("too_large", f"{subject} have over {most:,} characters in all. {way_out}")
