"""Every endpoint and option, on a small and a large untidy table.

PYTHONPATH=clients/python python -m benchmarks.endpoints
"""

import io
import subprocess
import sys
import time
from functools import partial
from pathlib import Path
from subprocess import DEVNULL

import pyarrow as pa
from leastwise import Client

from benchmarks.support import duration, heading, row, running, timed, untidy_table
from tests.support.server import as_parquet

SIZES = (2_500, 700_000)
PLAIN = "y ~ " + " + ".join(f"x{j}" for j in range(12))
INPUTS = [*(f"x{j}" for j in range(12)), "gappy", "city", "flag", "day"]
DESCENT = {"method": "gradient_descent"}
FITS = {
    "12 numbers": {},
    "without checks": {"diagnose": False},
    "categories and interactions (95 columns)": {"formula": f"{PLAIN} + city * x0 + flag + day"},
    "log target and `poly`": {"formula": "log(price) ~ poly(x0, 3) + log(w) + x1"},
    "a bend, and its remedies": {"formula": PLAIN.replace("y ~", "bent ~")},
    "ill-conditioned (raw degree 6)": {
        "formula": "y ~ " + " + ".join(f"I((x0 + 30)^{k})" for k in range(1, 7))
    },
    "missing rows dropped": {"formula": f"{PLAIN} + gappy"},
    "missing values imputed": {"formula": f"{PLAIN} + gappy", "missing": "impute"},
    "a split": {"test_size": 0.25},
    "weights": {"weights": "w"},
    "clustered errors": {"covariance": "cluster", "cluster": "customer"},
    "HAC with `order_by`": {"covariance": "HAC", "order_by": "day"},
    "elastic net by CV": {"penalty": {"kind": "elastic_net"}},
    "descent": DESCENT,
    "stochastic descent": DESCENT | {"gradient_descent": {"batch_size": 1}},
    "fixed effects": {"formula": f"{PLAIN} | customer + city"},
    "41 groups": {"group_by": ["city"]},
    "robust": {"method": "robust"},
    "automatic": {"formula": None, "target": "bent", "method": "auto", "features": INPUTS},
}


def encodings(table, most_whole):
    """JSON documents and workbooks are read whole, so they get at most `most_whole` rows."""
    arrow, workbook, few = pa.table(table), io.BytesIO(), table[:most_whole]
    with pa.ipc.new_stream(stream := io.BytesIO(), arrow.schema) as writer:
        writer.write_table(arrow)
    few.to_excel(workbook, index=False)
    return {
        "CSV": table.to_csv(index=False).encode(),
        "CSV with `;` and decimal commas": table.to_csv(index=False, sep=";", decimal=",").encode(),
        "Parquet": as_parquet(table),
        "Arrow": stream.getvalue(),
        "JSON Lines": table.to_json(orient="records", lines=True, date_format="iso").encode(),
        "JSON*": few.to_json(orient="records", date_format="iso").encode(),
        "xlsx*": workbook.getvalue(),
    }


def calls(api, n_rows):
    table = untidy_table(n_rows)
    for name, content in encodings(table, 20_000).items():
        yield f"Upload {name}", partial(api.post, "/v1/datasets", content=content)
    dataset, more = api.upload(table), table[:100].to_csv(index=False)
    yield "Extend by 100 rows", partial(api.post, f"/v1/datasets?extends={dataset}", content=more)
    for leaf in (
        *("rows", "download?format=csv", "download?format=parquet", "profile", "correlations"),
        *("correlations?method=spearman", "plots/heatmap?format=png", "plots/pairs?format=png"),
    ):
        yield f"Dataset `{leaf}`", partial(api.get, f"/v1/datasets/{dataset}/{leaf}")
    for name, options in FITS.items():
        yield f"Fit: {name}", partial(api.try_fit, dataset, **{"formula": PLAIN} | options)
    ids = [api.fit(dataset, formula)["id"] for formula in (f"{PLAIN} + city", PLAIN)]
    at, on = f"/v1/models/{ids[0]}", {"dataset_id": dataset}
    for leaf in (
        *("assumptions", "summary", "anova", "schema", "observations?sort=-leverage"),
        *("plots/residuals", "plots/qq?format=svg", "plots/leverage?format=png", "report"),
        *("covariance", "export?format=bundle", "export?format=javascript"),
        "export?format=sql&dialect=postgres&table=t",
    ):
        yield f"Model `{leaf}`", partial(api.get, f"{at}/{leaf}")
    questions = {"hypotheses": {"hypotheses": ["x0 = x1"]}, "effects": {"variable": "city"}}
    for leaf, body in questions.items():
        yield f"Model `{leaf}`", partial(api.post, f"{at}/{leaf}", json=body)
    bundle = api.get(f"{at}/export?format=bundle").content
    yield "Import a bundle", partial(api.post, "/v1/models/import", content=bundle)
    yield "Evaluate", partial(api.post, f"{at}/evaluate", json=on)
    yield "Score", partial(api.post, f"{at}/score", json=on)
    yield "Compare two", partial(api.post, "/v1/comparisons", json={"models": ids})
    bodies = encodings(table[: 1 if n_rows == SIZES[0] else 20_000], 20_000)
    for name, content in bodies.items():
        yield f"Predict† {name.strip('*')}", partial(api.post, f"{at}/predict", content=content)
    predict = partial(api.post, f"{at}/predict", content=bodies["JSON*"])
    for option, value in [
        ("interval", "prediction"),
        ("interval", "adaptive"),
        ("explain", "true"),
    ]:
        yield f"Predict† JSON, `{option}={value}`", partial(predict, params={option: value})
    for name, kind in [("CSV", "text/csv"), ("Arrow", "application/vnd.apache.arrow.stream")]:
        yield f"Predict† JSON, answered as {name}", partial(predict, headers={"accept": kind})


def without_http(server, n_rows):
    table, path = untidy_table(n_rows), server.folder / "table.csv"
    client = Client(server.url, key="key", progress=False)
    yield "Client: upload a DataFrame", partial(client.upload, table)
    dataset = client.upload(table)
    yield "Client: fit 12 numbers", partial(client.fit, dataset, PLAIN)
    rows = table[: 1 if n_rows == SIZES[0] else 20_000]
    yield "Client: predict†", partial(client.fit(dataset, PLAIN).predict, rows)
    table.to_csv(path, index=False)
    command = [Path(sys.executable).with_name("leastwise"), "fit", path, PLAIN]
    yield "`leastwise fit`, from CSV", partial(subprocess.run, command, check=True, stdout=DEVNULL)


def main():
    found, started = {}, time.perf_counter()
    with running(api_keys="key") as server:
        found["Start-up"] = [time.perf_counter() - started]
        api = server.api
        api.headers["authorization"] = "Bearer key"
        for n_rows in SIZES:
            for name, call in calls(api, n_rows):
                seconds = timed(lambda call=call: call().raise_for_status(), repeats=3)
                found.setdefault(name, []).extend(seconds)
            for name, work in without_http(server, n_rows):
                found.setdefault(name, []).extend(timed(work, repeats=3))
        dataset = api.upload(untidy_table(100))
        for _ in range(1_000):
            api.fit(dataset, PLAIN, diagnose=False)
        found["List 100; 1,000 models"] = timed(
            *(partial(api.get, f"/v1/models?limit={n}") for n in (100, 1_000))
        )
    heading("Call", *(f"{n_rows:,} rows" for n_rows in SIZES))
    for name, seconds in found.items():
        row(name, *map(duration, seconds), *[""] * (2 - len(seconds)))


if __name__ == "__main__":
    main()
