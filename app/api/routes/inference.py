"""Asking a model about its estimates."""

from typing import Annotated

from fastapi import Body, Path, Response

from app.api import examples
from app.api.routing import Cursor, Limit, ModelRef, ReadOnlyRoute, ServiceDep, analyse, new_router
from app.modelling.analysis.effects import effects
from app.modelling.analysis.group_results import list_groups as group_page
from app.modelling.analysis.hypotheses import hypothesis_tests
from app.modelling.analysis.linear_functions import covariance_matrix
from app.schemas.inference import (
    CovarianceMatrix,
    Effects,
    EffectsRequest,
    Hypotheses,
    HypothesesRequest,
)
from app.schemas.models import GroupPage

router = new_router("Questions", "/v1/models/{ref}", route_class=ReadOnlyRoute)


@router.get("/covariance", response_model=CovarianceMatrix)
async def get_covariance(service: ServiceDep, ref: ModelRef) -> Response:
    """The covariance of the estimates, of the kind that the model was fitted with."""
    return await analyse(service, covariance_matrix, service.fit(ref))


@router.post("/hypotheses", response_model=Hypotheses)
async def check_hypotheses(
    service: ServiceDep,
    ref: ModelRef,
    spec: Annotated[HypothesesRequest, Body(openapi_examples=examples.HYPOTHESES)],
) -> Response:
    """Test linear equations in the coefficients, each alone and all together."""
    return await analyse(service, hypothesis_tests, service.fit(ref), spec)


@router.post("/effects", response_model=Effects)
async def get_effects(
    service: ServiceDep,
    ref: ModelRef,
    spec: Annotated[EffectsRequest, Body(openapi_examples=examples.EFFECTS)],
) -> Response:
    """A number's average slope, or a category's means and their differences."""
    return await analyse(service, effects, service.fit(ref), spec)


@router.get("/groups", response_model=GroupPage)
async def list_groups(
    service: ServiceDep,
    ref: Annotated[str, Path(openapi_examples=examples.named(name="by-district"))],
    limit: Limit = 500,
    cursor: Cursor = None,
) -> Response:
    """Each group's coefficients and verdict, in the order of their keys."""
    return await analyse(service, group_page, service.fit(ref), limit, cursor)
