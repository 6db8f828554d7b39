"""The Realtime session object, in its GA and beta shapes."""

from typing import Any

from pipeline.options import Options
from pipeline.wires.base import dig
from player.codecs import AudioFormat

PCM = AudioFormat("pcm16", 24000)
_NAMES = {  # GA, beta
    PCM: ("audio/pcm", "pcm16"),
    AudioFormat("ulaw", 8000): ("audio/pcmu", "g711_ulaw"),
    AudioFormat("alaw", 8000): ("audio/pcma", "g711_alaw"),
}


def asked_format(session: dict[str, Any], side: str) -> AudioFormat | None:
    """The format that a session.update asks for on `side` (input or output), in either shape."""
    asked = dig(session, "audio", side, "format") or session.get(f"{side}_audio_format")
    if asked is None:
        return None
    name, rate = (
        (asked.get("type", "audio/pcm"), asked.get("rate")) if isinstance(asked, dict) else (asked, None)
    )
    for audio_format, names in _NAMES.items():
        if name in names and rate in (None, audio_format.rate):
            return audio_format
    raise ValueError(f"the {side} format must be audio/pcm at 24000 Hz, audio/pcmu or audio/pcma")


def describe_session(options: Options, heard: AudioFormat, spoken: AudioFormat) -> dict[str, Any]:
    """Make the session object of `session.created` and `session.updated`."""
    turn_detection = {
        "type": "server_vad",
        "silence_duration_ms": round(options.silence_ms),
        "create_response": True,
        "interrupt_response": options.barge_in,
    }
    if options.names == "beta":
        return {
            "modalities": ["text", "audio"],
            "input_audio_format": _NAMES[heard][1],
            "output_audio_format": _NAMES[spoken][1],
            "turn_detection": turn_detection,
        }
    formats = [
        {"type": _NAMES[each][0]} | ({"rate": 24000} if each == PCM else {}) for each in (heard, spoken)
    ]
    return {
        "type": "realtime",
        "model": "playgate-reference",
        "output_modalities": ["audio"],
        "audio": {
            "input": {"format": formats[0], "turn_detection": turn_detection},
            "output": {"format": formats[1]},
        },
    }
