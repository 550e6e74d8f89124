"""A solver, a basis or a check needs only to be registered."""

from types import SimpleNamespace

import numpy as np
from numpy.testing import assert_allclose

from app import modelling
from app.data.scanning.table import Table
from app.diagnostics.checks import CHECKS, Assumption
from app.diagnostics.finding import Advice, EffectSize, Finding, setting
from app.formula.bases import BASES
from app.modelling.in_memory import FitInMemory
from app.regression.ols import Line
from app.regression.solvers.methods import SOLVERS
from app.regression.solvers.objective import Solved
from app.schemas.fit_request import FitRequest

X = np.random.default_rng(0).uniform(0, 10, 200)
Y = 2 * X + np.random.default_rng(1).normal(size=200)
TABLE = Table.from_data({"x": X, "y": Y})


def test_a_solver(monkeypatch):
    def halve(objective):
        line = Line.from_centred(objective.optimum.centred / 2, objective.ols.shift)
        return Solved(line, caveat="the slopes are halved")

    monkeypatch.setitem(SOLVERS, "halved", halve)
    request = FitRequest(dataset_id="any", target="y").model_copy(update={"method": "halved"})
    fit = FitInMemory(TABLE, request)
    slope = fit.result()["coefficients"][1]
    assert_allclose(slope["estimate"], np.polyfit(X, Y, 1)[0] / 2)
    assert_allclose(np.diff(fit.predict([{"x": 1}, {"x": 2}]).values[0]), slope["estimate"])
    assert slope["std_error"] is None
    assert any("the slopes are halved" in each["message"] for each in fit.result()["warnings"])


def test_a_basis(monkeypatch):
    hinges = SimpleNamespace(
        SIZE="df",
        MAX_SIZE=9,
        learn=lambda values, size: [np.quantile(values, np.arange(size) / size).tolist()],
        columns=lambda values, knots: np.maximum(values - np.array(knots).T, 0),
    )
    monkeypatch.setitem(BASES, "hinges", hinges)
    found = modelling.fit(TABLE, {"formula": "y ~ hinges(x, df=2)"}).result()["coefficients"]
    design = np.column_stack([np.ones(200), X - X.min(), np.maximum(X - np.median(X), 0)])
    assert [row["term"] for row in found[1:]] == ["hinges(x, 2)[1]", "hinges(x, 2)[2]"]
    assert_allclose([row["estimate"] for row in found], np.linalg.lstsq(design, Y)[0])


def test_a_check(monkeypatch):
    def check(model):
        message, effect = f"Only {model.ols.n_rows} rows.", EffectSize("shortage", 5, 1)
        return Finding(
            "fail", message, effect, remedies=[Advice("Ask less.", setting(confidence=0.8))]
        )

    module = SimpleNamespace(EFFECT="shortage", THRESHOLD=1, check=check)
    monkeypatch.setitem(CHECKS, "size", Assumption(module, "Enough rows", "fit"))
    verdict = modelling.fit(TABLE, {"target": "y"}).result()["verdict"]
    assert (verdict["primary"], verdict["message"]) == ("size", "Only 200 rows.")
