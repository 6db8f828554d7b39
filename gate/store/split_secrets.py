"""Blanks a secret that an agent streams in pieces, as a model's text comes a token at a time.

No piece holds the whole secret, so blanking each message alone finds nothing. A record whose text ends with
the beginning of a secret therefore waits, with those behind it, until the next piece settles the matter.
"""

import re
from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

import msgspec

from gate.events import Audio
from gate.model.records import Received, Record
from gate.model.redaction import Secrets

# After this long with no further piece the records are written, so that a killed run loses little.
WAIT_MS = 2000.0
_MOST_STREAMS = 1000
_FIELD = re.compile(r'"(\w{1,40})"\s*:\s*"((?:[^"\\]|\\.)*+)"')
_KIND_FIELDS = ("type", "event")


@dataclass(slots=True)
class _Piece:
    text: str
    at_ms: float
    unsettled: bool = False


@dataclass(slots=True)
class _Waiting:
    record: Record
    in_raw: list[tuple[tuple[int, int], _Piece]] = field(default_factory=list)  # with its place there
    in_events: dict[int, _Piece] = field(default_factory=dict)  # by the event's index

    def settled(self, now_ms: float) -> bool:
        pieces = (*(piece for _, piece in self.in_raw), *self.in_events.values())
        return not any(piece.unsettled and now_ms < piece.at_ms + WAIT_MS for piece in pieces)

    def blanked(self) -> Record:
        if not isinstance(record := self.record, Received) or not (self.in_raw or self.in_events):
            return record
        raw, events = record.raw, list(record.events)
        for (start, end), piece in reversed(self.in_raw):
            raw = raw[:start] + piece.text + raw[end:]
        for index, piece in self.in_events.items():
            events[index] = msgspec.structs.replace(events[index], text=piece.text)
        return msgspec.structs.replace(record, raw=raw, events=events)


class SplitSecrets:
    """Takes a call's records in order, and gives them back in order once they are safe to save."""

    def __init__(self, secrets: Secrets) -> None:
        self._secrets = secrets
        self._waiting: deque[_Waiting] = deque()
        self._streams: dict[object, list[_Piece]] = {}  # the pieces that may hold the beginning of a secret
        self._now_ms = 0.0

    def add(self, record: Record) -> Iterable[Record]:
        """Take a record, and return those that need wait no longer."""
        self._now_ms = max(self._now_ms, record.at_ms)
        return self._add(record) if self._waiting or _may_hold_text(record) else (record,)

    def _add(self, record: Record) -> Iterator[Record]:
        self._waiting.append(waiting := _Waiting(record))
        if isinstance(record, Received) and not self._secrets.empty:
            fields = list(_FIELD.finditer(record.raw))
            kind = tuple(match[2] for match in fields if match[1] in _KIND_FIELDS)
            for match in fields:
                if match[2] and match[1] not in _KIND_FIELDS:
                    waiting.in_raw.append((match.span(2), self._follow((kind, match[1]), match[2])))
            for index, event in enumerate(record.events):
                if text := getattr(event, "text", ""):
                    waiting.in_events[index] = self._follow(
                        (type(event), getattr(event, "reply", None)), text
                    )
        while self._waiting and self._waiting[0].settled(self._now_ms):
            yield self._waiting.popleft().blanked()

    def rest(self) -> Iterator[Record]:
        """Yield the records that still wait, at the end of the call."""
        while self._waiting:
            yield self._waiting.popleft().blanked()

    def _follow(self, stream: object, text: str) -> _Piece:
        """Add the next piece of a stream, and blank any secret that it completes."""
        pieces = [*self._streams.pop(stream, ()), latest := _Piece(text, self._now_ms)]
        if len(pieces) > 1:
            for start, end, shown_as in reversed(self._secrets.find(_joined(pieces))):
                _replace(pieces, start, end, shown_as)
        for piece in pieces:
            piece.at_ms, piece.unsettled = self._now_ms, False
        # Keep the pieces from the earliest one in which an unfinished secret begins.
        if begun := self._secrets.unfinished_chars(_joined(pieces)):
            while len(_joined(pieces[1:])) >= begun:
                del pieces[0]
            for piece in pieces:
                piece.unsettled = True
            self._streams[stream] = pieces
            if len(self._streams) > _MOST_STREAMS:
                del self._streams[next(iter(self._streams))]
        return latest


def _may_hold_text(record: Record) -> bool:
    return isinstance(record, Received) and (
        bool(record.raw) or any(type(e) is not Audio for e in record.events)
    )


def _joined(pieces: list[_Piece]) -> str:
    return "".join(piece.text for piece in pieces)


def _replace(pieces: list[_Piece], start: int, end: int, shown_as: str) -> None:
    """Cut a span out of the joined pieces. `shown_as` goes in the last, as the first may be saved by now."""
    for piece in pieces:
        length = len(piece.text)
        if start < length and end > 0:
            piece.text = piece.text[: max(0, start)] + (shown_as if end <= length else "") + piece.text[end:]
        start, end = start - length, end - length
