"""Imports of captures, HARs and runs, where stalls have to be told from the sender's own pauses."""

import base64
import json
import random
import struct
import tracemalloc

import dpkt
import pytest
from pytest import approx

from netem import ProfileError, load_profile
from netem.importers import import_recording
from tests.netem.traffic import (
    ADDRESS,
    SECRET,
    capture,
    frame,
    har,
    har_of,
    held,
    imported,
    lap_stalls,
    received,
    rtp,
    timeline,
)

STALL = [(2000, 600)]


def call(count=300, stalls=STALL, lost=(), port=5004, wrap=lambda payload: payload, **options):
    """Opus packets of 20 ms, whose sequence number and timestamp both wrap."""
    return [
        (held(n * 20, stalls), frame(wrap(rtp(65_500 + n, 2**32 - 9600 + n * 960)), port=port, **options))
        for n in range(count)
        if n not in lost
    ]


def replies(stalls=(), spacing_ms=100, count=40, pause_ms=2500, lead_ms=0):
    """Five replies of 100 ms chunks, as (arrived_ms, id), with a little jitter."""
    chance, period_ms = random.Random(1), count * 100 + pause_ms
    return [
        (held(number * period_ms + max(0, n * spacing_ms - lead_ms) + chance.random(), stalls), f"r{number}")
        for number in range(5)
        for n in range(count)
    ]


@pytest.mark.parametrize(
    "content",
    [
        capture(call()),
        capture(call(), nano=True),
        capture(call(), writer=dpkt.pcapng.Writer),
        capture(call(), writer=dpkt.pcapng.Writer)[:-30],
        capture(call())[:-30],
        capture(call(ipv6=True)),
        capture(call(wrap=lambda payload: b"\x40\x00\x00\x1a" + payload)),
        *(capture(call(link_type=link_type), link_type) for link_type in (0, 101, 113, 276)),
    ],
    ids=[
        "pcap",
        "nano",
        "pcapng",
        "cut pcapng",
        "cut pcap",
        "ipv6",
        "turn",
        "loopback",
        "raw",
        "sll",
        "sll2",
    ],
)
def test_a_capture_of_any_kind_shows_its_stall(tmp_path, content):
    result, profile = imported(tmp_path, content)
    assert lap_stalls(result, profile) == [600]
    assert (result.figures["lost"], result.figures["chunk_ms"]) == (0, 20)


def test_each_pcapng_interface_has_its_own_clock_and_link_type(tmp_path):
    def block(kind, body):
        body += bytes(-len(body) % 4)
        return struct.pack(">II", kind, len(body) + 12) + body + struct.pack(">I", len(body) + 12)

    content = block(0x0A0D0D0A, struct.pack(">IHHq", 0x1A2B3C4D, 1, 0, -1)) + block(
        1, struct.pack(">HHI", 1, 0, 0)
    )
    content += block(1, struct.pack(">HHIHHB", 101, 0, 0, 9, 1, 9))
    for at_ms, data in call(link_type=101):
        content += block(6, struct.pack(">IQII", 1, at_ms * 10**6, len(data), len(data)) + data)
    assert lap_stalls(*imported(tmp_path, content)) == [600]


def test_silence_drift_key_presses_and_other_traffic_are_not_the_network(tmp_path):
    frames = []
    for n in range(3000):
        media_ms = n * 20 + n // 500 * 3000
        packet = rtp(n, 0, 101) if 700 <= n < 710 else rtp(n, media_ms * 8, 8)
        frames.append((media_ms * 1.0005, frame(packet)))
    for n in range(200):
        others = (b"\x00\x01" + bytes(18), b"\x80\xc8" + bytes(26), rtp(n, n * 2970, 96, source=9))
        frames += [(n * 33, frame(payload)) for payload in others]
    result, _ = imported(tmp_path, capture(frames))
    assert result.content["traces"]["down"]["delays_ms"] == [0]
    assert result.figures["lost"] == 0
    assert not any("streams" in warning for warning in result.warnings)


def test_loss_becomes_bursts_and_outages(tmp_path):
    lost = {n for n in range(2000) if n % 100 in (50, 51)} | set(range(1000, 1035))
    result, profile = imported(tmp_path, capture(call(2000, stalls=(), lost=lost)))
    assert result.content["down"] == "loss gemodel 1.039% 50%"
    assert lap_stalls(result, profile) == [700]


def test_the_received_stream_is_taken_and_another_can_be(tmp_path):
    content = capture(call(stalls=(), port=1) + call(port=2))
    result, profile = imported(tmp_path, content)
    assert lap_stalls(result, profile) == [600] and "holds 2 streams" in result.warnings[-1]
    assert lap_stalls(*imported(tmp_path, content, stream=1)) == []
    with pytest.raises(ProfileError, match="no stream 3"):
        imported(tmp_path, content, stream=3)


