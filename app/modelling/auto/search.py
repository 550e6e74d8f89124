"""The search for a model, on arrays: the target's scale, then the curves, then interactions."""

from collections import Counter
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace
from itertools import compress

import numpy as np

from app.arrays import Floats, Ints, quantiles
from app.formula.terms import list_term_variables
from app.modelling.auto.components import PriorTerm
from app.modelling.auto.found import STEPS, Design, Found
from app.modelling.auto.scales import Scale
from app.modelling.search.folds import Folds

FIRST_STEPS, MOST_PULLS = 3, 6
N_ROUNDS, PAIRS_A_ROUND, MOST_CROSSED, WIDEST_PAIR = 3, 10, 14, 130
LEAST_SCORE, LEAST_GAIN = 2.0, 0.003
OUTCLASSED = 1.04
FAR = 5.0
"""In sigmas: an error beyond this counts as no larger."""
MIN_RESTART_GAIN = 0.02
"""A smaller gain from starting at OLS is more likely overfitting than a better optimum."""


def compute_selection_score(fit: Found) -> float:
    """Return the cross-validated RMSE times the penalty for the fit's transform."""
    return fit.loss * fit.scale.handicap


def _is_mostly_constant(target: Floats) -> bool:
    """Return whether the quartiles are equal, so that the outliers are all there is to predict."""
    lower_quartile, upper_quartile = quantiles(np.sort(target), 0.25, 0.75)
    return bool(lower_quartile == upper_quartile)


def _fenced(found: Found) -> Floats:
    """Bring in the far targets that other rows do not foretell, before they can be fitted."""
    target, (low, high) = found.target, quantiles(np.sort(found.target), 0.05, 0.95)
    fenced = target.clip(1.5 * low - high / 2, 1.5 * high - low / 2)
    if _is_mostly_constant(found.design.actual) or (fenced == target).all():
        return target
    found = found.learned(3)
    errors = (target - found.fitted) / np.maximum(1 - found.leverage, 1e-6)
    is_foretold = np.abs(errors) < np.abs(target - found.level) / 3
    return np.where(is_foretold, target, fenced)


