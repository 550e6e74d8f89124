"""The Python client, against real servers."""

import html
import re
import subprocess
import sys

import httpx
import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from leastwise import Client, LeastwiseError, LeastwiseWarning, models

from benchmarks.support import linear_table
from tests.support.kinds import mixed_table
from tests.support.paths import HOUSES, ROOT, UV

pytestmark = pytest.mark.filterwarnings("ignore::leastwise.LeastwiseWarning")


@pytest.fixture
def client(server):
    with Client(server.url) as opened:
        yield opened


def test_a_fit_and_its_predictions_are_data_frames(client, sample, monkeypatch):
    monkeypatch.setattr(models, "BATCH_BYTES", 2_000)
    model = client.fit(sample, "y ~ a + g", covariance="HC3")
    peer = smf.ols("y ~ a + g", sample).fit()
    assert model.coefficients.loc["a", "std_error"] == pytest.approx(peer.HC3_se.a)
    assert model.verdict["status"] in ("pass", "warn", "fail")
    rows = sample.iloc[::-2].set_axis([*"ab"] * 75)
    found = client.fit(sample, "y ~ a + g").predict(rows, interval="prediction")
    expected = peer.get_prediction(rows).summary_frame()[["mean", "obs_ci_lower", "obs_ci_upper"]]
    pd.testing.assert_frame_equal(
        found, expected.set_axis(["prediction", "lower", "upper"], axis=1)
    )
    assert model.predict(rows).lower.isna().all()
    assert model.predict(rows[:0]).shape == (0, 3)
    with pytest.warns(LeastwiseWarning, match="extrapolation"):
        assert model.predict({"a": 500, "g": "east"}, explain=True).shape == (1, 6)
    with pytest.raises(LeastwiseError, match="level 'south'") as refused:
        model.predict(rows.assign(g=[*rows.g[:-1], "south"]))
    assert (refused.value.code, refused.value.status, refused.value.errors[0]["row"]) == (
        "unseen_level",
        422,
        149,
    )


def test_any_data_frame_is_taken(client):
    table = (
        mixed_table(50).set_index("day").astype({"g": "category", "k": "Int64", "flag": "boolean"})
    )
    table[7] = [1, "2.5"] * 25
    table["band"] = pd.cut(table.x, 2)
    table["month"] = table.index.to_period("M")
    dataset = client.upload(table)
    assert dataset.columns.type[["day", "g", "k", "flag", "7", "band"]].tolist() == [
        "datetime",
        "category",
        "number",
        "boolean",
        "number",
        "category",
    ]
    assert dataset.extend(table).read().x.tolist() == table.x.tolist() * 2


def test_questions_exports_and_the_notebook(client):
    model = client.fit(HOUSES, "price ~ area + district", name="asked")
    peer = smf.ols("price ~ area + district", pd.read_csv(HOUSES)).fit()
    assert model.hypotheses("area = 2500").p_value.item() == pytest.approx(
        float(peer.t_test("area = 2500").pvalue)
    )
    assert model.effects("district").estimate["North - Centre"] == pytest.approx(
        peer.params["district[T.North]"]
    )
    assert model.covariance().area.area == pytest.approx(peer.bse.area**2)
    assert (len(model.means("district")), len(model.anova()), len(model.checks())) == (4, 2, 9)
    assert model.evaluate(HOUSES, by="district")["slices"].n.sum() == 400
    assert model.metrics.rmse.train == pytest.approx(np.sqrt(peer.ssr / 400))
    assert model.score(HOUSES).read().prediction.tolist() == pytest.approx(
        peer.fittedvalues.tolist()
    )
    pd.testing.assert_frame_equal(
        client.import_model(model.export()).predict(HOUSES), model.predict(HOUSES)
    )
    assert model.export("sql", dialect="duckdb", table="t").startswith("SELECT")
    assert "What it says" in html.unescape(
        re.fullmatch('<iframe sandbox .*srcdoc="([^"]*)".*', model._repr_html_())[1]
    )
    assert len(client.fit(HOUSES, "price ~ area", group_by=["district"]).groups()) == 8


def test_nothing_takes_effect_twice_when_replies_are_lost(serve):
    client, seen = Client(serve(api_keys="secret").url, "secret"), set()

    def lose_the_first(response):
        request = response.request
        call = (
            request.method,
            request.url,
            request.headers.get("idempotency-key"),
            request.read() if "aliases" in request.url.path else b"",
        )
        if request.method != "GET" and call not in seen:
            seen.add(call)
            raise httpx.ReadError("lost")

    client._session.http.event_hooks["response"] = [lose_the_first]
    dataset = client.upload(HOUSES, "houses").extend(HOUSES)
    for version in range(3):
        client.fit(dataset, "price ~ area", name="prices").promote("live", expected_version=version)
    assert client.roll_back("prices", "live").version == 2
    assert client.history("prices", "live").version.tolist() == [2, 3, 2, 1]
    assert [each.n_rows for each in client.datasets()] == [800, 400]
    client.model("prices:1").delete()
    assert (client.models("prices").version.tolist(), client.aliases("prices")) == (
        [3, 2],
        {"live": 2},
    )


