"""Judging a model."""

from typing import Annotated, Literal

from fastapi import Body, Query, Request, Response
from fastapi.responses import PlainTextResponse

from app.api import examples
from app.api.routing import Cursor, ModelRef, ReadOnlyRoute, ServiceDep, analyse, new_router
from app.modelling.analysis import anova, observations, regression_table
from app.schemas.analysis import Anova, Assumptions, Comparison, Evaluation, ObservationPage
from app.schemas.model_requests import ComparisonRequest, EvaluationRequest
from app.services import stored_fit

router = new_router("Analysis", "/v1", route_class=ReadOnlyRoute)

Sort = Annotated[
    str,
    Query(
        pattern=f"^-?({'|'.join(observations.SORTS)})$",
        description="A field, `abs_residual` or `abs_studentized_residual`; `-` for descending.",
    ),
]


@router.get("/models/{ref}/assumptions", response_model=Assumptions)
async def get_assumptions(request: Request, service: ServiceDep, ref: ModelRef) -> Response:
    """Whether the model can be trusted, the evidence, and ready-made requests that mend it."""
    prefix = request.scope.get("root_path", "")
    return await analyse(service, stored_fit.assumptions, service.fit(ref), prefix)


@router.get("/models/{ref}/summary", response_class=PlainTextResponse)
async def get_summary(service: ServiceDep, ref: ModelRef) -> str:
    """The familiar regression table."""
    return await service.analyses.run(regression_table.summary_text, service.fit(ref))


@router.get("/models/{ref}/observations", response_model=ObservationPage)
async def list_observations(
    service: ServiceDep,
    ref: ModelRef,
    split: Literal["train", "test"] = "train",
    sort: Sort = "row",
    limit: Annotated[int, Query(ge=1, le=10_000)] = 100,
    cursor: Cursor = None,
) -> Response:
    """Each row's residual, leverage and Cook's distance."""
    page = (service.fit(ref), split, sort, limit, cursor)
    return await analyse(service, observations.observations, *page)


@router.get("/models/{ref}/anova", response_model=Anova)
async def get_anova(service: ServiceDep, ref: ModelRef) -> Response:
    """A type II F test for each term; a Wald test under a robust covariance."""
    return await analyse(service, anova.anova, service.fit(ref))


@router.post("/models/{ref}/evaluate", response_model=Evaluation)
async def evaluate_model(
    service: ServiceDep,
    ref: ModelRef,
    spec: Annotated[EvaluationRequest, Body(openapi_examples=examples.ON_HOUSES)],
) -> Response:
    """Errors, interval coverage and drift on a stored dataset."""
    return await analyse(service, stored_fit.evaluate, service.fit(ref), spec)


@router.post("/comparisons", response_model=Comparison)
async def compare_models(
    service: ServiceDep,
    spec: Annotated[ComparisonRequest, Body(openapi_examples=examples.COMPARISON)],
) -> Response:
    """Rank models on the rows that are out of sample for all of them, in the target's units."""
    return await analyse(service, stored_fit.compare, service.loaded, spec)
