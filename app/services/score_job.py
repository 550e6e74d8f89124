"""Bulk scoring as a job that makes a dataset of predictions."""

from app.data.scanning.progress import Progress
from app.jsontext import Body
from app.modelling.prediction.inputs import input_frames
from app.modelling.prediction.scoring import kept_columns, score
from app.schemas.model_requests import ScoreRequest
from app.services.datasets import catalog
from app.services.jobs import Admitted, Jobs
from app.services.registry.loaded import LoadedModels
from app.services.resources import Idempotency
from app.services.stored_fit import StoredFit
from app.storage.tables import datasets


def submit(
    jobs: Jobs, loaded: LoadedModels, reference: str, request: ScoreRequest, key: str | None
) -> tuple[str, bool]:
    stored = request.model_dump()

    def admit() -> Admitted:
        predictor = loaded.load(reference)
        dataset = catalog.open_dataset(jobs.backend, request.dataset_id)
        input_frames(predictor, dataset, request.options)  # Refuses what lacks one.
        kept_columns(dataset, request)
        job = {"model_id": predictor.id, "score": stored | {"dataset_id": dataset.id}}
        return Admitted({"name": request.name, "request": job})

    return jobs.submit(datasets, Idempotency.of(key, reference, stored), admit)


def run(loaded: LoadedModels, stored: Body, progress: Progress) -> Body:
    backend, request = loaded.backend, ScoreRequest.model_validate(stored["score"])
    predictor = StoredFit(loaded, stored["model_id"]).prepared(request.options)
    dataset, check = catalog.open_for_job(backend, request.dataset_id)
    with backend.scratch() as path:
        info = score(predictor, dataset, request, path, progress)
        check()
        return catalog.stored_values(info, backend.keep(path, "datasets"))
