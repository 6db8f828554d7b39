"""What only a web page's call has: its tap (the sound that it played), matched to the audio that it received."""

from player.chunks import Chunk

RATE = 48_000
PER_MS = RATE // 1000

# The `protocol` of a call whose socket the gate cannot read.
SOUND_ONLY = "sound"
OPAQUE = "(data)"

PAGE_CLOSED = "the page closed the socket"

# A page shows nobody its queue. It has played all that it had once it has been quiet for this long,
SETTLED_MS = 800.0


def speech_ms(chunk: Chunk) -> float:
    return sum(end - start for start, end in chunk.speech)
