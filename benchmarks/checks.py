"""How often the checks are right, beside the textbook recipe: python -m benchmarks.checks [runs]"""

import sys

import numpy as np
import pandas as pd
import statsmodels.api as sm
from statsmodels.stats import diagnostic, stattools

from benchmarks.scenarios import FAULTS, HARMLESS, PAIRS, simulate
from benchmarks.support import heading, row, running


def textbook(table):
    """Return what RESET, Breusch-Godfrey, Breusch-Pagan and Jarque-Bera reject at 5%, with a VIF
    above 10 or a Cook's distance above 1."""
    table = pd.get_dummies(table.drop(columns="unit", errors="ignore"), drop_first=True) * 1.0
    scaled = (table - table.mean()) / table.std()
    features = scaled.drop(columns="y").to_numpy()
    design = sm.add_constant(features)
    fit = sm.OLS(scaled.y.to_numpy(), design).fit()
    godfrey = diagnostic.acorr_breusch_godfrey(fit, nlags=1, result_object=False)
    found = {
        "linearity": diagnostic.linear_reset(fit, power=3, use_f=True).pvalue < 0.05,
        "independence": godfrey[1] < 0.05,
        "homoscedasticity": diagnostic.het_breuschpagan(fit.resid, design)[1] < 0.05,
        "normality": stattools.jarque_bera(fit.resid)[1] < 0.05,
        "multicollinearity": np.linalg.inv(np.atleast_2d(np.corrcoef(features.T))).max() > 10,
        "influence": fit.get_influence().cooks_distance[0].max() > 1,
    }
    return {name for name, rejects in found.items() if rejects}


def trial(api, table, check=None):
    """Return the verdict, and whether the first remedy with a request clears `check`."""
    dataset = api.upload(table)
    features = [name for name in table if name not in ("y", "unit")]
    models = [api.fit(dataset, target="y", features=features)]
    for request in api.requests(models[0], check)[:1] if check else []:
        models.append(api.fit(dataset, **request))
    cleared = len(models) == 2 and api.checks(models[1])[check]["status"] != "fail"
    for model in models:
        api.delete(f"/v1/models/{model['id']}")
    api.delete(f"/v1/datasets/{dataset}")
    return models[0]["verdict"], cleared


def main(runs=400, first_seed=0):
    with running() as server:
        heading("Nothing to mend", "Rows", "Runs", "Leastwise fails it", "Textbook rejects it")
        cases = [("sound", n) for n in (50, 200, 1_000, 10_000, 200_000)]
        for kind, n in cases + [(kind, 200_000) for kind in HARMLESS]:
            seeds = range(first_seed, first_seed + (runs if n <= 10_000 else runs // 10))
            found = [
                (trial(server.api, table)[0]["status"] == "fail", bool(textbook(table)))
                for table in (simulate(kind, n, seed) for seed in seeds)
            ]
            row(kind, f"{n:,}", len(seeds), *(f"{share:.1%}" for share in np.mean(found, axis=0)))

        heading(
            "Faults, 500 rows",
            "Runs",
            "`primary` names it",
            "Remedy clears it",
            "Textbook names it alone",
        )
        for kind, check in (FAULTS | PAIRS).items():
            found = []
            for seed in range(first_seed, first_seed + runs):
                table = simulate(kind, 500, seed)
                verdict, cleared = trial(server.api, table, check)
                found.append((verdict["primary"] == check, cleared, textbook(table) == {check}))
            row(kind, runs, *(f"{share:.1%}" for share in np.mean(found, axis=0)))


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
