"""`HeardCall`: the one record of a call that the checks, the judge and the report read."""

import typing
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from gate.events import Audio, Closed
from gate.model.page import PAGE_CLOSED, PagePlayback
from gate.model.records import Ended, Received, Record, Recorded, Stall
from gate.model.settings import Media, Settings
from gate.model.turns import ReceivedEvent, Tool, Turn, turn_at
from player.chunks import Chunk, Played, Reply
from player.codecs import Samples
from player.gaps import Gap


class SampleReader(typing.Protocol):
    """Mono audio that is read piece by piece."""

    rate: int
    length: int

    def read(self, offset: int, length: int) -> Samples:
        """Read samples, or fewer than `length` where the audio ends."""


@dataclass(frozen=True, slots=True, kw_only=True)
class HeardCall:
    """A finished call as the caller heard it, whether it was live, replayed, played by a page or recorded.

    It shares the engine's lists and copies none, because a sweep makes one for each seed.
    """

    settings: Settings
    end_ms: float
    turns: Sequence[Turn]  # the greeting, then each line that was spoken
    replies: Sequence[Reply]
    played: Sequence[Played]  # each chunk's place at the caller's ear
    gaps: Sequence[Gap] = ()
    signals: frozenset[str] = frozenset()  # what the connection showed besides audio
    conditions: Sequence[str] = ()  # the completion conditions that the caller waited for
    ready: bool = True  # the handshake was finished
    any_text: bool = False
    stamp: str | None = None  # the agent's build
    closed: ReceivedEvent | None = None
    unheard_at_close_ms: float = 0.0
    events: Sequence[ReceivedEvent] = ()  # acknowledgements and errors
    tools: Sequence[Tool] = ()
    clears: Sequence[tuple[ReceivedEvent, Reply]] = ()  # each clear, with each reply that it cut short
    dropped_after_clear: Sequence[tuple[ReceivedEvent, Reply]] = ()  # late speech of cleared replies
    unplayed: Sequence[Chunk] = ()  # still queued at the end
    rtp_stats: dict[str, float] | None = None  # the W3C's statistics, by their names
    audio: SampleReader | None = None  # what the offsets in `played` point into

    # The rest comes from the saved run, and is empty in a replay that is not saved.
    ended: Ended | None = None
    records: Sequence[Record] = ()
    received: Sequence[Received] = ()
    stalls: Sequence[Stall] = ()  # of the test machine
    shaped: bool = False  # the profile changes something
    link_stalls: Sequence[tuple[float, float]] = ()  # of the profile: a start and an end
    link_bps: float | None = None  # what the profile carries towards the caller
    client_build: str = ""
    notes: Sequence[str] = ()
    page: PagePlayback | None = None
    recorded: Recorded | None = None  # the caller was a person, whose lines were found in the audio
    other_channels: Sequence["HeardCall"] = ()  # of a recording whose channels are checked apart

    @property
    def media(self) -> Media:
        """How the audio travelled, and who played it."""
        return self.settings.media

    @property
    def close(self) -> Closed | None:
        """How the far end closed the connection, if it did."""
        return typing.cast(Closed, self.closed.event) if self.closed else None

    @property
    def page_hung_up(self) -> bool:
        """Whether it was the page, and not the agent, that closed the connection."""
        return self.close is not None and self.close.reason == PAGE_CLOSED

    @property
    def interrupted_replies(self) -> set[Reply]:
        """The replies that a line cut into. A backchannel interrupts nothing."""
        return {reply for turn in self.turns if not turn.backchannel_of for reply in turn.cut_into}

    def received_audio(self) -> Iterator[tuple[Received, Audio]]:
        """Yield each chunk that came, played or not, with the message that carried it."""
        return ((one, event) for one in self.received for event in one.events if isinstance(event, Audio))

    def turn_at(self, at_ms: float) -> Turn:
        """Find the turn that was under way at a time."""
        return turn_at(self.turns, at_ms)

    def turn_of(self, reply: Reply | None, at_ms: float) -> Turn:
        """Find the turn that a reply belongs to, or with no reply, the one under way at `at_ms`."""
        turn = turn_at(self.turns, min(at_ms, reply.first_speech_ms) if reply else at_ms)
        return turn.backchannel_of or turn
