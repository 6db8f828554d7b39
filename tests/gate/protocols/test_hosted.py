"""Vapi and OpenAI Live: what they show of tools and endings, and that a call which was created is ended."""

import asyncio
import json

import pytest

from gate.events import Text
from gate.live.entry import Entry
from gate.model.errors import InputError
from gate.protocols import Address, Config, Sound, Unreachable, find_protocol
from gate.protocols.captions import Captions
from player.codecs import AudioFormat
from tests.gate.protocols.agent import ANSWER, FILLER, QUESTION, SHORT, Agent, assert_clean, place, says
from tests.gate.protocols.dialects import OpenAiLive, Vapi

KEY = "key-of-the-user"
CALL = {
    "id": "call-1",
    "transport": {"websocketCallUrl": "wss://calls.invalid/0123456789abcdef/transport"},
    "monitor": {"controlUrl": "https://calls.invalid/0123456789abcdef/control"},
}


def slow_tool(agent):
    yield from agent.say(FILLER)
    yield from agent.use_tool(4000)
    yield 300
    yield from agent.say(ANSWER)


@pytest.mark.parametrize("results", [False, True])
def test_vapi_waits_for_a_tool_and_claims_to_see_tools_only_if_it_sees_results(tmp_path, results):
    agent = Agent(Vapi(results=results), [slow_tool, says(SHORT)])
    result = place(tmp_path, agent, [QUESTION, QUESTION])
    assert (result["verdict"], result["counters"]["overlapping_chunks"]) == ("pass", 0)
    assert ("tools" not in result["unobservable"], agent.wire.ended) == (results, True)


def test_vapi_needs_nothing_but_audio(tmp_path):
    agent = Agent(Vapi(), [says(SHORT)])
    agent.wire.send = lambda message: None
    result = place(tmp_path, agent, [QUESTION])
    assert_clean(result, 1)
    assert len(result["unobservable"]) == 5


@pytest.mark.parametrize(
    ("dialect", "message", "verdict"),
    [
        (Vapi, {"endedReason": "pipeline-error-openai-429-exceeded-quota"}, "inconclusive"),
        (Vapi, {"endedReason": "pipeline-error-custom-llm-llm-failed"}, "fail"),
        (OpenAiLive, {"type": "session.closed", "reason": "expired"}, "inconclusive"),
        (OpenAiLive, {"type": "session.closed", "reason": "content"}, "fail"),
    ],
)
def test_the_reason_for_an_early_end_is_quoted_and_decides_whose_fault_it_is(
    tmp_path, dialect, message, verdict
):
    def ending(agent):
        agent.wire.send({"type": "status-update", "status": "ended"} | message)
        yield 10
        agent.hang_up()

    result = place(tmp_path, Agent(dialect(), [ending]), [QUESTION, QUESTION])
    assert result["verdict"] == verdict
    assert [*message.values()][-1] in json.dumps([result["summary"], result["findings"]])


def vapi_call(answer, *, talks, stop_after_s=None):
    """The requests that a call makes, and the warning that it leaves. None of them leaves this test."""
    requests, vapi = [], find_protocol("vapi")(Config(options={"api_key": KEY, "assistant_id": "desk"}))

    async def post(request):
        requests.append(request)
        await asyncio.sleep(0.02)
        return json.dumps(answer).encode()

    async def call():
        entry = Entry(vapi, None, post)
        try:
            address = await asyncio.wait_for(entry.enter(Address("https://api.invalid")), stop_after_s)
            assert address == Address(CALL["transport"]["websocketCallUrl"])
        except (TimeoutError, Unreachable):
            assert not talks
        if talks:
            vapi.close(0.0)
        return await entry.leave()

    return requests, asyncio.run(call())


def test_a_vapi_call_that_we_hang_up_on_its_socket_needs_no_further_request():
    (created,), warning = vapi_call(CALL, talks=True)
    assert (created.address.url, warning) == ("https://api.invalid/call", None)
    assert created.address.headers == {"Authorization": f"Bearer {KEY}"}


@pytest.mark.parametrize(
    ("answer", "stop_after_s"), [(CALL, None), (CALL, 0.001), (CALL | {"transport": "none"}, None)]
)
def test_a_vapi_call_that_was_never_joined_is_ended_by_its_control_address(answer, stop_after_s):
    (_, ended), warning = vapi_call(answer, talks=False, stop_after_s=stop_after_s)
    assert (ended.address, warning) == (Address(CALL["monitor"]["controlUrl"]), None)
    assert json.loads(ended.body) == {"type": "end-call"}


def test_a_call_that_cannot_be_ended_leaves_a_warning():
    assert "may still be open" in vapi_call(CALL | {"monitor": None}, talks=False)[1]


def test_openai_live_answers_work_that_is_delegated_to_the_client_and_closes_its_session(tmp_path):
    def script(agent):
        agent.wire.delegate("work_1", "client")
        yield from agent.say(FILLER)
        while not agent.results:
            yield 10
        yield 400
        yield from agent.say(ANSWER)

    agent = Agent(OpenAiLive(), [script])
    assert_clean(
        place(tmp_path, agent, [QUESTION], tools={"delegation": {"result": "two", "delay": "3s"}}), 1
    )
    assert (agent.results, agent.wire.ended) == ({"work_1": "two"}, True)


@pytest.mark.parametrize(
    ("dialect", "settings", "cause"),
    [
        (Vapi, {"url": "http://127.0.0.1:9/call"}, "options.assistant_id"),
        (OpenAiLive, {"session": {}}, "session.model"),
        (OpenAiLive, {"rate": 44_100}, "16000 or 24000"),
    ],
)
def test_what_is_missing_is_named_before_the_call(tmp_path, dialect, settings, cause):
    with pytest.raises(InputError, match=cause):
        place(tmp_path, Agent(dialect()), [QUESTION], settings=settings)


def test_words_wait_for_their_sound_but_not_for_ever():
    captions = Captions()
    loud = Sound(b"\x00\x10" * 3200, AudioFormat("pcm16", 8000))
    assert list(captions.words(0.0, "Early")) == []
    assert list(captions.sound(500.0, loud)) == [loud, Text("Early")]
    captions.next_reply()
    assert [*captions.words(1000.0, "Late"), *captions.due(2900.0)] == []
    assert list(captions.due(3000.0)) == [Text("Late")]
