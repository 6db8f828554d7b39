"""What the probe in the page tells the gate. Its times are the time of day, in ms."""

import struct
from typing import Annotated

import msgspec
import numpy as np
from msgspec import Meta, Struct

from gate.model.wire import MAX_RATE, MIN_RATE
from player.codecs import Samples

_BLOCK_HEAD = struct.Struct("<4d")
_Id = Annotated[int, Meta(ge=0, le=1 << 30)]


class _Message(Struct, tag_field="type", tag=str.lower):
    pass


class Hello(_Message):
    """Opens the line early."""


class Microphone(_Message):
    """The page has asked for one."""


class Peer(_Message):
    """A WebRTC connection is up."""


class Deaf(_Message):
    """A recorder could not be set up."""

    message: str


class Idle(_Message):
    """A source of sound has stopped."""

    source: _Id


class Sound(_Message):
    """The page has scheduled a buffer of sound."""

    lane: _Id
    from_ms: float
    to_ms: float


class Spoken(_Message):
    """The page's microphone has begun a line."""

    line: _Id
    at_ms: float


class Stats(_Message):
    """The browser's running totals for a stream of WebRTC audio."""

    stream: _Id
    at_ms: float
    totals: dict[str, float]


class Block(Struct):
    """Samples that a source has played."""

    source: int
    rate: int
    made_ms: float
    samples: Samples


Report = Hello | Microphone | Peer | Deaf | Idle | Sound | Spoken | Stats
_decoder: msgspec.json.Decoder[Report] = msgspec.json.Decoder(Report)


def shows_a_call(report: object) -> bool:
    """Tell whether a report shows that the page's call has begun."""
    return isinstance(report, Peer | Stats | Sound) or (
        isinstance(report, Block) and bool(report.samples.any())
    )


def decode(message: str | bytes) -> Report | Block:
    """Read a probe's message."""
    try:
        return _decode(message)
    except ValueError as error:
        return Deaf(str(error))


def _decode(message: str | bytes) -> Report | Block:
    if isinstance(message, str):
        return _decoder.decode(message)
    if len(message) >= _BLOCK_HEAD.size:
        source, rate, made_ms, count = head = _BLOCK_HEAD.unpack_from(message)
        if np.isfinite(head).all() and MIN_RATE <= rate <= MAX_RATE and 1 <= count <= rate:
            samples = np.frombuffer(message, "<i2", offset=_BLOCK_HEAD.size)
            return Block(
                int(source), round(rate), made_ms, samples if len(samples) else np.zeros(int(count), np.int16)
            )
    raise ValueError("not a block of audio")
