"""Keys, the loopback default, CORS and proxies."""

import re

import pytest

from app.api.application import ROUTERS
from app.api.middleware.access import Access
from app.api.middleware.observer import HEADERS
from app.errors import HttpError
from app.settings import Settings
from tests.support.server import Server, body_of, refusal

FULL, NARROW, ORIGIN = "full-secret", "narrow-secret", "https://shop.example"
OPEN = {
    "/",
    "/web/{name}",
    "/ping",
    "/version",
    "/health",
    "/health/live",
    "/health/ready",
    "/v2/health/live",
    "/v2/health/ready",
}
FOR_PREDICTING = {
    "/invocations",
    "/v2",
    *(f"/v1/models/{{ref}}/{leaf}" for leaf in ("predict", "invocations", "schema")),
    *(
        f"/v2/models/{{name}}{version}{leaf}"
        for version in ("", "/versions/{version}")
        for leaf in ("", "/ready", "/infer")
    ),
}


READER = "reader-secret"
ONLY_ASKING = {
    "/v1/comparisons",
    *(f"/v1/models/{{ref}}/{leaf}" for leaf in ("hypotheses", "effects", "evaluate")),
}


def bearer(key):
    return {"authorization": f"Bearer {key}"}


@pytest.fixture(scope="module")
def keyed(tmp_path_factory):
    options = {
        "api_keys": f"other, {FULL}",
        "predict_keys": NARROW,
        "read_keys": READER,
        "cors_origins": ORIGIN,
    }
    with Server(tmp_path_factory.mktemp("keyed"), root_path="/models/", **options) as server:
        yield server


@pytest.mark.parametrize("filler", ["x", "schema", "predict", "health", "evaluate"])
def test_every_route_is_guarded(keyed, filler):
    routes = [route for module in ROUTERS for route in module.router.routes]
    assert {route.path for route in routes} >= set(keyed.api.get("/openapi.json").json()["paths"])
    for route in routes:
        (method,), path = route.methods, re.sub(r"{\w+}", filler, route.path)
        keys = [{}, bearer("wrong"), bearer(NARROW), bearer(READER), bearer(FULL)]
        found = [keyed.api.request(method, path, headers=key).status_code for key in keys]
        stranger = None if route.path in OPEN else 401
        narrow = None if route.path in OPEN | FOR_PREDICTING else 403
        reader = None if method == "GET" or route.path in FOR_PREDICTING | ONLY_ASKING else 403
        assert [s if s in (401, 403) else None for s in found] == [
            stranger,
            stranger,
            narrow,
            reader,
            None,
        ], path


def test_a_frontend_predicts_across_origins_behind_a_prefix(keyed, sample):
    api, full = keyed.api, bearer(FULL) | {"x-forwarded-for": "203.0.113.9", "host": "api.example"}
    upload = api.post("/v1/datasets?name=private-name", content=sample.to_csv(), headers=full)
    assert upload.headers["location"].startswith("/models/v1/datasets/")
    request = {"dataset_id": "private-name", "formula": "y ~ a", "name": "shop"}
    body_of(api.post("/models/v1/models", json=request, headers=full), 201)
    plot = body_of(api.get("/v1/models/shop/assumptions", headers=full))["checks"][0]["plot"]
    assert plot.startswith("/models/v1/models/")
    page = api.get("/").text + api.get("/docs").text
    assert {
        api.get(link).status_code for link in re.findall(r"""["'](/models/[^"']+\.\w+)""", page)
    } == {200}

    asking = {
        "origin": ORIGIN,
        "access-control-request-method": "POST",
        "access-control-request-headers": "authorization",
    }
    for response in (
        api.options("/v1/models/shop/predict", headers=asking),
        api.post(
            "/v1/models/shop/predict", json={"a": 1}, headers=bearer(NARROW) | {"origin": ORIGIN}
        ),
    ):
        assert (response.status_code, response.headers["access-control-allow-origin"]) == (
            200,
            ORIGIN,
        )
    asked = full | {"origin": ORIGIN, "accept": "text/csv"}
    for response in (
        api.post("/v1/models/shop/predict", json={"a": 1}, headers=asked),
        api.get("/v1/datasets/private-name/download", headers=asked),
        api.get("/v1/models", headers={"origin": ORIGIN}),
    ):
        exposed = response.headers["access-control-expose-headers"].lower().split(", ")
        plumbing = "access-control-|content-(type|length)|date|vary|transfer-encoding"
        assert {name for name in response.headers if not re.match(plumbing, name)} <= set(exposed)
    assert not re.search(f"{FULL}|{NARROW}|private-name", keyed.log.read_text())


@pytest.mark.parametrize(
    "headers",
    [
        {"host": "evil.example"},
        {"host": "localhost.evil.example"},
        {"x-forwarded-for": "127.0.0.1"},
        {"forwarded": "for=127.0.0.1"},
        {"via": "1.1 proxy"},
        {"x-forwarded-scheme": "https"},
        {"x-forwarded-user": "ann"},
        {"x-original-forwarded-for": "203.0.113.9"},
        {"x-real-ip": "203.0.113.9"},
        {"x-client-ip": "203.0.113.9"},
        {"cf-connecting-ip": "203.0.113.9"},
    ],
)
def test_without_keys_only_direct_local_requests_are_served(api, headers):
    assert "LEASTWISE_API_KEYS" in refusal(api.get("/v1/models", headers=headers), 403)
    assert api.get("/health/ready", headers=headers).status_code == 200


@pytest.mark.parametrize("change", [{"client": ("203.0.113.9", 1)}, {"http_version": "1.0"}])
def test_without_keys_another_machine_or_a_bare_proxy_is_refused(change):
    scope = {"method": "GET", "client": ("::1", 1), "http_version": "1.1"}
    scope[HEADERS] = {b"host": b"[::1]:8000"}
    Access(Settings()).check(scope, "/v1/models")
    with pytest.raises(HttpError):
        Access(Settings()).check(scope | change, "/v1/models")


def test_without_keys_foreign_pages_can_neither_write_nor_read(api, server):
    for origin in (ORIGIN, "null", "http://127.0.0.1:1"):
        refusal(api.post("/v1/datasets", content="x\n1\n", headers={"origin": origin}), 403)
    assert (
        api.post("/v1/datasets", content="x\n1\n", headers={"origin": server.url}).status_code
        == 201
    )
    assert (
        "access-control-allow-origin"
        not in api.get("/v1/models", headers={"origin": ORIGIN}).headers
    )
