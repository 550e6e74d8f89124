"""Predictions from a frame. Every protocol, bulk scoring and evaluation come through here."""

import operator
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import reduce

import numpy as np

from app.arrays import Floats, Ints, Mask
from app.cancellation import raise_if_cancelled
from app.data.frame import Frame, Layout
from app.data.options import ReadOptions
from app.data.parsed import NO_OPTIONS
from app.errors import TooLargeError
from app.formula.binding import ComputedColumn
from app.formula.invalid_values import InvalidValue, build_invalid_value_error, find_invalid_rows
from app.formula.inversion import InverseTransform
from app.formula.levels import MISSING_CODE, UNSEEN_CODE
from app.modelling.fitted_model import FittedModel
from app.modelling.prediction.cautions import Cautions
from app.modelling.prediction.contributions import contribution_names, contributions_of
from app.modelling.prediction.flags import Flags, flag
from app.modelling.prediction.intervals import (
    find_withheld_intervals,
    reaches,
    row_weights,
    widen_for_unknown_inputs,
    widen_to_trend,
)
from app.schemas.predict_options import Centre, PredictOptions

BLOCK_CELLS = 500_000
MAX_CONTRIBUTIONS, MAX_CONTRIBUTION_BYTES = 2_000_000, 64 << 20
WEIGHT_PURPOSE = (
    "A weighted model's interval for a row depends on that row's weight. Send it, or ask for no "
    "interval."
)
_MENDED = {"missing_value": "imputed", "unseen_level": "pooled_level"}


@dataclass(slots=True)
class Answer:
    """`values` has a row of predictions, then any lower and upper bounds; NaN is no answer."""

    values: Floats
    contributions: Floats | None
    flags: Flags

    def __add__(self, other: Answer) -> Answer:
        parts = [part for part in (self.contributions, other.contributions) if part is not None]
        values = np.hstack([self.values, other.values])
        return Answer(values, np.hstack(parts) if parts else None, self.flags + other.flags)


