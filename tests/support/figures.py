"""Every number that the service reports about a model, for comparing two ways of fitting it."""


def figures(api, model):
    body = {key: model[key] for key in ("coefficients", "summary", "metrics", "solver")}
    body["checks"] = api.read(model, "assumptions")["checks"]
    body["top"] = api.read(model, "observations", sort="-cooks_distance", limit=5)["items"]
    return dict(_numbers(body))


def _numbers(value, path=""):
    if isinstance(value, dict | list):
        for key, part in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _numbers(part, f"{path}/{key}")
    elif isinstance(value, int | float):
        yield path, value
