"""What the search chose, in words."""

from collections.abc import Collection, Iterator, Sequence

import numpy as np

from app.diagnostics.finding import listing
from app.formula.nodes import list_variables
from app.formula.terms import Formula, list_term_variables
from app.modelling.auto.found import Found
from app.modelling.auto.search import Search
from app.schemas.models import Step

MOST_NAMED = 8


def describe_steps(
    search: Search,
    path: Sequence[Found],
    formula: Formula,
    near_copies: Collection[str],
    restating: list[str],
) -> Iterator[Step]:
    """Describe the search's `path` to `formula`, with each step's gain over the one before.

    The first gain is over the target's mean, plus any random intercepts.
    """
    first, last = path[0], path[-1]
    nothing = Found(first.design, first.scale, 0 * first.shared, first.target, first.folds)
    losses = np.array([found.loss for found in (nothing, *path)]).clip(1e-300)
    gains = (1 - losses[1:] / losses[:-1]).tolist()
    order = np.argsort(-last.effects)[: np.count_nonzero(last.effects)]
    components, is_bent = [last.design.components[at] for at in order], last.are_bent[order]
    inputs = list(dict.fromkeys(name for component in components for name in component.inputs))
    if restating:
        yield _step(f"Left out {listing(restating)}, which merely restates the target.")
    if kept_copies := [name for name in near_copies if name in formula.inputs]:
        yield _step(
            f"Kept {listing(kept_copies)}, which nearly determines the target. If it is not known "
            "when predicting, this is target leakage: leave it out of features."
        )
    if grouping := list_variables(*(part for parts in formula.absorbed for part in parts)):
        yield _step(f"Gave each level of {listing(grouping)} a random intercept.")
    if inputs:
        words = (
            "Began with straight lines and levels, each shrunk by its evidence. The "
            f"strongest are {listing(inputs, MOST_NAMED)}."
        )
        yield _step(words, gains[0])
    elif not grouping:
        yield _step("Found no input that tells anything, so every row gets the same answer.", 0.0)
    if last.scale.words:
        yield _step(f"Modelled {last.scale.words.format(last.scale.name)}.", gains[1])
    mains = zip(components, is_bent, strict=True)
    if bent := [p.inputs[0] for p, bends in mains if bends and len(p.inputs) == 1]:
        yield _step(f"Let {listing(bent, MOST_NAMED)} follow a curve.", gains[2])
    if pairs := [" with ".join(each.inputs) for each in components if each.inputs[1:]]:
        yield _step(f"Added the interaction of {listing(pairs, MOST_NAMED)}.", gains[-1])
    if trends := {factor.key: None for factor in formula.factors if factor.wrapper == "trend"}:
        yield _step(f"Let the trend in {listing(list(trends))} go on beyond the data.")
    if n_far := np.count_nonzero(last.target != last.response):
        rows = f"{n_far:,} of {len(last.target):,} rows"
        yield _step(f"Limited the pull of {rows}, far from the rest.")
    offered = list_term_variables(
        factor for component in search.components for factor in component.term
    )
    if inputs and (idle := [name for name in offered if name not in formula.inputs]):
        yield _step(f"Left out {listing(idle, MOST_NAMED)}, for want of evidence.")


def _step(description: str, gain: float | None = None) -> Step:
    return {"description": description, "gain": gain}
