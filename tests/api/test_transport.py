"""How bodies travel: compression, charsets, `Accept`, and senders that dawdle."""

import gzip
import json
import select
import socket
import time
import zlib
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import httpx
import numpy as np
import pytest

from tests.support.server import Server, as_parquet, body_of, refusal, wait_until

PREDICT, INVOKE = "/v1/models/towns/predict", "/v1/models/towns/invocations"
INFER = "/v2/models/towns/infer"
TABLE = "город,y\nОмск,1\nОмск,3\nТула,10\nТула,12\n"
ROW = {"город": "Тула"}
TENSOR = {"name": "город", "shape": [1], "datatype": "BYTES", "data": ["Тула"]}
JSON = "application/json"
# A path, a type, a body, and what shows that it was read. Тула's mean is 11.
CALLS = [
    ("/v1/datasets", "text/csv", TABLE, "город"),
    ("/v1/models", JSON, {"dataset_id": "towns", "formula": "y ~ город"}, "Тула"),
    (PREDICT, JSON, ROW, "[11.0]"),
    (PREDICT, "text/csv", "город\nТула\n", "[11.0]"),
    (INVOKE, JSON, {"dataframe_records": [ROW]}, "[11.0]"),
    (INVOKE, "text/csv", "город\nТула\n", "[11.0]"),
    (INFER, JSON, {"inputs": [TENSOR]}, "[11.0]"),
]
PACKERS = [
    ("gzip", gzip.compress),
    ("X-GZIP", lambda data: gzip.compress(data[:5]) + gzip.compress(data[5:])),
    ("deflate", zlib.compress),
    ("deflate", lambda data: zlib.compress(data, wbits=-15)),
    ("identity", bytes),
]


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with Server(tmp_path_factory.mktemp("transport")) as running:
        running.api.fit(running.api.upload(TABLE, name="towns"), "y ~ город", name="towns")
        yield running


@pytest.fixture(scope="module")
def api(server):
    return server.api


def post(api, path, content, kind=JSON, coding="identity"):
    headers = {"content-type": kind, "content-encoding": coding}
    return api.post(path, content=content, headers=headers)


def text_of(body):
    return body if isinstance(body, str) else json.dumps(body, ensure_ascii=False)


@pytest.mark.parametrize(("path", "kind", "body", "shown"), CALLS)
def test_every_body_may_be_compressed(api, path, kind, body, shown):
    content = text_of(body).encode()
    for coding, pack in PACKERS:
        reply = post(api, path, pack(content), kind, coding)
        assert reply.is_success, reply.text
        assert shown in reply.text
    packed = gzip.compress(content)
    for damaged in (b"", content, packed[:-1], packed[:-8] + bytes(8), packed + b"junk"):
        reply = post(api, path, damaged, kind, "gzip")
        assert reply.status_code in (400, 422)
        assert "not whole gzip data" in reply.text
    for coding in ("br", "zstd", "gzip, gzip"):
        assert post(api, path, packed, kind, coding).status_code == 415


def test_a_large_compressed_form_arrives_whole(api):
    values = np.random.default_rng(0).integers(10**6, size=500_000)
    form = httpx.Request("POST", "/", files={"file": "x\n" + "\n".join(map(str, values))})
    packed = gzip.compress(form.read(), 1)
    pieces = (packed[start : start + 9_999] for start in range(0, len(packed), 9_999))
    dataset = body_of(post(api, "/v1/datasets", pieces, form.headers["content-type"], "gzip"), 201)
    stored = api.get(f"/v1/datasets/{dataset['id']}/download").text.split()[1:]
    assert list(map(float, stored)) == values.tolist()


@pytest.mark.parametrize("path", ["/v1/datasets", "/v1/models", PREDICT, INVOKE, INFER])
def test_a_bomb_is_refused_while_others_are_served(server, path):
    bomb = gzip.compress(b" " * (16 << 20)) * 200  # 3.4 GB, which an upload may have.
    with ThreadPoolExecutor() as threads, httpx.Client(base_url=server.url) as other:
        reply = threads.submit(post, server.api, path, bomb, JSON, "gzip")
        while not reply.done():
            assert other.get("/health/live", timeout=1).is_success
    assert reply.result().status_code == 413
    assert reply.result().elapsed.total_seconds() < 5


@pytest.mark.parametrize(("path", "kind", "body", "shown"), CALLS)
def test_a_charset_is_honoured(api, path, kind, body, shown):
    for charset in ("windows-1251", "UTF-16LE", "utf-8"):
        reply = post(api, path, text_of(body).encode(charset), f'{kind}; Charset="{charset}"')
        assert reply.is_success, reply.text
        assert shown in reply.text
    for charset in ("klingon", "zlib", "punycode"):
        assert post(api, path, text_of(body), f"{kind}; charset={charset}").status_code == 415
    assert post(api, path, b"{\x98}", f"{kind}; charset=cp1251").status_code in (400, 422)


