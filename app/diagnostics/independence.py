"""Does one row's error tell anything about another's?"""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy import special

from app.arrays import Floats, code_order
from app.diagnostics.auxiliary import Products
from app.diagnostics.evidence import TESTED_LAGS, Evidence
from app.diagnostics.examined_model import Companion, ExaminedModel
from app.diagnostics.finding import (
    Advice,
    Change,
    Departure,
    EffectSize,
    Finding,
    Status,
    Test,
    likelihood_gain,
    listing,
    setting,
)
from app.diagnostics.sequence import cause_of, lag_one, wanders
from app.diagnostics.sharing import Sharing, find_sharing
from app.regression.absorption import is_nested
from app.regression.sandwich import MAX_HAC_LAGS, default_lags

EFFECT, THRESHOLD = "autocorrelation", 0.2
ENOUGH_COVERED = 0.75
"""The share of the variance that HAC errors must count, of what well-chosen lags would."""


MANY_CLUSTERS = 15
BUNCHED = 2.5
UNHARMED: dict[str, Status] = {"predictions": "pass", "intervals": "pass", "coefficients": "pass"}
HARM_DONE = "so standard errors and p-values cannot be taken at face value"
IN_TIME = Advice("A trend, a season such as month(date), or an earlier value may explain it.")


def check(model: ExaminedModel) -> Finding:
    found = _in_sequence(model)
    sharing = None if model.penalty else find_sharing(model)
    if sharing:
        p_value = sharing.departure.p_value
        found.tests.append(Test("between_groups", sharing.statistic, sharing.n_levels - 1, p_value))
    is_timed = found.in_time and model.covariance != "cluster"
    if sharing and (sharing.status == "fail" or (sharing.status, found.status) == ("warn", "pass")):
        # In one series, years or seasons have alike errors just because they are runs of time.
        if not (is_timed and (sharing.column.in_runs or sharing.column.is_time)):
            found = _in_groups(model, sharing, found.tests)
    elif found.status == "pass":
        found = _by_date(model, found)
    return _with_untested(model, found)


def _in_groups(model: ExaminedModel, sharing: Sharing, tests: list[Test]) -> Finding:
    name, effect = sharing.column.name, sharing.departure.effect
    message = (
        f"Rows that share {name} have alike errors (correlation {effect.value:.2f}), so they carry "
        "less information than they seem to."
    )
    if sharing.factor > 1.1:
        message += f" Standard errors should be up to {sharing.factor:.1f} times as large."
    absorbing = Advice(
        f"Absorb {name} as a fixed effect. That compares rows only within each {name}, and "
        "predicts only for known ones.",
        (Change("absorb", options={"column": name}),),
    )
    remedies = [_clustering(model, sharing.column), absorbing]
    remedies = remedies if sharing.n_levels >= MANY_CLUSTERS else remedies[::-1]
    weight = likelihood_gain(effect.value)
    return Finding(
        sharing.status, message, effect, tests, remedies=remedies, weight=weight, shared=name
    )


def _clustering(model: ExaminedModel, column: Companion) -> Advice:
    """Clusters that lie within the new ones give way to them, and others stay as a second way."""
    kept = [
        c.name
        for c in model.companions
        if c.name in model.clusters and not is_nested(c.codes, column.codes)
    ]
    names = [*kept[:1], column.name]
    changes = setting(covariance="cluster", cluster=names if kept else column.name)
    return Advice(f"Cluster the standard errors by {listing(names)}.", changes)


def _by_date(model: ExaminedModel, found: Finding) -> Finding:
    """The file's order may hide a series that a column of dates would put in order."""
    n = len(model.trial.block)
    if model.order_by or model.penalty or model.is_sampled or model.covariance == "cluster":
        return found
    for column in model.companions:
        is_series = column.is_time and column.is_number and column.codes.max() > n / 2
        if not is_series or column.is_sorted:
            continue
        size = lag_one(model.trial.weighted[code_order(column.codes)])
        effect = EffectSize(EFFECT, size, THRESHOLD)
        if Departure(2 * special.ndtr(-size * np.sqrt(n)), effect).status == "fail":
            message = (
                f"In the order of {column.name}, the errors of neighbouring rows are correlated "
                f"({size:.2f}), {HARM_DONE}."
            )
            remedies = [_propose_covariance(model, _lags_for(size, 1, n), column), IN_TIME]
            return replace(found, status="fail", message=message, effect=effect, remedies=remedies)
    return found


def _ordering(time: Companion | None) -> dict[str, str]:
    return {"order_by": time.name} if time and time.is_number else {}


def _has_tied_times(model: ExaminedModel, time: Companion | None) -> bool:
    """Whether rows share a time under `order_by`, or else under the proposed `time` column."""
    time_name = model.order_by or _ordering(time).get("order_by")
    return time_name is not None and model.has_tied_values(time_name)


