"""How far new rows' inputs have moved from the training rows'."""

from collections import Counter
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from scipy import special

from app.arrays import Floats, Ints
from app.data.frame import Labels
from app.data.scanning.frame_scan import Chunk, FrameScan
from app.formula.invalid_values import MAX_MAGNITUDE, find_invalid_rows
from app.formula.levels import MISSING_CODE, UNSEEN_CODE, Levels, convert_to_labels
from app.formula.terms import list_term_variables
from app.formula.usage import Feature, IndirectUse, find_indirect_uses
from app.modelling.fitted_model import FittedModel
from app.modelling.prediction.inputs import input_frames
from app.modelling.prediction.predictor import Predictor
from app.modelling.training import Training
from app.regression.scan import Sums, Totals
from app.sampling import sample_rows
from app.schemas.analysis import Drift, DriftMeasure, DriftReason
from app.schemas.predict_options import PredictOptions

MEAN_SHIFT_THRESHOLD = 0.25
DISTRIBUTION_THRESHOLD = 0.1
SHARE_THRESHOLD = 0.05
SIGNIFICANT = 0.001
MAX_BINS, ROWS_PER_BIN = 10, 20
_Key = str | tuple[str, int]
SAMPLE_CELLS, SAMPLE_ROWS = 2_000_000, (2_000, 20_000)


@dataclass(frozen=True)
class _Numbers(Sums):
    """A column's values that are present, about its training mean."""

    n: int
    total: float
    squares: float
    outside: int
    sample: list[Floats]


@dataclass(frozen=True)
class _Described(Sums):
    """`design` has the sums of the design's columns, and then of any offsets.

    `numbers` and `levels` are keyed by input, or by an input and the index of one of its features.
    """

    numbers: Totals[_Key, _Numbers]
    levels: Totals[_Key, Counter[int]]
    design: Floats


@dataclass(frozen=True, slots=True)
class _Shift:
    """One input's move: `n` values were present, and `outside` of them were new to the model."""

    measure: DriftMeasure
    size: float
    n: int
    n_before: int
    outside: int
    reasons: list[DriftReason]


def drift(predictor: Predictor, training: Training | None, new: FrameScan) -> list[Drift]:
    """A move must be large, and no chance."""
    model, found = predictor.model, list[Drift]()
    after, n_rows, n_trained = _describe(model, new), len(new.rows), model.ols.n_rows
    if training:
        source, rows = training.plan.dataset, training.selection.train
        before = _describe(model, input_frames(predictor, source, PredictOptions(), rows=rows))
    else:
        before = _remembered(model)
    uses = find_indirect_uses(model.encoder, model.ranges)
    for name in model.encoder.layout.names:
        shift = _compute_shift(before, after, name)
        if name in uses:
            shift = _compute_feature_shift(before, after, uses[name], shift)
        n, outside, reasons = shift.n, shift.outside, shift.reasons
        expected = 2 / (shift.n_before + 2)
        if outside > SHARE_THRESHOLD * n and special.bdtrc(outside - 1, n, expected) < SIGNIFICANT:
            reasons.append("range")
        gaps_before = [n_trained - shift.n_before, shift.n_before]
        if model.encoder.state.medians is None:  # Rows with gaps were there, but were dropped.
            n_missing = model.encoder.columns[name].n_missing
            gaps_before = [n_missing, source.file.n_rows - n_missing if training else n_trained]
        gaps = np.array([gaps_before, [n_rows - n, n]], dtype=float)
        if np.diff(gaps[:, 0] / gaps.sum(axis=1))[0] > SHARE_THRESHOLD and _differ(gaps):
            reasons.append("missing")
        found.append(
            {
                "column": name,
                "measure": shift.measure,
                "shift": shift.size,
                "outside_share": outside / n if n else 0.0,
                "missing_share": 1 - n / n_rows,
                "effect": np.nan,
                "drifted": bool(reasons),
                "reasons": reasons,
            }
        )
    sizes = {each["column"]: abs(each["shift"]) for each in found}
    effects = _effects(model, before.design, after.design, sizes)
    for each in found:
        each["effect"] = effects[each["column"]]
    return sorted(found, key=lambda d: (not d["drifted"], -np.nan_to_num(abs(d["effect"]))))


def _compute_shift(before: _Described, after: _Described, key: _Key) -> _Shift:
    if key in after.levels:
        return _of_levels(before.levels[key], after.levels[key])
    return _of_numbers(before.numbers[key], after.numbers[key])


