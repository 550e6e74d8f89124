"""The compose file as Compose reads it, and the fonts that the Dockerfile installs."""

import json
import os
import re
import shutil
import subprocess

import pytest

from app.settings import Settings
from tests.support.paths import ROOT

REQUIRED = {"LEASTWISE_API_KEYS": "key", "POSTGRES_PASSWORD": "p@ss/w:rd#%41"}


def compose(variables):
    program = shutil.which("docker-compose") or shutil.which(
        ROOT / ".tools/conda/bin/docker-compose"
    )
    if program is None:
        pytest.skip("needs docker-compose")
    command = [program, f"--env-file={os.devnull}", "--profile=cluster", "config", "--format=json"]
    return subprocess.run(command, cwd=ROOT, env=variables, capture_output=True, text=True)


def environments(variables):
    services = json.loads(compose(variables).stdout)["services"]
    return {name: service.get("environment") for name, service in services.items()}


@pytest.mark.parametrize("name", REQUIRED)
def test_compose_does_not_start_without_its_secrets(name):
    refused = compose(REQUIRED | {name: ""})
    assert refused.returncode != 0
    assert name in refused.stderr


def test_a_password_reaches_both_ends_as_it_is():
    found = environments(REQUIRED)
    password = REQUIRED["POSTGRES_PASSWORD"]
    assert found["api"]["PGPASSWORD"] == found["postgres"]["POSTGRES_PASSWORD"] == password
    assert found["api"]["LEASTWISE_DATABASE_URL"] == "postgresql://leastwise@postgres/leastwise"


def test_compose_passes_on_every_setting_but_the_volumes_folder():
    given = {f"LEASTWISE_{name.upper()}": name for name in Settings.model_fields}
    found = environments(REQUIRED | given)["api"]
    del given["LEASTWISE_DATA_DIR"]
    assert {name: found[name] for name in found if name.startswith("LEASTWISE_")} == given


def test_the_images_fonts_draw_other_scripts(serve, tmp_path):
    """A missing letter is drawn as a box, so two of them would give the same picture."""
    packages = re.findall(r"fonts-[\w-]+", (ROOT / "Dockerfile").read_text())
    listed = shutil.which("dpkg") and subprocess.run(["dpkg", "-L", *packages], capture_output=True)
    if not listed or listed.returncode:
        pytest.skip(f"needs Debian's {' and '.join(packages)}")
    files = re.findall(r"^(.+)/[^/]+\.[ot]t[fc]$", listed.stdout.decode(), re.MULTILINE)
    folders = "".join(f"<dir>{folder}</dir>" for folder in set(files))
    (tmp_path / "fonts.conf").write_text(f"<fontconfig>{folders}</fontconfig>")
    api = serve(environment={"FONTCONFIG_FILE": str(tmp_path / "fonts.conf")}).api

    def picture(name):
        dataset = api.upload({name: [1.0, 2.0, 4.0]})
        reply = api.get(f"/v1/datasets/{dataset}/plots/histogram?format=png&column={name}")
        assert reply.content.startswith(b"\x89PNG"), reply.text
        return reply.content

    assert picture("\U0010fffc") == picture("\U0010fffd")  # No font has these.
    for first, second in ["价格", "あカ", "가격", "سع", "कम", "รค", "অক", "அக"]:
        assert picture(first) != picture(second), first
