"""Comparisons are out of sample, whatever the rows are called."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from sklearn.linear_model import ElasticNet
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from app.regression.solvers.penalty import deal_folds
from tests.support.public import public
from tests.support.server import codes


@pytest.fixture(scope="module")
def wide():
    """Two of 180 features matter."""
    random = np.random.default_rng(0)
    table = pd.DataFrame(random.normal(size=(500, 180))).add_prefix("x")
    return table.assign(y=table.x0 + table.x1 + random.normal(size=500))


@pytest.fixture(scope="module")
def passengers():
    table = public("datasets::AirPassengers")[:132]
    return table.assign(y=table.value, t=range(132), month=[f"m{t % 12}" for t in range(132)])


def rmse(found, index):
    return found["models"][index]["metrics"]["rmse"]


@pytest.mark.parametrize(("n_rows", "basis"), [(305, "leave_one_out"), (400, "held_out")])
def test_training_rows_are_known_in_another_upload(api, wide, n_rows, basis):
    first = api.upload(wide[:300])
    small, large = api.fit(first, "y ~ x0 + x1"), api.fit(first, "y ~ .")
    again = wide[:n_rows].sample(frac=1, random_state=0).iloc[:, ::-1]
    dataset = api.upload(again.to_csv(float_format="%.15g"))
    found = api.compare(small, large, dataset_id=dataset)
    assert (found["basis"], found["n_common"]) == (basis, 305 if n_rows == 305 else 100)
    assert found["recommendation"]["model_id"] == small["id"]
    assert rmse(found, 1) > 1.3 * rmse(found, 0)
    warning = api.evaluate(large, dataset)["warnings"][0]
    assert (warning["code"], f"300 of these {n_rows}" in warning["message"]) == ("in_sample", True)
    assert "in_sample" not in codes(api.evaluate(large, wide[300:]))


def test_a_model_of_the_new_upload_against_one_of_the_old(api, wide):
    large, small = api.fit(wide[:300], "y ~ ."), api.fit(wide[:305], "y ~ x0 + x1")
    found = api.compare(large, small, dataset_id=small["dataset_id"])
    fit = smf.ols("y ~ " + " + ".join(wide.columns[:-1]), wide[:300]).fit()
    errors = [*fit.get_influence().resid_press, *(wide.y - fit.predict(wide))[300:305]]
    assert rmse(found, 0) == pytest.approx(np.sqrt(np.mean(np.square(errors))))


def test_rows_that_repeat_by_chance_are_still_new(api):
    random = np.random.default_rng(0)
    table = pd.DataFrame({"g": random.choice([*"abc"], 1000), "y": random.integers(1, 6, 1000)})
    model = api.fit(table[:500], "y ~ g")
    assert "in_sample" not in codes(api.evaluate(model, table[500:]))
    assert "in_sample" in codes(api.evaluate(model, table[:520]))


@pytest.mark.parametrize("options", [{}, {"test_size": 0.3}])
def test_a_series_is_predicted_from_its_past(api, passengers, options):
    dataset = api.upload(passengers.sample(frac=1, random_state=0))
    models = [
        api.fit(dataset, f"log(y) ~ poly(t, {k}) + month", order_by="t", **options) for k in (2, 6)
    ]
    found = api.compare(*models)
    assert (found["basis"], found["recommendation"]["model_id"]) == ("forward", models[0]["id"])
    assert rmse(found, 1) > 2 * rmse(found, 0)


def test_forward_errors_equal_refits(api, passengers):
    dataset = api.upload(passengers)
    found = api.compare(
        api.fit(dataset, "log(y) ~ poly(t, 2) + month", order_by="t"), api.fit(dataset, "y ~ t")
    )
    smearing = np.exp(smf.ols("np.log(y) ~ t + I(t**2) + month", passengers).fit().resid).mean()
    errors = []
    for start, stop in [(66, 79), (79, 92), (92, 105), (105, 118), (118, 132)]:
        fit = smf.ols("np.log(y) ~ t + I(t**2) + month", passengers[:start]).fit()
        errors += list((passengers.y - smearing * np.exp(fit.predict(passengers)))[start:stop])
    assert rmse(found, 0) == pytest.approx(np.sqrt(np.mean(np.square(errors))))


def test_the_last_rows_held_out_need_no_refit(api, passengers):
    dataset, options = api.upload(passengers), {"order_by": "t", "split": "last", "test_size": 0.1}
    models = [api.fit(dataset, formula, **options) for formula in ("y ~ t", "y ~ t + month")]
    found = api.compare(*models)
    assert (found["basis"], rmse(found, 1)) == (
        "held_out",
        pytest.approx(models[1]["metrics"]["test"]["rmse"]),
    )


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_penalties_are_cross_validated_on_shared_folds(api, wide):
    table = wide.iloc[:120, -30:].assign(x0=wide.x0)
    dataset, x = api.upload(table), table.drop(columns="y")
    penalties = [{"kind": "ridge", "alpha": 0.5}, {"kind": "lasso", "alpha": 0.1}]
    found = api.compare(*(api.fit(dataset, "y ~ .", penalty=penalty) for penalty in penalties))
    assert (found["basis"], found["n_common"]) == ("cross_validation", 120)
    folds = deal_folds(np.arange(120), 10, 0)
    for index, penalty in enumerate(penalties):
        net = ElasticNet(penalty["alpha"], l1_ratio=index, tol=1e-12, max_iter=2000)
        errors = [
            table.y[held]
            - make_pipeline(StandardScaler(), net).fit(x[~held], table.y[~held]).predict(x[held])
            for held in (folds == fold for fold in range(10))
        ]
        assert rmse(found, index) == pytest.approx(np.sqrt((pd.concat(errors) ** 2).mean()))


@pytest.mark.parametrize("split", ["random", "last"])
def test_excluding_rows_keeps_the_split(api, sample, split):
    dataset, gone = api.upload(sample.assign(a=sample.a.mask(sample.index == 9))), [3, 9, 150, 299]

    def rows(which, **options):
        model = api.fit(dataset, "y ~ a", test_size=0.2, split=split, **options)
        return {o["row"] for o in api.read(model, "observations", split=which, limit=300)["items"]}

    for which in ("train", "test"):
        assert rows(which, exclude_rows=gone) == rows(which) - set(gone)
