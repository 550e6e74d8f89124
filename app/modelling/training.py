"""A model's own rows, ready to scan: while it is fitted, and whenever it is examined later."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa

from app.arrays import Floats, Ints
from app.data.names import quote, quote_all
from app.data.scanning.frame_scan import FrameScan
from app.data.scanning.progress import Progress
from app.data.scanning.table import Table
from app.data.scanning.table_file import Rows
from app.errors import InvalidError, Notice, notice
from app.formula.encoder import Encoder
from app.formula.group_index import GroupIndex
from app.formula.levels import UNSEEN_CODE
from app.modelling import format_1
from app.modelling.computed_columns import key_codes, read_labels
from app.modelling.design_blocks import BlockMaker, DesignBlocks, known_ends
from app.modelling.fitted_model import FittedModel
from app.modelling.panel import Panel, find_panel
from app.modelling.plan import Plan
from app.modelling.selection import Selection, order_of
from app.regression.absorption import Absorbed, informative, is_nested
from app.regression.ols import Ols
from app.regression.sandwich import Counts


@dataclass(frozen=True)
class Training:
    """`levels` has, for each of the fixed `effects`, the code of every row of the dataset."""

    plan: Plan
    selection: Selection
    encoder: Encoder
    progress: Progress
    effects: Sequence[GroupIndex] = ()
    levels: Ints | None = None
    absorbed: Absorbed | None = None

    @classmethod
    def reopen(cls, dataset: Table, model: FittedModel) -> Training:
        plan = Plan.of(model.recipe, dataset, model.encoder.formula)
        order = order_of(dataset.file, plan.order_by) if plan.order_by else None
        selection = Selection.of(model.split or format_1.split_of(plan), order)
        codes = [key_codes(dataset, keys, dataset.all_rows) for keys in model.effects]
        levels = np.array(codes, np.int32) if codes else None
        effects = model.effects, levels, model.absorbed
        return cls(plan, selection, model.encoder, Progress(), *effects)

    @cached_property
    def test(self) -> tuple[Rows, list[Notice]]:
        """The test rows that can be scored, and a warning about any others."""
        test = self.selection.test
        rows, warnings = _scorable_test_rows(self.plan, test, self.encoder, self.effects)
        if not rows or self.absorbed is None or self.levels is None:
            return rows, warnings
        is_disconnected = self.absorbed.find_disconnected_rows(rows.select_from(self.levels))
        if not is_disconnected.any():
            return rows, warnings
        message = (
            f"The test metrics leave out {np.count_nonzero(is_disconnected):,} rows whose "
            "fixed-effect levels no training rows connect."
        )
        warning = notice("unconnected_levels", message, rows=rows.to_array()[is_disconnected])
        return Rows(rows.to_array()[~is_disconnected]), [*warnings, warning]

    def split(self, name: str) -> Rows:
        if name == "train":
            return self.selection.train
        if not self.test[0]:
            raise InvalidError(
                "no_test_rows", "This model has no test rows. Fit it with test_size."
            )
        return self.test[0]

    @cached_property
    def panel(self) -> Panel | None:
        return find_panel(self.plan, self.selection)

    @property
    def sequence(self) -> Rows:
        """The training rows in time order; those of a panel, one series after another."""
        return self.panel.rows if self.panel else self.selection.ordered

    def blocks(
        self, rows: Rows, clusters: Ints | None = None, time_indices: Ints | None = None
    ) -> DesignBlocks:
        dataset, weights, encoder = self.plan.dataset, self.plan.weights, self.encoder
        layout = encoder.with_targets.with_columns(weights.columns if weights else ())
        given = {"clusters": clusters, "levels": self.levels, "time_indices": time_indices}
        tags = {name: codes for name, codes in given.items() if codes is not None}
        scan = (layout.names, layout, rows, len(encoder.names), self.progress, tags)
        frames = FrameScan(dataset.scanner, dataset.file, *scan)
        ends = known_ends([dataset.columns[column.name] for column in encoder.with_targets.numbers])
        is_whole = len(rows) == dataset.file.n_rows and not dataset.file.in_memory_reader
        maker = BlockMaker(encoder, layout, weights, self.absorbed, ends, is_whole)
        return DesignBlocks(frames, maker)

    @cached_property
    def clusters(self) -> Ints | None:
        """A code for each row of the dataset: of each way, the fewer first, and of their cells."""
        if not self.plan.clusters:
            return None
        dataset, train, ways = self.plan.dataset, self.selection.train, []
        levels = [] if self.levels is None else list(self.levels)
        known = {keys.name: codes for keys, codes in zip(self.effects, levels, strict=True)}
        most = dataset.settings.max_cells // 50 // len(self.encoder.names)
        for name in (column.name for column in self.plan.clusters):
            codes = known[name] if name in known else dataset.file.read_codes(name)[0]
            count = _n_distinct(train.select_from(codes))
            if not 2 <= count <= most:
                detail = f"Clustered errors need 2 to {most:,} groups here, and {quote(name)} has"
                raise InvalidError("cluster_count", f"{detail} {count:,}.")
            ways.append((count, codes))
        first, *second = (codes for _, codes in sorted(ways, key=lambda way: way[0]))
        cells = [pa.array(first * np.int64(c.max() + 2) + c).dictionary_encode() for c in second]
        return np.array([first, *second, *(each.indices for each in cells)])

    def count_effect_parameters(self) -> int:
        """Return the degrees of freedom that the fixed effects take, beyond the intercept."""
        if self.absorbed is None or self.levels is None:
            return 0
        return self.absorbed.count_parameters(self.selection.train.select_from(self.levels))

    def counts(self, ols: Ols) -> Counts:
        """Count as fixest does: without singleton rows, or effects that are nested in clusters."""
        train = self.selection.train
        clusters = [] if self.clusters is None else list(train.select_from(self.clusters[:2]))
        row_count = ols.n_rows
        parameter_count = ols.n_parameters
        if self.absorbed is not None and self.levels is not None:
            levels = train.select_from(self.levels)
            is_retained = informative(levels)
            if is_retained.any():
                if not is_retained.all():
                    levels = levels[:, is_retained]
                    clusters = [codes[is_retained] for codes in clusters]
                is_counted = [not any(is_nested(codes, c) for c in clusters) for codes in levels]
                parameter_count = ols.rank + self.absorbed.count_parameters(levels[is_counted])
                row_count = levels.shape[1]
        cluster_count = max(min(map(_n_distinct, clusters), default=0), 2)
        panel = self.panel if self.plan.recipe.covariance == "HAC" else None
        period_count = panel.period_count if panel else None
        return Counts(row_count, parameter_count, cluster_count, period_count)


def _n_distinct(codes: Ints) -> int:
    return int(np.count_nonzero(np.bincount(codes)))


def _scorable_test_rows(
    plan: Plan, test: Rows, encoder: Encoder, absorbed: Sequence[GroupIndex]
) -> tuple[Rows, list[Notice]]:
    """Leave out the test rows whose level no training row has."""
    if not test or plan.recipe.min_level_count:
        return test, []
    warnings, found, scorable = [], [], np.ones(len(test), dtype=bool)
    for name, factor in encoder.categories.items():
        labels = read_labels(plan.dataset, encoder.computed[factor], encoder.state.medians or {})
        labels.codes = test.select_from(labels.codes)
        unseen = encoder.state.levels[name].encode(labels) == UNSEEN_CODE
        new = [labels.values[code] for code in np.unique(labels.codes[unseen])]
        found.append((name, unseen, quote_all(new)))
    found += [(k.name, key_codes(plan.dataset, k, test) < 0, "a level") for k in absorbed]
    for name, unseen, which in found:
        if unseen.any():
            message = (
                f"The test metrics leave out {np.count_nonzero(unseen):,} rows in which "
                f"{quote(name)} is {which}, which no training row has."
            )
            warnings.append(
                notice("unseen_level", message, column=name, rows=test.to_array()[unseen])
            )
            scorable &= ~unseen
    return (Rows(test.to_array()[scorable]) if warnings else test), warnings


def input_ranges(training: Training, of_design: Floats) -> dict[str, list[float]]:
    """Return the lowest and highest training value, the mean and the deviation of each column.

    Those of the design spare reading the bare ones.
    """
    plan, encoder, figures = training.plan, training.encoder, of_design.tolist()
    ranges = {name: figures[column] for name, column in encoder.untransformed_columns.items()}
    layout = encoder.layout.with_columns(plan.weights.columns if plan.weights else ())
    for column in (column for column in layout.numbers if column.name not in ranges):
        values: Floats = training.selection.train.select_from(
            plan.dataset.file.read_numbers(column)
        )
        values = values[np.isfinite(values)] if np.isnan(values).any() else values
        values = values if values.size else np.zeros(1)
        ranges[column.name] = [float(f(values)) for f in (np.min, np.max, np.mean, np.std)]
    return ranges
