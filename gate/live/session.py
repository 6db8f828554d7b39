"""A live call without its clock and socket: shaper, protocol, call and microphone, wired together.

The shell hands it each message as it arrives, calls `advance` when `wake_ms` comes, and sends what that
returns. Tests do the same on a virtual clock.
"""

from collections import defaultdict
from collections.abc import Callable
from heapq import heappop, heappush
from itertools import count
from math import inf
from typing import Any

import msgspec

from gate import events as ev
from gate.call.engine import Call
from gate.call.tracks import agent_track
from gate.config.caller_lines import DTMF_SPACING_MS
from gate.config.plan import Plan
from gate.live.background import BackgroundTrack
from gate.live.json_path import text_at
from gate.live.microphone import Microphone
from gate.live.script import Script
from gate.live.uplink import Uplink
from gate.model import ceilings
from gate.model.records import BackgroundPacket, Ended, LineStarted, Received, Record, Sent, Tick, TurnEnded
from gate.model.signalling import Signal
from gate.model.wire import FRAME_MS, Message, Packet, Sound, wire_bytes
from gate.protocols import Output, Protocol, ToolRequest
from gate.protocols.base import BadAudio
from gate.store.agent_audio import Ingest
from gate.store.writer import RunWriter
from player.chunks import Reply
from player.device import NullDevice

TICK_MS = 1000.0


