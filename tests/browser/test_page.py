"""The web page, used as a person would use it."""

import io
import re
from contextlib import contextmanager

import pandas as pd
import pytest
from playwright.sync_api import expect

from benchmarks.support import linear_table
from tests.support.browser import offline_page, overflowing
from tests.support.paths import HOUSES
from tests.support.server import as_parquet, body_of

expect.set_options(timeout=20_000)


@contextmanager
def opened(browser, server, path="/", width=1200):
    with offline_page(browser, server.url, width) as (page, troubles):
        page.goto(server.url + path)
        yield page
        assert [each for each in troubles if "status of 4" not in each] == []


def choose(page, content, name="table.csv"):
    file = {
        "name": name,
        "mimeType": "text/csv",
        "buffer": content.encode() if isinstance(content, str) else content,
    }
    page.locator(".drop input").set_input_files(file)


def press(page, name):
    page.get_by_role("button", name=name, exact=True).first.click()


def downloaded(page, name):
    with page.expect_download() as download:
        press(page, name)
    return download.value.path().read_text()


@pytest.mark.parametrize("width", [1200, 320])
def test_from_a_file_to_a_mended_model_and_its_downloads(browser, serve, width):
    server = serve(root_path="/stats")
    with opened(browser, server, "/stats", width) as page:
        make = """text => {
            const files = new DataTransfer();
            files.items.add(new File([text], "houses.csv"));
            return files;
        }"""
        page.locator(".drop").dispatch_event(
            "drop", {"dataTransfer": page.evaluate_handle(make, HOUSES.read_text())}
        )
        expect(page.get_by_label("Type of district")).to_have_value("category")
        assert overflowing(page) == []
        press(page, "Fit")
        expect(page.locator("#verdict")).to_contain_text("Mend it")
        press(page, "Apply as the next version")
        expect(page.locator("h1")).to_have_text("houses-price, version 2")
        press(page, "Compare")
        expect(page.locator(".answer")).to_contain_text("Use houses-price:2")

        row = {"area": 100, "age": 10, "district": "North"}
        page.get_by_label("area", exact=True).fill("100")
        page.get_by_label("age", exact=True).fill("ten")
        page.get_by_label("district", exact=True).select_option(label="North")
        press(page, "Predict")
        expect(page.locator(".field", has_text="age").get_by_role("alert")).to_contain_text(
            "cannot be read as a number"
        )
        page.get_by_label("age", exact=True).fill("10")
        page.keyboard.press("Enter")
        expect(page.locator("output")).to_have_text(
            f"{server.api.predict('houses-price', row)['predictions'][0]:,.0f}"
        )
        page.get_by_text("Even spread").click()
        expect(page.locator("main img")).to_have_count(3)
        assert overflowing(page) == []

        assert "What it says" in downloaded(page, "Report")
        scored = pd.read_csv(io.StringIO(downloaded(page, "Scored file")))
        assert scored.prediction.tolist() == pytest.approx(
            server.api.predict("houses-price", HOUSES.read_text())["predictions"]
        )
        assert scored.district.tolist() == pd.read_csv(HOUSES).district.tolist()
        assert "export function predict" in downloaded(page, "JavaScript")
        assert server.api.post("/v1/models/import", content=downloaded(page, "Bundle")).is_success
        page.get_by_text("SQL", exact=True).click()
        assert 'FROM "new_rows"' in downloaded(page, "Download the SQL")

        page.get_by_role("link", name="Leastwise").click()
        expect(page.locator("section", has_text="Datasets").locator("tbody tr")).to_have_count(1)
        assert overflowing(page) == []
        page.locator("tbody a", has_text="mdl_").click()
        page.reload()
        expect(page.locator("main")).to_contain_text("Imported, without its training rows")


def test_ambiguous_columns_are_settled(browser, server):
    rows = "".join(
        f"0{1 + n % 9}/02/2024;{1 + n % 7},25{n % 3};{-999 if n % 6 == 0 else 20 + n}\n"
        for n in range(30)
    )
    with opened(browser, server) as page:
        choose(page, "day;size;age\n" + rows, "unsure.csv")
        expect(page.get_by_text("Needs your answer")).to_have_count(3)
        press(page, "The day comes first")
        expect(page.get_by_text("Needs your answer")).to_have_count(2)
        page.reload()  # As for a colleague, who has the link but not the file
        press(page, "Commas mark decimals")
        expect(page.get_by_text("Needs your answer")).to_have_count(1)
        press(page, "-999 means missing")
        expect(page.get_by_text("Needs your answer")).to_have_count(0)
    first = body_of(server.api.get("/v1/datasets/unsure.csv/rows?limit=1"))["rows"]
    assert first == [{"day": "2024-02-01", "size": 1.25, "age": None}]


