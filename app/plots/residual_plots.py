"""Plots of a model's errors."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import special

from app.arrays import Floats, Ints
from app.plots import vega
from app.plots.sample import Sample
from app.plots.scatter import cloud, points
from app.plots.vega import Axis, Spec, chart, layer, line, panel, rule

COOK_CONTOURS = (0.5, 1.0)
N_LABELLED = 3
STANDARDISED = Axis("Standardised residual")


@dataclass(frozen=True, slots=True)
class Component:
    """A term's values, and its part of the fitted values."""

    values: Floats
    axis: Axis
    effect: Floats


def against_fitted(
    sample: Sample, fitted: Floats, errors: Floats, x: Axis, y: Axis, note: str
) -> Spec:
    layers, left_out = cloud(sample, fitted, errors)
    guide = "The smoother should stay near zero; a curve means a missed bend."
    body = panel([rule("zero", y=[0]), *layers], x, y)
    return chart("Residuals against fitted values", body, guide, note, left_out)


def scale_location(
    sample: Sample, fitted: Floats, standardised: Floats, x: Axis, note: str
) -> Spec:
    layers, left_out = cloud(sample, fitted, np.sqrt(np.abs(standardised)))
    normal = 2**0.25 * special.gamma(0.75) / np.sqrt(np.pi)  # The mean of √|z|
    y = Axis("√|standardised residual|", zero=True)
    guide = "With an even spread, the smoother stays level, near the dashed line."
    body = panel([rule("normal", y=[normal]), *layers], x, y)
    return chart("Spread of residuals", body, guide, note, left_out)


def against_predicted(
    sample: Sample, actual: Floats, predicted: Floats, target: Axis, note: str
) -> Spec:
    shown = sample.choose(predicted, actual)
    ends = np.sort(np.append(predicted[shown], actual[shown]))[[0, -1] if len(shown) else []]
    layers = [
        points(sample, predicted, actual, shown),
        line("perfect", ends, ends, strokeWidth=1.5),
    ]
    x, y = (Axis(f"{side} {target.title}", target.is_date) for side in ("Predicted", "Actual"))
    body = panel(layers, x, y)
    guide, left_out = "Perfect predictions lie on the line.", sample.note(shown, predicted, actual)
    return chart("Actual against predicted values", body, guide, note, left_out)


def leverage(
    sample: Sample,
    hat: Floats,
    standardised: Floats,
    cook: Floats,
    rank: int,
    concerned: Sequence[int],
    note: str,
) -> Spec:
    """The `concerned` rows are always labelled. Test rows have no Cook's distance, nor contours."""
    alone = np.isnan(standardised) & (hat > 0.5)
    y, has_cook = np.where(alone, 0.0, standardised), not np.isnan(cook).all()
    pull = np.nan_to_num(cook if has_cook else np.abs(y))
    shown = sample.choose(hat, y, pull)
    ranked = shown[np.argsort(-np.where(alone, np.inf, pull)[shown], kind="stable")]
    named = np.union1d(ranked[:N_LABELLED], np.flatnonzero(np.isin(sample.rows, concerned)))
    layers = [rule("zero", y=[0]), points(sample, hat, y, shown)]
    guide = "The largest errors are labelled by row."
    if has_cook and len(shown):
        contours = _cook_contours(hat[shown].max(), max(np.abs(y[shown]).max() * 1.1, 3), rank)
        curves = "Dashed curves mark" if contours else "No row comes near"
        guide = f"The rows that pull most are labelled. {curves} a Cook's distance of 0.5 or 1."
        layers += contours
    style = {"type": "text", "dx": 6, "align": "left", "color": vega.INK}
    layers += [
        layer("influential", vega.dots(1, color=vega.ORANGE), x=hat[named], y=y[named]),
        layer("labels", style, x=hat[named], y=_apart(hat, y, named), text=sample.rows[named]),
    ]
    exact = "Rows of leverage 1 are drawn at zero." if alone.any() else ""
    body = panel(layers, Axis("Leverage"), STANDARDISED)
    return chart("Residuals against leverage", body, guide, exact, note, sample.note(shown, hat, y))


def _apart(x: Floats, y: Floats, named: Ints) -> Floats:
    """Return heights for the labels of some points, lowering those that would overlap."""
    width, height = np.nanmax(x) / 8, max(np.nanmax(np.abs(y), initial=0), 3) / 10
    across, heights = x[named], y[named]
    order = np.argsort(-heights)
    for place, index in enumerate(order):
        above = order[:place][np.abs(across[order[:place]] - across[index]) < width]
        heights[index] = (heights[above] - height).min(initial=heights[index])
    return heights


def _cook_contours(widest: float, tallest: float, rank: int) -> list[Spec]:
    """Cook's distance is r²·h / (rank·(1 − h)), for a standardised residual r at leverage h."""
    layers, style = [], vega.DASHED | {"color": vega.ORANGE}
    for distance in COOK_CONTOURS:
        first, last = 1 / (1 + tallest**2 / (distance * rank)), min(widest * 1.05, 1)
        if rank and first < last:
            hat = np.geomspace(first, last, 40)
            height = np.sqrt(distance * rank * (1 - hat) / hat)
            layers += [line(f"cook {distance:g}", hat, side * height, **style) for side in (1, -1)]
            mark = {"type": "text", "dy": -7, "color": vega.ORANGE}
            layers.append(layer("contour", mark, x=[first], y=[tallest], text=[f"{distance:g}"]))
    return layers


def autocorrelation(covariances: Floats, n_rows: int, note: str) -> Spec:
    lags = np.arange(1, min(len(covariances), n_rows))
    found, limit = covariances[lags] / covariances[0], special.ndtri(0.975) / np.sqrt(n_rows)
    layers = [
        rule("limits", y=[-limit, limit]),
        layer("zero", {"type": "rule", "color": vega.GREY}, y=[0]),
        layer("stems", {"type": "rule", "color": vega.BLUE}, x=lags, y=found, y2=0 * lags),
        layer("points", vega.dots(len(lags), opacity=1), x=lags, y=found),
    ]
    x = Axis("Lag, in rows").channel("x", lags, vega.WIDTH)
    x["axis"]["tickMinStep"] = 1
    guide = "With independent errors, 95% of the lags fall between the dashed lines."
    return chart("Autocorrelation of residuals", panel(layers, x, Axis("Correlation")), guide, note)


def partial_residuals(
    sample: Sample, components: Sequence[Component], errors: Floats, *notes: str
) -> Spec:
    panels, left_out, size = [], "", vega.grid_size(len(components))
    for term in components:
        layers, left_out = cloud(sample, term.values, term.effect + errors, len(components))
        distinct = np.unique(term.values, return_index=True)[1]
        knots = distinct[np.unique(np.linspace(0, len(distinct) - 1, 60).astype(int))]
        style = vega.DASHED | {"color": vega.INK}
        layers.append(line("model", term.values[knots], term.effect[knots], **style))
        panels.append(panel(layers, term.axis, Axis("Partial residual"), *size))
    guide = "The smoother should follow the dashed line, which is the model's."
    return chart("Partial residuals", vega.grid(panels), guide, *notes, left_out)
