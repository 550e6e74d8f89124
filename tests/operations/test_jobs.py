"""Long fits: polling, cancelling, overload, and the death of their process."""

import sqlite3
from contextlib import closing

from tests.support.server import body_of, refusal, wait_until

LINE = {"x": [1, 2, 3, 4], "y": [1, 3, 2, 5]}
ASYNC = {"prefer": "respond-async"}


def start(api, epochs, headers=ASYNC, **options):
    """Start a descent too timid to converge, which takes about ten microseconds an epoch."""
    descent = {"learning_rate": 1e-9, "max_epochs": epochs}
    request = {"formula": "y ~ x", "method": "gradient_descent", "gradient_descent": descent}
    request |= {"dataset_id": api.upload(LINE), **options}
    return api.post("/v1/models", json=request, headers=headers)


def test_polling(api):
    response = start(api, 10, name="polled")
    pending, done = body_of(response, 202), api.finished(response.headers["location"])
    assert response.headers["retry-after"] == "1"
    assert (pending["version"], pending["coefficients"]) == (1, None)
    assert (done["status"], done["progress"], set(done)) == ("ready", 1, set(pending))


def test_a_polled_job_keeps_its_error(api):
    failed = api.finished(start(api, 10, formula="y ~ log(x - 2)").headers["location"])
    assert (failed["status"], failed["error"]["code"]) == ("failed", "out_of_domain")
    refusal(api.try_predict(failed, {"x": 1}), 409, "not_ready")


def test_overload_and_cancelling(serve):
    api = serve(max_fits=1, max_queued_jobs=1, sync_wait_seconds=0.2).api
    running, queued, refused = (start(api, epochs, headers={}) for epochs in (10**6, 10, 10))
    assert [body_of(each, 202)["status"] for each in (running, queued)] == ["running", "queued"]
    refusal(refused, 429, "queue_full")
    assert "retry-after" in refused.headers
    assert 'leastwise_jobs{status="queued"} 1' in api.get("/metrics").text
    wait_until(lambda: api.get(running.headers["location"]).json()["progress"] > 0)
    assert api.delete(running.headers["location"]).status_code == 204
    assert api.finished(queued.headers["location"], seconds=3)["status"] == "ready"
    refusal(api.get(running.headers["location"]), 404)


def test_another_process_takes_up_a_dead_ones_job(serve, database_url):
    first = serve(database_url=database_url)
    second = serve(database_url=database_url, data_dir=first.data_dir)
    location = start(first.api, 100_000).headers["location"]
    first.kill()
    assert second.api.get(location).json()["status"] == "running"
    assert second.api.finished(location, seconds=15)["solver"]["epochs"] == 100_000


def test_a_job_that_keeps_killing_its_process_fails(serve):
    server = serve()
    location = start(server.api, 10**6).headers["location"]
    for attempt in range(2, 7):
        server.kill()
        with closing(sqlite3.connect(server.data_dir / "leastwise.db", isolation_level=None)) as db:
            db.execute("UPDATE models SET lease_until = 0")  # Spares the wait for the lease.
            server.start()
            wait_until(lambda: db.execute("SELECT attempt FROM models").fetchone() == (attempt,))  # noqa: B023
    assert server.api.finished(location)["error"]["code"] == "worker_lost"


def test_the_job_beside_a_killer_is_retried_apart(serve):
    server = serve()
    killer, bystander = (start(server.api, n).headers["location"] for n in (10**6, 300_000))
    with closing(sqlite3.connect(server.data_dir / "leastwise.db", isolation_level=None)) as db:
        for attempt in range(2, 7):
            server.kill()
            db.execute("UPDATE models SET lease_until = 0")
            server.start()
            first = "SELECT attempt FROM models ORDER BY position"
            wait_until(lambda: db.execute(first).fetchone() == (attempt,))  # noqa: B023
    assert server.api.finished(killer)["error"]["code"] == "worker_lost"
    assert server.api.finished(bystander)["status"] == "ready"


def test_sigterm_finishes_short_jobs_and_hands_back_long_ones(serve):
    server = serve(drain_seconds=3)
    start(server.api, 10**6)
    start(server.api, 20_000)
    server.process.terminate()
    server.process.wait(15)
    with closing(sqlite3.connect(server.data_dir / "leastwise.db")) as db:
        found = db.execute("SELECT status, crashes FROM models ORDER BY position").fetchall()
    assert found == [("queued", 0), ("ready", 0)]
