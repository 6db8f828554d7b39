import json

import pytest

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
    chunks,
    place,
    says,
    words,
)
from tests.gate.protocols.dialects.elevenlabs import OPT_IN, ElevenLabs
from tests.harness import kinds

SETTINGS = pytest.mark.parametrize(
    "without",
    [(), OPT_IN[:1], OPT_IN[:2], OPT_IN[1:2], OPT_IN],
    ids=["all", "no end", "results", "no requests", "none"],
)


def two_turns(folder, script, without=(), **keys):
    agent = Agent(ElevenLabs(without=without), [script, says(SHORT)], says(GREETING))
    result = place(folder, agent, [QUESTION, QUESTION], **keys)
    assert_clean(result, 2)
    assert result["turns"][0]["reply"].endswith(words(ANSWER))
    return result


def test_the_agent_chooses_both_formats_and_each_ping_is_answered(tmp_path):
    agent = Agent(ElevenLabs(hears="ulaw_8000", speaks="pcm_44100"), [says(SHORT)])
    session = {"dynamic_variables": {"name": "Ada"}}
    assert_clean(place(tmp_path, agent, [QUESTION], settings={"session": session}), 1)
    assert json.loads(agent.received[0]) == {"type": "conversation_initiation_client_data", **session}
    assert agent.wire.pongs == list(range(1, agent.wire.pings + 1)) != []


@SETTINGS
def test_a_filler_that_trails_its_tool_is_not_the_answer(tmp_path, without):
    def script(agent):
        yield from agent.use_tool(20)
        yield from agent.say(FILLER)
        yield 3500  # 1.7 s at the ear: over the quiet window of an agent that shows everything
        yield from agent.say(ANSWER)

    agent = Agent(ElevenLabs(without=without), [script, says(SHORT)], says(GREETING))
    result = place(tmp_path, agent, [QUESTION, QUESTION])
    assert (result["verdict"], result["counters"]["overlapping_chunks"]) == ("pass", 0)
    assert result["turns"][0]["reply"] == f"{words(FILLER)} {words(ANSWER)}"
    assert ("done" in result["unobservable"]) == (OPT_IN[0] in without)
    assert ("tools" in result["unobservable"]) == bool(without)


@pytest.mark.parametrize("without", [(), OPT_IN[:1]])
def test_an_answer_may_run_on_from_its_filler(tmp_path, without):
    def script(agent):
        agent.wire.words(words(FILLER))
        yield from agent.stream(FILLER, speed=1)
        yield from agent.use_tool(20)
        yield from agent.say(ANSWER)

    two_turns(tmp_path, script, without)


@pytest.mark.parametrize("without", [(), OPT_IN])
def test_words_may_trail_their_audio(tmp_path, without):
    def script(agent):
        yield from agent.stream(ANSWER)
        agent.wire.words(words(ANSWER))

    two_turns(tmp_path, script, without)


@pytest.mark.parametrize("tool", [{"kind": "system"}, {"waits": False}])
def test_no_speech_need_follow_a_tool_that_is_built_in_or_not_waited_for(tmp_path, tool):
    def script(agent):
        yield from agent.say(ANSWER)
        agent.wire.tool_called("call_1", "note", by_caller=False, **tool)
        yield 100
        agent.wire.tool_ended("call_1", "note", tool.get("kind", "webhook"))

    two_turns(tmp_path, script)


def test_an_mcp_tool_holds_the_turn(tmp_path):
    def script(agent):
        yield from agent.say(FILLER)
        for state in ("loading", "success"):
            agent.wire.put(
                "mcp_tool_call", "mcp_tool_call", tool_call_id="call_1", tool_name="look", state=state
            )
            yield 6000 if state == "loading" else 300
        yield from agent.say(ANSWER)

    two_turns(tmp_path, script, OPT_IN, limits={"answer": "10s"})  # or so long a wait would warn


@pytest.mark.parametrize("ahead", [0, 1], ids=["the cut reply's id", "the next reply's id"])
def test_an_interruption_drops_old_audio_and_keeps_the_answer(tmp_path, ahead):
    class Late(ElevenLabs):
        def caller_started(self, *, cut):
            self.put("interruption", "interruption_event", event_id=self.event + ahead)
            for chunk in chunks(LONG, self.rate)[20:40]:
                self.audio(chunk)

    result = place(tmp_path, Agent(Late(), [says(SHORT)], says(LONG)), [INTERRUPTION])
    assert_clean(result, 1)
    assert result["turns"][0]["stop_ms"] < 300


def test_pings_do_not_keep_a_mute_agent_from_timing_out(tmp_path):
    result = place(tmp_path, Agent(ElevenLabs(), [lambda agent: iter([60_000])]), [QUESTION])
    assert kinds(result) == {"unanswered"}
    assert result["duration_ms"] < 11_000


def test_the_end_of_the_turn_ends_tools_whose_results_are_not_sent(tmp_path):
    def script(agent):
        yield from agent.say(FILLER)
        yield from agent.use_tool(4000)
        yield from agent.say(ANSWER)

    two_turns(tmp_path, script, OPT_IN[2:])


def test_a_listed_mcp_tool_is_approved_and_then_waited_for(tmp_path):
    def script(agent):
        def step(state):
            agent.wire.put("mcp_tool_call", "mcp_tool_call", tool_call_id="m", tool_name="look", state=state)

        step("awaiting_approval")
        approval = {"type": "mcp_tool_approval_result", "tool_call_id": "m", "is_approved": True}
        while approval not in map(json.loads, agent.received[-5:]):
            yield 10
        yield from agent.say(FILLER)
        yield 3000
        step("success")
        yield from agent.say(ANSWER)

    result = place(tmp_path, Agent(ElevenLabs(), [script]), [QUESTION], tools={"look": {}})
    assert_clean(result, 1)
    assert result["turns"][0]["reply"].endswith(words(ANSWER))
