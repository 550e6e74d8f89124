"""The checks of an automatic model, which see each input's effect as one column."""

from dataclasses import replace
from functools import partial

import numpy as np

from app.arrays import Floats
from app.data.scanning.table_file import Rows
from app.diagnostics.evidence import gather
from app.diagnostics.examined_model import ExaminedModel, TermColumns
from app.diagnostics.finding import Advice, Finding
from app.diagnostics.independence import UNHARMED
from app.diagnostics.performance import Performance
from app.diagnostics.verdict import run_checks
from app.modelling.companions import companions
from app.modelling.examination import as_floats
from app.modelling.fitted_model import FittedModel
from app.modelling.training import Training
from app.regression.absorption import Absorbed
from app.regression.ols import solve
from app.regression.residuals import collect
from app.regression.scan import Block
from app.regression.summary import summarise
from app.sampling import sample_rows
from app.schemas.models import SplitMetrics

MOST_ROWS, MOST_CELLS, RUN = 50_000, 5_000_000, 100
HELD = {
    "homoscedasticity": "The model's prediction intervals allow for that.",
    "normality": "The model's prediction intervals assume no bell curve.",
    "feature_normality": "The inputs' curves follow their ranks, so skew does no harm.",
    "multicollinearity": "Where inputs overlap, they share their effect. Predictions are unharmed.",
}


def check_effects(
    training: Training, model: FittedModel, metrics: SplitMetrics
) -> tuple[ExaminedModel, dict[str, Finding]]:
    """The search has tried what remedies would, so what is left to say is a warning."""
    (names, marks), rows = model.parts, training.sequence
    if (share := min(MOST_ROWS, MOST_CELLS / (len(names) + 1)) / len(rows)) < 1:
        chosen = sample_rows(
            np.arange(len(rows)) // RUN, share
        )  # In runs, to keep their neighbours
        rows = Rows(rows.to_array()[chosen], rows.reordered)
    names = [*names, *(keys.name for keys in model.effects)]
    coefficients = (marks * model.line.estimates)[:, 1:]
    visit = partial(_sum_effects, coefficients=coefficients, absorbed=model.absorbed)
    blocks = Block.join(training.blocks(rows).scan(visit))
    ols = solve(summarise(blocks), intercept=True)
    found = collect(blocks, ols, gather) if ols.has_residuals else None
    train, test = as_floats(metrics["train"]), metrics["test"] and as_floats(metrics["test"])
    unseen, fitted = as_floats(metrics["leave_one_out"] or train), ols.rss / ols.n_rows
    left_out = fitted * unseen["mse"] / (train["mse"] or 1)
    examined = ExaminedModel(
        model.encoder.formula.response.name,
        [TermColumns(name, [at + 1]) for at, name in enumerate(names)],
        ols,
        found,
        Performance(fitted, left_out, left_out, train, unseen, test, bool(model.encoder.inverse)),
        penalty="tuned",
        order_by=model.recipe.order_by,
        read_companions=partial(companions, training),
    )
    return examined, {name: _as_built(name, each) for name, each in run_checks(examined).items()}


def _sum_effects(block: Block, coefficients: Floats, absorbed: Absorbed | None) -> list[Block]:
    """Return the block with one column for each row of `coefficients` and each random intercept."""
    effects = coefficients @ block.data[:-1]
    if absorbed and block.levels is not None:
        effects = np.vstack([effects, absorbed.effects[absorbed.places(block.levels), -1]])
    data = np.vstack([effects, block.unabsorbed[-1]])
    return [Block(data, block.rows, block.weights)]


def _as_built(name: str, found: Finding) -> Finding:
    if name in HELD and found.status in ("warn", "fail"):
        message = f"{found.message.split('. ')[0]}. {HELD[name]}"
        return replace(found, status="warn", message=message, remedies=[], harm=UNHARMED)
    remedies = [Advice(advice.description) for advice in found.remedies if not advice.changes]
    status = "warn" if found.status == "fail" else found.status
    return replace(found, status=status, remedies=remedies)
