"""The report: one HTML page that needs nothing else."""

import re
from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import Any

import orjson
from jinja2 import Environment, FileSystemLoader, StrictUndefined, Template

POLICY = "default-src 'none'; style-src 'unsafe-inline'; base-uri 'none'; form-action 'none'"
Values = Mapping[str, Any]


def page(model: Values, diagnosis: Values, figures: Values, **facts: Any) -> str:
    """`figures` has an `svg` and a `description` for each plot, under the name of its place."""
    return _template().render(model=model, diagnosis=diagnosis, figures=figures, **facts)


@cache
def _template() -> Template:
    environment = Environment(
        loader=FileSystemLoader(Path(__file__).with_name("templates")),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "number": figure_text,
        "plain": _plain,
        "p_value": _p_value,
        "request": _request,
    }
    return environment.get_template("report.html", globals={"policy": POLICY})


def figure_text(value: float | None, digits: int = 4) -> str:
    if value is None:
        return "–"
    is_whole = 10 ** min(digits, 3) - 0.5 <= abs(value) < 1e12
    text = f"{value:,.0f}" if is_whole else f"{value:z.{digits}g}"
    return text.replace("-", "−")


def _plain(message: str) -> str:
    """What JSON gives as null, a page does not give at all."""
    return re.sub(r"\b(is|are) null\b", r"\1 not given", message)


def _p_value(value: float | None) -> str:
    return "–" if value is None else "< 0.001" if value < 0.001 else f"{value:.3f}"


def _request(body: Values) -> str:
    """Return JSON with one field a line, which stays short however long its lists."""
    fields = (f'  "{name}": {orjson.dumps(value).decode()}' for name, value in body.items())
    return "{\n" + ",\n".join(fields) + "\n}"