@dataclass(frozen=True)
class Search:
    """`sides` are the smaller components with which inputs enter interactions.

    `offsets` are known parts of the predictions, on the one scale that the search then has.
    """

    components: Sequence[PriorTerm]
    sides: Sequence[PriorTerm]
    actual: Floats
    weights: Floats
    offsets: Floats
    scales: Sequence[Scale]
    room: int
    checkpoint: Callable[[], None]

    def select_inputs(self, names: Collection[str]) -> Search:
        """Return the search over the components that read only these columns."""

        def is_selected(component: PriorTerm) -> bool:
            return set(list_term_variables(component.term) or component.inputs).issubset(names)

        components = list(filter(is_selected, self.components))
        return replace(self, components=components, sides=list(filter(is_selected, self.sides)))

    def starts(self, rows: Ints, folds: Folds) -> list[Found]:
        """Return a rough fit on each of the scales."""
        weights = self.weights[rows] / self.weights[rows].mean()
        design = Design(self.components, rows, weights, self.actual[rows], self.offsets[rows])
        starts = []
        shared = np.full(len(design.costs), 1 / np.sqrt(max(len(self.components), 1)))
        for scale in self.scales:
            self.checkpoint()
            found = Found(design, scale, shared, scale.apply(design.actual) - design.offsets, folds)
            found = replace(found, target=_fenced(found)).learned(FIRST_STEPS)
            starts.append(self._resisting(found))
        return starts

    def narrowed(self, starts: Sequence[Found]) -> Search:
        """Go without the scales that lost so clearly that no fold would choose them."""
        least = min(map(compute_selection_score, starts))
        return replace(
            self,
            scales=[f.scale for f in starts if not compute_selection_score(f) > OUTCLASSED * least],
        )

    def run(self, rows: Ints, folds: Folds) -> Found:
        return self.path(self.starts(rows, folds))[-1]

    def path(self, starts: Sequence[Found]) -> list[Found]:
        """Return the best scale's model with straight lines, then curves, and any interactions."""
        best = min(starts, key=compute_selection_score) if starts[1:] else starts[0]
        straight = best.straightened().pruned()
        restarted = best.restart_from_least_squares()
        if restarted and restarted.loss < (1 - MIN_RESTART_GAIN) * straight.loss:
            straight = restarted.pruned()
            best = replace(best, shared=best.shared + restarted.shared)
        curved = self._resisting(best.learned(STEPS)).pruned()
        path = [straight, curved if curved.loss < (1 - LEAST_GAIN) * straight.loss else straight]
        for _ in range(N_ROUNDS):
            self.checkpoint()
            if not (added := self._likeliest_pairs(path[-1])):
                break
            found = self._resisting(path[-1].with_components(added).learned(STEPS)).pruned()
            if not found.loss < (1 - LEAST_GAIN) * path[-1].loss:
                break
            path[2:] = [found]
        path[-1] = self._reconsider_winsorizing(path[-1])
        return path

    def _reconsider_winsorizing(self, fit: Found) -> Found:
        """Return the fit to the unclipped response if that is better, or else `fit`.

        The intercept restores only the mean of what was clipped, not its dependence on the inputs.
        """
        if fit.is_gross_error.any() or (fit.target == fit.response).all():
            return fit
        used = {id(component) for component in compress(fit.design.components, fit.effects)}
        unused = [component for component in self.components if id(component) not in used]
        unclipped = replace(fit.with_components(unused), target=fit.response, limit=np.inf)
        unclipped = unclipped.learned(STEPS).pruned()
        return unclipped if unclipped.loss < fit.loss else fit

    def _resisting(self, found: Found) -> Found:
        """Huber's fit, by pulling far targets towards the line until none is far."""
        if _is_mostly_constant(found.design.actual):
            return found
        whole = found.response
        # Errors are partly studentised, since a row that is unlike the others is often far off.
        spare = np.maximum(1 - found.leverage, 1e-6)
        for _ in range(MOST_PULLS):
            guesses = found.target - (found.target - found.fitted) / spare
            errors = (whole - guesses) * (sizes := found.roots * np.sqrt(np.maximum(spare, 0.5)))
            (large,) = quantiles(np.sort(np.abs(errors)), 0.95)
            limit = FAR * max(large / 1.96, np.sqrt(found.posterior.noise))
            target = whole - (errors - errors.clip(-limit, limit)) / sizes
            target = target.clip(np.minimum(whole, found.fitted), np.maximum(whole, found.fitted))
            gap = np.abs((target - found.target) * found.roots).max()
            if not gap or (gap < limit / 4 and found.limit < np.inf):
                break
            found = replace(found, target=target, limit=limit).learned(2)
        return found

    def _likeliest_pairs(self, found: Found) -> list[PriorTerm]:
        """Score every pair of the inputs that matter most, by how it lines up with the errors."""
        design, strength = found.design, Counter[str]()
        for component, effect in zip(design.components, found.effects, strict=True):
            strength.update(dict.fromkeys(component.inputs, effect))
        sides = sorted(self.sides, key=lambda side: -strength[side.inputs[0]])
        if len(sides := sides[:MOST_CROSSED]) < 2:
            return []
        shapes = np.vstack(
            [side.shapes[:, design.rows] * np.sqrt(side.sizes)[:, None] for side in sides]
        )
        errors = (found.target - found.fitted) * design.weights
        squares, starts = shapes * shapes, np.cumsum([0, *(len(s.shapes) for s in sides[:-1])])
        spread = (squares * errors**2) @ squares.T

        def summed(cells: Floats) -> Floats:
            return np.asarray(np.add.reduceat(np.add.reduceat(cells, starts, 0), starts, 1))

        excess = summed(np.square((shapes * errors) @ shapes.T) - spread)
        scores = np.triu(excess / np.sqrt(2 * summed(spread * spread) + 1e-300), 1)
        known = {frozenset(component.term) for component in design.components}
        added = list[PriorTerm]()
        used = (p for p, effect in zip(design.components, found.effects, strict=True) if effect)
        room = self.room - sum(len(component.root) for component in used)
        for at in np.argsort(-scores, axis=None):
            first, second = (sides[index] for index in divmod(at, len(sides)))
            if len(added) == PAIRS_A_ROUND or scores.flat[at] < LEAST_SCORE:
                break
            width = len(first.root) * len(second.root)
            if frozenset(first.term + second.term) not in known and width <= min(room, WIDEST_PAIR):
                added.append(first.times(second))
                room -= width
        return added
