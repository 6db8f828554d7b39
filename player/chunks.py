"""What the player is fed, and what it made of it. It schedules by lengths alone and never touches samples."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from math import inf

from msgspec import Struct

Spans = tuple[tuple[float, float], ...]
# A pause this long parts two stretches of speech. A shorter one lies between words or sentences.
BREAK_MS = 500.0


class _Keywords(Struct, kw_only=True, gc=False, omit_defaults=True):
    """A base, so that its fields take no place among the positional arguments of `Chunk` or its subclasses."""

    codec: str = "opus"  # RTP only: what `payload` is in
    sound: bool = False  # it holds sound that is neither voice nor steady background, such as hold music
    stand_in: bool = False  # its `speech` is such sound, which counts because no voice has been heard
    faint: bool = False  # it stands in because its voice may be somebody's in the background
    unclear: bool = False  # its voice is too near the background's level for its edges to be trusted


class Chunk(_Keywords):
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
    breaks: list[tuple[float, float]] = field(
        default_factory=list
    )  # its pauses of BREAK_MS or more, as heard
    unclear_ms: float = 0.0  # how much of its voice did not stand clear of the background
    stand_in: bool = False  # it has other sound in place of a voice
    is_prompt: bool = False  # the agent said that it is an idle prompt, and so it answers no line

    def hear(self, from_ms: float, to_ms: float) -> None:
        """Note when the next span of its speech is heard."""
        if self.first_heard_ms == inf:
            self.first_heard_ms, self.breaks = from_ms, []
        elif from_ms - self.last_heard_ms >= BREAK_MS:
            self.breaks.append((self.last_heard_ms, from_ms))
        self.last_heard_ms = to_ms

    @property
    def has_speech(self) -> bool:
        """Whether any of its speech has arrived."""
        return self.first_speech_ms < inf

    @property
    def cancelled(self) -> bool:
        """Whether the agent took it back."""
        return self.cancelled_ms < inf

    @property
    def open(self) -> bool:
        """Whether more of it may come."""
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


def stretches(replies: Iterable[Reply]) -> list[tuple[float, float]]:
    """Return when the speech of these replies was heard, in order, with pauses under BREAK_MS included."""
    found: list[tuple[float, float]] = []
    for reply in replies:
        if reply.first_heard_ms == inf:
            continue
        edges_ms = [
            reply.first_heard_ms,
            *(ms for pause in reply.breaks for ms in pause),
            reply.last_heard_ms,
        ]
        for from_ms, to_ms in zip(edges_ms[::2], edges_ms[1::2], strict=True):
            if found and from_ms - found[-1][1] < BREAK_MS:
                found[-1] = (found[-1][0], max(found[-1][1], to_ms))
            else:
                found.append((from_ms, to_ms))
    return found


def ends_in_speech(chunk: Chunk) -> bool:
    """Return whether the speech goes on to the chunk's last sample."""
    return bool(chunk.speech) and chunk.duration_ms - chunk.speech[-1][1] < 1
