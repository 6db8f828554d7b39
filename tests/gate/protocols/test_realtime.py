import json

import pytest

from gate.model.errors import InputError
from gate.protocols import Config, ToolRequest
from gate.protocols.realtime import Realtime as Protocol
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
from tests.gate.protocols.dialects import Realtime


def received(agent, kind):
    return [fields for fields in map(json.loads, agent.received) if fields["type"] == kind]


def feed(protocol, *messages):
    """What the protocol makes of these messages, and the types of those that it sends back."""
    outputs = [output for message in messages for output in protocol.receive(0.0, json.dumps(message))]
    sent, protocol.outbox = [json.loads(message)["type"] for message in protocol.outbox], []
    return outputs, sent


def test_beta_names_are_read_and_a_beta_session_is_sent_as_written(tmp_path):
    agent, session = Agent(Realtime(beta=True), [says(SHORT)], says(GREETING)), {"voice": "alloy"}
    result = place(tmp_path, agent, [QUESTION], settings={"session": session})
    assert_clean(result, 1)
    assert result["turns"][0]["reply"] == words(SHORT)
    assert received(agent, "session.update")[0]["session"] == session


def test_a_barge_in_truncates_at_what_was_heard(tmp_path):
    agent = Agent(Realtime(), [says(SHORT)], says(LONG))
    result = place(tmp_path, agent, [INTERRUPTION])
    (truncate,) = received(agent, "conversation.item.truncate")
    assert truncate["item_id"] == agent.wire.items[0]
    assert 1000 + result["turns"][0]["stop_ms"] <= truncate["audio_end_ms"] < 1500


def test_a_barge_in_during_a_second_item_truncates_that_one(tmp_path):
    def greeting(agent):
        yield from agent.say(SHORT)
        yield from agent.say(LONG)

    agent = Agent(Realtime(), [says(SHORT)], greeting)
    assert_clean(place(tmp_path, agent, [INTERRUPTION | {"interrupt": "2500ms"}]), 1)
    (truncate,) = received(agent, "conversation.item.truncate")
    assert truncate["item_id"] == agent.wire.items[1]
    assert 900 < truncate["audio_end_ms"] < 1400  # the first item took 1.6 s of the 2.5


def test_a_response_is_not_over_between_its_items(tmp_path):
    def script(agent):
        yield from agent.say(FILLER)
        yield 4000
        yield from agent.say(ANSWER)

    result = place(tmp_path, Agent(Realtime(), [script, says(SHORT)]), [QUESTION, QUESTION])
    assert_clean(result, 2)
    assert result["turns"][0]["reply"] == f"{words(FILLER)} {words(ANSWER)}"


def called(call, status="completed"):
    item = {"type": "function_call", "call_id": call, "name": "look", "status": status}
    return {"type": "response.output_item.done", "item": item}


def test_one_response_is_asked_for_after_all_tools_and_the_end_of_theirs():
    protocol = Protocol(Config())
    outputs, _ = feed(
        protocol, {"type": "response.created", "response": {"id": "r"}}, called("a"), called("b")
    )
    for request in (output for output in outputs if isinstance(output, ToolRequest)):
        protocol.answer_tool(0.0, request, "{}", silent=False)
    assert feed(protocol)[1] == ["conversation.item.create"] * 2
    assert feed(protocol, {"type": "response.done", "response": {"id": "r"}})[1] == ["response.create"]


def test_a_tool_call_that_was_cut_off_is_ended_and_not_answered():
    cancelled = {"type": "response.done", "response": {"id": "r", "status": "cancelled"}}
    outputs, _ = feed(Protocol(Config()), called("a", "incomplete"), cancelled)
    assert [name for output in outputs if (name := type(output).__name__).startswith("Tool")] == [
        "ToolStart",
        "ToolEnd",
    ]


@pytest.mark.parametrize(("ours", "sent"), [(True, ["response.create"]), (False, [])])
def test_responses_are_asked_for_only_where_our_own_session_switched_them_off(ours, sent):
    session = {"audio": {"input": {"turn_detection": {"type": "server_vad", "create_response": False}}}}
    messages = {"type": "session.updated", "session": session}, {"type": "input_audio_buffer.committed"}
    assert feed(Protocol(Config(session if ours else None)), *messages)[1] == sent


@pytest.mark.parametrize("format", ["mp3", {"type": "audio/pcm", "rate": "fast"}, {"rate": 1}])
def test_an_unusable_format_is_refused_before_the_call(tmp_path, format):
    with pytest.raises(InputError, match="audio settings"):
        place(
            tmp_path,
            Agent(Realtime()),
            [QUESTION],
            settings={"session": {"audio": {"input": {"format": format}}}},
        )


def test_a_server_that_shows_null_settings_is_told_the_format_and_left_to_detect_turns():
    unset = {"format": None, "turn_detection": None}
    protocol = Protocol(Config(request_greeting=True))
    protocol.open(0.0)
    created = {"type": "session.created", "session": {"audio": {"input": unset, "output": unset}}}
    assert feed(protocol, created)[1] == ["session.update", "response.create"]
    protocol.line_spoken(2000.0)
    protocol.tick(2000.0)
    assert protocol.outbox == []


def test_a_greeting_is_asked_for_even_if_no_session_is_announced():
    protocol = Protocol(Config(request_greeting=True))
    protocol.open(0.0)
    for now_ms in range(0, 3000, 20):
        protocol.tick(now_ms)
    assert feed(protocol)[1] == ["response.create"]


def test_the_gate_ends_each_turn_if_its_session_switches_detection_off():
    protocol = Protocol(Config({"audio": {"input": {"turn_detection": None}}}))
    protocol.line_spoken(0.0)
    assert feed(protocol)[1] == ["input_audio_buffer.commit", "response.create"]
