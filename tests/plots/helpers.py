import pandas as pd

MEGABYTE = 1_000_000


def layers(spec, name):
    """Return the data of every layer of this name, in any panel."""
    found = [each for panel in spec.get("concat", [spec]) for each in panel.get("layer", [])]
    return [pd.DataFrame(each["data"]["values"]) for each in found if each["description"] == name]


def drawn(spec, name="points"):
    return pd.concat(layers(spec, name), ignore_index=True)


def subtitle(spec):
    return " ".join(spec["title"]["subtitle"])


def image(api, path, format, **query):
    response = api.get(path, params={"format": format, **query})
    assert response.status_code == 200, response.text
    assert len(response.content) < MEGABYTE
    return response
