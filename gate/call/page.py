"""The call when a page is the player: what has been heard is known only from the tap, a moment later."""

from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass
from math import inf

from gate import events as ev
from gate.call.engine import Call
from gate.model.page import PER_MS, SETTLED_MS, SOUND_ONLY, speech_ms
from gate.model.records import Record, Tapped
from gate.model.settings import DAY_MS, Settings
from gate.model.turns import Ending
from player.chunks import Chunk, Reply
from player.replies import STALLED_QUIET_MS
from player.verbatim import Verbatim

# A reply counts as played with this share of its speech unaccounted for: the two measures never quite agree.
_UNACCOUNTED = 0.15


@dataclass(slots=True)
class _UnplayedSpeech:
    """Speech of one reply that has reached the page."""

    reply: Reply
    received_ms: float = 0.0
    heard_ms: float = 0.0
    length_ms: float = 0.0  # from its first speech to its last
    audio_ms: float = 0.0  # from its first speech on

    def is_played(self, tap_ms: float) -> bool:
        played_out = tap_ms >= self.reply.first_heard_ms + self.length_ms
        return played_out and self.received_ms - self.heard_ms <= max(200.0, _UNACCOUNTED * self.received_ms)


class PagePlayer(Verbatim):
    """Enough of what the page is doing to time the caller's lines. The verdict uses the saved tap."""

    def __init__(self, *, by_sound: bool) -> None:
        super().__init__()
        self.fed: list[tuple[Chunk, Reply | None]] = []
        self._by_sound = by_sound
        self._unplayed: deque[_UnplayedSpeech] = deque()
        self._playing: Reply | None = None
        self._busy_ms = -inf  # when speech last reached the page or left it
        self._settled = True

    def feed(self, now_ms: float, chunk: Chunk, reply: Reply | None) -> None:
        if self._by_sound:
            self._playing = reply
            self.hear(chunk)
            return
        self.fed.append((chunk, reply))
        speech = next((speech for speech in self._unplayed if speech.reply is reply), None)
        if chunk.speech and reply is not None:
            if speech is None:
                self._unplayed.append(speech := _UnplayedSpeech(reply, audio_ms=-chunk.speech[0][0]))
            speech.received_ms += speech_ms(chunk)
            speech.length_ms = speech.audio_ms + chunk.speech[-1][1]
            self._busy_ms, self._settled = now_ms, False
        if speech:
            speech.audio_ms += chunk.duration_ms

    def hear(self, chunk: Chunk) -> None:
        """The next piece of the tap."""
        unplayed, start_ms = self._unplayed, chunk.offset / PER_MS
        if chunk.speech:
            while len(unplayed) > 1 and unplayed[0].heard_ms >= unplayed[0].received_ms:
                unplayed.popleft()
            if unplayed:
                unplayed[0].heard_ms += speech_ms(chunk)
                self._playing = unplayed[0].reply
            self._busy_ms, self._settled = max(self._busy_ms, start_ms + chunk.speech[-1][1]), False
        super().feed(start_ms, chunk, self._playing)
        quiet_ms = self._end_ms - self._busy_ms
        if quiet_ms >= STALLED_QUIET_MS or (
            quiet_ms >= SETTLED_MS and all(one.is_played(self._end_ms) for one in unplayed)
        ):
            unplayed.clear()
            self._playing, self._settled = None, True

    def clear(self, now_ms: float) -> None:
        """Whether the page stops is for the tap to show."""
        self._unplayed.clear()

    def waiting(self) -> list[tuple[Chunk, Reply | None]]:
        left = ((speech.received_ms - speech.heard_ms, speech.reply) for speech in self._unplayed)
        return [(Chunk(left_ms, ((0.0, left_ms),)), reply) for left_ms, reply in left if left_ms > 0]

    def wake_ms(self) -> float:
        """Only the tap can say, and each piece of it makes the call look again."""
        return inf if self._settled else DAY_MS


class PageCall(Call):
    """The engine for a call that a page plays."""

    def __init__(self, settings: Settings, endings: Sequence[Ending] | None = None) -> None:
        self.by_sound = settings.protocol == SOUND_ONLY
        self.page = PagePlayer(by_sound=self.by_sound)
        super().__init__(settings, self.page, endings=endings)

    def take(self, record: Record) -> None:
        """Take a record of the timeline, which may be the next piece of what the page played."""
        if isinstance(record, Tapped):
            self._hear(record)
        else:
            super().take(record)

    def _hear(self, tapped: Tapped) -> None:
        self.advance(tapped.at_ms)
        if self.end_ms < inf:
            return
        if self.by_sound:
            self.receive(tapped.at_ms, tapped.at_ms, [tapped.audio])
        else:
            self.page.hear(tapped.audio)
        self.receive(tapped.at_ms, tapped.at_ms, [ev.Observed([])])  # nothing new, but it plans afresh
