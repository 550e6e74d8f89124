"""From what the search found on a sample to a formula, and its fit to every row."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from app.arrays import Floats
from app.formula.encoder import Encoder
from app.formula.nodes import Variable
from app.formula.terms import Factor, Formula
from app.modelling.auto.candidates import Candidates
from app.modelling.auto.components import PriorTerm
from app.modelling.auto.found import Found
from app.modelling.auto.residual_scan import scan_residuals
from app.modelling.design_blocks import DesignBlocks
from app.regression.ols import Line, Ols
from app.regression.scan import Block
from app.regression.shrinkage import shrunken_fit
from app.regression.summary import Summary, summarise_block

MIN_LINEAR_FRACTION = 0.98
"""Of the variance of an input's effect: what a straight line must explain to be extrapolated."""
UNDETECTED_CHI_SQUARE = 4.0
"""Curvature with a χ² statistic below this goes unnoticed, so it counts against linearity."""


@dataclass(frozen=True, slots=True)
class Assembly:
    """`priors` has a covariance for each term, and `slopes` are the sample's estimates."""

    encoder: Encoder
    priors: list[Floats]
    slopes: Floats

    @classmethod
    def of(cls, candidates: Candidates, found: Found) -> Assembly:
        variances = found.variances * (found.estimates != 0)
        sizes, estimated = found.split(variances), found.split(found.estimates)
        chosen = [
            (_finalize_component(candidates, found, index), sizes[index], estimated[index])
            for index in range(len(sizes))
            if sizes[index].any()
        ]
        chosen.sort(key=lambda each: not each[0].term)  # The encoder puts indicators of gaps last.
        opening, components = candidates.encoder, [component for component, _, _ in chosen]
        terms = tuple(component.term for component in components if component.term)
        formula = Formula(Factor(found.scale.expression), terms)
        # An input that counts only by its gaps keeps a term, since gaps are read with the input.
        for component in components:
            if not component.term and component.inputs[0] not in formula.inputs:
                slope = candidates.build_curve(Variable(component.inputs[0]), 1)
                chosen.insert(len(formula.terms), (slope, np.zeros(1), np.zeros(1)))
                formula = replace(formula, terms=(*formula.terms, slope.term))
        used = {*formula.inputs, *(factor.key for factor in formula.factors)}
        learned = replace(
            opening.state,
            levels={key: levels for key, levels in opening.state.levels.items() if key in used},
            constants={f.name: candidates.learn_constants(f) for f in formula.factors if f.degree},
            indicated=[component.inputs[0] for component in components if not component.term],
        )
        priors = [component.root * own @ component.root.T for component, own, _ in chosen]
        slopes = [component.root @ estimates for component, _, estimates in chosen]
        return cls(
            Encoder(formula, opening.columns, learned), priors, np.concatenate([[], *slopes])
        )

    def fit_coefficients(self, blocks: DesignBlocks, sample: Block, sample_fit: Found) -> Ols:
        """Fit every row under the search's priors, winsorizing where the search did."""
        # The search scaled the weights to a mean of 1.
        mean_weight = 1.0 if sample.weights is None else float(sample.weights.mean())
        priors = [prior / mean_weight for prior in self.priors]
        if sample_fit.limit == np.inf:
            return shrunken_fit(blocks.compact.scan(summarise_block), priors)
        intercept = float(np.mean(sample_fit.fitted - self.slopes @ sample.data[:-1]))
        limit = sample_fit.limit * mean_weight**0.5
        visit = partial(_summarize_winsorized, slopes=self.slopes, intercept=intercept, limit=limit)
        ols = shrunken_fit(blocks.scan(visit), priors)
        if self.encoder.inverse:  # Smearing restores the mean.
            return ols
        return _shift_response(ols, scan_residuals(blocks, ols, np.asarray).mean)


def _finalize_component(candidates: Candidates, sample_fit: Found, index: int) -> PriorTerm:
    """Return a component without unused knots, and as a `trend` if its effect is linear."""
    component = sample_fit.design.components[index]
    if len(component.term) != 1 or not component.term[0].degree:
        return component
    (factor,) = component.term
    if not sample_fit.are_bent[index]:
        factor = factor._replace(degree=1)
    if _is_linear(sample_fit, index):
        factor = factor._replace(wrapper="trend")
    return replace(component, term=(factor,), root=component.root[: factor.degree])


def _is_linear(sample_fit: Found, index: int) -> bool:
    """Return whether a curve's slope explains it, and its interactions with other numbers."""
    design = sample_fit.design
    span = design.spans[index]
    gram = design.gram[span, span]
    linear_variance = (
        (gram[0] @ sample_fit.estimates[span]) ** 2 / gram[0, 0] / len(sample_fit.target)
    )
    (name,) = design.components[index].inputs
    total_variance = sum(
        variance
        for component, variance in zip(design.components, sample_fit.effects, strict=True)
        if name in component.inputs and component.term and all(f.degree for f in component.term)
    )
    undetected_variance = (
        UNDETECTED_CHI_SQUARE * sample_fit.posterior.noise / len(sample_fit.target)
    )
    return bool(linear_variance >= MIN_LINEAR_FRACTION * (total_variance + undetected_variance))


def _summarize_winsorized(block: Block, slopes: Floats, intercept: float, limit: float) -> Summary:
    """Summarize a block with its residuals clipped at `limit`, but its response's true range."""
    response = block.data[-1]
    low = response.min()
    high = response.max()
    residuals = response - slopes @ block.data[:-1] - intercept
    limits = limit if block.weights is None else limit / np.sqrt(block.weights)
    response -= residuals - residuals.clip(-limits, limits)
    summary = summarise_block(block.with_data(block.data))
    summary.low[-1] = low
    summary.high[-1] = high
    return summary


def _shift_response(ols: Ols, amount: float) -> Ols:
    """Return the fit of the response plus `amount`."""
    shift = np.append(ols.shift[:-1], ols.shift[-1] + amount)
    return replace(ols, shift=shift, mean=shift, line=Line.from_centred(ols.line.centred, shift))
