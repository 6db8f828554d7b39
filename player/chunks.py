"""What the player is fed, and what it made of it. It schedules by lengths alone and never touches samples."""

from dataclasses import dataclass
from math import inf

from msgspec import Struct

Spans = tuple[tuple[float, float], ...]


class _Coded(Struct, kw_only=True, gc=False, omit_defaults=True):
    """A base, so that the field takes no place among the positional arguments of `Chunk` or its subclasses."""

    codec: str = "opus"  # RTP only: what `payload` is in


class Chunk(_Coded):
    """A piece of the agent's audio."""

    duration_ms: float
    speech: Spans = ()  # where the speech lies, in ms from the chunk's start
    offset: int = 0  # of its first sample, in whatever holds the samples
    media_ms: float | None = None  # RTP only: its place on the sender's clock
    sequence: int | None = None  # RTP only: its sequence number, unwrapped
    payload: bytes = b""  # RTP only: the encoded audio
    stops_dead: bool = False  # the latest speech went from full strength to quiet in this chunk


@dataclass(slots=True, eq=False)
class Reply:
    """The audio of one agent response. Times are arrivals, except those named `heard`."""

    id: str | None
    began_ms: float
    tool_events: int  # how many the call had seen when it began
    speaker: str | None = None
    text: str = ""
    first_chunk: Chunk | None = None
    last_chunk: Chunk | None = None
    last_chunk_ms: float = -inf
    first_speech_ms: float = inf
    last_speech_ms: float = -inf
    first_heard_ms: float = inf  # of its speech
    last_heard_ms: float = -inf
    done_ms: float = inf
    cancelled_ms: float = inf

    @property
    def has_speech(self) -> bool:
        return self.first_speech_ms < inf

    @property
    def cancelled(self) -> bool:
        return self.cancelled_ms < inf

    @property
    def open(self) -> bool:
        return self.done_ms == inf and self.cancelled_ms == inf


class Played(Struct, gc=False):
    """A chunk's place at the ear. It ends early where a clear cut it short."""

    chunk: Chunk
    reply: Reply | None
    arrived_ms: float
    start_ms: float
    end_ms: float
    concealed: bool = False  # made up in place of audio that did not come in time

    def speech(self) -> list[tuple[float, float]]:
        """When its speech was heard."""
        start, end = self.start_ms, self.end_ms
        return [(start + a, min(start + b, end)) for a, b in self.chunk.speech if start + a < end]


def ends_in_speech(chunk: Chunk) -> bool:
    return bool(chunk.speech) and chunk.duration_ms - chunk.speech[-1][1] < 1
