"""Vectorized tests on the bytes of a string array, where a regular expression is too slow."""

import numpy as np
import pyarrow as pa

from app.arrays import Ints, Mask

_BYTES_PER_OFFSET = 4


class TextBuffer:
    """The UTF-8 bytes of an Arrow string array. Cell i is `data[offsets[i]:offsets[i + 1]]`."""

    def __init__(self, text: pa.Array) -> None:
        self._null_count = text.null_count
        if self._null_count:
            text = text.fill_null("")  # Arrow allows a null slot to span arbitrary bytes.
        _, offset_buffer, data_buffer = text.buffers()
        offsets = np.frombuffer(
            offset_buffer, np.int32, count=len(text) + 1, offset=_BYTES_PER_OFFSET * text.offset
        )
        self.data = np.frombuffer(data_buffer or b"", np.uint8)[offsets[0] : offsets[-1]]
        self._offsets = offsets - offsets[0] if offsets[0] else offsets

    def count(self, character: str) -> int:
        """Count the occurrences of an ASCII character in all cells."""
        return int(np.count_nonzero(self.data == ord(character)))

    def is_trimmed(self) -> bool:
        """Return whether every non-null cell starts and ends with a visible ASCII character."""
        starts = self._offsets[:-1]
        ends = self._offsets[1:]
        if not self.data.size or np.count_nonzero(starts == ends) != self._null_count:
            return False
        signed_bytes = self.data.view(np.int8)  # Non-ASCII bytes become negative.
        if signed_bytes.min() > ord(" "):
            return True
        return all(
            signed_bytes.take(byte_indices, mode="clip").min() > ord(" ")
            for byte_indices in (starts, ends - 1)
        )

    def find_leading_zeros(self) -> Ints:
        """Return the indices of the cells that start with a zero and another digit, such as 007."""
        if not self.data.size:
            return np.empty(0, np.intp)
        cell_indices = np.flatnonzero(self._get_bytes(self._offsets[:-1]) == ord("0"))
        second_byte_indices = self._offsets[cell_indices] + 1
        has_second_byte = second_byte_indices < self._offsets[cell_indices + 1]
        return cell_indices[has_second_byte & self._is_digit(second_byte_indices)]

    def mask_ambiguous_points(self) -> Mask:
        """Mark the numbers such as 1.234, whose point could be a thousands separator."""
        starts = self._offsets[:-1]
        ends = self._offsets[1:]
        digit_starts = np.where(self._is_digit(starts), starts, starts + 1)  # Skip a sign.
        lengths = ends - digit_starts
        is_ambiguous: Mask = (lengths >= len("1.234")) & (lengths <= len("123.456"))
        is_ambiguous &= self._get_bytes(ends - 4) == ord(".")
        is_ambiguous &= self._is_digit(ends - 3) & self._is_digit(ends - 2)
        is_ambiguous &= self._get_bytes(digit_starts) != ord("0")
        return is_ambiguous

    def _get_bytes(self, byte_indices: Ints) -> Ints:
        return self.data.take(byte_indices, mode="clip")

    def _is_digit(self, byte_indices: Ints) -> Mask:
        byte_values = self._get_bytes(byte_indices)
        return (byte_values >= ord("0")) & (byte_values <= ord("9"))
