"""A replay sends a saved call's messages through another profile or player, without calling the agent.

The agent's part is fixed. Each of its messages keeps its distance from the caller's line before it, so a
line that is released later takes its whole turn along.
"""

from bisect import bisect_right
from dataclasses import dataclass, replace
from functools import cached_property
from heapq import heappop, heappush
from itertools import repeat
from math import inf
from operator import itemgetter

import msgspec

from gate import events as ev
from gate.call.engine import Call
from gate.call.hurried import HurriedCall, Script
from gate.model.heard import HeardCall
from gate.model.records import Ended, LineDelivered, LineStarted, Received, Record, TurnEnded
from gate.model.settings import Settings
from gate.model.turns import Turn
from gate.model.wire import ENDPOINT_MS, FRAME_MS
from netem import Profile

# A message before the shaper: when it arrived, its size, its events, and the record that it came from.
Arrival = tuple[float, int, list[ev.Event], Received]


@dataclass(frozen=True)
class AgentArrivals:
    """The agent's side of a call before the shaper, cut into turns. The greeting is turn 0."""

    settings: Settings
    turns: list[list[Arrival]]
    starts_ms: list[float]
    interruptions: set[int]  # the lines that cut in
    delivered: dict[int, LineDelivered]
    ended: Ended

    @classmethod
    def cut(cls, call: HeardCall) -> "AgentArrivals":
        """Cut a saved call's messages into turns."""
        assert call.ended
        starts_ms = [turn.start_ms for turn in call.turns]
        records = sorted((record for record in call.received if not record.copy), key=lambda r: r.arrived_ms)
        # A reply that a line was spoken over stays in one piece, with the turn that it began in.
        owners = {id(played.chunk): played.reply for played in call.played if played.reply}
        began_in: dict[object, int] = {}
        turns: list[list[Arrival]] = [[] for _ in starts_ms]
        for record in records:
            number = max(0, bisect_right(starts_ms, record.arrived_ms) - 1)
            for event in record.events:
                reply = owners.get(id(event))
                if reply is not None and record.at_ms <= reply.last_speech_ms:
                    number = began_in.setdefault(reply, number)
                    began_in[reply.id] = number
                elif isinstance(event, ev.Audio | ev.AudioDone) and event.reply is not None:
                    number = began_in.get(event.reply, number)
                elif isinstance(event, ev.ReplyStart):
                    began_in.pop(event.reply, None)
            turns[number].append((record.arrived_ms, record.bytes, record.events, record))
        delivered = {record.line: record for record in call.records if isinstance(record, LineDelivered)}
        interruptions = {turn.number + 1 for turn in call.turns if turn.outcome == "interrupted"}
        return cls(call.settings, turns, starts_ms, interruptions, delivered, call.ended)

    @cached_property
    def scripts(self) -> list[Script]:
        """Each turn's messages, lined up once for all replays."""
        return [Script.of([arrival[:3] for arrival in arrivals]) for arrivals in self.turns]

    def retimed(self, turns: list[list[Arrival]]) -> "AgentArrivals":
        """Make the same call with other arrival times."""
        return replace(self, turns=[sorted(arrivals, key=itemgetter(0)) for arrivals in turns])


