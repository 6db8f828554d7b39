import asyncio
import io
import json

import numpy as np
import pytest
import soundfile

from gate import events as ev
from gate.model.wire import Unreachable
from gate.protocols import Address, Config
from gate.protocols.pipecat import Pipecat as Protocol
from tests.gate.protocols.agent import (
    ANSWER,
    FILLER,
    GREETING,
    INTERRUPTION,
    LONG,
    QUESTION,
    SHORT,
    Agent,
    assert_clean,
    place,
    says,
    words,
)
from tests.gate.protocols.dialects.pipecat import Pipecat, audio_frame
from tests.harness import kinds


def two_turns(folder, script, version="2.3.0"):
    agent = Agent(Pipecat(version=version), [script, says(SHORT)])
    result = place(folder, agent, [QUESTION, QUESTION])
    assert_clean(result, 2)
    return result


def trailing_filler(agent):
    """The tool is over, and the model is running again, before the filler's first sound."""
    agent.wire.words(words(FILLER))
    yield from agent.use_tool(20)
    agent.wire.put("bot-llm-started")
    yield from agent.stream(FILLER)
    agent.wire.audio_done()


@pytest.mark.parametrize("version", ["2.3.0", "1.2.0"])
def test_a_filler_that_trails_its_tool_is_not_the_answer(tmp_path, version):
    def script(agent):
        yield from trailing_filler(agent)
        yield 2000
        agent.wire.put("bot-llm-text", text=words(ANSWER))
        agent.wire.put("bot-llm-stopped")
        agent.wire.sentence = words(ANSWER)
        yield 1500
        yield from agent.stream(ANSWER)
        agent.wire.audio_done()

    assert two_turns(tmp_path, script, version)["turns"][0]["reply"] == words(ANSWER)


def test_a_trailing_filler_does_not_hide_a_model_that_says_nothing(tmp_path):
    def script(agent):
        yield from trailing_filler(agent)
        agent.wire.put("bot-llm-stopped")

    assert kinds(place(tmp_path, Agent(Pipecat(), [script]), [QUESTION])) == {"incomplete"}


def test_a_fixed_sentence_may_answer_a_tool_with_no_further_run_of_the_model(tmp_path):
    def script(agent):
        yield from agent.say(FILLER)
        yield from agent.use_tool(500)
        agent.wire.sentence = words(ANSWER)
        yield from agent.stream(ANSWER)
        agent.wire.audio_done()

    two_turns(tmp_path, script)


def test_an_answer_may_run_on_from_its_filler(tmp_path):
    def script(agent):
        agent.wire.words(words(FILLER))
        yield from agent.stream(FILLER)
        yield from agent.use_tool(20)
        agent.wire.words(words(ANSWER))
        agent.wire.next_segment()
        yield from agent.stream(ANSWER)
        agent.wire.audio_done()

    assert two_turns(tmp_path, script)["turns"][0]["reply"] == f"{words(FILLER)} {words(ANSWER)}"


def test_the_turn_stays_open_between_utterances_while_the_model_runs(tmp_path):
    def script(agent):
        agent.wire.put("bot-llm-started")
        for number, wait_ms in ((FILLER, 3000), (ANSWER, 0)):
            agent.wire.sentence = words(number)
            yield from agent.stream(number)
            agent.wire.audio_done()
            yield wait_ms
        agent.wire.put("bot-llm-stopped")

    two_turns(tmp_path, script)


def test_a_bot_without_rtvi_is_judged_by_its_audio(tmp_path):
    agent = Agent(Pipecat(version=None), [says(SHORT)], says(GREETING))
    result = place(tmp_path, agent, [QUESTION])
    assert_clean(result, 1)
    assert set(result["unobservable"]) == {"text", "done", "tools", "caller_turn"}


def test_an_old_bot_that_stops_on_hearing_the_caller_was_interrupted(tmp_path):
    result = place(tmp_path, Agent(Pipecat(version="1.2.0"), [says(SHORT)], says(LONG)), [INTERRUPTION])
    assert_clean(result, 1)
    assert result["turns"][0]["stop_ms"] < 300


def test_a_wav_header_and_a_second_channel_are_not_played():
    file, stereo = io.BytesIO(), np.array([[100, 300], [-50, -150]], np.int16)
    soundfile.write(file, stereo, 16_000, format="WAV")
    (sound,) = Protocol(Config()).receive(0.0, audio_frame(file.getvalue(), 16_000, channels=2))
    assert (np.frombuffer(sound.data, "<i2").tolist(), sound.format.rate) == ([200, -100], 16_000)


def test_bytes_that_are_no_frame_are_malformed():
    protocol = Protocol(Config())
    with pytest.raises(ValueError, match="protobuf"):
        list(protocol.receive(0.0, b"\xff\xff\xff"))
    assert protocol.as_text(b"\xff\xff\xff") == "(3 bytes)"


def test_over_webrtc_a_bot_hangs_up_by_saying_that_it_left():
    message = json.dumps({"type": "signalling", "message": {"type": "peerLeft"}})
    assert list(Protocol(Config(webrtc=True)).receive(0.0, message)) == [ev.Closed()]


def negotiate(url, *answers):
    asked, remaining = [], iter(answers)

    async def post(request):
        asked.append((request.address.url, json.loads(request.body)))
        return next(remaining)

    protocol = Protocol(Config({"room": 1}, webrtc=True))
    assert asyncio.run(protocol.negotiate(Address(url), "offer", post)) == "answer"
    return asked


def test_the_session_goes_with_the_offer_or_with_the_start_of_a_runners_session():
    offer, answer = {"sdp": "offer", "type": "offer"}, b'{"sdp": "answer"}'
    assert negotiate("http://127.0.0.1/api/offer", answer)[0][1] == offer | {"request_data": {"room": 1}}
    assert negotiate("http://127.0.0.1/bot/start", b'{"sessionId": "a/b"}', answer) == [
        ("http://127.0.0.1/bot/start", {"transport": "webrtc", "body": {"room": 1}}),
        ("http://127.0.0.1/bot/sessions/a%2Fb/api/offer", offer),
    ]


def test_a_page_in_place_of_an_answer_says_which_address_to_give():
    with pytest.raises(Unreachable, match="/api/offer"):
        negotiate("http://127.0.0.1/", b"<html>")


def test_the_servers_that_a_runner_names_are_used_and_their_password_is_kept_secret():
    turn = {"urls": ["turn:a.invalid", "turns:b.invalid"], "username": "u", "credential": "for-this-call"}
    answer = {"sessionId": "s", "iceConfig": {"iceServers": [turn, {"urls": "stun:c.invalid"}, {}]}}

    async def post(request):
        return json.dumps(answer).encode()

    protocol = Protocol(Config(webrtc=True))
    address = asyncio.run(protocol.create_call(Address("http://127.0.0.1/start"), post))
    assert [server.credential for server in address.ice_servers] == ["for-this-call", "for-this-call", None]
    assert protocol.config.secrets.blank("for-this-call") == "***"
