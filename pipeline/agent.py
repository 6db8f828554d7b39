"""The agent in one room: who is there, whose turn it is, and what comes out.

    caller -> ear (voice activity, endpointer, speech to text) -> cast -> turn (reply, speech) -> mixer

It owns no clock and no socket. Every method takes the time, `poll` returns what has happened since the last
poll, and `wake_ms` says when to poll next.
"""

import itertools
import math
from collections import deque
from dataclasses import dataclass

from pipeline import events
from pipeline.cast import Cast
from pipeline.ear import Ear, Floor
from pipeline.echo import EchoGuard, Played
from pipeline.events import Event
from pipeline.jobs import Job, ProviderError
from pipeline.latency import REAL_BUDGET_MS, SCRIPTED_BUDGET_MS, Budget, Latency
from pipeline.mixer import Mixer, Pacing
from pipeline.options import Options
from pipeline.providers.base import Arrival, Providers, Remark, Request
from pipeline.states import State
from pipeline.turn import Turn, TurnContext
from player.codecs import Samples

CALLER_BUFFER_MS = 2500.0  # how far behind the mixer's clock a caller's playback may be
REMEMBERED_REMARKS = 60
REMEMBERED_RECEIPTS = 200


@dataclass(slots=True)
class _Visit:
    """From joining to leaving."""

    asker: str | None
    invitation: str
    preparing: Job[None]
    arrived: bool = False


