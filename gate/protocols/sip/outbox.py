"""What the caller has to send, and its retransmissions (RFC 3261, section 17)."""

from collections.abc import Hashable
from dataclasses import dataclass
from math import inf

from gate.protocols.sip.negotiation import Endpoint

T1_MS = 500.0  # the first interval, which then doubles
T2_MS = 4000.0  # the longest, except for an INVITE
GIVE_UP_MS = 64 * T1_MS

Hop = Endpoint | None  # where a message goes over UDP. None is the server that was dialled


@dataclass
class _Repeat:
    data: bytes
    hop: Hop
    longest_ms: float
    until_ms: float
    due_ms: float
    sent: int = 1


def hop_for(attempt: int, hop: Hop) -> Hop:
    """Choose where a message goes this time. A hop behind NAT may be reachable only through the server."""
    return hop if attempt < 2 or attempt % 2 else None


class Outbox:
    """Queues messages, and sends some again until they are answered."""

    def __init__(self) -> None:
        self._ready: list[tuple[bytes, Hop]] = []
        self._repeats: dict[Hashable, _Repeat] = {}

    @property
    def wake_ms(self) -> float:
        """When the next retransmission is due."""
        return min((repeat.due_ms for repeat in self._repeats.values()), default=inf)

    def send(self, data: bytes, hop: Hop) -> None:
        """Send a message once."""
        self._ready.append((data, hop))

    def repeat(self, now_ms: float, key: Hashable, data: bytes, hop: Hop, longest_ms: float = T2_MS) -> None:
        """Send a message that has just gone again and again, until `stop` is called with its key."""
        self._repeats[key] = _Repeat(data, hop, longest_ms, now_ms + GIVE_UP_MS, now_ms + T1_MS)

    def stop(self, key: Hashable) -> None:
        """Stop repeating a message."""
        self._repeats.pop(key, None)

    def due(self, now_ms: float) -> list[tuple[bytes, Hop]]:
        """Take out what is to be sent now."""
        due, self._ready = self._ready, []
        for key, repeat in list(self._repeats.items()):
            if repeat.due_ms <= now_ms:
                due.append((repeat.data, hop_for(repeat.sent, repeat.hop)))
                repeat.due_ms = now_ms + min(T1_MS * 2**repeat.sent, repeat.longest_ms)
                repeat.sent += 1
            if repeat.due_ms > repeat.until_ms:
                del self._repeats[key]
        return due
