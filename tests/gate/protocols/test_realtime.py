import json

import pytest

from gate import events as ev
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
from tests.gate.protocols.test_sdk_models import check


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


def event(kind, **fields):
    return {"type": kind, **fields}


def response(step, id, **body):
    return event(f"response.{step}", response={"id": id, **body})


def test_with_no_turn_detection_the_gate_barges_in_itself(tmp_path):
    class Manual(Realtime):
        def receive(self, message):
            match json.loads(message)["type"]:
                case "input_audio_buffer.append":
                    pass
                case "response.cancel":
                    self.agent._script = None
                    self.turn_over("cancelled")
                case "input_audio_buffer.commit":
                    self.put("input_audio_buffer.committed", item_id="line")
                    self.agent.greeting = says(SHORT)
                case _:
                    super().receive(message)

    agent, session = Agent(Manual(), [], says(LONG)), {"audio": {"input": {"turn_detection": None}}}
    result = place(tmp_path, agent, [INTERRUPTION | {"interrupt": "500ms"}], settings={"session": session})
    assert_clean(result, 1)
    assert (result["turns"][0]["stop_ms"] or 0) < 50
    steps = [kind for message in agent.received if "append" not in (kind := json.loads(message)["type"])]
    assert [step.rpartition(".")[2] for step in steps[2:]] == [
        "clear",
        "cancel",
        "truncate",
        "commit",
        "create",
    ]


def test_with_no_turn_detection_a_backchannel_stops_nothing():
    protocol = Protocol(Config({"audio": {"input": {"turn_detection": None}}}))
    feed(protocol, response("created", "r"))
    protocol.line_started(0.0, backchannel=True)
    protocol.line_spoken(0.0)
    assert (feed(protocol)[1], protocol.notices) == (["input_audio_buffer.clear"], [])


MCP_CALL = [
    response("created", "r"),
    event("response.output_item.added", item={"type": "mcp_call", "id": "m", "name": "look"}),
    response("done", "r"),
    event("response.mcp_call.in_progress", item_id="m"),
    event("response.mcp_call.completed", item_id="m"),
]


@pytest.mark.parametrize(("relay", "sent"), [([], ["response.create"]), ([response("created", "s")], [])])
def test_the_answer_to_an_mcp_call_is_asked_for_once_unless_a_relay_does(relay, sent):
    protocol = Protocol(Config())
    outputs, early = feed(protocol, *MCP_CALL, *relay)
    assert (ev.ToolStart("m", "look") in outputs, early) == (True, [])
    for now_ms in range(0, 2000, 20):
        protocol.tick(now_ms)
    assert feed(protocol)[1] == sent


def test_an_mcp_call_that_needs_approval_is_a_tool_that_the_client_must_answer():
    from openai.types.realtime import RealtimeClientEvent

    protocol, item = Protocol(Config()), {"type": "mcp_approval_request", "id": "a", "name": "look"}
    outputs, _ = feed(
        protocol, *(event(f"conversation.item.{step}", item=item) for step in ("added", "done"))
    )
    assert outputs == [ev.ToolStart("a", "look"), ToolRequest("a", "look", client_only=True)]
    protocol.answer_tool(0.0, outputs[1], "{}", silent=False)
    approval, ask = map(json.loads, protocol.outbox)
    check(RealtimeClientEvent, [approval, ask])
    assert (approval["item"]["approval_request_id"], approval["item"]["approve"]) == ("a", True)


def test_tools_that_could_not_be_listed_are_reported():
    (error,), _ = feed(Protocol(Config()), event("mcp_list_tools.failed", item_id="m"))
    assert "could not be listed" in error.message


def test_silence_that_the_server_commits_is_no_turn():
    steps = ("input_audio_buffer.timeout_triggered", "input_audio_buffer.committed")
    steps += ("conversation.item.input_audio_transcription.completed",)
    assert feed(Protocol(Config()), *(event(step, item_id="i") for step in steps))[0] == [ev.IdlePrompt()]


def test_a_response_outside_the_conversation_counts_only_if_it_speaks():
    protocol = Protocol(Config())
    outputs, _ = feed(protocol, response("created", "r", conversation_id="c"), called("a"))
    protocol.answer_tool(0.0, outputs[-1], "{}", silent=False)
    aside = (
        response("created", "s", conversation_id=None),
        called("b") | {"response_id": "s"},
        response("done", "s"),
    )
    assert feed(protocol, *aside) == ([], ["conversation.item.create"])
    assert feed(protocol, response("done", "r"))[1] == ["response.create"]
    speech = event("response.output_audio.delta", response_id="t", delta="AAAA")
    outputs, _ = feed(protocol, response("created", "t", conversation_id=None), speech)
    assert (outputs[0], outputs[-1].reply) == (ev.ReplyStart("t"), "t")


def test_a_response_that_was_cut_off_says_so_before_its_end():
    cut = response("done", "r", status="incomplete", status_details={"reason": "max_output_tokens"})
    outputs, _ = feed(Protocol(Config()), response("created", "r"), cut)
    assert outputs[2:4] == [
        ev.CutOff("the response ended as incomplete: max_output_tokens", "r"),
        ev.AudioDone("r"),
    ]
