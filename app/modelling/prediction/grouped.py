"""Predictions from a model for each group."""

from typing import Any

import numpy as np

from app.arrays import Ints, rows_by_code
from app.cancellation import raise_if_cancelled
from app.data.frame import Frame
from app.modelling.fitted_model import FittedModel
from app.modelling.groups import Groups
from app.modelling.members import member
from app.modelling.prediction.flags import Flags, flag
from app.modelling.prediction.predictor import Answer, Predictor
from app.schemas.predict_options import PredictOptions

MAX_MEMBERS = 10_000
_LENIENT = PredictOptions(on_invalid="null", scale="model")


def predictor_of(model: FittedModel, *identity: Any) -> Predictor:
    """`identity` is a stored model's id, name and version."""
    if model.groups:
        return GroupedPredictor(model, model.groups, *identity)
    return Predictor(model, *identity)


class GroupedPredictor(Predictor):
    def __init__(self, model: FittedModel, groups: Groups, *identity: Any) -> None:
        super().__init__(model, *identity)
        self.groups, self._members = groups, dict[int, Predictor | None]()

    @property
    def n_cells(self) -> int:
        stored = sum(map(len, self.groups.artifacts.values())) // 8
        return super().n_cells + self.groups.summaries.size + stored

    def __getstate__(self) -> dict[str, object]:
        return self.__dict__ | {"_members": {}}

    def _member(self, code: int) -> Predictor | None:
        if (found := self._members.get(code, self)) is not self:
            return found
        model = member(self.model, self.groups, code)
        found = Predictor(model) if model else None
        if found:
            found.layout, found._layouts = self.layout, self._layouts
        if len(self._members) < MAX_MEMBERS:
            self._members[code] = found
        return found

    def _block(
        self, frame: Frame, options: PredictOptions, rows: Ints | range, cautions: bool
    ) -> Answer:
        """Rows that their own group cannot answer go to the pooled model, which may refuse them."""
        codes, numbers = (
            self.groups.keys.encode(self.layout.get_values_by_name(frame)),
            np.asarray(rows),
        )
        values = np.full((3 if options.interval else 1, len(codes)), np.nan)
        parts = np.zeros((len(self.term_names), len(codes))) if options.explain else None
        flags, left = Flags(), np.ones(len(codes), bool)
        places = {name: place for place, name in enumerate(self.term_names)}

        def keep(predictor: Predictor, answer: Answer, chosen: Ints) -> None:
            values[:, chosen], left[chosen] = answer.values, False
            if parts is not None:
                terms = np.array([places[name] for name in predictor.term_names])
                parts[terms[:, None], chosen] = answer.contributions
            flags.update(flags + answer.flags)

        for code, chosen in rows_by_code(codes):
            raise_if_cancelled()
            if not (own := self._member(code)):
                continue
            asked = options
            if options.interval == "adaptive" and not own.model.spread:
                asked = options.model_copy(update={"interval": "prediction"})
            if own.model.encoder.state.levels or own.model.effects:
                tried = own._block(frame.take(chosen), _LENIENT, numbers[chosen], False)
                chosen = chosen[~np.isnan(tried.values[0])]
            keep(own, own._block(frame.take(chosen), asked, numbers[chosen], cautions), chosen)
        if (chosen := np.flatnonzero(left)).size:
            pooled = super()._block(frame.take(chosen), options, numbers[chosen], cautions)
            keep(self, pooled, chosen)
            answered = ~np.isnan(values[0, chosen])
            flag(flags, "pooled_group", self.groups.keys.name, answered, numbers[chosen])
        return Answer(values, parts, flags)
