"""Names, versions, aliases and idempotency."""

from concurrent.futures import ThreadPoolExecutor

from tests.support.server import body_of, refusal


def test_references(api, sample):
    dataset = api.upload(sample)
    first = api.fit(dataset, "y ~ a", name="refs")
    assert api.predict("refs", {"a": 1, "b": 1})["version"] == 1
    refusal(api.try_fit(dataset, "y ~ log(c)", name="refs"))  # It uses no version.
    second = api.fit(dataset, "y ~ b", name="refs")
    api.put("/v1/models/refs/aliases/live", json={"version": 1})
    for reference, model in [
        ("refs", second),
        ("refs:1", first),
        ("refs:2", second),
        ("refs@live", first),
    ]:
        assert body_of(api.get(f"/v1/models/{reference}")) == model | {
            "aliases": ["live"] * (model is first)
        }
        assert api.predict(reference, {"a": 1, "b": 1})["model_id"] == model["id"]
    for reference in ("refs:3", "refs:0", "refs@none", "refs:1@live", "%00"):
        refusal(api.get(f"/v1/models/{reference}"), 404)


def test_deletion_and_aliases(api, sample):
    dataset, alias = api.upload(sample), "/v1/models/moves/aliases/live"
    for _ in range(2):
        api.fit(dataset, "y ~ a", name="moves")
    refusal(api.put(alias, json={"version": 3}), 404)
    refusal(api.put(alias, json={"version": 1, "expected_version": 2}), 409)
    assert body_of(api.put(alias, json={"version": 2, "expected_version": 0}))["version"] == 2
    refusal(api.put(alias, json={"version": 1, "expected_version": 0}), 409)
    assert api.predict("moves@live", {"a": 1})["version"] == 2
    refusal(api.delete("/v1/models/moves"), code="version_required")
    assert "live" in refusal(api.delete("/v1/models/moves:2"), 409)

    moved = body_of(api.put(alias, json={"version": 1, "expected_version": 2}))
    assert (
        body_of(api.get(alias)) == moved == body_of(api.get("/v1/models/moves/aliases"))["items"][0]
    )
    assert api.predict("moves@live", {"a": 1})["version"] == 1
    assert api.delete("/v1/models/moves:2").status_code == api.delete(alias).status_code == 204
    refusal(api.try_predict("moves@live", {"a": 1}), 404)
    assert api.fit(dataset, "y ~ a", name="moves")["version"] == 3


def test_concurrent_fits_get_distinct_versions_and_one_move_wins(api, sample):
    dataset = api.upload(sample)

    def move(version):
        body = {"version": version, "expected_version": 0}
        return api.put("/v1/models/race/aliases/live", json=body).status_code

    with ThreadPoolExecutor(8) as pool:
        versions = pool.map(lambda _: api.fit(dataset, "y ~ a", name="race")["version"], range(16))
        assert sorted(versions) == [*range(1, 17)]
        assert sorted(pool.map(move, range(1, 9))) == [200] + [409] * 7
    page = body_of(
        api.get("/v1/models", params={"name": "race", "dataset_id": dataset, "limit": 10})
    )
    rest = body_of(api.get("/v1/models", params={"name": "race", "cursor": page["next_cursor"]}))
    assert len({item["id"] for item in page["items"] + rest["items"]}) == 16


def test_a_retry_gets_the_same_resource(api, sample):
    def twice(path, first, other):
        def post(sent):
            return api.post(path, headers={"idempotency-key": f"retry {path}"}, **sent)

        with ThreadPoolExecutor(4) as pool:
            (id,) = {body_of(response, 201)["id"] for response in pool.map(post, [first] * 4)}
        refusal(post(other), code="idempotency_key_reused")
        return id

    dataset = twice("/v1/datasets", {"files": {"file": sample.to_csv()}}, {"content": "x\n1\n"})
    request = {"dataset_id": dataset, "formula": "y ~ a"}
    model = twice("/v1/models", {"json": request}, {"json": request | {"seed": 1}})
    request = {"dataset_id": dataset}
    twice(f"/v1/models/{model}/score", {"json": request}, {"json": request | {"level": 0.5}})
