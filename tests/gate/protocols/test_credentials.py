import pytest

from gate.protocols.credentials import credentials_in
from tests.gate.protocols import dialects
from tests.gate.protocols.agent import QUESTION, SHORT, Agent, place, saved_text

KEY = "k3y-0f-a-pr0vider"
SESSIONS = {
    dialects.Realtime: {"tools": [{"type": "mcp", "headers": {"X-Tenant": KEY}}]},
    dialects.Gemini: {"tools": [{"mcpServers": [{"url": f"https://tools.invalid/?auth={KEY}"}]}]},
    dialects.ElevenLabs: {"dynamic_variables": {"secret__crm": KEY}},
    dialects.Deepgram: {"think": {"endpoint": {"headers": {"authorization": f"Bearer {KEY}"}}}},
}


@pytest.mark.parametrize("dialect", SESSIONS, ids=lambda dialect: dialect.protocol)
def test_a_key_in_the_session_is_sent_and_never_saved(dialect, tmp_path):
    def script(agent):
        agent.wire.error(f"{KEY} was refused")
        yield from agent.say(SHORT)

    agent = Agent(dialect(), [script])
    assert place(tmp_path, agent, [QUESTION], settings={"session": SESSIONS[dialect]})["verdict"] == "pass"
    assert KEY in agent.received[0]
    assert KEY not in saved_text(tmp_path)


def test_a_prompt_and_a_tools_schema_hold_no_credentials():
    schema = {"properties": {"password": {"type": "string"}}}
    session = {
        "instructions": "Ask for the password.",
        "max_output_tokens": "inf",
        "tools": [{"parameters": schema}],
    }
    assert list(credentials_in(session)) == []
