import asyncio
import json
from urllib.parse import parse_qsl

import pytest
from twilio.request_validator import RequestValidator
from twilio.twiml.voice_response import VoiceResponse

from gate.model.errors import InputError
from gate.model.wire import Unreachable
from gate.protocols import Address, Config
from gate.protocols.base import Response
from gate.protocols.twilio import Twilio as Protocol
from tests.gate.protocols.agent import (
    INTERRUPTION,
    LONG,
    QUESTION,
    SHORT,
    Agent,
    assert_clean,
    place,
    saved_text,
    says,
)
from tests.gate.protocols.dialects import Twilio

TOKEN = "0123456789abcdef-token"
HEADERS = {"Authorization": "Bearer of-the-user"}
# No request leaves these tests: `locate` is given a `post` of their own.
WEBHOOK = "https://agent.invalid/voice?line=a%20b"


def twiml(url, **parameters):
    response = VoiceResponse()
    response.say("Connecting you.")
    stream = response.connect().stream(url=url)
    for name, value in parameters.items():
        stream.parameter(name=name, value=value)
    return str(response).encode()


def locate(document, url=WEBHOOK, **options):
    """The protocol, the webhook's request if there was one, and where the socket is opened."""
    protocol, requests = Protocol(Config(options=options)), []

    async def post(request):
        requests.append(request)
        return document

    address = asyncio.run(protocol.locate(Address(url, HEADERS), post))
    return protocol, next(iter(requests), None), address


def signed(url, form, address):
    return RequestValidator(TOKEN).validate(url, form, address.headers["X-Twilio-Signature"])


def test_the_webhook_and_the_socket_are_signed_and_share_one_call():
    stream = "wss://agent.invalid/media"
    options = {"auth_token": TOKEN, "from": 4420794600, "parameters": {"tier": "gold", "vip": True}}
    protocol, request, address = locate(twiml(stream, who='Zoë & "Al"', tier="basic"), **options)
    form = dict(parse_qsl(request.body.decode()))
    assert signed(WEBHOOK, form, request.address)
    assert signed(stream, {}, address)
    protocol.open(0.0)
    start = json.loads(protocol.outbox[1])["start"]
    assert start["customParameters"] == {"who": 'Zoë & "Al"', "tier": "gold", "vip": "true"}
    assert (form["CallSid"], form["From"]) == (start["callSid"], "+4420794600")


def test_a_get_webhook_is_signed_with_its_query():
    _, request, _ = locate(twiml("wss://agent.invalid/"), auth_token=TOKEN, method="get")
    assert (request.method, request.body) == ("GET", b"")
    assert request.address.url.startswith(f"{WEBHOOK}&AccountSid=")
    assert signed(request.address.url, {}, request.address)


def test_the_public_address_is_signed_in_place_of_the_one_dialled():
    public = "wss://agent.invalid/media/"
    _, _, address = locate(b"", "ws://127.0.0.1:9/media", auth_token=TOKEN, public_url=public)
    assert address.url == "ws://127.0.0.1:9/media"
    assert signed(public, {}, address)


@pytest.mark.parametrize(
    ("stream", "headers"),
    [
        ("wss://AGENT.invalid:443/media", HEADERS),
        ("wss://other.invalid/media", {}),
        ("wss://agent.invalid@other.invalid/media", {}),
        ("wss://agent.invalid:8443/media", {}),
        ("ws://agent.invalid:443/media", {}),
    ],
)
def test_the_users_headers_stay_with_the_server_that_they_named(stream, headers):
    assert locate(twiml(stream))[2] == Address(stream, headers)


