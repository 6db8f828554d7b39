import base64
import json

from player.codecs import Decoder, encode
from tests.gate.protocols.dialects.base import Dialect, packed

ENCODINGS = {"pcm": "pcm16", "ulaw": "ulaw"}
OPT_IN = ("agent_response_complete", "agent_tool_request", "agent_tool_response")
PING_MS = 1000


class ElevenLabs(Dialect):
    protocol = "elevenlabs"

    def __init__(self, *, without=(), hears="pcm_16000", speaks="pcm_16000"):
        """`without` names the events that this agent's settings leave out."""
        self._without, self._hears, self._speaks = without, hears, speaks
        self.rate = int(speaks.partition("_")[2])
        self.event, self.pings, self.pongs = 1, 0, []

    def put(self, kind, key, **body):
        if kind not in self._without:
            self.send({"type": kind, key: body})

    def receive(self, message):
        fields = json.loads(message)
        match fields.get("type"):
            case None:
                encoding, _, rate = self._hears.partition("_")
                data = base64.b64decode(fields["user_audio_chunk"])
                self.agent.hear(Decoder(ENCODINGS[encoding]).decode(data), int(rate))
            case "conversation_initiation_client_data":
                self.put(
                    "conversation_initiation_metadata",
                    "conversation_initiation_metadata_event",
                    conversation_id="conv_1",
                    user_input_audio_format=self._hears,
                    agent_output_audio_format=self._speaks,
                )
                self.agent.greet()
            case "pong":
                self.pongs.append(fields["event_id"])
            case "client_tool_result":
                self.agent.results[fields["tool_call_id"]] = fields["result"]
                self.tool_ended(fields["tool_call_id"], "check_calendar", "client")

    def tick(self, now_ms):
        if now_ms >= (self.pings + 1) * PING_MS:
            self.pings += 1
            self.put("ping", "ping_event", event_id=self.pings, ping_ms=None)
            self.put("vad_score", "vad_score_event", vad_score=0.1)

    def caller_started(self, *, cut):
        self.put("interruption", "interruption_event", event_id=self.event)

    def turn_taken(self):
        self.event += 1
        self.put(
            "user_transcript", "user_transcription_event", user_transcript="A question.", event_id=self.event
        )

    def words(self, text):
        self.put(
            "agent_response",
            "agent_response_event",
            agent_response=text,
            event_id=self.event,
            response_id="r",
        )

    def audio(self, samples, **more):
        data = packed(encode(samples, ENCODINGS[self._speaks.partition("_")[0]]))
        self.put("audio", "audio_event", **{"audio_base_64": data, "event_id": self.event, **more})

    def tool_called(self, call, name, *, by_caller, kind="webhook", waits=True):
        tool = {"tool_name": name, "tool_call_id": call, "event_id": self.event, "expects_response": waits}
        self.put(
            "agent_tool_request",
            "agent_tool_request",
            **tool,
            tool_type="client" if by_caller else kind,
            disable_interruptions=False,
            response_timeout_secs=20,
            execution_mode="immediate",
        )
        if by_caller:
            self.put("client_tool_call", "client_tool_call", **tool, parameters={})

    def tool_ended(self, call, name, kind="webhook"):
        tool = {"tool_name": name, "tool_call_id": call, "tool_type": kind, "event_id": self.event}
        self.put("agent_tool_response", "agent_tool_response", **tool, is_error=False, is_called=True)

    def turn_over(self):
        self.put("agent_response_complete", "agent_response_complete_event", event_id=self.event)

    def error(self, message):
        self.put("error", "error_event", code=1011, error_type="llm_error", message=message)
