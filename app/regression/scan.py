"""The one way through the data: a function of each block of rows, and `+` to merge its results.

Arrays add and lists join under `+`, a `Sums` merges field by field, and the few other results
define it themselves. They merge in row order, so they do not depend on how many workers computed
them.

Products over a block's rows use `np.dot`: `@` keeps the GIL whenever its result is small, however
long it takes, and would leave the other threads idle.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, fields, replace
from functools import partial
from typing import Any, Protocol, Self

import numpy as np

from app.arrays import Floats, Ints, Mask
from app.sampling import sample_rows


@dataclass(frozen=True, slots=True)
class CodedColumns:
    """Indicators, kept as codes. Positions are in [1 X y].

    Each term has a `span`, and a row of `hits`: the position of the indicator that is 1, or else 0.
    `dense` are the positions of all other columns.
    """

    spans: Sequence[range]
    hits: Ints
    dense: Ints

    @property
    def width(self) -> int:
        return int(self.dense[-1]) + 1


@dataclass(frozen=True, slots=True)
class Block:
    """Some rows of a regression problem. Rows are the last axis of every array.

    `data` has shape (n_columns + 1, n_rows): the design without its intercept, then the response.
    `rows` are positions in the dataset; `start` is the number of rows that the scan has passed.
    `offset` has been taken from the response. With fixed effects, `levels` has a row for each, and
    what they have `absorbed` is gone from `data`. Only a `compact` scan gives `coded` columns,
    which `data` then lacks. `ends` are the lowest and highest of `data` over the whole scan.
    The rows of a panel have increasing `time_indices`, whose differences are their lags.
    """

    data: Floats
    rows: Ints
    weights: Floats | None = None
    clusters: Ints | None = None
    levels: Ints | None = None
    offset: Floats | None = None
    absorbed: Floats | None = None
    level_leverage: Floats | None = None
    start: int = 0
    coded: CodedColumns | None = None
    ends: Floats | None = None
    time_indices: Ints | None = None

    def __len__(self) -> int:
        return len(self.rows)

    @property
    def compact(self) -> Block:
        return self

    def scan[T](self, visit: Callable[[Block], T]) -> T:
        return visit(self)

    def shuffled(self, random: np.random.Generator) -> Iterator[Block]:
        yield self.take(random.permutation(len(self)))

    @property
    def n_columns(self) -> int:
        return self.coded.width - 2 if self.coded else len(self.data) - 1

    @property
    def unabsorbed(self) -> Floats:
        return self.data if self.absorbed is None else self.data + self.absorbed

    def select(self, which: Ints | Mask) -> Block:
        index = np.flatnonzero(which) if which.dtype == np.bool_ else which
        # `take` is the quicker, but would first copy all of a view.
        arrays: dict[str, Any] = {
            name: a.take(index, -1) if a.flags.c_contiguous else np.ascontiguousarray(a[..., index])
            for name, a in self._arrays().items()
        }
        coded = self.coded and replace(self.coded, hits=self.coded.hits.take(index, 1))
        return Block(**arrays, coded=coded)

    def take(self, which: Ints | Mask) -> Block:
        """Select some rows, and spell out any coded columns."""
        block = self.select(which)
        if not block.coded:
            return block
        data = np.zeros((block.coded.width, len(block)))
        data[block.coded.hits, np.arange(len(block))] = 1.0
        data[block.coded.dense[1:]] = block.data
        return replace(block, data=data[1:], coded=None)

    def sample(self, share: float) -> list[Block]:
        """A seeded share of the rows, as a scan's result."""
        return [self if share >= 1 and not self.coded else self.take(sample_rows(self.rows, share))]

    def run(self, start: int, stop: int) -> Block:
        weights = None if self.weights is None else self.weights[start:stop]
        return Block(self.data[:, start:stop], self.rows[start:stop], weights)

    def with_data(self, data: Floats) -> Block:
        return replace(self, data=data, ends=None)

    @staticmethod
    def join(blocks: Sequence[Block]) -> Block:
        if len(blocks) == 1:
            return blocks[0]
        each = [block._arrays() for block in blocks]
        joined: dict[str, Any] = {n: np.concatenate([a[n] for a in each], -1) for n in each[0]}
        return Block(**joined)

    def _arrays(self) -> dict[str, Any]:
        found = ((name, getattr(self, name)) for name in self.__slots__ if name != "ends")
        return {name: value for name, value in found if isinstance(value, np.ndarray)}


