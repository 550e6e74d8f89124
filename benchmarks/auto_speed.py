"""The time of `method: auto`, beside its peers': python -m benchmarks.auto_speed

EBM is compared if `interpret-core` is installed. It takes some five minutes.
"""

import re
import time
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pandas as pd
from lightgbm import LGBMRegressor

from benchmarks.serving import rate
from benchmarks.support import heading, row, running
from benchmarks.tasks import splits


def seconds(work, *arguments, **options):
    start = time.perf_counter()
    work(*arguments, **options)
    return time.perf_counter() - start


def both(api, table, target, peer):
    own = seconds(api.fit, api.upload(table), target=target, method="auto")
    return own, seconds(peer.fit, table.drop(columns=target), table[target])


def show(title, name, own, other):
    row(title, f"{own:.2f} s", name, f"{other:.2f} s", f"{other / own:.1f}×")


def against_ebm(api):
    from interpret.glassbox import ExplainableBoostingRegressor

    times = {
        task["data"]: both(api, table, task["target"], ExplainableBoostingRegressor(outer_bags=4))
        for task, table, _ in splits("main", 0)
        if task["ebm"]
    }
    show(f"{len(times)} tasks in all", "EBM", *np.sum(list(times.values()), axis=0))
    show("Their geometric mean", "EBM", *np.exp(np.log(list(times.values())).mean(axis=0)))
    ranked = sorted(times, key=lambda name: times[name][1] / times[name][0])
    for which, name in (("The least", ranked[0]), ("The most", ranked[-1])):
        show(f"{which}: {name}", "EBM", *times[name])


def main():
    random = np.random.default_rng(1)
    x = random.normal(size=(1_000_000, 20))
    straight = x @ random.normal(size=20) + random.normal(size=len(x))
    bent = straight + np.sin(2 * x[:, :6]).sum(axis=1) + x[:, 0] * x[:, 7] + x[:, 8] * x[:, 9]
    heading("Table", "Leastwise", "Peer", "Its time", "Speed-up")
    with running() as server:
        for shape, y in (("straight", straight), ("six curves and two interactions", bent)):
            table, peer = pd.DataFrame(x).add_prefix("x").assign(y=y), LGBMRegressor(verbose=-1)
            show(f"1,000,000 × 20, {shape}", "LightGBM", *both(server.api, table, "y", peer))
        status = Path(f"/proc/{server.process.pid}/status").read_text()
        peak = int(re.search(r"VmHWM:\s+(\d+)", status)[1]) / 1000
        one, dataset = table.iloc[0].drop("y").to_dict(), server.api.upload(table[:20_000])
        models = [server.api.fit(dataset, target="y", method=each) for each in ("auto", "ols")]
        own, plain = (rate(f"{server.url}/v1/models/{m['id']}/predict", one) for m in models)
        if find_spec("interpret"):
            against_ebm(server.api)
    print(
        f"\nPeak memory: {peak:.0f} MB. One-row predictions: {own / plain:.2f} of a plain "
        "model's rate."
    )


if __name__ == "__main__":
    main()
