"""Correct digits on NIST's certified sets: python -m benchmarks.accuracy

It reads them from LEASTWISE_REFERENCE_DIR.
"""

import json
import os
from pathlib import Path

import numpy as np
import pandas as pd
import statsmodels.api as sm

from benchmarks.support import heading, row, running
from tests.support.server import column


def digits(found, certified):
    """Return the correct digits of the worst coefficient, up to the 15 that are certified."""
    error = np.abs(np.array(found, float) / np.array(certified, float) - 1).max()
    return f"{max(-np.log10(max(error, 1e-15)), 0):.1f}"


def main():
    folder = Path(os.environ["LEASTWISE_REFERENCE_DIR"]) / "nist"
    sets, ours, theirs = json.loads((folder / "certified.json").read_text()), [], []
    with running() as server:
        for name, case in sets.items():
            path, powers = folder / f"{name}.csv", range(1, (case["degree"] or 0) + 1)
            terms = " + ".join(f"I(x^{power})" for power in powers) or "."
            model = server.api.fit(path.read_bytes(), f"y ~ {int(case['intercept'])} + {terms}")
            table = pd.read_csv(path).astype(float)
            design = (
                np.transpose([table.x**k for k in powers]) if powers else table.drop(columns="y")
            )
            fit = sm.OLS(table.y, sm.add_constant(design) if case["intercept"] else design).fit()
            ours.append(digits(column(model), case["estimates"]))
            theirs.append(digits(fit.params, case["estimates"]))
    heading("", *sets)
    row("Leastwise", *ours)
    row("statsmodels", *theirs)


if __name__ == "__main__":
    main()
