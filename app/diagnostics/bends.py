"""Finding where a fit bends away from the data."""

from dataclasses import dataclass
from functools import cache, partial

import numpy as np
from scipy import special

from app.arrays import Floats
from app.diagnostics.auxiliary import Auxiliary
from app.diagnostics.evidence import fitted_scores
from app.diagnostics.examined_model import ExaminedModel
from app.diagnostics.finding import Departure, EffectSize
from app.diagnostics.interactions import (
    count_pairs,
    crossed,
    likeliest_product,
    likeliest_with_category,
)
from app.diagnostics.split_plot import compute_split_plot_p_value, find_unit_codes
from app.diagnostics.trial_fit import TrialFit

EFFECT, THRESHOLD = "unexplained_curvature", 0.03
CLIP = 1.25
FEW_COLUMNS = 4


@dataclass(frozen=True, slots=True)
class Bend:
    """The clearest departure: along one term, a pair of terms, or (with none) the fitted values.

    `worst_term` is the best of the terms, whether or not it is the clearest.
    """

    departure: Departure
    terms: tuple[int, ...]
    worst_term: int | None
    curvature: Floats  # The t statistic of each continuous term's square


def find_bend(trial: TrialFit, model: ExaminedModel) -> Bend:
    """Try two shapes along each term and along the fitted values, and the likeliest interactions.

    One shape is the square. The other is a parabola that levels off, which catches S-curves, and
    bends in the bulk of a feature whose few far values would swamp its square.
    """
    df, terms = trial.ols.df_residual, list(model.continuous)
    columns = list(model.continuous.values())
    products = trial.along_each(columns, lambda scores: trial.against_residuals(_shapes(scores)))
    square, curve = products.regress([0]), products.regress([1, 2])
    places: list[tuple[int, ...]] = [*((term,) for term in terms), ()]
    tried = [(place, shape) for shape in (slice(1), slice(1, 3)) for place in places]
    found, n_tried = [square, curve], len(tried) + count_pairs(model)
    pairs = [*filter(None, [likeliest_product(trial, model)])]
    pairs += likeliest_with_category(trial, model)
    interactions = {pair: trial.beyond(crossed(trial, model, pair)) for pair in pairs}
    for pair, added in interactions.items():
        tried.append((pair, slice(None)))
        found.append(_explained(trial, added))
    p_values = np.fmin(np.concatenate([each.f_test(df)[1] for each in found]), 1)
    shares = np.concatenate([each.share(df) for each in found])
    for index, added in enumerate(interactions.values(), start=2 * len(places)):
        # Each level's own slope also brings its own noise to predictions.
        noise = max(len(added) - 1, 0) / df * (1 - shares[index])
        shares[index] = max(shares[index] - noise, 0)

    get_units = cache(partial(find_unit_codes, trial, model))

    def departure(index: int) -> Departure:
        p_value = p_values[index] * n_tried
        effect = EffectSize(EFFECT, float(shares[index]), THRESHOLD)
        if Departure(p_value, effect).status != "pass":
            # An uneven spread or one far row fools the F test, so a robust one must agree.
            place, shape = tried[index]
            if len(place) == 2:
                added = interactions[place]
            else:
                along = trial.scores([model.features[place[0]]])[0] if place else None
                shapes = _shapes(fitted_scores(trial) if along is None else along)
                added = trial.beyond(shapes[shape])
            p_value = max(p_value, _robust_p(trial, added) * n_tried**0.5)
            # Repeats of a unit are not independent evidence of a curve.
            if (units := get_units()) is not None:
                p_value = max(p_value, compute_split_plot_p_value(trial, added, units) * n_tried)
        return Departure(min(float(p_value), 1.0), effect)

    clearest = {int(index): departure(index) for index in np.lexsort((-shares, p_values))[:3]}
    best = max(clearest, key=lambda index: ("pass", "warn", "fail").index(clearest[index].status))
    by_term = shares[: 2 * len(places)].reshape(2, -1).max(axis=0)[:-1]
    return Bend(
        clearest[best],
        tried[best][0],
        terms[int(by_term.argmax())] if terms else None,
        (np.sqrt(square.f_test(df)[0]) * np.sign(products.inner[:, 0, -1]))[:-1],
    )


def _shapes(scores: Floats) -> Floats:
    shapes = np.empty((3, *scores.shape))
    np.square(scores, out=shapes[0])
    np.square(scores.clip(-CLIP, CLIP, out=shapes[1]), out=shapes[2])
    return shapes


def _explained(trial: TrialFit, added: Floats) -> Auxiliary:
    explained = np.square(added @ trial.weighted).sum(keepdims=True)
    rest = np.maximum(trial.ols.rss - explained, 1e-16 * trial.ols.rss)
    return Auxiliary(explained, np.array([float(len(added))]), rest)


def _robust_p(trial: TrialFit, added: Floats) -> float:
    """Test orthonormal added columns by Wald, with HC2 errors.

    Many columns would fit away the errors of small levels, so their variance is judged from the
    residuals as they are, which is the score test.
    """
    if not len(added):
        return 1.0
    along, errors, spare = added @ trial.weighted, trial.weighted, 1 - trial.leverage
    if len(added) <= FEW_COLUMNS:
        errors, spare = errors - along @ added, spare - (added * added).sum(axis=0)
    scores = added * errors / np.sqrt(spare.clip(1e-9))
    statistic = along @ np.linalg.pinv(scores @ scores.T, hermitian=True) @ along / len(along)
    if len(added) > FEW_COLUMNS:
        return float(special.chdtrc(len(along), statistic * len(along)))
    return float(special.fdtrc(len(along), max(trial.ols.df_residual - len(along), 1), statistic))
