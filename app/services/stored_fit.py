"""A fit in the registry, and the questions that need more than one stored thing."""

import threading

from app.cancellation import acquire_cancellably
from app.data.scanning.table import Table
from app.errors import ConflictError
from app.modelling.analysis import comparison, evaluation
from app.modelling.diagnosis import report, with_diagnosis
from app.modelling.finished_fit import Fit
from app.modelling.prediction.predictor import Predictor
from app.schemas.analysis import Assumptions, Comparison, Diagnosis, Evaluation
from app.schemas.model_requests import ComparisonRequest, EvaluationRequest
from app.schemas.models import History, Model
from app.services.datasets.catalog import open_dataset
from app.services.registry import models
from app.services.registry.loaded import LoadedModels
from app.services.resources import Record
from app.storage import tables

_LOCKS = [threading.Lock() for _ in range(64)]


class StoredFit(Fit):
    """Reads nothing until it is asked, and then holds to the model that the reference meant."""

    def __init__(self, loaded: LoadedModels, reference: str) -> None:
        self.loaded, self.backend, self.reference = loaded, loaded.backend, reference
        self._predictor: Predictor | None = None

    @property
    def predictor(self) -> Predictor:
        self._predictor = self._predictor or self.loaded.load(self.reference)
        self.reference = self._predictor.id
        return self._predictor

    def table(self) -> Table:
        if not self.has_rows:
            raise ConflictError(
                "training_rows_gone",
                "This model was imported, and its training rows are gone. Ask where it was "
                "fitted, or judge it on a dataset with /evaluate.",
            )
        return open_dataset(self.backend, self.predictor.model.recipe.dataset_id)

    def result(self) -> Model:
        return models.describe(self._record())

    def diagnosed(self) -> tuple[Model, Diagnosis]:
        record = self._record("diagnosis")
        if record.diagnosis is None:
            lock = _LOCKS[hash(record.id) % len(_LOCKS)]
            with acquire_cancellably(lock):  # Whoever comes second finds it done.
                record = self._record("diagnosis")
                if record.diagnosis is None:
                    return self._diagnose(record)
        return models.describe(record), record.diagnosis

    def _diagnose(self, record: Record) -> tuple[Model, Diagnosis]:
        diagnosis = self._checked(record.result)
        result = with_diagnosis(record.result, diagnosis)
        with self.backend.database.write() as connection:
            update = tables.models.update().where(tables.models.c.id == record.id)
            connection.execute(update.values(diagnosis=diagnosis, result=result))
        return models.describe(self._record()), diagnosis

    def _history(self) -> History | None:
        found: History | None = self._record("history").history
        return found

    def _record(self, *more: str) -> Record:
        record = models.find_ready(self.backend, self.reference, *more)
        self.reference = record.id
        return record


def assumptions(fit: StoredFit, root_path: str) -> Assumptions:
    body, diagnosis = fit.diagnosed()
    return report(diagnosis, f"{root_path}/v1/models/{body['id']}/plots")


def evaluate(fit: StoredFit, request: EvaluationRequest) -> Evaluation:
    fit.prepared(request.options)  # A fault of the model is named before one of the dataset.
    return evaluation.evaluate(fit, open_dataset(fit.backend, request.dataset_id), request)


def compare(loaded: LoadedModels, request: ComparisonRequest) -> Comparison:
    fits = [StoredFit(loaded, reference) for reference in request.models]
    predictors = [fit.predictor for fit in fits]
    dataset_id = request.dataset_id or comparison.shared_dataset(predictors)
    dataset = open_dataset(loaded.backend, dataset_id)
    return comparison.compare(request.models, fits, dataset, request.where)
