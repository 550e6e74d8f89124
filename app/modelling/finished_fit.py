"""What the analyses and plots know of a fit, wherever it is kept."""

from abc import ABC, abstractmethod

from app.data.scanning.table import Table
from app.errors import InvalidError
from app.jsontext import as_stored
from app.modelling.diagnosis import diagnose_model
from app.modelling.prediction.predictor import Predictor
from app.modelling.training import Training
from app.schemas.analysis import Diagnosis
from app.schemas.models import FitResult, History
from app.schemas.predict_options import PredictOptions


class Fit(ABC):
    @property
    @abstractmethod
    def predictor(self) -> Predictor: ...

    @abstractmethod
    def table(self) -> Table:
        """The table that it was fitted on."""

    @abstractmethod
    def result(self) -> FitResult:
        """The coefficients, metrics and warnings."""

    @abstractmethod
    def diagnosed(self) -> tuple[FitResult, Diagnosis]:
        """The result and the diagnosis, worked out now if the fit put that off."""

    @abstractmethod
    def _history(self) -> History | None: ...

    @property
    def has_rows(self) -> bool:
        """An imported model has left its table behind."""
        return bool(self.predictor.model.recipe.dataset_id)

    def history(self) -> History:
        if (found := self._history()) is None:
            detail = "Only a model fitted by gradient_descent has a history."
            raise InvalidError("no_history", detail)
        return found

    def training(self) -> Training:
        return Training.reopen(self.table(), self.predictor.model)

    def _checked(self, result: FitResult) -> Diagnosis:
        return as_stored(diagnose_model(self.training(), self.predictor.model, result["metrics"]))

    def prepared(self, options: PredictOptions) -> Predictor:
        """The predictor, with all that these options need. Adaptive intervals need the checks."""
        predictor = self.predictor
        if not predictor.is_prepared(options):
            predictor.model = predictor.model.checked(self.diagnosed()[1]["spread"])
        return predictor
