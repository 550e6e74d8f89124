"""Changes that should change nothing."""

import numpy as np
import pytest
import statsmodels.formula.api as smf
from hypothesis import given, settings
from hypothesis import strategies as st

from benchmarks.support import linear_table
from tests.support.figures import figures
from tests.support.server import column

FORMULA = "y ~ a + b + g"


def inference(api, model):
    """Return what neither units nor origin should move."""
    tests = [test["statistic"] for test in api.statistics(model).values()]
    return [*column(model, "statistic")[1:], *filter(None, model["summary"].values()), *tests]


@settings(max_examples=15)
@given(scale=st.floats(1e-9, 1e9), shift=st.floats(-1e5, 1e5))
def test_rescaling_and_shifting_a_feature(api, sample, scale, shift):
    plain = api.fit(sample, FORMULA)
    moved = api.fit(sample.assign(a=(sample.a + shift) * scale), FORMULA)
    assert column(moved)[1] * scale == pytest.approx(column(plain)[1], rel=1e-9)
    assert inference(api, moved) == pytest.approx(inference(api, plain), rel=1e-6, abs=1e-9)


@settings(max_examples=5)
@given(seed=st.integers(0, 2**31))
def test_reordering_rows(api, sample, seed):
    options = {"order_by": "time", "covariance": "HAC", "test_size": 0.2, "split": "last"}
    plain = api.fit(sample, FORMULA, **options)
    shuffled = api.fit(sample.sample(frac=1, random_state=seed), FORMULA, **options)
    assert inference(api, shuffled) == pytest.approx(inference(api, plain), rel=1e-9, abs=1e-11)
    assert shuffled["metrics"]["test"] == pytest.approx(plain["metrics"]["test"], rel=1e-11)


@pytest.mark.parametrize(
    "options",
    [
        {"formula": "log(y) ~ poly(a, 2) + b * g", "test_size": 0.25, "covariance": "HC3"},
        {"formula": "y ~ 0 + a + b", "weights": "w", "order_by": "time"},
        {"formula": "y ~ a + b", "covariance": "random_walk", "order_by": "time"},
        {"formula": "y ~ a + b + c + g", "penalty": {"kind": "lasso"}},
        {"formula": "y ~ a + I(2 * a) + C(firm)", "min_level_count": 12},
    ],
)
def test_the_block_size(api, small_blocks, sample, options):
    whole, pieces = (
        figures(client, client.fit(sample, **options)) for client in (api, small_blocks)
    )
    assert pieces == pytest.approx(whole, rel=1e-9, abs=1e-10)


def test_whole_weights_equal_repeated_rows(api, sample):
    table = sample.assign(w=np.ceil(sample.w))
    for penalty in (None, {"kind": "elastic_net", "alpha": 0.3}):
        weighted = api.fit(table, FORMULA, weights="w", penalty=penalty)
        repeated = api.fit(table.loc[table.index.repeat(table.w)], FORMULA, penalty=penalty)
        assert column(weighted) == pytest.approx(column(repeated), rel=1e-10)


def test_row_groups_are_read_whole_in_part_and_out_of_order(api):
    table = linear_table(150_000, 20)
    table = table.assign(x1=table.x1.mask(table.index % 1000 == 0), flag=table.x2 > 0)
    options = {"formula": "y ~ x5 + x1 + flag + x3 + x4", "covariance": "HAC", "max_lags": 3}
    model = api.fit(table, order_by="x0", split="last", test_size=0.1, **options)
    ordered = table.dropna().sort_values("x0")
    fit = smf.ols(options["formula"], ordered[: model["n_obs"]]).fit()
    errors = fit.get_robustcov_results("HAC", maxlags=3, use_correction=False).bse
    assert sorted(column(model, "std_error")) == pytest.approx(sorted(errors), rel=1e-10)
    held_out = ordered[model["n_obs"] :]
    mae = (held_out.y - fit.predict(held_out)).abs().mean()
    assert model["metrics"]["test"]["mae"] == pytest.approx(mae, rel=1e-10)