class Session:
    """One live call."""

    call_kind: type[Call] = Call

    def __init__(self, plan: Plan, protocol: Protocol, writer: RunWriter) -> None:
        settings = plan.settings
        self._script = Script(lambda endings: self.call_kind(settings, endings=endings), self._save)
        self.call, self._playing = self._script.call, self._script.playing
        self._playing.on_cleared = self._reply_cut
        self._plan = plan
        self._protocol = protocol
        self._writer = writer
        self._ingest = Ingest(writer, settings.speech_level_dbfs)
        self._microphone = Microphone(self.call, plan, self.loudspeaker)
        self._uplink = Uplink(plan.profile, settings.seed)
        self._stream = plan.profile.stream("down", settings.seed)
        self._datagrams = plan.profile.datagrams("down", settings.seed)
        # A link of its own, so that a replay, which carries only the voice, draws the same losses.
        self._background = plan.profile.datagrams("down", settings.seed)
        self._background_tracks = defaultdict[int, BackgroundTrack](BackgroundTrack)
        self._in_flight: list[tuple[float, int, Received, Message | None]] = []
        self._in_flight_bytes = 0
        self._inflow = ceilings.Inflow()
        self._timers: list[tuple[float, int, Callable[[], None]]] = []
        self._order = count()
        self._now_ms = self._arrived_ms = self._tick_ms = 0.0
        self._lines_started = 0
        self._deaf = False  # nothing more is taken from the agent
        self._rtp_sender = protocol.rtp_sender() if settings.media.rtp else None

    @property
    def over(self) -> bool:
        """Whether the script has ended, or the run can be saved no further."""
        return self.call.end_ms < inf or self._writer.error is not None

    @property
    def wake_ms(self) -> float:
        """When to call `advance` again."""
        if self._script.is_behind:
            return self._now_ms
        arrival_ms = self._in_flight[0][0] if self._in_flight else inf
        return min(self._microphone.until_ms + FRAME_MS, self._uplink.wake_ms, arrival_ms)

    def loudspeaker(self) -> NullDevice | None:
        """A new track of what the caller hears. None until the agent's audio has given it a rate."""
        rate = self._ingest.rate
        return (
            agent_track(self._playing.player.played, self.call.settings.media, self._writer.read_audio, rate)
            if rate
            else None
        )

    def open(self, now_ms: float, stamp: str | None) -> None:
        """Start the protocol's handshake. `stamp` is the build that the agent showed when it was dialled."""
        self._now_ms = now_ms
        if stamp:
            self.announce(now_ms, ev.Stamp(stamp[: ceilings.FIELD_CHARS]))
        self._protocol.open(now_ms)
        self._post()

    def receive(self, now_ms: float, message: Message | Packet) -> None:
        """Take a message from the agent, as it leaves the socket."""
        if self._deaf:
            return
        now_ms, size = self._arrival(now_ms), wire_bytes(message)
        if excess := self._inflow.excess(now_ms, size) or self._backlog():
            self.overload(now_ms, excess)
        elif isinstance(message, Packet) and message.background:
            self._receive_background(now_ms, message, size)
        elif isinstance(message, Packet):
            self._receive_packet(now_ms, message, size)
        else:
            self._hold(Received(now_ms, self._stream.send(now_ms, size), size, []), message)

    def announce(self, now_ms: float, event: ev.Event) -> None:
        """Take an event that is no message, such as a close. It waits its turn in the shaper like one."""
        if not self._deaf:
            self._deaf = isinstance(event, ev.Closed)
            now_ms = self._arrival(now_ms)
            self._hold(Received(now_ms, self._stream.send(now_ms, 0), 0, [event]))

    def signalled(self, now_ms: float, signal: Signal) -> None:
        """Save signalling that the transport has dealt with. What it means waits its turn in the shaper."""
        if signal.sent:
            self.record(Sent(self._arrival(now_ms), self._for_timeline(signal.text)))
        elif not self._deaf:
            now_ms = self._arrival(now_ms)
            if excess := self._inflow.excess(now_ms, len(signal.text)):
                self.overload(now_ms, excess)
                return
            self._deaf = any(isinstance(event, ev.Closed) for event in signal.events)
            raw = self._for_timeline(signal.text)
            self._hold(Received(now_ms, self._stream.send(now_ms, 0), 0, signal.events, raw))

    def overload(self, now_ms: float, reason: str) -> None:
        """End the call, because the agent went past one of the gate's ceilings."""
        if not self._deaf:
            self._deaf, now_ms = True, self._arrival(now_ms)
            self._hold(Received(now_ms, now_ms, 0, [ev.Overload(reason)]))

    def advance(self, now_ms: float) -> list[Message | Packet]:
        """Bring the call up to `now`. Returns what is due to leave for the agent."""
        self._now_ms = now_ms = max(round(now_ms, 3), self._now_ms)
        while self._timers and self._timers[0][0] <= now_ms:
            heappop(self._timers)[2]()
        while self._in_flight and self._in_flight[0][0] <= now_ms:
            self._deliver()
        self._script.advance(now_ms, self._microphone.until_ms)
        self._note_lines()
        for name in self._playing.player.due_marks(now_ms):
            self._protocol.mark_played(now_ms, name)
        self._post()
        while self._microphone.until_ms + FRAME_MS <= now_ms:
            self._send_frame()
        if now_ms >= self._tick_ms + TICK_MS:
            self._tick_ms = now_ms
            self.record(Tick(round(now_ms, 3)))
            self._writer.flush()
        return self._uplink.due(now_ms)

    def hang_up(self, end: Ended) -> list[Message | Packet]:
        """End the call, and return the last messages for the agent, which wait for no shaper."""
        self._script.flush()
        self.call.stop(end.at_ms)
        self._playing.stop(end.at_ms)
        self._note_lines()
        if self.call.turns[-1].outcome != "open":
            self.record(TurnEnded.of(self.call.turns[-1]))
        while self._in_flight:  # never heard, but a replay on a quicker network would hear them
            self._deliver()
        self._script.flush()
        self._protocol.outbox.clear()
        self._protocol.close(end.at_ms)
        self.record(end)
        return [*self._uplink.due(inf), *self._protocol.outbox]

    def record(self, record: Record) -> None:
        """Add a record to the timeline."""
        self._script.add(record)

    def _save(self, record: Record) -> None:
        secrets = self._plan.secrets
        if isinstance(record, Received) and not secrets.empty:
            record = msgspec.structs.replace(record, events=[secrets.blank_fields(e) for e in record.events])
        elif isinstance(record, Ended):
            record.message = secrets.blank(record.message)
        self._writer.write(record)

    def _arrival(self, now_ms: float) -> float:
        """To the microsecond and ever later, so that saved times give the order, and none lies in the past."""
        self._arrived_ms = round(max(now_ms, self._now_ms, self._arrived_ms + 0.001), 3)
        return self._arrived_ms

    def _backlog(self) -> str | None:
        if self._in_flight_bytes > ceilings.IN_FLIGHT_BYTES:
            return f"it sent over {ceilings.IN_FLIGHT_BYTES >> 20} MiB more than the link has carried"
        if self._playing.player.depth_ms(self._now_ms) > ceilings.QUEUE_MS:
            return f"it sent over {ceilings.QUEUE_MS / 60_000:.0f} minutes of audio ahead of playback"
        return None

    def _receive_background(self, now_ms: float, packet: Packet, size: int) -> None:
        for at_ms in self._background.send(now_ms, size):
            self.record(
                BackgroundPacket(at_ms, packet.source, packet.sequence, packet.timestamp, packet.payload)
            )
        for sound in self._background_tracks[packet.source].hear(packet):
            self.announce(now_ms, sound)

    def _receive_packet(self, now_ms: float, packet: Packet, size: int) -> None:
        try:
            audio = self._ingest.packet(packet)
        except ValueError as error:
            self.announce(now_ms, ev.Malformed(str(error)))
            return
        if audio is None:
            return
        times = self._datagrams.send(now_ms, size)
        for copy, at_ms in enumerate(times or (now_ms,)):
            self._hold(Received(now_ms, at_ms, size, [audio], datagram=True, lost=not times, copy=copy > 0))

    def _hold(self, record: Received, message: Message | None = None) -> None:
        self._in_flight_bytes += record.bytes
        heappush(self._in_flight, (record.at_ms, next(self._order), record, message))

    def _deliver(self) -> None:
        """Take the next message out of the shaper, read it and save it."""
        _, _, record, message = heappop(self._in_flight)
        self._in_flight_bytes -= record.bytes
        if message is not None:
            self._read(record, message)
        elif isinstance(close := next(iter(record.events), None), ev.Closed):
            meant = list(filter(None, map(self._event, self._protocol.closed(self._now_ms, close))))
            # A close that blocks the call is no hang-up of the agent's.
            record.events = meant if any(isinstance(e, ev.Blocked) for e in meant) else [*meant, close]
        if any(isinstance(event, ev.Closed | ev.Overload | ev.Blocked) for event in record.events):
            self._ingest.pause()
        elif any(isinstance(event, ev.Clear) for event in record.events):
            self._ingest.clear()
        self._script.add(record, self._ingest.labeller)

    def _read(self, record: Received, message: Message) -> None:
        has_audio = False
        try:
            for output in self._protocol.receive(self._now_ms, message):
                has_audio |= isinstance(output, Sound)
                if event := self._event(output):
                    record.events.append(event)
        except (ValueError, LookupError, TypeError, AttributeError, ArithmeticError, RecursionError) as error:
            cause = f"no {error}" if isinstance(error, KeyError) else str(error)
            cause = self._plan.secrets.blank(cause)[:200]
            record.events.append(
                ev.Malformed(f"a message that could not be read ({cause})", isinstance(error, BadAudio))
            )
            has_audio = False
        if not has_audio:
            raw = self._protocol.as_text(message)
            record.raw = self._for_timeline(raw)
            if self.call.stamp is None and (stamp := text_at(raw, self._plan.stamp_path)):
                record.events.append(ev.Stamp(stamp[: ceilings.FIELD_CHARS]))

    def _event(self, output: Output) -> ev.Event | None:
        if isinstance(output, Sound):
            return self._ingest.sound(output)
        if isinstance(output, ToolRequest):
            if tool := self._plan.tools.get(output.name):
                self._at(self._now_ms + tool.delay, lambda: self._answer(output))
            elif output.client_only:
                name = output.name[:100]
                return ev.Blocked(
                    f"the agent waits for the client to run or approve the tool {name!r}, and the scenario does "
                    f"not list it. Add `tools: {{{name}: {{result: ...}}}}`"
                )
            return None
        # Its fields came from the agent, and must be fit to save and read back.
        fields: dict[str, Any] = msgspec.to_builtins(output)
        for name, value in fields.items():
            if isinstance(value, str) and len(value) > ceilings.FIELD_CHARS:
                fields[name] = self._plan.secrets.blank(value)[: ceilings.FIELD_CHARS]
        event = msgspec.convert(fields, type(output))
        if isinstance(event, ev.AudioDone | ev.Clear):
            self._ingest.end_reply(event.reply)
        return event

    def _answer(self, request: ToolRequest) -> None:
        if request.call in self._playing.replies.open_tools:  # unless the agent has withdrawn it
            tool = self._plan.tools[request.name]
            self._protocol.answer_tool(self._now_ms, request, tool.text, silent=tool.silent)
            self.announce(self._now_ms, ev.ToolEnd(request.call))

    def _reply_cut(self, reply: Reply, heard_ms: float) -> None:
        self._protocol.reply_cut(self._now_ms, reply.id, heard_ms)

    def _at(self, at_ms: float, action: Callable[[], None]) -> None:
        heappush(self._timers, (at_ms, next(self._order), action))

    def _note_lines(self) -> None:
        for turn in self.call.turns[self._lines_started + 1 :]:
            self._lines_started = turn.number
            self.record(TurnEnded.of(self.call.turns[turn.number - 1]))
            self.record(LineStarted(turn.start_ms, turn.number))
            for index, digit in enumerate(self._plan.keys(turn.number)):
                self._at(turn.start_ms + index * DTMF_SPACING_MS, self._press(digit))
            # Just after the first sound, so that a reply which this cuts off was still playing at it.
            self._at(turn.voiced_from_ms + 1, self._begin_line(backchannel=turn.backchannel_of is not None))
            self._at(turn.spoken_ms + FRAME_MS, lambda: self._protocol.line_spoken(self._now_ms))

    def _begin_line(self, *, backchannel: bool) -> Callable[[], None]:
        return lambda: self._protocol.line_started(self._now_ms, backchannel=backchannel)

    def _press(self, digit: str) -> Callable[[], None]:
        return lambda: self._protocol.send_dtmf(self._now_ms, digit)

    def _post(self) -> None:
        """Send on what the protocol has to say."""
        for message in self._protocol.outbox:
            self.record(Sent(round(self._now_ms, 3), self._for_timeline(self._protocol.as_text(message))))
            self._uplink.send(self._now_ms, message)
        self._protocol.outbox.clear()
        self._take_notices()

    def _take_notices(self) -> None:
        while self._protocol.notices:
            event = self._event(self._protocol.notices.pop(0))
            if isinstance(event, ev.Clear):  # the client empties its own queue, with no network in between
                now_ms = self._arrival(self._now_ms)
                self._hold(Received(now_ms, now_ms, 0, [event]))
            elif event:
                self.announce(self._now_ms, event)

    def _for_timeline(self, raw: str) -> str:
        # Blanked with room to spare before it is cut, so that the cut leaves no half of a secret.
        return self._plan.secrets.blank_message(raw[: 4 * ceilings.RAW_CHARS])[: ceilings.RAW_CHARS]

    def _send_frame(self) -> None:
        protocol, now_ms = self._protocol, self._now_ms
        samples = self._microphone.frame(self._rtp_sender.rate if self._rtp_sender else protocol.caller_rate)
        end_ms = self._microphone.until_ms
        frame: list[Message] | list[Packet] = []
        if self._rtp_sender:
            frame = self._rtp_sender.packets(samples)
        elif self._playing.ready:
            protocol.send_audio(now_ms, samples)
            frame, protocol.outbox = protocol.outbox, []
        if delivered := self._uplink.send_frame(now_ms, frame, end_ms, self.call.turn_at(end_ms)):
            self.record(delivered)
        protocol.tick(now_ms)
        self._post()
