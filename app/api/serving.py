"""What the prediction protocols share: finding the model, and choosing where the work runs."""

import asyncio
from collections.abc import Callable
from contextlib import suppress

import numpy as np
from fastapi import Request, Response

from app.api.bodies import RequestBody
from app.api.disconnection import run_until_disconnect
from app.api.routing import service_of
from app.data.frame import Frame
from app.errors import InvalidError
from app.modelling.prediction.predictor import Answer, Predictor
from app.schemas.predict_options import PredictOptions

MAX_LOOP_BYTES = 512 << 10
MAX_LOOP_CELLS = 25_000
MAX_LOOP_SECONDS = 0.005
"""Of a prediction's estimated CPU time, after parsing."""
PLACE_BYTES = 4 << 20
LOOP_COST = "leastwise.loop_cost"
"""The scope's key for the model's `PredictionCost`, set only while on the event loop."""


class _TooSlowForLoopError(Exception):
    """The parsed rows must be predicted in a thread."""


async def serve(
    request: Request,
    reference: str,
    options: PredictOptions,
    answer: Callable[[Predictor, bytes, str | None], Response],
    quick: Callable[[Predictor, bytes], Response | None] | None = None,
) -> Response:
    """Answer a small and cheap request on the event loop, and anything else in a thread.

    `answer` takes the model, the body and its charset. `quick` is first tried on the loop, for
    bodies that are not JSON.
    """
    service = service_of(request)
    body = RequestBody(request, service.settings.max_body_bytes, "MAX_BODY_BYTES")
    entry = service.loaded.get_cached(reference)
    if entry is None:
        entry = await asyncio.to_thread(service.loaded.load_entry, reference)
    predictor = entry.predictor
    if body.is_small:
        content = await body.read()
    else:  # Only bytes that have come take places, so a promise of many keeps nobody out.
        with service.predictions.admit(0) as hold:
            content = await body.read(lambda size: hold(size / PLACE_BYTES))
    if not predictor.is_prepared(options):
        with service.predictions.admit(body.size / PLACE_BYTES):
            preparation = service.prepare_predictor(predictor.id, options)
            predictor = await run_until_disconnect(request, preparation)
    try:
        if _is_cheap_to_parse(content, predictor):
            request.scope[LOOP_COST] = entry.cost
            with suppress(_TooSlowForLoopError):
                if content[:1] in b"{[":
                    return answer(predictor, content, body.charset)
                if quick and not body.charset and (response := quick(predictor, content)):
                    return response
            del request.scope[LOOP_COST]
        with service.predictions.admit(1 + body.size // PLACE_BYTES):
            work = service.predictions.run_admitted(answer, predictor, content, body.charset)
            return await run_until_disconnect(request, work)
    except InvalidError as error:
        request.state.metrics.refused(predictor, error.n_rows)
        raise


def _is_cheap_to_parse(content: bytes, predictor: Predictor) -> bool:
    column_count = len(predictor.layout.columns)
    if len(content) * max(column_count, 1) <= MAX_LOOP_CELLS:
        return True
    if len(content) > MAX_LOOP_BYTES:
        return False
    characters = np.frombuffer(content, np.uint8)  # NumPy counts ten times as fast as `bytes`.
    comma_count = np.count_nonzero(characters == ord(","))
    # An object as short as `{}` may be a row, with a cell for every input column.
    implied_cell_count = np.count_nonzero(characters == ord("{")) * column_count
    return bool(max(comma_count, implied_cell_count) <= MAX_LOOP_CELLS)


def counted(
    request: Request, predictor: Predictor, frame: Frame, options: PredictOptions
) -> Answer:
    """Predict and update the metrics. On the event loop, leave slow predictions to a thread."""
    cost = request.scope.get(LOOP_COST)
    if cost is not None and cost.estimate_seconds(frame.n_rows, options) > MAX_LOOP_SECONDS:
        raise _TooSlowForLoopError
    answer = predictor.predict(frame, options)
    request.scope["state"]["metrics"].predicted(predictor, answer)
    return answer
