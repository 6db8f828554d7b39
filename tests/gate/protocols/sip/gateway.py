"""Whole SIP calls on the virtual clock: the reference agent behind a gateway that sends RTP in real time."""

import contextlib
from heapq import heappop, heappush
from pathlib import Path

from gate import events as ev
from gate.config.overrides import Overrides
from gate.config.plan import make_plans
from gate.judge.verdict import Judgement
from gate.live.session import Session
from gate.model.records import Ended
from gate.model.signalling import Signal
from gate.model.wire import Sound
from gate.protocols import Config, find_protocol
from gate.store.run import open_run
from gate.store.timeline import header_for
from gate.store.writer import RunWriter
from pipeline import open_line
from player.codecs import Decoder
from player.rtp import Datagram
from tests.gate.protocols.sip.far_end import MEDIA, SERVER, phone_for, response, sdp
from tests.harness import write_scenario

CALLER, CALLER_MEDIA = ("127.0.0.1", 5070), ("127.0.0.1", 6000)
URL = "sip:agent@127.0.0.1"


class Gateway:
    """It fills a starved voice with silence, as a real one does."""

    def __init__(self, options):
        self._agent, self._carrier = open_line("twilio", options, 0.0), find_protocol("twilio")(Config())
        self._carrier.open(0.0)
        self._queue, self._marks, self._sequence = b"", [], 65_000

    def hear(self, now_ms, data):
        if (datagram := Datagram.parse(data)).payload_type == 0:
            self._carrier.send_audio(now_ms, Decoder("ulaw").decode(datagram.payload))

    def frame(self, now_ms):
        while self._carrier.outbox:
            self._agent.receive(now_ms, self._carrier.outbox.pop(0))
        for message in self._agent.poll(now_ms):
            for output in self._carrier.receive(now_ms, message):
                if isinstance(output, Sound):
                    self._queue += output.data
                elif isinstance(output, ev.Clear):
                    self._queue, self._marks = b"", [(0, name) for _, name in self._marks]
                elif isinstance(output, ev.Mark):
                    self._marks.append((now_ms + len(self._queue) / 8, output.name))
        while self._marks and self._marks[0][0] <= now_ms:
            self._carrier.mark_played(now_ms, self._marks.pop(0)[1])
        payload, self._queue = self._queue[:160].ljust(160, b"\xff"), self._queue[160:]
        self._sequence += 1
        return bytes(Datagram(0, 77, self._sequence, 160 * self._sequence, payload))


def sip_call(folder, scenario, agent=(), path=lambda sent_ms: [sent_ms]):
    """Returns the Judgement, and what a capture at the caller would hold: time, source, destination and payload.

    `path` is the real network. It gives the times at which a packet of the agent's arrives.
    """
    (plan,) = make_plans(write_scenario(folder, agent={"url": URL}, **scenario), Overrides())
    writer = RunWriter(Path(folder) / "runs", header_for(plan.settings, plan.command), plan.line_audio)
    protocol, gateway, wire, on_the_way = plan.protocol(), Gateway(dict(agent)), [], []
    session, phone = Session(plan, protocol, writer), phone_for(protocol, URL)

    def signal(now_ms):
        while due := phone.caller.outbox.due(now_ms):
            for data, _ in due:
                wire.append((now_ms, CALLER, SERVER, data))
                if not data.startswith(b"ACK"):
                    answer = response(
                        data.decode(), "200 OK", body=sdp() if data.startswith(b"INVITE") else ""
                    )
                    wire.append((now_ms, SERVER, CALLER, answer))
                    phone.receive_sip(now_ms, answer)

    with contextlib.closing(writer):
        now_ms = 0.0
        phone.caller.invite(now_ms)
        signal(now_ms)
        while not session.over:
            now_ms += 20
            data = gateway.frame(now_ms)
            for at_ms in path(now_ms):
                heappush(on_the_way, (at_ms, data))
            while on_the_way and on_the_way[0][0] <= now_ms:
                at_ms, data = heappop(on_the_way)
                wire.append((at_ms, MEDIA, CALLER_MEDIA, data))
                phone.receive_rtp(at_ms, data, MEDIA)
            for at_ms, incoming in phone.incoming(now_ms):
                (session.signalled if isinstance(incoming, Signal) else session.receive)(at_ms, incoming)
            for data, to in filter(None, map(phone.wrap, session.advance(now_ms))):
                wire.append((now_ms, CALLER_MEDIA, to, data))
                gateway.hear(now_ms, data)
        session.hang_up(Ended(session.call.end_ms))
        phone.caller.hang_up(now_ms)
        signal(now_ms)
    return Judgement(open_run(writer.dir)), wire
