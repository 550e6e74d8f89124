from typing import get_args
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from scipy import stats
from sklearn.model_selection import train_test_split
from statsmodels.stats.outliers_influence import variance_inflation_factor
from statsmodels.tsa.stattools import acf

from app.modelling.plotting.of_models import PlotKind
from tests.plots.helpers import MEGABYTE, drawn, image, layers, subtitle
from tests.support.server import refusal

FORMULA = "y ~ a + b + c"
KINDS = [kind for kind in get_args(PlotKind) if kind not in ("cost", "path")]


@pytest.fixture(scope="module")
def plot(api, sample):
    model = api.fit(sample, FORMULA)
    return lambda kind: api.read(model, f"plots/{kind}")


@pytest.fixture(scope="module")
def expected(sample):
    return smf.ols(FORMULA, sample).fit()


def test_residual_plots_match_statsmodels(plot, expected, sample):
    influence = expected.get_influence()
    standardised = influence.resid_studentized_internal
    for kind, x, y in [
        ("residuals", expected.fittedvalues, expected.resid),
        ("actual_vs_predicted", expected.fittedvalues, sample.y),
        ("scale_location", expected.fittedvalues, np.sqrt(np.abs(standardised))),
        ("leverage", influence.hat_matrix_diag, standardised),
        ("qq", stats.norm.ppf((np.arange(300) + 0.5) / 300), np.sort(standardised)),
    ]:
        assert_allclose(drawn(plot(kind))[["x", "y"]].T, [x, y], atol=1e-9, err_msg=kind)


def test_leverage_has_contours_and_labels(api, sample):
    table = sample.copy()
    table.loc[17, ["a", "y"]] = 150, 20
    spec = api.read(api.fit(table, FORMULA), "plots/leverage")
    cook = smf.ols(FORMULA, table).fit().get_influence().cooks_distance[0]
    assert set(np.argsort(cook)[-3:]) <= set(drawn(spec, "labels").text)
    contour = drawn(spec, "cook 0.5")
    assert_allclose(contour.y**2 * contour.x / (1 - contour.x) / 4, 0.5)


def test_densities_match_scipy(plot, expected, sample):
    for name, values in [("actual", sample.y), ("predicted", expected.fittedvalues)]:
        curve = drawn(plot("kde"), name)
        # The plot bins its values first.
        assert_allclose(curve.y, stats.gaussian_kde(values)(curve.x), atol=3e-4)


def test_histogram(plot, expected):
    bars = drawn(plot("histogram"), "bars")
    assert list(bars.y) == [expected.resid.between(b.x, b.x2).sum() for b in bars.itertuples()]


def test_partial_residuals(plot, expected, sample):
    strongest = layers(plot("partial_residuals"), "points")[0]
    assert_allclose(strongest.x, sample.a)
    assert_allclose(strongest.y, expected.resid + expected.params.a * (sample.a - sample.a.mean()))


def test_coefficients_and_inflation(plot, expected, sample):
    spread = sample[["a", "b", "c"]].std(ddof=0)
    bars = drawn(plot("coefficients"), "intervals").set_index("y").sort_index()
    assert_allclose(bars[["x", "x2"]], expected.conf_int()[1:].mul(spread, axis=0))
    factors = [variance_inflation_factor(expected.model.exog, column) for column in (1, 2, 3)]
    assert_allclose(drawn(plot("vif"), "bars").sort_values("y").x, factors)


def test_autocorrelation_follows_order_by_across_blocks(small_blocks, sample, expected):
    spec = small_blocks.read(small_blocks.fit(sample, FORMULA, order_by="time"), "plots/acf")
    ordered = expected.resid.to_numpy()[np.argsort(sample.time)]
    assert_allclose(drawn(spec).y, acf(ordered, nlags=24)[1:], atol=1e-10)


