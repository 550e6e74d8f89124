"""`leastwise fit`."""

import shlex
import textwrap
from contextlib import closing, suppress
from pathlib import Path

import orjson
import typer
from pydantic import ValidationError

from app import modelling
from app.data.options import ReadOptions
from app.data.scanning.table import Table
from app.data.scanning.tuning import tune_process
from app.errors import InvalidError
from app.jsontext import Body, to_json
from app.modelling.analysis.regression_table import WIDTH, printable, summary_text
from app.modelling.finished_fit import Fit
from app.schemas.analysis import Diagnosis
from app.schemas.fit_request import FitRequest
from app.schemas.validation_errors import invalid_request
from app.settings import Settings


def run(
    settings: Settings,
    file: Path,
    given: Body,
    options: list[str],
    report: Path | None,
    *,
    as_json: bool,
) -> None:
    pairs = _parse_options(options, given)
    reading = {name: pairs.pop(name) for name in ReadOptions.model_fields if name in pairs}
    request = {name: _value(text) for name, text in pairs.items()}
    request |= {name: value for name, value in given.items() if value is not None}
    tune_process()
    try:
        FitRequest.model_validate(request | {"dataset_id": ""})  # Before a large file is read
        table, warnings = Table.from_file(file, ReadOptions.model_validate(reading), settings)
    except ValidationError as invalid:
        errors = [{**error, "loc": ("body", *error["loc"])} for error in invalid.errors()]
        raise invalid_request(errors) from None
    for warning in warnings:
        typer.echo(_paragraph(f"Reading: {warning['message']}"), err=True)
    try:
        fit = modelling.fit(table, request)
    except InvalidError as error:
        hint = " Here, give such an option with --set." * (error.code == "unresolved_column")
        raise InvalidError(error.code, printable(error.detail) + hint) from None
    result, diagnosis = fit.diagnosed()
    if as_json:
        typer.echo(to_json({**result, "checks": diagnosis["checks"]}))
    else:
        typer.echo(summary_text(fit) + _advice(diagnosis, file, reading), nl=False)
    if report:
        _write_report(fit, report)


def _parse_options(options: list[str], arguments: Body) -> dict[str, str]:
    """Return the `--set` options by name. Reject one that another option would override."""
    values = {name: value for name, value in arguments.items() if value is not None}
    for name, value in map(_pair, options):
        if values.setdefault(name, value) != value:
            detail = (
                f"{name} is given twice, as {values[name]} and as {value}. Give it once; for a "
                'list, write na_values=-1,-2 or features=\'["a", "b"]\'.'
            )
            raise InvalidError("repeated_option", detail)
    return dict(map(_pair, options))


def _pair(option: str) -> tuple[str, str]:
    name, sign, value = option.partition("=")
    if not sign:
        raise InvalidError("invalid_request", f"Write --set NAME=VALUE, not --set {option}.")
    return name, value


def _value(text: str) -> object:
    with suppress(orjson.JSONDecodeError):
        return orjson.loads(text)
    return text


def _advice(diagnosis: Diagnosis, file: Path, reading: Body) -> str:
    primary = diagnosis["verdict"]["primary"]
    for remedy in (r for c in diagnosis["checks"] if c["name"] == primary for r in c["remedies"]):
        if request := remedy["request"]:
            advice = _paragraph(f"Try first: {remedy['description']}")
            return f"\n{advice}\n\n  {_command(file, reading, request)}\n"
    return ""


def _command(file: Path, reading: Body, request: Body) -> str:
    words = ["leastwise", "fit", str(file), *filter(None, [request.get("formula")])]
    options = reading | {
        name: value if _value(str(value)) == value else to_json(value).decode()
        for name, value in request.items()
        if name not in ("dataset_id", "formula")
    }
    for name, value in options.items():
        words += ["--set", f"{name}={value}"]
    return shlex.join(words)


def _paragraph(text: str) -> str:
    return textwrap.fill(printable(text), WIDTH, subsequent_indent="  ")


def _write_report(fit: Fit, path: Path) -> None:
    from app.modelling.plotting.report import report  # Slow to import, and not always wanted
    from app.plots.renderer import Renderer

    with closing(Renderer()) as renderer:
        path.write_text(report(fit, renderer), "utf-8")
