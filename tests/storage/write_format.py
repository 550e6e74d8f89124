"""Write a format's data folder: python -m tests.storage.write_format 2 [CHECKOUT]

A folder that exists is only added to. For a released format, give a checkout of its commit.
"""

import json
import shutil
import sqlite3
import sys
import tempfile
from contextlib import closing
from pathlib import Path

import numpy as np
import pandas as pd

from tests.support.paths import HOUSES, ROOT
from tests.support.server import Server, body_of

FITS = {
    "plain": {"formula": "price ~ area + I(2 * area) + district", "test_size": 0.2},
    "rich": {
        "formula": 'log(price) ~ poly(area, 2) + age * C(district, ref="North") + sold + new',
        "missing": "impute",
        "min_level_count": 3,
        "weights": "area",
        "covariance": "HC3",
    },
    "lasso": {"formula": "price ~ area + district", "penalty": {"kind": "lasso"}},
    "descent": {"formula": "price ~ 0 + area", "method": "gradient_descent", "diagnose": False},
    "excluded": {"formula": "price ~ area + age", "exclude_rows": [1, 9, 30], "test_size": 0.25},
    "latest": {
        "formula": "price ~ area",
        "exclude_rows": [2, 57, 58],
        "test_size": 0.2,
        "split": "last",
        "order_by": "sold",
        "covariance": "HAC",
    },
    "weighted": {"formula": "price ~ age + district", "weights": "area", "test_size": 0.2},
    "ridge": {"formula": "price ~ area + age", "penalty": {"kind": "ridge", "alpha": 0.1}},
    "net": {"formula": "log(price) ~ area * district", "penalty": {"kind": "elastic_net"}},
    "clustered": {"formula": "price ~ area", "covariance": "cluster", "cluster": "district"},
    "undiagnosed": {
        "formula": "price ~ area + district",
        "exclude_rows": [4],
        "test_size": 0.2,
        "diagnose": False,
    },
}


SINCE_FORMAT_2 = {
    "auto": {"target": "price", "method": "auto"},
    "absorbed": {"formula": "log(price) ~ ns(area, 3) | district"},
    "grouped": {"formula": "price ~ area", "group_by": ["district"]},
    "robust": {"formula": "price ~ area", "method": "robust", "where": "area > 45"},
}


def houses():
    table = pd.read_csv(HOUSES)[:60]
    return table.assign(
        age=table.age.mask(table.index % 9 == 0),
        sold=pd.to_datetime(20_000 + 7 * np.arange(60), unit="D"),
        new=table.age < 20,
    )


def answers(api, fits):
    rows, reads = houses()[:3].to_csv(index=False), {}
    for name, fit in fits.items():
        paths = [f"{name}:1", f"{name}/observations"]
        paths += [f"{name}/observations?split=test"] * ("test_size" in fit)
        paths += [f"{name}/assumptions"] * fit.get("diagnose", True)
        reads |= {path: body_of(api.get(f"/v1/models/{path}")) for path in paths}
    predictions = {
        f"{reference}/predict?interval={interval}&on_invalid=null": api.predict(
            reference, rows, interval=interval, on_invalid="null"
        )
        for reference in (*fits, "rich@live")
        for interval in ("confidence", "prediction", "adaptive")
    }
    first = body_of(api.get("/v1/datasets/houses/rows?limit=3"))
    return {"body": rows, "answers": predictions, "reads": reads, "rows": first}


def main(number, checkout=ROOT):
    folder = Path(__file__).with_name("formats") / number
    fits = FITS if number == "1" else FITS | SINCE_FORMAT_2
    folder.mkdir(exist_ok=True)
    command = [sys.executable, "-c", "from app.cli import cli; cli()"]
    with tempfile.TemporaryDirectory() as scratch:
        shutil.copytree(folder, Path(scratch) / "data")
        source = {"PYTHONPATH": str(Path(checkout).resolve())}
        with Server(Path(scratch), command=command, environment=source) as server:
            api = server.api
            if api.get("/v1/datasets/houses").is_error:
                api.upload(houses(), name="houses")
            dataset = body_of(api.get("/v1/datasets/houses"))["id"]
            for name, options in fits.items():
                if api.get(f"/v1/models/{name}").is_error:
                    api.fit(dataset, name=name, **options)
            if number != "1" and api.get("/v1/datasets/longer").is_error:
                api.fit(
                    api.upload(houses()[:9], extends=dataset, name="longer"),
                    "price ~ area",
                    name="extended",
                )
                bundle = api.get("/v1/models/rich/export").content
                api.post("/v1/models/import?name=imported", content=bundle)
            api.put("/v1/models/rich/aliases/live", json={"version": 1})
            # Before the answers, some of which diagnose a model.
            shutil.copytree(server.data_dir / "files", folder / "files", dirs_exist_ok=True)
            with (
                closing(sqlite3.connect(server.data_dir / "leastwise.db")) as live,
                closing(sqlite3.connect(folder / "leastwise.db")) as copy,
            ):
                live.backup(copy)
                copy.execute("PRAGMA journal_mode=DELETE")
            expected = answers(api, fits)
            if number != "1":
                expected["reads"] |= {
                    p: body_of(api.get(f"/v1/models/{p}"))
                    for p in ("extended/observations", "imported")
                }
                expected["bundles"] = {
                    name: body_of(api.get(f"/v1/models/{name}/export"))
                    for name in ("rich", *SINCE_FORMAT_2)
                }
    (folder / "expected.json").write_text(json.dumps(expected, separators=(",", ":")) + "\n")


if __name__ == "__main__":
    main(*sys.argv[1:])
