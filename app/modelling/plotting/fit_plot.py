"""The fit along one input: the one that matters most, with the others held at typical values."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Literal

import numpy as np

from app.arrays import Floats, Ints
from app.data.frame import Frame, Labels, Layout
from app.data.scanning.table_file import Rows
from app.data.schema import Column
from app.formula.binding import ComputedColumn
from app.formula.levels import MISSING_LABEL, get_label_formatter
from app.formula.nodes import (
    Variable,
)
from app.modelling.plotting.of_columns import MAX_BARS, axis_of
from app.modelling.plotting.view import ModelView
from app.modelling.prediction.predictor import Predictor
from app.plots import curves as plots
from app.plots.curves import Curve, Series
from app.plots.smoothing import smooth
from app.plots.vega import PALETTE, Axis, Spec, chart, short
from app.schemas.predict_options import PredictOptions

CURVE_POINTS = 100
WEIGHT_SPAN = 0.1


class _Inputs:
    """The sampled rows' cells in a few columns, and predictions as those vary.

    A category's cells are its codes.
    """

    def __init__(self, view: ModelView, names: list[str]) -> None:
        self.view, self.encoder = view, view.model.encoder
        # The pooled line at the average of any fixed effects, with each row's weight as it is given
        weights = view.model.weights and ComputedColumn("", Variable(""), (Column("", "number"),))
        line = replace(view.model, weights=weights, effects=(), absorbed=None, groups=None)
        self.predictor = Predictor(line)
        layout = Layout([self.encoder.columns[name] for name in names])
        frame = view.training.plan.dataset.file.read_frame(layout, Rows(view.sample.rows))
        self.cells = {c.name: v for c, v in zip(layout.numbers, frame.numbers, strict=True)}
        self.texts = {}
        for column, labels in zip(layout.labels, frame.labels, strict=True):
            self.cells[column.name] = labels.codes.astype(float)
            self.texts[column.name] = labels.values
        self.typical = {
            name: self.commonest(name)[0]
            if name in self.encoder.state.levels
            else view.model.ranges[name][2]
            for name in view.formula.inputs
        }

    def commonest(self, name: str) -> Floats:
        values, counts = np.unique(self.cells[name], return_counts=True)
        return np.asarray(values[np.argsort(-counts, kind="stable")])

    def levels(self, name: str) -> list[tuple[str, float, Ints]]:
        """Return the label, value and rows of each of the commonest levels."""
        found: list[tuple[str, float, Ints]] = []
        cells = self.cells[name]
        for value in np.sort(self.commonest(name)[:MAX_BARS]).tolist():
            if name in self.texts:
                label = self.texts[name][int(value)] if value >= 0 else MISSING_LABEL
            else:
                label = (
                    MISSING_LABEL
                    if np.isnan(value)
                    else get_label_formatter(self.encoder.columns[name])(value)
                )
            rows = np.flatnonzero(np.isnan(cells) if np.isnan(value) else cells == value)
            found.append((label, value, rows))
        return sorted(found, key=lambda level: level[0]) if name in self.texts else found

    def predict(
        self,
        varied: Mapping[str, Floats | float],
        n_rows: int,
        interval: Literal["confidence", "prediction"] | None = None,
        weights: Floats | None = None,
    ) -> Floats:
        """Return predictions and any bounds, on the scale of the formula's left side."""
        values, layout = {**self.typical, **varied}, self.encoder.layout
        numbers = np.empty((len(layout.numbers), n_rows))
        for row, column in zip(numbers, layout.numbers, strict=True):
            row[:] = values[column.name]
        numbers = numbers if weights is None else np.vstack([numbers, weights])
        labels = [
            Labels(np.full(n_rows, values[name]).astype(np.intp), texts)
            for name, texts in ((c.name, self.texts[c.name]) for c in layout.labels)
        ]
        level = self.view.model.recipe.confidence
        options = PredictOptions(interval=interval, level=level, scale="model", on_invalid="null")
        return self.predictor.predict(Frame(numbers, labels, {}), options).values

    def weights(self, at: Floats, x: Floats, members: Ints) -> Floats | None:
        """Return the weight that is typical of these rows along the plot, if intervals need it."""
        weights = self.view.residuals.block.weights
        if weights is None or self.view.model.weights is None:
            return None
        logs = np.log(weights[members])
        knots, trend = smooth(x[members], logs, self.view.sample.counts[members], WEIGHT_SPAN)
        return np.exp(np.interp(at, knots, trend) if knots.size else np.full(len(at), logs.mean()))

    def curve(
        self, varied: Mapping[str, Floats | float], x: Floats, weights: Floats | None
    ) -> Curve:
        restore = self.encoder.to_target_units
        confidence = restore(self.predict(varied, len(x), "confidence"))
        prediction = restore(self.predict(varied, len(x), "prediction", weights))
        return Curve(x, confidence[0], confidence[1:], prediction[1:])


def fit(view: ModelView) -> Spec:
    model, sample, target = view.model, view.sample, view.formula.target
    ranked = list(view.strengths)
    categories = [name for name in ranked if name in model.encoder.state.levels]
    along = next((name for name in ranked if name not in categories), None)
    inputs = _Inputs(view, [*filter(None, [along]), *categories])
    colourable = (c for c in categories if not along or len(inputs.commonest(c)) <= len(PALETTE))
    by = None if along and len(ranked) > 2 else next(colourable, None)
    varied = {name: inputs.cells[name] for name in (along, by) if name}
    x = varied[along] if along else sample.rows.astype(float)
    y, held = view.observed["actual"], ""
    if len(varied) < len(ranked) or model.effects:
        y = inputs.predict(varied, len(x))[0] + view.observed["residual"]
        held = "Other inputs are held at typical values, and the points adjusted to match."
    y = model.encoder.to_target_units(y)
    shown = sample.choose(x, y)

    series = []
    for label, value, members in inputs.levels(by) if by else [("", 0.0, shown)]:
        members = np.intersect1d(members, shown)
        if members.size:
            count = 1 if by and not along else CURVE_POINTS
            at = np.linspace(x[members].min(), x[members].max(), count)
            settings: dict[str, Floats | float] = {by: value} if by else {}
            settings |= {along: at} if along else {}
            curve = inputs.curve(settings, at, inputs.weights(at, x, members))
            series.append(Series(label, sample.rows[members], x[members], y[members], curve))
    level, y_axis, others = model.recipe.confidence, axis_of(model.encoder.outcome.as_column), ""
    if by and not along and series:
        body, guide = plots.means(series, by, y_axis, level)
        if (n_levels := len(inputs.commonest(by))) > MAX_BARS:
            others = f"The {MAX_BARS} commonest of {n_levels:,} levels."
    else:
        x_axis = axis_of(model.encoder.columns[along]) if along else Axis("Row")
        body, guide = plots.curves(series, x_axis, y_axis, by, level)
        if model.weights and guide and not by:
            guide += " The light one is for rows of the weight typical there."
    title = f"{short(target)} against {short(along or by or 'row number')}, with the fit"
    return chart(title, body, guide, held, others, view.note, sample.note(shown, x, y))
