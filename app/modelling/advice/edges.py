"""What a formula does beyond the data, where a log target or a steep curve can explode."""

from dataclasses import replace
from functools import cached_property
from itertools import compress
from typing import NamedTuple

import numpy as np

from app.arrays import Floats, Ints, Mask, quantiles
from app.cancellation import raise_if_cancelled
from app.data.frame import Frame
from app.data.scanning.table_file import Rows
from app.diagnostics.finding import listing
from app.formula.nodes import Expression, Variable, build_call
from app.modelling.advice.straightening import Rewrite
from app.modelling.fitted_model import FittedModel
from app.modelling.prediction.predictor import Predictor
from app.modelling.search.bench import Bench, Trial
from app.modelling.training import Training
from app.schemas.predict_options import LENIENT

N_PROBES, N_MIXED, N_RANKED = 3, 200, 20_000
REACHES = {0.75: 2.0, 5.0: 50.0}
"""How far past an input's end to look, in distances from its median to there; and how far outside
the target's range, in widths of it, an answer may then be. The far look is for tables with
strays."""
AT_STRAYS, WHEN_HELD = 0.25, 8.0
"""The same allowance for a stray row of the table itself, on the model's own scale; and for a
typical row with one input at the value at which it is held."""


class Edge(NamedTuple):
    """One side of the input in `slot`, which `function` would hold at `held`.

    `strays` are rows of the table that lie far beyond all the others. A sample seldom has them.
    """

    slot: int
    function: str
    held: float
    beyond: list[float]
    outermost: Ints
    typical: Ints
    strays: Ints