@pytest.mark.parametrize(
    ("document", "cause"),
    [
        (twiml("ws://other.invalid/media"), "unencrypted"),
        (twiml("/media"), "not ws://"),
        (twiml("wss://agent.invalid:port/"), "not ws://"),
        (b"", "other than TwiML"),
        (b'{"ok": true}', "other than TwiML"),
        (b'<?xml version="1.0" encoding="nonesuch"?><Response/>', "other than TwiML"),
        (b"<html/>", "no <Response>"),
        (b'<!DOCTYPE Response [<!ENTITY a "b">]><Response>&a;</Response>', "DOCTYPE"),
        (b"<Response><Say>We are closed.</Say></Response>", "no <Connect><Stream>"),
        (b'<Response><Start><Stream url="wss://agent.invalid"/></Start></Response>', "no audio back"),
        (b'<Response><Reject/><Connect><Stream url="wss://agent.invalid"/></Connect></Response>', "<Reject>"),
    ],
)
def test_a_webhook_that_leads_to_no_call_says_why(document, cause):
    with pytest.raises(Unreachable, match=cause):
        locate(document)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_twiml_may_come_with_a_byte_order_mark(encoding):
    document = '<Response><Connect><Stream url="wss://agent.invalid/é"/></Connect></Response>'
    assert locate(document.encode(encoding))[2].url == "wss://agent.invalid/é"


@pytest.mark.parametrize(
    "options", [{"auth_token": ""}, {"method": "PUT"}, {"parameters": ["a"]}, {"public_url": "agent.invalid"}]
)
def test_a_bad_option_is_named_before_the_call(tmp_path, options):
    with pytest.raises(InputError, match=f"options.{next(iter(options))}"):
        place(tmp_path, Agent(Twilio()), [QUESTION], settings={"options": options})


def marked(number):
    def script(agent):
        agent.wire.put("mark", name="part")
        yield from agent.say(number)
        agent.wire.put("mark", name="part")

    return script


def test_a_mark_comes_back_when_the_audio_before_it_has_played(tmp_path):
    agent = Agent(Twilio(), [], marked(SHORT))
    assert_clean(place(tmp_path, agent, []), 0)
    (first_ms, _), (second_ms, _) = agent.wire.marks
    assert 1620 <= second_ms - first_ms <= 1620 + 100


def test_a_clear_brings_back_the_marks_that_were_waiting(tmp_path):
    agent = Agent(Twilio(), [says(SHORT)], marked(LONG))
    result = place(tmp_path, agent, [INTERRUPTION | {"interrupt": "2s"}])
    assert_clean(result, 1)
    assert 0 < agent.wire.marks[1][0] - result["turns"][0]["at_ms"] < 400


def test_keys_and_parameters_are_sent_and_never_saved(tmp_path):
    class Keypad(Twilio):
        def receive(self, message):
            super().receive(message)
            if json.loads(message).get("dtmf", {}).get("digit") == "#":
                self.put("mark", name="per-call-token")
                self.agent.greeting = says(SHORT)
                self.agent.greet()

    agent, options = Agent(Keypad()), {"parameters": {"pin": 'x"}7', "session": "per-call-token"}}
    assert_clean(place(tmp_path, agent, [{"dtmf": "9 0 9 1 #"}], settings={"options": options}), 1)
    sent = [json.loads(message) for message in agent.received]
    assert [fields["dtmf"]["digit"] for fields in sent if "dtmf" in fields] == list("9091#")
    assert [int(fields["sequenceNumber"]) for fields in sent[1:]] == list(range(1, len(sent)))
    saved = saved_text(tmp_path).replace("\\", "")
    assert saved.count('"digit":"***"') >= 5
    assert not any(secret in saved for secret in ("per-call-token", 'x"}7', '"digit":"9"', "9 0 9 1"))


def test_twilio_drops_the_query_of_a_stream_and_dials_only_wss():
    protocol, _, address = locate(twiml("ws://agent.invalid/media?token=abc"), "http://agent.invalid/voice")
    assert (address.url, "<Parameter>" in address.check) == ("ws://agent.invalid/media", True)
    assert ["wss://" in notice.message for notice in protocol.notices] == [True, False]
    assert locate(twiml("ws://localhost/media"), "http://localhost/voice")[0].notices == []


def test_twiml_served_as_plain_text_is_read_aloud():
    document = Response(twiml("wss://agent.invalid/"))
    document.content_type = "text/plain"
    with pytest.raises(Unreachable, match="reads aloud"):
        locate(document)