class Agent:
    """Hears the callers, routes each line to a character, and runs that character's turn."""

    def __init__(self, options: Options, providers: Providers, *, lead_ms: float = math.inf) -> None:
        self.cast = Cast()
        for name in options.characters:
            self.cast.add(name)
        self.present: list[str] = []
        self.consenting: set[str] = set()
        self.receipts: deque[events.Receipt] = deque(maxlen=REMEMBERED_RECEIPTS)
        self.budget = Budget(SCRIPTED_BUDGET_MS if options.scripted else REAL_BUDGET_MS)
        self._options = options
        self._providers = providers
        self._mixer = Mixer(Pacing(options.pace, options.chunk_ms, options.batch_ms, lead_ms))
        self._context = TurnContext(options, providers, self._mixer, self._emit, itertools.count(1))
        self._visit: _Visit | None = None
        self._ears: dict[str, Ear] = {}
        self._played = Played()
        self._turns: list[Turn] = []
        self._history: deque[Remark] = deque(maxlen=REMEMBERED_REMARKS)
        self._lines = 0
        self._events: list[Event] = []

    # Membership

    @property
    def joined(self) -> bool:
        return self._visit is not None

    def join(self, now_ms: float, asker: str | None = None, invitation: str = "") -> None:
        if self._visit is None:
            prepare = self._providers.transcriber.prepare
            self._visit = _Visit(
                asker, invitation, Job("speech to text", prepare, now_ms, self._options.timeout_ms)
            )

    def leave(self, now_ms: float) -> None:
        if self._visit:
            self._visit.preparing.cancel()
        self._visit = None
        for caller in list(self._ears):
            self._ears.pop(caller).stop()
        self.cancel(now_ms)

    def connect(self, caller: str) -> None:
        """A caller's transport is ready to carry audio."""
        if caller not in self.present:
            self.present.append(caller)

    def disconnect(self, now_ms: float, caller: str) -> None:
        self.consent(caller, False)
        if caller in self.present:
            self.present.remove(caller)
        if not self.present:
            self.cancel(now_ms)

    def consent(self, caller: str, given: bool) -> None:
        if given:
            self.consenting.add(caller)
            return
        self.consenting.discard(caller)
        if caller in self._ears:
            self._ears.pop(caller).stop()

    def mute(self, now_ms: float, name: str, muted: bool) -> None:
        character = self.cast.named(name)
        character.muted = muted
        if muted:
            self._stop(
                now_ms, [turn for turn in self._turns if turn.request.character is character], "cancelled"
            )

    # What a connection brings

    def hear(self, now_ms: float, caller: str, samples: Samples) -> None:
        """Take a caller's audio, at 16 kHz. Without consent it is dropped unread, not kept for later."""
        self._arrive(now_ms)
        if not (self._visit and self._visit.arrived and caller in self.consenting):
            return
        if caller not in self._ears:
            echo = EchoGuard(self._played)
            self._ears[caller] = Ear(caller, self._options, self._providers, echo, self, self._emit)
        self._ears[caller].hear(now_ms, samples)

    def commit(self, now_ms: float, caller: str) -> None:
        if caller in self._ears:
            self._ears[caller].commit(now_ms)

    def cancel(self, now_ms: float) -> bool:
        """Stop every turn. False if there was none."""
        turns = list(self._turns)
        self._stop(now_ms, turns, "cancelled")
        return bool(turns)

    def tool_output(self, call_id: str, output: str) -> bool:
        return any(turn.tool_output(call_id, output) for turn in self._turns)

    def respond(self, now_ms: float) -> bool:
        """The client asks for speech: the answer after its tool, or else the greeting. False if busy."""
        self._arrive(now_ms)
        if any(turn.go_ahead() for turn in self._turns):
            return True
        if self._turns or any(ear.busy for ear in self._ears.values()):
            # Asking for what is already on its way is no mistake, until it has begun to speak.
            return all(turn.state is State.THINKING for turn in self._turns)
        if self._visit and self._visit.arrived and self._options.greeting != "false":
            self._greet(now_ms, self._visit)
        return True

    # The clock

    @property
    def wake_ms(self) -> float:
        if self._events:
            return -math.inf
        waits = [self._mixer.wake_ms, *(ear.wake_ms for ear in self._ears.values())]
        waits += [turn.wake_ms for turn in self._turns]
        return min(*waits, self._visit.preparing.wake_ms if self._visit else math.inf)

    @property
    def idle(self) -> bool:
        """No work is under way or waiting."""
        return not self._turns and self.wake_ms == math.inf

    def poll(self, now_ms: float) -> list[Event]:
        self._arrive(now_ms)
        self._played.forget(now_ms)
        for ear in self._ears.values():
            ear.poll(now_ms)
        while self._turns:
            for turn in self._turns:
                turn.poll(now_ms)
                turn.hold(self._options.barge_in and self._may_be_cut_off(turn))
            self._retire_turns()
            if self._mixer.wake_ms > now_ms:
                break
            self._mixer.poll(now_ms)  # which may give the turns more to do
        happened, self._events = self._events, []
        return happened

    # What the ears ask and report

    def floor(self, now_ms: float) -> Floor:
        if any(turn.state is State.SPEAKING for turn in self._turns):
            return Floor.HELD
        return Floor.JUST_LEFT if now_ms < self._mixer.heard_until_ms + CALLER_BUFFER_MS else Floor.FREE

    def on_speech(self, now_ms: float, caller: str, onset_ms: float) -> None:
        # Another caller's turn that is still waiting for the floor keeps its place.
        cut_off = [
            turn
            for turn in self._turns
            if turn.state is State.SPEAKING or turn.request.caller in (caller, None)
        ]
        place = len(self._events)
        self._barge_in(now_ms, cut_off)
        self._events.insert(place, events.SpeechStarted(caller, self._lines + 1, onset_ms))

    def on_line(self, now_ms: float, caller: str, text: str, latency: Latency) -> None:
        self._emit(events.Transcribed(caller, text))
        self._barge_in(now_ms, [turn for turn in self._turns if turn.request.caller == caller])
        character = self.cast.route(text)
        latency.routed_ms = now_ms
        self._emit(events.Routed(caller, character.name if character else None))
        self._lines += 1
        if character:
            self._start_turn(
                now_ms, Request(character, self._lines, caller, text, tuple(self._history)), latency
            )
        self._history.append(Remark(caller, text, by_character=False))

    def _barge_in(self, now_ms: float, turns: list[Turn]) -> None:
        if not self._options.barge_in:
            return
        # Going on before any answer was heard continues the same line.
        if any(turn.state is State.THINKING and turn.request.line == self._lines > 0 for turn in turns):
            self._lines -= 1
        self._stop(now_ms, turns, "barge_in")

    def _may_be_cut_off(self, turn: Turn) -> bool:
        return any(
            ear.has_floor or (ear.busy and caller == turn.request.caller)
            for caller, ear in self._ears.items()
        )

    def _arrive(self, now_ms: float) -> None:
        visit = self._visit
        if visit is None or visit.arrived:
            return
        try:
            visit.preparing.poll(now_ms)
        except ProviderError as error:
            self._emit(events.Failed(error.provider, str(error)))
        if visit.preparing.done and self.present:
            visit.arrived = True
            if self._options.greeting in ("true", "short"):
                self._greet(now_ms, visit)

    def _greet(self, now_ms: float, visit: _Visit) -> None:
        host = next(iter(self.cast.volunteers()), None)
        if host:
            arrival = Arrival(tuple(self.present), visit.asker, visit.invitation)
            request = Request(host, 0, None, "", tuple(self._history), arrival)
            self._start_turn(now_ms, request, Latency(now_ms, now_ms, now_ms, now_ms))

    def _start_turn(self, now_ms: float, request: Request, latency: Latency) -> None:
        self._turns.append(Turn(now_ms, request, latency, self._context))

    def _stop(self, now_ms: float, turns: list[Turn], ending: events.Ending) -> None:
        for turn in turns:
            turn.stop(now_ms, ending)
        self._retire_turns()

    def _retire_turns(self) -> None:
        for turn in [turn for turn in self._turns if turn.state is State.LISTENING]:
            self._turns.remove(turn)
            if turn.heard:
                self._history.append(
                    Remark(turn.request.character.name, " ".join(turn.heard), by_character=True)
                )
            self.budget.record(turn.latency)
            self._emit(events.TurnEnded(turn.request.line, turn.latency))

    def _emit(self, event: Event) -> None:
        self._events.append(event)
        if isinstance(event, events.Audio):
            self._played.add(self._mixer.heard_until_ms - event.duration_ms, event)
        elif isinstance(event, events.Said) and event.reply.trigger == "membership" and not self._lines:
            self.cast.gave_turn(self.cast.named(event.reply.speaker))
        elif isinstance(event, events.Receipt):
            self.receipts.append(event)
            self._played.cut(self._mixer.heard_until_ms)
