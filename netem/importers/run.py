"""Reads a playgate run's timeline. Its arrivals before the shaper are those of the real network."""

import json
import re
from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterator
from itertools import groupby
from typing import Any

from netem.errors import ProfileError
from netem.importers.arrivals import Chunk, end_to_end, numbered, read_arrivals
from netem.importers.recording import Recording

# Format 2 only adds header fields and kinds of record.
_FORMATS = (1, 2)
# How long after a freeze the gate may still be reading what had piled up.
_CATCH_UP_MS = 50.0


def is_run(text: str) -> bool:
    """Return whether the text begins with a timeline's header."""
    return bool(re.match(r'\s*\{[^\n]*"type": ?"header"', text))


def _records(text: str) -> Iterator[tuple[int, dict[str, Any]]]:
    lines = text.strip().split("\n")
    for number, line in enumerate(lines, 1):
        try:
            record = json.loads(line) if line.strip() else {}
        except (ValueError, RecursionError):
            record = None
        if isinstance(record, dict):
            yield number, record
        elif number < len(lines):  # else the run was cut off
            raise ProfileError(f"line {number}: the timeline is damaged.")


def _number(record: dict[str, Any], key: str, line: int) -> float:
    value = record.get(key)
    if not isinstance(value, int | float) or not abs(value) < 1e13:
        raise ProfileError(f"line {line}: the timeline is damaged: '{key}' is not a number.")
    return float(value)


def _without_freezes(chunks: list[Chunk], freezes: list[tuple[float, float]]) -> Iterator[list[Chunk]]:
    """Cut out what was read while the gate was frozen, or just after."""
    starts_ms, ends_ms = sorted(start for start, _ in freezes), sorted(end for _, end in freezes)

    def passed(chunk: Chunk) -> tuple[int, int]:
        return bisect_left(starts_ms, chunk.arrived_ms), bisect_right(ends_ms, chunk.arrived_ms)

    return (list(group) for (begun, ended), group in groupby(chunks, passed) if begun == ended)


def read_run(text: str) -> Recording:
    """Read the network from the arrival times of the agent's audio. Unknown records are ignored."""
    replies: defaultdict[tuple[str, int], list[tuple[float, float]]] = defaultdict(list)
    packets: list[tuple[int, float, float | None]] = []
    freezes: list[tuple[float, float]] = []
    endings = 0
    for line, record in _records(text):
        kind = record.get("type")
        if kind == "header" and record.get("format") not in _FORMATS:
            raise ProfileError(f"this playgate reads runs up to format {_FORMATS[-1]}. Upgrade playgate.")
        if kind == "stall":
            at_ms = _number(record, "at_ms", line)
            freezes.append((at_ms, at_ms + _number(record, "duration_ms", line) + _CATCH_UP_MS))
        if kind != "received" or not isinstance(record.get("events"), list):
            continue
        for event in (event for event in record["events"] if isinstance(event, dict)):
            if event.get("type") in ("audio_done", "clear", "tool_start"):
                endings += 1
            if event.get("type") != "audio":
                continue
            arrived_ms = _number(record, "arrived_ms", line)
            if event.get("sequence") is not None:
                sequence = int(_number(event, "sequence", line))
                packets.append((sequence, arrived_ms, _number(event, "media_ms", line)))
            elif (duration_ms := _number(event, "duration_ms", line)) > 0:
                reply = replies[str(event.get("reply")), endings]
                # The events of one message arrive as one.
                if reply and event is not record["events"][0] and reply[-1][0] == arrived_ms:
                    duration_ms += reply.pop()[1]
                reply.append((arrived_ms, duration_ms))
    # The timeline is in order of delivery, and the shaper may have reordered datagrams.
    packets.sort(key=lambda packet: packet[1])
    streams = [numbered(packets), *map(end_to_end, replies.values())]
    stretches = [stretch for chunks in streams for stretch in _without_freezes(chunks, freezes)]
    return read_arrivals("run", "audio messages", stretches)