class Blocks(Protocol):
    """Rows that can be scanned any number of times. A block in memory is such rows itself."""

    def __len__(self) -> int: ...

    @property
    def n_columns(self) -> int: ...

    @property
    def compact(self) -> Blocks:
        """The same rows, with categories as codes where that is quicker."""

    def scan[T](self, visit: Callable[[Block], T]) -> T:
        """Return the sum of `visit` over the blocks."""

    def shuffled(self, random: np.random.Generator) -> Iterator[Block]:
        """Yield every row once, in a random order."""


def gathered(blocks: Blocks, share: float = 1.0) -> Block:
    """Bring a seeded share of the rows into memory."""
    return Block.join(blocks.scan(partial(Block.sample, share=share)))


@dataclass(frozen=True)
class Sums:
    """Several results of one scan. A field that is None was not asked for."""

    def __add__(self, other: Self) -> Self:
        pairs = ((getattr(self, f.name), getattr(other, f.name)) for f in fields(self))
        return type(self)(*(None if own is None else own + more for own, more in pairs))


class Totals[K, T](dict[K, T]):
    """A result for each group, fold or other key that a block has."""

    def __add__(self, other: Totals[K, T]) -> Totals[K, T]:
        merged: Totals[K, Any] = Totals(self)
        for key, value in other.items():
            merged[key] = merged[key] + value if key in merged else value
        return merged


@dataclass(frozen=True, slots=True)
class Lagged:
    """A sum over the pairs of rows at most `span` apart, which may straddle blocks.

    `pairs` computes that sum for a series of shape (..., n_rows). The ends of each block are kept,
    and a merge adds the pairs that only the joined ends have.
    """

    total: Floats
    head: Floats
    tail: Floats
    span: int
    pairs: Callable[[Floats], Floats]

    @classmethod
    def of(cls, series: Floats, span: int, pairs: Callable[[Floats], Floats]) -> Lagged:
        span = max(span, 1)
        head, tail = series[..., :span].copy(), series[..., -span:].copy()
        return cls(pairs(series), head, tail, span, pairs)

    def __add__(self, other: Lagged) -> Lagged:
        def joined(first: Floats, second: Floats) -> Floats:
            return np.concatenate([first, second], axis=-1)

        seam = self.pairs(joined(self.tail, other.head))
        seam = seam - self.pairs(self.tail) - self.pairs(other.head)
        return replace(
            self,
            total=self.total + other.total + seam,
            head=joined(self.head, other.head)[..., : self.span],
            tail=joined(self.tail, other.tail)[..., -self.span :],
        )


@dataclass(frozen=True, slots=True)
class Top:
    """The `count` highest rows by each of several scores. Earlier rows win ties."""

    block: Block
    scores: Floats
    count: int

    @classmethod
    def of(cls, block: Block, scores: Sequence[Floats], count: int) -> Top:
        chosen = np.unique(np.concatenate([highest(s, block.rows, count) for s in scores]))
        return cls(block.take(chosen), np.array([score[chosen] for score in scores]), count)

    def __add__(self, other: Top) -> Top:
        scores = np.concatenate([self.scores, other.scores], axis=1)
        return Top.of(Block.join([self.block, other.block]), list(scores), self.count)


@dataclass(frozen=True)
class Shown(Sums):
    """A seeded sample of the rows, and those that stand out most."""

    sample: list[Block]
    extremes: Top


def highest(score: Floats, rows: Ints, count: int) -> Ints:
    """Return the indices of the `count` highest scores, which must not be NaN, highest first."""
    cut = np.partition(score, -count)[-count] if len(score) > count else -np.inf
    near = np.flatnonzero(score >= cut)
    return near[np.lexsort((rows[near], -score[near]))[:count]]
