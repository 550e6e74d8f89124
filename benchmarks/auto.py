"""How `method: auto` does on real tasks: python -m benchmarks.auto [splits]"""

import sys
import time

import numpy as np

from benchmarks.support import heading, row, running
from benchmarks.tasks import BASELINE, SETS, answers, geometric_mean, rmse_on, splits

MANY_TEST_ROWS = 200


def scores(api, task, training, test):
    dataset, target = api.upload(training), task["target"]
    plain = api.fit(dataset, target=target, diagnose=False, **BASELINE)
    start = time.perf_counter()
    model = api.fit(dataset, target=target, method="auto")
    seconds, rmse = time.perf_counter() - start, rmse_on(api, model, test, target)
    bounds = answers(api, model, test, interval="prediction")
    low, high = (np.array(bounds[end], float) for end in ("lower", "upper"))
    return {
        "ols": rmse / rmse_on(api, plain, test, target),
        "lightgbm": rmse / (task.get("lightgbm") or np.nan),
        "ebm": rmse / (task.get("ebm") or np.nan),
        "claimed": rmse / model["metrics"]["leave_one_out"]["rmse"],
        "covered": np.mean((low <= test[target]) & (test[target] <= high)),
        "n_test": len(test),
        "seconds": seconds,
    }


def main(n_splits=3):
    titles = "Tasks", "Split", "Over OLS", "Over LightGBM", "Over EBM", "Over 10% worse than OLS"
    heading(*titles, "Over its own figure", "Coverage", "Its lowest", "Median fit", "Longest")
    with running() as server:
        for name, tasks in SETS.items():
            for seed in range(n_splits):
                each = [scores(server.api, *split) for split in splits(name, seed)]
                found = {key: np.array([task[key] for task in each]) for key in each[0]}
                means = {
                    key: f"{geometric_mean(known):.3f}"
                    for key in ("ols", "claimed", *["lightgbm", "ebm"] * (seed == 0))
                    if (known := found[key][~np.isnan(found[key])]).size
                }
                row(
                    f"{len(tasks)} {name}",
                    seed,
                    *(means.get(key, "") for key in ("ols", "lightgbm", "ebm")),
                    (found["ols"] > 1.1).sum(),
                    means["claimed"],
                    f"{found['covered'].mean():.1%}",
                    f"{found['covered'][found['n_test'] >= MANY_TEST_ROWS].min():.1%}",
                    f"{np.median(found['seconds']):.2f} s",
                    f"{found['seconds'].max():.1f} s",
                )


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
