"""Sorts a capture's RTP into calls, by its SIP where there is any and else by its addresses."""

import contextlib
import ipaddress
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from math import inf

from gate.importers.capture_sip import Endpoint, SipCall, SipLog
from gate.importers.capture_streams import Flow
from gate.model.stretches import Stretch, joined
from netem.importers.capture import datagrams
from player.rtp import Datagram, Packet, is_rtp

# With no SIP to say so, ports are taken to serve a new call when a new source follows a silence this long.
_NEW_CALL_MS = 5000.0
_TURN_CHANNEL_BYTES = 4
_KEY_PACKET_MS = 50.0


@dataclass
class CapturedCall:
    """One call. With SIP, side 0 placed it and side 1 answered it. Without, side 0 sent the first packet."""

    sip: SipCall | None = None
    sent_by: tuple[list[Flow], list[Flow]] = field(default_factory=lambda: ([], []))

    @cached_property
    def start_ms(self) -> float:
        """When its first RTP packet came."""
        return min(flow.span_ms[0] for flows in self.sent_by for flow in flows)

    @cached_property
    def end_ms(self) -> float:
        """When its last RTP packet came, or the BYE that followed."""
        last_ms = max(flow.span_ms[1] for flows in self.sent_by for flow in flows)
        bye_ms = self.sip.ended_ms if self.sip else inf
        return max(last_ms, bye_ms) if bye_ms < inf else last_ms

    @property
    def duration_ms(self) -> float:
        """How long it lasted."""
        return self.end_ms - self.start_ms

    @property
    def is_whole(self) -> bool:
        """Whether the capture shows its set-up, and so who placed it."""
        return self.sip is not None and self.sip.from_start

    def packets(self, side: int) -> list[tuple[float, Packet]]:
        """Return a side's packets, each with its arrival since the call's start."""
        answered_ms = self.sip.answered_ms if self.sip and self.is_whole else inf
        arrivals = sorted(
            (each for flow in self.sent_by[side] for each in flow.packets()), key=lambda each: each[0]
        )
        return [
            (at_ms - self.start_ms, replace(packet, early=True) if at_ms < answered_ms < inf else packet)
            for at_ms, packet in arrivals
        ]

    def keys(self, side: int) -> list[Stretch]:
        """Return when a side held a key down, since the call's start."""
        times_ms = (at_ms - self.start_ms for flow in self.sent_by[side] for at_ms in flow.keys_ms())
        return joined((Stretch(at_ms, at_ms + _KEY_PACKET_MS) for at_ms in times_ms), _KEY_PACKET_MS)

    def address(self, side: int) -> str:
        """Return where a side's audio came from or went to, as text."""
        own, other = self.sent_by[side], self.sent_by[1 - side]
        host, port = own[0].source if own else other[0].destination
        assert isinstance(host, bytes)
        return f"{ipaddress.ip_address(host)} port {port}"


def find_calls(data: bytes) -> list[CapturedCall]:
    """Return the calls in the order in which they began, and last those with no RTP. Raise ProfileError if damaged."""
    log = SipLog()
    arrivals: list[tuple[float, Endpoint, Endpoint, Datagram]] = []
    for captured in datagrams(data, tcp=True):
        at_ms, flow, payload = captured[:3]
        if captured.tcp:
            log.segment(at_ms, flow, payload)
            continue
        log.datagram(at_ms, payload)
        if payload and payload[0] >> 6 == 1:
            payload = payload[_TURN_CHANNEL_BYTES:]
        if is_rtp(payload):
            with contextlib.suppress(ValueError):
                arrivals.append((at_ms, flow[:2], flow[2:], Datagram.parse(payload)))
    arrivals.sort(key=lambda arrival: arrival[0])
    signalled: defaultdict[tuple[SipCall, int], dict[object, Flow]] = defaultdict(dict)
    unsignalled: defaultdict[frozenset[Endpoint], list[tuple[float, Endpoint, Endpoint, Datagram]]] = (
        defaultdict(list)
    )
    for arrival in arrivals:
        at_ms, source, destination, datagram = arrival
        # Behind NAT only one end of a flow is an address that SDP names.
        receiver, sender = log.announcement(destination, at_ms), log.announcement(source, at_ms)
        if receiver and sender and receiver.call is not sender.call:
            receiver, sender = (receiver, None) if receiver.at_ms >= sender.at_ms else (None, sender)
        if (named := receiver or sender) is None:
            unsignalled[frozenset((source, destination))].append(arrival)
            continue
        flows = signalled[named.call, 1 - named.side if receiver else named.side]
        if (source, destination) not in flows:
            flows[source, destination] = Flow(source, destination)
        flows[source, destination].arrivals.append((at_ms, datagram))
        for one in filter(None, (sender, receiver)):
            flows[source, destination].formats |= one.audio.named
    calls: dict[SipCall, CapturedCall] = {}
    for (sip, side), flows in signalled.items():
        calls.setdefault(sip, CapturedCall(sip)).sent_by[side].extend(
            _one_path(list(flows.values()), sip, log)
        )
    found = [*calls.values(), *(call for between in unsignalled.values() for call in _by_silences(between))]
    heard = sorted((call for call in found if any(call.sent_by)), key=lambda call: call.start_ms)
    return [
        *heard,
        *map(CapturedCall, log.answered_without({end for arrival in arrivals for end in arrival[1:3]})),
    ]


def _one_path(flows: list[Flow], call: SipCall, log: SipLog) -> list[Flow]:
    """A capture at a media relay holds the same audio going in and out. Keep what goes to the listener itself.

    That is the address which was announced first, since the relay then puts its own in its place.
    """
    kept: list[Flow] = []
    for flow in sorted(flows, key=lambda flow: log.first_announced_ms(flow.destination, call)):
        start_ms, end_ms = flow.span_ms
        shared_ms = sum(max(0.0, min(end_ms, k.span_ms[1]) - max(start_ms, k.span_ms[0])) for k in kept)
        if flow.is_rtp and shared_ms <= (end_ms - start_ms) / 2:
            kept.append(flow)
    return sorted(kept, key=lambda flow: flow.span_ms)


def _by_silences(arrivals: list[tuple[float, Endpoint, Endpoint, Datagram]]) -> Iterator[CapturedCall]:
    """Split what passed between two endpoints into calls."""
    calls: list[dict[Endpoint, Flow]] = []
    sources: set[int] = set()
    last_ms = -inf
    for at_ms, source, destination, datagram in arrivals:
        if at_ms > last_ms + _NEW_CALL_MS and datagram.source not in sources:
            calls.append({source: Flow(source, destination), destination: Flow(destination, source)})
            sources.clear()
        calls[-1][source].arrivals.append((at_ms, datagram))
        sources.add(datagram.source)
        last_ms = at_ms
    for flows in calls:
        call = CapturedCall()
        for side, flow in enumerate(flows.values()):
            call.sent_by[side].extend([flow] if flow.is_rtp else [])
        yield call
