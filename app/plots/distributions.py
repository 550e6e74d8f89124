"""Plots of how values are spread: histograms, densities and normal quantiles."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from scipy import special

from app.arrays import Floats, Ints, quantiles
from app.plots import vega
from app.plots.sample import LARGEST, Sample, drawable
from app.plots.vega import Axis, Spec, chart, layer, line, panel, short

MAX_QUANTILES = 500
N_TAIL = 50
ROWS = Axis("Rows", zero=True)


@dataclass(frozen=True, slots=True)
class Distribution:
    """Ascending values. Each stands for `counts` rows, or without them for one."""

    values: Floats
    counts: Floats | None = None

    @classmethod
    def of(cls, values: Floats, counts: Floats) -> Distribution:
        usable = np.flatnonzero(drawable(values))
        order = usable[np.argsort(values[usable])]
        return cls(values[order], counts[order])

    @classmethod
    def sorting(cls, values: Floats) -> Distribution:
        """Sort `values` in place, as they may be too many to copy."""
        values.sort()
        first, last = np.searchsorted(values, [-LARGEST, LARGEST])
        return cls(values[first:last])

    def rows_before(self, index: Ints) -> Floats:
        if self.counts is None:
            return index.astype(float)
        return np.asarray(np.append(0, self.counts.cumsum())[index])

    @property
    def total(self) -> float:
        return float(len(self.values) if self.counts is None else self.counts.sum())

    @property
    def quartiles(self) -> Floats:
        return quantiles(self.values, 0.25, 0.75)

    def edges(self, most: int) -> Floats:
        """Return round bin edges, near Freedman and Diaconis's width."""
        low, high = self.values[[0, -1]]
        if high - low <= 1e-12 * abs(low) + 1e-290:
            return np.asarray(low + np.array([-0.5, 0.5]) * max(abs(low) * 1e-3, 1))
        width = 2 * np.ptp(self.quartiles) / self.total ** (1 / 3)
        width = np.clip(width, (high - low) / most, (high - low) / (np.log2(self.total) + 1))
        steps = 10 ** np.floor(np.log10(width)) * np.array([1, 2, 5, 10])
        step = steps[np.abs(np.log(steps / width)).argmin()]
        if step <= 1 and not (self.values[:: len(self.values) // 1000 + 1] % 1).any():
            return np.arange(np.floor(low) - 0.5, np.ceil(high) + 1)  # A bar for each whole number
        return np.asarray(np.arange(np.floor(low / step), np.floor(high / step) + 2) * step)

    def density(self, at: Floats) -> Floats:
        """Return a Gaussian kernel estimate with Scott's bandwidth, at evenly spaced points."""
        step, mean = at[1] - at[0], np.average(self.values, weights=self.counts)
        deviation = np.sqrt(np.average((self.values - mean) ** 2, weights=self.counts))
        bandwidth = max(deviation * len(self.values) ** -0.2, step)
        nearest = np.rint((self.values - at[0]) / step).astype(int)
        shares = np.bincount(nearest, self.counts, len(at)) / self.total
        return np.asarray(_bell(at[:, None], at, bandwidth) @ shares)


def _bell(x: Floats, mean: Floats | float, deviation: float) -> Floats:
    return np.asarray(np.exp(-(((x - mean) / deviation) ** 2) / 2) / deviation / np.sqrt(2 * np.pi))


def _bars(found: Distribution, edges: Floats) -> Spec:
    cuts = np.array([0, *np.searchsorted(found.values, edges[1:-1]), len(found.values)])
    heights = np.diff(found.rows_before(cuts)).round()
    # The outline keeps a bar of one row visible beside a bar of a million.
    mark = {"type": "rect", "color": "#8fb3dc", "stroke": vega.BLUE, "strokeWidth": 0.6}
    x, x2, y = (values[heights > 0] for values in (edges[:-1], edges[1:], heights))
    return layer("bars", mark, x=x, x2=x2, y=y, y2=0 * y)


def histogram_panel(
    found: Distribution, axis: Axis, width: int = vega.WIDTH, height: int = vega.HEIGHT
) -> Spec:
    layers = [_bars(found, found.edges(width // 7))] if found.total else []
    return panel(layers, axis, ROWS, width, height)


def histogram(found: Distribution, axis: Axis) -> Spec:
    note = f"All {found.total:,.0f} rows that have a value."
    return chart(f"Distribution of {short(axis.title)}", histogram_panel(found, axis), note)


def residual_histogram(sample: Sample, residuals: Floats, axis: Axis, note: str) -> Spec:
    found, layers = Distribution.of(residuals, sample.counts), []
    if found.total:
        edges = found.edges(60)
        layers = [_bars(found, edges), vega.rule("zero", x=[0])]
        if deviation := np.sqrt(np.average(found.values**2, weights=found.counts)):
            x = np.linspace(edges[0], edges[-1], 150)
            expected = _bell(x, 0, deviation) * found.total * (edges[1] - edges[0])
            layers.append(line("normal", x, expected))
    guide = "They should centre on zero, and follow the normal curve."
    body = panel(layers, axis, ROWS)
    return chart("Distribution of residuals", body, guide, note, sample.estimate_note)


def level_counts(name: str, counts: Mapping[str, int], n_levels: int) -> Spec:
    names = vega.labels(counts)
    bars = layer("bars", {"type": "bar", "color": vega.BLUE}, x=list(counts.values()), y=names)
    levels = vega.named_channel("y", short(name), names)
    note = f"The {len(counts)} commonest of {n_levels:,} levels." if len(counts) < n_levels else ""
    body = panel([bars], ROWS, levels, height=max(20 * len(names), 80))
    return chart(f"Distribution of {short(name)}", body, note)


def histograms(sample: Sample, columns: Sequence[tuple[Floats, Axis]], note: str) -> Spec:
    size = vega.grid_size(len(columns))
    panels = [
        histogram_panel(Distribution.of(values, sample.counts), axis, *size)
        for values, axis in columns
    ]
    body = vega.grid(panels) if panels else vega.message("The model has no numeric feature.")
    return chart("Distributions of the features", body, note, sample.estimate_note)


def densities(sample: Sample, actual: Floats, predicted: Floats, axis: Axis, note: str) -> Spec:
    usable, layers = drawable(actual, predicted), []
    if usable.any():
        both = np.append(actual[usable], predicted[usable])
        margin = max(both.std() * usable.sum() ** -0.2 * 3, np.abs(both).max() * 1e-9) or 1
        at = np.linspace(both.min() - margin, both.max() + margin, 300)
        curves = {"Actual": actual[usable], "Predicted": predicted[usable]}
        mark, colour = {"type": "line"}, {"color": vega.colours(None, list(curves))}
        for name, values in curves.items():
            y = Distribution.of(values, sample.counts[usable]).density(at)
            layers.append(layer(name.lower(), mark, colour, x=at, y=y, group=[name] * len(at)))
    body = panel(layers, axis, Axis("Density", zero=True))
    return chart("Density of actual and predicted values", body, note, sample.estimate_note)


def normal_quantiles(found: Distribution, axis: Axis, subject: str, *notes: str) -> Spec:
    """The line joins the quartiles, as R's does. The band is pointwise, at 95%."""
    title, size, n = f"Normal Q-Q plot of {subject}", len(found.values), found.total
    if not size:
        return chart(title, vega.message("There are no values to draw."), *notes)
    index, thinned = np.arange(min(size, MAX_QUANTILES)), ""
    if size > MAX_QUANTILES:
        # Evenly spaced along the axis, which leaves the tails no gaps.
        reach = special.ndtri(N_TAIL / size)
        middle = special.ndtr(np.linspace(reach, -reach, MAX_QUANTILES - 2 * N_TAIL)) * size
        index = np.unique([*range(N_TAIL), *middle.astype(int), *range(size - N_TAIL, size)])
        thinned = f"A sample of {len(index)} quantiles of {n:,.0f} rows, with the extremes kept."
    ranks = (found.rows_before(index) + found.rows_before(index + 1) + 1) / 2
    offset = 3 / 8 if n <= 10 else 1 / 2  # As R's ppoints
    x = special.ndtri((ranks - offset) / (n + 1 - 2 * offset))
    slope = np.ptp(found.quartiles) / (2 * special.ndtri(0.75))
    at = np.linspace(x[0], x[-1], 60)
    expected, share = found.quartiles.mean() + slope * at, special.ndtr(at)
    margin = special.ndtri(0.975) * slope * np.sqrt(share * (1 - share) / n) / _bell(at, 0, 1)
    band = {"type": "area", "color": vega.GREY, "opacity": 0.18}
    layers = [
        layer("band", band, x=at, y=expected - margin, y2=expected + margin),
        line("normal", at[[0, -1]], expected[[0, -1]], strokeWidth=1.5),
        layer("points", vega.dots(len(x)), x=x, y=found.values[index]),
    ]
    guide = "Normal values follow the line, and most stay in its 95% band."
    return chart(title, panel(layers, Axis("Normal quantile"), axis), guide, *notes, thinned)
