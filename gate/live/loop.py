"""The thin shell around a live call: it owns the clock and the socket, and watches itself for stalls."""

import asyncio
import time
from collections.abc import Callable
from importlib import import_module
from typing import TYPE_CHECKING

from gate.config.plan import Plan
from gate.events import Closed, Reference
from gate.live.clock import timer_step_ms
from gate.live.entry import Entry
from gate.live.json_path import text_at
from gate.live.session import Session
from gate.live.shutdown import Interrupt
from gate.live.transports import make_transport
from gate.live.transports.base import Flood, Incoming, Transport
from gate.live.transports.http import Http
from gate.model.records import Ended, Note, Stall
from gate.model.settings import Settings
from gate.model.signalling import Signal
from gate.model.wire import FRAME_MS, STAMP_HEADER, Unreachable
from gate.protocols import Address, Protocol
from gate.protocols.credentials import same_server
from gate.store.writer import RunWriter
from player.rules import Rule

if TYPE_CHECKING:
    from gate.live.speaker import Speaker

# The loop wakes for each of the microphone's frames, and waking this much later than planned is a stall.
LATE_MS = 6.0
# A stall of up to a frame and LATE_MS can go unseen. Where a player has less in hand, the loop wakes twice as often.
_CLOSE_WATCH_MS = FRAME_MS / 2
_DRAIN_ROUNDS = 50
_SIGNAL_LAG_S = 0.1
REFERENCE_HEADER = "X-Playgate-Reference"


