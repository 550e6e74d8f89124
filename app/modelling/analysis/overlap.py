"""Which rows of any dataset a model was fitted to, known by what the model reads of them."""

from dataclasses import replace
from functools import partial
from zlib import crc32

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy import special

from app.arrays import Floats, Ints, Mask
from app.data.frame import Layout
from app.data.parsed import find_columns
from app.data.scanning.frame_scan import Chunk
from app.data.scanning.table import Table
from app.data.scanning.table_file import Rows
from app.errors import notice
from app.formula.encoder import Encoder
from app.modelling.prediction.inputs import input_frames
from app.modelling.prediction.predictor import Predictor
from app.modelling.training import Training
from app.schemas.predict_options import PredictOptions

UNSEEN = -1
BY_CHANCE = 0.001
IGNORED_BITS = 20
"""Of a double's 52, so that a file saved with fewer digits has the same rows."""

UNKNOWN_OVERLAP = notice(
    "training_rows_gone",
    "An imported model has no training rows here, so all of these are taken as new to it. Any that "
    "it was fitted on flatter it.",
)
_MIXER = np.uint64(0x9E3779B97F4A7C15)


def training_origins(training: Training, predictor: Predictor, dataset: Table) -> Ints:
    """Return, for each row of `dataset`, the training row that it is or repeats, or UNSEEN."""
    train, kind = training.selection.train, np.min_scalar_type(-training.plan.dataset.file.n_rows)
    origins = np.full(dataset.file.n_rows, UNSEEN, kind)
    if dataset.id == training.plan.dataset.id:
        rows = train.to_array()
        origins[rows] = rows
        return origins

    source, targets = training.plan.dataset, training.plan.targets
    old_rows, new_rows = train.to_array(), np.arange(dataset.file.n_rows)
    for target in Layout(targets).numbers[:1]:
        # Few rows share even their target, as a rule, so only those are read whole.
        name = find_columns(Layout([target]), dataset.columns)[0][target.name]
        before = _bits(train.select_from(source.file.read_numbers(target)))
        after = _bits(dataset.file.read_numbers(replace(target, name=name)))
        old_rows, new_rows = old_rows[_is_in(before, after)], new_rows[_is_in(after, before)]
    if not new_rows.size:
        return origins

    def fingerprints(whose: Table, rows: Ints) -> Ints:
        frames = input_frames(predictor, whose, PredictOptions(), also=targets, rows=Rows(rows))
        return np.concatenate(frames.scan(partial(_fingerprints, training.encoder, frames.layout)))

    old, new = fingerprints(source, old_rows), fingerprints(dataset, new_rows)
    # Where rows have few possible values they repeat by chance, but runs of them still do not.
    if _exceeds_chance(old, new) or _exceeds_chance(_runs(old), _runs(new)):
        _, ours, theirs = np.intersect1d(_numbered(old), _numbered(new), True, return_indices=True)
        origins[new_rows[theirs]] = old_rows[ours]
    return origins


def _fingerprints(encoder: Encoder, layout: Layout, piece: Chunk) -> list[Ints]:
    frame = piece.frame
    found: Ints = np.zeros(len(piece.rows), np.uint64)
    for values in frame.numbers:
        found = _mixed(found, _bits(values))
    for column, labels in zip(layout.labels, frame.labels, strict=True):
        if levels := encoder.state.levels.get(column.name):
            codes = levels.encode(labels)
        else:
            codes = np.array([*(crc32(label.encode()) for label in labels.values), 0])[labels.codes]
        found = _mixed(found, codes.astype(np.uint64))
    return [found]


def _bits(values: Floats) -> Ints:
    bits = np.where(np.isnan(values), np.nan, values + 0.0).view(np.uint64)  # One NaN, one zero
    return np.asarray((bits + (1 << IGNORED_BITS - 1)) >> IGNORED_BITS)


def _is_in(values: Ints, among: Ints) -> Mask:
    return np.asarray(pc.is_in(values, pa.array(among)).to_numpy(zero_copy_only=False))


def _mixed(hashes: Ints, more: Ints) -> Ints:
    mixed = (hashes * _MIXER + more + 1) * _MIXER
    return np.asarray(mixed ^ (mixed >> 32))


def _runs(hashes: Ints) -> Ints:
    """Hash each 16 rows that follow one another."""
    for step in (1, 2, 4, 8):
        hashes = _mixed(hashes[:-step], hashes[step:])
    return hashes


def _exceeds_chance(old: Ints, new: Ints) -> bool:
    """A fresh row repeats an old one about as often as the old repeat each other (Good-Turing)."""
    counts = np.unique(old, return_counts=True)[1]
    repeated, matched = int(counts[counts > 1].sum()), np.count_nonzero(_is_in(new, old))
    chance = min((repeated + 3 * np.sqrt(repeated)) / max(len(old), 1), 1)
    return bool(matched and special.bdtrc(matched - 1, len(new), chance) < BY_CHANCE)


def _numbered(hashes: Ints) -> Ints:
    """Tell repeats apart, so that each training row accounts for one row at most."""
    order = np.argsort(hashes, kind="stable")
    ordered, numbered = hashes[order], np.empty_like(hashes)
    earlier = np.arange(len(order)) - np.searchsorted(ordered, ordered)
    numbered[order] = ordered + earlier.astype(np.uint64)
    return numbered
