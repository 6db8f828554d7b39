"""How much the gate takes from an agent before it calls a halt. All are far above real use."""

MESSAGE_BYTES = 16 << 20
QUEUE_MS = 600_000.0  # of unplayed audio, as on Twilio
IN_FLIGHT_BYTES = 64 << 20  # held by the shaper
UNREAD_MS = 15_000.0  # for the agent to take a message of ours
MESSAGES_PER_S, MESSAGES_AT_ONCE = 1000, 60_000
BYTES_PER_S, BYTES_AT_ONCE = 2 << 20, 64 << 20
RAW_CHARS = 8000  # of a message's text, in the timeline
FIELD_CHARS = 2000  # of any one field of an event


class Inflow:
    """Two token buckets: one of messages and one of bytes."""

    def __init__(self) -> None:
        self._messages, self._bytes = float(MESSAGES_AT_ONCE), float(BYTES_AT_ONCE)
        self._last_ms = 0.0

    def excess(self, now_ms: float, size: int) -> str | None:
        """Count a message in, and say which ceiling it breaks."""
        seconds, self._last_ms = (now_ms - self._last_ms) / 1000, now_ms
        self._messages = min(MESSAGES_AT_ONCE, self._messages + seconds * MESSAGES_PER_S) - 1
        self._bytes = min(BYTES_AT_ONCE, self._bytes + seconds * BYTES_PER_S) - size
        if self._messages < 0:
            return f"it sent {MESSAGES_AT_ONCE:,} messages more than the limit of {MESSAGES_PER_S:,} a second"
        if self._bytes < 0:
            return (
                f"it sent {BYTES_AT_ONCE >> 20} MiB more than the limit of {BYTES_PER_S >> 20} MiB a second"
            )
        return None
