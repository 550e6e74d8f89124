"""A process is ready only once it is warm, and no worker outlives its parent."""

import socket

import psutil

from tests.support.server import wait_until


def test_the_first_upload_imports_next_to_nothing(serve):
    server = serve(environment={"PYTHONPROFILEIMPORTTIME": "1"})
    assert server.api.get("/health/ready").is_success
    before = server.log.read_text().count("import time:")
    server.api.upload("x,g,day\n1,a,2024-01-01\n2.5,b,2024-01-02\n")
    assert before > 1_000
    assert server.log.read_text().count("import time:") - before < 20  # pandas has hundreds.


def test_workers_end_with_a_killed_parent(serve):
    server = serve(workers=2)
    parent, *children = server.processes()
    parent.kill()

    def has_ended(process):
        try:
            return process.status() == psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return True

    wait_until(lambda: all(map(has_ended, children)), 15)
    with socket.socket() as probe:
        assert probe.connect_ex(("127.0.0.1", server.port)) != 0
