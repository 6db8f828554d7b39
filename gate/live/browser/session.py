"""A page's call without its clock and sockets: its messages go through the shaper, and its tap to the call."""

from collections import deque
from math import inf

from gate import events as ev
from gate.call.engine import Call
from gate.call.page import PageCall
from gate.config.plan import Plan
from gate.live.browser.mixer import Mixer
from gate.live.browser.relay import Socket
from gate.live.session import Session
from gate.model.page import PAGE_CLOSED, PER_MS, RATE
from gate.model.records import LineDelivered, Received, Record, Stall, Tapped
from gate.model.wire import ENDPOINT_MS, FRAME_MS, Message, wire_bytes
from gate.protocols import Output, Protocol, ToolRequest
from gate.store.files import TAP
from gate.store.labels import Labeller
from gate.store.wav import Wav
from gate.store.writer import RunWriter
from player.speech import SpeechDetector

_PIECE = 40 * PER_MS
# A socket that has taken this much from the page carries its microphone.
_MICROPHONE_BYTES = 8000
_DEV_SERVERS = ("vite-hmr", "vite-ping", "/_next/webpack-hmr", "/_next/hmr", "/sockjs-node", "/ng-cli-ws")


class PageSession(Session):
    """All of the page's sockets share one shaped link. Only the one that carries the agent's audio is read."""

    call: PageCall
    call_kind: type[Call] = PageCall

    def __init__(self, plan: Plan, protocol: Protocol, writer: RunWriter) -> None:
        super().__init__(plan, protocol, writer)
        self.mixer = Mixer()
        self.sockets: list[Socket] = []  # those that may carry the call
        self._carrier: Socket | None = None
        self._sender: Socket | None = None  # of the message in hand
        self._routes: dict[int, tuple[Socket, Message | ev.Closed]] = {}  # by the id of a held record
        self._passing: tuple[Socket, Message | ev.Closed] | None = None
        self._up = plan.profile.stream("up", plan.settings.seed)
        self._going_up: deque[tuple[float, Socket, Message | ev.Closed]] = deque()
        self._sent_bytes: dict[Socket, int] = {}
        self._lag_ms = self._hold_ms = 0.0
        self._lines_delivered = 0
        self._page_tools: set[str] = set()
        self._tap: Wav | None = None
        self._detector = SpeechDetector(RATE, plan.settings.speech_level_dbfs)
        self._labeller = Labeller(RATE) if plan.settings.speech_level_dbfs is None else None

    @property
    def wake_ms(self) -> float:
        return min(super().wake_ms, self._going_up[0][0] if self._going_up else inf)

    def opened(self, socket: Socket) -> bool:
        """Note a new socket, and return whether it may carry the call."""
        if self.may_carry(socket):
            self.sockets.append(socket)
        return socket in self.sockets

    def may_carry(self, socket: Socket) -> bool:
        """Tell whether a socket may be the one with the agent's audio."""
        client = self._plan.scenario.client
        if client and client.socket:
            return client.socket in socket.url
        return not any(mark in socket.url or mark in socket.subprotocols for mark in _DEV_SERVERS)

    def from_agent(self, now_ms: float, socket: Socket, message: Message | ev.Closed) -> None:
        """Put a message for the page into the shaper."""
        self._passing = (socket, message)
        if not isinstance(message, ev.Closed):
            self.receive(now_ms, message)
        elif self._ends_call(socket):
            self.announce(now_ms, message)
        else:
            now_ms = self._arrival(now_ms)
            self._hold(Received(now_ms, self._stream.send(now_ms, 0), 0, []))
        self._passing = None

    def from_page(self, now_ms: float, socket: Socket, message: Message | ev.Closed) -> None:
        """Put a message for the agent into the shaper."""
        size = 0 if isinstance(message, ev.Closed) else wire_bytes(message)
        at_ms = self._up.send(now_ms, size)
        self._going_up.append((at_ms, socket, message))
        self._sent_bytes[socket] = self._sent_bytes.get(socket, 0) + size
        self._watch_uplink(now_ms, at_ms - now_ms, size)
        if isinstance(message, ev.Closed):
            if self._ends_call(socket):
                self.announce(now_ms, ev.Closed(message.code, PAGE_CLOSED))
        elif self._page_tools:
            # Some agents never echo the result of a tool that the page ran. The page names the call in it.
            text = message if isinstance(message, str) else message.decode(errors="replace")
            for call in [call for call in self._page_tools if f'"{call}"' in text]:
                self._page_tools.remove(call)
                self.announce(now_ms, ev.ToolEnd(call))

    def listen(self, now_ms: float) -> None:
        """Bring the call up to `now`, and give it what the mixer has ready."""
        self.advance(now_ms)
        now_ms = self._now_ms
        while self._going_up and self._going_up[0][0] <= now_ms:
            _, socket, message = self._going_up.popleft()
            socket.to_agent.put_nowait(message)
        offset, late_ms = self.mixer.position, round(self.mixer.late_ms, 1)
        samples = self.mixer.take(_PIECE)
        try:
            if len(samples):
                self._tap = self._tap or Wav.create(self._writer.dir / TAP, RATE)
                self._tap.append(samples)
                self._tap.flush()
        except OSError as error:
            self._writer.error = self._writer.error or error
        count = len(samples) // _PIECE
        for index in range(count):
            piece = samples[index * _PIECE : (index + 1) * _PIECE if index < count - 1 else None]
            audio = ev.Audio(len(piece) / PER_MS, self._detector.spans(piece), offset + index * _PIECE)
            if self._labeller:
                self._labeller.add(audio, piece)
            self._script.add(Tapped(now_ms, audio, late_ms), self._labeller)
        while self.mixer.records:
            self.record(self.mixer.records.pop(0))

    def close(self) -> None:
        """Finish the tap's file."""
        try:
            if self._tap:
                self._tap.close()
        except OSError as error:
            self._writer.error = self._writer.error or error

    def record(self, record: Record) -> None:
        # Starting a page keeps a machine busy, and there is no call yet for that to disturb.
        if not isinstance(record, Stall) or self._playing.ready or self._playing.replies.all:
            super().record(record)

    def _ends_call(self, socket: Socket) -> bool:
        """By ear none does: there may be a socket for each reply, and no telling which is which."""
        if self._carrier or self.call.by_sound:
            return socket is self._carrier
        return socket in self.sockets and self._sent_bytes.get(socket, 0) >= _MICROPHONE_BYTES

    def _watch_uplink(self, now_ms: float, lag_ms: float, size: int) -> None:
        turn = self.call.turns[-1]
        if turn.number > self._lines_delivered and now_ms > turn.voiced_from_ms:
            if now_ms <= turn.voiced_to_ms + FRAME_MS:
                self._hold_ms = max(self._hold_ms, lag_ms - self._lag_ms)
            elif now_ms >= turn.voiced_to_ms + ENDPOINT_MS:
                times_ms = (round(time_ms, 3) for time_ms in (now_ms, lag_ms, self._hold_ms))
                at_ms, late_ms, hold_ms = times_ms
                self.record(LineDelivered(at_ms, turn.number, late_ms, hold_ms, size))
                self._lines_delivered, self._hold_ms = turn.number, 0.0
        self._lag_ms = lag_ms

    def _hold(self, record: Received, message: Message | None = None) -> None:
        if self._passing:
            self._routes[id(record)] = self._passing
        super()._hold(record, message)

    def _deliver(self) -> None:
        if route := self._routes.pop(id(self._in_flight[0][2]), None):
            self._sender, message = route
            self._sender.to_page.put_nowait(message)
        super()._deliver()

    def _read(self, record: Received, message: Message) -> None:
        socket = self._sender
        if socket not in self.sockets or self._carrier not in (None, socket):
            return
        super()._read(record, message)
        if any(isinstance(event, ev.Audio) for event in record.events):
            self._carrier = socket
        elif self._carrier is None and not self.call.by_sound:
            # It may be some other socket of the page's, which owes the protocol nothing.
            record.events = [event for event in record.events if not isinstance(event, ev.Malformed)]
            record.raw = record.raw if record.events else ""

    def _event(self, output: Output) -> ev.Event | None:
        if isinstance(output, ToolRequest):
            self._page_tools.add(output.call)
            return None
        return None if isinstance(output, ev.Ready) else super()._event(output)

    def _post(self) -> None:
        """The page does the talking."""
        self._protocol.outbox.clear()
        self._take_notices()

    def _send_frame(self) -> None:
        """The page sends the caller's audio."""
        self._microphone.until_ms += FRAME_MS
        self._protocol.tick(self._now_ms)
