"""How often 95% intervals cover new rows: python -m benchmarks.intervals"""

import numpy as np
import pandas as pd

from benchmarks.scenarios import standard
from benchmarks.support import heading, row, running
from tests.support.server import as_parquet

NEW_ROWS = 50_000
ERRORS = {
    "even, normal": lambda random, z: random.normal(size=len(z)),
    "fanning, normal": lambda random, z: np.exp(0.5 * z) * random.normal(size=len(z)),
    "even, skewed": lambda random, z: random.exponential(size=len(z)) - 1,
    "fanning, skewed": lambda random, z: np.exp(0.5 * z) * (random.exponential(size=len(z)) - 1),
}


def coverage(api, errors, n_rows, seed):
    """Return each interval's coverage of new rows: overall, and by fifth of the predictions."""
    random = np.random.default_rng(seed)
    table = pd.DataFrame(random.normal(size=(n_rows + NEW_ROWS, 3)), columns=["a", "b", "c"])
    mean = table @ [2, -1, 0.5]
    table["y"] = mean + ERRORS[errors](random, standard(mean))
    model, new, found = api.fit(table[:n_rows], target="y"), table[n_rows:], {}
    for interval in ("adaptive", "prediction"):
        answer = api.predict(model, as_parquet(new), interval=interval)
        inside = new.y.between(answer["lower"], answer["upper"]).to_numpy()
        fifths = inside[np.argsort(answer["predictions"])].reshape(5, -1).mean(axis=1)
        found[interval] = inside.mean(), fifths
    return found


def main(runs=20):
    heading(
        "Errors", "Training rows", "Adaptive", "its worst fifth", "Classical", "its worst fifth"
    )
    with running() as server:
        for errors in ERRORS:
            for n_rows in (500, 5_000):
                found = [coverage(server.api, errors, n_rows, seed) for seed in range(runs)]
                cells = []
                for interval in ("adaptive", "prediction"):
                    overall, fifths = map(
                        np.array, zip(*(run[interval] for run in found), strict=True)
                    )
                    cells.append(f"{overall.mean():.1%} ± {100 * overall.std():.1f}")
                    cells.append(f"{fifths.min(axis=1).mean():.1%}")
                row(errors, f"{n_rows:,}", *cells)


if __name__ == "__main__":
    main()
