"""The assumption report: its statistics, its judgement, and its remedies."""

import numpy as np
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from scipy import stats
from statsmodels.stats import diagnostic, stattools
from statsmodels.stats.outliers_influence import variance_inflation_factor

from benchmarks.scenarios import FAULTS, HARMLESS, simulate
from tests.support.server import codes, refusal


def test_statistics_equal_statsmodels(api, sample):
    model, fit = api.fit(sample, "y ~ a + b + c"), smf.ols("y ~ a + b + c", sample).fit()
    residuals, design, tests = fit.resid, fit.model.exog, api.statistics(model)
    reset, outlier = diagnostic.linear_reset(fit, 3, use_f=True), fit.outlier_test()
    expected = {
        "reset": (reset.fvalue, reset.pvalue),
        "breusch_godfrey": diagnostic.acorr_breusch_godfrey(fit, 1, result_object=False)[:2],
        "ljung_box": diagnostic.acorr_ljungbox(residuals, [10]).iloc[0],
        "breusch_pagan": diagnostic.het_breuschpagan(residuals, design)[:2],
        "white": diagnostic.het_white(residuals, design)[:2],
        "jarque_bera": stattools.jarque_bera(residuals)[:2],
        "omnibus": stats.normaltest(residuals),
        "shapiro_wilk": stats.shapiro(residuals),
        "anderson_darling": diagnostic.normal_ad(residuals),
        "outlier": outlier.loc[outlier.unadj_p.idxmin(), ["student_resid", "bonf(p)"]],
    }
    for name, pair in expected.items():
        assert_allclose(
            [tests[name]["statistic"], tests[name]["p_value"]], pair, 1e-7, err_msg=name
        )
    checks = api.checks(model)
    vifs = [variance_inflation_factor(design, index) for index in (1, 2, 3)]
    squares = [smf.ols(f"y ~ a + b + c + I({x}**2)", sample).fit().tvalues.iloc[-1] for x in "abc"]
    assert_allclose(list(checks["multicollinearity"]["terms"].values()), vifs)
    assert_allclose(list(checks["linearity"]["terms"].values()), squares)
    assert_allclose(list(checks["feature_normality"]["terms"].values()), stats.skew(design[:, 1:]))


def test_checks_follow_the_weights(api, sample):
    table = sample.assign(w=1 / (1 + sample.b) ** 2)
    plain, weighted = (api.fit(table, "y ~ a + b + c + g", weights=w) for w in (None, "w"))
    assert (plain["verdict"]["primary"], weighted["verdict"]["primary"]) == (
        "homoscedasticity",
        None,
    )
    fit = smf.wls("y ~ a + b + c + g", table, weights=table.w).fit()
    tests = api.statistics(weighted)
    pagan = diagnostic.het_breuschpagan(fit.wresid, fit.model.exog)[0]
    assert tests["breusch_pagan"]["statistic"] == pytest.approx(pagan)
    assert tests["durbin_watson"]["statistic"] == pytest.approx(stattools.durbin_watson(fit.wresid))


def test_observations_equal_statsmodels_through_every_page(small_blocks, sample):
    model, fit = small_blocks.fit(sample, "y ~ g"), smf.ols("y ~ g", sample).fit()
    items, query = [], {"sort": "-leverage", "limit": 70}
    while query.get("cursor", True):
        page = small_blocks.read(model, "observations", **query)
        items, query["cursor"] = items + page["items"], page["next_cursor"]
    assert (np.diff([item["leverage"] for item in items]) <= 0).all()
    items.sort(key=lambda item: item["row"])
    influence = fit.get_influence()
    expected = [
        sample.index,
        sample.y,
        fit.fittedvalues,
        fit.resid,
        influence.resid_studentized_external,
    ]
    expected += [influence.hat_matrix_diag, influence.cooks_distance[0]]
    assert_allclose([list(item.values()) for item in items], np.transpose(expected), rtol=1e-9)
    path = f"/v1/models/{model['id']}/observations"
    refusal(small_blocks.get(f"{path}?split=test"), code="no_test_rows")
    refusal(small_blocks.get(f"{path}?cursor=7"), code="invalid_cursor")


