"""Parsers for numbers with thousands separators, decimal commas, currencies and units."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import pyarrow as pa
import pyarrow.compute as pc

from app.data.schema import DecimalMark
from app.data.type_inference.characters import TextBuffer
from app.data.type_inference.words import CURRENCY

_EXPONENT = r"(?:[eE][+-]?\d+)?"
_LETTER = r"[A-Za-z°µμΩà-ÿа-я]"
_UNIT_WORD = rf"(?:sq\.? )?{_LETTER}+(?:[/.·]{_LETTER}+)*\.?|[a-zµμ/]*[a-z][23]"
_SIGNED_DIGITS = (
    rf"^(?P<opening>\(?)(?P<sign>[+-]?) ?(?P<unit_prefix>{CURRENCY}|) ?(?P<inner_sign>[-(]?)"
    rf"(?P<digits>[.,]?\d(?:[\d.,' ]*[\d.,])?{_EXPONENT})"
)
_NUMBER_WITH_UNIT = (
    rf"{_SIGNED_DIGITS} ?(?P<unit_suffix>{CURRENCY}|%|{_UNIT_WORD}|)(?P<closing>[-)]?)$"
)
# In a single cell, only a short unit can be distinguished from a name such as "2019 sales".
_NUMBER_WITH_SHORT_UNIT = re.compile(
    rf"{_SIGNED_DIGITS}(?: ?(?:{CURRENCY}|%)| [a-z°µμ]\S{{0,3}}|)[-)]?$"
)
_NUMBER_WITH_AFFIXES = re.compile(r"[-+(]?(\D*?) *[-+]?\d(?:[\d.,' ]*\d)?(?: *(\D.*))?", re.DOTALL)
_UNITLESS_NUMBER = rf"^[+-]?(?:[\d.,]+{_EXPONENT}|(?i:inf|infinity))$"

_PROBE_CELL_COUNT = 8
_MAX_UNPROBED_CELL_COUNT = 256
_CAST_TO_FLOAT = pc.CastOptions(pa.float64())


def _build_number_pattern(decimal: str, thousands: str) -> str:
    """Build the pattern of a valid number with this decimal mark and thousands separator."""
    western_grouping = rf"[1-9]\d{{0,2}}(?:(?:[{thousands}]\d{{3}})+|(?:[ ']\d{{3}})+)"
    indian_grouping = rf"[1-9]\d?(?:[{thousands}]\d\d)+[{thousands}]\d{{3}}"
    integer_part = rf"(?:\d+|{western_grouping}|{indian_grouping})"
    mantissa = rf"(?:{integer_part}(?:[{decimal}]\d*)?|[{decimal}]\d+)"
    return rf"^[+-]?(?:{mantissa}{_EXPONENT}|(?i:inf|infinity))$"


_NUMBER_PATTERN_BY_DECIMAL = {
    ".": _build_number_pattern(decimal=".", thousands=","),
    ",": _build_number_pattern(decimal=",", thousands="."),
}


def is_number_text(cell: str) -> bool:
    """Return whether `cell` is one number, optionally with a currency or a short unit."""
    match = _NUMBER_WITH_SHORT_UNIT.match(cell.replace("−", "-").replace("\xa0", " "))
    if match is None:
        return False
    digits = match["digits"]
    if " " not in digits:
        return True
    # Spaces must be thousands separators, or the cell holds several numbers.
    return any(re.match(pattern, digits) for pattern in _NUMBER_PATTERN_BY_DECIMAL.values())


def find_common_affixes(cells: Sequence[str]) -> tuple[str, str]:
    """Return the prefix and suffix around the number in a majority of `cells`, or ("", "").

    A recognized unit or currency is not an affix.
    """
    affix_counts = Counter(
        match.groups("")
        for cell in cells
        if (match := _NUMBER_WITH_AFFIXES.fullmatch(cell))
        and not re.match(_NUMBER_WITH_UNIT, cell.replace("−", "-"))
    )
    if affix_counts:
        (prefix, suffix), count = affix_counts.most_common(1)[0]
        if 2 * count > len(cells):
            return prefix, suffix
    return "", ""


def strip_affixes(text: pa.Array, prefix: str, suffix: str) -> pa.Array:
    """Remove `prefix` and `suffix` from around each number, keeping its sign."""
    optional_prefix = f"(?:{_escape_literal(prefix)})?"
    optional_suffix = f"(?:{_escape_literal(suffix)})?"
    pattern = rf"^([-+(]?){optional_prefix} *([-+]?\d.*?) *{optional_suffix}$"
    return pc.replace_substring_regex(text, pattern, r"\1\2")


def parse_floats(text: pa.Array) -> pa.Array | None:
    """Cast `text` to floats, or return None unless every cell is a floating-point literal."""
    try:
        # A cast is far slower on invalid cells than on valid ones, so probe a few first.
        if len(text) > _MAX_UNPROBED_CELL_COUNT:
            pc.cast(text[:_PROBE_CELL_COUNT], options=_CAST_TO_FLOAT)
        return pc.cast(text, options=_CAST_TO_FLOAT)
    except pa.ArrowInvalid:
        return None


@dataclass(frozen=True, slots=True)
class NumberParts:
    """Cells split into signed digits and a unit, each null where a cell has none."""

    digits: pa.Array
    units: pa.Array | None

    @classmethod
    def from_text(cls, text: pa.Array) -> NumberParts:
        """Split each cell. Accounting notation, such as (12) or 12-, gives a negative number."""
        is_unitless = pc.match_substring_regex(text, _UNITLESS_NUMBER)
        if is_unitless.false_count == 0:
            return cls(text, None)
        if not pc.all(pc.string_is_ascii(text)).as_py():
            text = pc.utf8_normalize(text, "NFKC")
            text = pc.replace_substring_regex(text, "[−–]", "-")
            text = pc.replace_substring(text, "’", "'")
        groups = pc.extract_regex(text, _NUMBER_WITH_UNIT)
        if groups.null_count == len(text):
            return cls(pc.if_else(is_unitless, text, None), None)
        opening, sign, unit_prefix, inner_sign, digits, unit_suffix, closing = groups.flatten()

        sign_characters = _concatenate_strings(opening, sign, inner_sign, closing)
        is_negative = pc.is_in(sign_characters, pa.array(["-", "()"]))
        is_positive = pc.is_in(sign_characters, pa.array(["", "+"]))
        digits = pc.if_else(is_negative, _concatenate_strings("-", digits), digits)
        digits = pc.if_else(pc.or_(is_negative, is_positive), digits, None)

        units = _concatenate_strings(unit_prefix, unit_suffix)
        # An exponent scales a percentage without the second rounding error of a division.
        digits = pc.if_else(pc.equal(units, "%"), _concatenate_strings(digits, "e-2"), digits)
        return cls(
            digits=pc.if_else(is_unitless, text, digits),
            units=pc.if_else(pc.equal(units, ""), None, units),
        )

    def parse(self, decimal: DecimalMark) -> pa.Array:
        """Return the values, with null where a cell is not a number with this decimal mark."""
        is_valid = pc.match_substring_regex(self.digits, _NUMBER_PATTERN_BY_DECIMAL[decimal])
        digits = pc.if_else(is_valid, self.digits, None)
        digit_bytes = TextBuffer(digits).data.tobytes()
        thousands_separators = " ',.".replace(decimal, "")
        for separator in thousands_separators:
            if separator.encode() in digit_bytes:
                digits = pc.replace_substring(digits, separator, "")
        return pc.replace_substring(digits, ",", ".").cast(pa.float64())


def _escape_literal(text: str) -> str:
    """Escape every character of `text` for RE2, Arrow's regular expression engine."""
    return "".join(rf"\x{{{ord(character):x}}}" for character in text)


def _concatenate_strings(*parts: pa.Array | str) -> pa.Array:
    return pc.binary_join_element_wise(*parts, "")
