"""Yohai's MM estimate with bisquare loss, tuned as robustbase's `lmrob` is.

An S estimate, which half the rows cannot spoil, gives a start and a scale. An M step at that scale
then wins back 95% of the efficiency of least squares.
"""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from app.arrays import Floats, Ints
from app.cancellation import raise_if_cancelled
from app.errors import InvalidError, notice
from app.regression.ols import Line, Ols, solve
from app.regression.residuals import Residuals, collect
from app.regression.scan import Block, Blocks, Sums, gathered
from app.regression.solvers.objective import Objective, Resistance, Solved
from app.regression.solvers.penalty import constrained
from app.regression.summary import Summary, summarise_block

S_TUNING, M_TUNING = 1.54764, 4.685061
OUTLYING = 3.87
"""This many scales out, a row keeps a tenth of its weight."""
R_SQUARED_FACTOR = 1.207617
"""Renaud and Victoria-Feser's, which makes the robust R² consistent at this tuning."""
SEARCHED_ROWS, REFINED_ROWS, REFINED_CELLS = 400, 20_000, 2_000_000
N_STARTS, SEARCH_WORK = 500, 5e8
HEATS, ROUGH_HEATS = [(20, 1), (5, 10)], [(3, 1), (1, 4)]
"""In each heat so many starts go through, after so many steps."""
MAX_STEPS = 500
NORMAL_MEDIAN_DEVIATION = 0.6745
MIN_SCORE_VARIANCE = 1e-9
"""In squared scales. Less than this in some direction means that its rows are fitted exactly."""
TOLERANCES = {"full": 1e-6, "trial": 1e-5, "screen": 1e-2}
"""The last step moves a fitted value by about this share of the scale."""
STEADYING = 1e-9
"""A ridge on each step, which leaves alone whatever the rows that have weight do not determine."""


def closeness(scaled: Floats, tuning: float = M_TUNING) -> Floats:
    """1 − (r/c)², and 0 beyond c. A row's weight is its square, and the loss 1 less its cube."""
    return np.asarray(np.maximum(1 - np.square(scaled.clip(-tuning, tuning) / tuning), 0))


def scores(residuals: Residuals, line: Line, scale: float) -> Floats:
    errors = residuals.weigh(residuals.of(line))
    return errors * closeness(errors / scale) ** 2


