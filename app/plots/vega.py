"""The pieces of a Vega-Lite spec.

Fields have fixed names. A user's names appear only as titles and as values, which Vega never
evaluates.
"""

import re
import textwrap
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

Spec = dict[str, Any]

WIDTH, HEIGHT = 420, 280
BLUE, ORANGE, GREY, INK = "#2b6cb0", "#d9480f", "#78828c", "#1f2933"
PALETTE = [BLUE, ORANGE, "#2f9e44", "#9c36b5", "#e6a700", "#0c8599", "#d6336c", "#795548"]
DASHED = {"color": GREY, "strokeDash": [5, 4], "strokeWidth": 1.2}
MILLISECONDS_A_DAY = 86_400_000
SMALLEST = 1e-300  # Vega cannot find ticks for less.
_INHERITED = re.compile(
    r"__\w+__|constructor|hasOwnProperty|isPrototypeOf|propertyIsEnumerable"
    r"|to(Locale)?String|valueOf"
)
_CONFIG = {
    "aria": False,  # A label on every point would double an image's size.
    "view": {"stroke": None},
    "title": {
        "anchor": "start",
        "color": INK,
        "fontSize": 15,
        "offset": 12,
        "subtitleColor": "#52606d",
        "subtitleFontSize": 12,
    },
    "axis": {
        "domainColor": "#b8c0c8",
        "gridColor": "#edf0f3",
        "labelColor": "#3e4c59",
        "labelFontSize": 11,
        "labelLimit": 220,
        "tickColor": "#b8c0c8",
        "titleColor": INK,
        "titleFontSize": 12,
        "titleFontWeight": "normal",
    },
    "legend": {
        "orient": "bottom",
        "labelFontSize": 11,
        "titleFontWeight": "normal",
        "columns": 4,
        "offset": 8,
    },
}


def short(name: str, most: int = 40) -> str:
    """Cut the middle from a long name, and blank what XML cannot hold."""
    if _INHERITED.fullmatch(name):
        return f"{name} "  # Vega looks texts up in ordinary objects, where these names are taken.
    if len(name) > most:
        name = f"{name[: most // 2]}…{name[-(most // 2 - 1) :]}"
    return "".join(mark if mark.isprintable() else " " for mark in name)


def labels(names: Iterable[str], most: int = 32) -> list[str]:
    """Shorten names, numbering those that would then be alike."""
    found: list[str] = []
    for name in names:
        label = short(name, most)
        while label in found:
            label += f" ({len(found) + 1})"
        found.append(label)
    return found


