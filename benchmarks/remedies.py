"""What following the first remedy does on real tasks: python -m benchmarks.remedies [splits]"""

import sys

import numpy as np

from benchmarks.support import heading, row, running
from benchmarks.tasks import BASELINE, SETS, geometric_mean, rmse_on, splits

MAX_REMEDIES = 4


def follow(api, task, training, test):
    """Return the last model's test RMSE over the first's, and whether each of them fails."""
    dataset = api.upload(training)
    first = model = api.fit(dataset, target=task["target"], **BASELINE)
    for _ in range(MAX_REMEDIES):
        if primary := model["verdict"]["primary"]:
            model = api.fit(dataset, **api.checks(model)[primary]["remedies"][0]["request"])
    before, after = (rmse_on(api, each, test, task["target"]) for each in (first, model))
    return after / before, *(each["verdict"]["status"] == "fail" for each in (first, model))


def main(n_splits=5):
    heading("Tasks", "Split", "Fail at first", "Test RMSE", "Over 10% worse", "Worst", "Still fail")
    with running() as server:
        for name, tasks in SETS.items():
            for seed in range(n_splits):
                found = [follow(server.api, *split) for split in splits(name, seed)]
                ratios, before, after = map(np.array, zip(*found, strict=True))
                mean, worse = f"{geometric_mean(ratios):.2f}", (ratios > 1.1).sum()
                worst = f"{ratios.max():.2f}"
                row(f"{len(tasks)} {name}", seed, before.sum(), mean, worse, worst, after.sum())


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
