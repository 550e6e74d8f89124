"""Do a few rows decide the result?"""

import numpy as np

from app.arrays import Floats, Mask
from app.diagnostics.examined_model import ExaminedModel
from app.diagnostics.finding import (
    SIGNIFICANT,
    SUGGESTIVE,
    Advice,
    Change,
    Departure,
    EffectSize,
    Finding,
    Test,
    likelihood_gain,
    listing,
    setting,
)
from app.diagnostics.masking import GAP, SHIFT, find_masked, joint_pull
from app.errors import MAX_LISTED
from app.regression.inference import t_p_value
from app.regression.residuals import Residuals

EFFECT, THRESHOLD = "cooks_distance", 0.5
SHARE_THRESHOLD = 0.05
MAX_ROWS = 10
FEWEST_FOR_PAIRS = 20


def check(model: ExaminedModel) -> Finding:
    ols = model.ols
    if model.set_aside is not None and model.set_aside.size:
        return _resisted(model.set_aside.tolist(), ols.n_rows)
    extremes = Residuals(model.evidence.extremes, ols)
    rows, cook = extremes.block.rows, extremes.cooks_distance
    size = np.abs(extremes.studentized)
    p_values = np.minimum(t_p_value(size, ols.df_residual - 1) * ols.n_rows, 1)
    top = int(size.argmax())
    tests = [
        Test("outlier", float(extremes.studentized[top]), ols.df_residual - 1, float(p_values[top]))
    ]

    outlying = p_values < (SIGNIFICANT if p_values[top] < SIGNIFICANT else SUGGESTIVE)
    apart = outlying & _stand_apart(size)
    share = min(float((extremes.standardized[apart] ** 2).sum() / ols.df_residual), 1.0)
    pull = EffectSize(EFFECT, float((cook[outlying] if outlying.any() else cook).max()), THRESHOLD)
    noise = EffectSize("share_of_squared_error", share, SHARE_THRESHOLD)
    effect = pull if pull.value > THRESHOLD or share < SHARE_THRESHOLD / 2 else noise
    status = Departure(float(p_values[top]), effect).status
    if status != "fail" and (alone := _isolated(model, extremes, tests, effect)):
        return alone
    together, pair = joint_pull(extremes)
    is_paired = ols.n_rows >= FEWEST_FOR_PAIRS and max(cook.max(), THRESHOLD) * 2 < together
    if status != "fail" and is_paired:
        status, named = "warn", np.isin(rows, pair)
        effect = EffectSize(EFFECT, together, THRESHOLD)
        harm = "The coefficients lean heavily on {} together, though each hides the other's pull."
    elif status == "pass" and cook.max() <= 2 * THRESHOLD:
        return Finding(status, "No row, or handful of rows, decides the fit.", effect, tests)

    elif status == "pass":
        status, named = "warn", cook > 2 * THRESHOLD
        effect = EffectSize(EFFECT, float(cook.max()), THRESHOLD)
        harm = "The coefficients lean heavily on {}, with features far from the rest."
    elif effect is pull:
        named = apart | (outlying & (cook > THRESHOLD / 5))
        harm = "The fit is pulled off course by {}, far from the pattern of the rest."
    else:
        named = apart
        harm = (
            f"{share:.0%} of the squared error comes from {{}}, far from the pattern of the rest."
        )
    concerned = rows[named][np.argsort(-cook[named])][:MAX_ROWS].tolist()
    message = harm.format(_rows(concerned))
    return Finding(
        status,
        message,
        effect,
        tests,
        rows=concerned,
        remedies=[_resisting([]), *_propose_review(model, concerned), _comparing(model, concerned)],
        weight=likelihood_gain(share),
    )


def with_masked(model: ExaminedModel, found: Finding) -> Finding:
    """Look from a robust fit too. That is slower, so it is for a model that gives cause."""
    if model.set_aside is not None or not (masked := find_masked(model)):
        return found
    rows = masked.rows.tolist()
    share = len(rows) / len(model.trial.block)
    subject = f"About {share:.0%} of the rows" if model.is_sampled else _rows(rows).capitalize()
    message = (
        f"{subject} lie far from the pattern of the rest, and pull the "
        "fit towards themselves. They hide each other: only a robust fit shows them all."
    )
    remedies = [_resisting(rows), *_propose_review(model, rows)]
    if not model.is_sampled:
        remedies.append(_comparing(model, rows))
    effect = EffectSize("shift_of_the_line", masked.shift, SHIFT)
    return Finding(
        "fail", message, effect, found.tests, rows=rows, remedies=remedies, weight=masked.weight
    )


