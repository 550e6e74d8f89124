"""Settings that respect nesting, as of sites within treatments.

Where each level of one category occurs with only one level of another, their other combinations are
not estimable. As in emmeans, a setting of either is averaged over the other's observed levels.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from app.arrays import Floats, Ints
from app.data.names import quote_all
from app.data.scanning.table_file import Rows
from app.data.type_inference.cells import format_cell
from app.errors import Notice, notice
from app.formula.binding import ComputedColumn
from app.formula.nodes import Variable
from app.modelling.analysis.averaging import Setting, levels_of
from app.modelling.computed_columns import numbers, read_labels
from app.modelling.fitted_model import FittedModel
from app.modelling.training import Training
from app.regression.absorption import is_nested


@dataclass(frozen=True, slots=True)
class Expansion:
    """`weights` has a row for each of `settings`, and a column for each requested setting."""

    settings: list[Setting]
    weights: sparse.csc_array
    warnings: list[Notice]


class NestedFactors:
    """Finds the categorical inputs of `model` that are nested in the training rows."""

    def __init__(self, model: FittedModel, training: Training) -> None:
        self._model = model
        self._training = training
        self._partners: dict[str, list[str]] = {}

    def expand_settings(self, settings: Sequence[Setting], rows: Rows) -> Expansion:
        """Add to each setting every combination of nested levels that `rows` have with it."""
        assigned = list(settings[0])
        partners = {name: set(self._find_partners(name)).difference(assigned) for name in assigned}
        anchors = [name for name in assigned if partners[name]]
        free = sorted({partner for name in anchors for partner in partners[name]})
        if not free:
            return Expansion(list(settings), sparse.eye_array(len(settings), format="csc"), [])
        codes = np.array([rows.select_from(self._codes[name]) for name in [*anchors, *free]])
        cells, cell_indices = np.unique(codes, axis=1, return_inverse=True)
        cell_weights = np.bincount(cell_indices.ravel(), rows.select_from(self._weights))
        level_cells = [list(levels_of(self._model, name).values()) for name in free]
        expanded = list[Setting]()
        weights = []
        for setting in settings:
            anchor_codes = np.array([self._encode_cell(name, setting[name]) for name in anchors])
            matches = np.flatnonzero((anchor_codes == cells[: len(anchors)].T).all(axis=1))
            for free_codes in cells[len(anchors) :, matches].T:
                parts = zip(free, level_cells, free_codes, strict=True)
                expanded.append({**setting, **{name: known[code] for name, known, code in parts}})
            if matches.size:
                weights.append(cell_weights[matches, None] / cell_weights[matches].sum())
            else:
                expanded.append(setting)
                weights.append(np.ones((1, 1)))
        message = (
            f"{quote_all(anchors)} and {quote_all(free)} are nested, so each average uses only the "
            f"levels of {quote_all(free)} that occur with it, in proportion to their rows."
        )
        matrix = sparse.block_diag(list(map(sparse.coo_array, weights)), format="csc")
        return Expansion(expanded, matrix, [notice("nested_factors", message)])

    def _encode_cell(self, name: str, cell: object) -> int:
        levels = self._model.encoder.state.levels[name]
        text = format_cell(cell)
        return levels.missing_code if text is None else levels.find_code(text)

    def _find_partners(self, name: str) -> list[str]:
        """Return the categories that are nested in `name`, or that `name` is nested in."""
        if name not in self._partners:
            self._partners[name] = []
            if name in self._codes:
                train = self._training.selection.train
                codes = train.select_from(self._codes[name])
                for other, all_codes in self._codes.items():
                    other_codes = train.select_from(all_codes)
                    is_linked = is_nested(codes, other_codes) or is_nested(other_codes, codes)
                    if is_linked and other != name:
                        self._partners[name].append(other)
        return self._partners[name]

    @cached_property
    def _codes(self) -> dict[str, Ints]:
        """Each category's level in every row of the dataset. Without aliasing nothing is nested."""
        encoder = self._model.encoder
        table = self._training.plan.dataset
        codes = {}
        for name in encoder.categories if self._model.ols.aliased.size else ():
            levels = encoder.state.levels[name]
            if name in encoder.layout.names and len(levels.names) > 1:
                labels = read_labels(
                    table, ComputedColumn.from_expression(Variable(name), table.columns), {}
                )
                matched = levels.encode(labels)
                codes[name] = np.where(matched < 0, levels.missing_code, matched)
        return codes

    @cached_property
    def _weights(self) -> Floats:
        table = self._training.plan.dataset
        weights = self._model.weights
        return numbers(table, weights) if weights else np.ones(table.file.n_rows)
