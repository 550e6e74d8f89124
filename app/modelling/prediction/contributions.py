"""What each term adds to a prediction."""

import numpy as np

from app.arrays import Floats, Ints
from app.formula.encoder import EncodedBlock
from app.modelling.fitted_model import FittedModel
from app.regression.summary import centre


def contribution_names(model: FittedModel) -> list[str]:
    names = model.parts[0] if model.is_automatic else [term.name for term in model.encoder.terms]
    rest = [f.name for f in model.encoder.formula.offsets] + [keys.name for keys in model.effects]
    return ["(Intercept)"] * model.ols.intercept + names + rest


def contributions_of(
    model: FittedModel, encoded: EncodedBlock, fitted: Floats, places: Ints | None
) -> Floats:
    if model.is_automatic:
        parts = _over_means(model, encoded.data, fitted)
        if model.absorbed and places is not None:
            return np.vstack([parts, model.absorbed.effects[places, -1]])
        return parts
    estimates, terms = model.line.estimates, model.encoder.terms
    parts = centre(encoded.data, 0 * estimates) * estimates[:, None]
    summed = np.add.reduceat(parts, [0, *(term.start for term in terms)])
    found = [summed[1 - model.ols.intercept :]]
    found += [] if encoded.offsets is None else [encoded.offsets]
    if model.absorbed and places is not None:
        found.append(model.absorbed.effects[places] @ np.append(-estimates[1:], 1.0))
    return np.vstack(found)


def _over_means(model: FittedModel, design: Floats, fitted: Floats) -> Floats:
    """Each is over its training mean. Where a limit held the answer, all give way alike."""
    centred, shift = model.line.centred, model.ols.shift
    effects = (model.parts[1] * centred)[:, 1:] @ (design - shift[1:-1, None])
    total, level = effects.sum(axis=0), np.full(len(fitted), centred[0] + shift[-1])
    wanted = fitted - level
    effects *= np.divide(wanted, total, out=np.ones_like(total), where=~np.isclose(wanted, total))
    return np.vstack([level, effects])
