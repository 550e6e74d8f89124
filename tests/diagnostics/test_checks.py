"""The checks, on tables in memory: their statistics, their verdicts and their remedies."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from scipy import signal, stats
from statsmodels.stats import diagnostic, stattools
from statsmodels.stats.outliers_influence import variance_inflation_factor

from app import modelling
from app.data.scanning.table import Table

N = 600


def simulate(fault, seed=0):
    random = np.random.default_rng(seed)
    x, z, noise = random.uniform(1, 5, N), random.normal(size=N), random.normal(size=N)
    if fault == "multicollinearity":
        z = x + z / 50
    if fault == "influence":
        x[7], noise[7] = 40, -60
    errors = {
        "linearity": noise + (x - 3) ** 2,
        "independence": signal.lfilter([1], [1, -0.7], noise),
        "homoscedasticity": noise * x**1.5,
        "normality": random.exponential(size=N),
    }
    return pd.DataFrame({"x": x, "z": z, "y": 2 * x + z + errors.get(fault, noise)})


def checks_of(table, request):
    diagnosis = modelling.fit(table, request).diagnosed()[1]
    return diagnosis["verdict"], {check["name"]: check for check in diagnosis["checks"]}


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(
    "fault",
    [
        "linearity",
        "independence",
        "homoscedasticity",
        "normality",
        "multicollinearity",
        "influence",
    ],
)
def test_the_planted_fault_is_blamed(fault, seed):
    verdict, _ = checks_of(Table.from_data(simulate(fault, seed)), {"formula": "y ~ x + z"})
    assert (verdict["status"], verdict["primary"]) == ("fail", fault)


@pytest.mark.parametrize("fault", ["linearity", "independence", "homoscedasticity"])
def test_the_first_remedy_mends_it(fault):
    table = Table.from_data(simulate(fault))
    remedies = checks_of(table, {"formula": "y ~ x + z"})[1][fault]["remedies"]
    assert checks_of(table, remedies[0]["request"])[1][fault]["status"] != "fail"


def test_sound_models_seldom_fail():
    tables = (Table.from_data(simulate(None, seed)) for seed in range(40))
    assert sum(checks_of(table, {"target": "y"})[0]["status"] == "fail" for table in tables) <= 3


@pytest.mark.parametrize("fault", [None, "homoscedasticity", "normality"])
def test_the_statistics_equal_statsmodels_and_scipy(fault):
    data = simulate(fault)
    checks = checks_of(Table.from_data(data), {"formula": "y ~ x + z"})[1]
    found = {t["name"]: t["statistic"] for check in checks.values() for t in check["tests"]}
    design = sm.add_constant(data[["x", "z"]]).to_numpy()
    fit = sm.OLS(data.y.to_numpy(), design).fit()
    expected = {
        "durbin_watson": stattools.durbin_watson(fit.resid),
        "breusch_pagan": diagnostic.het_breuschpagan(fit.resid, design)[0],
        "white": diagnostic.het_white(fit.resid, design)[0],
        "jarque_bera": stats.jarque_bera(fit.resid).statistic,
        "omnibus": stats.normaltest(fit.resid).statistic,
        "reset": float(diagnostic.linear_reset(fit, power=3, use_f=True).statistic),
    }
    assert {name: found[name] for name in expected} == pytest.approx(expected, rel=1e-7)
    inflation = checks["multicollinearity"]["terms"]["x"]
    assert inflation == pytest.approx(variance_inflation_factor(design, 1))
