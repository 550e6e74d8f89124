"""Does the model follow the shape of the data?"""

import numpy as np

from app.diagnostics import bends
from app.diagnostics.bends import find_bend
from app.diagnostics.examined_model import ExaminedModel
from app.diagnostics.finding import Advice, Change, Finding, Test, likelihood_gain, listing
from app.regression.inference import t_p_value

EFFECT, THRESHOLD = bends.EFFECT, bends.THRESHOLD


STRAIGHTEN = Advice("", (Change("straighten"),))
LOOK = Advice("See the partial-residual plots for the shape of each term.")


def check(model: ExaminedModel) -> Finding:
    reset = model.evidence.mean.regress([0, 1])
    statistic, p_value = reset.f_test(model.ols.df_residual)
    bend = find_bend(model.trial, model)
    names = [model.terms[term].name for term in model.continuous]
    df = model.trial.ols.df_residual - 1
    sharpest = float(np.fmax.reduce(np.abs(bend.curvature), initial=np.nan))
    sharpest_p = float(np.minimum(t_p_value(sharpest, df) * len(names), 1))
    status, effect = bend.departure.status, bend.departure.effect
    message, remedies = "The model follows the shape of the data: no curve is left over.", []
    if status != "pass":
        where = [model.terms[term].name for term in bend.terms]
        if not where and bend.worst_term is not None and len(model.features) == 1:
            where = [model.terms[bend.worst_term].name]
        shape = {
            0: f"{model.target} curves away from the model's predictions",
            1: f"{model.target} follows a curve in {listing(where)} that the model misses",
            2: f"The effects of {listing(where)} depend on each other, which the model misses",
        }[len(where)]
        message = (
            f"{shape}. That is at least {effect.value:.0%} of the unexplained variation, so "
            "predictions are too high in some ranges and too low in others."
        )
        remedies = [STRAIGHTEN, LOOK]
    return Finding(
        status,
        message,
        effect,
        tests=[
            Test("reset", float(statistic), float(reset.df), float(p_value)),
            Test("curvature", sharpest, df, sharpest_p),
        ],
        terms=dict(zip(names, bend.curvature.tolist(), strict=True)),
        remedies=remedies,
        weight=likelihood_gain(effect.value),
    )