def test_fit_has_bands_in_the_targets_units(api, sample):
    spec = api.read(api.fit(sample, "log(y) ~ poly(a, 2)"), "plots/fit")
    curve = drawn(spec, "curve")
    found = smf.ols("np.log(y) ~ a + I(a**2)", sample).fit().get_prediction(curve.assign(a=curve.x))
    assert_allclose(drawn(spec)[["x", "y"]], sample[["a", "y"]])
    assert_allclose(curve.y, np.exp(found.predicted_mean))
    assert_allclose(drawn(spec, "confidence")[["y", "y2"]], np.exp(found.conf_int()))
    assert_allclose(drawn(spec, "prediction")[["y", "y2"]], np.exp(found.conf_int(obs=True)))


def test_fit_has_a_curve_for_each_level(api, sample):
    curves = drawn(api.read(api.fit(sample, "y ~ log(a) * g"), "plots/fit"), "curve")
    rows = curves.assign(a=curves.x, g=curves.group)
    assert set(curves.group) == set(sample.g)
    assert_allclose(curves.y, smf.ols("y ~ np.log(a) * g", sample).fit().predict(rows))


def test_fit_holds_other_inputs_at_their_means(plot, expected, sample):
    points = drawn(plot("fit"))
    held = expected.predict(sample.assign(b=sample.b.mean(), c=sample.c.mean()))
    assert_allclose(points.y, held + expected.resid)


def test_fit_of_a_category_shows_its_means(api, sample):
    means = drawn(api.read(api.fit(sample, "y ~ g"), "plots/fit"), "curve")
    assert_allclose(means.x, sample.groupby("g").y.mean()[means.y])


def test_the_test_split(api, sample):
    model = api.fit(sample, FORMULA, test_size=0.2)
    train, test = train_test_split(sample, test_size=0.2, random_state=0)
    points = drawn(api.read(model, "plots/residuals", split="test"))
    assert_allclose(points.y, (test.y - smf.ols(FORMULA, train).fit().predict(test)).sort_index())
    for kind in set(KINDS) - {"coefficients", "vif", "effects"}:
        assert "Test rows" in subtitle(api.read(model, f"plots/{kind}", split="test"))


def test_cost_is_the_history(api, sample):
    model = api.fit(sample, FORMULA, method="gradient_descent")
    assert (
        list(drawn(api.read(model, "plots/cost"), "cost").y) == api.read(model, "history")["cost"]
    )


@pytest.mark.parametrize(
    ("plot", "code"),
    [
        ("cost", "no_history"),
        ("qq?split=test", "no_test_rows"),
        ("vif?split=test", "plot_not_applicable"),
        ("partial_residuals", "plot_not_applicable"),
        ("pie", None),
    ],
)
def test_refusals(api, sample, plot, code):
    assert refusal(api.get(f"/v1/models/{api.fit(sample, 'y ~ g')['id']}/plots/{plot}"), code=code)


DESCENT = {"learning_rate": 0.01, "max_epochs": 3}
MODELS = {
    "weighted": ("y ~ a + g", {"weights": "w", "covariance": "HC3"}),
    "more terms than rows": ("y ~ a * C(time)", {"penalty": {"kind": "ridge", "alpha": 1}}),
    "unconverged": (FORMULA, {"method": "gradient_descent", "gradient_descent": DESCENT}),
    "exact": ("twice ~ a", {}),
    "constant target": ("one ~ a", {}),
    "intercept only": ("y ~ 1", {}),
    "no intercept": ("y ~ 0 + a + b", {}),
    "aliased": ("y ~ a + twice + one + C(firm)", {}),
    "categories": ("y ~ g * flag", {"diagnose": False}),
    "log target and dates": ("log(y) ~ day + flag", {}),
    "imputed": ("y ~ gaps + kind", {"missing": "impute", "min_level_count": 3}),
    "two rows": ("y ~ a", {"exclude_rows": list(range(2, 60))}),
}


@pytest.fixture(scope="module")
def varied(api, sample):
    table = sample[:60].assign(twice=2 * sample.a, one=1.0, flag=sample.c > 2.5)
    table = table.assign(gaps=table.a.where(table.b < 1.5), kind=table.g.where(table.w > 1))
    return api.upload(table.assign(day=pd.date_range("2024-01-01", periods=60)))