@pytest.mark.parametrize("fault", FAULTS)
def test_one_fault_is_named_and_mended(api, fault):
    named = cleared = 0
    for seed in range(900, 910):
        table, check = simulate(fault, 500, seed), FAULTS[fault]
        model = api.fit(table, target="y", features=[c for c in table if c not in ("y", "unit")])
        named += model["verdict"]["primary"] == check
        for request in api.requests(model, check)[:1]:
            mended = api.fit(model["dataset_id"], **request)
            cleared += api.checks(mended)[check]["status"] != "fail"
    assert min(named, cleared) >= 8


def test_sound_models_rarely_fail(api):
    verdicts = [api.fit(simulate("sound", 100, seed), target="y")["verdict"] for seed in range(40)]
    assert sum(verdict["status"] == "fail" for verdict in verdicts) <= 2


@pytest.mark.parametrize("departure", HARMLESS)
def test_a_harmless_departure_is_detected_but_does_not_fail(api, departure):
    model = api.fit(simulate(departure, 200_000, 0), target="y")
    assert model["verdict"]["status"] == "pass"
    assert min(test["p_value"] or 1 for test in api.statistics(model).values()) < 1e-6
    assert codes(api.read(model, "assumptions")) == ["sampled"]


@pytest.mark.parametrize(
    ("truth", "mended"),
    [
        (lambda x, z, e: (x - 5) ** 2 + z + e, "y ~ ns(x, 6) + z"),
        (lambda x, z, e: 8 * np.log(x) + z + e, "y ~ log(x) + z"),
        (lambda x, z, e: x * z + e, "y ~ x + z + I(x - mean(x)):I(z - mean(z))"),
        (lambda x, z, e: np.exp(0.3 * x + 0.3 * z + 0.2 * e), "log(y) ~ x + z"),
    ],
)
def test_the_remedy_is_the_true_model_and_keeps_the_request(api, truth, mended):
    random = np.random.default_rng(4)
    x, z, e = random.uniform(0.2, 10, 600), random.normal(size=600), random.normal(size=600)
    kept = {"test_size": 0.2, "seed": 3, "confidence": 0.9, "exclude_rows": [5]}
    model = api.fit({"x": x, "z": z, "y": truth(x, z, e)}, target="y", name="mendable", **kept)
    request = api.checks(model)[model["verdict"]["primary"]]["remedies"][0]["request"]
    assert request == {"dataset_id": model["dataset_id"], "formula": mended, **kept}
    assert api.fit(model["dataset_id"], **request)["verdict"]["status"] != "fail"


def test_a_log_is_not_offered_if_a_test_row_has_none(api):
    random = np.random.default_rng(5)
    x = random.uniform(0.1, 10, 300)
    table = {"x": [*x, -1], "y": [*np.exp(x / 3 + 0.3 * random.normal(size=300)), -1]}
    model = api.fit(table, "y ~ x", test_size=0.1, split="last")
    assert {api.post("/v1/models", json=each).status_code for each in api.requests(model)} == {201}


def test_a_missing_intercept(api, sample):
    model = api.fit(sample, "y ~ 0 + a + b")
    assert model["verdict"]["primary"] == "zero_mean"
    assert api.checks(model)["zero_mean"]["remedies"][0]["request"]["formula"] == "y ~ a + b"


def test_put_off_checks_equal_those_of_the_fit(api, sample):
    eager, lazy = (api.fit(sample, "y ~ a + b", order_by="time", diagnose=d) for d in (True, False))
    assert lazy["verdict"] is lazy["metrics"]["leave_one_out"] is None
    assert api.statistics(lazy) == api.statistics(eager)
    later = api.get(f"/v1/models/{lazy['id']}").json()
    assert later["verdict"] == eager["verdict"]
    assert later["metrics"]["leave_one_out"] == eager["metrics"]["leave_one_out"]
