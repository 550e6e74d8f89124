"""A fit as a job: admitted, run, and stored."""

from collections.abc import Callable

from app.data.scanning.progress import Progress
from app.jsontext import Body
from app.modelling.artifact import to_artifact
from app.modelling.estimation import Outcome
from app.modelling.fitting import prepare_fit
from app.schemas.fit_request import FitRequest
from app.services.backend import Backend
from app.services.datasets import catalog
from app.services.jobs import Admitted, Jobs
from app.services.resources import Idempotency
from app.storage import artifacts
from app.storage.tables import models


def submit(jobs: Jobs, request: FitRequest, key: str | None) -> tuple[str, bool]:
    """Refuse what can be refused quickly, and start the rest as a job."""
    backend, stored = jobs.backend, request.model_dump()

    def admit() -> Admitted:
        dataset, work = _prepared(backend, request)
        pinned = {"dataset_id": dataset}  # A name may come to mean another dataset.
        return Admitted({"name": request.name, "request": stored | pinned, **pinned}, work)

    return jobs.submit(models, Idempotency.of(key, stored), admit)


def run(backend: Backend, stored: Body, progress: Progress) -> Body:
    return _prepared(backend, FitRequest.model_validate(stored))[1](progress)


def _prepared(backend: Backend, request: FitRequest) -> tuple[str, Callable[[Progress], Body]]:
    dataset, check = catalog.open_for_job(backend, request.dataset_id)
    fit = prepare_fit(dataset, request.model_copy(update={"dataset_id": dataset.id}))

    def work(progress: Progress) -> Body:
        done = fit(progress)
        progress.begin_stage(1.0)
        check()
        return kept(backend, done)

    return dataset.id, work


def kept(backend: Backend, done: Outcome) -> Body:
    """Store a model's file, and return the values of its row."""
    with backend.scratch() as path:
        path.write_bytes(artifacts.dump(to_artifact(done.model)))
        file = backend.keep(path, "models")
    return file | {"result": done.result, "history": done.history, "diagnosis": done.diagnosis}
