"""The session of an OpenAI Realtime call: what the scenario asks for, and what the server shows."""

from typing import Any

from gate import events as ev
from gate.protocols.base import Config, checked_rate, session_mapping
from gate.protocols.openai_errors import quoted
from player.codecs import AudioFormat, Encoding

_ENCODINGS: dict[str, Encoding] = {
    "audio/pcm": "pcm16", "audio/pcmu": "ulaw", "audio/pcma": "alaw",
    "pcm16": "pcm16", "g711_ulaw": "ulaw", "g711_alaw": "alaw",
}  # fmt: skip
_BETA_KEYS = {
    "modalities", "voice", "input_audio_format", "output_audio_format", "input_audio_transcription",
    "input_audio_noise_reduction", "turn_detection", "temperature", "max_response_output_tokens", "speed",
}  # fmt: skip
_UPDATE_ID = "playgate_session"
_USUAL = AudioFormat("pcm16", 24_000)


class RealtimeSession:
    """Knows the audio formats, who detects turns, and which functions are the client's."""

    def __init__(self, config: Config) -> None:
        self.asked = session_mapping(config, "the session of session.update")
        self.formats = dict.fromkeys(("input", "output"), AudioFormat("pcm16", config.rate or 24_000))
        self.barge_in = True  # the server cuts its reply when the caller speaks
        self.shows_no_detection = False
        self._confirmed = False
        try:
            self._read(self.asked)
            # Only our own session says so. A relay that switches these off does the work itself, and some
            # servers show null for a detector that is on.
            detection = _detection(self.asked, {})
            self.detects_turns = detection is not None
            self.asks_each_turn = (detection or {}).get("create_response") is False
        except (ValueError, LookupError, TypeError, AttributeError):
            formats = ", ".join(_ENCODINGS)
            raise ValueError(
                f"`session` has audio settings that cannot be read. The formats are {formats}"
            ) from None
        tools = self.asked.get("tools")
        listed = [tool for tool in tools if isinstance(tool, dict)] if isinstance(tools, list) else []
        self.functions = {
            str(tool.get("name")) for tool in listed if tool.get("type", "function") == "function"
        }

    def update(self) -> dict[str, Any]:
        """Make the message that sends the scenario's session."""
        # A session written in the beta's shape has no `type`.
        kind = {} if _BETA_KEYS & self.asked.keys() else {"type": "realtime"}
        return {"type": "session.update", "event_id": _UPDATE_ID, "session": kind | self.asked}

    def created(self, shown: dict[str, Any]) -> dict[str, Any]:
        """Take in the server's first session. Return the formats that it must still be told, by side."""
        self._read(shown)
        self._read(self.asked)  # our update is on its way
        # A server that shows null for a format uses one of its own, until it is told the usual one.
        return {
            side: {"format": {"type": "audio/pcm", "rate": 24_000}}
            for side, format in self.formats.items()
            if _audio_side(shown, side).get("format", {}) is None
            and not _audio_side(self.asked, side).get("format")
            and format == _USUAL
        }

    def updated(self, shown: dict[str, Any]) -> None:
        """Take in a session that the server has confirmed."""
        self._confirmed = True
        self._read(shown)

    def refusal(self, error: Any) -> ev.Blocked | None:
        """Return the event that ends the call, if this error refuses our session."""
        if not self.asked or not isinstance(error, dict):
            return None
        # A relay may drop the id, and then only the parameter tells.
        about_it = not self._confirmed and str(error.get("param")).partition(".")[0] == "session"
        if error.get("event_id") != _UPDATE_ID and not (about_it and not error.get("event_id")):
            return None
        remedy = "Correct it"
        if beta := sorted(_BETA_KEYS & self.asked.keys()):
            remedy = f"It is in the beta's shape (`{beta[0]}`), which current servers refuse"
        return ev.Blocked(f"the server refused `agent.session` ({quoted(error)}). {remedy}")

    def _read(self, session: dict[str, Any]) -> None:
        for side, before in self.formats.items():
            named = _audio_side(session, side).get("format") or session.get(f"{side}_audio_format")
            if named:
                fields = named if isinstance(named, dict) else {"type": named}
                encoding = _ENCODINGS[fields.get("type") or "audio/pcm"]
                pcm_rate = before.rate if before.encoding == "pcm16" else 24_000
                rate = int(fields.get("rate") or pcm_rate) if encoding == "pcm16" else 8000
                self.formats[side] = AudioFormat(encoding, checked_rate(rate))
        if (detection := _detection(session, ...)) is not ...:
            self.shows_no_detection = detection is None
            self.barge_in = (detection or {}).get("interrupt_response") is not False


def _audio_side(session: dict[str, Any], side: str) -> dict[str, Any]:
    return (session.get("audio") or {}).get(side) or {}


def _detection(session: dict[str, Any], default: Any) -> Any:
    return _audio_side(session, "input").get("turn_detection", session.get("turn_detection", default))
