"""The whole timeline as lines of text. It goes by fields, not by type, so a new kind of record lists as it is."""

import re
from collections.abc import Iterable, Iterator
from typing import Any

import msgspec

from gate.model.records import Record

_SOURCES = {
    "background": "agent",
    **dict.fromkeys(("sent", "line", "line_delivered", "line_spoken"), "caller"),
    **dict.fromkeys(("tapped", "sounded", "slip", "rtc_stats", "page_stamp", "page_error"), "page"),
}
_BREAKS = re.compile(r"[\x00-\x1f]")


def event_lines(records: Iterable[Record]) -> Iterator[bytes]:
    """A line for each event: time, delay in the shaper, source, type, fields and raw text, between tabs."""
    for record in records:
        fields = msgspec.to_builtins(record, builtin_types=(bytes,))
        kind, at_ms = fields.pop("type"), fields.pop("at_ms", 0.0)
        if kind != "received":
            yield _line(at_ms, "", _SOURCES.get(kind, "gate"), kind, fields)
            continue
        delay = f"{at_ms - fields.pop('arrived_ms'):.1f}"
        for event in fields.pop("events") or [{"type": "message"}]:
            yield _line(at_ms, delay, "agent", event.pop("type"), event | fields)
            fields.pop("raw", None)


def _line(at_ms: float, delay: str, source: str, kind: str, fields: dict[str, Any]) -> bytes:
    raw = fields.pop("raw", "")
    if fields.pop("lost", False):
        kind += " lost"
    detail = " ".join([f"{name}={_shown(value)}" for name, value in fields.items()])
    return f"{at_ms:.1f}\t{delay}\t{source}\t{kind}\t{detail}\t{raw and _BREAKS.sub(' ', raw)}\n".encode()


def _shown(value: Any) -> str:
    if type(value) is float:
        return repr(round(value, 1)).removesuffix(".0")
    if type(value) is int:
        return str(value)
    return f"({len(value)} bytes)" if type(value) is bytes else msgspec.json.encode(value).decode()
