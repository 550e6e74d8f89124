"""Chains of datasets, and how often a lead is decisive: python -m benchmarks.life"""

import time

import numpy as np
import pandas as pd

from benchmarks.support import duration, heading, linear_table, row, running, timed
from tests.support.server import as_parquet

N_NIGHTS, N_RUNS = 365, 400


def chain(n_rows):
    table = linear_table(n_rows * (N_NIGHTS + 1), 10)
    table["shop"] = np.random.default_rng(0).choice([*"abcd"], len(table))
    with running() as server:
        api, seconds = server.api, []

        def stored():
            return sum(path.stat().st_size for path in server.data_dir.glob("files/datasets/*"))

        whole, size, last = api.upload(table), stored(), api.upload(table[:n_rows])
        for start in range(n_rows, len(table), n_rows):
            body, started = as_parquet(table[start : start + n_rows]), time.perf_counter()
            last = api.upload(body, extends=last)
            seconds.append(time.perf_counter() - started)
        own, plain = timed(
            lambda: api.fit(last, target="y"), lambda: api.fit(whole, target="y"), repeats=9
        )
        ends = (duration(np.mean(part)) for part in (seconds[:64], seconds[-64:]))
        row(
            f"{n_rows:,}",
            *ends,
            duration(own),
            f"{own / plain:.2f}×",
            f"{stored() / size - 1:.1f}×",
        )


def equals(api, n_rows, test_size):
    """Each model has one of two equally useful inputs."""
    random, n_decisive = np.random.default_rng(n_rows), 0
    for _ in range(N_RUNS):
        table = pd.DataFrame(random.normal(size=(n_rows, 3)), columns=[*"abe"]).eval(
            "y = a + b + e"
        )
        dataset = api.upload(table)
        models = [api.fit(dataset, f"y ~ {x}", test_size=test_size, diagnose=False) for x in "ab"]
        n_decisive += (found := api.compare(*models))["recommendation"]["decisive"]
    row(f"{n_rows:,}", found["basis"], f"{n_decisive / N_RUNS:.1%}")


def main():
    heading(
        "Rows a night",
        "An early extension",
        "A late one",
        "A checked fit",
        "Over one file's",
        "Storage",
    )
    for n_rows in (20, 1_000, 5_000):
        chain(n_rows)
    heading("Rows", "Basis", "Decisive between equals")
    with running() as server:
        for case in ((40, 0), (200, 0.25), (4_000, 0.25)):
            equals(server.api, *case)


if __name__ == "__main__":
    main()
