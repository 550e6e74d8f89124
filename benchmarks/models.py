"""Categories, fixed effects, groups and robust fits beside their peers: python -m benchmarks.models

R's `lmrob` and `feols` are timed too, by an `Rscript` that has them: on the path, or given here.
"""

import shutil
import subprocess
import sys
import tempfile
import warnings
from functools import partial

import numpy as np
import statsmodels.api as sm

from benchmarks.peers import start_peer
from benchmarks.support import duration, heading, linear_table, row, running, timed

SLOPES = " + ".join(f"x{j}" for j in range(5))


def in_r(table, package, call):
    """Return the median of three runs, or None where no Rscript has the package."""
    with tempfile.NamedTemporaryFile(suffix=".csv") as file:
        table.to_csv(file.name, index=False, float_format="%.8g")
        script = (
            f'library({package}); d <- read.csv("{file.name}", colClasses = "numeric"); '
            f"cat(median(replicate(3, system.time({call})[3])))"
        )
        for command in filter(None, [*sys.argv[1:], shutil.which("Rscript")]):
            done = subprocess.run([command, "-e", script], capture_output=True, text=True)
            if not done.returncode:
                return float(done.stdout)
    return None


def compare(api, work, table, request, peers, in_other=()):
    fit = partial(api.fit, api.upload(table), **request)
    bare, checked, *theirs = timed(partial(fit, diagnose=False), fit, *peers.values(), repeats=3)
    found = dict(zip(peers, theirs, strict=True)) | {
        f"R's {p}": in_r(table, p, c) for p, c in in_other
    }
    for name, taken in found.items():
        if taken:
            ours = duration(bare), f"{checked / bare:.1f}×"
            row(work, *ours, name, duration(taken), f"{taken / bare:.1f}×")


def with_levels(table, random, **counts):
    for name, count in counts.items():
        table[name] = random.integers(0, count, len(table))
        table["y"] += random.normal(size=count)[table[name]]
    return table


def main():
    warnings.simplefilter("ignore")
    random = np.random.default_rng(1)
    heading("Work", "Leastwise", "With checks", "Peer", "Its time", "Speed-up")
    with running() as server:
        counts = {f"g{j}": 50 for j in range(10)}
        table = with_levels(linear_table(500_000, 0), random, **counts)
        table[list(counts)] = "v" + table[list(counts)].astype(str)
        with (
            start_peer("glum_on_text", table) as run_on_text,
            start_peer("glum_on_categoricals", table) as run_on_categoricals,
        ):
            peers = {
                "glum, coefficients only, from text": run_on_text,
                "the same from categoricals": run_on_categoricals,
            }
            compare(server.api, "500,000 rows, 10 categories of 50", table, {"target": "y"}, peers)

        table = with_levels(linear_table(1_000_000, 5), random, a=100_000, b=5_000, c=20)
        formula = f"y ~ {SLOPES} | a + b + c"
        with start_peer("pyfixest", table, formula=formula, cluster="a") as run_pyfixest:
            compare(
                server.api,
                "1,000,000 × 5, absorbing 100,000 + 5,000 + 20 levels, clustered",
                table,
                {"formula": formula, "cluster": "a"},
                {"pyfixest": run_pyfixest},
                [("fixest", f"summary(feols({formula}, d, vcov = ~a, nthreads = 2))")],
            )

        table = with_levels(linear_table(1_000_000, 5), random, g=5_000)

        def loop():
            for _, rows in table.groupby("g"):
                _ = sm.OLS(rows.y, sm.add_constant(rows.iloc[:, :5])).fit().bse

        request = {"formula": f"y ~ {SLOPES}", "group_by": ["g"]}
        compare(
            server.api,
            "1,000,000 × 5 in 5,000 groups",
            table,
            request,
            {"statsmodels in a loop": loop},
        )

        table = linear_table(200_000, 5)
        table.loc[::20, "y"] += 30
        request = {"target": "y", "method": "robust"}
        compare(
            server.api,
            "Robust, 200,000 × 5",
            table,
            request,
            {},
            [("robustbase", "summary(lmrob(y ~ ., d))")],
        )


if __name__ == "__main__":
    main()
