"""Deciding between versions, moving an alias, going back, and pruning."""

import secrets

import numpy as np
import pandas as pd
import pytest
from scipy import signal, stats

from app.modelling.analysis.lead import N_RUNS, Lead
from tests.support.server import body_of, refusal


def move(api, name, version, **options):
    return api.put(f"/v1/models/{name}/aliases/live", json={"version": version, **options})


@pytest.mark.parametrize(
    ("request_", "cause"),
    [
        ({"formula": "c ~ a + b"}, "predicts 'c', not 'y'"),
        ({"formula": "y ~ a + g"}, "needs 'g'"),
        ({"formula": "y ~ a", "weights": "w"}, "needs 'w'"),
    ],
)
def test_an_alias_does_not_move_to_a_model_that_would_break_its_callers(
    api, sample, request_, cause
):
    name = f"guarded-{cause[-2]}"
    for options in ({"formula": "y ~ a + b"}, request_, {"formula": "log(y) ~ poly(a, 2)"}):
        api.fit(sample, name=name, **options)
    body_of(move(api, name, 1))
    assert cause in refusal(move(api, name, 2), 409, "incompatible_model")
    assert body_of(move(api, name, 3))["version"] == 3
    assert body_of(move(api, name, 2, force=True))["version"] == 2


def test_rolling_back_never_returns_to_what_was_rolled_back(api, sample):
    dataset, path = api.upload(sample), "/v1/models/undone/aliases/live"
    for version in range(1, 5):
        api.fit(dataset, "y ~ a", name="undone", diagnose=False)
        for _ in range(2):
            body_of(move(api, "undone", version))
    refusal(api.post(f"{path}/rollback", json={"expected_version": 3}), 409, "alias_moved")
    assert [body_of(api.post(f"{path}/rollback"))["version"] for _ in range(2)] == [3, 2]
    assert api.predict("undone@live", {"a": 1})["version"] == 2
    moves = body_of(api.get(f"{path}/history"))["items"]
    assert [(m["version"], m["is_rollback"]) for m in moves][:4] == [
        (2, True),
        (3, True),
        (4, False),
        (3, False),
    ]
    assert len(moves) == 6

    pruned = body_of(api.delete("/v1/models?name=undone&keep_last=1"))
    assert pruned == {"deleted": [3, 1], "kept": [4, 2]}
    listed = body_of(api.get("/v1/models?name=undone&view=brief"))["items"]
    assert [(m["version"], m["aliases"], "coefficients" in m) for m in listed] == [
        (4, [], False),
        (2, ["live"], False),
    ]
    assert "deleted" in refusal(api.post(f"{path}/rollback"), 409)
    api.delete(path)
    body_of(move(api, "undone", 4))
    refusal(api.post(f"{path}/rollback"), 409, "no_earlier_version")
    for query in ("", "?name=undone", "?keep_last=0"):
        refusal(api.delete(f"/v1/models{query}"))


def test_models_are_listed_by_a_datasets_name(api, sample):
    models = [api.fit(api.upload(sample, name="listed"), "y ~ a")["id"] for _ in range(2)]
    api.upload(sample, name="listed")
    assert [m["id"] for m in body_of(api.get("/v1/models?dataset_id=listed"))["items"]] == models[
        ::-1
    ]
    refusal(api.get("/v1/models?dataset_id=lsited"), 404, "dataset_not_found")


def test_the_difference_has_a_paired_interval():
    own, rival = np.random.default_rng(0).normal(size=(2, 500)) * [[1], [1.2]]
    sizes = np.sqrt([np.mean(own**2), np.mean(rival**2)])
    expected = np.array(stats.ttest_rel(own**2, rival**2).confidence_interval()) / sizes.sum()
    assert list(Lead.of(own, rival).difference.values()) == pytest.approx(
        [-np.diff(sizes)[0], *expected]
    )


