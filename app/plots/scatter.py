"""Scatter plots."""

from collections.abc import Sequence

from app.arrays import Floats, Ints
from app.plots.distributions import Distribution, histogram_panel
from app.plots.sample import Sample
from app.plots.smoothing import smooth
from app.plots.vega import Axis, Spec, chart, dots, layer, line, panel, short

PAIR_PIXELS = 130


def points(sample: Sample, x: Floats, y: Floats, shown: Ints) -> Spec:
    return layer("points", dots(len(shown)), x=x[shown], y=y[shown], row=sample.rows[shown])


def trend(sample: Sample, x: Floats, y: Floats) -> Spec:
    return line("smoother", *smooth(x, y, sample.counts))


def cloud(sample: Sample, x: Floats, y: Floats, panels: int = 1) -> tuple[list[Spec], str]:
    """Return points with their smoother, and a note on any that were left out."""
    shown = sample.choose(x, y, panels=panels)
    return [points(sample, x, y, shown), trend(sample, x, y)], sample.note(shown, x, y)


def scatter(sample: Sample, values: Floats, x: Axis, y: Axis) -> Spec:
    layers, note = cloud(sample, values[0], values[1])
    return chart(f"{short(y.title)} against {short(x.title)}", panel(layers, x, y), note)


def pairs(sample: Sample, values: Floats, axes: Sequence[Axis], note: str) -> Spec:
    """Each pair of columns once, with the columns' histograms on the diagonal."""
    size, n_clouds = (PAIR_PIXELS, PAIR_PIXELS), max(len(axes) * (len(axes) - 1) // 2, 1)
    rows, sampled = [], ""
    for i, (y, y_axis) in enumerate(zip(values, axes, strict=True)):
        row = []
        for x, x_axis in zip(values[:i], axes, strict=False):
            layers, left_out = cloud(sample, x, y, panels=(2 * n_clouds + 2) // 3)
            sampled = sampled or left_out
            row.append(panel(layers, x_axis, y_axis, *size))
        row.append(histogram_panel(Distribution.of(y, sample.counts), y_axis, *size))
        rows.append(row)
    # Empty cells fill out each row, so that one grid lines the columns up.
    gap = {"data": {"values": []}, "mark": "point", "width": 1, "height": 1}
    cells = [cell for row in rows for cell in [*row, *[gap] * (len(axes) - len(row))]]
    body = {"concat": cells, "columns": len(axes), "spacing": 12}
    return chart("Pairs of columns", body, note, sampled)
