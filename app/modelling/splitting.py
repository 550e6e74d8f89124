"""Choose cross-validation folds that keep dependent training rows together."""

import numpy as np

from app.modelling.selection import order_keys
from app.modelling.training import Training
from app.regression.absorption import is_nested
from app.regression.cross_validation import Splitter


def choose_cluster_column(training: Training) -> str | None:
    """Return the `cluster` column that defines the folds.

    Of two nested columns it is the outer one, whose folds keep the levels of both whole. Of two
    crossed columns it is the one with more levels, such as the unit of a panel.
    """
    names = [column.name for column in training.plan.clusters]
    if len(names) < 2:
        return next(iter(names), None)
    file = training.plan.dataset.file
    codes = {name: training.selection.train.select_from(file.read_codes(name)[0]) for name in names}
    coarse, fine = sorted(names, key=lambda name: len(np.unique(codes[name])))
    return coarse if is_nested(codes[fine], codes[coarse]) else fine


def build_splitter(
    training: Training, fold_count: int, seed: int, unit: str | None = None
) -> Splitter:
    """Split the training rows by the column `unit` or `cluster`, by `order_by`, or at random."""
    file = training.plan.dataset.file
    rows = training.selection.train
    fold_count = min(fold_count, len(rows))
    if unit := unit or choose_cluster_column(training):
        return Splitter.from_clusters(rows.select_from(file.read_codes(unit)[0]), fold_count, seed)
    if order_by := training.plan.order_by:
        return Splitter.from_times(rows.select_from(order_keys(file, order_by)), fold_count, seed)
    return Splitter(fold_count, seed)