@pytest.mark.parametrize("n", [12, 60, 1_000])
@pytest.mark.parametrize("errors", ["normal", "heavy", "lingering"])
def test_equally_good_models_are_seldom_told_apart(n, errors):
    random, runs, wins = np.random.default_rng(n), [np.arange(n) * N_RUNS // n], []
    for _ in range(1_000):
        draws = (
            random.standard_t(3, (3, n + 50))
            if errors == "heavy"
            else random.normal(size=(3, n + 50))
        )
        shared, *own = signal.lfilter([1], [1, -0.7 * (errors == "lingering")], draws)[:, 50:]
        first, second = shared + own
        wins.append(
            Lead.of(first, second, runs).is_decisive or Lead.of(second, first, runs).is_decisive
        )
    assert np.mean(wins) <= (0.05 if n > 12 or errors != "lingering" else 0.1)


def test_a_lead_is_decisive_only_if_it_is_real_and_matters(api):
    random = np.random.default_rng(1)
    table = pd.DataFrame(random.normal(size=(60_000, 4)), columns=[*"abce"]).eval(
        "y = a + b / 2 + c / 12 + e"
    )
    dataset = api.upload(table)
    poor, good, best = (
        api.fit(dataset, f"y ~ {terms}", test_size=0.5) for terms in ("a", "a + b", "a + b + c")
    )
    clear, slight = (api.compare(*pair)["recommendation"] for pair in ((poor, good), (good, best)))
    assert (clear["model_id"], clear["decisive"]) == (good["id"], True)
    truth = np.sqrt(1 + 1 / 144) - np.sqrt(1.25 + 1 / 144)
    assert clear["difference"]["conf_low"] < truth < clear["difference"]["conf_high"] < 0
    assert (slight["decisive"], slight["difference"]["conf_high"] < 0) == (False, True)
    assert api.compare(good, good)["recommendation"]["decisive"] is False


def write_shipments(unit="kg", day_format="%d/%m/%Y", depots="abc", decimal="."):
    random = np.random.default_rng(0)
    days = pd.date_range("2024-01-01", periods=60).strftime(day_format)
    weights = [f"{value:.2f}{unit}".replace(".", decimal) for value in random.uniform(1, 9, 60)]
    table = pd.DataFrame({"w": weights, "day": days, "depot": np.resize(list(depots), 60)})
    return table.assign(y=random.integers(0, 50, 60)).to_csv(index=False, sep=";")


@pytest.mark.parametrize(
    ("old_options", "new_file", "new_query", "new_options", "cause"),
    [
        ({"missing": "impute"}, {}, {}, {}, "does not impute"),
        ({"min_level_count": 2}, {}, {}, {}, "rejects unseen levels of 'depot'"),
        ({}, {"depots": "ab"}, {}, {}, "lacks these levels of 'depot': 'c'"),
        ({}, {"depots": "ab"}, {}, {"formula": "y ~ w + day | depot"}, "lacks these levels"),
        ({}, {"unit": "g"}, {}, {}, "'w' with the unit 'g', not 'kg'"),
        ({}, {"decimal": ","}, {}, {}, "decimal mark"),
        ({}, {"day_format": "%m/%d/%Y"}, {}, {}, "date_order dmy"),
        ({}, {"day_format": "%Y-%m-%d"}, {}, {}, "date_order dmy"),
        ({}, {}, {"na_values": "-1"}, {}, "na_values '-1', not none"),
        ({}, {}, {}, {"formula": "y ~ C(w)"}, "rejects unseen levels of 'w'"),
        ({}, {"depots": "abcd"}, {}, {"missing": "impute"}, None),
        ({}, {"depots": "ab"}, {}, {"min_level_count": 2}, None),
        ({}, {}, {}, {"formula": "y ~ w + weekday(day) | depot"}, None),
    ],
)
def test_alias_move_checks_how_rows_are_read(
    api, old_options, new_file, new_query, new_options, cause
):
    name = f"shipments-{secrets.token_hex(4)}"
    request = {"formula": "y ~ w + day + depot", "name": name, "diagnose": False}
    api.fit(api.upload(write_shipments()), **request | old_options)
    api.fit(api.upload(write_shipments(**new_file), **new_query), **request | new_options)
    body_of(move(api, name, 1))
    if cause:
        assert cause in refusal(move(api, name, 2), 409, "incompatible_model")
    assert body_of(move(api, name, 2, force=bool(cause)))["version"] == 2
