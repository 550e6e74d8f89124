import sys
from contextlib import closing

import psutil
import pytest

from app.errors import UnavailableError
from app.plots.renderer import Renderer
from app.plots.vega import chart, message
from tests.support.server import wait_until

SPEC = chart("A title", message('d="0.123456"'))


def test_a_hung_render_times_out():
    renderer = Renderer([sys.executable, "-c", "import time; time.sleep(60)"], timeout=0.2)
    with pytest.raises(UnavailableError, match="format=json"):
        renderer.render(SPEC, "svg")


def test_the_process_returns_after_a_crash_and_leaves_when_idle():
    others = set(psutil.Process().children())

    def workers():
        return set(psutil.Process().children()) - others

    with closing(Renderer()) as renderer:
        first = renderer.render(SPEC, "svg")
        assert b"0.123456" in first
        (worker,) = workers()
        worker.kill()
        wait_until(lambda: worker.status() == psutil.STATUS_ZOMBIE and worker.num_threads() == 1)
        renderer.idle_seconds = 0.1
        assert renderer.render(SPEC, "svg") == first
        wait_until(lambda: not workers(), seconds=5)
