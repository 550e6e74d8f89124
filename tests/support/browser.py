"""A real Chromium that can reach one server and nothing else."""

import shutil
from contextlib import contextmanager

import pytest
from playwright.sync_api import sync_playwright

FLAGS = ["--disable-gpu", "--disable-quic", "--disable-background-networking"]


@contextmanager
def chromium():
    path = next(filter(None, map(shutil.which, ["chromium", "chromium-browser"])), None)
    if path is None:
        pytest.skip("there is no chromium on PATH")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=path, args=FLAGS)
        yield browser
        browser.close()


@contextmanager
def offline_page(browser, origin, width=1200):
    """Yield a page, and a list of its errors and its attempts to reach anywhere else."""
    page, troubles = browser.new_page(viewport={"width": width, "height": 900}), []

    def refuse(route):
        troubles.append(route.request.url)
        route.abort()

    page.route(lambda url: not url.startswith(f"{origin}/"), refuse)
    page.on("pageerror", lambda error: troubles.append(str(error)))
    page.on("console", lambda entry: entry.type == "error" and troubles.append(entry.text))
    page.set_default_timeout(20_000)
    yield page, troubles
    page.close()


def overflowing(page):
    """Return the text of whatever is visible and reaches past the window's edge."""
    return page.evaluate(
        """[...document.querySelectorAll("main :is(td, dd, li, p, button, select, input, a)")]
        .filter(e => e.checkVisibility() && (e.getBoundingClientRect().right > innerWidth
            || (e.matches("td, dd") && e.scrollWidth > e.clientWidth + 1)))
        .map(e => e.textContent)"""
    )
