"""A fault of the account, the service or the scenario ends the call as inconclusive, with its cause."""

import json

import pytest

from gate import events as ev
from gate.protocols import Config, find_protocol
from tests.gate.protocols import dialects
from tests.gate.protocols.agent import FILLER, QUESTION, SHORT, Agent, place, says
from tests.harness import kinds

OWN_TOOL = {"session": {"tools": [{"type": "function", "name": "check_calendar"}]}}


def assert_blocked(result, *words):
    assert (result["verdict"], kinds(result, "fail")) == ("inconclusive", set()), result["findings"]
    assert all(word in result["summary"] for word in words), result["summary"]
    assert result["duration_ms"] < 9000  # it did not wait for the timeout


@pytest.mark.parametrize(
    "dialect",
    [dialects.Realtime, dialects.Gemini, dialects.ElevenLabs, dialects.Deepgram, dialects.OpenAiLive],
)
def test_a_tool_that_only_the_client_can_answer_must_be_listed(tmp_path, dialect):
    agent = Agent(dialect(), [lambda agent: agent.use_tool()])
    settings = OWN_TOOL if dialect is dialects.Realtime else {}
    assert_blocked(place(tmp_path, agent, [QUESTION], settings=settings), "tools: {check_calendar:")


def failing(code):
    def script(agent):
        agent.wire.begin()
        agent.wire.turn_over("failed", status_details={"error": {"code": code, "message": "Limit 40000 TPM"}})
        yield 1000

    return script


def test_a_rate_limit_is_quoted(tmp_path):
    result = place(tmp_path, Agent(dialects.Realtime(), [failing("rate_limit_exceeded")]), [QUESTION] * 2)
    assert_blocked(result, "rate_limit_exceeded: Limit 40000 TPM")


def test_a_relay_may_try_again_after_a_rate_limit(tmp_path):
    def script(agent):
        yield from failing("rate_limit_exceeded")(agent)
        yield from agent.say(FILLER)

    result = place(tmp_path, Agent(dialects.Realtime(), [script]), [QUESTION])
    assert (result["verdict"], kinds(result)) == ("pass", {"protocol"})


def test_another_failure_of_a_response_is_the_agents(tmp_path):
    result = place(tmp_path, Agent(dialects.Realtime(), [failing("server_error")]), [QUESTION], timeout="3s")
    assert result["verdict"] == "fail"
    assert any("server_error" in finding["message"] for finding in result["findings"])


@pytest.mark.parametrize("keeps_id", [True, False])
def test_a_refused_session_is_not_tested_as_the_bare_model(tmp_path, keeps_id):
    class Strict(dialects.Realtime):
        def receive(self, message):
            if (fields := json.loads(message))["type"] == "session.update":
                about = {"event_id": fields["event_id"]} if keeps_id else {"param": "session.voice"}
                self.put("error", error={"message": "Unknown parameter", **about})
            super().receive(message)

    result = place(
        tmp_path, Agent(Strict(), [says(SHORT)]), [QUESTION], settings={"session": {"voice": "ash"}}
    )
    assert_blocked(result, "Unknown parameter", "`voice`")


def test_a_server_that_waits_for_commits_gets_the_key_to_set_named(tmp_path):
    agent = Agent(dialects.Realtime())
    agent.wire.put("session.updated", session={"audio": {"input": {"turn_detection": None}}})
    assert_blocked(place(tmp_path, agent, [QUESTION]), "turn_detection: null")


def test_geminis_time_limit_is_not_a_missing_turn(tmp_path):
    def script(agent):
        agent.wire.send({"goAway": {"timeLeft": "1s"}})
        yield from agent.say(SHORT)
        agent.hang_up(1008)

    assert_blocked(place(tmp_path, Agent(dialects.Gemini(), [script]), [QUESTION] * 3), "goAway", "1008")


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("elevenlabs", {"type": "error", "error_event": {"error_type": "max_duration_exceeded"}}),
        ("deepgram", {"type": "Error", "code": "INVALID_SETTINGS"}),
        ("openai-live", {"type": "error", "error": {"code": "unknown_parameter"}}),
    ],
)
def test_other_services_name_such_faults_in_an_error(name, message):
    protocol = find_protocol(name)(Config({"model": "any"}))
    assert [type(event) for event in protocol.receive(0.0, json.dumps(message))] == [ev.Blocked]


@pytest.mark.parametrize("name", ["gemini", "elevenlabs"])
def test_a_close_for_want_of_quota_is_the_accounts_and_no_other_is(name):
    protocol = find_protocol(name)(Config())
    (blocked,) = protocol.closed(0.0, ev.Closed(1011, "You exceeded your current quota"))
    assert "exceeded your current quota" in blocked.message
    assert list(protocol.closed(0.0, ev.Closed(1011, "Internal error"))) == []