def test_errors_are_the_services_and_text_stays_text(browser, server, sample):
    hostile = "<img src=x onerror=alert(1)>"
    table = sample[["a", "g", "y"]].replace({"east": hostile}).rename(columns={"a": f"{hostile}a"})
    with opened(browser, server) as page:
        choose(page, "only,names\n")
        expect(page.get_by_role("alert")).to_contain_text("The table is empty")
        choose(page, table.to_csv(index=False), f"{hostile}.csv")
        expect(page.locator("h1")).to_have_text(f"{hostile}.csv")
        page.get_by_label("Write a formula").check()
        page.get_by_label("Formula", exact=True).fill("y ~ gg")
        press(page, "Fit")
        expect(page.locator("form").get_by_role("alert")).to_contain_text("There is no column 'gg'")
        page.get_by_label("Formula", exact=True).fill("y ~ .")
        press(page, "Fit")
        expect(page.locator("#verdict")).to_be_visible()
        expect(page.get_by_role("rowheader", name=f"{hostile}a")).to_be_visible()
        assert page.locator("img[src=x]").count() == 0
        page.goto(f"{server.url}/#/models/nothing")
        expect(page.get_by_role("alert")).to_contain_text("There is no model 'nothing'")


def test_the_keyboard_alone_builds_a_model(browser, server):
    def tab_to(text):
        describe = "(e => e.labels?.[0]?.textContent ?? e.textContent)(document.activeElement)"
        assert any(
            page.keyboard.press("Tab") or page.evaluate(describe).startswith(text)
            for _ in range(30)
        )

    with opened(browser, server) as page:
        expect(page.locator(".drop")).to_be_visible()
        # Interception is enabled asynchronously, so it is requested before the first key press.
        with page.expect_file_chooser() as chooser:
            tab_to("Drop a table")
            page.keyboard.press("Space")
        chooser.value.set_files(HOUSES)
        expect(page.locator("h1")).to_have_text("houses.csv")
        tab_to("Choose the inputs")
        page.keyboard.press("ArrowLeft")
        tab_to("Fit")
        page.keyboard.press("Enter")
        expect(page.locator("main")).to_contain_text("How it was built")
        tab_to("Predict")
        page.keyboard.press("Enter")
        expect(page.locator("output")).to_be_visible()


def test_a_long_fit_shows_its_progress_and_can_be_cancelled(browser, serve):
    server = serve(block_rows=8, sync_wait_seconds=0.1)
    with opened(browser, server) as page:
        choose(page, as_parquet(linear_table(150_000, 3)))
        press(page, "Fit")
        expect(page.get_by_role("progressbar")).to_have_attribute("value", re.compile("0[.]"))
        press(page, "Cancel")
        expect(page.get_by_role("alert")).to_have_text("Cancelled.")
    assert body_of(server.api.get("/v1/models"))["items"] == []


def test_a_fit_that_ends_does_not_call_back_whoever_has_left(browser, server):
    with opened(browser, server) as page:
        choose(page, HOUSES.read_text())
        held = []
        page.route("**/v1/models", lambda route: held.append(route), times=1)
        press(page, "Fit")
        page.get_by_role("link", name="Leastwise").click()
        expect(page.locator(".drop")).to_be_visible()
        with page.expect_request_finished(lambda request: request.method == "POST"):
            held[0].continue_()
        page.wait_for_timeout(300)
        assert "models" not in page.url


@pytest.mark.parametrize(
    ("link", "shown"),
    [
        ("/v1/models/prices/report", "#verdict"),
        ("/#/models/prices", "#verdict"),
        ("/v1/models/prices/plots/qq?format=png", "main img"),
    ],
)
def test_a_link_asks_for_the_key(browser, serve, link, shown):
    server = serve(api_keys="full-secret", read_keys="read-secret")
    server.api.headers["authorization"] = "Bearer full-secret"
    server.api.fit(HOUSES.read_text(), target="price", name="prices")
    with opened(browser, server, link) as page:
        urls = []
        page.on("request", lambda request: urls.append(request.url))
        for key in ("wrong", "read-secret"):
            page.get_by_label("Key", exact=True).fill(key)
            page.keyboard.press("Enter")
            expect(
                page.get_by_text("not accepted") if key == "wrong" else page.locator(shown)
            ).to_be_visible()
        page.reload()
        expect(page.locator(shown)).to_be_visible()
        assert not any("secret" in url for url in urls)
        # Nothing that a browser sends by itself has the key, so no other site's request does.
        assert page.context.cookies() == []
        assert page.request.post(f"{server.url}/v1/datasets", data="a\n1\n").status == 401
