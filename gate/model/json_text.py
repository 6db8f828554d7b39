"""Writes JSON that may hold a file's name, whose bytes need not be UTF-8."""

import json
import re

import msgspec

# How Python holds the bytes of a name that it could not decode.
_STRAY = re.compile("[\ud800-\udfff]")


def to_json(value: object, *, indent: int | None = None, exact: bool = True) -> str:
    """Write a value as JSON. A stray byte is an escape from which Python gets the same path back.

    Not every parser takes such an escape. Without `exact`, the byte is written as U+FFFD.
    """
    try:
        data = msgspec.json.encode(value)
    except UnicodeEncodeError:
        text = json.dumps(msgspec.to_builtins(value), ensure_ascii=False, indent=indent)
        return _STRAY.sub(lambda stray: ascii(stray[0])[1:-1] if exact else "\ufffd", text)
    return (msgspec.json.format(data, indent=indent) if indent else data).decode()