SENDERS = {
    "threes": lambda n, chance: n // 3 * 60 + 40,
    "tens": lambda n, chance: n // 10 * 200 + 180,
    "jitter": lambda n, chance: n * 20 + chance.uniform(0, 70),
}


@pytest.mark.parametrize("sender", SENDERS)
@pytest.mark.parametrize("trouble", [{"stalls": [(9000, 160)]}, {"stalls": (), "lost": range(450, 458)}])
def test_a_senders_own_clumps_and_jitter_do_not_outweigh_a_stall(tmp_path, sender, trouble):
    chance = random.Random(0)
    sent = [(SENDERS[sender](n, chance), frame(rtp(n, n * 960), port=1)) for n in range(700)]
    assert lap_stalls(*imported(tmp_path, capture(sent + call(700, port=2, **trouble)))) == [160]


@pytest.mark.parametrize("ipv6", [False, True])
def test_a_stream_that_passed_routers_is_the_received_one_however_smooth_or_short(tmp_path, ipv6):
    content = capture(call(port=1, ttl=128, ipv6=ipv6) + call(100, stalls=(), port=2, ttl=52, ipv6=ipv6))
    assert imported(tmp_path, content)[0].figures["received"] == 100


@pytest.mark.parametrize("lost", [range(100, 115), range(115, 130), range(108, 122)])
def test_an_outage_that_loses_some_packets_and_queues_the_rest_is_one_stall(tmp_path, lost):
    assert lap_stalls(*imported(tmp_path, capture(call(lost=lost)))) == [600]


def as_run(arrivals, named=True):
    return timeline(received(at_ms, reply if named else None, 100.0) for at_ms, reply in arrivals)


FORMS = {
    "har": har,
    "binary har": lambda arrivals: har(arrivals, binary=True),
    "narrowband har": lambda arrivals: har(arrivals, size=800),
    "run": as_run,
    "run without ids": lambda arrivals: as_run(arrivals, named=False),
}


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize(("lead_ms", "pause_ms"), [(0, 2500), (300, 600)])
def test_stalls_are_found_and_pauses_between_replies_are_not(tmp_path, form, lead_ms, pause_ms):
    stalls = [(1000, 700), (2 * (4000 + pause_ms) + 1000, 1500)]
    result, profile = imported(tmp_path, FORMS[form](replies(stalls, lead_ms=lead_ms, pause_ms=pause_ms)))
    assert lap_stalls(result, profile) == approx([700, 1500], abs=10)
    assert not any("ahead" in warning for warning in result.warnings)


@pytest.mark.parametrize("form", ["har", "binary har", "run", "run without ids"])
@pytest.mark.parametrize("spacing_ms", [1, 25])
def test_an_agent_far_ahead_of_real_time_warns_and_makes_no_stall(tmp_path, form, spacing_ms):
    result, profile = imported(tmp_path, FORMS[form](replies(spacing_ms=spacing_ms)))
    assert "far ahead" in result.warnings[0]
    assert lap_stalls(result, profile) == []


def protobuf(number, data):
    size = [len(data)] if len(data) < 128 else [len(data) & 127 | 128, len(data) >> 7]
    return bytes([number << 3 | 2, *size]) + data


def as_gemini(**content):
    return json.dumps({"serverContent": content}, indent=2).encode()


SAMPLES = random.Random(0).randbytes(4800)
# Audio, an event in the middle of a reply, and the event that ends it.
BINARY_FRAMES = {
    "pipecat": (
        protobuf(2, protobuf(2, b"TTSAudioRawFrame#1") + protobuf(3, SAMPLES) + b"\x28\x01"),
        protobuf(4, protobuf(1, b'{"label": "rtvi-ai", "type": "bot-tts-text", "data": {"text": "Hi"}}')),
        protobuf(4, protobuf(1, b'{"label": "rtvi-ai", "type": "bot-stopped-speaking"}')),
    ),
    "gemini": (
        as_gemini(modelTurn={"parts": [{"inlineData": {"data": base64.b64encode(SAMPLES).decode()}}]}),
        as_gemini(outputTranscription={"text": "Hi"}),
        as_gemini(turnComplete=True),
    ),
}


@pytest.mark.parametrize("vendor", BINARY_FRAMES)
def test_events_in_binary_frames_are_not_audio_and_end_replies(tmp_path, vendor):
    audio, words, done = BINARY_FRAMES[vendor]
    arrivals, messages = replies([(1000, 700)]), []
    for n, (at_ms, _) in enumerate(arrivals):
        messages += [(at_ms, audio), (at_ms, done if n % 40 == 39 else words)]
    assert imported(tmp_path, har_of(messages))[0] == imported(tmp_path, har(arrivals))[0]


def test_bare_audio_is_audio_whatever_its_first_byte(tmp_path):
    messages = [(n * 100, bytes([n]) + SAMPLES[1:]) for n in range(256)]
    figures = imported(tmp_path, har_of(messages))[0].figures
    assert (figures["received"], figures["chunk_ms"]) == (256, 100)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be", "cp1252"])
