"""Plots of datasets and models, and the report."""

from collections.abc import Callable
from typing import Annotated, Any, Literal

from fastapi import Depends, Path, Query, Request, Response
from fastapi.responses import HTMLResponse

from app.api.accept import preferred
from app.api.bodies import header
from app.api.examples import BINARY, named
from app.api.routing import DatasetRef, ModelRef, ServiceDep, json_response, new_router
from app.modelling.plotting import of_columns, of_models, report
from app.plots.page import POLICY
from app.plots.vega import Spec
from app.schemas.datasets import CorrelationKind
from app.services.service import Service

router = new_router("Plots", "/v1")

MEDIA_TYPES = {"svg": "image/svg+xml", "png": "image/png"}
FORMATS = {"application/json": "json"} | {kind: name for name, kind in MEDIA_TYPES.items()}
SEALED = {"Content-Security-Policy": POLICY, "X-Content-Type-Options": "nosniff"}
PLOT: dict[int | str, dict[str, Any]] = {
    200: {
        "description": "A Vega-Lite spec with its data, or an image.",
        "content": {"application/json": {"schema": {"type": "object"}}}
        | dict.fromkeys(MEDIA_TYPES.values(), BINARY),
    }
}


async def _format(
    request: Request,
    format: Annotated[
        Literal["json", "svg", "png"] | None,
        Query(
            description="`json` is a Vega-Lite spec with its data. Without this, `Accept` decides."
        ),
    ] = None,
) -> str:
    return format or FORMATS[preferred(header(request, b"accept"), tuple(FORMATS))]


Format = Annotated[Literal["json", "svg", "png"], Depends(_format)]
ColumnNames = Annotated[
    str | None, Query(description="Comma-separated. By default, the first few and the last.")
]
ColumnName = Annotated[
    str, Query(description="A column's name.", openapi_examples=named(price="price"))
]


async def _answer(
    service: Service, format: Format, plot: Callable[..., Spec], *arguments: Any
) -> Response:
    def draw() -> Response:
        spec = plot(*arguments)
        if format == "json":
            return json_response(spec, 200, {"Vary": "Accept"})
        image = service.renderer.render(spec, format)
        return Response(image, 200, SEALED | {"Vary": "Accept"}, MEDIA_TYPES[format])

    return await service.analyses.run(draw)


@router.get("/datasets/{id}/plots/heatmap", responses=PLOT)
async def plot_heatmap(
    service: ServiceDep,
    format: Format,
    id: DatasetRef,
    columns: ColumnNames = None,
    method: CorrelationKind = "pearson",
) -> Response:
    """The correlations of up to 40 numeric columns."""
    return await _answer(service, format, service.ask, of_columns.heatmap, id, columns, method)


@router.get("/datasets/{id}/plots/pairs", responses=PLOT)
async def plot_pairs(
    service: ServiceDep, format: Format, id: DatasetRef, columns: ColumnNames = None
) -> Response:
    """A scatter plot for each pair of up to 6 numeric columns, and their histograms."""
    return await _answer(service, format, service.ask, of_columns.pairs, id, columns)


@router.get("/datasets/{id}/plots/scatter", responses=PLOT)
async def plot_scatter(
    service: ServiceDep,
    format: Format,
    id: DatasetRef,
    x: Annotated[str, Query(description="A column's name.", openapi_examples=named(area="area"))],
    y: ColumnName,
) -> Response:
    """One numeric column against another, with a smoother."""
    return await _answer(service, format, service.ask, of_columns.plot_scatter, id, x, y)


@router.get("/datasets/{id}/plots/histogram", responses=PLOT)
async def plot_histogram(
    service: ServiceDep, format: Format, id: DatasetRef, column: ColumnName
) -> Response:
    """A column's distribution; for a category, a bar for each level."""
    return await _answer(service, format, service.ask, of_columns.histogram, id, column)


@router.get("/datasets/{id}/plots/qq", responses=PLOT)
async def plot_quantiles(
    service: ServiceDep, format: Format, id: DatasetRef, column: ColumnName
) -> Response:
    """A numeric column's quantiles against the normal distribution's."""
    return await _answer(service, format, service.ask, of_columns.qq, id, column)


@router.get("/models/{ref}/plots/{kind}", responses=PLOT)
async def plot_model(
    service: ServiceDep,
    format: Format,
    ref: ModelRef,
    kind: Annotated[of_models.PlotKind, Path(openapi_examples=named(fit="fit"))],
    split: Literal["train", "test"] = "train",
) -> Response:
    """The fit, its errors or its estimates. Each assumption check links to one of these."""
    return await _answer(service, format, of_models.plot, service.fit(ref), kind, split)


@router.get("/models/{ref}/report", response_class=HTMLResponse)
async def get_report(service: ServiceDep, ref: ModelRef) -> Response:
    """One self-contained page: the verdict, the model, and each check with its plot and remedy."""
    page = await service.analyses.run(report.report, service.fit(ref), service.renderer)
    return HTMLResponse(page, headers=SEALED)
