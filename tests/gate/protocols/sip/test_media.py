import base64
import re

import numpy as np
import pylibsrtp
import pytest

from gate import events as ev
from gate.protocols import Config
from gate.protocols.sip import Sip
from gate.protocols.sip.dial import Dial
from player.rtp import Datagram
from tests.gate.protocols.sip.far_end import MEDIA, Line, header, methods, response, sdp

TLS = "sips:agent@example.com"


def audio(sequence, payload_type=0):
    return Datagram(payload_type, 9, sequence, 160 * sequence, b"\xff" * 160)


def frame(line):
    """What the phone sends for 20 ms of silence, and where to."""
    sender = line.protocol.sender
    (packet,) = sender.packets(np.zeros(sender.rate // 50, np.int16))
    return line.phone.wrap(packet)


def secure(key):
    return sdp(
        "0",
        f"a=crypto:1 AES_CM_128_HMAC_SHA1_80 inline:{base64.b64encode(key).decode()}|2^31",
        profile="RTP/SAVP",
    )


def srtp(key, direction=pylibsrtp.Policy.SSRC_ANY_OUTBOUND):
    return pylibsrtp.Session(pylibsrtp.Policy(key, direction))


def test_the_answers_first_codec_and_its_numbers_are_used():
    line = Line()
    assert "RTP/AVP 0 8 9 111 101 102" in line.invite and frame(line) is None
    line.answer(body=sdp("18 96 0 97", "a=rtpmap:96 OPUS/48000/2", "a=rtpmap:97 telephone-event/48000"))
    line.protocol.send_dtmf(0, "5")
    assert [Datagram.parse(frame(line)[0]).payload_type for _ in range(8)] == [97] * 7 + [96]
    for sequence, payload_type in enumerate((96, 111, 97, 13, 0)):
        line.rtp(audio(sequence, payload_type))
    assert [p.codec if p.payload else None for p in line.packets] == ["opus", "opus", None, None, "pcmu"]


def test_audio_before_the_answer_is_marked_early_and_none_that_overtakes_it_is_lost():
    line = Line()
    line.rtp(audio(0))
    line.give(response(line.invite, "183 Session Progress", body=sdp()))
    assert [packet.early for packet in line.packets] == [True] and frame(line)[1] == MEDIA
    assert "183 Session Progress" in line.phone.failure(waited=True)
    line.answer(body="")
    assert "NAT" in line.phone.failure(waited=True) and line.phone.failure(waited=False) is None
    line.rtp(audio(1))
    assert not line.packets[-1].early and line.phone.failure(waited=True) is None


def test_a_re_invite_moves_the_audio_changes_the_codec_and_holds():
    line = Line()
    line.answer()
    moved = sdp("8 0 101", address=("127.0.0.5", 4444)) + "m=video 5000 RTP/AVP 97\r\n"
    (reply,) = line.ask("INVITE", 1, body=moved)
    assert re.findall(r"m=.*(?=\r)", reply) == ["m=audio 6000 RTP/AVP 8 101", "m=video 0 RTP/AVP 97"]
    data, to = frame(line)
    assert (Datagram.parse(data).payload_type, to) == (8, ("127.0.0.5", 4444))
    assert [at_ms for at_ms, *_ in line.retransmissions()[:2]] == [500, 1500]
    (reply,) = line.ask("INVITE", 2, body=sdp("8", "a=sendonly"))
    line.ask("ACK", 2)
    assert "a=recvonly" in reply and frame(line) is None and line.retransmissions() == []
    (reply,) = line.ask("INVITE", 3)
    line.ask("ACK", 3, body=sdp("8"))
    assert "a=sendrecv" in reply and frame(line)[1] == MEDIA
    assert methods(line.ask("INVITE", 4, body=sdp("18"))) == ["488"] and frame(line)[1] == MEDIA


@pytest.mark.parametrize(
    "body", ["", "v=0\r\nm=audio x", sdp("18"), sdp(profile="RTP/SAVP"), sdp(address=("?", 1))]
)
def test_an_answer_with_useless_sdp_is_hung_up_on(body):
    line = Line()
    assert methods(line.answer(body=body)) == ["ACK", "BYE"]
    assert [type(event) for event in line.events] == [ev.Malformed] and "SDP" in line.phone.failure(
        waited=False
    )


def test_srtp_runs_both_ways_across_a_new_key_and_no_key_is_saved():
    line, first, second = Line(TLS), bytes(range(30)), bytes(range(1, 31))
    ours = re.search(r"inline:(\S+)", line.invite)[1]
    old, new = srtp(first), srtp(second)
    line.rtp(doubled := old.protect(bytes(audio(0))))
    line.answer(body=secure(first))
    line.rtp(doubled)
    line.ask("INVITE", 1, body=secure(second))
    line.rtp(new.protect(bytes(audio(2))))
    line.rtp(old.protect(bytes(audio(1))))
    assert [(packet.sequence, len(packet.payload)) for packet in line.packets] == [
        (0, 160),
        (2, 160),
        (1, 160),
    ]
    opened = srtp(base64.b64decode(ours), pylibsrtp.Policy.SSRC_ANY_INBOUND).unprotect(frame(line)[0])
    assert Datagram.parse(opened).payload == b"\xff" * 160 and line.events == [ev.Ready()]
    assert set(re.findall(r"inline:([^|\s]*)", "".join(signal.text for signal in line.signals))) == {"***"}


def test_audio_that_cannot_be_read_is_reported_once_and_is_not_blamed_on_nat():
    line = Line(TLS)
    line.answer(body=secure(bytes(30)))
    for sequence in range(5):
        line.rtp(audio(sequence))
    assert [type(event) for event in line.events] == [ev.Ready, ev.Malformed]
    assert "does not open" in line.phone.failure(waited=True)


def test_srtp_is_dropped_only_where_the_scenario_did_not_ask_for_it():
    line = Line(TLS)
    _, again = line.give(response(line.invite, "488 Not Acceptable Here"))
    assert "RTP/AVP" in again and header(again, "CSeq") == "2 INVITE"
    assert methods(line.give(response(again, "488 Not Acceptable Here"))) == ["ACK"]
    strict = Line(TLS, srtp=True)
    assert methods(strict.give(response(strict.invite, "488 Not Acceptable Here"))) == ["ACK"]
    assert methods(Line(TLS, srtp=True).answer()) == ["ACK", "BYE"]


def test_a_far_end_behind_nat_is_answered_where_it_sends_from_and_a_stray_stream_is_ignored():
    line = Line()
    line.answer(body=sdp(address=("127.0.0.7", 4000)))
    line.rtp(audio(0), ("127.0.0.8", 31_000))
    line.rtp(audio(700), ("127.0.0.9", 9))
    assert frame(line)[1] == ("127.0.0.8", 31_000) and len(line.packets) == 1


@pytest.mark.parametrize(
    ("url", "options", "words"),
    [
        ("sip:", {}, "not a SIP address"),
        ("sip:a@example.com:70000", {}, "not a SIP address"),
        ("sip:a@example.com;transport=ws", {}, "udp, tcp or tls"),
        ("sip:a@example.com?X-A=b%0D%0Ac", {}, "must be headers"),
        ("sip:a@example.com", {"codecs": ["PCMU", "g729"]}, "no codec 'g729'"),
        ("sip:a@example.com", {"password": 1234}, "quotes"),
        ("sip:a@example.com", {"proxy": "a b"}, "options.proxy"),
        ("sip:a@example.com", {"rtp_ports": "9-1"}, "range"),
        ("sip:a@example.com", {"address": "home"}, "IP address"),
    ],
)
def test_bad_input_is_named(url, options, words):
    with pytest.raises(ValueError, match=words):
        Dial.of(url, {}, Sip(Config(options=options)).options)
