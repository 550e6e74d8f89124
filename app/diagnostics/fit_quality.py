"""Is the stored line itself any good: did it converge, beat the mean, and hold out of sample?"""

import numpy as np
from scipy import special

from app.diagnostics.examined_model import ExaminedModel
from app.diagnostics.finding import (
    SIGNIFICANT,
    Advice,
    Change,
    EffectSize,
    Finding,
    not_applicable,
    setting,
)
from app.diagnostics.performance import mean_square, press
from app.diagnostics.trial_fit import TrialFit
from app.regression.ols import Ols

EFFECT, THRESHOLD = "r_squared_lost_out_of_sample", 0.4
DESCENT_EXCESS, PENALTY_EXCESS, TEST_EXCESS = 0.01, 0.1, 1.0
"""By what share an RMSE may pass that of least squares, or the test rows' the expected one."""

MANY_SLOPES, MANY_PER_ROW = 5, 0.1
"""With fewer, a penalty has little to gain, and the loss has another cause."""

FEWEST_TEST_ROWS = 10
CAUSE = 1.0
"""The `weight` of a failure that is the line's own, and so comes before any other."""

TUNE = Advice("Let cross-validation choose alpha.", (Change("tune"),))
UNPENALISE = Advice("Fit without the penalty.", setting(penalty=None))
SHRINK = [
    Advice(
        "Shrink the coefficients with a ridge penalty chosen by cross-validation. It predicts "
        "better, but has no p-values.",
        (Change("ridge"),),
    ),
    Advice("Or let a lasso choose among the terms.", (Change("lasso"),)),
    Advice("For p-values, use fewer terms or more rows, or pool levels with min_level_count."),
]


def check(model: ExaminedModel) -> Finding:
    ols = model.ols
    if not model.converged:
        return _unconverged(model)
    if not ols.deviation[-1] or not ols.deviation[1:-1].any():
        return not_applicable("Nothing varies to predict, or to predict from.", EFFECT, THRESHOLD)
    findings = [
        _check_unit_leakage(model),
        _over_penalised(model),
        _out_of_sample(model),
        _on_test_rows(model),
    ]
    order = ("not_applicable", "pass", "warn", "fail")
    return max(filter(None, findings), key=lambda finding: order.index(finding.status))


def is_overfitted(trial: TrialFit) -> bool:
    ols = trial.ols
    errors = ols.rss / ols.n_rows, mean_square(press(trial))
    return _is_overfitted(ols, *(_r_squared(ols, error) for error in errors))


def _r_squared(ols: Ols, mean_square: float) -> float:
    return float(1 - mean_square * ols.n_rows / (ols.weight * ols.deviation[-1] ** 2 or np.nan))


def _unconverged(model: ExaminedModel) -> Finding:
    ols, fitted = model.ols, model.performance.fitted
    excess = float(np.sqrt(fitted * ols.n_rows / ols.rss) - 1) if ols.rss else np.inf
    effect = EffectSize("excess_rmse", excess, DESCENT_EXCESS)
    remedies = [Advice("Let descent tune itself and run to the end.", (Change("converge"),))]
    if excess <= DESCENT_EXCESS:
        message = "Descent stopped short. It predicts nearly as well as it could, but has no tests."
        return Finding("warn", message, effect, remedies=remedies)
    reached, best = (_r_squared(ols, error) for error in (fitted, ols.rss / ols.n_rows))
    message = (
        f"Descent stopped far from the best line: its R² for {model.target} is {reached:.3g}, "
        f"where least squares reaches {best:.3g}. Use neither its coefficients nor its predictions."
    )
    return Finding("fail", message, effect, remedies=remedies, weight=CAUSE)


def _describe_held_out(model: ExaminedModel) -> str:
    unit = model.performance.unit
    return f"levels of {unit} left out" if unit else "rows left out"


def _check_unit_leakage(model: ExaminedModel) -> Finding | None:
    """Report repeated units that `cluster` does not name, if they bias row-wise validation."""
    performance = model.performance
    if performance.row_wise_left_out is None:
        return None
    unit = performance.unit
    fitted = _r_squared(model.ols, performance.fitted)
    by_row = _r_squared(model.ols, performance.row_wise_left_out)
    by_unit = _r_squared(model.ols, performance.left_out)
    message = (
        f"Rows that share {unit} are repeated measurements, so validation by row is optimistic: "
        f"R² is {by_row:.2f} on rows left out, but {by_unit:.2f} on {_describe_held_out(model)}."
    )
    clustering = setting(covariance="cluster", cluster=unit)
    if model.penalty:
        is_failure = by_row - by_unit > THRESHOLD / 2
        tuning = TUNE.changes if model.penalty == "fixed" else ()
        description = f"Set cluster to {unit}, so that alpha is cross-validated on whole units."
        remedies = [Advice(description, (*tuning, *clustering))]
    else:
        is_failure = _is_overfitted(model.ols, fitted, by_unit)
        remedies = [Advice(f"Set cluster to {unit}, so that inference counts units.", clustering)]
        if is_failure:
            description = (
                f"Set cluster to {unit}, and add a ridge penalty that is cross-validated on whole "
                "units. It predicts new units better, but has no p-values."
            )
            remedies.insert(0, Advice(description, (Change("ridge"), *clustering)))
    effect = EffectSize(EFFECT, fitted - by_unit, THRESHOLD)
    if is_failure:
        return Finding("fail", message, effect, remedies=remedies, weight=CAUSE)
    return Finding("warn", message, effect, remedies=remedies)


