"""Call a peer that runs in its own environment, which `make bench` creates."""

import json
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

PEER_PYTHON = Path(__file__).parents[1] / ".tools/peers/bin/python"
WORKER_SCRIPT = Path(__file__).with_name("peer_worker.py")


@contextmanager
def start_peer(name, table, **options):
    """Yield a function that runs one fit of the peer `name`, which has `table` in memory."""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([PEER_PYTHON, "-P", WORKER_SCRIPT], **pipes) as process:

        def send_command(command):
            print(json.dumps(command), file=process.stdin, flush=True)
            if not process.stdout.readline():
                raise RuntimeError(f"The peer {name} exited with status {process.wait()}.")

        with tempfile.NamedTemporaryFile(suffix=".parquet") as file:
            table.to_parquet(file.name)
            send_command({"peer": name, "path": file.name, "options": options})
        yield lambda: send_command("fit")
