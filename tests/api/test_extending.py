"""Datasets that extend others."""

import io
from concurrent.futures import ThreadPoolExecutor

import pandas as pd
import pytest

from tests.support.kinds import mixed_table
from tests.support.server import body_of, codes, column, refusal


def try_extend(api, dataset, content, **query):
    return api.post("/v1/datasets", params={"extends": dataset, **query}, content=content)


def test_a_chain_is_the_table_of_all_its_rows_whatever_is_deleted(serve):
    server, table = serve(), mixed_table(700)
    api, folder = server.api, server.data_dir / "files/datasets"
    chain = [api.upload(table[:40], name="sales")]
    for start in range(40, 700, 10):
        chain.append(api.upload(table[start : start + 10].iloc[:, ::-1], extends="sales"))
    described = body_of(api.get("/v1/datasets/sales"))
    assert (described["id"], described["extends"], described["n_rows"]) == (*chain[:-3:-1], 700)
    for dataset in chain[:20] + chain[21:-1]:
        assert api.delete(f"/v1/datasets/{dataset}").status_code == 204
    whole = api.upload(table)
    assert described["columns"] == body_of(api.get(f"/v1/datasets/{whole}"))["columns"]
    assert api.rows("sales") == api.rows(whole)
    assert len(api.rows(chain[20])) == 240
    for format, read in {"csv": pd.read_csv, "parquet": pd.read_parquet}.items():
        files = (
            api.get(f"/v1/datasets/{d}/download?format={format}").content for d in ("sales", whole)
        )
        pd.testing.assert_frame_equal(*(read(io.BytesIO(each)) for each in files))
    options = {
        "formula": "y ~ x + g + gappy",
        "test_size": 0.2,
        "order_by": "at",
        "covariance": "HAC",
    }
    models = [api.fit(dataset, **options) for dataset in (chain[-1], whole)]
    assert column(models[0], "std_error") == pytest.approx(column(models[1], "std_error"), 1e-10)
    for path in (
        *(f"models/{m['id']}" for m in models),
        *(f"datasets/{d}" for d in (chain[20], chain[-1], whole)),
    ):
        api.delete(f"/v1/{path}")
    assert not list(folder.iterdir())


def test_only_the_new_rows_are_stored(api, server):
    def stored():
        return sum(path.stat().st_size for path in (server.data_dir / "files/datasets").iterdir())

    dataset, before = api.upload(mixed_table(20_000)), stored()
    for night in range(7):
        dataset = api.upload(mixed_table(500, night), extends=dataset)
    assert stored() - before < 7 * 500 * 15 * 8 * 1.3


GERMAN = (
    "Tag;PLZ;Preis;Neu;Ort\n31.01.2024;01067;1.234,50 €;yes;Nord\n15.02.2024;80331;-99;no;Süd\n"
)


def test_new_rows_are_read_as_the_old_were(api):
    dataset = api.upload(GERMAN, na_values="-99")
    new = body_of(
        try_extend(
            api,
            dataset,
            "Tag;PLZ;Preis;Neu;ort\n01.03.2024;10115;2.000;TRUE;NORD\n02.03.2024;20095;-99;No;West\n",
        ),
        201,
    )
    assert new["options"] == {"na_values": "-99"}
    assert "levels_merged" in codes(new)
    assert api.rows(new["id"])[2:] == [
        {"Tag": "2024-03-01", "PLZ": "10115", "Preis": 2000, "Neu": True, "Ort": "Nord"},
        {"Tag": "2024-03-02", "PLZ": "20095", "Preis": None, "Neu": False, "Ort": "West"},
    ]


@pytest.mark.parametrize(
    ("content", "query", "cause"),
    [
        ("Tag;PLZ;Preis;Neu\n01.03.2024;1;2;no\n", {}, "lack 'Ort'"),
        ("Tag;PLZ;Preis;Neu;Ort;Mehr\n01.03.2024;1;2;no;a;1\n", {}, "add 'Mehr'"),
        ("Tag;PLZ;Preis;Neu;Ort\n01.03.2024;1;teuer;no;a\n", {}, "'teuer'"),
        ("Tag;PLZ;Preis;Neu;Ort\n01.03.2024;1;5 $;no;a\n", {}, "unit"),
        ("Tag;PLZ;Preis;Neu;Ort\n01.03.2024;1;5;maybe;a\n", {}, "'maybe'"),
        ("Tag;PLZ;Preis;Neu;Ort\n01.03.2024;1;5;1;a\n", {}, "types=Neu:boolean"),
        ("Tag;PLZ;Preis;Neu;Ort\n03/25/2024;1;5;no;a\n", {}, "'03/25/2024'"),
        ("Tag;PLZ;Preis;Neu;Ort\n01.03.2024;1;5;no;a\n", {"types": "PLZ:number"}, "keep"),
        ("Tag;PLZ;Preis;Neu;Ort\n", {}, "empty"),
    ],
)
def test_rows_that_do_not_fit_are_refused(api, content, query, cause):
    assert cause in refusal(try_extend(api, api.upload(GERMAN), content, **query))


def test_a_refusals_way_out_works(api):
    content, dataset = "a,b\nx,1\n3,2\n", api.upload("a,b\n1,2\n2,5\n")
    assert "types=a:number" in refusal(try_extend(api, dataset, content))
    assert codes(body_of(try_extend(api, dataset, content, types="a:number"), 201)) == [
        "cells_made_missing"
    ]
    refusal(try_extend(api, "nothing", content), 404)


def test_rows_sent_at_once_are_all_kept_and_a_retry_adds_none(api):
    api.upload({"n": [0.5, 1.5]}, name="busy")

    def send(n):
        return api.post(
            "/v1/datasets?extends=busy", json={"n": [n]}, headers={"idempotency-key": f"busy{n}"}
        )

    with ThreadPoolExecutor(4) as pool:
        assert {reply.status_code for reply in pool.map(send, [*range(2, 14)] * 2)} == {201}
    assert sorted(row["n"] for row in api.rows("busy")) == [0.5, 1.5, *range(2, 14)]


def test_extending_a_superseded_dataset_cannot_take_its_name(api):
    day_1 = api.upload("x\n1\n", name="daily")
    day_2 = api.upload("x\n2\n", extends=day_1)
    for query in ({}, {"name": "daily"}):
        response = try_extend(api, day_1, "x\n3\n", **query)
        assert day_2 in refusal(response, 409, "dataset_superseded")
    api.upload("x\n9\n", extends=day_1, name="daily-fork")
    api.upload("x\n3\n", extends="daily")
    assert [row["x"] for row in api.rows("daily")] == [1, 2, 3]
    assert [row["x"] for row in api.rows("daily-fork")] == [1, 9]


def test_only_one_concurrent_extension_of_an_id_takes_its_name(api):
    base = api.upload("x\n0\n", name="contested")
    with ThreadPoolExecutor(6) as pool:
        responses = pool.map(lambda value: try_extend(api, base, f"x\n{value}\n"), range(1, 7))
    assert sorted(response.status_code for response in responses) == [201] + [409] * 5
