"""The protocols, one file each. Other packages add theirs under the entry point `playgate.protocols`."""

from importlib import import_module

from gate.model.errors import InputError, suggestion
from gate.model.wire import Message, Sound, Unreachable
from gate.protocols.base import Address, Config, Output, Protocol, Request, ToolRequest

__all__ = [
    "Address",
    "Config",
    "Message",
    "Output",
    "Protocol",
    "Request",
    "Sound",
    "ToolRequest",
    "Unreachable",
    "find_protocol",
]

BUILT_IN = {
    "realtime": "Realtime",
    "twilio": "Twilio",
    "pcm": "Pcm",
    "pipecat": "Pipecat",
    "gemini": "Gemini",
    "elevenlabs": "ElevenLabs",
    "deepgram": "Deepgram",
    "telnyx": "Telnyx",
    "plivo": "Plivo",
    "exotel": "Exotel",
    "vonage": "Vonage",
    "jambonz": "Jambonz",
    "vapi": "Vapi",
    "openai-live": "OpenAiLive",
    "livekit": "LiveKit",
    "retell": "Retell",
    "sip": "Sip",
}


def find_protocol(name: str) -> type[Protocol]:
    """Load the protocol of this name. InputError says why there is none."""
    if name in BUILT_IN:
        found = getattr(import_module(f"gate.protocols.{name.replace('-', '_')}"), BUILT_IN[name])
    else:
        from importlib.metadata import entry_points

        added = {point.name.lower(): point for point in entry_points(group="playgate.protocols")}
        if name not in added:
            raise InputError(f"there is no protocol {name!r}. {suggestion(name, [*BUILT_IN, *added])}")
        try:
            found = added[name].load()
        except Exception as error:
            raise InputError(f"the protocol {name!r} ({added[name].value}) does not load: {error}") from None
    if not (isinstance(found, type) and issubclass(found, Protocol)):
        raise InputError(f"the protocol {name!r} must be a subclass of gate.protocols.Protocol")
    return found