class Edges:
    def __init__(self, training: Training, model: FittedModel, bench: Bench, base: Trial) -> None:
        self.base, self.layout = base, Predictor(base.model).layout
        self.frame = bench.table.file.read_frame(self.layout, bench.table.all_rows)
        self.file, self.rows = training.plan.dataset.file, training.selection.train
        recipe, encoder = model.recipe, model.encoder
        kept = {*recipe.focus, *recipe.bounds, *encoder.state.levels, recipe.order_by}
        free = [c for c in encoder.layout.numbers if c.type == "number" and c.name not in kept]
        slots = map(self.layout.numbers.index, free)
        self.edges = [edge for slot in slots for edge in self._sides(slot)]

    def _sides(self, slot: int) -> list[Edge]:
        raise_if_cancelled()
        sample = self.frame.numbers[slot]
        order = np.argsort(sample)[: np.count_nonzero(~np.isnan(sample))]
        if len(order) <= 2 * N_PROBES:
            return []
        values = self.rows.select_from(self.file.read_numbers(self.layout.numbers[slot]))
        some = np.append(values[:: 1 + len(values) // N_RANKED], sample[order[len(order) // 2]])
        some = np.sort(some[~np.isnan(some)])
        low, high, middle, found = np.nanmin(values), np.nanmax(values), *quantiles(some, 0.5), []
        for function, end, way in (("pmax", low, 1), ("pmin", high, -1)):
            inner, ranked = some[::way][len(some) // 1000], order[::way]
            is_stray = len(some) > 1000 and abs(end - middle) > 2 * abs(inner - middle) > 0
            strays = np.flatnonzero(way * values < way * (2 * inner - middle) if is_stray else [])
            strays = strays[np.argsort(way * values[strays])[: 5 * N_PROBES]]
            beyond = [end + reach * (end - middle) for reach in REACHES]
            beyond = [max(each, low / 2) if low >= 0 else each for each in beyond]
            held = float(f"{inner if is_stray else end:.6g}")
            rows = ranked[:N_PROBES], ranked[len(order) // 2 :][:N_PROBES], strays
            found.append(Edge(slot, function, held, beyond, *rows))
        return found

    def is_brittle(self, trial: Trial) -> bool:
        """Whether levels, met in new company, would take the answer far off."""
        random = np.random.default_rng(0)
        mixed = self.frame.take(random.integers(self.frame.n_rows, size=N_MIXED * N_PROBES))
        for labels in mixed.labels:
            labels.codes = random.permutation(labels.codes)
        before, after = (_excess(each, mixed).max() for each in (self.base, trial))
        return bool(after > 2 + 2 * before)

    def tamed(self, rewrite: Rewrite, trial: Trial) -> Rewrite | None:
        """Hold each input within its training range, on the side where the answer would run away.

        Return None where that is no cure, as when large coefficients of alike inputs cancel.
        """
        if not (edges := self.edges):
            return rewrite
        has_strays = any(len(edge.strays) for edge in edges)
        is_loose = self._misses_strays(trial) if has_strays else np.zeros(len(edges), bool)
        for look, allowed in enumerate(list(REACHES.values())[: 1 + has_strays]):
            cells = [(edge.slot, edge.outermost, edge.beyond[look]) for edge in edges]
            is_loose |= self._runs_away(trial, cells, allowed)
        if not (loose := list(compress(edges, is_loose))):
            return rewrite
        cells = [(edge.slot, edge.typical, edge.held) for edge in loose]
        if self._runs_away(trial, cells, WHEN_HELD).any():
            return None
        ends: dict[str, dict[str, float]] = {}
        for edge in loose:
            ends.setdefault(self.layout.numbers[edge.slot].name, {})[edge.function] = edge.held
        terms = tuple(
            tuple(f._replace(expression=_held(f.expression, ends)) for f in term)
            for term in rewrite.formula.terms
        )
        names = listing(list(ends))
        step = f"hold {names} to the range seen, beyond which the answer would run away"
        return Rewrite(replace(rewrite.formula, terms=terms), (*rewrite.steps, step))

    def _runs_away(self, trial: Trial, cells: list[tuple[int, Ints, float]], limit: float) -> Mask:
        """Each probe gives an input a value in some rows of the sample."""
        probed = self.frame.take(np.concatenate([rows for _, rows, _ in cells]))
        for index, (slot, _, value) in enumerate(cells):
            probed.numbers[slot, index * N_PROBES :][:N_PROBES] = value
        before, after = (
            _excess(each, probed).reshape(-1, N_PROBES).max(axis=1) for each in (self.base, trial)
        )
        return np.asarray(after > limit + 2 * before)

    def _misses_strays(self, trial: Trial) -> Mask:
        """One such miss would spoil the whole fit's smearing, though it ran towards zero."""
        is_far = _excess(trial, self._strays, "model") > AT_STRAYS
        sides = np.repeat(range(len(self.edges)), [len(edge.strays) for edge in self.edges])
        return np.bincount(sides, is_far, len(self.edges)) > 0

    @cached_property
    def _strays(self) -> Frame:
        rows = self.rows.to_array()[np.concatenate([edge.strays for edge in self.edges])]
        return self.file.read_frame(self.layout, Rows(rows, reordered=True))


def _excess(trial: Trial, frame: Frame, scale: str = "target") -> Floats:
    """Return how far each row's answer lies outside the target's range, in widths of it."""
    options, actual = LENIENT.model_copy(update={"scale": scale}), trial.residuals.response
    actual = trial.model.encoder.to_target_units(actual) if scale == "target" else actual
    copy = frame.take(np.arange(frame.n_rows))  # Predicting fills cells in.
    found = Predictor(trial.model).predict(copy, options, cautions=False).values[0]
    outside = np.maximum(found - actual.max(), actual.min() - found).clip(0) / (np.ptp(actual) or 1)
    return np.asarray(np.nan_to_num(outside, nan=1e9))


def _held(node: Expression, ends: dict[str, dict[str, float]], done: str = "") -> Expression:
    if node.function:
        done += node.function if node.function in ("pmin", "pmax") else ""
        return build_call(node.function, *(_held(each, ends, done) for each in node.operands))
    for function, end in ends.get(node.name, {}).items() if isinstance(node, Variable) else ():
        node = node if function in done else build_call(function, node, end)
    return node