def _compute_feature_shift(
    before: _Described, after: _Described, use: IndirectUse, input_shift: _Shift
) -> _Shift:
    """Return the largest shift among an input's features, with the input's own row counts."""
    keys = [(use.name, index) for index in range(len(use.features))]
    shifts = [_compute_shift(before, after, key) for key in keys]
    largest = max(shifts, key=lambda shift: (bool(shift.reasons), abs(shift.size)))
    return replace(
        largest,
        n=input_shift.n,
        n_before=input_shift.n_before,
        outside=max(shift.outside for shift in [input_shift, *shifts]),
        reasons=list(dict.fromkeys(reason for shift in shifts for reason in shift.reasons)),
    )


def _effects(
    model: FittedModel, before: Floats, after: Floats, sizes: dict[str, float]
) -> dict[str, float]:
    """An interaction's part goes to its inputs by how far each has moved."""
    formula, effects = model.encoder.formula, dict.fromkeys(sizes, 0.0)
    estimates = np.append(model.line.estimates, np.ones(len(formula.offsets)))
    with np.errstate(all="ignore"):
        moves = (after / after[0] - before / before[0]) * estimates
    parts = [(t.inputs, moves[t.columns].sum()) for t in model.encoder.terms]
    parts += [
        (list_term_variables([f]), move)
        for f, move in zip(formula.offsets, moves[len(model.encoder.names) :], strict=True)
    ]
    for names, move in parts:
        shares = np.array([sizes[name] for name in names]) + 1e-9
        for name, share in zip(names, shares / shares.sum(), strict=True):
            effects[name] += float(move * share)
    return effects


def _remembered(model: FittedModel) -> _Described:
    """Describe the training rows from what the model keeps, which has no sample of them."""
    encoder, ols = model.encoder, model.ols
    design = np.hstack([1.0, ols.mean[1:-1], [np.nan] * len(encoder.formula.offsets)])
    found = _Described(Totals(), Totals(), design)
    for name in encoder.layout.names:
        if levels := encoder.state.levels.get(name):
            found.levels[name] = _count_training_levels(levels)
        else:
            marks = [ols.mean[t.start] for t in encoder.terms if t.indicates == name]
            n = round(ols.n_rows * (1 - sum(marks)))
            found.numbers[name] = _Numbers(n, 0.0, n * model.ranges[name][3] ** 2, 0, [np.empty(0)])
    for name, use in find_indirect_uses(encoder, model.ranges).items():
        for index, feature in enumerate(use.features):
            if feature.category:
                levels = encoder.state.levels[feature.category.key]
                found.levels[name, index] = _count_training_levels(levels)
            else:
                found.numbers[name, index] = _Numbers(0, 0.0, 0.0, 0, [np.empty(0)])
    return found


def _count_training_levels(levels: Levels) -> Counter[int]:
    counts = Counter[int]()
    for label, count in levels.counts.items():
        counts[levels.find_code(label)] += count
    return counts


def _count_levels(levels: Levels, labels: Labels) -> Counter[int]:
    codes, counts = np.unique(levels.encode(labels), return_counts=True)
    return Counter(dict(zip(codes.tolist(), counts.tolist(), strict=True)))


def _describe(model: FittedModel, frames: FrameScan) -> _Described:
    size = np.clip(SAMPLE_CELLS / frames.width, *SAMPLE_ROWS)
    uses = find_indirect_uses(model.encoder, model.ranges)
    return frames.scan(partial(_sums, model, uses, size / len(frames.rows)))


def _sums(
    model: FittedModel, uses: dict[str, IndirectUse], share: float, piece: Chunk
) -> _Described:
    encoder, chosen = model.encoder, sample_rows(piece.rows, share)
    frame = encoder.layout.select_columns(piece.frame)
    numbers = Totals[_Key, _Numbers]()
    counts = Totals[_Key, Counter[int]]()
    values = encoder.layout.get_values_by_name(frame)
    for name in encoder.layout.names:
        cells = values[name]
        if levels := encoder.state.levels.get(name):
            labels = (
                cells
                if isinstance(cells, Labels)
                else convert_to_labels(cells, encoder.columns[name])
            )
            counts[name] = _count_levels(levels, labels)
        else:
            numbers[name] = _numbers(cells, chosen, *model.ranges[name][:3])
    for name, use in uses.items():
        outside = int(np.count_nonzero(use.find_extrapolated_rows(values[name])))
        numbers[name] = replace(numbers[name], outside=outside)
        for index, feature in enumerate(use.features):
            cells = feature.compute_values(values)
            if factor := feature.category:
                labels = convert_to_labels(cells, encoder.computed[factor].as_column)
                counts[name, index] = _count_levels(encoder.state.levels[factor.key], labels)
            else:
                center = _compute_center(feature, name, model.ranges[name][2])
                numbers[name, index] = _numbers(cells, chosen, -np.inf, np.inf, center)
    encoded = encoder.encode(frame)  # Last, as it imputes in place.
    usable = (
        1.0 - find_invalid_rows(encoded.invalid_values)
        if encoded.invalid_values
        else np.ones(frame.n_rows)
    )
    offsets = np.empty(0) if encoded.offsets is None else encoded.offsets @ usable
    return _Described(numbers, counts, np.hstack([usable.sum(), encoded.data @ usable, offsets]))


