import json
import re
from operator import itemgetter

import pytest
import statsmodels.formula.api as smf

from tests.support.browser import offline_page, overflowing
from tests.support.server import body_of


@pytest.mark.parametrize("width", [1200, 320])
def test_the_report_stands_alone(browser, server, api, sample, width):
    hostile = "<img src=x onerror=alert(1)>"
    table = sample.assign(y=(sample.y + (sample.a - 50) ** 2 / 20) * 1e7)
    features = ["a", hostile, "g"]
    model = api.fit(table.rename(columns={"b": hostile}), target="y", features=features)
    with offline_page(browser, server.url, width) as (page, troubles):
        requests = []
        page.on("request", lambda request: requests.append(request.url))
        response = page.goto(f"{server.url}/v1/models/{model['id']}/report")
        policy = page.locator("meta[http-equiv]").get_attribute("content")
        assert policy == response.headers["content-security-policy"]
        assert policy.startswith("default-src 'none'")
        assert model["verdict"]["message"] in page.locator("section").first.inner_text()
        assert page.locator("script, img, link").count() == 0
        assert page.locator("article .pair svg").count() == 8
        assert page.evaluate("document.documentElement.scrollWidth") <= width
        assert overflowing(page) == []
        estimate = page.locator("#coefficients tr", has_text=hostile).locator("td").first
        slope = smf.ols("y ~ a + b + g", table).fit().params.b
        assert float(estimate.inner_text().replace("−", "-").replace(",", "")) == pytest.approx(
            slope, rel=1e-3
        )
        remedy = json.loads(page.locator("#linearity .request").first.inner_text())
        assert remedy == api.checks(model)["linearity"]["remedies"][0]["request"]
        assert body_of(api.post("/v1/models", json=remedy), 201)["status"] == "ready"
        assert (troubles, requests) == ([], [response.url])


def execute(page, block):
    with page.expect_response(lambda response: "/v1/" in response.url) as answer:
        block.get_by_role("button", name="Execute").click()
    return answer


def test_swagger_keeps_the_key_over_a_reload(browser, serve):
    server = serve(api_keys="secret")
    with offline_page(browser, server.url) as (page, _):
        page.goto(f"{server.url}/docs")
        page.get_by_role("button", name="Authorize").first.click()
        page.locator(".modal-ux input").fill("secret")
        page.locator(".modal-ux button.authorize").click()
        page.reload()
        block = page.locator(".opblock[id$='-listModels']")
        block.locator(".opblock-summary-control").click()
        assert execute(page, block).value.status == 200


def test_swagger_examples_run_as_they_stand(browser, serve):
    server = serve()
    steps = {"uploadDataset": 201, "fitModel": 201, "predict": 200}
    with offline_page(browser, server.url) as (page, troubles):
        page.goto(f"{server.url}/docs")
        assert (
            page.get_by_role("link", name="The web page").evaluate("a => a.href")
            == f"{server.url}/"
        )
        link = page.get_by_role("link", name="made-up houses").evaluate("a => a.href")
        (example := server.folder / "houses.csv").write_text(server.api.get(link).text)
        for operation, status in steps.items():
            block = page.locator(f".opblock[id$='-{operation}']")
            block.locator(".opblock-summary-control").click()
            if operation == "uploadDataset":
                block.locator("input[type=file]").set_input_files(example)
                assert execute(page, block).value.json()["name"] == "houses.csv"
                block.locator("tr[data-param-name=name] select").select_option("houses")
            answer = execute(page, block)
            assert answer.value.status == status, answer.value.text()
        assert len(answer.value.json()["predictions"]) == 1
        assert troubles == []

    paths = body_of(server.api.get("/openapi.json"))["paths"]
    plots = {
        path: item["get"] for path, item in paths.items() if re.search("/plots/|/report", path)
    }
    assert len(plots) == 7
    for path, operation in plots.items():
        given = {"path": {}, "query": {}}
        for parameter in filter(itemgetter("required"), operation["parameters"]):
            (example,) = parameter["examples"].values()
            given[parameter["in"]][parameter["name"]] = example["value"]
        response = server.api.get(path.format(**given["path"]), params=given["query"])
        assert response.status_code == 200, response.text
