"""Case-insensitive matching of column and level names, and their quoting in messages."""

import difflib
import unicodedata
from collections.abc import Collection, Sequence
from functools import lru_cache
from itertools import islice

from app.errors import InvalidError

_MAX_QUOTED_LENGTH = 60
_MAX_QUOTED_NAMES = 8
_MAX_COMPARED_NAMES = 2_000
_MIN_LETTERS_WITH_IRREGULAR_CASE = 5


def normalize_name(text: str) -> str:
    """Return `text` NFKC-normalized, case-folded and stripped of surrounding whitespace."""
    return unicodedata.normalize("NFKC", text).casefold().strip()


def is_word(*spellings: str, shortest: int = 3) -> bool:
    """Return whether `spellings` are one word in different cases, rather than distinct codes.

    Examples of distinct codes are Aa and AA, or mW and MW. A word needs `shortest` distinct
    letters, or `_MIN_LETTERS_WITH_IRREGULAR_CASE` if a spelling is capitalized irregularly.
    """
    distinct_letters = set(filter(str.isalpha, normalize_name(spellings[0])))
    has_regular_case = all(
        text in (text.lower(), text.upper(), text.title(), text.capitalize()) for text in spellings
    )
    min_letters = shortest if has_regular_case else _MIN_LETTERS_WITH_IRREGULAR_CASE
    return len(distinct_letters) >= min_letters


def match_name(name: str, candidates: Collection[str]) -> str | None:
    """Return `name` if it is a candidate, or else the only one with the same normalized form."""
    if name in candidates:
        return name
    return index_by_normalized_name(tuple(candidates)).get(normalize_name(name))


@lru_cache(maxsize=8)
def index_by_normalized_name(names: tuple[str, ...]) -> dict[str, str | None]:
    """Map each normalized name to the original, or to None if several names share it."""
    originals: dict[str, str | None] = {}
    for name in names:
        normalized = normalize_name(name)
        originals[normalized] = None if normalized in originals else name
    return originals


def match_columns(expected_names: Sequence[str], input_names: Collection[str]) -> dict[str, str]:
    """Map `expected_names` one-to-one to `input_names`, omitting those without a match."""
    matches = {name: name for name in expected_names if name in input_names}
    unmatched_names = [name for name in expected_names if name not in matches]
    unused_names = [name for name in input_names if name not in matches]
    for name in unmatched_names:
        match = match_name(name, unused_names)
        if match is not None and match_name(match, unmatched_names) == name:
            matches[name] = match
    return matches


def build_unknown_column_error(name: str, known_names: Collection[str]) -> InvalidError:
    """Build the error for a request that refers to a column that does not exist."""
    hint = _build_hint(name, known_names)
    return InvalidError("unknown_column", f"There is no column {quote(name)}. {hint}")


def build_missing_column_error(
    name: str, input_names: Collection[str], purpose: str = ""
) -> InvalidError:
    """Build the error for input that lacks a column that the model requires."""
    hint = purpose or _build_hint(name, input_names)
    return InvalidError(
        "missing_column",
        f"The model needs the column {name!r}, which is absent. {hint}".strip(),
        [{"row": 0, "column": name, "code": "missing_column"}],
    )


def format_number_label(value: float) -> str:
    """Format a number as the name of a level: 3.0 becomes "3"."""
    if isinstance(value, int):
        return str(value)
    return repr(float(value) + 0.0).removesuffix(".0")  # Adding 0.0 turns -0.0 into 0.0.


def quote(text: str) -> str:
    """Quote user-supplied text for a message, truncating it if it is long."""
    return repr(text if len(text) <= _MAX_QUOTED_LENGTH else text[:_MAX_QUOTED_LENGTH] + "…")


def quote_all(texts: Collection[str]) -> str:
    """Quote the first few `texts` as a comma-separated list, and count the others."""
    quoted = ", ".join(quote(text) for text in list(texts)[:_MAX_QUOTED_NAMES])
    omitted_count = len(texts) - _MAX_QUOTED_NAMES
    return f"{quoted} and {omitted_count:,} more" if omitted_count > 0 else quoted


def find_nearest_name(name: str, candidates: Collection[str]) -> str | None:
    """Return the candidate that is most similar to `name`, or None if none is close."""
    candidate_by_prefix = {
        normalize_name(candidate[:_MAX_QUOTED_LENGTH]): candidate
        for candidate in islice(candidates, _MAX_COMPARED_NAMES)
    }
    matches = difflib.get_close_matches(
        normalize_name(name[:_MAX_QUOTED_LENGTH]), candidate_by_prefix, n=1
    )
    return candidate_by_prefix[matches[0]] if matches else None


def _build_hint(name: str, known_names: Collection[str]) -> str:
    if nearest := find_nearest_name(name, known_names):
        return f"The nearest name is {quote(nearest)}."
    return f"The columns are {quote_all(known_names)}." if known_names else ""
