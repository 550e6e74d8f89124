"""What the report says."""

import html
import re

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf

from tests.support.kinds import KINDS, mixed_table
from tests.support.paths import HOUSES

TABLE = pd.read_csv(HOUSES)


def sections(api, model):
    """Return each section's words, in order, without those of its plots."""
    page = re.sub(
        r"<svg.*?</svg>", "", api.get(f"/v1/models/{model['id']}/report").text, flags=re.S
    )
    found = re.findall(r'<section id="([\w-]+)"[^>]*>(.*?)</section>', page, re.S)
    return {id: " ".join(html.unescape(re.sub("<[^>]+>", " ", text)).split()) for id, text in found}


def test_a_log_model_speaks_in_percentages_and_names_its_scales(api):
    found = sections(api, api.fit(TABLE, "log(price) ~ area + log(age + 1) + district"))
    peer = smf.ols("np.log(price) ~ area + np.log(age + 1) + district", TABLE).fit()
    area, (low, high), north = (
        100 * np.expm1(each)
        for each in (
            peer.params.area,
            peer.conf_int().loc["area"],
            peer.params["district[T.North]"],
        )
    )
    assert (
        f"Each extra unit of area adds {area:.2g}% ({low:.2g}% to {high:.2g}%)" in found["meaning"]
    )
    assert re.search(f"against Centre: .*North takes off {-north:.2g}%", found["meaning"])
    assert "taking age from" in found["meaning"]
    assert (
        f"On the scale of log(price) R² {peer.rsquared:.4g} Adjusted R² {peer.rsquared_adj:.4g}"
        in found["metrics"]
    )
    assert "change in log(price)" in found["coefficients"]


def test_logs_dates_and_idle_inputs_are_put_into_words(api):
    table = mixed_table().assign(days=lambda t: (t.day - t.day.min()).dt.days)
    said = sections(api, api.fit(table, "line ~ log(x) + day + k"))["meaning"]
    peer = smf.ols("line ~ np.log(x) + days + k", table).fit().params
    assert f"Each 10% more x adds {peer['np.log(x)'] * np.log(1.1):.3g}" in said
    assert f"Each year later in day adds {peer.days * 365.25:.3g}" in said
    assert re.search(r"unit of k [\w .]+, which could be chance", said)


@pytest.mark.slow
@pytest.mark.parametrize("kind", KINDS)
def test_every_report_says_what_to_do_and_has_no_private_words(api, kind):
    found = sections(api, api.fit(mixed_table(), **KINDS[kind]))
    assert re.search(r"What to do next\. \w", found["verdict"])
    assert ("meaning" in found) == (kind not in ("bare", "dates"))  # Whose terms are aliased
    assert not re.search(
        r"\bnull\b|twin|homoscedasticity|multicollinearity|\bnan\b", " ".join(found.values())
    )


def test_a_lasso_shows_its_path_and_what_it_dropped(api, sample):
    model = api.fit(sample, "y ~ a + b + w + time", penalty={"kind": "lasso", "alpha": 0.5})
    assert [row["term"] for row in model["coefficients"] if not row["estimate"]] == ["w", "time"]
    assert " 0 * " not in model["equation"]
    assert "dropped 2 of the 5 terms: w, time" in sections(api, model)["inputs"]
    assert "s path" in api.get(f"/v1/models/{model['id']}/report").text


def test_many_rare_levels_neither_lead_nor_push_the_results_down(api):
    random = np.random.default_rng(0)
    table = pd.DataFrame({"x": random.normal(size=4_000), "g": random.zipf(1.3, 4_000) % 260})
    model = api.fit(table.assign(y=table.x + random.normal(size=4_000)), "y ~ x + C(g)")
    found = sections(api, model)
    assert list(found)[:4] + list(found)[-1:] == [
        "verdict",
        "meaning",
        "metrics",
        "inputs",
        "coefficients",
    ]
    assert "Importance x " in found["inputs"]
    assert api.read(model, "plots/coefficients")["layer"][-1]["data"]["values"][0]["y"] == "x"


@pytest.mark.parametrize("term", ["day", "ns(day, 3)", "poly(day, 2)"])
@pytest.mark.parametrize("kind", ["fit", "partial_residuals", "features", "effects"])
def test_dates_plot_as_dates(api, term, kind):
    spec = api.read(api.fit(mixed_table(), f"y ~ {term}"), f"plots/{kind}")
    layer = spec.get("concat", [spec])[0]["layer"][0]
    assert layer["encoding"]["x"]["type"] == "temporal"
    assert 2019 <= pd.Timestamp(layer["data"]["values"][0]["x"], unit="ms").year <= 2021


def test_accept_chooses_a_plots_format(api):
    path = f"/v1/models/{api.fit(TABLE, 'price ~ area')['id']}/plots/qq"
    png = {"accept": "image/png"}
    assert api.get(path, headers=png).content.startswith(b"\x89PNG")
    assert api.get(f"{path}?format=json", headers=png).json() == api.get(path).json()
