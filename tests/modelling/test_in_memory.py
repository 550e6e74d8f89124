"""The modelling core, with no server, database or store."""

import gc
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from sklearn.linear_model import ElasticNet
from sklearn.model_selection import train_test_split
from statsmodels.stats.anova import anova_lm

from app import modelling
from app.data.parsed import read_records
from app.data.scanning.table import Table
from app.modelling.analysis.anova import anova
from app.modelling.analysis.observations import observations
from app.modelling.artifact import from_artifact, to_artifact
from app.modelling.prediction.predictor import Predictor
from app.modelling.training import Training
from app.schemas.predict_options import PredictOptions
from app.settings import Settings

N = 240
RANDOM = np.random.default_rng(5)
DATA = pd.DataFrame(
    {
        "x": RANDOM.normal(3, 2, N),
        "z": RANDOM.uniform(1, 9, N),
        "g": RANDOM.choice(list("abc"), N),
        "w": RANDOM.uniform(0.5, 2, N),
        "firm": np.arange(N) % 60,
    }
).assign(y=lambda d: 1 + d.x - np.log(d.z) + (d.g == "b") + RANDOM.normal(size=N))
FORMULA = "y ~ g + x + z"
NEW = [{"x": 1.0, "z": 2.0, "g": "b"}, {"x": 6.0, "z": 8.5, "g": "a"}]


@pytest.fixture(scope="module", params=[None, 7], ids=["one block", "many blocks"])
def table(request):
    return Table.from_data(DATA, Settings(block_rows=request.param))


def column(fit, name):
    return [row[name] for row in fit.result()["coefficients"]]


@pytest.mark.parametrize(
    ("options", "theirs"),
    [
        ({}, {}),
        *(({"covariance": kind}, {"cov_type": kind}) for kind in ("HC0", "HC1", "HC2", "HC3")),
        (
            {"covariance": "HAC", "max_lags": 3},
            {"cov_type": "HAC", "cov_kwds": {"maxlags": 3, "use_correction": False}},
        ),
        (
            {"covariance": "cluster", "cluster": "firm"},
            {"cov_type": "cluster", "cov_kwds": {"groups": DATA.firm}},
        ),
    ],
)
@pytest.mark.parametrize("weights", [None, "w"])
def test_estimates_and_errors_equal_statsmodels(table, options, theirs, weights):
    fit = modelling.fit(table, {"formula": FORMULA, "weights": weights, **options})
    expected = smf.wls(FORMULA, DATA, weights=DATA.w if weights else 1.0).fit(**theirs)
    assert_allclose(column(fit, "estimate"), expected.params, rtol=1e-10)
    assert_allclose(column(fit, "std_error"), expected.bse, rtol=1e-9)


@pytest.mark.parametrize(("interval", "theirs"), [("confidence", "mean"), ("prediction", "obs")])
def test_intervals_equal_statsmodels(table, interval, theirs):
    found = modelling.fit(table, {"formula": FORMULA}).predict(NEW, interval=interval, level=0.9)
    frame = smf.ols(FORMULA, DATA).fit().get_prediction(pd.DataFrame(NEW)).summary_frame(0.1)
    assert_allclose(found.values.T, frame[["mean", f"{theirs}_ci_lower", f"{theirs}_ci_upper"]])


def test_anova_and_influence_equal_statsmodels(table):
    fit, theirs = modelling.fit(table, {"formula": FORMULA}), smf.ols(FORMULA, DATA).fit()
    assert_allclose([t["f_statistic"] for t in anova(fit)["items"]], anova_lm(theirs, typ=2).F[:3])
    rows, influence = observations(fit, "train", "row", N, None)["items"], theirs.get_influence()
    assert_allclose([row["leverage"] for row in rows], influence.hat_matrix_diag)
    assert_allclose([row["cooks_distance"] for row in rows], influence.cooks_distance[0])


@pytest.mark.parametrize("method", ["ols", "gradient_descent"])
@pytest.mark.parametrize("mix", [0.3, 1.0])
def test_penalties_equal_scikit_learn(table, method, mix):
    penalty = {"kind": "elastic_net", "alpha": 0.2, "l1_ratio": mix}
    request = {"formula": "y ~ x + z + w", "penalty": penalty, "scaling": "none", "method": method}
    theirs = ElasticNet(alpha=0.2, l1_ratio=mix, tol=1e-12).fit(DATA[["x", "z", "w"]], DATA.y)
    found = column(modelling.fit(table, request), "estimate")
    assert_allclose(found, [theirs.intercept_, *theirs.coef_], atol=1e-5)


def test_it_answers_as_the_service_does(api):
    request = {"formula": "y ~ g * x + poly(z, 2)", "test_size": 0.2}
    served, found = api.fit(DATA, **request), modelling.fit(Table.from_data(DATA), request).result()
    assert found == {name: served[name] for name in found}


def test_checks_that_were_put_off_are_the_same(table):
    sound = {"formula": "y ~ g + x + log(z)"}  # A remedy would repeat `diagnose`.
    now, later = modelling.fit(table, sound), modelling.fit(table, sound | {"diagnose": False})
    assert later.result()["verdict"] is None
    assert later.diagnosed() == now.diagnosed()


def test_an_artifact_is_a_whole_predictor(table):
    fit = modelling.fit(table, {"formula": FORMULA})
    restored = Predictor(from_artifact(to_artifact(fit.predictor.model)))
    options = PredictOptions(interval="adaptive")
    frame, _ = read_records(NEW, restored.layout_for(options), restored.reading())
    assert restored.is_prepared(options)
    assert_allclose(
        restored.predict(frame, options).values, fit.predict(NEW, interval="adaptive").values
    )


def test_an_artifact_outlives_the_request_and_the_rule_that_chose_its_rows(table):
    model = modelling.fit(table, {"formula": FORMULA, "test_size": 0.25, "seed": 3}).predictor.model
    model.recipe.request.update(seed=4, test_size="no longer valid", retired_field=1)
    selection = Training.reopen(table, from_artifact(to_artifact(model))).selection
    train, test = train_test_split(np.arange(N), test_size=0.25, random_state=3)
    assert selection.train.to_array().tolist() == sorted(train)
    assert selection.test.to_array().tolist() == sorted(test)


def test_a_table_that_is_dropped_leaves_no_file():
    table = Table.from_data(DATA)
    modelling.fit(table, {"target": "y"})
    held = table.file.store
    assert held.directory.exists()
    del table
    gc.collect()
    assert not held.directory.exists()


def test_the_core_loads_no_database_or_web_framework():
    code = "import sys, app.modelling; print({'sqlalchemy', 'fastapi', 'obstore'} & {*sys.modules})"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"


@pytest.mark.parametrize("where", [None, "z > 2"])
def test_rows_in_an_order_of_their_own_are_dealt_to_many_parts(monkeypatch, tmp_path, where):
    monkeypatch.setattr("app.data.scanning.table_file.GATHER_CELLS", 60)
    request = {"formula": FORMULA, "order_by": "w", "covariance": "HAC", "max_lags": 3}
    table = Table.from_data(DATA, Settings(block_rows=7))
    table.scanner.scratch_directory = tmp_path / "removed by a cleaner"
    fit = modelling.fit(table, request | {"where": where})
    theirs = smf.ols(FORMULA, DATA.query(where or "z > 0").sort_values("w")).fit(
        cov_type="HAC", cov_kwds={"maxlags": 3, "use_correction": False}
    )
    assert_allclose(column(fit, "std_error"), theirs.bse, rtol=1e-9)