@dataclass(frozen=True, slots=True)
class Axis:
    """A continuous axis. A date's values are days since 1970-01-01."""

    title: str
    is_date: bool = False
    zero: bool = False

    def channel(self, field: str, values: ArrayLike, pixels: int) -> Spec:
        axis: Spec = {"title": short(self.title, pixels // 6), "tickCount": max(pixels // 50, 3)}
        axis |= {"labelOverlap": "greedy", "labelSeparation": 6, "labelFlush": False}
        scale: Spec = {"nice": True} if self.zero else {"nice": False, "padding": 8}
        if self.is_date:
            scale["type"] = "utc"
            return {"field": field, "type": "temporal", "axis": axis, "scale": scale}
        size = np.abs(np.nan_to_num(values)).max(initial=0) or 1
        axis["format"] = "~e" if not 1e-4 < size < 1e9 else "~f" if size < 1e4 else ",~f"
        scale["zero"] = self.zero
        return {"field": field, "type": "quantitative", "axis": axis, "scale": scale}


def named_channel(field: str, title: str | None, order: Sequence[str], **axis: Any) -> Spec:
    scale = {"domain": list(order)}
    return {"field": field, "type": "nominal", "axis": {"title": title, **axis}, "scale": scale}


def log_channel(axis: Spec, **scale: Any) -> Spec:
    scale |= {"type": "log", "nice": False}
    return {"field": "x", "type": "quantitative", "scale": scale, "axis": axis}


def colours(title: str | None, order: Sequence[str]) -> Spec:
    """Colour marks by their `group` field."""
    scale = {"domain": list(order), "range": PALETTE[: len(order)]}
    legend = {"title": title and short(title), "symbolOpacity": 1, "labelLimit": 100}
    return {"field": "group", "type": "nominal", "scale": scale, "legend": legend}


def layer(name: str, mark: Spec, encoding: Spec | None = None, **columns: ArrayLike) -> Spec:
    """Return marks with their own data. `name` lets a frontend find them."""
    lists = [_json_values(np.asarray(values)) for values in columns.values()]
    rows = [dict(zip(columns, row, strict=True)) for row in zip(*lists, strict=True)]
    ends = {end: {"field": end} for end in ("x2", "y2", "text") if end in columns}
    found = {"description": name, "data": {"values": rows}, "mark": mark}
    return found | {"encoding": ends | (encoding or {})}


def _json_values(values: NDArray[Any]) -> list[Any]:
    if values.dtype.kind == "f":
        values = np.where(np.abs(values) < SMALLEST, 0.0, values)
    return list(values.tolist())


def line(name: str, x: ArrayLike, y: ArrayLike, **style: Any) -> Spec:
    return layer(name, {"type": "line", "color": ORANGE, "strokeWidth": 2, **style}, x=x, y=y)


def rule(name: str, **position: ArrayLike) -> Spec:
    """Return dashed lines right across a plot, at some `x` or some `y`."""
    return layer(name, {"type": "rule", **DASHED}, None, **position)


def dots(count: int, **style: Any) -> Spec:
    """Return a mark that is smaller and fainter the more there are."""
    size, opacity = (48, 0.8) if count <= 100 else (26, 0.55) if count <= 800 else (15, 0.4)
    mark = {"type": "circle", "color": BLUE, "size": size, "opacity": opacity}
    return mark | {"tooltip": {"content": "data"}} | style


def panel(
    layers: Sequence[Spec], x: Axis | Spec, y: Axis | Spec, width: int = WIDTH, height: int = HEIGHT
) -> Spec:
    """Put layers on shared axes, by their `x` and `y` fields."""
    drawn = [dict(each) for each in layers if each["data"]["values"]]
    for field, axis, pixels in (("x", x, width), ("y", y, height)):
        users = [each for each in drawn if field in each["data"]["values"][0]]
        if isinstance(axis, Axis):
            rows = [row for each in users for row in each["data"]["values"]]
            if axis.is_date:
                for row in rows:
                    for end in row.keys() & {field, f"{field}2"}:
                        row[end] *= MILLISECONDS_A_DAY
            axis = axis.channel(field, [row[field] for row in rows], pixels)
        for each in users:
            each["encoding"] = {field: axis} | each["encoding"]
    if not drawn:
        return message("There are no values to draw.", width, height)
    return {"width": width, "height": height, "layer": drawn}


def message(text: str, width: int = WIDTH, height: int = 60) -> Spec:
    """Return a panel that says why there is nothing to see."""
    mark = {"type": "text", "color": GREY, "fontSize": 13, "limit": width}
    return {"width": width, "height": height, "layer": [layer("message", mark, text=[text])]}


def grid_size(count: int) -> tuple[int, int]:
    """Return the width and height of each of `count` panels."""
    return (WIDTH, HEIGHT) if count == 1 else (180, 120) if count <= 6 else (125, 100)


def grid(panels: Sequence[Spec]) -> Spec:
    return {"concat": list(panels), "columns": 2 if len(panels) <= 6 else 3, "spacing": 16}


def chart(title: str, body: Spec, *notes: str) -> Spec:
    """Return a whole spec. The notes become its subtitle."""
    subtitle = textwrap.wrap(" ".join(filter(None, notes)), 74)
    return {
        "$schema": "https://vega.github.io/schema/vega-lite/v6.json",
        "description": " ".join([f"{title}.", *subtitle]),
        "title": {"text": textwrap.wrap(title, 56), "subtitle": subtitle},
        "background": "white",
        "padding": 10,
        "config": _CONFIG,
        **body,
    }
