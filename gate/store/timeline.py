"""Encodes and reads `timeline.jsonl`: one header line, then a record a line."""

from collections.abc import Iterator
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import msgspec

from gate.model.errors import InputError
from gate.model.json_text import to_json
from gate.model.records import FORMAT, Header, Record
from gate.model.settings import MEDIA, Settings
from gate.store.builds import client_build

MAX_LINE_BYTES = 64 << 20
_encoder = msgspec.json.Encoder()
_decoder: msgspec.json.Decoder[Record] = msgspec.json.Decoder(Record)


def encode(record: Header | Record) -> bytes:
    """Write one line of the timeline."""
    try:
        return _encoder.encode(record) + b"\n"
    except UnicodeEncodeError:
        return to_json(record, exact=False).encode() + b"\n"


def read(path: Path) -> tuple[Header, list[Record]]:
    """Read a timeline. A last line that was cut off is left out; any other damage is an InputError."""
    lines = _lines(path)
    header = _header(path, next(lines, b""))
    records = []
    for number, line in enumerate(lines, 2):
        try:
            if line.strip():
                records.append(_decoder.decode(line))
        except (ValueError, RecursionError) as error:
            if line.endswith(b"\n") or len(line) >= MAX_LINE_BYTES:
                raise InputError(f"{path}, line {number}: the timeline is damaged ({error})") from None
    return header, records


def read_header(path: Path) -> Header:
    """Read only the first line of a timeline."""
    return _header(path, next(_lines(path), b""))


def _lines(path: Path) -> Iterator[bytes]:
    try:
        with path.open("rb") as file:
            yield from iter(lambda: file.readline(MAX_LINE_BYTES), b"")
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None


def _header(path: Path, line: bytes) -> Header:
    try:
        fields = msgspec.json.decode(line.removeprefix(b"\xef\xbb\xbf"), type=dict[str, Any])
        if isinstance(version := fields.get("format"), int) and version > FORMAT:
            raise InputError(
                f"{path}: this run has format {version}, and this playgate reads up to format {FORMAT}. "
                "Upgrade playgate to open it"
            )
        header = msgspec.convert(fields, Header)
        if header.format == 1:
            header.settings.media = MEDIA[header.settings.transport]
            header.settings.counts_blind_pauses = True
        return header
    except (ValueError, KeyError, RecursionError) as error:
        raise InputError(f"{path}, line 1: this is not the header of a playgate run ({error})") from None


def header_for(settings: Settings, command: str) -> Header:
    """Make the header of a run that starts now."""
    return Header(FORMAT, datetime.now(UTC).isoformat(timespec="seconds"), client_build(), command, settings)
