"""The same calls through every protocol."""

import pytest

from gate.protocols import BUILT_IN
from tests.gate.protocols import dialects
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
from tests.harness import kinds

RESULT = '{"slots": 2}'


EVERY = [*dialects.ALL, *dialects.CARRIERS]


def those(wanted, among=dialects.ALL):
    chosen = [dialect for dialect in among if wanted(dialect)]
    return pytest.mark.parametrize("dialect", chosen, ids=lambda dialect: dialect.protocol)


everyone = those(lambda dialect: True)
# The other carriers share all but their messages with Twilio.
with_carriers = those(lambda dialect: True, EVERY)


def test_every_protocol_has_a_dialect():
    own_tests = {"sip", "livekit", "retell"}  # they carry RTP, which this agent does not speak
    assert {dialect.protocol for dialect in EVERY} == set(BUILT_IN) - own_tests


@everyone
def test_a_healthy_agent_passes(dialect, tmp_path):
    agent = Agent(dialect(), [says(SHORT), says(ANSWER)], says(GREETING))
    result = place(tmp_path, agent, [QUESTION, QUESTION])
    assert_clean(result, 2)
    # ElevenLabs does not show that it reports tools until it uses one.
    unseen = {"tools"} if dialect.protocol == "elevenlabs" else dialect.lacks - {"errors"}
    unseen |= {"clear"} if dialect.protocol == "vapi" else set()  # nor Vapi its interruptions
    assert set(result["unobservable"]) == unseen
    spoken = ["", ""] if "text" in unseen else [words(SHORT), words(ANSWER)]
    assert [turn["reply"] for turn in result["turns"]] == spoken


@with_carriers
def test_a_stall_inside_a_word_is_one_underrun(dialect, tmp_path):
    agent = Agent(dialect(), [lambda agent: agent.say(LONG, stall_ms=1500)])
    result = place(tmp_path, agent, [QUESTION])
    assert (result["verdict"], kinds(result, "fail")) == ("fail", {"underrun"})
    assert result["counters"]["underruns"] == 1
    assert 500 < result["counters"]["underrun_ms"] < 2000


def tool_turn(length_ms):
    def script(agent):
        yield from agent.say(FILLER)
        yield from agent.use_tool(length_ms)
        yield 300
        yield from agent.say(ANSWER)

    return script


# Gemini's tools are always the client's, and Vapi's have a test of their own.
@those(lambda dialect: dialect.protocol not in ("gemini", "vapi"))
def test_the_caller_waits_for_a_tool_that_the_agent_runs(dialect, tmp_path):
    line = QUESTION | ({"quiet": "6s"} if "tools" in dialect.lacks else {})
    result = place(tmp_path, Agent(dialect(), [tool_turn(5000), says(SHORT)]), [line, QUESTION])
    assert (result["verdict"], result["counters"]["overlapping_chunks"]) == ("pass", 0)
    assert kinds(result) == (
        set() if "tools" in dialect.lacks else {"dead_air"}
    )  # unless `quiet` asks for it
    assert result["turns"][1]["at_ms"] > result["turns"][0]["at_ms"] + 9000


@those(lambda dialect: "tools" not in dialect.lacks)
def test_the_gate_answers_a_listed_tool(dialect, tmp_path):
    agent = Agent(dialect(), [tool_turn(None), says(SHORT)])
    tools = {"check_calendar": {"result": RESULT, "delay": "5s"}}
    result = place(tmp_path, agent, [QUESTION, QUESTION], tools=tools)
    assert_clean(result, 2)
    assert agent.results == {"call_1": RESULT}
    first = result["turns"][0]
    assert first["reply"] == f"{words(FILLER)} {words(ANSWER)}"
    assert first["answer_ms"] > first["voice_to_voice_ms"] + 5000


@those(lambda dialect: "tools" not in dialect.lacks)
def test_a_filler_with_no_answer_after_its_tool_is_incomplete(dialect, tmp_path):
    def script(agent):
        yield from agent.say(FILLER)
        yield from agent.use_tool()

    result = place(
        tmp_path, Agent(dialect(), [script]), [QUESTION], tools={"check_calendar": {"delay": "1s"}}
    )
    assert kinds(result, "fail") == {"incomplete"}
    assert result["turns"][0]["unmet"] == ["text"]


@with_carriers
def test_an_interruption_stops_the_reply(dialect, tmp_path):
    result = place(tmp_path, Agent(dialect(), [says(SHORT)], says(LONG)), [INTERRUPTION])
    assert (result["verdict"], result["counters"]["caller_turns"]) == ("pass", 1)
    assert result["turns"][0]["completed"]
    # With no clear, the player's own prebuffer plays out.
    assert result["turns"][0]["stop_ms"] < (1100 if "clear" in dialect.lacks else 300)
    assert "clear" in dialect.lacks or not result["findings"]


@everyone
def test_a_line_that_is_not_heard_is_a_missing_turn(dialect, tmp_path):
    result = place(tmp_path, Agent(dialect(), [says(SHORT), None, says(SHORT)]), [QUESTION] * 3)
    assert (result["verdict"], result["counters"]["missing_turns"]) == ("fail", 1)
    assert {finding["line"] for finding in result["findings"]} == {2}


@those(lambda dialect: "errors" not in dialect.lacks)
def test_an_error_that_the_agent_survives_warns(dialect, tmp_path):
    def script(agent):
        agent.wire.error("the model is overloaded")
        yield from agent.say(SHORT)

    result = place(tmp_path, Agent(dialect(), [script]), [QUESTION])
    (finding,) = result["findings"]
    assert (result["verdict"], finding["kind"]) == ("pass", "protocol")
    assert "the model is overloaded" in finding["message"]


@everyone
def test_an_error_that_ends_the_call_fails_it(dialect, tmp_path):
    def script(agent):
        agent.wire.error("the model is overloaded")
        yield 10
        agent.hang_up(1011)

    result = place(tmp_path, Agent(dialect(), [script]), [QUESTION, QUESTION])
    assert result["verdict"] == "fail"
    assert any("1011" in finding["message"] for finding in result["findings"])


def goodbye(agent):
    yield from agent.say(SHORT)
    yield 2000
    agent.hang_up()


@everyone
@pytest.mark.parametrize(("lines", "verdict"), [(1, "pass"), (3, "fail")])
def test_a_hang_up_passes_only_after_the_last_line(dialect, tmp_path, lines, verdict):
    result = place(tmp_path, Agent(dialect(), [goodbye]), [QUESTION] * lines)
    assert result["verdict"] == verdict
    assert result["counters"]["missing_turns"] == lines - 1


@everyone
def test_messages_that_make_no_sense_do_not_end_the_call(dialect, tmp_path):
    def script(agent):
        agent.wire.outbox += [
            "not JSON",
            "[]",
            "{}",
            '{"type": "news"}',
            '{"type": 7, "event": [], "data": 1}',
        ]
        yield from agent.say(SHORT)

    result = place(tmp_path, Agent(dialect(), [script]), [QUESTION])
    assert result["verdict"] == "pass"
    assert kinds(result) == (set() if dialect.protocol == "pcm" else {"protocol"})
