import json

import pytest

from gate.model.errors import InputError
from gate.protocols import Config
from gate.protocols.deepgram import Deepgram as Protocol
from tests.gate.protocols.agent import (
    ANSWER,
    FILLER,
    GREETING,
    QUESTION,
    SHORT,
    Agent,
    assert_clean,
    place,
    says,
    words,
)
from tests.gate.protocols.dialects.deepgram import AGENT, Deepgram


def two_turns(folder, script):
    result = place(folder, Agent(Deepgram(), [script, says(SHORT)]), [QUESTION, QUESTION])
    assert_clean(result, 2)
    assert result["turns"][0]["reply"].endswith(words(ANSWER))
    return result["turns"]


def test_whole_settings_pass_through_with_their_audio_format(tmp_path):
    agent = Agent(Deepgram(), [says(SHORT)], says(GREETING))
    phone = {"encoding": "mulaw"}
    session = {"agent": AGENT, "tags": ["ci"], "audio": {"input": phone, "output": phone}}
    assert_clean(place(tmp_path, agent, [QUESTION], settings={"session": session}), 1)
    sent = json.loads(agent.received[0])
    assert (sent["agent"], sent["tags"]) == (AGENT, ["ci"])
    assert sent["audio"]["output"] == {"encoding": "mulaw", "sample_rate": 8000, "container": "none"}


@pytest.mark.parametrize("output", [{"encoding": "mp3"}, {"container": "wav"}, {"sample_rate": 0}, "wav"])
def test_audio_that_cannot_be_played_is_refused_before_the_call(tmp_path, output):
    session = {"agent": AGENT, "audio": {"output": output}}
    with pytest.raises(InputError, match=r"session\.audio"):
        place(tmp_path, Agent(Deepgram()), [QUESTION], settings={"session": session})


def test_a_filler_that_trails_its_tool_is_not_the_answer(tmp_path):
    def script(agent):
        yield from agent.use_tool(20)
        agent.wire.words(words(FILLER), conversational_behavior="filler")
        yield from agent.stream(FILLER)
        agent.wire.audio_done()
        yield 4000
        agent.wire.words(words(ANSWER))
        yield 1500
        yield from agent.stream(ANSWER)
        agent.wire.audio_done()

    two_turns(tmp_path, script)


def test_a_fillers_audio_done_is_not_paired_with_the_answers_words(tmp_path):
    def script(agent):
        agent.wire.words(words(FILLER))
        yield from agent.stream(FILLER)
        yield from agent.use_tool(20)
        agent.wire.words(words(ANSWER))
        agent.wire.audio_done()
        yield 4000
        yield from agent.stream(ANSWER)
        agent.wire.audio_done()

    two_turns(tmp_path, script)


def test_an_answer_may_run_on_from_its_filler(tmp_path):
    def script(agent):
        agent.wire.words(words(FILLER))
        yield from agent.stream(FILLER, speed=1)
        yield from agent.use_tool(20)
        yield from agent.say(ANSWER)

    two_turns(tmp_path, script)


def test_words_may_trail_their_audio(tmp_path):
    def script(agent):
        yield from agent.stream(ANSWER)
        agent.wire.audio_done()
        agent.wire.words(words(ANSWER))

    two_turns(tmp_path, script)


def test_a_cancelled_call_goes_unanswered(tmp_path):
    def script(agent):
        agent.wire.tool_called("call_1", "check_calendar", by_caller=True)
        yield 200
        agent.wire.put("FunctionCallCancelled", functions=[{"id": "call_1", "name": "check_calendar"}])
        yield from agent.say(ANSWER)

    agent = Agent(Deepgram(), [script])
    assert_clean(place(tmp_path, agent, [QUESTION], tools={"check_calendar": {"delay": "1s"}}), 1)
    assert agent.results == {}


def test_it_keeps_the_connection_alive_while_no_audio_may_be_sent():
    protocol = Protocol(Config(AGENT))
    assert not list(protocol.receive(0.0, '{"type": "Welcome"}'))
    for now_ms in range(0, 20_000, 20):
        protocol.tick(now_ms)
    assert [json.loads(message)["type"] for message in protocol.outbox] == [
        "Settings",
        "KeepAlive",
        "KeepAlive",
    ]
