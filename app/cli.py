"""The `leastwise` command."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from pydantic import ValidationError

from app.errors import LeastwiseError
from app.settings import VERSION, Settings

if TYPE_CHECKING:
    from app.services.backups import Contents

cli = typer.Typer(add_completion=False, pretty_exceptions_enable=False, no_args_is_help=True)


def _show_version(is_asked: bool) -> None:
    if is_asked:
        typer.echo(f"leastwise {VERSION}")
        raise typer.Exit


@cli.callback()
def main(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Show the version.")
    ] = False,
) -> None:
    """Leastwise: linear regression over HTTP. Settings are LEASTWISE_* environment variables."""


@cli.command()
def serve(
    host: Annotated[str, typer.Option(help="The address to listen on.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=0, max=65_535)] = 8000,
    workers: Annotated[int, typer.Option(min=1, help="Processes that share the port.")] = 1,
) -> None:
    """Apply any migrations, and serve."""
    from app.commands.serve import run

    run(_settings(), host, port, workers)


@cli.command()
def fit(
    file: Annotated[
        Path, typer.Argument(exists=True, dir_okay=False, help="A table, in any format.")
    ],
    formula: Annotated[
        str | None, typer.Argument(help="Such as 'log(price) ~ area + district'.")
    ] = None,
    target: Annotated[
        str | None, typer.Option(help="A column to predict from all the others.")
    ] = None,
    auto: Annotated[bool, typer.Option("--auto", help="Build the model for the target.")] = False,
    options: Annotated[
        list[str] | None,
        typer.Option(
            "--set",
            metavar="NAME=VALUE",
            help="Any option of a fit or of reading, such as covariance=HC3 or decimal=,",
        ),
    ] = None,
    report: Annotated[
        Path | None, typer.Option(dir_okay=False, help="Write the HTML report here.")
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print the results as JSON.")] = False,
) -> None:
    """Fit and check a model, with no server and no data folder."""
    from app.commands.fit_file import run

    given = {"formula": formula, "target": target, "method": "auto" if auto else None}
    with _refusals():
        run(_settings(), file, given, options or [], report, as_json=as_json)


@cli.command()
def backup(file: Path) -> None:
    """Write the whole service to one file. It may be running."""
    from app.services import backups

    with _refusals():
        contents = backups.back_up(_settings(), file)
    if contents.path != file:
        message = f"This backup is incomplete, so {file} was kept. It is in {contents.path}."
        typer.echo(message, err=True)
    _report_contents("Backed up", contents)


@cli.command()
def restore(file: Annotated[Path, typer.Argument(exists=True, dir_okay=False)]) -> None:
    """Fill an empty service from a backup, on either database and store."""
    from app.services import backups

    with _refusals():
        contents = backups.restore(_settings(), file)
    _report_contents("Restored", contents)


def _report_contents(verb: str, contents: Contents) -> None:
    typer.echo(f"{verb} {contents.n_datasets:,} dataset(s) and {contents.n_models:,} model(s).")
    if contents.faulty:
        typer.echo(f"These files were missing or damaged: {', '.join(contents.faulty)}", err=True)
        raise typer.Exit(1)


def _settings() -> Settings:
    try:
        return Settings()
    except ValidationError as invalid:
        for error in invalid.errors():
            typer.echo(f"LEASTWISE_{str(error['loc'][0]).upper()}: {error['msg']}", err=True)
        raise typer.Exit(2) from None


@contextmanager
def _refusals() -> Iterator[None]:
    try:
        yield
    except (LeastwiseError, OSError) as error:
        typer.echo(str(error), err=True)
        raise typer.Exit(1) from None
