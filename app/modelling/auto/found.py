"""Components on some rows, and their shrunken fit."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import compress

import numpy as np

from app.arrays import Floats, Ints, Mask
from app.modelling.auto.components import Kind, PriorTerm
from app.modelling.auto.gross_errors import compute_error_sizes, find_gross_errors
from app.modelling.auto.scales import Scale
from app.modelling.search.folds import Folds
from app.regression.ols import triangular_product
from app.regression.shrinkage import CrossProducts, Posterior, likeliest

COSTS: dict[Kind, float] = {
    "slope": 0.3,
    "log": 0.3,
    "bend": 0.3,
    "wiggle": 0.5,
    "level": 0.05,
    "pair": 0.5,
}
"""What a component's own variance must earn. Each kind also has one that they all share."""
POOLED, POOL_COST = tuple(COSTS), 0.01
STEPS = 6
SLIGHT, PAIR_WORTH, FAINTER = 1e-3, 3, 10
"""The share of the errors' variance that a bend must explain. A pair needs more, a slope less."""
FLAT_VARIANCE = 1e6
"""A prior variance under which the estimates are those of least squares."""


class Design:
    """Components on some rows, centred and weighted. `offsets` are on the model's scale."""

    def __init__(
        self,
        components: Sequence[PriorTerm],
        rows: Ints,
        weights: Floats,
        actual: Floats,
        offsets: Floats,
    ) -> None:
        self.components = components
        self.rows = rows
        self.weights = weights
        self.actual = actual
        self.offsets = offsets
        ends = np.cumsum([0, *(len(component.shapes) for component in components)])
        self.spans = list(map(slice, ends, ends[1:], strict=False))
        self.columns = np.empty((ends[-1], len(rows)))
        for component, span in zip(components, self.spans, strict=True):
            component.shapes.take(rows, 1, self.columns[span], "clip")
        self.means = self.columns @ weights / len(rows)
        self.columns -= self.means[:, None]
        self.columns *= np.sqrt(weights)
        self.gram = np.dot(self.columns, self.columns.T)
        kinds = [kind for component in components for kind in component.kinds]
        self.loadings, first = np.zeros((ends[-1], len(POOLED) + len(kinds))), len(POOLED)
        for component, span in zip(components, self.spans, strict=True):
            self.loadings[span, first : first + len(component.kinds)] = component.loadings
            first += len(component.kinds)
        is_kind = np.equal.outer(np.array(kinds, str), POOLED)
        self.loadings[:, : len(POOLED)] = self.loadings[:, len(POOLED) :] @ is_kind
        self.kinds = np.array([*POOLED, *kinds])
        # Among many components and few rows, more will look useful by chance.
        crowding = np.clip(4 * len(components) / len(rows), 1, 6)
        self.costs = np.array([POOL_COST] * len(POOLED) + [crowding * COSTS[k] for k in kinds])

    def products(self, target: Floats) -> CrossProducts:
        centred = (target - target @ self.weights / len(target)) * np.sqrt(self.weights)
        moment = self.columns @ centred
        return CrossProducts(self.gram, moment, float(centred @ centred), len(target))