class LiveCall:
    """One call on real sockets and the real clock."""

    session_kind = Session

    def __init__(
        self,
        plan: Plan,
        url: str,
        writer: RunWriter,
        interrupt: Interrupt,
        speaker: "Speaker | None",
        on_tick: Callable[[Session, float], None],
    ) -> None:
        self._plan = plan
        self._address = Address(
            url, {name: value.strip() for name, value in plan.scenario.agent.headers.items()}
        )
        self._writer = writer
        self._interrupt = interrupt
        self._speaker = speaker
        self._on_tick = on_tick
        self._protocol: Protocol = plan.protocol()
        self._session = self.session_kind(plan, self._protocol, writer)
        self._transport = self._make_transport()
        self._zero_s = self._awake_ms = 0.0
        self._sleep_ms, self._late_ms = _longest_sleep_ms(plan.settings), LATE_MS
        self._heard = 0  # messages so far

    def _make_transport(self) -> Transport:
        return make_transport(self._plan)

    async def place(self) -> None:
        """Dial, talk and hang up. Other calls may share the event loop."""
        http = Http(self._plan.ca_file)
        entry = Entry(self._protocol, self._plan.scenario.agent.connect, http.post)
        try:
            dial = asyncio.create_task(self._dial(http, entry))
            while not dial.done() and not self._interrupt.reason:
                await asyncio.wait([dial], timeout=0.05)
            if not dial.done():
                dial.cancel()
                await asyncio.wait([dial])
                self._session.record(Ended(0.0, "interrupted", self._interrupt.reason or ""))
            else:
                await self._talk(dial.result())
        except Unreachable as error:
            self._session.record(Ended(0.0, "unreachable", f"no call could be placed: {error}"))
        finally:
            self._writer.flush()
            try:
                await self._transport.close()
            finally:  # an open call is billed
                if warning := await entry.leave():
                    self._session.record(Note(0.0, warning))
                await http.client.close()

    async def _dial(self, http: Http, entry: Entry | None = None) -> str | None:
        """Connect, and return the agent's build stamp if it shows one this early."""
        self._late_ms += await timer_step_ms()
        source, stamp = self._plan.scenario.agent.build_from, None
        if source and source.url:
            # The agent's credentials go to the agent's own server alone, and never unencrypted if it has TLS.
            own = same_server(source.url, self._address.url)
            body = await http.get(Address(source.url, self._address.headers if own else {}))
            text = body.decode("utf-8-sig", "replace")
            stamp = text_at(text, source.path) if source.path else text.strip().strip('"')
        address = await entry.enter(self._address) if entry else self._address
        # Retell says only now which transport carries the call.
        if entry and (name := self._protocol.transport(address.url)) != self._plan.settings.transport:
            self._transport = make_transport(self._plan.changed(transport=name))
        await self._transport.connect(http, address, self._protocol)
        if REFERENCE_HEADER in http.response_headers:
            self._session.announce(0.0, Reference())
        if source is None or source.header:
            stamp = http.response_headers.get(source.header if source and source.header else STAMP_HEADER)
        return stamp and stamp.encode(errors="replace").decode().strip()

    def _now_ms(self, at_s: float | None = None) -> float:
        return ((time.perf_counter() if at_s is None else at_s) - self._zero_s) * 1000

    def _listen(self, incoming: Incoming, at_s: float) -> None:
        self._heard += 1
        if isinstance(incoming, Flood):
            self._session.overload(self._now_ms(at_s), str(incoming))
        elif isinstance(incoming, Signal):
            self._session.signalled(self._now_ms(at_s), incoming)
        elif isinstance(incoming, Closed):
            self._session.announce(self._now_ms(at_s), incoming)
        else:
            self._session.receive(self._now_ms(at_s), incoming)

    async def _talk(self, stamp: str | None) -> None:
        session, transport = self._session, self._transport
        self._zero_s = time.perf_counter()
        session.open(0.0, stamp)
        transport.listen(self._listen)
        now_ms = 0.0
        while not (end := await self._run_until_stalled(now_ms)):
            await self._drain()
            now_ms = self._now_ms()
            session.record(Stall(round(self._awake_ms, 3), round(now_ms - self._awake_ms, 3)))
        if end.outcome == "complete" and session.call.closed:
            # What stops the gate may have stopped an agent on this machine first.
            await asyncio.sleep(_SIGNAL_LAG_S)
            end = Ended(end.at_ms, "interrupted", self._interrupt.reason) if self._interrupt.reason else end
        for message in session.hang_up(end):
            transport.send(message)

    def _run_until_stalled(self, start_ms: float) -> asyncio.Future[Ended | None]:
        """On timers, because a sleeping coroutine takes two rounds of the event loop to wake."""
        loop = asyncio.get_running_loop()
        outcome: asyncio.Future[Ended | None] = loop.create_future()

        def tick(now_ms: float) -> None:
            try:
                if end := self._step(now_ms):
                    outcome.set_result(end)
                else:
                    due_ms = min(max(self._session.wake_ms, now_ms + 2), now_ms + self._sleep_ms)
                    loop.call_later((due_ms - self._now_ms()) / 1000, wake, due_ms)
            except Exception as error:
                outcome.set_exception(error)

        def wake(due_ms: float) -> None:
            if outcome.cancelled():
                return
            if (now_ms := self._now_ms()) > due_ms + self._late_ms:
                outcome.set_result(None)
            else:
                tick(now_ms)

        tick(start_ms)
        return outcome

    def _step(self, now_ms: float) -> Ended | None:
        self._awake_ms = now_ms
        for message in self._session.advance(now_ms):
            self._transport.send(message)
        if self._speaker:
            self._speaker.play(self._session, now_ms)
        self._on_tick(self._session, now_ms)
        return self._end(round(now_ms, 3))

    async def _drain(self) -> None:
        """Read what piled up before going on: a packet may carry a stamp from inside the stall."""
        for _ in range(_DRAIN_ROUNDS):
            before = self._heard
            for _ in range(8):
                await asyncio.sleep(0)
            if self._heard == before:
                return

    def _end(self, now_ms: float) -> Ended | None:
        if error := self._writer.error:
            return Ended(now_ms, "rig", f"the run could not be saved any further ({error.strerror})")
        if self._speaker and self._speaker.lost:
            return Ended(now_ms, "rig", f"the output device was lost in mid-call ({self._speaker.lost})")
        call = self._session.call
        waited = self._session.over or call.turns[max(0, len(call.turns) - 2)].outcome == "timeout"
        if reason := self._transport.failure(waited=waited):
            return Ended(min(now_ms, call.end_ms), "unreachable", reason)
        if self._session.over:
            return Ended(self._session.call.end_ms)
        return Ended(now_ms, "interrupted", self._interrupt.reason) if self._interrupt.reason else None


def _longest_sleep_ms(settings: Settings) -> float:
    if settings.media.played_by != "gate" or settings.device != "null":
        return _CLOSE_WATCH_MS
    rule = Rule.parse(settings.player)
    return _CLOSE_WATCH_MS if rule.kind != "jitter" and rule.wait_ms < 2 * FRAME_MS else FRAME_MS


def warm_up(transport: str) -> None:
    """Import now what calls over a transport need, so that the second call of a process does not stall the first."""
    import_module(f"gate.live.transports.{transport}")
