"""A SIP phone without its sockets: the signalling and the audio stream, kept in step."""

from collections import deque

from gate import events as ev
from gate.model.signalling import Signal
from gate.protocols.sip.caller import Caller
from gate.protocols.sip.negotiation import Endpoint
from gate.protocols.sip.outbox import Hop
from gate.protocols.sip.stream import AudioStream
from player.rtp import KEYS, Packet
from player.rtp_sender import RtpSender

_MOST_HELD = 100


class Phone:
    """Takes the datagrams and messages of one call, and gives the session its signals and packets."""

    def __init__(self, caller: Caller, sender: RtpSender) -> None:
        self.caller = caller
        self._sender = sender
        self._stream: AudioStream | None = None
        self._incoming: list[tuple[float, Signal | Packet]] = []
        # RTP can overtake the SDP that says how to read it.
        self._held: deque[tuple[float, bytes, Endpoint]] = deque(maxlen=_MOST_HELD)
        self._faults: list[str] = []  # of RTP, each reported once
        self._heard = False  # any usable RTP since the answer

    def receive_sip(self, now_ms: float, data: bytes, source: Hop = None) -> None:
        """Act on a SIP message."""
        self.caller.receive(now_ms, data, source)
        self._note_signals(now_ms)
        if (agreement := self.caller.media.agreement) is None:
            return
        self._stream = self._stream or AudioStream(agreement)
        self._stream.use(agreement)
        self._sender.use(agreement.codec, key_events=KEYS in agreement.send_types)
        while self._held:
            self.receive_rtp(*self._held.popleft())

    def receive_rtp(self, now_ms: float, data: bytes, source: Endpoint) -> None:
        """Take a datagram from the RTP port."""
        if self._stream is None:
            self._held.append((now_ms, data, source))
            return
        try:
            packet = self._stream.unwrap(now_ms, data, source, early=not self.caller.answered)
        except ValueError as error:
            if str(error) not in self._faults:
                self._faults.append(str(error))
                self._incoming.append((now_ms, Signal("", [ev.Malformed(str(error))])))
            return
        if packet:
            self._heard |= self.caller.answered
            self._incoming.append((now_ms, packet))

    def wrap(self, packet: Packet) -> tuple[bytes, Endpoint] | None:
        """Return the datagram for a packet of the caller's and where it goes, or None if none may be sent."""
        if self._stream and (data := self._stream.wrap(packet)):
            return data, self._stream.destination
        return None

    def incoming(self, now_ms: float) -> list[tuple[float, Signal | Packet]]:
        """Take out what the session has yet to be told, each with its time."""
        self._note_signals(now_ms)
        incoming, self._incoming = self._incoming, []
        return incoming

    def failure(self, *, waited: bool) -> str | None:
        """Say why this call cannot be judged. `waited` means that the caller has given up waiting for the agent."""
        caller = self.caller
        if caller.failure or not waited or self._heard:
            return caller.failure
        if not caller.answered:
            return (
                f"nobody picked up the SIP call. Its last status was {caller.status}. "
                "Check that the agent is running, or allow it more time with `timeout`"
            )
        answered = f"the SIP call was answered with {caller.status}, but"
        if self._faults:
            return f"{answered} all of its audio was {self._faults[0]}. Try other `codecs` or `srtp` options"
        if caller.over:
            return f"{answered} the far end hung up before any RTP came. Its own log should say why"
        host, port = caller.media.address
        return (
            f"{answered} no RTP came to {host} port {port}. That is most likely NAT or a firewall: "
            "set `address` and `rtp_ports` under `agent.options`, and let UDP in on those ports"
        )

    def _note_signals(self, now_ms: float) -> None:
        self._incoming += [(now_ms, signal) for signal in self.caller.signals]
        self.caller.signals.clear()