def test_a_long_job_has_a_bar_and_a_failed_one_leaves_nothing(serve, capsys):
    client, table = Client(serve(sync_wait_seconds="0").url), linear_table(500, 2)
    assert client.fit(table, target="y").json["status"] == "ready"
    assert "100%" in capsys.readouterr().err
    with pytest.raises(LeastwiseError) as refused:
        client.fit(table, "y ~ log(x0)")
    assert (refused.value.code, len(client.models()), len(client.datasets())) == (
        "out_of_domain",
        1,
        1,
    )


def test_a_service_that_has_gone(serve):
    (server := serve()).kill()
    with pytest.raises(LeastwiseError) as refused:
        Client(server.url, retries=1).datasets()
    assert refused.value.code == "unreachable"


def test_the_wheel_runs_its_readme_in_a_clean_environment(serve, tmp_path, installs):
    python = tmp_path / "env/bin/python"

    def run(*command):
        return subprocess.check_output(command, cwd=tmp_path, text=True)

    run(UV, "build", "--quiet", "--out-dir", "dist", ROOT / "clients/python")
    run(UV, "venv", "--quiet", "--python", sys.executable, "env")
    run(UV, "pip", "install", "--quiet", "--python", python, *tmp_path.glob("dist/*.whl"))
    (packages,) = tmp_path.glob("env/lib/*/site-packages")
    assert not {path.name for path in packages.iterdir()} & {
        "app",
        "fastapi",
        "scipy",
        "sqlalchemy",
        "uvicorn",
    }
    assert (packages / "leastwise/py.typed").exists()
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    script = re.search(
        "```python\n(.*?)```", (ROOT / "clients/python/README.md").read_text(), re.S
    )[1]
    assert "prediction" in run(python, "-c", script.replace("http://localhost:8000", serve().url))


def test_pandas_and_numpy_values_are_converted(client):
    table = mixed_table(200)
    options = {"missing": "impute", "seed": np.int64(3), "exclude_rows": table.index[:2]}
    model = client.fit(table, "y ~ k + gappy + day + flag + h", **options)
    rows = table[table.gappy.isna()][:1]
    expected = model.predict(rows).prediction.tolist()
    cells = {"k": np.int64(rows.k.iloc[0]), "flag": rows.flag.to_numpy()[0], "gappy": pd.NA}
    for row in (rows.iloc[0], rows.iloc[0].to_dict(), rows.iloc[0].to_dict() | cells):
        assert model.predict(row).prediction.tolist() == pytest.approx(expected)
    assert len(model.effects("h", at={"day": table.day[0], "k": np.float32(1)})) == 3
    with pytest.raises(LeastwiseError, match="type object"):
        model.predict({"k": object()})


def test_every_item_of_a_list_option_applies(client):
    table = pd.DataFrame({"x": [-1, -2, 3], "zip": [1, 2, 3]})
    dataset = client.upload(table, na_values=[-1, -2], types={"zip": "category"})
    assert dataset.read().x.isna().tolist() == [True, True, False]
    assert dataset.columns.type["zip"] == "category"


def test_group_key_named_like_a_result_is_kept(client, sample):
    model = client.fit(sample.rename(columns={"g": "term"}), "y ~ a", group_by=["term"])
    groups = model.groups()
    assert groups.group_term.unique().tolist() == ["east", "north", "west"]
    assert groups.term.unique().tolist() == ["(Intercept)", "a"]


def mock_gateway(client, **response):
    transport = httpx.MockTransport(lambda _: httpx.Response(**response))
    client._session.http = httpx.Client(base_url="http://localhost", transport=transport)


@pytest.mark.parametrize(
    ("status", "content", "detail"),
    [
        (403, b'{"title": "Forbidden by policy"}', "Forbidden by policy"),
        (403, b'{"detail": "No route", "errors": {"a": 1}}', "No route"),
        (400, b"[1]", "400 Bad Request"),
        (400, b"<html>", "400 Bad Request"),
        (200, b"<html>", "without a JSON object"),
    ],
)
def test_gateway_responses_raise_the_client_error(status, content, detail):
    client = Client()
    headers = {"Content-Type": "application/problem+json; charset=utf-8"}
    mock_gateway(client, status_code=status, content=content, headers=headers)
    with pytest.raises(LeastwiseError, match=detail) as raised:
        client.model("prices")
    assert (raised.value.code, raised.value.status) == ("unexpected_reply", status)


@pytest.mark.parametrize("retry_after", ["7", "Wed, 21 Oct 2015 07:28:07 GMT"])
def test_retry_after_is_followed(monkeypatch, retry_after):
    delays = []
    monkeypatch.setattr("leastwise.session.time.sleep", delays.append)
    client = Client(retries=1)
    headers = {"Retry-After": retry_after, "Date": "Wed, 21 Oct 2015 07:28:00 GMT"}
    mock_gateway(client, status_code=503, headers=headers)
    with pytest.raises(LeastwiseError):
        client.model("prices")
    (delay,) = delays
    assert 7 <= delay <= 7 * 1.3