def _over_penalised(model: ExaminedModel) -> Finding | None:
    if not model.penalty:
        return None
    ols, found = model.ols, model.performance
    own, twin = (_r_squared(ols, error) for error in (found.left_out, found.twin_left_out))
    is_fixed, has_twin = model.penalty == "fixed", ols.df_residual > 1
    with np.errstate(all="ignore"):
        excess = float(np.sqrt(np.divide(found.left_out, found.twin_left_out)) - 1)
    effect = EffectSize("excess_rmse", excess if has_twin else np.nan, PENALTY_EXCESS)
    if is_fixed and _r_squared(ols, found.fitted) < 1e-3:
        message = "The penalty shrinks every slope to nothing, so the model predicts only the mean."
    elif effect.value > PENALTY_EXCESS and twin - own > (1e-3 if is_fixed else 1e-2):
        message = (
            f"The penalty is too strong: on {_describe_held_out(model)} R² is {own:.3g}, where "
            f"least squares reaches {twin:.3g}."
        )
    else:
        return None
    remedies = [TUNE] * is_fixed + [UNPENALISE] * bool(twin > own and not ols.aliased.size)
    if not remedies:
        return Finding("warn", message, effect)
    return Finding("fail", message, effect, remedies=remedies, weight=CAUSE)


def _out_of_sample(model: ExaminedModel) -> Finding:
    ols, found = model.ols, model.performance
    scales = [(_r_squared(ols, found.fitted), _r_squared(ols, found.left_out), "")]
    own, beyond = found.train_metrics["r_squared"], found.left_out_metrics["r_squared"]
    if found.is_transformed and np.isfinite(own - beyond):
        scales.append((own, beyond, " in the target's own units"))
    fitted, left_out, scale = max(scales, key=lambda each: each[0] - each[1])
    effect = EffectSize(EFFECT, fitted - left_out, THRESHOLD)
    rows = f"{ols.rank:,} coefficients on {ols.n_rows:,} rows"
    message = (
        f"R²{scale} is {fitted:.2f} on the training rows, and {left_out:.2f} on "
        f"{_describe_held_out(model)}."
    )
    remedies = {None: SHRINK, "fixed": [TUNE], "tuned": []}[model.penalty]
    if np.isnan(left_out):
        message = "The fit passes through every row, so nothing shows how it does on others."
    if remedies and _is_overfitted(ols, fitted, left_out):
        message = f"With {rows}, the model has learned their noise. {message}"
        return Finding("fail", message, effect, remedies=remedies, weight=CAUSE)
    if np.isnan(left_out):
        return not_applicable(message, EFFECT, THRESHOLD)
    if effect.value > THRESHOLD / 2:
        message = f"The fit looks better than it is. {message}"
        return Finding("warn", message, effect, remedies=remedies if _has_many_slopes(ols) else [])
    _, lowest, scale = min(scales, key=lambda each: each[1])
    if lowest <= 0:
        message = (
            f"The model predicts no better than the mean: R²{scale} is {lowest:.2g} on "
            f"{_describe_held_out(model)}. That need not spoil its tests."
        )
        return Finding("warn", message, effect)
    return Finding("pass", f"The fit holds out of sample. {message}", effect)


def _has_many_slopes(ols: Ols) -> bool:
    return ols.rank - ols.intercept >= max(MANY_SLOPES, MANY_PER_ROW * ols.n_rows)


def _is_overfitted(ols: Ols, fitted: float, left_out: float) -> bool:
    bearable = THRESHOLD if left_out > 0 else THRESHOLD / 2
    return _has_many_slopes(ols) and not fitted - left_out <= bearable


def _on_test_rows(model: ExaminedModel) -> Finding | None:
    test, expected = model.performance.test_metrics, model.performance.left_out_metrics
    if not test or test["n"] < FEWEST_TEST_ROWS or not (model.ols.rss and expected["mae"] > 0):
        return None
    # Absolute errors must agree, so that one wild test row does not condemn the model.
    ratio = min(test["rmse"] / expected["rmse"], test["mae"] / expected["mae"])
    if model.performance.is_transformed and expected["mape"] > 0 and test["mape"] > 0:
        ratio = min(ratio, test["mape"] / expected["mape"])  # Its errors grow with its level.
    p_value = special.fdtrc(test["n"], expected["n"], min(ratio, 1e50) ** 2)
    if not (ratio - 1 > TEST_EXCESS / 2 and p_value < SIGNIFICANT):
        return None
    message = (
        f"The fit does not carry over to the test rows: their RMSE is {test['rmse']:.4g}, where "
        f"the training rows promise {expected['rmse']:.4g}."
    )
    advice = Advice(
        "See how the test rows differ, in the plots with split=test. Powers run wild beyond the "
        "training range, and later rows may follow another pattern."
    )
    is_useless = ratio - 1 > TEST_EXCESS and not test["r_squared"] > 0
    effect = EffectSize("excess_test_error", ratio - 1, TEST_EXCESS)
    whole = Advice("Once you know why, fit on those rows too.", setting(test_size=None, split=None))
    return Finding("fail" if is_useless else "warn", message, effect, remedies=[advice, whole])
