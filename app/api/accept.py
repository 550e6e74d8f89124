"""Choosing a reply's type from `Accept`."""

import re
from functools import lru_cache

from app.errors import HttpError

_QUALITY = re.compile(r";\s*q=([0-9]*\.?[0-9]+)")


@lru_cache(maxsize=64)
def preferred(accept: bytes, offers: tuple[str, ...]) -> str:
    """Return the offer of highest quality; of equals, the one named more exactly, then earlier.

    The most exact range that covers an offer gives its quality. A caller that asks for none of
    the offers gets the first that it does not refuse.
    """
    ranges: dict[str, tuple[float, int]] = {}
    for position, entry in enumerate(accept.decode("latin-1").lower().split(",")):
        quality = float(weight[1]) if (weight := _QUALITY.search(entry)) else 1.0
        ranges.setdefault(entry.partition(";")[0].strip(), (quality, position))
    ranks = {}
    for offer in offers:
        covering = (offer, offer.partition("/")[0] + "/*", "*/*")
        name = next((name for name in covering if name in ranges), None)
        if name is None:
            ranks[offer] = (0.0, 0, 0)
        elif ranges[name][0]:
            ranks[offer] = (ranges[name][0], -covering.index(name), -ranges[name][1])
    if not ranks:
        detail = f"Accept refuses every type of reply. Allow one of {', '.join(offers)}."
        raise HttpError(406, "not_acceptable", detail)
    return max(ranks, key=ranks.__getitem__)
