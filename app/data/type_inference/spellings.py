"""The levels of a text column, and detection of different spellings of the same level."""

import unicodedata
from collections import Counter, defaultdict

import numpy as np

from app.data.names import is_word, normalize_name
from app.data.type_inference.cells import Cells

MAX_LEVELS = 20_000
"""Counting stops after the block that reaches this many levels, which bounds memory use."""
_MAX_TOTAL_CHARACTERS = 8 << 20
_MIN_WORD_LETTERS = 3


class Spellings:
    """The frequency of each distinct string. `is_complete` is False if there were too many."""

    def __init__(self) -> None:
        self.counts: Counter[str] = Counter()
        self.is_complete = True
        self._character_count = 0

    def add(self, cells: Cells) -> None:
        """Count the strings of one block, unless a size limit has been reached."""
        if len(self.counts) >= MAX_LEVELS or self._character_count >= _MAX_TOTAL_CHARACTERS:
            self.is_complete = False
        if not self.is_complete:
            return
        levels = cells.distinct.dictionary
        codes = cells.distinct.indices.drop_null()
        frequencies = np.bincount(codes.to_numpy(), minlength=len(levels)).tolist()
        block_counts = dict(zip(levels.to_pylist(), frequencies, strict=True))
        new_levels = (level for level in block_counts if level not in self.counts)
        self._character_count += sum(map(len, new_levels))
        self.counts.update(block_counts)

    def group_variants(self) -> list[list[str]]:
        """Group the levels that differ only in case or Unicode form, preferred spelling first.

        Case is significant in short codes, unless the column's longer words vary in case too.
        """
        if not self.is_complete:
            return []
        levels_by_folded_text = defaultdict(list)
        for level in self.counts:
            levels_by_folded_text[normalize_name(level)].append(level)
        has_inconsistent_case = any(
            len(variants) > 1 and is_word(*variants) for variants in levels_by_folded_text.values()
        )
        min_letters = 1 if has_inconsistent_case else _MIN_WORD_LETTERS

        groups: list[list[str]] = []
        for variants in levels_by_folded_text.values():
            if len(variants) == 1 or is_word(*variants, shortest=min_letters):
                groups.append(variants)
            else:
                groups += _group_by_normal_form(variants)
        return [sorted(group, key=self._rank_spelling) for group in groups]

    def build_merges(self) -> dict[str, str]:
        """Map each level that is stored under another spelling to that spelling."""
        merges = {}
        for group in self.group_variants():
            stored_spelling = unicodedata.normalize("NFC", group[0])
            for level in group:
                if level != stored_spelling:
                    merges[level] = stored_spelling
        return merges

    def find_punctuation_variants(self) -> list[str]:
        """Return the levels that equal another level plus a period, comma or semicolon."""
        return [level for level in self.counts if level[-1] in ".,;" and level[:-1] in self.counts]

    def _rank_spelling(self, level: str) -> tuple[int, bool, bool, str]:
        """Return a sort key that prefers frequent, then normalized, then non-uppercase text."""
        is_unnormalized = not unicodedata.is_normalized("NFKC", level)
        return -self.counts[level], is_unnormalized, level.isupper(), level


def _group_by_normal_form(levels: list[str]) -> list[list[str]]:
    groups = defaultdict(list)
    for level in levels:
        groups[unicodedata.normalize("NFKC", level)].append(level)
    return list(groups.values())
