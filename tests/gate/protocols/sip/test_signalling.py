import hashlib
import random
import re

import pytest

from gate import events as ev
from gate.protocols.sip import messages
from tests.gate.protocols.sip.far_end import Line, header, methods, request, response, sdp

CONTACT = ("127.0.0.1", 5062)


def test_an_invite_is_repeated_over_udp_until_anything_comes_back():
    assert [at_ms for at_ms, *_ in Line().retransmissions()] == [500, 1500, 3500, 7500, 15_500, 31_500]
    assert Line("sip:agent@example.com;transport=tcp").retransmissions() == []
    line = Line()
    line.give(response(line.invite, "100 Trying"))
    assert line.retransmissions() == []


def test_the_invite_carries_the_scenarios_names_and_headers():
    url = "sip:+12025550101@example.com:5080;transport=TCP?X-Case=a%20b"
    invite = Line(url, {"X-Name": "Ada"}, **{"from": 12025550100}).invite
    assert invite.startswith("INVITE sip:+12025550101@example.com:5080;transport=TCP SIP/2.0")
    assert header(invite, "From").startswith("<sip:+12025550100@example.com>;tag=")
    shown = [header(invite, name) for name in ("To", "X-Case", "X-Name")]
    assert shown == ["<sip:+12025550101@example.com>", "a b", "Ada"]


def test_an_answer_is_acknowledged_along_its_route_each_time_that_it_comes():
    line = Line()
    routes = 'Record-Route: "A, b" <sip:127.0.0.2;lr;x=A=:+>, <sip:127.0.0.3:5070;lr>'
    (ack,) = line.answer(routes, "X-Build: 4f2a")
    assert ack.startswith("ACK sip:agent@127.0.0.1:5062 ")
    assert re.findall(r"Route: (.*)\r", ack) == ["<sip:127.0.0.3:5070;lr>", "<sip:127.0.0.2;lr;x=A=:+>"]
    assert (header(ack, "CSeq"), line.hops) == ("1 ACK", [("127.0.0.3", 5070)])
    assert header(ack, "Via") != header(line.invite, "Via")
    assert line.answer(routes) == [ack]
    assert line.events == [ev.Stamp("4f2a"), ev.Ready()]


def test_a_bye_is_repeated_and_also_tried_through_the_server():
    line = Line()
    line.answer()
    (bye,) = line.hang_up()
    assert line.retransmissions()[:4] == [
        (500, "BYE", CONTACT),
        (1500, "BYE", None),
        (3500, "BYE", CONTACT),
        (7500, "BYE", None),
    ]
    assert not line.caller.over
    line.give(response(bye, "200 OK"))
    assert line.caller.over


def test_with_a_proxy_everything_goes_through_it():
    line = Line(proxy="127.0.0.9:5080")
    line.answer()
    assert line.hops == [None]


@pytest.mark.parametrize(
    ("status", "words"),
    [
        ("486 Busy Here", "busy"),
        ("404 Not Found", "address"),
        ("407 Who", "wants a password"),
        ("503", "log"),
    ],
)
def test_a_refusal_is_acknowledged_and_quoted(status, words):
    line = Line()
    refusal = response(line.invite, status, "X-Reason: no such account")
    (ack,) = line.give(refusal)
    assert (header(ack, "Via"), header(ack, "To")[-8:]) == (header(line.invite, "Via"), ";tag=far")
    assert line.give(refusal) == [ack]
    failure = line.phone.failure(waited=False)
    assert f"{status} (no such account)" in failure and words in failure
    assert line.caller.over


def digest_holds(message, name, password, algorithm="md5"):
    fields = {key: a or b for key, a, b in re.findall(r'(\w+)=(?:"([^"]*)"|([^, ]+))', header(message, name))}

    def hashed(*parts):
        return hashlib.new(algorithm, ":".join(parts).encode()).hexdigest()

    method, uri, _ = message.split(None, 2)
    middle = [fields[key] for key in ("nonce", "nc", "cnonce", "qop") if key in fields]
    return fields["response"] == hashed(
        hashed("ada", fields["realm"], password), *middle, hashed(method, uri)
    )


@pytest.mark.parametrize(
    ("challenge", "algorithm"),
    [("", "md5"), (', qop="auth-int,auth", opaque="o"', "md5"), (", algorithm=SHA-256, qop=auth", "sha256")],
)
def test_a_challenge_is_answered_once_and_never_saved(challenge, algorithm):
    line = Line(user="ada", password="pa55:w0rd")
    unknown = 'Proxy-Authenticate: Digest realm="a, b", nonce="n0", algorithm=AKAv1-MD5'
    asked = f'Proxy-Authenticate: Digest realm="a, b",\r\n nonce="n0nce"{challenge}'
    _, again = line.give(response(line.invite, "407 Proxy Authentication Required", unknown, asked))
    assert (header(again, "CSeq"), header(again, "Call-ID")) == ("2 INVITE", header(line.invite, "Call-ID"))
    assert digest_holds(again, "Proxy-Authorization", "pa55:w0rd", algorithm)
    _, again = line.give(response(again, "407 Stale", asked + ", stale=TRUE"))
    assert methods(line.give(response(again, "407 Proxy Authentication Required", asked))) == ["ACK"]
    assert "did not accept our credentials" in line.phone.failure(waited=False)
    assert not re.search("n0nce|response=|pa55", "".join(signal.text for signal in line.signals))


