"""The gate's end of the probes: takes what each frame of the page reports, and works its microphone."""

from itertools import count

from gate.config.plan import Plan
from gate.events import Closed
from gate.live.browser import messages
from gate.live.browser.relay import Socket
from gate.live.browser.session import PageSession
from gate.model.page import RATE
from gate.model.records import LineSpoken, RtcStats, Slip, Sounded
from player.codecs import encode, resample

# The tap passes through the page's main thread. When it is this late, so are the messages for the page.
HELD_UP_MS = 150.0


class ProbeLink:
    """Connects the probes in a page's frames with its session."""

    def __init__(self, session: PageSession, plan: Plan) -> None:
        self.microphones: set[Socket] = set()
        self.has_peer = self.has_rtp = False
        self.failure: str | None = None
        self.block_ms = 0.0  # when the tap last gave any audio
        self._session = session
        sounds = [*plan.line_audio, *([plan.background] if plan.background else [])]
        self._to_microphone: list[bytes | str] = [encode(resample(*sound, RATE), "pcm16") for sound in sounds]
        self._to_microphone += ["background"] if plan.background else []
        self._lines_spoken = 0
        self._held_until_ms = 0.0
        self._sources: dict[Socket, set[int]] = {}
        self._ids: dict[tuple[Socket, int], int] = {}  # each frame counts from 1
        self._numbers = count(1)

    def speak(self) -> None:
        """Have the page's microphone say whatever line the call has released."""
        for turn in self._session.call.turns[self._lines_spoken + 1 :]:
            self._lines_spoken = turn.number
            for probe in self.microphones:
                probe.to_page.put_nowait(str(turn.number))

    def take(
        self, now_ms: float, zero_ms: float, probe: Socket, report: messages.Report | messages.Block | Closed
    ) -> None:
        """Take a frame's report. `zero_ms` is the time of day at the call's time 0."""

        def call_ms(time_of_day_ms: float) -> float:
            return round(min(max(0.0, time_of_day_ms - zero_ms), now_ms), 3)

        session = self._session
        if isinstance(report, Closed):
            self.microphones.discard(probe)
            for source in self._sources.pop(probe, ()):
                session.mixer.end((probe, source))
            return
        match report:
            case messages.Block(source, rate, made_ms, samples):
                self.block_ms = now_ms
                self._watch_delay(now_ms, call_ms(made_ms))
                self._sources.setdefault(probe, set()).add(source)
                session.mixer.add((probe, source), rate, call_ms(made_ms), samples)
            case messages.Idle(source):
                session.mixer.end((probe, source))
            case messages.Sound(lane, from_ms, to_ms) if 0 < to_ms - from_ms <= now_ms:
                at_ms = round(max(0.0, from_ms - zero_ms), 3)
                session.record(Sounded(at_ms, round(to_ms - from_ms, 3), self._id(probe, lane), buffer=True))
            case messages.Microphone() if probe not in self.microphones:
                self.microphones.add(probe)
                for message in self._to_microphone:
                    probe.to_page.put_nowait(message)
            case messages.Spoken(line, at_ms):
                session.record(LineSpoken(call_ms(at_ms), line))
            case messages.Peer():
                self.has_peer = True
            case messages.Stats(stream, at_ms, totals):
                self.has_rtp = True
                session.record(RtcStats(call_ms(at_ms), self._id(probe, stream), totals))
            case messages.Deaf(cause):
                self.failure = f"the page's sound could not be tapped ({cause[:200]})"

    def _watch_delay(self, now_ms: float, made_ms: float) -> None:
        if now_ms - made_ms >= HELD_UP_MS and made_ms >= self._held_until_ms and self._session.call.ready:
            self._held_until_ms = now_ms
            self._session.record(Slip(made_ms, round(now_ms - made_ms, 3), sounding=False))

    def _id(self, probe: Socket, own: int) -> int:
        return self._ids.setdefault((probe, own), next(self._numbers))