class Predictor:
    """`layout` is the inputs of the terms, then any columns of fixed effects and groups."""

    def __init__(
        self, model: FittedModel, id: str = "", name: str | None = None, version: int | None = None
    ) -> None:
        self.id, self.name, self.version, self.model = id, name, version, model
        self.last_used = time.monotonic()
        encoder, ols = model.encoder, model.ols
        self.layout, self.width = encoder.layout.with_columns(model.key_columns), len(encoder.names)
        self.term_names = contribution_names(model)
        self._cautions = Cautions(model)
        self._shift, self._slopes = ols.shift[1:-1], model.line.centred[1:]
        self._level = model.line.centred[:1] + ols.shift[-1]
        self._layouts: dict[tuple[str | None, str], Layout] = {}

    @property
    def n_cells(self) -> int:
        """About how many numbers it holds, in each of a few arrays."""
        absorbed = self.model.absorbed
        return self.model.ols.factor.size + (absorbed.effects.size if absorbed else 0)

    def is_prepared(self, options: PredictOptions) -> bool:
        return options.interval != "adaptive" or self.model.has_checks or self.model.is_automatic

    def estimate_for(self, options: PredictOptions) -> Centre:
        is_undone = self.model.encoder.inverse and options.scale == "target"
        usual: Centre = "mean" if self.model.is_automatic else "median"
        return options.estimate or usual if is_undone else "mean"

    def weight_for(self, options: PredictOptions) -> ComputedColumn | None:
        """Return the weights, if these options need them: a light row varies more."""
        return self.model.weights if options.bounds_a_row else None

    def layout_for(self, options: PredictOptions) -> Layout:
        """Return what to read of each row: the inputs, then any weight."""
        key = options.interval, options.on_invalid
        if key not in self._layouts:
            weight, is_lenient = self.weight_for(options), options.on_invalid == "null"
            needed = weight.columns if weight else ()
            columns = self.layout.with_columns(needed).columns
            imputed = self.layout.names if self.model.encoder.state.medians is not None else []
            optional = [column.name for column in columns] if is_lenient else imputed
            purposes = {c.name: WEIGHT_PURPOSE for c in needed if c.name not in self.layout.names}
            self._layouts[key] = Layout(columns, optional, purposes)
        return self._layouts[key]

    def reading(self, options: ReadOptions = NO_OPTIONS) -> ReadOptions:
        """Add the `na_values` of training to `options`, unless those set it to be empty."""
        if self.model.na_values is None or options.na_values == "":
            return options
        na_values = ",".join(filter(None, [self.model.na_values, options.na_values]))
        return options.model_copy(update={"na_values": na_values})

    def predict(
        self,
        frame: Frame,
        options: PredictOptions,
        rows: Ints | range | None = None,
        *,
        cautions: bool = True,
    ) -> Answer:
        """`frame` starts as `layout_for` says. `rows` is how the caller knows each of its rows.

        A caller with no use for warnings can spare the search for `cautions`.
        """
        self.last_used, n_rows = time.monotonic(), frame.n_rows
        rows = range(n_rows) if rows is None else rows
        if options.explain and n_rows > (most := self._most_explained()):
            detail = f"With this model's terms, explain takes at most {most:,} rows. Send fewer."
            raise TooLargeError("too_large", detail)
        step = max(BLOCK_CELLS // self.width, 1)
        if n_rows <= step:
            return self._block(frame, options, rows, cautions)
        runs = (slice(start, start + step) for start in range(0, n_rows, step))
        answers = [self._block(frame.take(run), options, rows[run], cautions) for run in runs]
        while len(answers) > 1:  # Pairwise, so that joining stays cheap.
            answers = [reduce(operator.add, answers[i : i + 2]) for i in range(0, len(answers), 2)]
        return answers[0]

    def _most_explained(self) -> int:
        """Each row of the reply repeats the terms' names."""
        n_bytes = sum(len(name.encode()) for name in self.term_names)
        return min(MAX_CONTRIBUTIONS // len(self.term_names), MAX_CONTRIBUTION_BYTES // n_bytes)

    def _block(
        self, frame: Frame, options: PredictOptions, rows: Ints | range, cautions: bool
    ) -> Answer:
        raise_if_cancelled()
        model, encoder, flags = self.model, self.model.encoder, Flags()
        weights = weight_faults = levels = places = None
        if options.interval and (weight := self.weight_for(options)):
            weights, weight_faults = row_weights(self.layout_for(options), frame, weight)
            flag(flags, "no_weight", weight.name, np.isnan(weights), rows)
        if model.absorbed:
            levels, unknown, averaged = self._levels(frame)
            places = model.absorbed.places(levels)
        if len(frame.numbers) > len(encoder.number_names):
            frame = encoder.layout.select_columns(frame)
        encoded = encoder.encode(frame)
        design, offset = model.design_of(encoded, places)
        if places is not None:
            encoded.invalid_values += unknown
            encoded.imputed += averaged
        if (faults := encoded.invalid_values or weight_faults) and options.on_invalid == "error":
            way_out = "Mend it, or send on_invalid=null to get null for such rows."
            raise build_invalid_value_error(faults, rows, way_out)
        # One dot product a row, so that a row's answer does not depend on its batch.
        shifted = np.subtract(design.T, self._shift, order="C")
        fitted = np.vecdot(shifted, self._slopes) + self._level
        if model.limits:
            fitted = model.held(design, fitted)
        values = fitted[None] if offset is None else (fitted + offset)[None]
        if options.interval:
            reach, blind = reaches(model, options, design, fitted, weights, places)
            if encoded.imputed:
                reach = widen_for_unknown_inputs(
                    model, options, reach, design, encoded.imputed, levels
                )
            if model.is_automatic:
                reach = widen_to_trend(model, reach, frame, design, fitted)
            if model.rounding == "applied":
                withheld = find_withheld_intervals(model, options, design, places, encoded.imputed)
                if encoded.invalid_values:
                    withheld &= ~find_invalid_rows(encoded.invalid_values)
                reach[1:, withheld] = np.nan
                blind = None if blind is None else blind & ~withheld
                flag(flags, "withheld_interval", model.target, withheld, rows)
            values = values + reach
            if blind is not None:
                flag(flags, "no_interval", model.target, blind, rows)
        parts = contributions_of(model, encoded, fitted, places) if options.explain else None
        flagged = self._cautions.find(frame.numbers, design, fitted, places) if cautions else []
        if encoded.invalid_values:
            invalid = find_invalid_rows(encoded.invalid_values)
            flagged = [(code, column, mask & ~invalid) for code, column, mask in flagged]
            for fault in encoded.invalid_values:
                wanted = str(fault.subject) if fault.code == "unreadable_value" else ""
                flag(flags, fault.code, fault.column, fault.rows, rows, wanted)
            values[:, invalid] = np.nan
            if parts is not None:
                parts[:, invalid] = np.nan
        for fault in encoded.imputed:
            flagged.append((_MENDED[fault.code], fault.column, fault.rows))
        if encoder.inverse and options.scale == "target":
            centre_of = model.mean_of if self.estimate_for(options) == "mean" else None
            values, lost = _undone(values, encoder.inverse, centre_of)
            flagged += [("overflow", encoder.formula.target, lost)] * bool(lost.any())
        for code, column, mask in flagged:
            flag(flags, code, column, mask, rows)
        return Answer(values, parts, flags)

    def _levels(self, frame: Frame) -> tuple[Ints, list[InvalidValue], list[InvalidValue]]:
        """Return the codes of the fixed effects, then the faults and the stand-ins among them."""
        recipe, values = self.model.recipe, self.layout.get_values_by_name(frame)
        levels = np.array([keys.encode(values) for keys in self.model.effects])
        found: tuple[list[InvalidValue], list[InvalidValue]] = [], []
        for keys, codes in zip(self.model.effects, levels, strict=True):
            if codes.min(initial=0) < 0:
                unseen = InvalidValue(
                    keys.name, "unseen_level", codes == UNSEEN_CODE, keys.compute_labels(values)
                )
                absent = InvalidValue(keys.name, "missing_value", codes == MISSING_CODE)
                found[bool(recipe.min_level_count)].extend([unseen] * bool(unseen.rows.any()))
                found[recipe.missing == "impute"].extend([absent] * bool(absent.rows.any()))
        absorbed = self.model.absorbed
        if absorbed and absorbed.has_redundant_levels:
            is_disconnected = absorbed.find_disconnected_rows(levels)
            if is_disconnected.any():
                names = " and ".join(keys.name for keys in self.model.effects)
                found[0].append(InvalidValue(names, "unconnected_levels", is_disconnected))
        return levels, *found


def _undone(
    values: Floats, inverse: InverseTransform, mean_of: Callable[[Floats], Floats] | None
) -> tuple[Floats, Mask]:
    """Return the values in the target's units, and the rows that lose one on the way."""
    found = inverse(values)
    if len(found) > 1:
        # A falling function swaps the bounds, and one with a pole between them leaves no bound.
        rises = inverse(values[0] + 1e-6 * (values[2] - values[0])) >= found[0]
        found[1:] = np.where(rises, found[1:], found[:0:-1])
        found[1:][np.array([found[1] > found[0], found[2] < found[0]])] = np.inf
    if mean_of:
        found[0] = mean_of(values[0])
    lost = ~np.isfinite(found) & ~np.isnan(values)
    found[lost] = np.nan
    return found, np.asarray(lost.any(axis=0))
