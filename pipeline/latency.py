"""Where the time went in each turn, and the budget that the worst turn is held against."""

from dataclasses import dataclass

# From the endpointer's closing event to the first frame out.
SCRIPTED_BUDGET_MS = 200.0
REAL_BUDGET_MS = 1200.0
ROUTING_BUDGET_MS = 5.0
DISPATCH_BUDGET_MS = 50.0


@dataclass(slots=True)
class Latency:
    """The moments of one turn, on the agent's clock. Those that never came are None."""

    speech_end_ms: float
    closed_ms: float
    transcribed_ms: float | None = None
    routed_ms: float | None = None
    called_ms: float | None = None
    first_sentence_ms: float | None = None
    first_clip_ms: float | None = None
    first_frame_ms: float | None = None

    @property
    def response_ms(self) -> float | None:
        return None if self.first_frame_ms is None else self.first_frame_ms - self.closed_ms

    def shares_ms(self) -> dict[str, float]:
        """What each stage took, as far as the turn got."""
        ends = {
            "endpointer": self.closed_ms,
            "speech_to_text": self.transcribed_ms,
            "routing": self.routed_ms,
            "dispatch": self.called_ms,
            "reply": self.first_sentence_ms,
            "text_to_speech": self.first_clip_ms,
            "mixer": self.first_frame_ms,
        }
        shares, previous_ms = {}, self.speech_end_ms
        for stage, end_ms in ends.items():
            if end_ms is None:
                break
            shares[stage], previous_ms = end_ms - previous_ms, end_ms
        return shares


@dataclass(slots=True)
class Budget:
    """The slowest turn so far, beside the limit for one."""

    limit_ms: float
    worst_ms: float = 0.0

    def record(self, latency: Latency) -> None:
        self.worst_ms = max(self.worst_ms, latency.response_ms or 0.0)

    @property
    def met(self) -> bool:
        return self.worst_ms <= self.limit_ms