def _propose_covariance(model: ExaminedModel, lags: int, time: Companion | None) -> Advice:
    """Return the standard errors that allow for autocorrelation in this layout of rows."""
    description = f"Use HAC standard errors with {lags} lags"
    options: dict[str, Any] = {"covariance": "HAC", "max_lags": lags}
    if len(model.series_names) == 1:
        (name,) = model.series_names
        if model.series_count >= MANY_CLUSTERS and name not in model.clusters:
            clustered = setting(covariance="cluster", cluster=name)
            return Advice(f"Cluster the standard errors by {name}.", clustered)
        if not model.has_repeated_times:
            return Advice(f"{description}, within each {name}.", setting(**options, panel_id=name))
    ordering = _ordering(time)
    if _has_tied_times(model, time):
        if model.order_by or not (time and time.is_sorted):
            return _propose_for_tied_times(model, model.order_by or ordering["order_by"])
        ordering = {}  # The file's own order also settles the ties.
    order = f"in the order of {ordering['order_by']}" if ordering else "for rows in time order"
    return Advice(f"{description}, {order}.", setting(**options, **ordering))


def _propose_for_tied_times(model: ExaminedModel, time_name: str) -> Advice:
    panel_hint = "If the rows are several series, set panel_id and use HAC standard errors."
    time = next((column for column in model.companions if column.name == time_name), None)
    if time is None or time.codes.max() + 1 < MANY_CLUSTERS or time_name in model.clusters:
        return Advice(f"Several rows have the same {time_name}. {panel_hint}")
    clustering = _clustering(model, time)
    return replace(clustering, description=f"{clustering.description} {panel_hint}")


