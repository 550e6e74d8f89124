"""Scanning a dataset's rows as design blocks."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from app.arrays import Floats
from app.data.frame import Layout
from app.data.scanning.frame_scan import Chunk, FrameScan
from app.data.schema import Column
from app.formula.binding import ComputedColumn
from app.formula.encoder import Encoder
from app.formula.invalid_values import MAX_MAGNITUDE, build_invalid_value_error
from app.regression.absorption import Absorbed
from app.regression.scan import Block, Blocks, CodedColumns, gathered
from app.regression.summary import CACHED_CELLS

FEWEST_CODED = 16
"""With fewer indicators than this, dense products are as quick."""


def known_ends(columns: Sequence[Column]) -> Floats | None:
    ends = np.array([[column.low, column.high] for column in columns], float).T
    return ends if (np.abs(ends) <= MAX_MAGNITUDE).all() else None


@dataclass(frozen=True, slots=True)
class BlockMaker:
    """`layout` has the encoder's columns, and then any others that the weights read.

    `ends` has the table's lowest and highest value of each number, if all are known and usable.
    """

    encoder: Encoder
    layout: Layout
    weights: ComputedColumn | None
    absorbed: Absorbed | None
    ends: Floats | None
    is_whole: bool
    is_compact: bool = False

    def block(self, piece: Chunk) -> Block:
        frame, encoder, weights = piece.frame, self.encoder, None
        if self.weights:
            weights = self.weights(self.layout.get_values_by_name(frame))
            frame = encoder.with_targets.select_columns(frame)
        is_tame = self.ends is not None
        encoded = encoder.encode(frame, targets=True, compact=self.is_compact, is_tame=is_tame)
        if encoded.invalid_values:
            way_out = "Mend the data, change the formula, or name the rows in exclude_rows."
            raise build_invalid_value_error(encoded.invalid_values, piece.rows, way_out)
        offset = coded = None
        if encoded.offsets is not None:
            encoded.data[-1] -= (offset := encoded.offsets.sum(axis=0))
        if encoded.coded:
            spans = [term.columns for term in encoder.compact]
            dense = np.delete(np.arange(len(encoder.names) + 1), np.concatenate(spans))
            coded = CodedColumns(spans, np.array(encoded.coded), dense)
        clusters, levels = piece.tags.get("clusters"), piece.tags.get("levels")
        is_as_stored = self.is_whole and encoded.data is frame.numbers and levels is None
        rows = encoded.data, piece.rows, weights, clusters, levels, offset
        ends = self.ends if is_as_stored else None
        time_indices = piece.tags.get("time_indices")
        block = Block(*rows, start=piece.start, coded=coded, ends=ends, time_indices=time_indices)
        return block if levels is None or not self.absorbed else self.absorbed.sweep(block, levels)

    def visit[T](self, visit: Callable[[Block], T], piece: Chunk) -> T:
        return visit(self.block(piece))


@dataclass(frozen=True, slots=True)
class DesignBlocks:
    frames: FrameScan
    maker: BlockMaker

    def __len__(self) -> int:
        return len(self.frames.rows)

    @property
    def n_columns(self) -> int:
        return len(self.maker.encoder.names) - 1

    @property
    def compact(self) -> DesignBlocks:
        terms = self.maker.encoder.compact
        n_coded = sum(len(term.names) for term in terms)
        if n_coded < FEWEST_CODED or "levels" in self.frames.tags:
            return self
        frames = replace(self.frames, width=self.frames.width - n_coded + len(terms), stretch=4)
        return DesignBlocks(frames, replace(self.maker, is_compact=True))

    def held(self) -> Blocks:
        """Rows that are one small block are read once, rather than for each scan."""
        frames = self.frames
        most = min(frames.scanner.compute_block_rows(frames.width), CACHED_CELLS // frames.width)
        is_remote = frames.scanner.select_cluster(frames.table.n_rows)
        return gathered(self) if len(self) <= most and not is_remote else self

    def scan[T](self, visit: Callable[[Block], T]) -> T:
        return self.frames.scan(partial(self.maker.visit, visit))

    def shuffled(self, random: np.random.Generator) -> Iterator[Block]:
        return map(self.maker.block, self.frames.iter_shuffled_chunks(random))
