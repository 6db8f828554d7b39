import json

import pytest

from gate.protocols import Config, ToolRequest
from gate.protocols.gemini import Gemini as Protocol
from tests.gate.protocols.agent import (
    ANSWER,
    FILLER,
    GREETING,
    QUESTION,
    SHORT,
    Agent,
    assert_clean,
    loudest_chunk,
    place,
    says,
    words,
)
from tests.gate.protocols.dialects import Deepgram, Gemini
from tests.harness import kinds

TOOLS = {"check_calendar": {"result": "two slots"}}


def two_turns(folder, script, **keys):
    agent = Agent(Gemini(), [script, says(SHORT)], says(GREETING))
    result = place(folder, agent, [QUESTION, QUESTION], tools=TOOLS, **keys)
    assert_clean(result, 2)
    assert result["turns"][0]["reply"].endswith(words(ANSWER))
    return agent


def test_the_setup_gains_only_what_it_lacks_in_either_spelling():
    session = {"model": "live", "generation_config": {"temperature": 0}, "input_audio_transcription": None}
    protocol = Protocol(Config(session))
    protocol.open(0.0)
    assert json.loads(protocol.outbox[0])["setup"] == {
        "model": "models/live",
        "generation_config": {"temperature": 0, "responseModalities": ["AUDIO"]},
        "input_audio_transcription": None,
        "outputAudioTranscription": {},
    }
    assert session["model"] == "live"


@pytest.mark.parametrize("ends_turn", [False, True])
def test_a_fillers_late_words_are_not_the_answer(tmp_path, ends_turn):
    def script(agent):
        yield from agent.stream(FILLER)
        yield from agent.use_tool()
        agent.wire.words(words(FILLER))
        if ends_turn:
            agent.wire.turn_over()
        yield 4000
        yield from agent.say(ANSWER)

    assert two_turns(tmp_path, script).results == {"call_1": '{"output": "two slots"}'}


def test_words_may_trail_the_end_of_their_turn(tmp_path):
    def script(agent):
        yield from agent.stream(ANSWER)
        agent.wire.turn_over()
        yield 2500
        agent.wire.words(words(ANSWER))

    two_turns(tmp_path, script)


def test_a_turn_that_is_still_in_progress_goes_on(tmp_path):
    def script(agent):
        yield from agent.say(FILLER)
        agent.wire.content(generationComplete=True)
        yield agent.wire.played_ms - agent.now_ms + 300
        agent.wire.content(turnComplete=True, interactionStatus="IN_PROGRESS")
        yield 4000
        yield from agent.say(ANSWER)

    two_turns(tmp_path, script)


def test_the_turn_end_of_a_filler_does_not_end_the_answer_that_is_coming(tmp_path):
    def script(agent):
        yield from agent.say(FILLER)
        agent.wire.turn_over()
        yield from agent.use_tool()
        yield 1000
        agent.wire.words(words(ANSWER))
        yield from agent.stream(ANSWER, speed=1)

    two_turns(tmp_path, script)


def test_the_model_may_talk_through_a_non_blocking_tool(tmp_path):
    def script(agent):
        agent.wire.tool_called("call_1", "check_calendar", by_caller=True)
        agent.wire.words(words(FILLER))
        yield from agent.stream(FILLER, speed=1)
        agent.wire.turn_over()
        yield 3000
        yield from agent.say(ANSWER)

    declared = [{"functionDeclarations": [{"name": "check_calendar", "behavior": "NON_BLOCKING"}]}]
    agent = Agent(Gemini(), [script, says(SHORT)])
    settings, tools = {"session": {"tools": declared}}, {"check_calendar": {"delay": "500ms"}}
    assert_clean(place(tmp_path, agent, [QUESTION, QUESTION], settings=settings, tools=tools), 2)


def test_lines_are_bracketed_when_the_server_detects_no_turns(tmp_path):
    session = {"realtimeInputConfig": {"automaticActivityDetection": {"disabled": True}}}
    agent = two_turns(tmp_path, says(ANSWER), settings={"session": session})
    keys = [key for message in agent.received for key in json.loads(message).get("realtimeInput", ())]
    assert [key for key in keys if key != "audio"] == ["text", *["activityStart", "activityEnd"] * 2]


def test_a_refused_setup_says_why(tmp_path):
    agent = Agent(Gemini())
    agent.wire.receive = lambda message: agent.hang_up(1007)
    result = place(tmp_path, agent, [QUESTION])
    assert result["verdict"] == "inconclusive"
    assert "1007" in result["summary"]
    assert not kinds(result, "fail")


def filler_across_a_quick_tool(answer_after_ms):
    def script(agent):
        agent.wire.words(words(FILLER))
        for index, wait_ms in enumerate(agent.stream(FILLER)):
            if index == loudest_chunk(FILLER):
                agent.wire.tool_called("call_1", "check_calendar", by_caller=True)
            yield wait_ms
        agent.wire.turn_over()
        if answer_after_ms:
            yield answer_after_ms
            yield from agent.say(ANSWER)

    return script


def test_the_tail_of_a_filler_is_not_the_answer(tmp_path):
    two_turns(tmp_path, filler_across_a_quick_tool(4000))
    result = place(tmp_path, Agent(Gemini(), [filler_across_a_quick_tool(None)]), [QUESTION], tools=TOOLS)
    assert "incomplete" in kinds(result, "fail")


@pytest.mark.parametrize(("declared", "scheduling"), [({}, "SILENT"), ({"behavior": "BLOCKING"}, None)])
def test_a_silent_result_prompts_no_speech_unless_the_tool_blocks(declared, scheduling):
    protocol = Protocol(Config({"tools": [{"functionDeclarations": [{"name": "log", **declared}]}]}))
    protocol.answer_tool(0.0, ToolRequest("1", "log"), "{}", silent=True)
    assert (
        json.loads(protocol.outbox[0])["toolResponse"]["functionResponses"][0].get("scheduling") == scheduling
    )


@pytest.mark.parametrize("dialect", [Gemini, Deepgram])
def test_audio_that_trails_its_done_joins_the_reply_with_a_warning(tmp_path, dialect):
    def script(agent):
        agent.wire.words(words(ANSWER))
        for index, wait_ms in enumerate(agent.stream(ANSWER)):
            if index == 35:
                agent.wire.turn_over() if dialect is Gemini else agent.wire.audio_done()
            yield wait_ms
        agent.wire.turn_over = lambda: None

    result = place(tmp_path, Agent(dialect(), [script]), [QUESTION])
    assert (result["verdict"], kinds(result)) == ("pass", {"protocol"})


@pytest.mark.parametrize(
    ("reason", "quoted"), [("MALFORMED_FUNCTION_CALL", True), ("NEED_MORE_INPUT", False)]
)
def test_the_reason_for_a_failed_turn_is_quoted(reason, quoted):
    message = json.dumps({"serverContent": {"turnComplete": True, "turnCompleteReason": reason}})
    assert (reason in str(list(Protocol(Config()).receive(0.0, message)))) == quoted


def test_vertex_needs_the_models_whole_path():
    url = "wss://europe-west4-aiplatform.googleapis.com/ws/any"
    Protocol(Config({"model": "projects/p/locations/l/publishers/google/models/live"})).check_url(url)
    with pytest.raises(ValueError, match="whole path"):
        Protocol(Config({"model": "live"})).check_url(url)
