"""Every check, in the order of the report."""

from collections.abc import Sequence
from dataclasses import dataclass
from types import ModuleType

from app.diagnostics import (
    feature_normality,
    fit_quality,
    homoscedasticity,
    independence,
    influence,
    linearity,
    multicollinearity,
    normality,
    zero_mean,
)

USES = ("predictions", "intervals", "coefficients")


@dataclass(frozen=True, slots=True)
class Assumption:
    """`module` has EFFECT, THRESHOLD and `check`. A failure `spoils` some uses.

    An `advisory` one is left out of the verdict.
    """

    module: ModuleType
    title: str
    plot: str
    spoils: Sequence[str] = USES
    needs_errors: bool = True
    advisory: bool = False


CHECKS = {
    "linearity": Assumption(linearity, "Linearity", "residuals"),
    "independence": Assumption(independence, "Independent errors", "acf", USES[2:]),
    "homoscedasticity": Assumption(homoscedasticity, "Even spread", "scale_location", USES[1:]),
    "normality": Assumption(normality, "Normal errors", "qq", USES[1:]),
    "multicollinearity": Assumption(multicollinearity, "Distinct features", "vif", USES[2:], False),
    "zero_mean": Assumption(zero_mean, "Errors centred on zero", "histogram"),
    "influence": Assumption(influence, "Influential rows", "leverage"),
    "feature_normality": Assumption(
        feature_normality, "Shape of the features", "features", advisory=True
    ),
    "fit_quality": Assumption(
        fit_quality, "Quality of the fit", "actual_vs_predicted", USES, False
    ),
}
