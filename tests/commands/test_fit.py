"""`leastwise fit`."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest
import statsmodels.formula.api as smf

from app.settings import VERSION
from tests.support.paths import HOUSES


@pytest.fixture
def shell(tmp_path):
    def run(line, status=0):
        path = {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
        done = subprocess.run(
            line, shell=True, cwd=tmp_path, env=os.environ | path, capture_output=True, text=True
        )
        assert done.returncode == status, done.stderr
        return done.stderr if status else done.stdout

    return run


def test_the_first_remedy_is_a_command_that_runs(shell, tmp_path):
    table = pd.read_csv(HOUSES).rename(columns={"area": "it's $HOME"})
    table.to_csv(tmp_path / "my houses.csv", sep="|", index=False)
    printed = shell(
        "leastwise fit 'my houses.csv' --target price --set delimiter=pipe --set test_size=0.2"
    )
    assert re.search(r"P>\|t\|.*district\[North\].*Verdict: fail", printed, re.S)
    mended = json.loads(shell(printed.splitlines()[-1] + " --json"))
    assert mended["verdict"]["status"] != "fail"
    assert (mended["formula"][:10], mended["metrics"]["test"]["n"]) == ("log(price)", 80)
    assert [path.name for path in tmp_path.iterdir()] == ["my houses.csv"]


def test_json_and_the_report(shell, tmp_path):
    found = json.loads(
        shell(f"leastwise fit {HOUSES} 'price ~ area + age' --json --report out.html")
    )
    expected = smf.ols("price ~ area + age", pd.read_csv(HOUSES)).fit().bse.tolist()
    assert [row["std_error"] for row in found["coefficients"]] == pytest.approx(expected)
    assert "400 rows of houses.csv" in (tmp_path / "out.html").read_text()
    assert "log(price)" in shell(f"leastwise fit {HOUSES} --target price --auto")
    assert shell("leastwise --version") == f"leastwise {VERSION}\n"


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (f"{HOUSES} 'price ~ aera'", "The nearest name is 'area'"),
        (f"{HOUSES}", "give a formula, or a target"),
        (f"{HOUSES} --target price --set covariance=HC9", "covariance: Input should be"),
        (f"{HOUSES} --target price --report no/such/folder.html", "No such file"),
        ("empty.csv 'y ~ x'", "empty"),
        ("unsure.csv 'y ~ x'", "decimal=,. Here, give such an option with --set"),
    ],
)
def test_a_failure_has_the_services_message(shell, tmp_path, arguments, cause):
    (tmp_path / "empty.csv").touch()
    (tmp_path / "unsure.csv").write_text("x;y\n1,234;1\n2,345;3\n")
    printed = shell(f"leastwise fit {arguments}", status=1)
    assert cause in printed
    assert "Traceback" not in printed


@pytest.mark.parametrize(
    "options", ["--set na_values=-1 --set na_values=-2", "--auto --set method=robust"]
)
def test_repeated_option_is_rejected(shell, options):
    assert "is given twice" in shell(f"leastwise fit {HOUSES} --target price {options}", status=1)
