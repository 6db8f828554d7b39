"""What the checks are given, and what they give back."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from gate.model.findings import Cause
from gate.model.kinds import KINDS, Severity
from player.codecs import Samples


@dataclass(frozen=True)
class Clip:
    """One reply as the agent sent it, with no playback gaps, or one whole recording."""

    rate: int
    blocks: Callable[[], Iterator[Samples]]
    """Its samples from the start, in blocks of any size."""
    seams: Sequence[int] = ()
    """Sample offsets, in order, at which wire chunks meet. Empty if unknown."""
    whole_start: bool = True
    """False if its start is not to be judged."""
    whole_end: bool = True
    """False if it was interrupted, so that its end is not to be judged."""
    text: str = ""
    """What the agent said it was saying, if known."""
    turn: int | None = None
    """The caller line that it answers. None for a recording."""
    voice: Sequence[tuple[float, float]] | None = None
    """From when to when there is a voice, in ms and in order. None if the voice net has yet to hear it."""
    clear: bool = True
    """False if the background is too loud for a cut to be heard with any certainty."""
    speaker: str | None = None
    """Who speaks, in a call with several characters."""
    breaks_ms: Sequence[float] = ()
    """Where packets were lost on the way, in order. A jump there is not in what the agent sent."""
    is_prompt: bool = False
    """True for a few words after a long quiet, such as "Are you still there?", which may well come twice."""


@dataclass(frozen=True)
class Flaw:
    """Something wrong with the sound of a clip."""

    cause: Cause
    clip: int
    """The index of the clip that holds it."""
    at_ms: float
    """From the start of that clip."""
    duration_ms: float
    sure: bool = True
    """False if it may belong to the voice, or is only near a limit. Then it cannot fail a call."""
    facts: Mapping[str, object] = field(default_factory=dict)
    """What the cause's message needs besides `at`. Never any of the agent's text."""

    @property
    def kind(self) -> str:
        """The kind of finding that it becomes."""
        return self.cause.kind

    @property
    def severity(self) -> Severity:
        """Whether it fails a call that sets no limits."""
        return (self.cause.severity or KINDS[self.kind].severity) if self.sure else "warn"

    @property
    def end_ms(self) -> float:
        """When it is over, from the start of its clip."""
        return self.at_ms + self.duration_ms
