"""Reads text files however they were saved."""

import json
from collections.abc import Sequence
from contextlib import suppress

# What Notepad and Excel used to save. With every code page on offer, a Windows "à" is read as "ŕ".
EDITOR_CODE_PAGES = ("cp1252",)
# What a Windows console writes when a command's output is sent to a file.
CONSOLE_CODE_PAGES = ("cp1252", "cp850", "cp866", "cp932", "gbk", "cp949", "cp950")
# The library's default limit on oddness refuses short files that hold a few symbols or accents.
_ANY_ODDNESS = 10.0


def decode(data: bytes, code_pages: Sequence[str] = EDITOR_CODE_PAGES) -> str:
    """Return a file's text with a newline for every line end. Bytes that fit no encoding become U+FFFD."""
    return data.decode(_encoding(data, code_pages), "replace").replace("\r\n", "\n").replace("\r", "\n")


def _encoding(data: bytes, code_pages: Sequence[str]) -> str:
    # Only legacy code pages need guessing. Offered more, the library reads a short UTF-8 "€5" as cp1252.
    if (unicode := json.detect_encoding(data)) != "utf-8":
        return unicode
    with suppress(UnicodeError):
        data.decode()
        return "utf-8"
    from charset_normalizer import from_bytes

    match = from_bytes(data, cp_isolation=list(code_pages), threshold=_ANY_ODDNESS).best()
    return match.encoding if match else code_pages[0]
