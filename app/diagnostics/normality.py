"""Are the errors shaped like a bell?"""

from dataclasses import dataclass

import numpy as np
from scipy import special

from app.arrays import Floats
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
from app.diagnostics.order_tests import anderson_darling, shapiro_wilk
from app.diagnostics.trial_fit import TrialFit

EFFECT, THRESHOLD = "skewness", 0.6
KURTOSIS_THRESHOLD = 2.0
MANY_ROWS = 100
"""From here on, estimates are near enough normal whatever the errors are."""
SHAPIRO_MAX_ROWS = 5_000


@dataclass(frozen=True, slots=True)
class Shape:
    """Moment estimates of skewness and of excess kurtosis."""

    n: int
    skewness: float
    kurtosis: float

    @classmethod
    def from_powers(cls, n: int, powers: Floats) -> Shape:
        m1, m2, m3, m4 = powers / n
        variance = m2 - m1**2
        if variance <= 1e-12 * m2:
            return cls(n, np.nan, np.nan)
        third = m3 - 3 * m1 * m2 + 2 * m1**3
        fourth = m4 - 4 * m1 * m3 + 6 * m1**2 * m2 - 3 * m1**4
        return cls(n, float(third / variance**1.5), float(fourth / variance**2 - 3))

    @property
    def effect(self) -> EffectSize:
        skew = EffectSize(EFFECT, abs(self.skewness), THRESHOLD)
        tails = EffectSize("excess_kurtosis", abs(self.kurtosis), KURTOSIS_THRESHOLD)
        return max(skew, tails, key=lambda effect: effect.value / effect.threshold)

    def z_scores(self) -> tuple[float, float]:
        """D'Agostino's for the skewness, and Anscombe and Glynn's for the kurtosis."""
        n = float(self.n)
        if n < 8:
            return np.nan, np.nan
        y = self.skewness * np.sqrt((n + 1) * (n + 3) / (6 * (n - 2)))
        beta = 3 * (n * n + 27 * n - 70) * (n + 1) * (n + 3)
        beta /= (n - 2) * (n + 5) * (n + 7) * (n + 9)
        w2 = np.sqrt(2 * (beta - 1)) - 1
        z_skew = np.arcsinh(y * np.sqrt((w2 - 1) / 2)) / np.sqrt(np.log(w2) / 2)

        variance = 24 * n * (n - 2) * (n - 3) / ((n + 1) ** 2 * (n + 3) * (n + 5))
        x = (self.kurtosis + 6 / (n + 1)) / np.sqrt(variance)
        skew = 6 * (n * n - 5 * n + 2) / ((n + 7) * (n + 9))
        skew *= np.sqrt(6 * (n + 3) * (n + 5) / (n * (n - 2) * (n - 3)))
        a = 6 + 8 / skew * (2 / skew + np.sqrt(1 + 4 / skew**2))
        root = np.cbrt((1 - 2 / a) / (1 + x * np.sqrt(2 / (a - 4))))
        return float(z_skew), float((1 - 2 / (9 * a) - root) / np.sqrt(2 / (9 * a)))

    def tests(self) -> list[Test]:
        z_skew, z_kurtosis = self.z_scores()
        jarque_bera = self.n / 6 * (self.skewness**2 + self.kurtosis**2 / 4)
        omnibus = z_skew**2 + z_kurtosis**2
        return [
            Test("jarque_bera", jarque_bera, 2, float(special.chdtrc(2, jarque_bera))),
            Test("omnibus", omnibus, 2, float(special.chdtrc(2, omnibus))),
            Test("skewness", self.skewness, None, float(2 * special.ndtr(-abs(z_skew)))),
            Test("kurtosis", self.kurtosis, None, float(2 * special.ndtr(-abs(z_kurtosis)))),
        ]


def shape_departure(trial: TrialFit) -> Departure:
    error = trial.weighted / trial.ols.sigma
    shape = Shape.from_powers(len(error), np.cumprod([error] * 4, axis=0).sum(axis=1))
    return Departure(shape.tests()[1].p_value or 0.0, shape.effect)


def check(model: ExaminedModel) -> Finding:
    shape = Shape.from_powers(model.ols.n_rows, model.evidence.powers)
    jarque_bera, omnibus, *moments = shape.tests()
    tests = [jarque_bera, omnibus]
    if np.isfinite(shape.skewness):
        errors = np.sort(model.trial.weighted)
        errors = (errors - errors.mean()) / errors.std(ddof=1)
        tests += [shapiro_wilk(errors)] if shape.n <= SHAPIRO_MAX_ROWS else []
        tests.append(anderson_darling(errors))
    deciding = next((test for test in tests if test.name == "shapiro_wilk"), omnibus)
    status = Departure(deciding.p_value or 0.0, shape.effect).status
    harm: dict[str, Status] = {}
    message, remedies = "The errors are close enough to a bell curve.", []
    if status != "pass":
        side = "above" if shape.skewness > 0 else "below"
        message = (
            f"The errors are lopsided, with a long tail {side} the predictions "
            f"(skewness {shape.skewness:.2f}). "
            if abs(shape.skewness) > THRESHOLD or shape.effect.name == EFFECT
            else f"Very large errors are {'more' if shape.kurtosis > 0 else 'less'} common than a "
            f"bell curve would have them (excess kurtosis {shape.kurtosis:.1f}). "
        )
        remedies = [Advice("Predict with interval=adaptive, which assumes no bell curve.")]
        harm = {"intervals": status, "coefficients": "warn" if shape.n < MANY_ROWS else "pass"}
        if model.allowance is None:
            message += "Ordinary prediction intervals will not cover what they claim to."
            description = "Use HC3 standard errors, which rest on many rows, not on a bell curve."
            remedies.insert(0, Advice(description, setting(covariance="HC3")))
        else:
            status = "warn"
            message += model.allowance
            message += " Ordinary prediction intervals do not." * (model.penalty is None)
        remedies.insert(0, Advice("", (Change("symmetrise"),)))
    return Finding(status, message, shape.effect, tests + moments, remedies=remedies, harm=harm)
