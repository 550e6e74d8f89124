"""What the benchmarks share."""

import json
import subprocess
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pandas as pd

from tests.support.server import Server


@contextmanager
def running(**options):
    with tempfile.TemporaryDirectory() as folder, Server(Path(folder), **options) as server:
        yield server


def linear_table(n_rows, n_features, seed=0):
    random = np.random.default_rng(seed)
    design = random.normal(size=(n_rows, n_features))
    table = pd.DataFrame(design, columns=[f"x{j}" for j in range(n_features)])
    table["y"] = 3 + design @ random.normal(size=n_features) + random.normal(size=n_rows)
    return table


def untidy_table(n_rows):
    random, table = np.random.default_rng(3), linear_table(n_rows, 12, seed=3)
    return table.assign(
        price=np.exp(table.y / 10),
        bent=table.y + table.x0**2,
        w=random.uniform(1, 2, n_rows),
        gappy=np.where(random.random(n_rows) < 0.1, np.nan, random.normal(size=n_rows)),
        customer=random.integers(0, n_rows // 10, n_rows),
        city=random.choice([f"City {index}" for index in range(41)], n_rows),
        flag=random.random(n_rows) < 0.5,
        day=pd.to_datetime(random.integers(18_000, 20_000, n_rows), unit="D"),
    ).round(dict.fromkeys(table, 5))


def timed(*works, repeats=5):
    """Return each one's median seconds. They take turns, so that drift affects them alike."""
    seconds = [[] for _ in works]
    for _ in range(repeats + 1):
        for work, found in zip(works, seconds, strict=True):
            time.sleep(0.15 * (max(map(sum, seconds)) > 0.2 * len(found) > 0))  # BLAS threads spin.
            started = time.perf_counter()
            work()
            found.append(time.perf_counter() - started)
    return [float(np.median(found[1:])) for found in seconds]


def duration(seconds):
    return f"{seconds:.2f} s" if seconds >= 1 else f"{seconds * 1e3:.3g} ms"


def heading(*names):
    print()
    row(*names)
    row(*["---"] * len(names))


def row(*cells):
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def upload_file(server, path):
    """Stream a file with curl, which takes less of the machine than a Python client would."""
    url = f"{server.url}/v1/datasets"
    command = ["curl", "-sS", "--fail-with-body", "-X", "POST", "-T", path, url]
    return json.loads(subprocess.run(command, capture_output=True, check=True).stdout)["id"]
