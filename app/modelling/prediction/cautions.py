"""Finding the rows whose prediction goes beyond what the training rows showed."""

from operator import le

import numpy as np

from app.arrays import Floats, Ints, Mask
from app.formula.usage import find_indirect_uses
from app.modelling.fitted_model import FittedModel
from app.regression.summary import centre


class Cautions:
    def __init__(self, model: FittedModel) -> None:
        encoder, ols = model.encoder, model.ols
        self.encoder, self.ols, self.absorbed = encoder, ols, model.absorbed
        # A number read as a category has levels, not a range.
        bounds = [
            [-np.inf, np.inf] if name in encoder.state.levels else model.ranges[name][:2]
            for name in encoder.number_names
        ]
        self.low, self.high = np.array(bounds).reshape(-1, 2).T.copy()[:, :, None]
        self._indirect_uses = find_indirect_uses(encoder, model.ranges)
        # Less its offsets or fixed effects, the target has no range to speak of.
        is_whole = not (encoder.formula.offsets or model.effects)
        slack = 1e-9 * (ols.high[-1] - ols.low[-1]) if is_whole else np.inf
        self.target_low, self.target_high = ols.low[-1:] - slack, ols.high[-1:] + slack
        self._lows = np.append(self.low, self.target_low).tolist()
        self._highs = np.append(self.high, self.target_high).tolist()
        self.relations = None
        if model.absorbed:
            self._absorbed_sizes = np.append(0, np.ptp(model.absorbed.effects, axis=0)[:-1])
        if ols.aliased.size and not model.is_constrained:
            self.relations = -ols.relations
            self.relations[np.arange(len(ols.aliased)), ols.aliased] = 1.0

    def find(
        self, numbers: Floats, design: Floats, fitted: Floats, level_indices: Ints | None
    ) -> list[tuple[str, str, Mask]]:
        """Return a warning's code, its column and its rows, for each that applies."""
        found = []
        if len(fitted) == 1 and self.relations is None:  # NumPy's calls would cost the most.
            row = [*numbers.ravel().tolist(), fitted.item()]
            is_above_minimum = all(map(le, self._lows, row, strict=True))
            if is_above_minimum and all(map(le, row, self._highs, strict=True)):
                return []
        outside = (numbers < self.low) | (numbers > self.high)
        if np.count_nonzero(outside):
            for slot in np.flatnonzero(outside.any(axis=1)):
                name = self.encoder.number_names[slot]
                use = self._indirect_uses.get(name)
                rows = use.find_extrapolated_rows(numbers[slot]) if use else outside[slot]
                found.append(("extrapolation", name, rows))
        outside = (fitted < self.target_low) | (fitted > self.target_high)
        if np.count_nonzero(outside):
            found.append(("outside_target_range", self.encoder.formula.target, outside))
        if self.relations is not None:
            broken, names = self._broken(self.relations, design), self.encoder.names
            if self.absorbed and level_indices is not None:  # The test needs the level's means.
                broken &= ~self.absorbed.find_withheld_rows(level_indices)
            for index in np.flatnonzero(broken.any(axis=1)):
                found.append(("non_estimable", names[self.ols.aliased[index]], broken[index]))
        return found

    def _broken(self, relations: Floats, design: Floats) -> Mask:
        shift, centred = self.ols.shift[:-1, None], centre(design, self.ols.shift)
        noise = 1e-6 * (np.abs(centred) + self.ols.deviation[:-1, None]) + 1e-12 * np.abs(shift)
        if self.absorbed:
            noise += 1e-6 * self._absorbed_sizes[:, None]
        return np.asarray(np.abs(relations @ centred) > np.abs(relations) @ noise)
