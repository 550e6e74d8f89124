"""Fitting, checking and predicting with no database or store."""

from collections.abc import Mapping
from typing import Any

from app.data.parsed import read_records
from app.data.scanning.progress import Progress
from app.data.scanning.table import Table
from app.jsontext import as_stored
from app.modelling.diagnosis import with_diagnosis
from app.modelling.finished_fit import Fit
from app.modelling.fitting import prepare_fit
from app.modelling.prediction.grouped import predictor_of
from app.modelling.prediction.predictor import Answer, Predictor
from app.schemas.analysis import Diagnosis
from app.schemas.fit_request import FitRequest
from app.schemas.models import FitResult, History
from app.schemas.predict_options import PredictOptions


class FitInMemory(Fit):
    def __init__(self, table: Table, request: FitRequest) -> None:
        self._table, self._outcome = table, prepare_fit(table, request)(Progress())
        self._predictor = predictor_of(self._outcome.model, "", request.name)
        self._result = as_stored(self._outcome.result)
        self._diagnosis = self._outcome.diagnosis and as_stored(self._outcome.diagnosis)

    @property
    def predictor(self) -> Predictor:
        return self._predictor

    def table(self) -> Table:
        return self._table

    def result(self) -> FitResult:
        return self._result

    def diagnosed(self) -> tuple[FitResult, Diagnosis]:
        if self._diagnosis is None:
            self._diagnosis = self._checked(self._result)
            self._result = with_diagnosis(self._result, self._diagnosis)
        return self._result, self._diagnosis

    def _history(self) -> History | None:
        return self._outcome.history

    def predict(self, rows: list[dict[str, Any]], **options: Any) -> Answer:
        asked = PredictOptions(**options)
        predictor = self.prepared(asked)
        frame, _ = read_records(rows, predictor.layout_for(asked), predictor.reading())
        return predictor.predict(frame, asked)


def fit(table: Table, request: Mapping[str, Any]) -> FitInMemory:
    """`request` has the fields of POST /v1/models, and needs no `dataset_id`."""
    return FitInMemory(table, FitRequest.model_validate({**request, "dataset_id": table.id}))
