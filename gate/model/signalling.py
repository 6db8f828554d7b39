"""Signalling that a transport carries on by itself, beside the shaper."""

from dataclasses import dataclass, field

from gate.events import Event


@dataclass(frozen=True, slots=True)
class Signal:
    """A message that the transport has already dealt with. The session only has to save it."""

    text: str  # with its credentials blanked
    events: list[Event] = field(default_factory=list)  # what it means for the call
    sent: bool = False  # by the caller
