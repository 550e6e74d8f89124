"""Comparing an imported model's answers with the original's, and searching a bundle."""

import base64
import json

import numpy as np
from numpy.testing import assert_allclose

from tests.support.server import codes


def assert_same_answers(actual, expected):
    """Compare two prediction replies, and return the rows whose interval `actual` withholds."""
    # Moving the column centers changes the last digits.
    tolerance = {"rtol": 1e-9, "atol": 1e-9}
    predictions = [np.array(response["predictions"], float) for response in (actual, expected)]
    assert_allclose(*predictions, **tolerance)
    bounds = np.array([actual["lower"], actual["upper"]], float)
    expected_bounds = np.array([expected["lower"], expected["upper"]], float)
    is_withheld = np.isnan(bounds).all(axis=0) & ~np.isnan(expected_bounds).all(axis=0)
    assert_allclose(bounds[:, ~is_withheld], expected_bounds[:, ~is_withheld], **tolerance)
    assert not is_withheld.any() or "withheld_interval" in codes(actual)
    return np.flatnonzero(is_withheld)


def list_numbers(node):
    """Return every number in parsed JSON, including those in base64 strings."""
    if isinstance(node, dict) and node.keys() == {"shape", "dtype", "data"}:
        content = base64.b64decode(node["data"].removeprefix("base64:"))
        return np.frombuffer(content, node["dtype"]).tolist()
    if isinstance(node, str) and node.startswith("base64:eyJ"):
        return list_numbers(json.loads(base64.b64decode(node.removeprefix("base64:"))))
    if isinstance(node, dict | list):
        children = node.values() if isinstance(node, dict) else node
        return [number for child in children for number in list_numbers(child)]
    return [node] if isinstance(node, float) else []


def find_disclosed(bundle, secrets):
    """Return the secrets that are a number of the bundle, or a sum or difference of two."""
    numbers = np.unique(list_numbers(bundle))
    numbers = numbers[np.abs(numbers) < 1e50]  # A sum with an infinite bound has no digits left.
    terms = np.unique(np.concatenate([[0.0], numbers, -numbers]))
    disclosed = []
    for secret in secrets:
        tolerance = 1e-13 * abs(secret)
        starts = np.searchsorted(terms, secret - terms - tolerance)
        stops = np.searchsorted(terms, secret - terms + tolerance, "right")
        if (stops > starts).any():
            disclosed.append(secret)
    return disclosed
