"""Fits over HTTP, beside peers that have their data in memory: python -m benchmarks.fitting"""

import tempfile
import warnings
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow.csv
import statsmodels.api as sm
from sklearn.linear_model import LassoCV, LinearRegression, Ridge, SGDRegressor
from statsmodels.stats import diagnostic

from benchmarks.peers import start_peer
from benchmarks.support import (
    duration,
    heading,
    linear_table,
    row,
    running,
    timed,
    untidy_table,
    upload_file,
)
from tests.support.public import public

PEERS = {
    "scikit-learn `LinearRegression`": lambda x, y: LinearRegression().fit(x, y),
    "scikit-learn Cholesky `Ridge`": lambda x, y: Ridge(1e-9, solver="cholesky").fit(x, y),
    "statsmodels, with errors": lambda x, y: sm.OLS(y, sm.add_constant(x)).fit().bse,
    "`X.T @ X`": lambda x, y: x.T @ x,
}


def statsmodels_analysis(x, y):
    """VIF comes from one matrix inverse, which is far quicker than statsmodels' own function."""
    design = sm.add_constant(x)
    fit = sm.OLS(y, design).fit()
    fit.summary()
    diagnostic.het_breuschpagan(fit.resid, design)
    diagnostic.linear_reset(fit, power=3, use_f=True)
    diagnostic.acorr_breusch_godfrey(fit, nlags=1, result_object=False)
    return fit.HC3_se, np.linalg.inv(np.corrcoef(x.T)), fit.get_influence().cooks_distance


def compare(work, ours, peers, repeats=5):
    seconds, *theirs = timed(ours, *peers.values(), repeats=repeats)
    for name, taken in zip(peers, theirs, strict=True):
        row(work, duration(seconds), name, duration(taken), f"{taken / seconds:.2f}×")


def compare_fits(api, n_rows, n_features):
    table, shape = linear_table(n_rows, n_features), f"{n_rows:,} × {n_features}"
    x, y = np.ascontiguousarray(table.drop(columns="y")), table.y.to_numpy()
    fit = partial(api.fit, api.upload(table), target="y")
    analysis = {"statsmodels": partial(statsmodels_analysis, x, y)}
    repeats = 3 if n_rows > 10_000 else 40
    compare(f"All checks, {shape}", fit, analysis, repeats)
    compare(f"All checks and HC3, {shape}", partial(fit, covariance="HC3"), analysis, repeats)
    bare = partial(fit, diagnose=False)
    if n_rows > 10_000:
        peers = {name: partial(run_fit, x, y) for name, run_fit in PEERS.items()}
        with start_peer("glum_on_numbers", table) as run_glum:
            compare(f"Inference only, {shape}", bare, peers | {"glum": run_glum})
    if n_rows == 1_000_000:
        descent = partial(bare, method="gradient_descent")
        compare(f"Descent, {shape}", descent, {"`SGDRegressor`": lambda: SGDRegressor().fit(x, y)})
        lasso = partial(bare, penalty={"kind": "lasso", "alpha": "cv"})
        compare(f"Lasso by CV, {shape}", lasso, {"`LassoCV`": lambda: LassoCV().fit(x, y)}, 3)


def compare_a_failing_fit(api):
    """The peer has its design ready, and tries no remedy."""
    table = public("ggplot2::diamonds")
    x = pd.get_dummies(table.drop(columns="price"), drop_first=True).to_numpy(float)
    fit = partial(api.fit, api.upload(table), target="price")
    assert fit()["verdict"]["status"] == "fail"
    compare(
        "All checks and remedies, `ggplot2::diamonds`",
        fit,
        {"statsmodels": partial(statsmodels_analysis, x, table.price.to_numpy())},
    )


def compare_upload(server):
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "table.csv"
        pyarrow.csv.write_csv(pyarrow.table(linear_table(1_020_000, 20).round(6)), path)
        peer = {"`pyarrow.csv.read_csv`": partial(pyarrow.csv.read_csv, path)}
        work = f"Upload, {path.stat().st_size / 1e6:.0f} MB of CSV"
        compare(work, partial(upload_file, server, path), peer)
        table, lines = untidy_table(300_000), Path(folder) / "table.jsonl"
        table.to_csv(path, index=False)
        table.to_json(lines, orient="records", lines=True, date_format="iso")
        peer = {"the same rows as CSV": partial(upload_file, server, path)}
        compare("Upload, 300,000 × 21 of JSON Lines", partial(upload_file, server, lines), peer, 3)


def main():
    warnings.simplefilter("ignore")
    heading("Work", "Leastwise", "Peer", "Its time", "Speed-up")
    with running() as server:
        for shape in [(3_000, 10), (1_000_000, 20), (100_000, 200)]:
            compare_fits(server.api, *shape)
        compare_a_failing_fit(server.api)
        compare_upload(server)


if __name__ == "__main__":
    main()