def test_a_har_reads_alike_however_it_was_saved_and_whatever_its_pages_hold(tmp_path, monkeypatch, encoding):
    clean = har(replies(STALL, count=8), size=120)
    expected = imported(tmp_path, clean)[0]
    monkeypatch.setattr("netem.importers.har._BLOCK_BYTES", 61)
    odd = clean.replace('"pong"', r'"é \ud83d\ude00 \udc00 \\udp"')
    assert imported(tmp_path, odd.encode(encoding))[0] == expected


def test_a_har_is_not_held_in_memory(tmp_path, monkeypatch):
    monkeypatch.setattr("netem.importers.har._BLOCK_BYTES", 2**16)
    imported(tmp_path, har(replies(count=2)))  # so that no import is counted
    size_bytes = (tmp_path / "large").write_text(har(replies(), size=19_200))
    tracemalloc.start()
    import_recording(tmp_path / "large")
    _, peak_bytes = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak_bytes < size_bytes / 4


def test_a_run_of_format_2_gives_what_format_1_does(tmp_path):
    header, *records = map(json.loads, as_run(replies(STALL)).splitlines())
    new = [{**header, "format": 2, "media": {"rtp": None}}, {"type": "unheard_of", "events": 3}, *records]
    content = "\n".join(map(json.dumps, new))
    assert imported(tmp_path, content)[0] == imported(tmp_path, as_run(replies(STALL)))[0]


def test_an_agent_that_sends_a_sentence_at_a_time_makes_no_stall(tmp_path):
    result, profile = imported(tmp_path, as_run([(n // 20 * 2000 + n % 20, "r") for n in range(200)]))
    assert lap_stalls(result, profile) == [] and "far ahead" in result.warnings[0]


def test_a_pause_inside_a_reply_and_a_slow_agent_are_not_stalls(tmp_path):
    assert lap_stalls(*imported(tmp_path, as_run([(n * 100 + n // 30 * 900, "r") for n in range(90)]))) == []
    assert lap_stalls(*imported(tmp_path, as_run(replies(spacing_ms=125)))) == []


def test_a_stall_over_the_end_of_a_reply_keeps_its_length(tmp_path):
    assert lap_stalls(*imported(tmp_path, as_run(replies([(3700, 900)])))) == approx([900], abs=2)


def test_a_freeze_of_the_gate_is_no_stall(tmp_path):
    records = [received(held(n * 40, [(2000, 1500), (6000, 400)])) for n in range(250)]
    records.insert(50, {"type": "stall", "at_ms": 2000, "duration_ms": 1495})
    assert lap_stalls(*imported(tmp_path, timeline(records))) == [400]


def test_a_webrtc_run_in_a_folder_with_its_last_line_cut_off(tmp_path):
    records = [
        received(held(n * 20, STALL), None, 20.0, sequence=n, media_ms=n * 20) for n in range(300) if n != 9
    ]
    (tmp_path / "timeline.jsonl").write_text(timeline(records)[:-20])
    result = import_recording(tmp_path)
    assert (result.figures["received"], result.figures["lost"]) == (298, 1)
    assert max(result.content["traces"]["down"]["delays_ms"]) == 600


def test_a_run_over_a_known_network_gives_that_network_back(tmp_path):
    known = load_profile("delay 80ms 10ms rate 4mbit stall 300ms 900ms every 10s at 2s")
    send = known.stream("down", 0).send
    result, profile = imported(tmp_path, timeline(received(send(n * 40.0, 2700)) for n in range(2000)))
    expected = sorted(end - start for start, end in known.stalls("down", 0, 80_000))
    # A stall shows only from the first chunk that it catches.
    assert lap_stalls(result, profile) == approx([ms - 20 for ms in expected], abs=40)
    assert result.warnings == []


@pytest.mark.parametrize(
    "content", [capture(call()), har(replies()), as_run(replies())], ids=["rtp", "har", "run"]
)
def test_nothing_private_is_kept(tmp_path, content):
    kept = repr(imported(tmp_path, content)[0])
    assert SECRET not in kept and ADDRESS not in kept and "AAAA" not in kept


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (capture([(0, frame(b"hello"))]), "no RTP"),
        (capture(call(), 127), "link type 127"),
        (har(replies())[:5000], "cut off"),
        ('{"log": {"entries": [{"request": {}}]}}', "no WebSocket messages"),
        (har([]), "too few"),
        (timeline([]), "too few"),
        (timeline([]).replace('"format": 1', '"format": 3'), "Upgrade"),
        (timeline([]) + "{oops\n{}\n", "line 2"),
    ],
    ids=lambda value: value[:20] if isinstance(value, str) else "capture",
)
def test_a_file_that_cannot_be_imported_says_why(tmp_path, content, message):
    with pytest.raises(ProfileError, match=message) as error:
        imported(tmp_path, content)
    assert SECRET not in str(error.value)