def _compute_center(feature: Feature, name: str, mean: float) -> float:
    """Return a typical value of a feature, about which its sums lose no digits."""
    if feature.is_bounded:
        return 0.0
    return float(np.nan_to_num(feature.compute_values({name: np.array([mean])})[0]))


def _numbers(values: Floats, chosen: Ints, low: float, high: float, mean: float) -> _Numbers:
    sample, outside = values[chosen], 0
    if not low <= values.min() <= values.max() <= high:  # NaN fails this too.
        values = values[np.abs(values) <= MAX_MAGNITUDE]
        outside = int(np.count_nonzero((values < low) | (values > high)))
    moved, sample = values - mean, sample[np.abs(sample) <= MAX_MAGNITUDE]
    return _Numbers(len(values), moved.sum(), np.dot(moved, moved), outside, [sample])


def _of_numbers(before: _Numbers, after: _Numbers) -> _Shift:
    m, n = before.n, after.n
    size, reasons = 0.0, list[DriftReason]()
    if m and n and (variance := before.squares / m - (before.total / m) ** 2) > 0:
        size = float((after.total / n - before.total / m) / np.sqrt(variance))
        # One far value in a long tail widens the new rows' spread as much as it moves their mean.
        spread = max((after.squares - after.total**2 / n) / max(n - 1, 1) / variance, 1)
        p_value = 2 * special.ndtr(-abs(size) / np.sqrt(spread / n + 1 / m))
        reasons += ["mean"] * bool(abs(size) > MEAN_SHIFT_THRESHOLD and p_value < SIGNIFICANT)
    old, new = (np.sort(np.concatenate(side.sample)) for side in (before, after))
    if old.size and new.size:
        n_bins = np.clip(len(old) // ROWS_PER_BIN, 2, MAX_BINS)
        edges = np.unique(np.quantile(old, np.arange(1, n_bins) / n_bins, method="lower"))

        def counts(values: Floats) -> Floats:
            """An edge is a bin of its own where many rows share it, as with a count or a zero."""
            ends = [np.searchsorted(values, edges, side) for side in ("left", "right")]
            return np.diff(np.ravel(ends, "F"), prepend=0, append=len(values)).astype(float)

        table = np.array([counts(old), counts(new)])
        thin = 2 * np.flatnonzero(table[0, 1::2] < len(old) / n_bins / 4) + 1
        table[:, thin - 1] += table[:, thin]
        table[:, thin] = 0
        reasons += ["distribution"] * _is_reshaped(table)
    return _Shift("standardized_mean_shift", size, n, m, after.outside, reasons)


def _of_levels(before: Counter[int], after: Counter[int]) -> _Shift:
    codes = (before.keys() | after.keys()) - {MISSING_CODE}
    table = np.array([[side[code] for code in codes] for side in (before, after)], dtype=float)
    m, n = map(int, table.sum(axis=1))
    size, is_reshaped = (_total_variation(table), _is_reshaped(table)) if m and n else (0.0, False)
    return _Shift("total_variation", size, n, m, after[UNSEEN_CODE], ["distribution"] * is_reshaped)


def _is_reshaped(table: Floats) -> bool:
    """`table` has a row of counts before, and one after. Being stuck in one bin is always large."""
    is_large = _total_variation(table) > DISTRIBUTION_THRESHOLD or np.count_nonzero(table[1]) == 1
    return bool(is_large and _differ(table))


def _total_variation(table: Floats) -> float:
    return float(np.abs(np.diff(table / table.sum(axis=1, keepdims=True), axis=0)).sum() / 2)


def _differ(table: Floats) -> bool:
    """The G test, which unlike Pearson's is not alarmed by a row or two in a rare bin."""
    table = table[:, table.any(axis=0)]
    expected = np.outer(table.sum(axis=1), table.sum(axis=0)) / table.sum()
    statistic = 2 * special.xlogy(table, table / expected).sum()
    return bool(special.chdtrc(max(table.shape[1] - 1, 1), statistic) < SIGNIFICANT)
