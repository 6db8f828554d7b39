"""Traffic to send through shapers, and recordings made up to import."""

import base64
import io
import json
import struct

import dpkt

from netem import Profile, load_profile
from netem.importers import import_recording

SECRET = "sk-very-secret"
ADDRESS = "203.0.113.77"


def delays(spec, count=20_000, spacing_ms=1000.0, size=100, direction="down", seed=1):
    profile = load_profile(spec) if isinstance(spec, str) else spec
    send = profile.stream(direction, seed).send
    return [send(n * spacing_ms, size) - n * spacing_ms for n in range(count)]


def fates(spec, count=40_000, spacing_ms=20.0, size=100, seed=1):
    profile = load_profile(spec) if isinstance(spec, str) else spec
    send = profile.datagrams("down", seed).send
    return [send(n * spacing_ms, size) for n in range(count)]


def traced(**trace):
    return Profile.from_dict({"format": 1, "name": "traced", "parts": [{"traces": {"down": trace}}]})


def imported(folder, content, **options):
    """The import of `content`, and the profile as loaded from the file that it writes."""
    (folder / "recording").write_bytes(content.encode() if isinstance(content, str) else content)
    result = import_recording(folder / "recording", **options)
    (folder / "out.yaml").write_text(result.to_yaml())
    return result, load_profile("out.yaml", folder)


def lap_stalls(result, profile):
    """The lengths of the stalls in one lap of an imported trace, shortest first."""
    lap_ms = result.figures["duration_ms"]
    return sorted(
        round(end - start) for start, end in profile.stalls("down", 0, 2 * lap_ms) if start >= lap_ms
    )


def held(at_ms, stalls):
    """When something sent at `at_ms` arrives, if each (start, length) holds everything back."""
    return next((start + length for start, length in stalls if start <= at_ms < start + length), at_ms)


def linux_ping(round_trips, interval_s=1.0, stamps=False, first=1):
    lines = [f"PING {ADDRESS} ({ADDRESS}) 56(84) bytes of data."]
    for n, ms in enumerate(round_trips):
        if ms is not None:
            stamp = f"[{1_700_000_000 + n * interval_s + ms / 1000:.6f}] " if stamps else ""
            lines.append(
                f"{stamp}64 bytes from {ADDRESS}: icmp_seq={(n + first) % 65536} ttl=57 time={ms} ms"
            )
    sent, received = len(round_trips), len(lines) - 1
    lines += [
        "",
        f"--- {ADDRESS} ping statistics ---",
        f"{sent} packets transmitted, {received} received, {100 - 100 * received // sent}% packet loss, "
        f"time {round((sent - 1) * interval_s * 1000)}ms",
        "rtt min/avg/max/mdev = 1.0/2.0/3.0/0.5 ms",
    ]
    return "\n".join(lines) + "\n"


def rtp(sequence, timestamp, payload_type=111, source=7):
    header = struct.pack(">BBHII", 0x80, payload_type, sequence % 2**16, timestamp % 2**32, source)
    return header + SECRET.encode()


def frame(payload, link_type=1, port=5004, ipv6=False, ttl=64):
    udp = dpkt.udp.UDP(sport=port, dport=6000, ulen=8 + len(payload), data=payload)
    if ipv6:
        packet = dpkt.ip6.IP6(src=b"\x01" * 16, dst=b"\x02" * 16, nxt=17, plen=len(udp), hlim=ttl, data=udp)
    else:
        packet = dpkt.ip.IP(src=bytes([203, 0, 113, 77]), dst=bytes([192, 0, 2, 1]), p=17, ttl=ttl, data=udp)
    if link_type == 1:
        return bytes(dpkt.ethernet.Ethernet(type=0x86DD if ipv6 else 0x800, data=packet))
    return bytes({0: 4, 101: 0, 113: 16, 276: 20}[link_type]) + bytes(packet)


def capture(frames, link_type=1, writer=dpkt.pcap.Writer, **options):
    """A capture of (arrived_ms, frame) pairs, written by dpkt."""
    file = io.BytesIO()
    out = writer(file, linktype=link_type, **options)
    for at_ms, data in sorted(frames, key=lambda pair: pair[0]):
        out.writepkt(data, ts=1_700_000_000 + at_ms / 1000)
    return file.getvalue()


def har(arrivals, size=4800, binary=False):
    """A HAR of (arrived_ms, reply id) pairs. 4800 bytes are 100 ms."""
    audio = base64.b64encode(bytes(size)).decode()
    messages = [
        {"type": "send", "time": 1.7e9, "opcode": 1, "data": json.dumps({"key": SECRET, "audio": audio})}
    ]
    for at_ms, reply in arrivals:
        event = {"type": "response.output_audio.delta", "response_id": reply, "delta": audio}
        data = audio if binary else json.dumps(event)
        messages.append({"type": "receive", "time": 1.7e9 + at_ms / 1000, "opcode": 1 + binary, "data": data})
    request = {"url": f"wss://{ADDRESS}/?key={SECRET}", "cookies": [{"name": "id", "value": SECRET}]}
    chat = [{"type": "receive", "time": 1.7e9 + n * 3, "opcode": 1, "data": "pong"} for n in range(300)]
    entries = [
        {"request": request},
        {"_webSocketMessages": chat},
        {"request": request, "_webSocketMessages": messages},
    ]
    return json.dumps({"log": {"version": "1.2", "entries": entries}}, indent=1)


def har_of(messages):
    """A HAR of (arrived_ms, bytes) pairs, each received as a binary frame."""
    frames = [
        {
            "type": "receive",
            "time": 1.7e9 + at_ms / 1000,
            "opcode": 2,
            "data": base64.b64encode(data).decode(),
        }
        for at_ms, data in messages
    ]
    return json.dumps({"log": {"entries": [{"_webSocketMessages": frames}]}})


def received(at_ms, reply=None, duration_ms=40.0, **more):
    event = {"type": "audio", "reply": reply, "duration_ms": duration_ms, **more}
    return {
        "type": "received",
        "arrived_ms": at_ms,
        "at_ms": at_ms * 2,
        "bytes": 2700,
        "wire": SECRET,
        "events": [event],
    }


def timeline(records):
    return "".join(
        json.dumps(record) + "\n" for record in [{"type": "header", "format": 1, "url": ADDRESS}, *records]
    )
