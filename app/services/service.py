"""One process's running service: its backend, jobs, loaded models and background chores."""

import logging
import threading
from collections.abc import Callable
from functools import partial

from sqlalchemy import Connection

from app.data.scanning.progress import Progress
from app.data.scanning.tuning import tune_process
from app.errors import UnavailableError
from app.jsontext import Body
from app.modelling.prediction.predictor import Predictor
from app.plots.renderer import Renderer
from app.schemas.models import Pruned
from app.schemas.predict_options import PredictOptions
from app.services import fit_job, score_job
from app.services.backend import Backend
from app.services.datasets import catalog, imports
from app.services.jobs import JobKind, Jobs
from app.services.maintenance import seal, sweep
from app.services.registry import models
from app.services.registry.loaded import REFRESH_SECONDS, LoadedModels
from app.services.shared_tasks import SharedTasks
from app.services.stored_fit import StoredFit
from app.services.work_queue import WorkQueue
from app.settings import Settings
from app.storage import tables

log = logging.getLogger(__name__)

SWEEP_SECONDS = 3600


class Service:
    def __init__(self, settings: Settings) -> None:
        tune_process()
        self.settings = settings
        self.backend = Backend(settings)
        self.loaded = LoadedModels(self.backend)
        self.renderer = Renderer()
        queue = settings.max_queued_requests
        self.uploads = WorkQueue("uploads", settings.max_uploads, queue)
        self.analyses = WorkQueue("analyses", settings.max_fits, queue)
        self.predictions = WorkQueue("predictions", self.backend.scanner.n_threads, queue)
        fits = JobKind(
            tables.models,
            models.SHOWN,
            partial(fit_job.run, self.backend),
            publish=self._number_model,
            announce=lambda request: self.loaded.invalidate(request["name"]),
        )
        datasets = JobKind(tables.datasets, list(tables.datasets.c), self._make_dataset)
        self.jobs = Jobs(self.backend, [fits, datasets])
        self._diagnoses = SharedTasks[Predictor]()
        self._stopping = threading.Event()
        self._every(REFRESH_SECONDS, self.loaded.refresh)
        self._every(SWEEP_SECONDS, partial(sweep, self.backend))
        self._every(SWEEP_SECONDS, partial(seal, self.backend))

    def close(self) -> None:
        self.jobs.drain()
        self._stopping.set()
        self.renderer.close()
        self.backend.close()

    def fit(self, reference: str) -> StoredFit:
        return StoredFit(self.loaded, reference)

    def ask[T](self, question: Callable[..., T], reference: str, *arguments: object) -> T:
        """Open a dataset, and put a question to it."""
        return question(catalog.open_dataset(self.backend, reference), *arguments)

    async def prepare_predictor(self, model_id: str, options: PredictOptions) -> Predictor:
        """Run the checks that `options` need. All who ask share one queued diagnosis."""
        diagnose = partial(self.analyses.run, self.fit(model_id).prepared, options)
        return await self._diagnoses.run(model_id, diagnose)

    def delete_model(self, reference: str) -> None:
        record = models.delete(self.backend, reference)
        self.jobs.cancel(record.id)
        self.loaded.invalidate(record.name or record.id)

    def prune(self, name: str, keep_last: int) -> Pruned:
        try:
            return models.prune(self.backend, name, keep_last)
        finally:  # A prune that fails may have deleted some versions.
            self.loaded.invalidate(name)

    def delete_dataset(self, id: str) -> None:
        catalog.delete(self.backend, id)
        self.jobs.cancel(id)

    def _number_model(self, connection: Connection, id: str, request: Body) -> None:
        if request["name"]:
            models.give_version(self.backend.database, connection, id)

    def _make_dataset(self, request: Body, progress: Progress) -> Body:
        if "source" in request:
            return imports.run(self.backend, request, progress)
        return score_job.run(self.loaded, request, progress)

    def _every(self, seconds: float, chore: Callable[[], None]) -> None:
        def repeat() -> None:
            while True:
                try:
                    chore()
                except UnavailableError, FileNotFoundError:
                    pass  # It will run again.
                except Exception:
                    log.exception("a background chore failed")
                if self._stopping.wait(seconds):
                    return

        threading.Thread(target=repeat, daemon=True).start()
