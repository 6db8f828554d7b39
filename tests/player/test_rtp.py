import struct

import numpy as np
import pytest
from aiortc.rtp import RtpPacket

from player import Chunk, JitterBuffer, NullDevice, Reply, Rule
from player.rtp import CODECS, KEYS, Datagram, RtpClock, is_rtp
from player.rtp_decoder import RtpDecoder
from player.rtp_sender import RtpSender


def vowel(rate, seconds=1):
    turns = 2 * np.pi * 130 * np.arange(rate * seconds) / rate
    return (5000 * np.sin(turns) + 2500 * np.sin(3 * turns + 1)).astype(np.int16)


def packets(codec):
    sender = RtpSender(codec)
    return [packet for frame in np.split(vowel(sender.rate), 50) for packet in sender.packets(frame)]


def heard(sent, lost=()):
    """The sound from the first packet on, and its rate."""
    player, reply = JitterBuffer(Rule.parse("jitter")), Reply(None, 0, 0)
    for n, packet in enumerate(sent):
        if n not in lost:
            player.feed(
                n * 20, Chunk(20, ((0, 20),), 0, n * 20, n, packet.payload, codec=packet.codec), reply
            )
    player.advance(1e9)
    rate = CODECS[sent[0].codec].rate
    sound = NullDevice(player.played, RtpDecoder(rate).read, rate).pull(player.played[-1].end_ms)
    return sound[round(player.played[0].start_ms * rate / 1000) :].astype(float), rate


def test_counters_wrap_and_a_new_source_or_numbering_carries_on():
    clock = RtpClock()
    wrapped = [
        clock.place(7, (65_534 + n) % 2**16, (2**32 - 1920 + 960 * n) % 2**32) for n in (0, 1, 3, 2, 4)
    ]
    assert wrapped == [(0, 0), (1, 20), (3, 60), (2, 40), (4, 80)]
    assert clock.place(8, 500, 456) == (5, 100)
    assert clock.place(8, 400, 456 + 960) == (6, 120)
    assert clock.place(8, 30_000, 0) == (7, 140)
    assert [clock.place(8, 30_001 + n, 160 * n, 8000) for n in (0, 1)] == [(8, 160), (9, 180)]


def test_packets_without_audio_leave_no_hole_in_the_numbering():
    clock, numbers = RtpClock(), []
    for sequence in range(2000):
        if sequence % 3 == 1:
            clock.skip(7, sequence)
            clock.skip(7, sequence)
        elif sequence != 1998:
            numbers.append(clock.place(7, sequence, sequence * 160, 8000)[0])
    assert numbers == list(range(len(numbers)))


def test_the_wire_format_agrees_with_aiortc():
    ours = Datagram(8, 77, 70_000, 2**32 + 5, b"abc", marker=True)
    theirs = RtpPacket.parse(bytes(ours))
    assert (theirs.payload_type, theirs.ssrc, theirs.sequence_number, theirs.timestamp) == (8, 77, 4464, 5)
    theirs.csrc, theirs.padding_size = [1, 2], 3
    assert Datagram.parse(theirs.serialize()) == (8, 77, 4464, 5, b"abc", True)
    extended = b"\x90" + bytes(ours)[1:12] + b"\xbe\xde\0\1" + bytes(4) + b"abc"
    assert Datagram.parse(extended).payload == b"abc"
    with pytest.raises(ValueError, match="shorter"):
        Datagram.parse(extended[:17])
    assert not is_rtp(b"\x80\xc8" + bytes(26))


@pytest.mark.parametrize("codec", CODECS)
def test_a_lost_packet_is_made_up_without_a_click(codec):
    sent = packets(codec)
    assert sent[1].timestamp == CODECS[codec].clock_hz // 50
    (whole, rate), (mended, _) = heard(sent), heard(sent, lost={25})
    hole = slice(rate // 2, rate // 2 + rate // 50)
    assert whole.std() == pytest.approx(vowel(rate).std(), rel=0.1)
    assert mended[hole].std() > 0.3 * whole[hole].std()
    assert np.abs(np.diff(mended)).max() < 2 * np.abs(np.diff(whole)).max()


@pytest.mark.parametrize("codec", ["pcmu", "g722"])
def test_concealment_follows_the_pitch_and_fades_to_silence(codec):
    sent = packets(codec)
    (whole, rate), (mended, _) = heard(sent), heard(sent, lost=range(25, 30))
    first = slice(rate // 2, rate // 2 + rate // 100)
    assert (mended - whole)[first].std() < 0.15 * whole[first].std()
    assert not mended[rate * 56 // 100 : rate * 60 // 100].any()


@pytest.mark.parametrize("codecs", [("pcma", "opus"), ("opus", "pcmu"), ("pcmu", "g722")])
def test_a_change_of_codec_keeps_the_rate_and_the_length_of_each_packet(codecs):
    decoder = RtpDecoder()
    frames = [decoder.decode(packet.payload, codec) for codec in codecs for packet in packets(codec)]
    assert {len(frame) for frame in frames} == {CODECS[codecs[0]].rate // 50}
    assert np.concatenate(frames[60:]).std() == pytest.approx(vowel(8000).std(), rel=0.1)


def pressed(key, **settings):
    sender = RtpSender()
    sender.use("pcmu", **settings)
    sent = sender.packets(np.zeros(160, np.int16))
    sender.press(key)
    return sent + [packet for _ in range(8) for packet in sender.packets(np.zeros(160, np.int16))]


def test_a_key_is_one_event_whose_end_is_sent_three_times():
    sent = pressed("#", key_events=True)
    assert [packet.sequence for packet in sent] == list(range(9))
    keys = [packet for packet in sent if packet.codec == KEYS]
    assert [(packet.timestamp, packet.marker) for packet in keys] == [(160, True)] + [(160, False)] * 6
    fields = [struct.unpack(">BBH", packet.payload) for packet in keys]
    assert fields == [(11, 10, 160 * n) for n in (1, 2, 3, 4)] + [(11, 138, 800)] * 3
    assert sent[-1].timestamp == 8 * 160


def test_without_key_events_a_key_is_two_tones():
    decoder = RtpDecoder()
    sound = np.concatenate([decoder.decode(packet.payload, "pcmu") for packet in pressed("6")])
    spectrum = np.abs(np.fft.rfft(sound, 8000))
    assert [np.argmax(spectrum[:1000]), 1000 + np.argmax(spectrum[1000:])] == [770, 1477]