def _resisting(outliers: list[int]) -> Advice:
    description = (
        "Use a robust fit, which follows the bulk of the rows and gives far ones no weight."
    )
    return Advice(description, (Change("robust", rows=tuple(outliers)),))


def _propose_review(model: ExaminedModel, rows: list[int]) -> list[Advice]:
    """Return the remedies that keep the influential `rows` at their full weight."""
    verification = Advice(
        f"Check {_rows(rows)} against the source, and correct any value that is wrong. Keep "
        "values that are real: without them, estimates of a mean are biased."
    )
    if model.allowance:
        return [verification]
    description = (
        "Use HC3 standard errors. The estimates stay the same, and their intervals include the "
        "uncertainty that influential rows add."
    )
    return [Advice(description, setting(covariance="HC3")), verification]


def _comparing(model: ExaminedModel, rows: list[int]) -> Advice:
    return Advice(
        f"Compare a fit without {_rows(rows)}. Be careful: drop a row only if it is a mistake or "
        "belongs to another population, or the model will look better than it is.",
        _leaving_out(model, rows),
    )


def _resisted(rows: list[int], n_others: int) -> Finding:
    share = len(rows) / (len(rows) + n_others)
    message = (
        f"The robust fit sets aside {_rows(rows)} ({share:.1%} of the rows), far from the pattern "
        "of the rest. It describes the others, and the checks are of those."
    )
    advice = Advice("Check them against the source. If they are real, new rows may be like them.")
    effect = EffectSize("share_set_aside", share, SHARE_THRESHOLD)
    return Finding("warn", message, effect, rows=rows[:MAX_LISTED], remedies=[advice])


def _leaving_out(model: ExaminedModel, rows: list[int]) -> tuple[Change, ...]:
    """A term that only these rows inform goes with them. A category just loses a level."""
    exclusion = Change("exclude", rows=tuple(rows))
    terms = _find_dependent_terms(model, rows)
    return (exclusion, Change("drop", terms)) if terms else (exclusion,)


def _find_dependent_terms(model: ExaminedModel, rows: list[int]) -> tuple[int, ...]:
    """Return the indices of the droppable terms that are aliased without `rows`."""
    trial = model.trial_with_extremes
    aliased_columns = np.setdiff1d(trial.ols.kept, trial.without(rows).ols.kept)
    return tuple(
        index
        for index, term in enumerate(model.terms)
        if np.isin(term.columns, aliased_columns).any()
        and not (term.contrasts or term.implicit or term.focused or term.bounded)
    )


def _rows(rows: list[int]) -> str:
    return f"row{'s' * (len(rows) > 1)} {listing(rows)}"


def _stand_apart(size: Floats) -> Mask:
    """Mark the largest residuals down to the last wide gap; a long tail has no such gap."""
    ordered = np.sort(size)[::-1][: MAX_ROWS + 1]
    gaps = np.flatnonzero(ordered[:-1] > GAP * ordered[1:])
    return np.asarray(size >= (ordered[gaps[-1]] if gaps.size else np.inf))


def _isolated(
    model: ExaminedModel, extremes: Residuals, tests: list[Test], effect: EffectSize
) -> Finding | None:
    """Report rows of leverage 1, which the fit passes through whatever their value."""
    isolated, whitener = extremes.isolated, model.ols.whitener
    if not isolated.any():
        return None
    rows = extremes.block.rows[isolated]
    reliance = np.abs(extremes.basis[:, isolated].T @ whitener)
    relies = reliance > 0.5 * np.linalg.norm(whitener, axis=0)
    for term in model.terms:
        deciding = sorted(rows[relies[:, term.columns].any(axis=1)].tolist())
        if deciding and not model.is_indicator(term):
            message = (
                f"The effect of {term.name} rests on {_rows(deciding)} alone: the other rows say "
                "next to nothing about it."
            )
            advice = Advice(
                f"Check {_rows(deciding)}, and collect rows in which {term.name} varies."
            )
            remedies = [advice, _comparing(model, deciding)]
            if dependent_terms := _find_dependent_terms(model, deciding):
                names = listing([model.terms[index].name for index in dependent_terms])
                description = f"Drop {names}, which the other rows cannot estimate."
                changes = (Change("drop", dependent_terms),)
                remedies.insert(0, Advice(description, changes, requires_gain=False))
            effect = EffectSize("leverage", 1.0, 0.99)
            return Finding("fail", message, effect, tests, rows=deciding, remedies=remedies)
    named = sorted(rows.tolist())
    message = (
        f"The fit passes exactly through {_rows(named)}, each alone in its group, so those "
        "groups' coefficients rest on one row."
    )
    advice = Advice("Pool rare levels with min_level_count.")
    return Finding("warn", message, effect, tests, rows=named, remedies=[advice])
