"""Running the commands that the docs show."""

import os
import re
import subprocess
import sys
from pathlib import Path

from tests.support.paths import ROOT


def transcripts(page):
    """Return each shell block that is followed by its output, with that output."""
    pair = r"```sh\n((?:(?!```).)*)```\n```text\n((?:(?!```).)*)```"
    return re.findall(pair, (ROOT / page).read_text(), re.DOTALL)


def run(commands, server):
    """Run them against this server, in a folder that has the examples."""
    if not (server.folder / "examples").exists():
        (server.folder / "examples").symlink_to(ROOT / "examples")
    script = commands.replace("localhost:8000", f"localhost:{server.port}")
    path = {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    shell = ["bash", "-e", "-o", "pipefail", "-c", script]
    return subprocess.run(
        shell, cwd=server.folder, env=os.environ | path, capture_output=True, text=True, check=True
    ).stdout
