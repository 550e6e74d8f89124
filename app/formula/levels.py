"""The levels of a categorical variable: fitted to training rows, and matched to new labels."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import cached_property
from unicodedata import normalize

import numpy as np

from app.arrays import Floats, Ints
from app.data.frame import Labels
from app.data.names import format_number_label, is_word, normalize_name
from app.data.schema import Column
from app.formula.datetime_functions import SECONDS_PER_DAY

MISSING_LABEL = "(missing)"
OTHER_LABEL = "(other)"
UNSEEN_CODE = -1
MISSING_CODE = -2
MAX_EXACT_INTEGER = 2**53
"""Beyond this, float64 cannot represent every integer."""


@dataclass(frozen=True)
class Levels:
    """The mapping from labels to level codes.

    Attributes
    ----------
    counts : the number of training rows with each label, in level order.
    n_missing : the number of training rows with a missing value.
    min_count : labels with fewer rows than this are pooled into the level OTHER_LABEL.
    """

    counts: dict[str, int]
    n_missing: int = 0
    min_count: int = 0

    @classmethod
    def fit(cls, counts: Mapping[str, int], n_missing: int, min_count: int) -> Levels:
        """Build levels from label `counts`, sorted numerically if every label is a number."""
        if all(_parse_number(label) is not None for label in counts):
            labels = sorted(counts, key=lambda label: (float(label), label))
        else:
            labels = sorted(counts)
        return cls({label: counts[label] for label in labels}, n_missing, min_count)

    @cached_property
    def _frequent_labels(self) -> list[str]:
        return [label for label, count in self.counts.items() if count >= self.min_count]

    @property
    def _has_missing_level(self) -> bool:
        return self.n_missing >= max(self.min_count, 1)

    @cached_property
    def names(self) -> list[str]:
        """The name of each code: the frequent labels, then any missing and pooled levels."""
        names = list(self._frequent_labels)
        if self._has_missing_level:
            names.append(MISSING_LABEL)
        has_rare_labels = len(self._frequent_labels) < len(self.counts)
        if has_rare_labels or 0 < self.n_missing < self.min_count:
            names.append(OTHER_LABEL)
        return names

    @cached_property
    def row_counts(self) -> list[int]:
        """The number of training rows with each code."""
        row_counts = [self.counts[label] for label in self._frequent_labels]
        if self._has_missing_level:
            row_counts.append(self.n_missing)
        pooled_count = sum(self.counts.values()) + self.n_missing - sum(row_counts)
        if pooled_count > 0:
            row_counts.append(pooled_count)
        return row_counts

    @cached_property
    def fallback_code(self) -> int:
        """The code for a label with no level: the pooled level, or else the most frequent one."""
        # Compare by identity, since a real label may equal OTHER_LABEL.
        has_pooled_level = self.names[-1] is OTHER_LABEL
        return len(self.names) - 1 if has_pooled_level else int(np.argmax(self.row_counts))

    @cached_property
    def missing_code(self) -> int:
        """The code for a missing value: the missing level, or else the fallback."""
        return len(self._frequent_labels) if self._has_missing_level else self.fallback_code

    @cached_property
    def _code_by_label(self) -> dict[str, int]:
        frequent_codes = {label: code for code, label in enumerate(self._frequent_labels)}
        pooled_code = len(self.names) - 1
        return {label: frequent_codes.get(label, pooled_code) for label in self.counts}

    @cached_property
    def _labels_by_match_key(self) -> dict[str | float, list[str]]:
        labels_by_key: dict[str | float, list[str]] = {}
        for label in self.counts:
            labels_by_key.setdefault(_compute_match_key(label), []).append(label)
        return labels_by_key

    def build_indexes(self) -> None:
        """Build the lookup tables now, rather than on first use."""
        _ = self._code_by_label
        _ = self._labels_by_match_key
        _ = self.fallback_code

    def find_code(self, label: str) -> int:
        """Return the code of `label`, or UNSEEN_CODE.

        Without an exact match, accept an unambiguous one by case, Unicode form or numeric value.
        """
        code = self._code_by_label.get(label)
        if code is not None:
            return code
        codes = {self._code_by_label[match] for match in self._find_equivalent_labels(label)}
        return codes.pop() if len(codes) == 1 else UNSEEN_CODE

    def encode(self, labels: Labels) -> Ints:
        """Return each row's code, UNSEEN_CODE or MISSING_CODE, shape (row_count,)."""
        # In `labels.codes` a missing cell is -1, which selects the last entry.
        lookup = np.array([*map(self.find_code, labels.values), MISSING_CODE], np.int32)
        return lookup.take(labels.codes)

    def normalize_label(self, label: str) -> str:
        """Return the one training label that is equivalent to `label`, or else `label`."""
        if label in self.counts:
            return label
        matches = self._find_equivalent_labels(label)
        return matches[0] if len(matches) == 1 else label

    def normalize_labels(self, labels: Labels) -> Labels:
        """Return `labels` in their training spelling, with MISSING_LABEL for missing cells."""
        values = [*map(self.normalize_label, labels.values), MISSING_LABEL]
        return Labels(labels.codes % len(values), values)

    def _find_equivalent_labels(self, label: str) -> list[str]:
        key = _compute_match_key(label)
        candidates = self._labels_by_match_key.get(key, [])
        if not isinstance(key, str):
            return candidates
        # Case is significant in units such as mW, and wherever levels differ only by case.
        are_keys_unique = len(self._labels_by_match_key) == len(self.counts)
        min_length = 1 if are_keys_unique else 3
        normalized = normalize("NFKC", label)
        return [
            candidate
            for candidate in candidates
            if normalize("NFKC", candidate) == normalized
            or is_word(label, candidate, shortest=min_length)
        ]


def convert_to_labels(values: Floats, column: Column) -> Labels:
    """Factorize numbers, booleans or dates, shape (row_count,), as labels. NaN is missing."""
    distinct = np.unique(values)
    codes = np.searchsorted(distinct, values)
    # `unique` collapses all NaNs into one, which sorts last.
    label_count = len(distinct) - np.count_nonzero(np.isnan(distinct[-1:]))
    codes[codes == label_count] = -1
    format_label = get_label_formatter(column)
    return Labels(codes, list(map(format_label, distinct[:label_count].tolist())))


def get_label_formatter(column: Column) -> Callable[[float], str]:
    """Return the function that formats a value of the non-text `column` as a label."""
    if column.type == "boolean":
        return lambda value: column.true_word if value else column.false_word
    return format_date_label if column.type == "datetime" else format_number_label


def format_date_label(days: float) -> str:
    """Format `days` since the Unix epoch in ISO 8601, omitting the time at midnight."""
    timestamp = datetime(1970, 1, 1) + timedelta(seconds=round(days * SECONDS_PER_DAY, 3))
    return timestamp.isoformat().removesuffix("T00:00:00")


def format_utc_time(days: float) -> str:
    """Return an RFC 3339 time, which denotes the same instant in every column's time zone."""
    label = format_date_label(days)
    return f"{label}Z" if "T" in label else f"{label}T00:00:00Z"


def _parse_number(label: str) -> float | None:
    try:
        value = float(label)
    except ValueError:
        return None
    return value if abs(value) < MAX_EXACT_INTEGER and "_" not in label else None


def _compute_match_key(label: str) -> str | float:
    """Return the numeric value of `label`, or else its case-folded text."""
    number = _parse_number(label)
    return normalize_name(label) if number is None else number
