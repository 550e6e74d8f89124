"""Run a peer that has no Python 3.15 build. `benchmarks.peers` starts this in its environment.

Each line of standard input is a command, and is acknowledged by one line on standard output.
"""

import json
import sys
import warnings
from contextlib import redirect_stdout
from functools import partial

import numpy as np
import pandas as pd
import pyfixest
from glum import GeneralizedLinearRegressor


def prepare_glum_on_numbers(table):
    design = np.ascontiguousarray(table.drop(columns="y"))
    response = table.y.to_numpy()
    return lambda: GeneralizedLinearRegressor(family="normal", alpha=0).fit(design, response)


def prepare_glum_on_text(table):
    features = table.drop(columns="y")
    model = GeneralizedLinearRegressor(family="normal", alpha=0, drop_first=True)
    return lambda: model.fit(features.astype("category"), table.y)


def prepare_glum_on_categoricals(table):
    features = table.drop(columns="y").astype("category")
    model = GeneralizedLinearRegressor(family="normal", alpha=0, drop_first=True)
    return partial(model.fit, features, table.y)


def prepare_pyfixest(table, formula, cluster):
    return partial(pyfixest.feols, formula, table, vcov={"CRV1": cluster})


PEERS = {
    "glum_on_numbers": prepare_glum_on_numbers,
    "glum_on_text": prepare_glum_on_text,
    "glum_on_categoricals": prepare_glum_on_categoricals,
    "pyfixest": prepare_pyfixest,
}


def serve_commands():
    """Load the table that the first line names, then fit once for each further line."""
    warnings.simplefilter("ignore")
    setup = json.loads(sys.stdin.readline())
    run_fit = PEERS[setup["peer"]](pd.read_parquet(setup["path"]), **setup["options"])
    print("ready", flush=True)
    for _ in sys.stdin:
        with redirect_stdout(sys.stderr):
            run_fit()
        print("done", flush=True)


if __name__ == "__main__":
    serve_commands()
