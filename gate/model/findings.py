"""What a check yields: a fault with its cause and facts, or a note of what it could not check."""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Literal

from msgspec import Struct

from gate.model.kinds import KINDS, Severity
from gate.model.settings import Limits, Settings
from gate.model.wording import clock, reply_to, span
from player.chunks import Reply

Blame = Literal["agent", "network", "both", "client", "rig", "unknown"]

_ADVICE_BY_BLAME = {
    "network": "This does not happen without the `{profile}` profile, so the link's delay or loss caused it. "
    "To see how often callers on such a link meet it, run `playgate replay RUN --seeds 200`.",
    "rig": "The test machine stalled, so this says nothing about the agent. Give the gate a quieter machine, "
    "or let `--retakes 2` place such calls again.",
}


@dataclass(frozen=True, slots=True, eq=False)
class Cause:
    """One way in which a kind of finding comes about, with the words for it.

    `message` says what happened, and `advice` gives the likeliest reason and the next step. Both may hold
    `{at}`, `{duration}`, `{line}`, `{reply}`, `{profile}`, `{player}` and the fault's facts by name. A fact
    whose name ends in `at_ms` is written as a time of the call, and any other `_ms` as a length.
    """

    kind: str
    name: str  # `cause` in a result
    message: str
    advice: str
    severity: Severity | None = None  # None: that of its kind
    blame: Blame | None = None  # None: the call is judged again without the shaper to find out
    advice_for: Mapping[str, str] = field(default_factory=dict)  # other advice, by blame or else by protocol

    def at(
        self, at_ms: float, duration_ms: float, line: int, reply: Reply | None = None, /, **facts: Any
    ) -> "Fault":
        """Make a fault with this cause."""
        return Fault(self, at_ms, duration_ms, line, reply, facts, self.severity, self.blame)

    def because(self, name: str, advice: str) -> "Cause":
        """Make a cause with the same message, for when the judge has learned more than the check knew."""
        by_blame = dict.fromkeys(("network", "both"), advice)
        return replace(self, name=name, advice=advice, advice_for=by_blame)


@dataclass(slots=True)
class Fault:
    """A finding before it is put in words. The judge settles its severity and blame."""

    cause: Cause
    at_ms: float
    duration_ms: float
    line: int
    reply: Reply | None
    facts: dict[str, Any]
    severity: Severity | None
    blame: Blame | None

    @property
    def kind(self) -> str:
        """The name of its kind."""
        return self.cause.kind

    def copy(self) -> "Fault":
        """Make a fault that can be weighed without changing this one."""
        return replace(self)

    def words(self, settings: Settings) -> tuple[str, str]:
        """Write its message and its advice."""
        values = {
            "at": clock(self.at_ms),
            "duration": span(round(self.duration_ms, 1)),  # as the result has it
            "line": self.line,
            "reply": reply_to(self.line),
            "profile": settings.profile,
            "player": settings.player,
        }
        for name, fact in self.facts.items():
            values[name] = (
                clock(fact) if name.endswith("at_ms") else span(fact) if name.endswith("_ms") else fact
            )
        cause, blame = self.cause, self.blame or ""
        for_protocol = cause.advice_for.get(settings.protocol, cause.advice)
        advice = cause.advice_for.get(blame) or _ADVICE_BY_BLAME.get(blame, for_protocol)
        return cause.message.format_map(values), advice.format_map(values)


class Unchecked(Struct, frozen=True):
    """A check or a limit that could not be applied to this call."""

    what: str
    why: str


Found = Fault | Unchecked


def faults_in(found: Iterable[Found]) -> list[Fault]:
    """Pick the faults out of what checks yielded."""
    return [one for one in found if type(one) is Fault]


def weigh(faults: list[Fault], limits: Limits) -> list[Fault]:
    """Give each fault its severity, and put them in order of time."""
    counts = Counter(fault.kind for fault in faults) if limits.allowed else Counter[str]()
    for fault in faults:
        if (allowed := limits.allowed.get(fault.kind)) is not None:
            fault.severity = "fail" if counts[fault.kind] > allowed else "warn"
        elif fault.severity is None:
            fault.severity = KINDS[fault.kind].severity
    return sorted(faults, key=lambda fault: fault.at_ms)


def failing(faults: list[Fault]) -> list[Fault]:
    """Pick the faults that fail the call."""
    return [fault for fault in faults if fault.severity == "fail"]
