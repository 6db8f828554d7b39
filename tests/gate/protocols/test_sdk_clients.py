"""Each vendor's own client holds a call with our test server, which shows that the server speaks its protocol."""

import asyncio
import base64
import json
import ssl
import threading

import numpy as np
import pytest
import trustme

from tests.gate.protocols import dialects
from tests.gate.protocols.agent import ANSWER, QUESTION, SHORT, Agent, chunks, place, words
from tests.gate.protocols.dialects.deepgram import AGENT
from tests.gate.protocols.served import served, socket_for

pytestmark = [
    pytest.mark.live,
    pytest.mark.timeout(60),
    pytest.mark.filterwarnings("ignore:websockets:DeprecationWarning"),
]

RESULT = '{"slots": 2}'


@pytest.fixture(autouse=True)
def no_proxy(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")


def script(agent):
    agent.wire.speed = 1000
    yield from agent.use_tool()
    yield from agent.say(ANSWER)


def spoken(number, rate):
    return np.concatenate(chunks(number, rate)).tobytes()


def question(rate):
    """A sentence and the silence that ends its turn, in frames."""
    return [chunk.tobytes() for chunk in chunks(SHORT, rate)] + [bytes(rate // 5)] * 8


def assert_heard(agent, text, audio):
    assert agent.results == {"call_1": RESULT}
    assert text.strip() == words(ANSWER)
    assert audio == spoken(ANSWER, agent.wire.rate)


def test_openai():
    from openai import OpenAI

    agent, text, audio = Agent(dialects.Realtime(), [script]), "", b""
    with served({"/v1/realtime": socket_for(agent)}) as host:
        client = OpenAI(api_key="none", base_url=f"http://{host}/v1", websocket_base_url=f"ws://{host}/v1")
        with client.realtime.connect(model="any") as connection:
            for frame in question(24_000):
                connection.input_audio_buffer.append(audio=base64.b64encode(frame).decode())
            for event in connection:
                match event.type:
                    case "response.output_item.done":
                        item = {
                            "type": "function_call_output",
                            "call_id": event.item.call_id,
                            "output": RESULT,
                        }
                        connection.conversation.item.create(item=item)
                    case "response.output_audio_transcript.delta":
                        text += event.delta
                    case "response.output_audio.delta":
                        audio += base64.b64decode(event.delta)
                    case "response.done" if audio:
                        break
                    case "response.done":
                        connection.response.create()
    assert_heard(agent, text, audio)


def test_google_genai():
    from google import genai

    # It speaks only wss.
    authority, server, trusting = (
        trustme.CA(),
        ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER),
        ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT),
    )
    authority.issue_cert("127.0.0.1").configure_cert(server)
    authority.configure_trust(trusting)

    async def call(host):
        options = {"base_url": f"https://{host}", "async_client_args": {"ssl": trusting}}
        client, text, audio = genai.Client(vertexai=False, api_key="none", http_options=options), "", b""
        async with client.aio.live.connect(model="live") as session:
            for frame in question(16_000):
                await session.send_realtime_input(audio={"data": frame, "mime_type": "audio/pcm;rate=16000"})
            async for message in session.receive():
                for call in message.tool_call.function_calls if message.tool_call else ():
                    response = {"id": call.id, "name": call.name, "response": json.loads(RESULT)}
                    await session.send_tool_response(function_responses=response)
                if content := message.server_content:
                    text += content.output_transcription.text if content.output_transcription else ""
                    audio += message.data or b""
                    if content.generation_complete:
                        break
        return text, audio

    agent = Agent(dialects.Gemini(), [script])
    with served({"/{path:.*}": socket_for(agent)}, server) as host:
        assert_heard(agent, *asyncio.run(call(host)))


def test_deepgram():
    from deepgram import DeepgramClient
    from deepgram.agent.v1 import types
    from deepgram.environment import DeepgramClientEnvironment

    agent, text, audio = Agent(dialects.Deepgram(), [script]), "", b""
    format = {"encoding": "linear16", "sample_rate": 24_000}
    with served({"/v1/agent/converse": socket_for(agent)}) as host:
        http, ws = f"http://{host}", f"ws://{host}"
        environment = DeepgramClientEnvironment(base=http, production=ws, agent=ws, agent_rest=http)
        with DeepgramClient(api_key="none", environment=environment).agent.v1.connect() as connection:
            while not isinstance(message := connection.recv(), types.AgentV1AgentAudioDone):
                match message:
                    case types.AgentV1Welcome():
                        settings = {"audio": {"input": format, "output": format}, "agent": AGENT}
                        connection.send_settings(types.AgentV1Settings.model_validate(settings))
                    case types.AgentV1SettingsApplied():
                        for frame in question(24_000):
                            connection.send_media(frame)
                    case types.AgentV1FunctionCallRequest(functions=[call]):
                        response = types.AgentV1SendFunctionCallResponse(
                            id=call.id, name=call.name, content=RESULT
                        )
                        connection.send_function_call_response(response)
                    case types.AgentV1ConversationText(role="assistant"):
                        text += message.content
                    case bytes():
                        audio += message
    assert_heard(agent, text, audio)


def test_elevenlabs_and_that_our_messages_have_the_keys_of_its_own(tmp_path):
    from elevenlabs import ElevenLabs
    from elevenlabs.conversational_ai.conversation import AudioInterface, ClientTools, Conversation

    texts, pieces, finished = [], [], threading.Event()

    class Sound(AudioInterface):
        def start(self, input_callback):
            for frame in question(16_000):
                input_callback(frame)

        def output(self, audio):
            pieces.append(audio)

        def interrupt(self): ...
        def stop(self): ...

    def hanging_up(agent):
        while not agent.wire.pongs:
            yield 10
        yield from script(agent)
        yield 50
        agent.hang_up()

    agent, tools = Agent(dialects.ElevenLabs(), [hanging_up]), ClientTools()
    tools.register("check_calendar", lambda parameters: RESULT)
    with served({"/v1/convai/conversation": socket_for(agent)}) as host:
        conversation = Conversation(
            ElevenLabs(api_key="none", base_url=f"http://{host}"),
            "agent",
            requires_auth=False,
            audio_interface=Sound(),
            client_tools=tools,
            callback_agent_response=texts.append,
            callback_disconnect=lambda details: finished.set(),
        )
        conversation.start_session()
        ended = finished.wait(30)
        conversation.end_session()
    assert ended
    assert_heard(agent, "".join(texts), b"".join(pieces))

    ours = Agent(dialects.ElevenLabs(), [script])
    place(tmp_path, ours, [QUESTION], tools={"check_calendar": {"result": RESULT}})
    theirs, ours = ({tuple(sorted(json.loads(m))) for m in side.received[1:]} for side in (agent, ours))
    assert ours == theirs
    assert len(ours) == 3  # audio, a pong and a tool's result


def test_openai_live():
    from openai import OpenAI

    def work(agent):
        yield from script(agent)
        agent.hang_up()

    agent, text, audio = Agent(dialects.OpenAiLive(), [work]), "", b""
    with served({"/v1/live/sessions": socket_for(agent)}) as host:
        client = OpenAI(api_key="none", base_url=f"http://{host}/v1", websocket_base_url=f"ws://{host}/v1")
        with client.live.connect() as connection:
            connection.session.start(session={"model": "gpt-live-1.2"})
            for event in connection:
                match event.type:
                    case "session.started":
                        for frame in question(24_000):
                            connection.session.input_audio.append(audio=base64.b64encode(frame).decode())
                    case "response.event" if item := event.event.get("item"):
                        result = {
                            "type": "function_call_output",
                            "call_id": item["call_id"],
                            "output": RESULT,
                        }
                        connection.response.item.create(item=result)
                        connection.response.create()
                    case "session.output_transcript.delta":
                        text += event.delta
                    case "session.output_audio.delta" if text:
                        audio += base64.b64decode(event.delta)
    assert_heard(agent, text, audio[: len(spoken(ANSWER, 24_000))])
