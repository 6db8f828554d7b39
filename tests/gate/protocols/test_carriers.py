"""What every carrier's dialect does, and where they differ."""

import asyncio
import io
import json

import numpy as np
import pytest
import soundfile

from gate import events as ev
from gate.model.errors import InputError
from gate.protocols import Address, Config, Sound, find_protocol
from tests.gate.protocols import dialects
from tests.gate.protocols.agent import QUESTION, SHORT, Agent, assert_clean, place, saved_text, says
from tests.gate.protocols.dialects.base import packed

SECOND = packed(bytes(16_000))


def opened(name, **config):
    """A protocol whose stream has started, and that stream's id if it has one."""
    protocol = find_protocol(name)(Config(**config))
    protocol.open(0.0)
    start = json.loads(protocol.outbox[-1])
    protocol.outbox.clear()
    ids = {**start.get("start", {}), **start}
    return protocol, ids.get("streamSid") or ids.get("stream_sid") or ids.get("streamId")


def feed(protocol, *messages, now_ms=0.0):
    wire = (message if isinstance(message, bytes) else json.dumps(message) for message in messages)
    return [output for message in wire for output in protocol.receive(now_ms, message)]


def sent(protocol):
    messages, protocol.outbox = protocol.outbox, []
    return [json.loads(message) for message in messages]


@pytest.mark.parametrize("dialect", dialects.CARRIERS, ids=lambda dialect: dialect.protocol)
def test_marks_come_back_once_heard_and_keys_and_parameters_are_sent_but_not_saved(dialect, tmp_path):
    def answer(agent):
        agent.wire.mark("part")
        yield from agent.say(SHORT)
        agent.wire.mark("part")

    class Keypad(dialect):
        def tick(self, now_ms):
            if self.keys == "9091#":
                self.keys, self.agent.greeting = "", answer
                self.agent.greet()

    agent, options = Agent(Keypad()), {"parameters": {"pin": "x7q"}}
    assert_clean(place(tmp_path, agent, [{"dtmf": "9091#"}], settings={"options": options}), 1)
    (first_ms, _), (second_ms, _) = agent.wire.marks
    assert 1620 <= second_ms - first_ms <= 1620 + 100
    assert any("x7q" in message for message in agent.received[:2] if isinstance(message, str))
    saved = saved_text(tmp_path).replace("\\", "")
    assert not any(secret in saved for secret in ("x7q", '"digit":"9"', '"dtmf":"9"'))