def test_the_encoding_option_wins_and_a_form_has_its_files_charset(api):
    content = TABLE.encode("koi8-r")
    for path, status in [("/v1/datasets", 201), (PREDICT, 200)]:
        for reply in (
            post(api, f"{path}?encoding=koi8-r", content, "text/csv; charset=cp1251"),
            api.post(path, files={"file": ("a.csv", content, "text/csv; charset=koi8-r")}),
            post(api, path, as_parquet([ROW]), "application/octet-stream; charset=latin1"),
        ):
            found = body_of(reply, status)
            assert "город" in reply.text or found["predictions"][-1] == 11


@pytest.mark.parametrize(
    ("accept", "kind"),
    [
        ("*/*", JSON),
        ("text/html", JSON),
        ("text/*", "text/csv"),
        ("*/*, text/csv", "text/csv"),
        ("text/csv, application/json", "text/csv"),
        ("text/csv;q=0.5, */*", JSON),
        ("text/*, text/csv;q=0", JSON),
        ("application/json;q=0, */*", "text/csv"),
        ("application/*, application/json;q=0", "application/vnd.apache.arrow.stream"),
        ("text/csv; q=.1, */*; q=.2", JSON),
        ("*/*;q=0", "application/problem+json"),
    ],
)
def test_accept(api, accept, kind):
    reply = api.post(PREDICT, json=ROW, headers={"accept": accept})
    assert reply.headers["content-type"].partition(";")[0] == kind
    assert reply.status_code == (406 if "problem" in kind else 200)


def begin(stack, server, path, start=b"", size=30 << 20):
    connection = stack.enter_context(socket.create_connection(("127.0.0.1", server.port), 10))
    head = f"POST {path} HTTP/1.1\r\nHost: localhost\r\nContent-Length: {size}\r\n\r\n"
    connection.sendall(head.encode() + start)
    return connection


@pytest.mark.parametrize(("path", "status"), [(PREDICT, 200), ("/v1/datasets", 201)])
@pytest.mark.parametrize("start", [b"", b"x\n"])
@pytest.mark.slow
def test_idle_senders_keep_nobody_out(server, path, status, start):
    with ExitStack() as stack:
        for size in [30 << 20] * 30 + [2 << 20] * 270:  # Promises enough to fill every place
            begin(stack, server, path, start, size)
        time.sleep(1)
        for content in (TABLE, TABLE + "Тула,10\n" * 200_000):
            assert server.api.post(path, content=content).status_code == status


@pytest.fixture(scope="module")
def tight(tmp_path_factory):
    settings = {"max_queued_requests": 1, "max_uploads": 1, "scan_threads": 1}
    with Server(tmp_path_factory.mktemp("tight"), body_wait_seconds=2, **settings) as running:
        running.api.fit(running.api.upload(TABLE), "y ~ город", name="towns")
        yield running


@pytest.mark.parametrize(("path", "size"), [(PREDICT, 3 << 20), ("/v1/datasets", 3 << 19)])
@pytest.mark.slow
def test_bytes_that_came_hold_places_until_their_senders_fall_behind(tight, path, size):
    """Each sender fills three quarters of one of the two places."""
    with ExitStack() as stack:
        tricklers = [begin(stack, tight, path, bytes(size)) for _ in range(2)]
        time.sleep(0.5)
        refusal(tight.api.post(path, content=TABLE), 429)

        def are_dropped():
            answered = select.select(tricklers, [], [], 0)[0]
            for connection in set(tricklers) - set(answered):
                connection.send(b"0")
            return len(answered) == 2

        wait_until(are_dropped, 10, 0.3)
        assert {connection.recv(12) for connection in tricklers} == {b"HTTP/1.1 408"}
        assert tight.api.post(path, content=TABLE).is_success


@pytest.mark.slow
def test_slow_steady_uploads_keep_nobody_out(tight):
    with ExitStack() as stack:
        senders = [begin(stack, tight, "/v1/datasets", bytes(3 << 19)) for _ in range(2)]
        for _ in range(10):
            time.sleep(0.25)
            for connection in senders:
                connection.sendall(bytes(2_000))
        assert tight.api.post("/v1/datasets", content=TABLE).status_code == 201
        assert select.select(senders, [], [], 0)[0] == []


@pytest.mark.slow
def test_a_slow_steady_upload_outlasts_the_wait(tight):
    def pieces():
        yield b"x\n"
        for _ in range(8):
            yield b"1\n" * 500
            time.sleep(0.5)

    assert body_of(tight.api.post("/v1/datasets", content=pieces()), 201)["n_rows"] == 4_000


@pytest.mark.slow
def test_a_stalled_sender_is_told_why(tight):
    def pieces():
        yield b"{"
        time.sleep(2.5)

    reply = tight.api.post("/v1/models", content=pieces())
    assert "LEASTWISE_BODY_WAIT_SECONDS" in refusal(reply, 408, "too_slow")


def test_repeated_query_option_is_rejected(api):
    model = api.fit({"x": [0, 1, 2], "y": [1, 3, 6]}, "y ~ x")
    for path, content in [("/v1/datasets", "x\n1\n"), (f"/v1/models/{model['id']}/predict", "{}")]:
        response = api.post(f"{path}?na_values=-1&na_values=-2", content=content)
        assert "'-1', '-2'" in refusal(response, code="repeated_option")
    assert api.post("/v1/datasets?name=twice&name=twice", content="x\n1\n").status_code == 201
