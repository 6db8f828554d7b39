"""Stores a trace's lists of whole numbers compactly in a profile file."""

import base64
import zlib
from collections.abc import Sequence

from netem.errors import ProfileError

_LONGEST_PLAIN = 200
_LARGEST_TEXT_BYTES = 32_000_000
_LARGEST_VALUE = 2**31


def pack(numbers: Sequence[int]) -> list[int] | str:
    """Return a short list as it is, and a long one as base64 of its zlib-compressed text."""
    if len(numbers) <= _LONGEST_PLAIN:
        return list(numbers)
    text = " ".join(map(str, numbers)).encode()
    if len(text) >= _LARGEST_TEXT_BYTES:
        raise ProfileError("the recording is too long for one profile. Import a part of it.")
    return base64.b64encode(zlib.compress(text)).decode()


def unpack(column: object) -> list[int]:
    """Return the numbers that `pack` stored, or raise ProfileError."""
    if isinstance(column, str):
        inflater = zlib.decompressobj()
        try:
            text = inflater.decompress(base64.b64decode(column), _LARGEST_TEXT_BYTES)
            column = list(map(int, text.split())) if inflater.eof else None
        except (ValueError, zlib.error):
            column = None
        if column is None:
            raise ProfileError("is damaged or cut off. Import the recording again.")
    if not isinstance(column, list) or not all(type(n) is int and abs(n) < _LARGEST_VALUE for n in column):
        raise ProfileError("needs lists of whole numbers.")
    return column
