"""The correlation matrix."""

from collections.abc import Sequence

import numpy as np

from app.arrays import Floats
from app.plots import vega
from app.plots.vega import Spec, layer


def heatmap(names: Sequence[str], matrix: Floats, method: str, *notes: str) -> Spec:
    """Draw the lower triangle. The diagonal says nothing, so it is left out."""
    names, title = vega.labels(names, 24), f"{method.title()} correlations"
    if len(names) < 2:
        return vega.chart(title, vega.message("Correlations need two numeric columns."), *notes)
    below, beside = np.tril_indices(len(names), -1)
    r = matrix[below, beside]
    text = np.array(["n/a" if np.isnan(value) else f"{value:z.2f}" for value in r])
    x, y, strong = np.array(names)[beside], np.array(names)[below], np.abs(r) > 0.6
    cell = int(np.clip(560 // len(names), 28, 80))
    scale = {"domain": [-1, 0, 1], "range": ["#b2350b", "#f7f7f7", "#1c5596"], "interpolate": "rgb"}
    legend = {"title": "Correlation", "orient": "right", "gradientLength": 140}
    fill = {"color": {"field": "r", "type": "quantitative", "scale": scale, "legend": legend}}
    font = {"type": "text", "fontSize": min(cell // 3 + 1, 13)}
    layers = [layer("cells", {"type": "rect", "stroke": "white"}, fill, x=x, y=y, r=r)]
    for colour, cells in (("white", strong), (vega.INK, ~strong)):
        mark = font | {"color": colour}
        layers.append(layer("values", mark, x=x[cells], y=y[cells], text=text[cells]))
    bare, side = {"domain": False, "ticks": False, "labelPadding": 6}, cell * (len(names) - 1)
    across = vega.named_channel("x", None, names[:-1], labelAngle=-45, **bare)
    down = vega.named_channel("y", None, names[1:], **bare)
    return vega.chart(title, vega.panel(layers, across, down, side, side), *notes)
