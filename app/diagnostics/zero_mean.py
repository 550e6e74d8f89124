"""Are the predictions right on average?"""

import numpy as np

from app.diagnostics.examined_model import ExaminedModel
from app.diagnostics.finding import (
    Advice,
    Change,
    Departure,
    EffectSize,
    Finding,
    Test,
    likelihood_gain,
)
from app.regression.inference import t_p_value

EFFECT, THRESHOLD = "unexplained_offset", 0.03
CONSTANT = 2  # Its place in `Evidence.mean`


def check(model: ExaminedModel) -> Finding:
    ols, inner = model.ols, model.evidence.mean.inner
    # With an intercept, the sum of the residuals is only rounding noise.
    along = 0.0 if ols.intercept else inner[CONSTANT, -1] / np.sqrt(inner[CONSTANT, CONSTANT])
    statistic = float(along / np.sqrt(max(inner[-1, -1] - along**2, 1e-12) / (ols.n_rows - 1)))
    p_value = float(t_p_value(statistic, ols.n_rows - 1))
    tests = [Test("mean_residual", statistic, ols.n_rows - 1, p_value)]
    # Slopes can hide a missing intercept from the mean residual, so try adding one.
    found = model.evidence.mean.regress([CONSTANT])
    effect = EffectSize(EFFECT, float(found.share(ols.df_residual)), THRESHOLD)
    if not found.df:
        return Finding("pass", "The errors average zero, as the intercept ensures.", effect, tests)
    added, added_p = map(float, found.f_test(ols.df_residual))
    tests.append(Test("added_intercept", added, 1, added_p))
    status = Departure(added_p, effect).status
    if status == "pass":
        return Finding(status, "The errors average about zero without an intercept.", effect, tests)
    message = (
        "The model is forced through zero, but the data does not pass there: an intercept would "
        f"explain {effect.value:.0%} of what is now unexplained."
    )
    remedies = [Advice("Add an intercept.", (Change("intercept"),))]
    gain = likelihood_gain(effect.value)
    return Finding(status, message, effect, tests, remedies=remedies, weight=gain)
