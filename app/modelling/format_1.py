"""Bringing an artifact of format 1 up to today's, so that it answers as it did."""

import math

import numpy as np
import orjson

from app.arrays import Ints
from app.jsontext import Body, to_json
from app.modelling.artifact import Artifact
from app.modelling.computed_columns import numbers
from app.modelling.plan import Plan
from app.modelling.recipe import Recipe
from app.modelling.selection import Split, absent, order_of


def upgrade(stored: Artifact, alpha: float | None) -> Artifact:
    """Format 1 gave new rows the weight 1, and kept a penalty's alpha only in the fit's reply."""
    small: Body = orjson.loads(stored["description"])
    encoder, asked = small["encoder"], small["request"]["penalty"]
    small |= encoder | {"constants": encoder["recurrences"], "recipe": Recipe.of(small["request"])}
    small |= dict.fromkeys(["penalty", "weights", "spread", "scale", "robust_r_squared"])
    small |= dict.fromkeys(["errors", "response_range", "limits"])
    small["formula"] += [[], [], False]
    small |= {"has_checks": False, "statistics": {}, "example": {}}
    small["caveat"] = None if small["converged"] else "descent did not converge"
    if asked:
        mix = 0.5 if asked["l1_ratio"] is None else asked["l1_ratio"]
        mix = {"ridge": 0.0, "lasso": 1.0}.get(asked["kind"], mix)
        small["penalty"] = {"alpha": alpha, "l1_ratio": mix}
    return stored | {"description": to_json(small), "split": None, "absorbed": None, "groups": None}


def split_of(plan: Plan) -> Split:
    """Format 1 kept no rows, so this repeats its rule, in which `exclude_rows` went first."""
    request, file = plan.recipe.request, plan.dataset.file
    train, test = np.ones(file.n_rows, dtype=bool), np.zeros(file.n_rows, dtype=bool)
    train[request["exclude_rows"] or []] = False
    if plan.weights:
        train &= numbers(plan.dataset, plan.weights) != 0
    for column in plan.essential + (plan.inputs if request["missing"] != "impute" else []):
        if column.n_missing:
            train &= ~absent(file, column)
    rows: Ints = np.flatnonzero(train)
    if request["split"] == "random":
        rows = rows[np.random.RandomState(request["seed"]).permutation(len(rows))]
    else:
        order = order_of(file, plan.order_by) if plan.order_by else None
        rows = (rows if order is None else order[train[order]])[::-1]
    test[rows[: math.ceil(request["test_size"] * len(rows))]] = True
    return Split.of(train & ~test, test)