@dataclass(frozen=True)
class Found:
    """`target` is the `response`, with its residuals winsorized at `limit`."""

    design: Design
    scale: Scale
    shared: Floats
    target: Floats
    folds: Folds
    limit: float = np.inf
    allowed: Mask | bool = True

    @cached_property
    def response(self) -> Floats:
        """The target on the model's scale, less the offsets."""
        return self.scale.apply(self.design.actual) - self.design.offsets

    @cached_property
    def variances(self) -> Floats:
        return np.asarray(self.design.loadings @ self.shared * self.allowed)

    @cached_property
    def posterior(self) -> Posterior:
        return Posterior.of(self.design.products(self.target), self.variances)

    @cached_property
    def estimates(self) -> Floats:
        found = np.zeros(len(self.variances))
        found[self.posterior.active] = self.posterior.estimates
        return found

    @cached_property
    def level(self) -> float:
        return float(self.target @ self.design.weights / len(self.target))

    @cached_property
    def fitted(self) -> Floats:
        return np.asarray(self.level + self.estimates @ self.design.columns / self.roots)

    @cached_property
    def roots(self) -> Floats:
        return np.sqrt(self.design.weights)

    @cached_property
    def basis(self) -> Floats:
        whitener, columns = self.posterior.root.T, self.design.columns[self.posterior.active]
        found = np.empty((1 + len(whitener), len(self.roots)))
        found[0] = self.roots / np.sqrt(len(self.roots))
        triangular_product(whitener, columns, np.arange(len(whitener)), found[1:])
        return found

    @cached_property
    def leverage(self) -> Floats:
        return np.asarray(np.einsum("ij,ij->j", self.basis, self.basis))

    @cached_property
    def guesses(self) -> Floats:
        """Each row's prediction, were its fold left out."""
        errors, effects = (self.target - self.fitted) * self.roots, np.zeros(len(self.basis))
        left_out = self.folds.errors(self.basis, errors, self.leverage, effects)
        return self.target - left_out / self.roots

    @cached_property
    def is_gross_error(self) -> Mask:
        is_gross = np.zeros(len(self.target), bool)
        if self.limit < np.inf:
            residuals = self.response - self.fitted
            sizes = compute_error_sizes(
                residuals, self.design.weights, self.scale.inverse, self.level
            )
            is_gross[find_gross_errors(sizes)] = True
        return is_gross

    @cached_property
    def errors(self) -> Floats:
        """The out-of-fold residuals that count toward the mean. They are not winsorized."""
        residuals = self.response - self.guesses
        residuals = residuals[~np.isnan(residuals) & ~self.is_gross_error]
        return np.asarray(residuals) if residuals.size else np.zeros(1)

    @cached_property
    def winsorizing_bias(self) -> float:
        """What winsorizing took from the mean. Under a transform, smearing restores it instead."""
        if self.scale.expression.function:
            return 0.0
        weights = np.where(self.is_gross_error, 0.0, self.design.weights)
        return float(np.average(self.response - self.target, weights=weights))

    def predict_means(self, fitted: Floats, offsets: Floats) -> Floats:
        """Take predictions of `target` to means in the target's units."""
        low, high = self.scale.limits(self.design.actual)
        clipped = (fitted + self.winsorizing_bias).clip(low, high)
        return self.scale.mean_of(self.errors)(clipped + offsets)

    @cached_property
    def out_of_fold_means(self) -> Floats:
        return self.predict_means(self.guesses, self.design.offsets)

    @cached_property
    def loss(self) -> float:
        """Cross-validated RMSE, in the target's units."""
        errors = self.design.actual - self.out_of_fold_means
        squares = (errors * errors * self.design.weights)[~np.isnan(self.guesses)]
        return float(np.sqrt(squares.mean())) if squares.size else 0.0

    def predict(self, rows: Ints) -> Floats:
        parts = zip(self.design.components, self.split(self.estimates), strict=True)
        total = sum((own @ each.shapes[:, rows] for each, own in parts), np.zeros(len(rows)))
        return np.asarray(total + self.level - self.estimates @ self.design.means)

    def split(self, values: Floats) -> list[Floats]:
        return [values[span] for span in self.design.spans]

    @cached_property
    def effects(self) -> Floats:
        """The variance of each component's part of the fit."""
        spans, gram, b = self.design.spans, self.design.gram, self.estimates
        return np.array([b[s] @ gram[s, s] @ b[s] / len(self.target) for s in spans])

    @cached_property
    def are_bent(self) -> Mask:
        """Whether each component is a curve that has kept more than its slope."""
        parts = zip(self.design.components, self.split(self.estimates), strict=True)
        return np.array([any(f.degree for f in p.term) and own[1:].any() for p, own in parts], bool)

    def learned(self, n_steps: int) -> Found:
        design = self.design
        products = design.products(self.target)
        shared = likeliest(products, design.loadings, self.shared, design.costs, n_steps)
        return replace(self, shared=shared)

    def pruned(self) -> Found:
        """Go without the components and bends that are too slight to be worth reading about."""
        design, n_rows = self.design, len(self.target)
        least, allowed = self.posterior.noise * max(SLIGHT, 1 / n_rows), self.estimates != 0
        for component, effect, span in zip(
            design.components, self.effects, design.spans, strict=True
        ):
            if component.inputs[1:]:
                allowed[span] &= effect > PAIR_WORTH * least
            elif component.term and component.term[0].degree > 1:
                gram, own = design.gram[span, span], self.estimates[span]
                allowed[span] &= effect - (gram[0] @ own) ** 2 / (gram[0, 0] or 1) / n_rows > least
                allowed[span.start] = effect > least / FAINTER
            else:
                allowed[span] &= effect > least / FAINTER
        return replace(self, allowed=allowed)

    def straightened(self) -> Found:
        is_straight = np.isin(self.design.kinds, ("slope", "level"))
        shared = (self.shared + 1 / len(self.target)) * is_straight
        return replace(self, shared=shared).learned(STEPS)

    def restart_from_least_squares(self) -> Found | None:
        """Fit slopes and levels from their OLS estimates, or return None if rows are too few.

        From a shrunken start the evidence has a local maximum at zero for inputs whose effects
        nearly cancel.
        """
        is_straight = np.isin(self.design.kinds, ("slope", "level"))
        is_straight[: len(POOLED)] = False
        loadings = self.design.loadings * is_straight
        if 2 * loadings.sum() > len(self.target):
            return None
        flat = replace(self, shared=FLAT_VARIANCE * is_straight)
        mean_squares = flat.estimates**2 @ loadings / np.maximum(loadings.sum(axis=0), 1)
        return replace(self, shared=mean_squares / flat.posterior.noise).learned(STEPS)

    def with_components(self, added: Sequence[PriorTerm]) -> Found:
        """Also shed the components that have vanished."""
        design, first = self.design, len(POOLED)
        counts = [len(component.kinds) for component in design.components]
        is_used, start = self.effects > 0, 20 / len(self.target)
        kept = self.shared[first:][np.repeat(is_used, counts)]
        fresh = np.full(sum(len(component.kinds) for component in added), start)
        shared = np.concatenate([self.shared[:first], kept, fresh])
        shared[POOLED.index("pair")] += start / 10
        components = [*compress(design.components, is_used), *added]
        design = Design(components, design.rows, design.weights, design.actual, design.offsets)
        return replace(self, design=design, shared=shared, allowed=True)