@pytest.mark.parametrize(
    ("name", "message", "cause"),
    [
        ("twilio", {"event": "media", "media": {"payload": SECOND}}, "streamSid"),
        ("twilio", {"event": "clear", "streamSid": "MZ0"}, "streamSid"),
        ("twilio", b'{"event": "clear"}', "binary frame"),
        ("telnyx", bytes(160), "binary frame"),
        ("telnyx", {"event": "media", "media": {"payload": packed(bytes(240_001))}}, "over 30 s"),
        ("plivo", {"event": "media", "media": {"payload": SECOND}}, "other than playAudio"),
        ("plivo", {"event": "playAudio", "media": {"payload": SECOND}}, "contentType"),
        ("plivo", {"event": "clearAudio"}, "streamId"),
        ("exotel", {"event": "media", "stream_sid": "0", "media": {"payload": SECOND}}, "stream_sid"),
        ("vonage", {"event": "media", "media": {"payload": SECOND}}, "other than notify"),
        ("jambonz", {"type": "playAudio", "data": {"audioContent": SECOND}}, "neither raw nor wav"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_the_carrier_would_drop_is_dropped_and_named(name, message, cause):
    protocol, _ = opened(name)
    (event,) = feed(protocol, message)
    assert isinstance(event, ev.Malformed)
    assert cause in event.message
    assert event.message.endswith(f"which {protocol.name} drops")


def test_an_agent_that_a_real_line_would_not_play_fails_with_the_cause(tmp_path):
    class Stranger(dialects.Twilio):
        def put(self, event, **body):
            self.stream = "MZ0"
            super().put(event, **body)

    result = place(tmp_path, Agent(Stranger(), [says(SHORT)]), [QUESTION], timeout="3s")
    assert result["verdict"] == "fail"
    assert any("streamSid" in finding["message"] for finding in result["findings"])


def test_plivo_confirms_a_clear_and_forgets_the_checkpoints_that_it_cleared():
    plivo, stream = opened("plivo")
    checkpoint, clear = (
        {"event": event, "streamId": stream, "name": "a"} for event in ("checkpoint", "clearAudio")
    )
    feed(plivo, checkpoint, clear, checkpoint)
    for _ in range(2):
        plivo.mark_played(0.0, "a")
    assert [message["event"] for message in sent(plivo)] == ["clearedAudio", "playedStream"]


def test_each_side_has_its_own_format_where_the_carrier_allows_it():
    media = {"contentType": "audio/x-l16", "sampleRate": "16000", "payload": SECOND}
    sounds = [
        *feed(opened("plivo")[0], {"event": "playAudio", "media": media}),
        *feed(opened("telnyx", options={"agent_codec": "pcma"})[0], {"event": "media", "media": media}),
        *feed(opened("jambonz", options={"agent_rate": 24_000})[0], bytes(320)),
    ]
    formats = [(sound.format.encoding, sound.format.rate) for sound in sounds]
    assert formats == [("pcm16", 16_000), ("alaw", 8000), ("pcm16", 24_000)]


def test_exotel_takes_its_rate_and_parameters_from_the_address():
    exotel = find_protocol("exotel")(Config())
    asyncio.run(exotel.locate(Address("ws://127.0.0.1:9/?sample-rate=16000&shop=7"), None))
    exotel.open(0.0)
    start = sent(exotel)[1]["start"]
    assert (start["media_format"]["sample_rate"], start["custom_parameters"]) == ("16000", {"shop": "7"})
    odd = {"event": "media", "streamSid": start["stream_sid"], "media": {"payload": packed(bytes(3202))}}
    warning, sound = feed(exotel, odd)
    assert ("320 bytes" in warning.message, sound.format.rate, exotel.caller_rate) == (True, 16_000, 16_000)


def test_vonage_drops_what_overflows_its_buffer():
    vonage, _ = opened("vonage")
    whole, dropped, rest = feed(vonage, bytes(32_000 * 60), bytes(32_000 * 2))
    assert (len(whole.data), dropped.audio, len(rest.data)) == (32_000 * 60, True, 32 * 1440)
    assert len(*(sound.data for sound in feed(vonage, bytes(32_000), now_ms=1000.0))) == 32_000


def test_jambonz_says_whether_a_mark_was_played_or_cleared():
    jambonz, _ = opened("jambonz")
    a, b, c = ({"type": "mark", "data": {"name": name}} for name in "abc")
    feed(jambonz, a, {"type": "clearMarks"}, b, {"type": "killAudio"}, c)
    for name in "abc":
        jambonz.mark_played(0.0, name)
    assert [tuple(m["data"].values()) for m in sent(jambonz)] == [
        ("a", "cleared"),
        ("b", "cleared"),
        ("c", "playout"),
    ]
    assert feed(jambonz, {"type": "disconnect"}) == [ev.Closed()]


def test_a_jambonz_clip_cuts_off_the_last_unless_it_is_queued():
    soundfile.write(wav := io.BytesIO(), np.zeros(16_000, np.int16), 16_000, format="WAV")
    clip = {"audioContent": packed(wav.getvalue()), "audioContentType": "wav", "id": "one"}
    jambonz, _ = opened("jambonz")

    def kinds(now_ms, **more):
        return [
            type(output)
            for output in feed(jambonz, {"type": "playAudio", "data": clip | more}, now_ms=now_ms)
        ]

    assert kinds(0.0) == kinds(0.0, queuePlay=True) == kinds(1950.0) == [Sound, ev.Mark]
    assert kinds(2000.0) == [ev.Malformed, ev.Clear, Sound, ev.Mark]
    jambonz.mark_played(0.0, "playDone")
    assert sent(jambonz) == [{"type": "playDone", "data": {"id": "one"}}]


@pytest.mark.parametrize(
    ("dialect", "settings", "cause"),
    [
        (dialects.Telnyx, {"options": {"codec": "OPUS"}}, "options.codec"),
        (dialects.Plivo, {"rate": 16_000}, "`rate` must be 8000"),
        (dialects.Vonage, {"url": "http://127.0.0.1:9/answer"}, "ws://"),
        (dialects.Jambonz, {"options": {"agent_rate": "fast"}}, "options.agent_rate"),
    ],
)
def test_a_setting_that_the_carrier_lacks_is_named_before_the_call(tmp_path, dialect, settings, cause):
    with pytest.raises(InputError, match=cause):
        place(tmp_path, Agent(dialect()), [QUESTION], settings=settings)
