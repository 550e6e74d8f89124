"""A request's names, resolved against a dataset's columns."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from app.data.names import quote, quote_all
from app.data.scanning.table import Table
from app.data.schema import Column
from app.errors import InvalidError, Notice, notice
from app.formula.binding import ComputedColumn, bind_expression, build_not_numeric_error
from app.formula.coding import build_design_width_error
from app.formula.encoder import is_category
from app.formula.inversion import find_power_bases, invert_expression
from app.formula.nodes import (
    Expression,
    list_variables,
)
from app.formula.parser import parse_formula
from app.formula.terms import Factor, Formula
from app.modelling.computed_columns import computed, condition, numbers, require_levels
from app.modelling.defaults import reasons_to_leave_out
from app.modelling.recipe import Recipe
from app.schemas.fit_request import FitRequest


@dataclass(frozen=True, slots=True)
class Plan:
    recipe: Recipe
    dataset: Table
    formula: Formula
    weights: ComputedColumn | None
    where: ComputedColumn | None
    clusters: list[Column]
    groups: list[Column]
    order_by: Column | None
    panel_id: Column | None
    is_part: bool = False  # Of a group or a sample, which may lack some levels

    @classmethod
    def of(cls, recipe: Recipe, dataset: Table, formula: Formula) -> Plan:
        return cls(
            recipe,
            dataset,
            formula,
            None if recipe.weights is None else computed(dataset, recipe.weights, "weights"),
            None if recipe.where is None else condition(dataset, recipe.where),
            list(dict.fromkeys(map(dataset.get_column, recipe.clusters))),
            list(dict.fromkeys(map(dataset.get_column, recipe.group_by))),
            None if recipe.order_by is None else dataset.get_column(recipe.order_by),
            None if recipe.panel_id is None else dataset.get_column(recipe.panel_id),
        )

    @property
    def targets(self) -> list[Column]:
        return [self.dataset.columns[name] for name in self.formula.targets]

    @property
    def inputs(self) -> list[Column]:
        return [self.dataset.columns[name] for name in self.formula.inputs]

    @property
    def read(self) -> list[str]:
        """The names of all the columns that a fit reads."""
        return list(dict.fromkeys(column.name for column in (*self.inputs, *self.essential)))

    @property
    def absorbed(self) -> list[list[ComputedColumn]]:
        columns = self.dataset.columns
        return [
            [ComputedColumn.from_expression(part, columns) for part in each]
            for each in self.formula.absorbed
        ]

    @property
    def essential(self) -> list[Column]:
        """The columns that are never imputed."""
        values = [*filter(None, [self.weights]), *(p for each in self.absorbed for p in each)]
        read = [column for value in values for column in value.columns]
        roles = [*self.clusters, *self.groups, *filter(None, [self.order_by, self.panel_id])]
        return list(dict.fromkeys([*self.targets, *read, *roles]))


def make_plan(request: FitRequest, dataset: Table) -> tuple[Plan, list[Notice]]:
    max_width = dataset.settings.max_design_width
    left_out, counters, nested = dict[str, str](), list[str](), list[Factor]()

    def others(targets: list[str], intercept: bool = True) -> list[str]:
        left_out.clear()
        left_out.update(reasons_to_leave_out(request, dataset, targets[0], intercept=intercept))
        names = [name for name in dataset.columns if name not in targets and name not in left_out]
        counters[:] = (name for name in names if dataset.columns[name].role == "counter")
        return names

    if request.formula is not None:
        formula = parse_formula(request.formula, dataset.columns, others, max_width, nested.append)
        if left_out and not formula.intercept:
            again = partial(others, intercept=False)
            formula = parse_formula(request.formula, dataset.columns, again, max_width)
    else:
        target = dataset.get_column(request.target or "").name
        features = others([target]) if request.features is None else request.features
        names = list(
            dict.fromkeys(dataset.get_column(name).name for name in dict.fromkeys(features))
        )
        if len(names) > max_width:
            raise build_design_width_error(max_width, names[max_width])
        formula = Formula(
            Factor.from_column(target), tuple((Factor.from_column(name),) for name in names)
        )
    absorbed = list_variables(*(part for each in formula.absorbed for part in each))
    warnings = [
        notice(
            "column_left_out",
            f"{quote(name)} {left_out[name]}, so it is not among the default features.",
            column=name,
        )
        for name in dataset.columns
        if name in left_out and name not in (*formula.targets, *formula.inputs, *absorbed)
    ]
    for name in counters:
        if name in formula.inputs:
            message = f"{quote(name)} counts the rows. Leave it out, unless it stands for time."
            warnings.append(notice("row_counter", message, column=name))
    for factor in dict.fromkeys(f for f in nested if not is_category(f, dataset.columns)):
        message = (
            f"As in R, {factor.name}/b means {factor.name} + {factor.name}:b. To divide, write "
            f"I({factor.name}/b)."
        )
        warnings.append(notice("nested_in_number", message))
    plan = Plan.of(Recipe.of(request.model_dump()), dataset, formula)
    _require_usable(plan)
    return replace(plan, formula=replace(formula, is_signed=_is_signed(plan))), warnings


def _is_signed(plan: Plan) -> bool:
    left, columns = plan.formula.response.expression, plan.dataset.columns
    bases = [
        ComputedColumn.from_expression(b, columns, _any_figures)
        for b in (find_power_bases(left) if invert_expression(left) else [])
    ]
    return any((numbers(plan.dataset, base) < 0).any() for base in bases)


def _any_figures(expression: Expression) -> list[float]:
    return [np.inf, np.inf, 1.0]  # Below which everything lies


def _require_usable(plan: Plan) -> None:
    dataset, formula, columns = plan.dataset, plan.formula, plan.dataset.columns
    if set(formula.targets) <= set(formula.inputs):
        name = quote_all(formula.targets)
        detail = f"{name} is the target, so it cannot also be a feature. Remove it."
        raise InvalidError("target_in_features", detail)
    for column in [*plan.essential, *plan.inputs]:
        if column.type == "unresolved":
            raise InvalidError("unresolved_column", column.problem or column.name)
    numeric = {
        formula.response.column: "the target",
        plan.weights.name if plan.weights else None: "weights",
    }
    for factor in [formula.response, *formula.factors, *formula.offsets]:
        if factor.column is None:
            require_levels(dataset, bind_expression(factor.expression, columns, _any_figures))
        elif factor is not formula.response and not is_category(factor, columns):
            numeric[factor.column] = factor.name
    for used, use in numeric.items():
        if used and used in columns and columns[used].type == "category":
            raise build_not_numeric_error(used, use)
    for name in plan.recipe.focus:
        if dataset.get_column(name).name not in formula.inputs:
            detail = f"focus names {quote(name)}, but the inputs are {quote_all(formula.inputs)}."
            raise InvalidError("unknown_column", detail)
    if plan.where:
        require_levels(dataset, plan.where.expression)
    if formula.absorbed and plan.recipe.method == "robust":
        raise InvalidError(
            "robust_with_fixed_effects",
            "A robust fit may set half of the rows aside, and so all of an absorbed level's. For a "
            f"few large levels, write + C({plan.absorbed[0][0].name}) in place of the |.",
        )
    n_rows = plan.dataset.file.n_rows
    if (last := max(plan.recipe.request["exclude_rows"] or [0])) >= n_rows:
        detail = f"exclude_rows has {last}, but the dataset's rows are 0 to {n_rows - 1}."
        raise InvalidError("unknown_row", detail)
