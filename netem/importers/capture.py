"""Reads the UDP datagrams in a pcap or pcapng file."""

import struct
from collections.abc import Iterator
from typing import Any, NamedTuple

from netem.errors import ProfileError

_PCAPNG = b"\x0a\x0d\x0d\x0a"
# By magic number: the byte order, and the milliseconds in one unit of a stamp's fraction.
_PCAP = {
    b"\xa1\xb2\xc3\xd4": (">", 1e-3),
    b"\xd4\xc3\xb2\xa1": ("<", 1e-3),
    b"\xa1\xb2\x3c\x4d": (">", 1e-6),
    b"\x4d\x3c\xb2\xa1": ("<", 1e-6),
}
_ETHERNET = 1
# The bytes ahead of the IP header, by link type: loopback, raw IP, and Linux's `any` device.
_LINK_HEADER_BYTES = {0: 4, 108: 4, 12: 0, 14: 0, 101: 0, 228: 0, 229: 0, 113: 16, 276: 20}

_Frame = tuple[float, int, bytes]  # arrived_ms, link type, data


class Datagram(NamedTuple):
    """Holds one captured UDP datagram. `flow` is its source address and port, then its destination's."""

    arrived_ms: float
    flow: tuple[object, ...]
    payload: bytes
    ttl: int = 0  # or IPv6's hop limit
    tcp: bool = False  # it is a TCP segment


def is_capture(data: bytes) -> bool:
    """Return whether a file that begins with these bytes is a pcap or pcapng capture."""
    return data[:4] in _PCAP or data[:4] == _PCAPNG


# The containers are walked here because dpkt's reader gives every pcapng interface the link type and the
# clock of the first one, and cannot tell a file that was cut off from a damaged one.
def _pcap_frames(data: bytes) -> Iterator[_Frame]:
    order, unit_ms = _PCAP[data[:4]]
    offset = 24
    while offset + 16 <= len(data):
        (link_type,) = struct.unpack_from(order + "I", data, 20)
        seconds, fraction, size, _ = struct.unpack_from(order + "IIII", data, offset)
        if size > 2**24:
            raise ProfileError(f"the capture is damaged at byte {offset}.")
        offset += 16 + size
        if offset <= len(data):
            yield seconds * 1000 + fraction * unit_ms, link_type & 0xFFFF, data[offset - size : offset]


def _interface(body: bytes, order: str) -> tuple[int, float]:
    """An interface's link type, and the milliseconds in one tick of its clock."""
    tick_ms, offset = 1e-3, 8
    while offset + 5 <= len(body):
        code, size, value = struct.unpack_from(order + "HHB", body, offset)
        if code == 9:  # if_tsresol
            tick_ms = 1000 / (2 if value & 0x80 else 10) ** (value & 0x7F)
        offset += 4 + (size + 3) // 4 * 4
    return struct.unpack_from(order + "H", body)[0], tick_ms


def _pcapng_frames(data: bytes) -> Iterator[_Frame]:
    order, offset = "<", 0
    interfaces: list[tuple[int, float]] = []
    while offset + 12 <= len(data):
        if data[offset : offset + 4] == _PCAPNG:
            order, interfaces = ">" if data[offset + 8] == 0x1A else "<", []
        kind, size = struct.unpack_from(order + "II", data, offset)
        if size < 12 or size % 4 or size > 2**28:
            raise ProfileError(f"the capture is damaged at byte {offset}.")
        if offset + size > len(data):
            return
        body = data[offset + 8 : offset + size - 4]
        if kind == 1 and len(body) >= 8:
            interfaces.append(_interface(body, order))
        elif kind == 6 and len(body) >= 20:
            number, high, low, captured = struct.unpack_from(order + "IIII", body)
            if number < len(interfaces):
                link_type, tick_ms = interfaces[number]
                yield (high << 32 | low) * tick_ms, link_type, body[20 : 20 + captured]
        offset += size


def datagrams(data: bytes, *, tcp: bool = False) -> Iterator[Datagram]:
    """Yield the UDP datagrams, and with `tcp` the TCP segments too. A last packet that is cut off is left out."""
    import dpkt

    readable, unknown = False, None
    for arrived_ms, link_type, frame in _pcapng_frames(data) if data[:4] == _PCAPNG else _pcap_frames(data):
        if link_type != _ETHERNET and link_type not in _LINK_HEADER_BYTES:
            unknown = link_type
            continue
        readable = True
        try:
            if link_type == _ETHERNET:
                packet: Any = dpkt.ethernet.Ethernet(frame).data
            else:
                frame = frame[_LINK_HEADER_BYTES[link_type] :]
                packet = (dpkt.ip6.IP6 if frame[0] >> 4 == 6 else dpkt.ip.IP)(frame)
        except Exception:  # dpkt raises errors of many kinds on a malformed frame, which is not ours to judge
            continue
        inner: Any = getattr(packet, "data", None)
        is_tcp = isinstance(inner, dpkt.tcp.TCP)
        if isinstance(inner, dpkt.udp.UDP) or (tcp and is_tcp):
            ttl = packet.hlim if isinstance(packet, dpkt.ip6.IP6) else packet.ttl
            flow = (packet.src, inner.sport, packet.dst, inner.dport)
            yield Datagram(arrived_ms, flow, bytes(inner.data), ttl, is_tcp)
    if unknown is not None and not readable:
        raise ProfileError(
            f"the capture has link type {unknown}, which cannot be read. "
            "Capture on an Ethernet, loopback or `any` interface, and not in monitor mode."
        )
