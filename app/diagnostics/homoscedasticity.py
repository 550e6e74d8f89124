"""Are the errors about as large everywhere?"""

from dataclasses import dataclass

import numpy as np
from scipy import special

from app.arrays import Floats
from app.diagnostics.auxiliary import Auxiliary, Products
from app.diagnostics.evidence import Evidence, is_white_full
from app.diagnostics.examined_model import ExaminedModel
from app.diagnostics.finding import (
    Advice,
    Change,
    Departure,
    EffectSize,
    Finding,
    Status,
    Test,
    setting,
)
from app.diagnostics.trial_fit import TrialFit

EFFECT, THRESHOLD = "spread_variation", 0.15
CLIP = 2.5
EVENING = [Advice("", (Change("even_out"),)), Advice("", (Change("reweigh"),))]


@dataclass(frozen=True, slots=True)
class Fan:
    """The clearest change in spread. `term` is None if no one term drives it."""

    departure: Departure
    test: Test
    term: int | None


def find_fan(trial: TrialFit, model: ExaminedModel) -> Fan:
    """Glejser's test, along each term, along the fitted values, and on the whole design.

    Residuals and columns are clipped, so that neither a long tail nor one row passes for a fan, as
    they do in tests of squared residuals.
    """
    usable, n = ~trial.isolated, len(trial.block)
    error = trial.standardized
    size = np.minimum(np.abs(error), CLIP)
    typical = size[usable].mean()
    size = (size - typical) * usable
    # With skewed errors, the noise in the fit leaks into the residuals' size.
    leak = np.mean(np.sign(error) * (np.abs(error) < CLIP))
    noise = max(np.var(size - leak * error) / max(size.var(), 1e-12), 1)

    def against_size(scores: Floats) -> Products:
        added = np.empty((2, *scores.shape))
        np.subtract(scores, scores.mean(axis=1, keepdims=True), out=added[0])
        np.square(added[0].clip(-CLIP, CLIP, out=added[0]), out=added[1])
        return Products.of(np.full((1, n), n**-0.5), added, size)

    each = trial.along_each(list(model.features.values()), against_size).regress([0, 1])
    joint = float(np.sum((trial.basis @ size) ** 2))
    found = Auxiliary(
        np.append(each.explained, joint),
        np.append(each.df, trial.ols.rank - trial.ols.intercept),
        np.append(each.rest, max(size @ size - joint, 1e-12)) * noise,
    )
    statistics, p_values = found.f_test(n - 1)
    p_values = np.fmin(p_values, 1)
    shares = found.share(n - 1) * (found.explained + found.rest)
    best = int(np.lexsort((-shares, p_values))[0])
    p_value = min(float(p_values[best]) * len(p_values), 1.0)
    variation = float(np.sqrt(shares[best] / n) / typical)
    return Fan(
        Departure(p_value, EffectSize(EFFECT, variation, THRESHOLD)),
        Test("glejser", float(statistics[best]), float(found.df[best]), p_value),
        [*model.features, None, None][best],
    )


def check(model: ExaminedModel) -> Finding:
    fan = find_fan(model.trial, model)
    status, effect = fan.departure.status, fan.departure.effect
    harm: dict[str, Status] = {}
    message, remedies = "The errors are about the same size throughout.", []
    if status != "pass":
        along = "the prediction" if fan.term is None else model.terms[fan.term].name
        message = (
            f"The errors fan out: their size varies by about {effect.value:.0%} with {along}. "
        )
        adaptive = Advice("Predict with interval=adaptive, whose width follows the spread.")
        if model.allowance is None:
            message += "Standard errors and prediction intervals assume that it does not."
            description = "Use HC3 standard errors, which hold whatever the spread."
            remedies = [*EVENING, Advice(description, setting(covariance="HC3")), adaptive]
        else:
            harm = {"intervals": status, "coefficients": "pass"}
            status, remedies = "warn", [*EVENING[:1], adaptive]
            message += model.allowance
    tests = [*_squared_residual_tests(model, model.evidence), fan.test]
    column = None if fan.term is None or status == "pass" else model.features[fan.term]
    return Finding(
        status,
        message,
        effect,
        tests,
        remedies=remedies,
        weight=effect.value**2,
        column=column,
        harm=harm,
    )


def _squared_residual_tests(model: ExaminedModel, evidence: Evidence) -> list[Test]:
    """Studentised Breusch-Pagan and White: n·R² of the squared residuals, with a constant."""
    ols, products = model.ols, evidence.spread
    if evidence.unweighted_gram is not None:
        values, axes = np.linalg.eigh(evidence.unweighted_gram)
        scaled = axes / np.sqrt(values.clip(1e-15 * values[-1]))
        products = Products(products.with_basis @ scaled, products.inner)
    total = products.inner[-1, -1] - products.inner[0, -1] ** 2 / ols.n_rows

    def test(name: str, products: Products, added: list[int]) -> Test:
        found = products.regress(added)
        df = float(found.df + products.with_basis.shape[1] - 1)
        if df < 1 or total <= 1e-12 * products.inner[-1, -1]:
            return Test(name, np.nan, df)
        statistic = max(float(ols.n_rows * (1 - found.rest / total)), 0.0)
        return Test(name, statistic, df, float(special.chdtrc(df, statistic)))

    if is_white_full(ols.rank, ols.n_rows, ols.intercept):
        white = test("white", products, [0, *range(3, len(products.inner) - 1)])
    else:
        white = test("white", Products(products.with_basis[:, :0], products.inner), [0, 1, 2])
    return [test("breusch_pagan", products, [0]), white]
