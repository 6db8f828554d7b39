"""What passes between the gate and an agent, and the constants of that exchange."""

from dataclasses import dataclass

from player.codecs import AudioFormat
from player.rtp import Packet as Packet

FRAME_MS = 20.0

# An agent knows that a line is over only once some of the silence after it has arrived.
ENDPOINT_MS = 400.0

MIN_RATE, MAX_RATE = 1000, 384_000

Message = str | bytes

# Where an agent shows its build, unless the scenario says otherwise.
STAMP_HEADER = "X-Build"

# IP, UDP, RTP and SRTP's tag.
PACKET_OVERHEAD_BYTES = 50


def wire_bytes(message: Message | Packet) -> int:
    """Return how many bytes a message takes on the link."""
    if isinstance(message, Packet):
        return len(message.payload) + PACKET_OVERHEAD_BYTES
    return len(message) if isinstance(message, bytes) or message.isascii() else len(message.encode())


@dataclass(frozen=True, slots=True)
class Sound:
    """Agent audio as it came off the wire."""

    data: bytes
    format: AudioFormat
    reply: str | None = None


class Unreachable(Exception):
    """No call could be placed. The message says why."""
