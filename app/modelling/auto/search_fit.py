"""Running a search on the sample, and fitting its result to every training row."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from app.arrays import Floats
from app.data.scanning.progress import Progress
from app.formula.encoder import Encoder
from app.formula.nodes import Variable
from app.modelling.auto.assembly import Assembly
from app.modelling.auto.candidates import Candidates
from app.modelling.auto.found import Found
from app.modelling.auto.random_effects import RandomEffects
from app.modelling.auto.search import Search, compute_selection_score
from app.modelling.design_blocks import DesignBlocks
from app.modelling.plan import Plan
from app.modelling.search.bench import Bench
from app.modelling.selection import Selection
from app.modelling.training import Training
from app.regression.ols import Ols
from app.regression.residuals import Residuals, collect
from app.regression.scan import Block
from app.regression.summary import about_means, summarise_block

MAX_BACKFITTING_STEPS = 30
BACKFITTING_TOLERANCE = 1e-3
"""The relative fall in the RSS at which backfitting stops."""


@dataclass(frozen=True)
class SearchFit:
    """A search, its `path` of fits to the `sample`, and the last one's fit to every row."""

    search: Search
    starts: list[Found]
    path: list[Found]
    sample: Block
    training: Training
    ols: Ols
    effects: RandomEffects | None


@dataclass(frozen=True)
class SearchFitter:
    """Runs searches on one sample, and fits their results to every training row."""

    plan: Plan
    selection: Selection
    bench: Bench
    candidates: Candidates
    progress: Progress

    def fit_search(self, search: Search, effects: RandomEffects | None) -> SearchFit:
        starts = search.starts(np.arange(self.bench.n_rows), self.bench.folds)
        path = search.path(starts)
        path.insert(0, starts[0].straightened() if path[0].scale.words else path[0])
        assembly = Assembly.of(self.candidates, path[-1])
        sample = self.bench.encoded(assembly.encoder)
        training = self._create_training(assembly.encoder, effects)

        fit_coefficients = partial(assembly.fit_coefficients, sample=sample, sample_fit=path[-1])
        blocks = training.blocks(self.selection.train)
        if effects:
            tss = float(about_means(blocks.compact.scan(summarise_block)).matrix[-1, -1])
            effects, ols = self._run_backfitting(training, effects, fit_coefficients, tss)
            training = effects.attach_to(training, tss)
        else:
            ols = fit_coefficients(blocks)
        return SearchFit(search, starts, path, sample, training, ols, effects)

    def _run_backfitting(
        self,
        training: Training,
        effects: RandomEffects,
        fit_coefficients: Callable[[DesignBlocks], Ols],
        tss: float,
    ) -> tuple[RandomEffects, Ols]:
        """Fit the coefficients and the random intercepts in turn, until the RSS stops falling."""
        previous_rss = np.inf
        for _ in range(MAX_BACKFITTING_STEPS):
            blocks = effects.attach_to(training, tss).blocks(self.selection.train)
            ols = fit_coefficients(blocks)
            effects = effects.update_effects(np.concatenate(collect(blocks, ols, _list_residuals)))
            if effects.rss >= (1 - BACKFITTING_TOLERANCE) * previous_rss:
                break
            previous_rss = effects.rss
        return effects, replace(ols, trace=ols.n_parameters + effects.count_parameters())

    def fit_with_random_effects(self, search: Search, names: list[str]) -> SearchFit:
        """Return the best fit with random intercepts for those of `names` that have an effect."""
        effects = RandomEffects.from_columns(self.plan, self.selection.train, names)
        searches = (replace(search, scales=[scale]) for scale in search.scales)
        fits = (self._search_net_of_effects(on_scale, effects) for on_scale in searches)
        return min(fits, key=lambda fit: compute_selection_score(fit.path[-1]))

    def _search_net_of_effects(self, search: Search, effects: RandomEffects) -> SearchFit:
        """Search on one scale, estimate the intercepts, and search again with them as offsets."""
        estimated = self.fit_search(search, effects).effects
        assert estimated is not None
        significant = estimated.select_significant()
        if not significant.intercepts:
            return self.fit_search(search, None)
        sample_rows = self.plan.dataset.file.locate_rows(self.bench.origins).to_array()
        indices = np.searchsorted(self.selection.train.to_array(), sample_rows)
        offsets = significant.predict_leave_one_out(indices)
        return self.fit_search(replace(search, offsets=offsets), significant)

    def _create_training(self, encoder: Encoder, effects: RandomEffects | None) -> Training:
        if effects:
            absorbed = tuple((Variable(intercept.name),) for intercept in effects.intercepts)
            formula = replace(encoder.formula, absorbed=absorbed)
            encoder = Encoder(formula, encoder.columns, encoder.state)
        plan = replace(self.plan, formula=encoder.formula)
        return Training(plan, self.selection, encoder, self.progress)


def _list_residuals(residuals: Residuals) -> list[Floats]:
    return [residuals.raw]
