"""What only a web page's call has: its tap (the sound that it played), matched to the audio that it received."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from dataclasses import dataclass, field

from gate.model.findings import Fault
from gate.model.records import Stall, Tapped
from player.chunks import Chunk, Reply
from player.gaps import Gap

RATE = 48_000
PER_MS = RATE // 1000

# The `protocol` of a call whose socket the gate cannot read.
SOUND_ONLY = "sound"
OPAQUE = "(data)"

PAGE_CLOSED = "the page closed the socket"

# We cannot see how much audio a page has buffered. After this much quiet, it has played all that it had.
SETTLED_MS = 800.0
# From leaving the shaper, audio needs this long to cross the page's main thread and reach its audio thread.
IN_TIME_MS = 40.0
# Two matches with more unmatched speech between them than this say nothing of what lies there.
BRIDGED_MS = 300.0


def speech_ms(chunk: Chunk) -> float:
    """Add up the speech in a chunk."""
    return sum(end - start for start, end in chunk.speech)


@dataclass(slots=True)
class Piece:
    """A stretch of speech in the tap, with no digital silence inside."""

    start_ms: float
    end_ms: float
    place_ms: float | None = None  # of its start, in the received audio

    @property
    def lag_ms(self) -> float:
        """How much later it is in the tap than in the received audio."""
        assert self.place_ms is not None
        return self.start_ms - self.place_ms


@dataclass(frozen=True, slots=True)
class Hole:
    """A silence in the tap that the received audio does not have."""

    start_ms: float
    end_ms: float
    place_ms: float | None = None  # of the audio that followed it


def bridged(pieces: list[Piece]) -> Iterator[tuple[Piece, Piece, float]]:
    """Each match with the next, where little that is unmatched lies between, and how much that is."""
    last, unmatched_ms = None, 0.0
    for piece in pieces:
        if piece.place_ms is None:
            unmatched_ms += piece.end_ms - piece.start_ms
            continue
        if last and unmatched_ms <= BRIDGED_MS:
            yield last, piece, unmatched_ms
        last, unmatched_ms = piece, 0.0


# The tap's times may be early by this much: a block of the page's audio is made ahead of its time.
_EARLY_MS = 100.0


@dataclass(frozen=True, slots=True)
class Delivery:
    """One chunk of the agent's audio, and when it reached the page."""

    place_ms: float  # in the received audio
    chunk: Chunk
    reply: Reply | None
    at_ms: float  # when it left the shaper


@dataclass(frozen=True)
class Deliveries:
    """The agent's audio as it reached the page."""

    all: list[Delivery]
    clears_ms: list[float]

    def at(self, place_ms: float) -> Delivery:
        """Find the chunk that holds a place in the received audio."""
        return self.all[max(0, bisect_right(self.all, place_ms, key=lambda one: one.place_ms) - 1)]

    def due(self, at_ms: float) -> tuple[float, float]:
        """The stretch of the audio that had come by a time, from the last clear on."""
        clears = bisect_right(self.clears_ms, at_ms)
        cleared_ms = self._arrived_by(self.clears_ms[clears - 1]) if clears else 0.0
        return cleared_ms, self._arrived_by(at_ms + _EARLY_MS)

    def _arrived_by(self, at_ms: float) -> float:
        count = bisect_right(self.all, at_ms, key=lambda one: one.at_ms)
        return self.all[count - 1].place_ms + self.all[count - 1].chunk.duration_ms if count else 0.0

    def speech_between(self, from_ms: float, to_ms: float) -> float:
        """How much speech lies in a stretch of the received audio."""
        first, last = (bisect_right(self.all, at, key=lambda one: one.place_ms) for at in (from_ms, to_ms))
        return sum(
            max(0.0, min(one.place_ms + end, to_ms) - max(one.place_ms + start, from_ms))
            for one in self.all[max(0, first - 1) : last]
            for start, end in one.chunk.speech
        )


@dataclass
class PagePlayback:
    """What a page played, beside what it received."""

    by_sound: bool  # its socket could not be read
    deliveries: Deliveries
    tapped: list[Tapped]
    pieces: list[Piece] = field(default_factory=list)
    owners: list[Reply | None] = field(default_factory=list)  # of the pieces
    holes: list[Hole] = field(default_factory=list)
    concealed: list[Gap] = field(default_factory=list)  # by the browser's own WebRTC statistics
    slips: list[Stall] = field(default_factory=list)  # when its audio clock lost time during sound

    @property
    def heard_ms(self) -> float:
        """How much speech the page played."""
        return sum(piece.end_ms - piece.start_ms for piece in self.pieces)

    def late_ms(self, at_ms: float) -> float:
        """How much later than the tap has it a moment really was."""
        index = bisect_right(self.tapped, at_ms * PER_MS, key=lambda record: record.audio.offset)
        return max(0.0, *(record.late_ms for record in self.tapped[max(0, index - 1) : index + 10]), 0.0)

    def hole_at(self, at_ms: float) -> Hole | None:
        """Find the first hole that starts at a time or after it."""
        index = bisect_left(self.holes, at_ms - 0.1, key=lambda hole: hole.start_ms)
        return self.holes[index] if index < len(self.holes) else None


def coincide(one: Fault | Stall, other: Gap | Stall) -> bool:
    """Tell whether two stretches overlap, give or take what the page's clocks and ours differ by."""
    return one.at_ms < other.at_ms + other.duration_ms + 50 and other.at_ms < one.at_ms + one.duration_ms + 50
