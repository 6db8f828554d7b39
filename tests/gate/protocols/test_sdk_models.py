"""Both sides of a call against the vendors' own models. Most of those take unknown keys, so we look for them."""

import json

import pytest
from pydantic import BaseModel, TypeAdapter

from tests.gate.protocols import dialects
from tests.gate.protocols.agent import ANSWER, FILLER, INTERRUPTION, LONG, Agent, place, says


def conversation(folder, dialect, **settings):
    """The JSON that the gate and the agent sent in a call with an interruption, two tools and an error."""

    def script(agent):
        agent.wire.error("a complaint")
        yield from agent.say(FILLER)
        yield from agent.use_tool()
        if dialect.protocol != "gemini":
            yield from agent.use_tool(100)
        yield 300
        yield from agent.say(ANSWER)

    agent = Agent(dialect, [script], says(LONG))
    result = place(
        folder, agent, [INTERRUPTION], settings=settings, tools={"check_calendar": {"result": "two"}}
    )
    assert result["verdict"] == "pass"
    return (
        [
            json.loads(message)
            for message in messages
            if isinstance(message, str) or dialect.protocol == "gemini"
        ]
        for messages in (agent.received, agent.sent)
    )


def unknown_keys(value):
    if isinstance(value, BaseModel):
        yield from value.model_extra or ()
        value = list(vars(value).values())
    for inner in value if isinstance(value, list) else ():
        yield from unknown_keys(inner)


def check(model, messages):
    adapter = TypeAdapter(model)
    for message in messages:
        assert list(unknown_keys(adapter.validate_json(json.dumps(message)))) == [], message


def types_of(messages):
    return {message.get("type") for message in messages}


def test_the_check_finds_an_unknown_key_at_any_depth():
    from openai.types.realtime import RealtimeClientEvent

    session = {"type": "realtime", "audio": {"input": {"loudness": 3}}}
    with pytest.raises(AssertionError, match="loudness"):
        check(RealtimeClientEvent, [{"type": "session.update", "session": session}])


@pytest.mark.parametrize("beta", [False, True], ids=["ga", "beta"])
def test_realtime(tmp_path, beta):
    from openai.types import realtime
    from openai.types.beta import realtime as beta_realtime

    models, session = (
        (beta_realtime, {"voice": "alloy"}) if beta else (realtime, {"instructions": "Be brief."})
    )
    ours, theirs = conversation(tmp_path, dialects.Realtime(beta=beta), session=session)
    assert len(types_of(ours)) == 5
    check(models.RealtimeClientEvent, ours)
    check(models.RealtimeServerEvent, theirs)


def test_gemini(tmp_path):
    from google.genai import types

    session = {"model": "live", "realtimeInputConfig": {"automaticActivityDetection": {"disabled": True}}}
    ours, theirs = conversation(tmp_path, dialects.Gemini(), session=session)
    assert {key for message in ours for key in message} == {"setup", "realtimeInput", "toolResponse"}
    # The SDK sends this key in the setup too, but keeps its model apart from the setup's.
    check(types.RealtimeInputConfig, [ours[0]["setup"].pop("realtimeInputConfig")])
    check(types.LiveClientMessage, ours)
    check(types.LiveServerMessage, theirs)


def test_deepgram(tmp_path):
    from deepgram.agent.v1 import types

    ours, theirs = conversation(tmp_path, dialects.Deepgram())
    assert types_of(ours) == {"Settings", "FunctionCallResponse"}
    for way, messages in (("Send", ours), ("Receive", theirs)):
        for message in messages:
            kind = message["type"]
            check(getattr(types, f"AgentV1{way * (kind == 'FunctionCallResponse')}{kind}"), [message])


def test_elevenlabs(tmp_path):
    """Its SDK has models for only some messages. test_sdk_clients.py compares the rest with what it sends."""
    from elevenlabs import types

    ours, theirs = conversation(
        tmp_path, dialects.ElevenLabs(), session={"dynamic_variables": {"name": "Ada"}}
    )
    assert ours[0].pop("type") == "conversation_initiation_client_data"
    check(types.ConversationInitiationClientDataRequestInput, ours[:1])
    assert types_of(theirs) - set(types.ClientEvent.__args__[0].__args__) == {"error"}
    for key, model in {
        "agent_response_event": types.AgentResponseClientEventData,
        "agent_tool_request": types.AgentToolRequestClientEventData,
        "agent_tool_response": types.AgentToolResponseClientEventData,
        "client_tool_call": types.ClientToolCallClientEventData,
    }.items():
        bodies = [message[key] for message in theirs if key in message]
        assert bodies
        check(model, bodies)


def test_openai_live(tmp_path):
    from openai.types import live

    ours, theirs = conversation(tmp_path, dialects.OpenAiLive())
    assert len(types_of(ours)) == 6
    check(live.ClientEvent, ours)
    check(live.ServerEvent, theirs)
