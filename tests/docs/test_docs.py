"""The docs' commands give the output that they show, and nothing is left undocumented."""

import json
import re
import shutil

import pytest

from app.schemas.fit_request import FitRequest
from app.settings import Settings
from tests.support.markdown import run, transcripts
from tests.support.paths import ROOT

PROGRAMS = ("curl", "jq", "node", "sqlite3")
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


@pytest.mark.skipif(not shutil.which("curl"), reason="needs curl")
def test_the_readmes_three_calls(serve):
    ((commands, shown),) = transcripts("README.md")
    assert commands.count("curl ") == 3
    answer = json.loads(re.search(r'{"model_id".*', run(commands, serve()))[0])
    for field in ("predictions", "lower", "upper"):
        assert answer[field] == pytest.approx(json.loads(shown)[field], abs=0.05)


@pytest.mark.skipif(not all(map(shutil.which, PROGRAMS)), reason=f"needs {PROGRAMS}")
@pytest.mark.parametrize(
    "page", [page for page in PAGES[1:] if transcripts(page)], ids=lambda page: page.name
)
def test_a_pages_commands_give_what_it_shows(serve, page):
    server, text, steps = serve(), page.read_text(), transcripts(page)
    assert len(steps) == text.count("```text")
    for commands, shown in steps:
        assert run(commands, server) == shown
    for picture in re.findall(r"-so (\w+\.png)", text):
        assert (server.folder / picture).read_bytes().startswith(b"\x89PNG")


def test_every_setting_and_fit_option_is_documented():
    documented = re.findall(
        r"^\| `LEASTWISE_(\w+)`", (ROOT / "docs/operations.md").read_text(), re.M
    )
    assert sorted(documented) == sorted(name.upper() for name in Settings.model_fields)
    api = (ROOT / "docs/api.md").read_text()
    assert [name for name in FitRequest.model_fields if f"`{name}`" not in api] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    links = re.findall(r'(?:\]\(|src=")(?!http)([\w./-]+)', page.read_text())
    assert [link for link in links if not (page.parent / link).exists()] == []