class Replay:
    """One pass of the agent's messages through the shaper and the engine. `keep` collects the timeline.

    With no timeline to keep, it bets that each turn will last until its speech has come, and sends all of
    that in one step. If the bet is lost, it starts again and goes message by message.
    """

    def __init__(
        self,
        agent: AgentArrivals,
        settings: Settings,
        profile: Profile,
        keep: list[Record] | None = None,
        *,
        hurry: bool = True,
    ) -> None:
        self._agent = agent
        self._keep = keep
        self._profile = profile
        self._same_link = (settings.link, settings.seed) == (agent.settings.link, agent.settings.seed)
        self._rtp = settings.media.rtp
        self._uplink = None if self._same_link else profile.stream("up", settings.seed)
        self._uplink_ms = 0.0
        self._shift_ms = 0.0
        self._last_packet: ev.Audio | None = None
        self._stop_ms = inf
        self._ahead: tuple[int, Script, slice] | None = None  # the step, and how many messages go before it
        hurry = hurry and keep is None and not (self._rtp or settings.media.events_apart)
        self.call = (HurriedCall if hurry else Call)(settings, interrupt_at=self._interrupt_at)

    def run(self) -> Call:
        """Run the call to its end."""
        call, keep, seed = self.call, self._keep, self.call.settings.seed
        stream = self._profile.stream("down", seed)
        send = stream.send
        send_packet = self._profile.datagrams("down", seed).send if self._rtp else None
        receive, turns = call.receive, call.turns
        in_flight: list[tuple[float, int, float, list[ev.Event]]] = []  # only where packets can overtake
        pending, index, released, last_ms = self._release(turns[0], [], 0.0), 0, 1, 0.0
        while call.end_ms == inf:
            if self._ahead and (index == self._ahead[0] or len(turns) > released):
                assert isinstance(call, HurriedCall)
                (_, script, part), self._ahead, shift_ms = self._ahead, None, self._shift_ms
                times_ms = [at_ms + shift_ms for at_ms in script.times_ms[part]]
                call.receive_all(stream.send_all(times_ms, script.sizes[part]), times_ms, script, part.start)
                if len(turns) > released:
                    return Replay(self._agent, call.settings, self._profile, hurry=False).run()
                last_ms = times_ms[-1]
                continue
            if len(turns) > released:
                pending, index = self._release(turns[released], pending[index:], last_ms), 0
                released += 1
                continue
            arrived_ms = pending[index][0] if index < len(pending) else inf
            if in_flight and in_flight[0][0] <= min(arrived_ms, call.wake_ms, self._stop_ms):
                at_ms, _, before_ms, events = heappop(in_flight)
                receive(at_ms, before_ms, events)
            elif arrived_ms >= call.wake_ms or arrived_ms > self._stop_ms:
                if call.wake_ms > self._stop_ms:
                    call.stop(self._stop_ms)
                else:
                    call.advance(call.wake_ms)
            else:
                last_ms, size, events, record = pending[index]
                index += 1
                if send_packet is None:
                    at_ms = send(last_ms, size)
                    if at_ms <= self._stop_ms:
                        receive(at_ms, last_ms, events)
                    if keep is not None:
                        keep.append(Received(last_ms, at_ms, size, events, record.raw))
                    continue
                times = send_packet(last_ms, size) if record.datagram else (send(last_ms, size),)
                if record.datagram:
                    assert isinstance(events[0], ev.Audio)
                    self._last_packet = events[0]
                for at_ms in times:
                    heappush(in_flight, (at_ms, len(in_flight) + round(last_ms * 1000), last_ms, events))
                if not times:
                    call.miss(events)
                if keep is not None:
                    keep += [
                        Received(
                            last_ms, at_ms, size, events, record.raw, record.datagram, not times, copy > 0
                        )
                        for copy, at_ms in enumerate(times or (last_ms,))
                    ]
        del self.call  # it refers back to this, and would wait for the garbage collector
        if keep is not None:
            keep += [TurnEnded.of(turn) for turn in turns if turn.outcome != "open"]
            keep.sort(key=lambda record: record.at_ms)
            keep.append(msgspec.structs.replace(self._agent.ended, at_ms=call.end_ms))
        return call

    def _interrupt_at(self, number: int) -> float | None:
        agent = self._agent
        return agent.starts_ms[number] + self._shift_ms if number in agent.interruptions else None

    def _release(self, turn: Turn, left: list[Arrival], now_ms: float) -> list[Arrival]:
        """Line up a turn's messages behind what is left of the turns before it."""
        agent, number = self._agent, turn.number
        if self._keep is not None and number:
            self._keep.append(LineStarted(turn.start_ms, number))
        if number >= len(agent.turns):
            return left
        arrivals = agent.turns[number]
        recorded_lag_ms = self._send_line(turn)
        if turn.line and turn.line.interrupt_ms is None:
            shift_ms = turn.start_ms - agent.starts_ms[number] + (turn.lag_ms - recorded_lag_ms)
            if shift_ms < self._shift_ms:
                shift_ms, left = self._make_room(shift_ms, left, arrivals)
            self._shift_ms = shift_ms
        shift_ms, floor_ms = self._shift_ms, max(now_ms, turn.start_ms)
        if number == len(agent.turns) - 1 and agent.ended.outcome != "complete":
            self._stop_ms = max(floor_ms, agent.ended.at_ms + shift_ms)
        script, first = None, 0
        if (
            isinstance(self.call, HurriedCall)
            and self._stop_ms == inf
            and number + 1 not in agent.interruptions
        ):
            script, clear_ms = agent.scripts[number], max(floor_ms, left[-1][0] if left else -inf)
            first = bisect_right(script.times_ms, clear_ms, key=lambda at_ms: at_ms + shift_ms)
        if script and first < len(script.times_ms):
            after = arrivals[len(script.times_ms) :]
            arrivals = arrivals[:first] + after
        else:
            script = None
        if shift_ms:
            arrivals = [(a + shift_ms, size, events, record) for a, size, events, record in arrivals]
        if arrivals and arrivals[0][0] < floor_ms:
            # Quiet audio that would have come before the line must not pile up behind it.
            kept = (a for a in arrivals if a[0] >= floor_ms or not _is_quiet(a))
            arrivals = [(max(arrival[0], floor_ms), *arrival[1:]) for arrival in kept]
        if self._rtp and number:
            arrivals = self._renumbered(arrivals, left)
        pending = sorted(left + arrivals, key=itemgetter(0)) if left else arrivals
        if script:
            self._ahead = (len(pending) - len(after), script, slice(first, None))
        return pending

    def _make_room(
        self, shift_ms: float, left: list[Arrival], arrivals: list[Arrival]
    ) -> tuple[float, list[Arrival]]:
        """A turn that comes sooner replaces the quiet audio before it, but cannot overtake speech."""
        first_ms = next((a[0] for a in arrivals if _audio(a)), None)
        if first_ms is None:
            return shift_ms, left
        speech_ms = max((a[0] for a in left if (audio := _audio(a)) and audio.speech), default=-inf)
        shift_ms = max(shift_ms, min(self._shift_ms, speech_ms - first_ms + 0.001))
        cut_ms = first_ms + shift_ms
        return shift_ms, [a for a in left if a[0] < cut_ms or not _is_quiet(a)]

    def _renumbered(self, arrivals: list[Arrival], left: list[Arrival]) -> list[Arrival]:
        """Move a turn's packets on the sender's clock too, and number them on from the last one kept."""
        packets = [audio for arrival in arrivals if (audio := _audio(arrival))]
        before = next((audio for arrival in reversed(left) if (audio := _audio(arrival))), self._last_packet)
        if not self._shift_ms or not packets or before is None:
            return arrivals
        step = (before.sequence or 0) + 1 - min(packet.sequence or 0 for packet in packets[:10])

        def moved(packet: ev.Audio) -> list[ev.Event]:
            sequence, media_ms = (packet.sequence or 0) + step, (packet.media_ms or 0.0) + self._shift_ms
            return [msgspec.structs.replace(packet, sequence=sequence, media_ms=media_ms)]

        return [(a[0], a[1], moved(audio), a[3]) if (audio := _audio(a)) else a for a in arrivals]

    def _send_line(self, turn: Turn) -> float:
        """Set what this uplink does to the line. Returns the lag that the recorded one had."""
        if (recorded := self._agent.delivered.get(turn.number)) is None:
            return 0.0
        if self._uplink is None:
            turn.lag_ms, turn.hold_ms = recorded.lag_ms, recorded.hold_ms
        else:
            # The last frames alone: the agent's turn hangs on when it learns that the line is over.
            end_ms = turn.voiced_to_ms + ENDPOINT_MS
            times_ms = [max(self._uplink_ms, end_ms - frames * FRAME_MS) for frames in (4, 3, 2, 1, 0)]
            self._uplink_ms = times_ms[-1]
            turn.lag_ms = self._uplink.send_all(times_ms, repeat(recorded.frame_bytes))[-1] - times_ms[-1]
        if self._keep is not None:
            at_ms = turn.voiced_to_ms + ENDPOINT_MS
            self._keep.append(
                LineDelivered(at_ms, turn.number, turn.lag_ms, turn.hold_ms, recorded.frame_bytes)
            )
        return recorded.lag_ms


def _audio(arrival: Arrival) -> ev.Audio | None:
    for event in arrival[2]:
        if type(event) is ev.Audio:
            return event
    return None


def _is_quiet(arrival: Arrival) -> bool:
    audio = _audio(arrival)
    return audio is not None and not audio.speech and len(arrival[2]) == 1
