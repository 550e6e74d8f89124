"""Is any feature very skewed? Least squares does not need it otherwise, so this never fails."""

from app.diagnostics.examined_model import ExaminedModel
from app.diagnostics.finding import Advice, EffectSize, Finding, listing, not_applicable
from app.regression import metrics

EFFECT, THRESHOLD = "skewness", 1.0


def check(model: ExaminedModel) -> Finding:
    if not model.continuous:
        return not_applicable("The model has no continuous feature.", EFFECT, THRESHOLD)
    values = model.evidence.sample.unabsorbed[[column - 1 for column in model.continuous.values()]]
    found = metrics.skewness(values).tolist()
    skewness = dict(zip(model.continuous, found, strict=True))
    terms = {model.terms[term].name: value for term, value in skewness.items()}
    effect = EffectSize(EFFECT, max(map(abs, found)), THRESHOLD)
    skewed = sorted(
        (t for t in skewness if abs(skewness[t]) > THRESHOLD), key=lambda t: -abs(skewness[t])
    )
    if not skewed:
        return Finding("pass", "No feature is strongly skewed.", effect, terms=terms)
    message = (
        f"Strongly skewed: {listing([model.terms[term].name for term in skewed])}. Least squares "
        "does not need bell-shaped features, but the few large values carry much weight."
    )
    remedies = [Advice("Compare a fit with its log, log1p or sqrt, where the values allow one.")]
    return Finding("warn", message, effect, terms=terms, remedies=remedies)
