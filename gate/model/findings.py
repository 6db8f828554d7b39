"""The kinds of finding, and how faults become a verdict."""

from collections import Counter
from dataclasses import dataclass, replace
from typing import Literal

from gate.model.settings import Limits
from player.chunks import Reply

Severity = Literal["fail", "warn"]
Blame = Literal["agent", "network", "both", "client", "rig", "unknown"]

_FAIL = (
    "underrun", "overlap", "missing_turn", "unanswered", "incomplete", "stale_build", "latency", "dropout",
    "garbled", "slow_stop", "stale_audio", "self_interruption", "needless_stop", "unexpected_speech",
    "wrong_speaker", "overload",
)  # fmt: skip
_WARN = (
    "pause", "split_turn", "phantom_turn", "click", "clipped_start", "clipped_end", "wrong_speed", "repeat",
    "latency_growth", "protocol", "rig_stall",
)  # fmt: skip
KINDS: dict[str, Severity] = {kind: "fail" if kind in _FAIL else "warn" for kind in (*_FAIL, *_WARN)}


@dataclass(slots=True)
class Fault:
    """A finding in the making."""

    kind: str
    at_ms: float
    duration_ms: float
    line: int
    message: str
    reply: Reply | None = None
    severity: Severity | None = None  # None until `weigh`, unless the check knows better than the default
    blame: Blame | None = None  # None: the check cannot tell, so the call is judged again without the shaper
    chunks: int = 0  # of an overlap

    def copy(self) -> "Fault":
        return replace(self)


def weigh(faults: list[Fault], limits: Limits) -> list[Fault]:
    """Give each fault its severity, and put them in order of time."""
    counts = Counter(fault.kind for fault in faults) if limits.allowed else Counter[str]()
    for fault in faults:
        if (allowed := limits.allowed.get(fault.kind)) is not None:
            fault.severity = "fail" if counts[fault.kind] > allowed else "warn"
        elif fault.severity is None:
            fault.severity = KINDS[fault.kind]
    return sorted(faults, key=lambda fault: fault.at_ms)


def failing(faults: list[Fault]) -> list[Fault]:
    return [fault for fault in faults if fault.severity == "fail"]