def resist(objective: Objective) -> Solved:
    ols, blocks = objective.ols, objective.blocks
    if ols.df_residual < 2:
        detail = "A robust fit needs more rows than coefficients, to have some to set aside."
        raise InvalidError("too_few_rows", detail)
    if not ols.rss:
        return Solved(objective.optimum)
    size = max(min(REFINED_ROWS, REFINED_CELLS // (ols.rank + 1)), 10 * ols.rank)
    sample = gathered(blocks, size / ols.n_rows)
    if len(sample) == ols.n_rows:
        blocks = sample
    residuals, random = Residuals(sample, ols), np.random.default_rng(objective.seed)
    is_rough = objective.effort == "screen"
    move, scale = _s_estimate(residuals.basis, residuals.weighted, random, is_rough)
    start = _moved(ols, ols.line, move)
    if scale <= 1e-9 * ols.sigma:
        tolerance = _compute_exact_fit_tolerance(sample)
        if np.median(np.abs(residuals.of(start))) <= tolerance:
            return _fit_exact_majority(objective, blocks, start, tolerance)
    if len(sample) < ols.n_rows:
        start, scale = _on_all_rows(blocks, ols, start, scale)
    if objective.penalty or objective.bounds is not None:
        start, scale = _constrain_start(objective, blocks, residuals, start, scale)
    line, converged = _m_estimate(objective, blocks, start, scale)
    sums = collect(blocks, ols, partial(_sums, line=line, start=start, scale=scale))
    stopped = None if converged else "the robust fit did not converge"
    return Solved(line, stopped, converged, resistance=_resistance(ols, sums, scale))


def _moved(ols: Ols, line: Line, move: Floats) -> Line:
    return Line.from_centred(line.centred + move @ ols.whitener, ols.shift)


def _compute_exact_fit_tolerance(sample: Block) -> float:
    """Return the size of a residual that is only rounding error.

    It is not relative to sigma, which one extreme outlier can make arbitrarily large.
    """
    response = sample.data[-1]
    median_deviation = np.median(np.abs(response - np.median(response)))
    return float(1e-9 * median_deviation + 1e-13 * np.abs(response).max())


def _fit_exact_majority(
    objective: Objective, blocks: Blocks, exact_fit: Line, tolerance: float
) -> Solved:
    """Apply any penalty and bounds to the rows that `exact_fit` fits without error."""
    line = exact_fit
    if objective.penalty or objective.bounds is not None:
        visit = partial(_summarize_exact_rows, line=exact_fit, tolerance=tolerance)
        line = _solve_constrained(objective, collect(blocks, objective.ols, visit))
    caveat = "half of the rows or more lie exactly on the robust line"
    detail = f"{caveat.capitalize()}, so it ignores all the others. Compare method ols."
    return Solved(line, caveat, warnings=[notice("exact_majority", detail)])


def _summarize_exact_rows(residuals: Residuals, line: Line, tolerance: float) -> Summary:
    is_exact = np.abs(residuals.of(line)) <= 100 * tolerance
    return _summarize_reweighted(residuals, is_exact.astype(float))


def _constrain_start(
    objective: Objective, blocks: Blocks, sample: Residuals, start: Line, scale: float
) -> tuple[Line, float]:
    """Move the S estimate within the penalty and bounds, and enlarge its scale to match.

    At the unconstrained scale, every row could be an outlier of the constrained fit.
    """
    visit = partial(_summary, line=start, scale=scale, tuning=S_TUNING)
    line = _solve_constrained(objective, collect(blocks, objective.ols, visit))
    errors = sample.weigh(np.array([sample.of(start), sample.of(line)]))
    initial_scales = np.median(np.abs(errors), axis=1) / NORMAL_MEDIAN_DEVIATION
    df = len(sample.block) - objective.ols.rank
    free_scale, constrained_scale = _scales(errors, df, initial_scales, 20)
    return line, scale * max(float(constrained_scale / free_scale), 1.0)


def _solve_constrained(objective: Objective, summary: Summary) -> Line:
    """Minimize a reweighted sum of squares within the objective's penalty and bounds."""
    free = solve(summary, intercept=objective.ols.intercept)
    best = constrained(summary, free, objective.scaler, objective.penalty, objective.bounds)
    return best.about(free.shift, objective.ols.shift)


def quick_errors(residuals: Residuals, searched: Ints) -> tuple[Floats, float]:
    """Return every row's error from a rough S estimate on the `searched` ones, and its scale."""
    basis, errors = residuals.basis, residuals.weighted
    move, scale = _s_estimate(basis[:, searched], errors[searched], np.random.default_rng(0), True)
    return errors - move @ basis, scale


def _s_estimate(
    basis: Floats, errors: Floats, random: np.random.Generator, is_rough: bool
) -> tuple[Floats, float]:
    """Salibián-Barrera and Yohai's fast S. Return the move from least squares, and the scale."""
    rank, n = basis.shape
    few = random.permutation(n)[: max(SEARCHED_ROWS, 10 * rank)]
    n_starts = int(min(N_STARTS, SEARCH_WORK / len(few) / rank**2)) // (12 if is_rough else 1)
    # Subsets that miss a rare level take its coefficient from a fit that already resists a little.
    central = np.zeros((2, rank))
    leverage = np.vecdot(basis.T, basis.T)
    inner = (leverage <= np.quantile(leverage, 0.75)) + 1e-3
    for _ in range(5 if is_rough else 20):
        left = errors - central @ basis
        size = np.maximum(np.abs(left), 1e-3 * np.median(np.abs(left)) + 1e-300)
        central += _step(basis, left, np.array([np.ones(n), inner]) * (size.min() / size))
    subsets = random.random((n_starts, n if n <= 2 * len(few) else len(few))).argsort()[:, :rank]
    subsets = subsets if n <= 2 * len(few) else few[subsets]
    rows, left = basis.T[subsets], (errors - central[1] @ basis)[subsets]
    moves = np.vstack([central, central[1] + _step(rows.mT, left, np.ones_like(left))])
    for n_kept, n_steps in ROUGH_HEATS if is_rough else HEATS:
        moves, scales = _improved(basis[:, few], errors[few], moves, n_steps)
        moves = moves[np.argsort(scales)[:n_kept]]
    if is_rough:
        return moves[0], float(scales.min())
    if n > len(few):
        moves, scales = _improved(basis, errors, np.vstack([moves[:2], central[1]]), 3)
        moves = moves[[scales.argmin()]]
    moves, scales = _improved(basis, errors, moves, MAX_STEPS)
    return moves[scales.argmin()], float(scales.min())


def _step(basis: Floats, errors: Floats, weights: Floats) -> Floats:
    """One weighted least-squares step for each row of `errors` and `weights`."""
    raise_if_cancelled()
    weighted = basis * weights[:, None]
    gram = weighted @ basis.mT
    ridge = STEADYING * gram.diagonal(0, 1, 2).mean(axis=1) + 1e-300
    gram += ridge[:, None, None] * np.eye(gram.shape[1])
    return np.asarray(np.linalg.solve(gram, weighted @ errors[:, :, None])[:, :, 0])


def _improved(basis: Floats, errors: Floats, moves: Floats, n_steps: int) -> tuple[Floats, Floats]:
    """Take reweighted steps, each of which lowers the scale, until it settles."""
    df = len(errors) - len(basis)
    left = errors - moves @ basis
    scales = _scales(left, df, np.median(np.abs(left), axis=1) / NORMAL_MEDIAN_DEVIATION, 2)
    for _ in range(n_steps):
        moves = moves + _step(basis, left, closeness(left / scales[:, None], S_TUNING) ** 2)
        left = errors - moves @ basis
        last, scales = scales, _scales(left, df, scales, 2)
        if (np.abs(scales - last) <= 1e-7 * scales).all():
            break
    return moves, _scales(left, df, scales, 3)


def _scales(errors: Floats, df: int, scales: Floats, n_steps: int) -> Floats:
    """Move towards the scale at which the loss sums to half of `df`."""
    scales = np.maximum(scales, 1e-150)
    for _ in range(n_steps):
        scales = _rescaled(scales, _loss(errors / scales[:, None]), df)
    return scales


def _loss(scaled: Floats) -> Floats:
    """Return the S loss, and how fast it falls with the log of the scale."""
    near = closeness(scaled, S_TUNING)
    square, cube = np.vecdot(near, near), np.vecdot(near * near, near)
    return np.array([scaled.shape[-1] - cube, 6 * (square - cube)])


def _rescaled(scales: Floats, loss: Floats, df: float) -> Floats:
    """Newton's step, held short."""
    step = (loss[0] - df / 2) / np.maximum(loss[1], 1e-9)
    return np.asarray(np.maximum(scales * np.exp(step.clip(-0.5, 0.5)), 1e-150))


def _on_all_rows(blocks: Blocks, ols: Ols, line: Line, scale: float) -> tuple[Line, float]:
    """The scale is at its least, so it hardly feels what is left of the sample's error."""
    for _ in range(MAX_STEPS):
        sums = collect(blocks, ols, partial(_reweighted, line=line, scale=scale, tuning=S_TUNING))
        assert sums.loss is not None
        last, scale = scale, float(_rescaled(np.array(scale), sums.loss, ols.df_residual))
        line = _moved(ols, line, sums.move)
        if abs(scale - last) < 1e-3 * scale:
            break
    return line, scale


@dataclass(frozen=True)
class _Reweighted(Sums):
    gram: Floats
    pull: Floats
    loss: Floats | None

    @property
    def move(self) -> Floats:
        steadied = self.gram + STEADYING * np.eye(len(self.gram))
        return np.asarray(np.linalg.solve(steadied, self.pull))


def _reweighted(residuals: Residuals, line: Line, scale: float, tuning: float) -> _Reweighted:
    errors = residuals.weigh(residuals.of(line))
    near = closeness(errors / scale, tuning)
    pull = residuals.project(residuals.weigh(errors * near * near)[None])[0]
    loss = _loss(errors / scale) if tuning == S_TUNING else None
    return _Reweighted(residuals.gram(residuals.weigh(near)), pull, loss)


def _m_estimate(
    objective: Objective, blocks: Blocks, line: Line, scale: float
) -> tuple[Line, bool]:
    ols, penalty, bounds = objective.ols, objective.penalty, objective.bounds
    enough = TOLERANCES[objective.effort] * scale * np.sqrt(ols.n_rows)
    for _ in range(MAX_STEPS):
        objective.checkpoint()
        last = line
        if penalty or bounds is not None:
            visit_rows = partial(_summary, line=line, scale=scale, tuning=M_TUNING)
            line = _solve_constrained(objective, collect(blocks, ols, visit_rows))
        else:
            visit = partial(_reweighted, line=line, scale=scale, tuning=M_TUNING)
            line = _moved(ols, line, collect(blocks, ols, visit).move)
        if np.linalg.norm(ols.factor @ (line.centred - last.centred)[ols.kept]) < enough:
            return line, True
    return line, False


def _summary(residuals: Residuals, line: Line, scale: float, tuning: float) -> Summary:
    scaled_residuals = residuals.weigh(residuals.of(line)) / scale
    return _summarize_reweighted(residuals, closeness(scaled_residuals, tuning))


def _summarize_reweighted(residuals: Residuals, sqrt_weights: Floats) -> Summary:
    # No weight is zero, so that a block or a level of only outliers still has a mean.
    weights = residuals.weigh(sqrt_weights + 1e-8) ** 2
    return summarise_block(replace(residuals.block, weights=weights), triangular=True)


@dataclass(frozen=True)
class _RobustSums(Sums):
    slope: Floats
    scores: Floats
    tilts: Floats
    weighted_gram: Floats
    loss: Floats
    fit: Floats


def _sums(residuals: Residuals, line: Line, start: Line, scale: float) -> _RobustSums:
    scaled, first = (residuals.weigh(residuals.of(each)) / scale for each in (line, start))
    near, basis = closeness(scaled), residuals.basis
    score, slope = scaled * near * near, near * (5 * near - 4)
    loss = 1 - closeness(first, S_TUNING) ** 3
    # As in lmrob, R² has the robustness weights alone, and a response that includes any offset.
    weights = near**2
    response = residuals.response - residuals.ols.shift[-1]
    rss = weights @ residuals.of(line) ** 2
    return _RobustSums(
        slope=np.dot(basis * slope, basis.T),
        scores=residuals.gram(residuals.weigh(score)),
        tilts=np.dot(basis, np.array([slope * scaled, score * loss]).T).T,
        weighted_gram=residuals.gram(residuals.weigh(near)),
        loss=np.array([loss @ loss, _loss(first)[1]]),
        fit=np.array([weights.sum(), weights @ response, weights @ response**2, rss]),
    )


def _resistance(ols: Ols, sums: _RobustSums, scale: float) -> Resistance:
    """The covariance is Croux, Dhaene and Hoorelbeke's, which counts the scale's error too."""
    bread = np.asarray(np.linalg.pinv(sums.slope, hermitian=True))
    (tilt, pull), (squares, fall) = sums.tilts @ bread, sums.loss
    tilt /= max(fall, 1e-9)
    middle = bread @ sums.scores @ bread - np.outer(tilt, pull) - np.outer(pull, tilt)
    middle += (squares - ols.n_rows / 4) * np.outer(tilt, tilt)
    if np.linalg.eigvalsh(middle)[0] <= 0:
        middle = bread @ sums.scores @ bread
    weight, total, sum_of_squares, rss = sums.fit
    tss = sum_of_squares - total**2 / weight if ols.intercept else sum_of_squares
    r_squared = (tss - rss) / (tss + rss * (R_SQUARED_FACTOR - 1))
    blind = _find_saturated_directions(sums.scores, sums.weighted_gram)
    return Resistance(scale, float(r_squared), middle * scale**2, bread, blind)


def _find_saturated_directions(score_gram: Floats, weighted_gram: Floats) -> Floats | None:
    """Return the directions in which the retained rows leave no residual to estimate a variance.

    They are those of rows of leverage 1 once the outliers have lost their weight. Both arguments
    have shape (rank, rank), and the result has a unit row for each direction.
    """
    weights, axes = np.linalg.eigh(weighted_gram)
    whitening = axes / np.sqrt(np.maximum(weights, 1e-14))
    variances, rotation = np.linalg.eigh(whitening.T @ score_gram @ whitening)
    is_saturated = variances < MIN_SCORE_VARIANCE
    if not is_saturated.any():
        return None
    directions = (whitening @ rotation[:, is_saturated]).T
    return np.asarray(directions / np.linalg.norm(directions, axis=1, keepdims=True))
