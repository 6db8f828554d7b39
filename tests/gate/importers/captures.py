"""Captures of SIP calls, written by dpkt."""

import socket

import dpkt

from tests.netem.traffic import capture


def write_capture(path, *wires, writer=dpkt.pcap.Writer):
    """Write what `sip_call` saw on the wire: entries of a time, a source, a destination and a payload."""
    path.write_bytes(
        capture([(at_ms, _frame(*rest)) for wire in wires for at_ms, *rest in wire], writer=writer)
    )
    return path


def _frame(source, destination, payload):
    udp = dpkt.udp.UDP(sport=source[1], dport=destination[1], ulen=8 + len(payload), data=payload)
    packet = dpkt.ip.IP(src=socket.inet_aton(source[0]), dst=socket.inet_aton(destination[0]), p=17, data=udp)
    return bytes(dpkt.ethernet.Ethernet(type=0x800, data=packet))
