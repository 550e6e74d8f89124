"""Gradient descent, against plain loops and OLS."""

import re

import numpy as np
import pytest
from numpy.testing import assert_allclose

from tests.support.server import codes, column, refusal

SCALINGS = {
    "standard": lambda x: (x - x.mean(0)) / x.std(0),
    "minmax": lambda x: (x - x.min(0)) / np.ptp(x, 0),
    "mean": lambda x: (x - x.mean(0)) / np.ptp(x, 0),
    "none": lambda x: x,
}


def descend(api, data, formula="y ~ b + c", scaling="standard", **options):
    return api.try_fit(
        data, formula, method="gradient_descent", scaling=scaling, gradient_descent=options
    )


def scaled_design(sample, scaling):
    return np.column_stack([np.ones(len(sample)), SCALINGS[scaling](sample[["b", "c"]].to_numpy())])


@pytest.mark.parametrize("scaling", SCALINGS)
def test_a_given_rate_is_the_textbook_update(api, sample, scaling):
    design, y, weights, costs = scaled_design(sample, scaling), sample.y.to_numpy(), np.zeros(3), []
    for _ in range(25):
        weights -= 0.02 * 2 / len(y) * design.T @ (design @ weights - y)
        costs.append(np.mean((design @ weights - y) ** 2))
    model = descend(api, sample, scaling=scaling, learning_rate=0.02, max_epochs=25).json()
    history = api.read(model, "history")
    assert_allclose(column(model, "scaled_estimate"), weights, rtol=1e-10)
    assert_allclose(history["cost"], [np.mean(y**2), *costs], rtol=1e-10)
    assert history["epochs"] == list(range(26))
    assert_allclose(api.predict(model, sample.to_csv())["predictions"], design @ weights)

    assert (model["solver"]["converged"], codes(model)) == (
        False,
        ["not_converged", "no_inference"],
    )
    assert column(model, "std_error") == [None] * 3
    assert model["summary"]["r_squared"] == pytest.approx(1 - costs[-1] / y.var())
    assert "least squares on the same terms" in model["verdict"]["message"]


@pytest.mark.parametrize("size", [1, 7, 64, 200])
def test_batches_are_the_textbook_update(api, sample, size):
    design, y, weights = scaled_design(sample, "standard"), sample.y.to_numpy(), np.zeros(3)
    random = np.random.default_rng(0)
    for _ in range(3):
        order = random.permutation(len(y))
        for rows in np.split(order, range(size, len(y), size)):
            weights -= 0.01 * 2 / len(rows) * design[rows].T @ (design[rows] @ weights - y[rows])
    model = descend(api, sample, learning_rate=0.01, max_epochs=3, batch_size=size).json()
    assert_allclose(column(model, "scaled_estimate"), weights, rtol=1e-9)


@pytest.mark.parametrize("batch_size", [None, 1, 16])
@pytest.mark.parametrize(
    "formula", ["y ~ a + I(a^2) + I(a^3) + g * b", "y ~ 0 + a + c", "y ~ a + I(-a)"]
)
@pytest.mark.parametrize("scaling", ["standard", "none"])
def test_without_a_rate_it_reaches_ols(api, sample, formula, scaling, batch_size):
    best = api.fit(sample, formula)
    model = descend(api, sample, formula, scaling, batch_size=batch_size).json()
    estimates, errors = (np.array(column(best, f), float) for f in ("estimate", "std_error"))
    assert np.nanmax(np.abs(np.array(column(model), float) - estimates) / errors) < 1e-5
    assert column(model, "std_error") == column(best, "std_error")
    assert (np.diff(api.read(model, "history")["cost"]) <= 1e-9).all()


@pytest.mark.parametrize("batch_size", [None, 1])
def test_divergence_names_a_stable_rate(api, sample, batch_size):
    options = {"scaling": "none", "batch_size": batch_size, "max_epochs": 20}
    detail = refusal(descend(api, sample, learning_rate=1, **options), code="diverged")
    stable = float(re.search(r"A rate of (\S+) is stable", detail)[1])
    cost = api.read(descend(api, sample, learning_rate=stable, **options).json(), "history")["cost"]
    assert cost[-1] < cost[0] / 10


def test_a_long_history_is_thinned(api, sample):
    model = descend(api, sample, learning_rate=1e-5, max_epochs=5000).json()
    epochs = api.read(model, "history")["epochs"]
    assert (epochs[0], epochs[-1]) == (0, 5000)
    assert len(epochs) <= 1001


def test_ols_has_no_history(api, sample):
    refusal(api.get(f"/v1/models/{api.fit(sample, 'y ~ a')['id']}/history"), code="no_history")