@pytest.mark.parametrize(("formula", "options"), MODELS.values(), ids=MODELS)
def test_every_kind_of_model_has_its_plots_and_report(api, varied, formula, options):
    model = api.fit(varied, formula, **options)
    report = api.get(f"/v1/models/{model['id']}/report")
    assert report.status_code == 200, report.text
    assert report.text.count("<svg") >= 3
    assert not any(word in report.text for word in ("NaN", "None", "undefined"))
    for check in api.checks(model).values():
        assert image(api, check["plot"], "json").json()["title"]["text"]
    assert len(drawn(api.read(model, "plots/fit"), "curve"))
    assert len(drawn(api.read(model, "plots/kde"), "actual"))


def test_names_are_only_ever_text(api):
    names = ["Sale Price", "1B", "a-b", "C", "a.b", "größe", "</script>", "constructor", "x\\'\"]"]
    random = np.random.default_rng(1)
    table = pd.DataFrame(random.normal(size=(40, len(names))), columns=names)
    table["class"] = random.choice(["__proto__", "<b>&", "bell\a", "toString"], 40)
    model = api.fit(table, target="Sale Price")

    def texts(path, **query):
        root = ElementTree.fromstring(image(api, path, "svg", **query).content)
        return {text.strip() for text in root.itertext()}

    own, data = f"/v1/models/{model['id']}", f"/v1/datasets/{model['dataset_id']}/plots"
    for kind in ("coefficients", "vif", "effects", "features", "partial_residuals"):
        assert set(names[1:]) <= texts(f"{own}/plots/{kind}")
    assert set(names) <= texts(f"{data}/heatmap")
    assert set(names[-2:]) <= texts(f"{data}/scatter", x=names[-1], y=names[-2])
    assert {"__proto__", "<b>&", "toString"} <= texts(f"{data}/histogram", column="class")
    grouped = api.fit(table, target="</script>", features=[names[-1], "class"])
    assert {"__proto__", "<b>&", names[-1]} <= texts(f"/v1/models/{grouped['id']}/plots/fit")
    report = api.get(f"{own}/report").text
    assert "&lt;/script&gt;" in report
    assert "</script>" not in report
    assert "<b>" not in report


def test_a_large_model_is_sampled_with_its_extremes(api):
    random, n = np.random.default_rng(2), 80_000
    table = pd.DataFrame({"x": random.random(n), "z": random.random(n)})
    table["y"] = table.x + random.normal(size=n)
    table.loc[55_555, "y"] = 9
    model = api.fit(table, "y ~ x + z")
    path = f"/v1/models/{model['id']}/plots"
    for kind in ("fit", "residuals", "scale_location", "leverage", "actual_vs_predicted"):
        spec = image(api, f"{path}/{kind}", "json").json()
        assert 55_555 in set(drawn(spec).row)
        assert "of 80,000 rows" in subtitle(spec)
    assert image(api, f"{path}/fit", "svg").headers["content-type"] == "image/svg+xml"
    assert image(api, f"{path}/residuals", "png").headers["content-type"] == "image/png"
    assert drawn(api.read(model, "plots/histogram"), "bars").y.sum() == pytest.approx(n, abs=30)
    assert drawn(api.read(model, "plots/qq")).x.max() == pytest.approx(stats.norm.isf(0.5 / n))


def test_many_terms_with_long_names_stay_small(api):
    names = [f"{'long ' * 20}{index}{' name' * 20}" for index in range(220)]
    table = pd.DataFrame(np.random.default_rng(3).normal(size=(400, 220)), columns=names)
    model = api.fit(table, target=names[0])
    for kind in KINDS:
        image(api, f"/v1/models/{model['id']}/plots/{kind}", "json")
    assert drawn(api.read(model, "plots/coefficients")).y.nunique() == 25
    for format in ("json", "svg", "png"):
        image(api, f"/v1/datasets/{model['dataset_id']}/plots/heatmap", format)
    report = api.get(f"/v1/models/{model['id']}/report")
    assert report.text.split('id="coefficients"')[1].count('<th scope="row">long') == 219
    assert len(report.content) < MEGABYTE
