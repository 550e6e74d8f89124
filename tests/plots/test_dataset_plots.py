import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from statsmodels.nonparametric.smoothers_lowess import lowess

from tests.plots.helpers import drawn, image, layers, subtitle
from tests.support.server import body_of, refusal


@pytest.fixture(scope="module")
def plot(api, sample):
    id = api.upload(sample)
    return lambda kind, **query: api.get(f"/v1/datasets/{id}/plots/{kind}", params=query)


@pytest.mark.parametrize("method", ["pearson", "spearman"])
def test_heatmap_is_the_annotated_lower_triangle(plot, sample, method):
    spec = body_of(plot("heatmap", columns="a,c,y", method=method))
    expected = sample[["a", "c", "y"]].corr(method)
    cells = drawn(spec, "cells")
    assert list(cells.y + cells.x) == ["ca", "ya", "yc"]
    assert_allclose(cells.r, [expected[cell.x][cell.y] for cell in cells.itertuples()])
    assert sorted(drawn(spec, "values").text) == sorted(f"{r:.2f}" for r in cells.r)


def test_scatter_has_every_row_and_lowess(plot, sample):
    spec = body_of(plot("scatter", x="b", y="y"))
    assert_allclose(drawn(spec)[["x", "y"]], sample[["b", "y"]])
    trend = drawn(spec, "smoother")
    assert_allclose(trend.y, lowess(sample.y, sample.b, it=0, xvals=trend.x), rtol=1e-6)


def test_pairs_default_to_a_few_columns(plot):
    spec = body_of(plot("pairs"))
    assert (len(layers(spec, "points")), len(layers(spec, "bars"))) == (6, 4)


def test_histogram_counts_every_row(plot, sample):
    bars = drawn(body_of(plot("histogram", column="b")), "bars")
    assert list(bars.y) == [sample.b.between(b.x, b.x2, "left").sum() for b in bars.itertuples()]
    assert bars.y.sum() == len(sample)


def test_a_category_gets_bars(plot, sample):
    bars = drawn(body_of(plot("histogram", column="g")), "bars")
    assert dict(zip(bars.y, bars.x, strict=True)) == sample.g.value_counts().to_dict()


def test_quantiles(plot, sample):
    points = drawn(body_of(plot("qq", column="b")))
    assert_allclose(points.y, np.sort(sample.b))
    assert_allclose(points.x, stats.norm.ppf((np.arange(300) + 0.5) / 300))


def test_dates_are_on_a_time_axis(api):
    days = pd.date_range("2024-01-01", periods=12)
    id = api.upload({"day": days, "y": np.arange(12.0) ** 2})
    spec = body_of(api.get(f"/v1/datasets/{id}/plots/scatter?x=day&y=y"))
    assert list(pd.to_datetime(drawn(spec).x, unit="ms")) == list(days)
    assert spec["layer"][0]["encoding"]["x"]["type"] == "temporal"


@pytest.mark.parametrize(
    ("kind", "query", "code"),
    [
        ("scatter", {"x": "a"}, None),
        ("scatter", {"x": "a", "y": "g"}, "not_numeric"),
        ("qq", {"column": "absent"}, "unknown_column"),
        ("pairs", {"columns": "a,b,c,w,firm,time,y"}, "column_count"),
        ("heatmap", {"column": "a"}, "unknown_option"),
        ("heatmap", {"format": "gif"}, None),
    ],
)
def test_refusals(plot, kind, query, code):
    assert refusal(plot(kind, **query), code=code)


@pytest.mark.parametrize(
    "values",
    [
        [3.0] * 4,
        [np.nan] * 4,
        [1e308, -1e308, np.inf, 1.0],
        [1e-320, 0.0, 2e-320, 0.0],
        [2.0**53, 2.0**53 + 2, 2.0**53, 2.0**53],
        [True, False, True, None],
    ],
)
def test_awkward_columns_are_drawn(api, values):
    path = f"/v1/datasets/{api.upload({'v': values, 'y': [1.0, 2, 4, 3]})}/plots"
    queries = {"scatter": {"x": "v", "y": "y"}, "pairs": {}, "heatmap": {}}
    for kind, query in (queries | {kind: {"column": "v"} for kind in ("histogram", "qq")}).items():
        assert "NaN" not in image(api, f"{path}/{kind}", "svg", **query).text


def test_a_large_table_is_sampled_with_its_extremes(api):
    table = pd.DataFrame(np.random.default_rng(0).random((60_000, 6)), columns=list("abcdef"))
    table.loc[41_234, "b"] = 1.05
    path = f"/v1/datasets/{api.upload(table)}/plots"
    spec = image(api, f"{path}/scatter", "json", x="a", y="b").json()
    assert {41_234, table.a.idxmin(), table.a.idxmax()} <= set(drawn(spec).row)
    assert "sample of 3,000 of 60,000 rows" in subtitle(spec)
    assert image(api, f"{path}/scatter", "png", x="a", y="b").content.startswith(b"\x89PNG")
    assert drawn(image(api, f"{path}/qq", "json", column="b").json()).y.max() == 1.05
    for format in ("json", "svg", "png"):
        image(api, f"{path}/pairs", format, columns="a,b,c,d,e,f")
