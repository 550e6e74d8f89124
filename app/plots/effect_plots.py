"""Plots of what each input does, and of what a penalty does."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from app.arrays import Floats
from app.plots import vega
from app.plots.sample import drawable
from app.plots.vega import Axis, Spec, chart, layer, line, panel, rule

MAX_PATHS = 40


@dataclass(frozen=True, slots=True)
class InputEffect:
    """`table` has rows of estimates, lower and upper bounds, at each of some numbers or levels."""

    axis: Axis
    at: Floats | list[str]
    table: Floats


def input_effects(inputs: Sequence[InputEffect], y: Axis, level: float, *notes: str) -> Spec:
    size = vega.grid_size(len(inputs))
    panels = [_effect(each, y, *size) for each in inputs]
    guide = "The average prediction as one input varies, with the others as they were in training."
    has_bands = any(drawable(each.table[1]).any() for each in inputs)
    bands = f"Bands and bars are {100 * level:g}% confidence intervals." * has_bands
    body = vega.grid(panels) | {"resolve": {"scale": {"y": "shared"}}}
    return chart("Effects of the inputs", body, guide, bands, *notes)


def _effect(effect: InputEffect, y: Axis, width: int, height: int) -> Spec:
    is_number = isinstance(effect.at, np.ndarray)
    at = np.array(effect.at if is_number else vega.labels(map(str, effect.at), 14))
    value, low, high = effect.table
    known, bounded = drawable(value), drawable(low, high)
    band = {"x": at[bounded], "y": low[bounded], "y2": high[bounded]}
    if is_number:
        area = {"type": "area", "color": vega.BLUE, "opacity": 0.2}
        layers = [
            layer("confidence", area, None, **band),
            line("curve", at[known], value[known], color=vega.BLUE),
        ]
        return panel(layers, effect.axis, y, width, height)
    layers = [
        layer("confidence", {"type": "rule", "color": vega.BLUE, "size": 2}, None, **band),
        layer("curve", vega.dots(1, opacity=1), x=at[known], y=value[known]),
    ]
    style = {"labelAngle": -40, "labelOverlap": len(at) > 12 and "greedy"}
    levels = vega.named_channel(
        "x", vega.short(effect.axis.title, width // 6), at.tolist(), **style
    )
    return panel(layers, levels, y, width, height)


def penalty_path(
    alphas: Floats, errors: Floats, weights: Floats, names: Sequence[str], chosen: float, note: str
) -> Spec:
    """`weights` has a row of scaled coefficients for each alpha. The largest get a colour."""
    axis = {"title": "alpha (log scale)", "format": "~g", "tickCount": 6, "labelOverlap": "greedy"}
    x = vega.log_channel(axis)
    marker = [rule("chosen", x=[chosen])] * (chosen > 0)
    curve = line("errors", alphas, np.sqrt(errors.clip(0)), color=vega.BLUE)
    order = np.argsort(-np.abs(weights).mean(axis=0))[:MAX_PATHS]
    labels = vega.labels(names[column] for column in order[: len(vega.PALETTE)])
    colour = {"color": vega.colours(None, labels)}
    paths = [
        line("other", alphas, weights[:, c], color="#c5ccd3", strokeWidth=1)
        for c in order[len(labels) :]
    ]
    paths += [
        layer(
            "path", {"type": "line"}, colour, x=alphas, y=weights[:, c], group=[name] * len(alphas)
        )
        for name, c in zip(labels, order, strict=False)
    ]
    panels = [
        panel([curve, *marker], x, Axis("Cross-validated RMSE"), height=140),
        panel([*paths, *marker], x, Axis("Scaled coefficient"), height=220),
    ]
    guide = f"The dashed line is the model's alpha, {chosen:.3g}."
    others = f"The {MAX_PATHS} largest of {len(names):,} paths." * (len(names) > MAX_PATHS)
    return chart("The penalty's path", {"concat": panels, "columns": 1}, guide, note, others)
