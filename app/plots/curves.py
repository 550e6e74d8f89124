"""The data, with the model's curve and bands."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from app.arrays import Floats, Ints
from app.plots import vega
from app.plots.sample import drawable
from app.plots.vega import Axis, Spec, layer
from app.sampling import hash_row_indices


@dataclass(frozen=True, slots=True)
class Curve:
    """Predictions at `x`. The intervals have shape (2, len(x)), and are NaN where there is none."""

    x: Floats
    y: Floats
    confidence: Floats
    prediction: Floats


@dataclass(frozen=True, slots=True)
class Series:
    """The rows of one level, or all the rows, with the model's predictions for them."""

    name: str
    rows: Ints
    x: Floats
    y: Floats
    curve: Curve


def curves(
    series: Sequence[Series], x: Axis, y: Axis, legend: str | None, level: float
) -> tuple[Spec, str]:
    """Draw a curve for each series, and say what the bands are. Several get one band each."""
    names, count = vega.labels(each.name for each in series), sum(len(s.rows) for s in series)
    colour = {"color": vega.colours(legend, names)} if legend else None
    bands, marks, lines = [], [], []

    def grouped(kind: str, mark: Spec, name: str, **columns: Floats | Ints) -> Spec:
        usable = drawable(*(values.astype(float) for values in columns.values()))
        kept = {field: values[usable] for field, values in columns.items()}
        return layer(
            kind, mark, colour, **kept, **{"group": [name] * usable.sum()} if legend else {}
        )

    for name, each in zip(names, series, strict=True):
        curve, area = each.curve, {"type": "area", "color": vega.ORANGE}
        intervals = {"confidence": (curve.confidence, 0.22)}
        intervals |= {} if legend else {"prediction": (curve.prediction, 0.09)}
        for kind, ((low, high), opacity) in intervals.items():
            bands.append(
                grouped(kind, area | {"opacity": opacity}, name, x=curve.x, y=low, y2=high)
            )
        marks.append(grouped("points", vega.dots(count), name, x=each.x, y=each.y, row=each.rows))
        stroke = {"type": "line", "color": vega.ORANGE, "strokeWidth": 2}
        lines.append(grouped("curve", stroke, name, x=curve.x, y=curve.y))
    kinds = "confidence" if legend else "confidence (dark) and prediction (light)"
    has_bands = any(band["data"]["values"] for band in bands)
    note = f"Bands are {100 * level:g}% {kinds} intervals." if has_bands else ""
    return vega.panel([*bands, *marks, *lines], x, y), note


def means(series: Sequence[Series], category: str, y: Axis, level: float) -> tuple[Spec, str]:
    """Draw each level's rows in a strip, with its prediction. Values run across the page."""
    names, step = vega.labels(each.name for each in series), 36 if len(series) < 12 else 20
    rows = np.concatenate([each.rows for each in series])
    values = np.concatenate([each.y for each in series])
    strips = np.repeat(names, [len(each.rows) for each in series])
    jitter = hash_row_indices(rows, seed=2) / 2**32
    spread = {"field": "jitter", "type": "quantitative", "scale": {"domain": [-0.4, 1.4]}}
    mark, offset = vega.dots(len(rows)), {"yOffset": spread}
    found = np.array([[*each.curve.y, *each.curve.confidence[:, 0]] for each in series]).T
    middle, stroke = np.full(len(names), 0.5), {"type": "rule", "color": vega.ORANGE, "size": 3}
    large = vega.dots(1, color=vega.ORANGE, size=90, opacity=1)
    layers = [
        layer("points", mark, offset, x=values, y=strips, jitter=jitter.round(2), row=rows),
        layer("confidence", stroke, offset, x=found[1], x2=found[2], y=names, jitter=middle),
        layer("curve", large, offset, x=found[0], y=names, jitter=middle),
    ]
    levels = vega.named_channel("y", vega.short(category), names)
    note = "Large dots are predictions"
    note += f", with {100 * level:g}% confidence intervals." if drawable(found[1]).any() else "."
    return vega.panel(layers, y, levels, height=max(step * len(names), 120)), note