def _in_sequence(model: ExaminedModel) -> Finding:
    n, sums = model.ols.n_rows, model.evidence.autocovariances
    total, lag_one = sums.total[:2]
    first, last = sums.head[0], sums.tail[-1]
    durbin_watson = (2 * (total - lag_one) - first**2 - last**2) / total

    with_design = np.array([model.evidence.lagged_design.total, np.zeros(model.ols.rank)])
    inner = np.array([[total - last**2, lag_one], [lag_one, total]])
    godfrey = float(n * Products(with_design, inner).regress([0]).explained / total)
    godfrey_p = float(special.chdtrc(1, godfrey))

    lags = np.arange(1, max(min(TESTED_LAGS, n // 5), 1) + 1)
    correlations = sums.total[lags] / total
    box = float(n * (n + 2) * (correlations**2 / (n - lags)).sum())
    box_p = float(special.chdtrc(len(lags), box))

    # Taking out a level's mean leaves its rows negatively correlated, whatever they were.
    sizes = correlations.clip(0) if model.trial.block.levels is not None else np.abs(correlations)
    strongest, size = int(sizes.argmax()), float(sizes.max())
    # Ljung-Box runs hot in its far tail, so it gets the smaller part of the allowance.
    p_value = max(min(godfrey_p / 0.8, box_p / 0.2), _under_a_fan(model, strongest + 1))
    departure = Departure(p_value, EffectSize(EFFECT, size, THRESHOLD))
    if departure.status != "pass" and model.simulate_autocorrelations:
        simulated = model.simulate_autocorrelations()[:, : len(lags)]
        strongest, departure = _discount_induced(correlations, simulated, n, p_value)
        size = departure.effect.value
    tests = [
        Test("durbin_watson", float(durbin_watson)),
        Test("breusch_godfrey", godfrey, 1, godfrey_p),
        Test("ljung_box", box, len(lags), box_p),
    ]
    message = "Each row's error is unrelated to those of the other rows."
    found = Finding(
        departure.status, message, departure.effect, tests, weight=likelihood_gain(size**2)
    )
    if found.status == "pass":
        return found
    apart = "neighbouring rows" if strongest == 0 else f"rows {strongest + 1} apart"
    message = f"The errors of {apart} are correlated ({correlations[strongest]:.2f})"
    return _explained(model, replace(found, message=message), strongest + 1, float(correlations[0]))


def _discount_induced(
    correlations: Floats, simulated: Floats, row_count: int, p_value: float
) -> tuple[int, Departure]:
    """Test the autocorrelations against those of independent errors under the same fixed effects.

    `simulated` has shape (simulation_count, lag_count). Return the index of the strongest lag, and
    its departure, with a Bonferroni p-value that is at least `p_value`.
    """
    induced = simulated.mean(axis=0)
    standard_errors = np.maximum(simulated.std(axis=0), row_count**-0.5)
    sizes = (correlations - induced.clip(0)).clip(0)
    strongest = int(sizes.argmax())
    z_statistic = (correlations - induced)[strongest] / standard_errors[strongest]
    p_value = max(p_value, min(float(special.ndtr(-z_statistic)) * len(sizes), 1.0))
    return strongest, Departure(p_value, EffectSize(EFFECT, float(sizes[strongest]), THRESHOLD))


def _under_a_fan(model: ExaminedModel, lag: int) -> float:
    """Where large errors lie together, a few products decide. Return a p-value that knows it."""
    if model.is_sampled:
        return 0.0
    errors = model.trial.standardized
    products = errors[lag:] * errors[:-lag]
    if products.var() < BUNCHED:
        return 0.0
    return float(2 * special.ndtr(-abs(products.sum()) / np.linalg.norm(products)) * lag)


def _explained(model: ExaminedModel, found: Finding, lag: int, first: float) -> Finding:
    size, start = found.effect.value, found.message
    cause, column = cause_of(model, size, first, THRESHOLD)
    lags, found = _lags_for(size, lag, model.ols.n_rows), replace(found, in_time=cause == "time")
    time = None if model.order_by else column
    is_allowed_for = model.covariance in ("random_walk", "cluster")
    # Many series can be clustered, which counts every lag.
    lags_needed = MAX_HAC_LAGS if model.series_count >= MANY_CLUSTERS else lags
    is_wandering = cause == "time" and wanders(model, first) and not is_allowed_for
    if is_wandering and not model.series_names and not _has_tied_times(model, time):
        message = (
            f"{start}, and they wander rather than return to the line. Series that wander often "
            "seem related when they are not, so this may be a spurious regression. HAC errors do "
            "not cure that."
        )
        allowing = Advice(
            "Use standard errors that allow the errors to be a random walk. A relation that is "
            "still significant then is more than a shared drift.",
            setting(covariance="random_walk", **_ordering(time)),
        )
        changes = Advice("Or upload each row's change from the one before, and model that.")
        remedies = [changes] if model.penalty else [allowing, changes]
        harm: dict[str, Status] = {"predictions": "warn", "intervals": found.status}
        return replace(found, message=message, remedies=remedies, harm=harm)
    if allowance := _allowance(model, model.evidence, lag, lags_needed):
        return replace(found, status="warn", message=f"{start}. {allowance}", harm=UNHARMED)
    if cause == "sorting":
        message = (
            f"{start}, but only because they drift from the first row to the last, as in a file "
            "that is sorted by the target or an input. That does no harm."
        )
        advice = Advice(
            "If the rows are in time order, add a trend, and name the time in order_by."
        )
        return replace(found, status="pass", message=message, remedies=[advice], harm=UNHARMED)
    start += {
        "cluster": " across clusters, which clustered errors do not allow for",
        "HAC": f" for longer than the {model.lags} lags of the HAC errors",
    }.get(model.covariance, "")
    message = f"{start}, {HARM_DONE}."
    if cause == "time":
        return replace(
            found, message=message, remedies=[_propose_covariance(model, lags, time), IN_TIME]
        )
    if column and column.codes.max() + 1 >= MANY_CLUSTERS and not model.clusters:
        message += f" The rows come in runs of one {column.name}."
        remedies = [_clustering(model, column)]
        return replace(found, message=message, remedies=remedies, shared=column.name)
    message += " Nothing shows that the rows are in time order."
    advice = Advice("Cluster by a column that says which rows belong together, or set order_by.")
    return replace(found, status="warn", message=message, remedies=[advice])


def _with_untested(model: ExaminedModel, found: Finding) -> Finding:
    status, message, remedies = found.status, found.message, list(found.remedies)
    if model.untested:
        untested = (
            f"There is no standard error for {listing(list(model.untested))}: each rests on one "
            "or two clusters, which cannot show their own error."
        )
        message = untested if status == "pass" else f"{message} {untested}"
        status = "fail" if status == "fail" else "warn"
        remedies.append(
            Advice("Where that matters, collect more clusters, or cluster by a smaller unit.")
        )
        found = replace(found, harm={**found.harm, "coefficients": status})
    return replace(found, status=status, message=message, remedies=remedies)


def _allowance(model: ExaminedModel, evidence: Evidence, lag: int, lags_needed: int) -> str | None:
    """Say why the correlation at this lag does the model's inference no harm, if it does none."""
    total, covariance = evidence.autocovariances.total[[0, lag]]
    if model.covariance == "random_walk":
        return model.allowance
    if model.covariance == "HAC":
        correlation = abs(covariance / total)
        counted, needed = (_long_run(correlation, lag, n) for n in (model.lags, lags_needed))
        return model.allowance if counted >= ENOUGH_COVERED * needed else None
    if evidence.between_clusters:
        between, squares = evidence.between_clusters.total[lag - 1]
        p_value = 2 * special.ndtr(-abs(between) / np.sqrt(max(squares, 1e-300)))
        left = Departure(p_value, EffectSize(EFFECT, abs(between) / total, THRESHOLD))
        is_within = left.status == "pass" and between / covariance < 0.5
        return model.allowance if is_within else None
    return model.allowance if model.penalty else None


def _long_run(correlation: float, lag: int, lags: int) -> float:
    """The variance that Bartlett weights count, where the correlation repeats at each `lag`."""
    steps = np.arange(1, lags // lag + 1)
    return float(1 + 2 * (1 - steps * lag / (lags + 1)) @ correlation**steps)


def _lags_for(correlation: float, lag: int, n: int) -> int:
    """Andrews's bandwidth for Bartlett weights, treating the errors as AR(1)."""
    rho = min(correlation, 0.97)
    bandwidth = 1.1447 * (4 * rho**2 / (1 - rho**2) ** 2 * n) ** (1 / 3)
    return min(max(int(bandwidth), default_lags(n), 2 * lag), max(n // 4, 1), MAX_HAC_LAGS)
