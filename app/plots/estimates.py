"""Plots of the estimates, and of how they were reached."""

from collections.abc import Mapping, Sequence

import numpy as np

from app.arrays import Floats
from app.diagnostics.multicollinearity import THRESHOLD
from app.plots import vega
from app.plots.vega import Axis, Spec, chart, layer, panel, rule

MAX_TERMS = 25


def _largest(names: Sequence[str], sizes: Floats) -> tuple[list[int], list[str], str]:
    """Return the positions and labels of the terms to draw, and a note about any others."""
    order = [int(i) for i in np.argsort(-sizes, kind="stable") if not np.isnan(sizes[i])]
    note = f"The top {MAX_TERMS} of {len(order):,} terms." if order[MAX_TERMS:] else ""
    return order[:MAX_TERMS], vega.labels(names[i] for i in order[:MAX_TERMS]), note


def _by_term(layers: Sequence[Spec], x: Axis | Spec, names: Sequence[str]) -> Spec:
    terms = vega.named_channel("y", None, names, grid=True)
    return panel(layers, x, terms, vega.WIDTH - 70, max(19 * len(names), 110))


def coefficients(
    names: Sequence[str], table: Floats, units: Floats, sizes: Floats, response: str, level: float
) -> Spec:
    """`table` has rows of estimates, lower and upper bounds. `units` make terms comparable.

    They are ranked by `sizes`, so that a rare level does not lead just for being far off.
    """
    order, labels, note = _largest(names, sizes)
    effect, low, high = (table * units)[:, order]
    stroke = {"type": "rule", "color": vega.BLUE, "size": 2}
    layers = [
        rule("zero", x=[0]),
        layer("intervals", stroke, x=low, x2=high, y=labels),
        layer("points", vega.dots(1, opacity=1), x=effect, y=labels, estimate=table[0, order]),
    ]
    body = _by_term(layers, Axis(f"Change in {response}"), labels)
    guide = (
        "The effect of one standard deviation of each term, or of a step from 0 to 1. Those "
        "that explain most come first."
    )
    bars = "" if np.isnan(low).all() else f"Bars are {100 * level:g}% confidence intervals."
    body = body if order else vega.message("No term has an estimate.")
    return chart("Coefficients", body, guide, bars, note)


def inflation(factors: Mapping[str, float], note: str) -> Spec:
    title, values = "Variance inflation", np.array(list(factors.values()))
    order, labels, others = _largest(list(factors), values)
    if not order:
        return chart(title, vega.message("The model has no terms that can be compared."))
    shown = values[order]
    texts = [f"{value:.3g}" for value in shown]
    layers = [rule("threshold", x=[THRESHOLD])]
    for colour, which in ((vega.BLUE, shown <= THRESHOLD), (vega.ORANGE, shown > THRESHOLD)):
        x, y = shown[which], np.array(labels)[which]
        layers.append(
            layer("bars", {"type": "bar", "color": colour, "size": 13}, x=x, x2=x**0, y=y)
        )
    mark = {"type": "text", "align": "left", "dx": 4, "color": vega.INK}
    layers.append(layer("values", mark, x=shown, y=labels, text=texts))
    axis = {"title": "Variance inflation factor (log scale)", "tickCount": 4, "format": "~g"}
    body = _by_term(
        layers, vega.log_channel(axis, domain=[1, max(shown.max(), THRESHOLD) * 2]), labels
    )
    guide = f"Past {THRESHOLD:g}, a term largely repeats the others."
    return chart(title, body, guide, note, others)


def cost(epochs: Floats, costs: Floats, *, penalised: bool) -> Spec:
    title = "Training MSE" + " plus penalty" * penalised
    y = Axis(title).channel("y", costs, vega.HEIGHT)
    if costs.max() > 100 * costs.min() > 0:
        y["scale"] = {"type": "log"}
        y["axis"] |= {"title": f"{title} (log scale)", "format": "~g"}
    x = Axis("Epoch").channel("x", epochs, vega.WIDTH)
    x["axis"]["tickMinStep"] = 1
    curve = vega.line("cost", epochs, costs, color=vega.BLUE, point=len(costs) < 40)
    note = f"The cost is {costs[-1]:.6g} at epoch {epochs[-1]:,.0f}."
    return chart("Cost during gradient descent", panel([curve], x, y), note)
