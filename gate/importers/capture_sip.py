"""Reads the SIP in a capture: who called whom, when, and where each side wanted its audio."""

import contextlib
import ipaddress
import re
from collections import defaultdict
from dataclasses import dataclass, field
from math import inf
from typing import NamedTuple

from sipmessage import Request, Response

from gate.protocols.sip import messages, sdp

Endpoint = tuple[object, ...]  # a packed IP address and a port
PLACED, ANSWERED = 0, 1  # the two sides of a call, by what each did

_FIRST_LINE = re.compile(rb"\s*(SIP/2\.0 \d|[A-Z]+ \S+ SIP/2\.0\s)")
# RTP can overtake the SDP that announces it.
_OVERTAKING_MS = 1000.0


@dataclass(eq=False)
class SipCall:
    """What the signalling shows of one call. Times are the capture's."""

    first_tag: str  # of the side that sent the first INVITE in the capture
    from_start: bool  # that INVITE set the call up, so its sender really placed the call
    answered_ms: float = inf
    ended_ms: float = inf
    ended_by: int | None = None
    transfers: dict[str, tuple[float, int, str]] = field(default_factory=dict)  # when, by whom and to whom


class Announcement(NamedTuple):
    """A session description in which one side of a call says where it takes audio."""

    at_ms: float
    call: SipCall
    side: int
    audio: sdp.Section


class SipLog:
    """Takes a capture's packets in order, and keeps the calls in them."""

    def __init__(self) -> None:
        self.calls: dict[str, SipCall] = {}
        self._announced: defaultdict[Endpoint, list[Announcement]] = defaultdict(list)
        self._streams: dict[object, bytearray] = {}

    def datagram(self, at_ms: float, payload: bytes) -> None:
        """Take a UDP payload, which need not be SIP."""
        if _FIRST_LINE.match(payload):
            with contextlib.suppress(ValueError):  # a damaged message only leaves less known
                self._message(at_ms, messages.parse(payload))

    def segment(self, at_ms: float, flow: object, payload: bytes) -> None:
        """Take a TCP payload, which need not be SIP."""
        if _FIRST_LINE.match(payload):
            self._streams[flow] = bytearray()
        if (stream := self._streams.get(flow)) is not None:
            stream += payload
            while message := messages.take_message(stream):
                self.datagram(at_ms, message)

    def announcement(self, endpoint: Endpoint, at_ms: float) -> Announcement | None:
        """Return the description that an endpoint stood under at some moment."""
        found = self._announced.get(endpoint, [])
        before = next((one for one in reversed(found) if one.at_ms <= at_ms), None)
        if before and at_ms < before.call.ended_ms + _OVERTAKING_MS:
            return before
        return next((one for one in found if at_ms < one.at_ms < at_ms + _OVERTAKING_MS), before)

    def answered_without(self, endpoints: set[Endpoint]) -> list[SipCall]:
        """Return the calls that were answered, and whose SDP names none of these endpoints."""
        named = {one.call for endpoint in endpoints for one in self._announced.get(endpoint, [])}
        return [call for call in self.calls.values() if call.answered_ms < inf and call not in named]

    def first_announced_ms(self, endpoint: Endpoint, call: SipCall) -> float:
        """Return when a call's SDP first named an endpoint; infinity if it never did."""
        return next((one.at_ms for one in self._announced.get(endpoint, []) if one.call is call), inf)

    def _message(self, at_ms: float, message: Request | Response) -> None:
        method, asks = message.cseq.method, isinstance(message, Request)
        if method == "INVITE" and message.call_id not in self.calls:
            from_start = not asks or not messages.tag(message, "To")
            self.calls[message.call_id] = SipCall(messages.tag(message, "From"), from_start)
        if (call := self.calls.get(message.call_id)) is None:
            return
        side = PLACED if (messages.tag(message, "From") == call.first_tag) == asks else ANSWERED
        if isinstance(message, Response):
            if method == "INVITE" and 200 <= message.code < 300:
                call.answered_ms = min(call.answered_ms, at_ms)
        elif method == "BYE" and call.ended_by is None:
            call.ended_ms, call.ended_by = at_ms, side
        elif method == "REFER":
            to = "".join(messages.addresses(message, "Refer-To")[:1])[:200]
            call.transfers.setdefault(message.headers["CSeq"], (at_ms, side, to))
        if audio := sdp.audio_in(sdp.sections(message.body)):
            endpoint = (ipaddress.ip_address(audio.host).packed, audio.port)
            self._announced[endpoint].append(Announcement(at_ms, call, side, audio))