def test_a_challenged_bye_is_sent_again_with_the_password_from_the_address():
    line = Line("sip:ada:s3cret@example.com")
    assert "s3cret" not in line.invite
    line.answer()
    (bye,) = line.hang_up()
    (again,) = line.give(response(bye, "401 Unauthorized", 'WWW-Authenticate: Digest realm="r", nonce="n"'))
    assert digest_holds(again, "Authorization", "s3cret") and not line.caller.over


def test_a_cancel_waits_for_a_response_and_an_answer_that_crosses_it_is_hung_up_on():
    line = Line()
    assert line.hang_up() == []
    (cancel,) = line.give(response(line.invite, "180 Ringing"))
    assert (header(cancel, "Via"), header(cancel, "CSeq")) == (header(line.invite, "Via"), "1 CANCEL")
    line.give(response(cancel, "200 OK"))
    assert not line.caller.over
    assert (methods(line.answer()), line.events) == (["ACK", "BYE"], [])


def test_a_second_phone_that_picks_up_is_hung_up_on():
    line = Line()
    line.answer()
    ack, bye = line.give(response(line.invite, "200 OK", body=sdp("8"), tag="other"))
    assert methods([ack, bye]) == ["ACK", "BYE"] and header(bye, "To").endswith("tag=other")
    assert line.caller.media.agreement.codec == "pcmu"


def test_the_far_ends_requests_are_answered_and_repeats_count_once():
    line = Line()
    line.answer()
    asked = ["OPTIONS", "INFO", "UPDATE", "SUBSCRIBE", "REFER", "BYE"]
    for _ in range(2):
        replies = [line.ask(method, n, "Refer-To: <tel:+12025550199>")[0] for n, method in enumerate(asked)]
        assert methods(replies) == ["200", "200", "200", "405", "603", "200"]
    assert line.events == [ev.Ready(), ev.Transfer("tel:+12025550199"), ev.Closed()]
    assert line.hang_up() == [] and line.caller.over


def test_a_bye_for_another_call_ends_nothing():
    line = Line()
    line.answer()
    assert methods(line.give(request(Line().invite, "BYE", 1))) == ["481"]
    assert not line.caller.over


@pytest.mark.parametrize("seed", range(40))
def test_no_call_is_left_open_whenever_the_caller_leaves_and_whatever_is_lost(seed):
    rng, line = random.Random(seed), Line()
    leave_ms, pick_up_ms = (line.now_ms + 50 * rng.randrange(60) for _ in range(2))
    state, final, inbox = "idle", None, [line.invite]
    for step in range(1000):
        line.now_ms += 50
        inbox += line.hang_up() if line.now_ms >= leave_ms else line.sent()
        replies = []
        for message in (message for message in inbox if rng.random() > 0.2):
            match message.split()[0], state:
                case "INVITE", "idle" | "ringing":
                    state, replies = "ringing", [*replies, response(message, "180 Ringing")]
                case "CANCEL", "ringing":
                    state, final = "closed", response(line.invite, "487 Request Terminated")
                case "BYE", _:
                    state, final, replies = "closed", None, [*replies, response(message, "200 OK")]
                case "ACK", _:
                    final = None
        if state == "ringing" and line.now_ms >= pick_up_ms:
            state, final = "open", response(line.invite, "200 OK", body=sdp())
        replies += [final] if final and step % 10 == 0 else []
        inbox = [sent for reply in replies if rng.random() > 0.2 for sent in line.give(reply)]
        if line.caller.over:
            break
    assert (state, line.caller.over) == ("closed", True)


def test_untidy_messages_are_read_like_tidy_ones():
    line = Line()
    untidy = response(line.invite, "200", "Subject: caf\x00", "m: sip:a@127.0.0.1:5062;expires=5", body=sdp())
    untidy = untidy.replace(b"\0", b"\xe9").replace(b"Call-ID:", b"i :").replace(b"CSeq: ", b"cseq:\r\n\t")
    assert line.give(b"\r\n\r\n") == []
    (ack,) = line.give(b"\r\n" + untidy.replace(b"\r\n", b"\n") + b"trailing")
    assert ack.startswith("ACK sip:a@127.0.0.1:5062 ") and line.events == [ev.Ready()]


def test_a_tcp_stream_is_cut_into_messages_wherever_it_breaks():
    line = Line()
    whole = [response(line.invite, "180 Ringing"), response(line.invite, "200 OK", body=sdp())]
    stream, taken = bytearray(), []
    for byte in b"\r\n\r\n".join(whole):
        stream.append(byte)
        taken += filter(None, [messages.take_message(stream)])
    assert taken == whole
    assert len(messages.take_message(bytearray(b"x" * 100_000))) == messages.MAX_BYTES


def test_a_damaged_message_is_at_worst_a_finding():
    rng, findings = random.Random(1), 0
    for _ in range(300):
        line = Line(password="x")
        answer = response(line.invite, "200 OK", "Contact: <sip:a@127.0.0.1:5062>", body=sdp())
        challenge = response(
            line.invite, "401 No", 'WWW-Authenticate: Digest realm="r", nonce="n", qop="auth"'
        )
        again = request(
            line.invite, "INVITE", 5, body=sdp("8", f"a=crypto:1 AES_CM_128_HMAC_SHA1_80 inline:{'A' * 40}")
        )
        for message in map(bytearray, (rng.choice([answer, answer, challenge]), again)):
            for _ in range(rng.randrange(4)):
                at = rng.randrange(len(message))
                message[at : at + rng.randrange(12)] = rng.choice(
                    [b"", b"\r\n", b"\xff", b"9" * 30, b":", b" ", b'"']
                )
            line.give(bytes(message))
        line.hang_up()
        findings += any(isinstance(event, ev.Malformed) for event in line.events)
    assert 50 < findings < 300
