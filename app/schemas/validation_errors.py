"""What pydantic found wrong with a request, in the service's words."""

import difflib
import re
from collections.abc import Sequence
from typing import Any

from app.errors import InvalidError
from app.schemas.fit_request import FitRequest


def invalid_request(errors: Sequence[dict[str, Any]]) -> InvalidError:
    return InvalidError("invalid_request", " ".join(dict.fromkeys(map(_reason, errors[:5]))))


def _reason(error: dict[str, Any]) -> str:
    place, *parts = error["loc"]
    if error["type"] == "json_invalid":
        return f"The body is not valid JSON: {error['ctx']['error']}, at character {parts[0]}."
    # Pydantic names the branch of a union that it tried; a caller never wrote those.
    name = ".".join(
        str(part)[:60] for part in parts if not re.search(r"\[|^constrained-", str(part))
    )
    if error["type"] == "extra_forbidden":
        if place != "body":
            return f"{name} is not a known query option."
        nearest = difflib.get_close_matches(name, FitRequest.model_fields, 1, 0.8)
        hint = f" Did you mean {nearest[0]}?" if nearest and nearest != [name] else ""
        return f"{name} is not a known field.{hint}"
    return f"{name or f'In the {place}'}: {error['msg'].removeprefix('Value error, ')}."
