"""Installing outside the checkout. These fetch packages, so they run only with `--installs`."""

import re
import shutil
import subprocess
import sys

import pytest

from tests.support.paths import ROOT, UV

pytestmark = pytest.mark.usefixtures("installs")


def run(*command, **options):
    subprocess.run(command, check=True, **options)


def from_wheel(folder):
    run(UV, "build", "--quiet", "--out-dir", folder / "dist", ROOT)
    install(folder, *folder.glob("dist/*.whl"))


def from_git(folder):
    install(folder, f"git+{ROOT.as_uri()}")


def install(folder, package):
    run(UV, "venv", "--quiet", "--python", sys.executable, folder / "env")
    run(UV, "pip", "install", "--quiet", "--python", folder / "env", package)


def as_the_dockerfile_does(folder):
    source, stage = folder / "src", (ROOT / "Dockerfile").read_text().split("\nFROM")[0]
    source.mkdir()
    for verb, words in re.findall(r"^(COPY|RUN uv) (.+)", stage, re.MULTILINE):
        if verb == "COPY":
            for name in words.split()[:-1]:
                copy = shutil.copytree if (ROOT / name).is_dir() else shutil.copy
                copy(ROOT / name, source / name)
        else:
            environment = f"UV_PROJECT_ENVIRONMENT={folder / 'env'}"
            options = *words.split(), "--quiet", "--python", sys.executable
            run("env", environment, UV, *options, cwd=source)
    shutil.rmtree(source)


@pytest.mark.parametrize("how", [from_wheel, from_git, as_the_dockerfile_does])
def test_an_installed_service_migrates_and_fits(tmp_path, serve, how):
    how(tmp_path)
    api = serve(command=[tmp_path / "env/bin/leastwise"]).api
    model = api.fit({"x": [0, 1, 2, 3], "y": [1, 3, 4, 8]}, "y ~ x")
    assert model["equation"] == "y = 0.7 + 2.2 * x"
    assert api.get("/web/main.js").is_success
    assert "function lookup" in api.get(f"/v1/models/{model['id']}/export?format=javascript").text
    assert "<svg" in api.get(f"/v1/models/{model['id']}/report").text
