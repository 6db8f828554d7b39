"""The life of a turn: LISTENING -> THINKING -> SPEAKING -> LISTENING.

A turn stays SPEAKING through a tool's pause, since the floor is still the character's.
"""

from collections.abc import Callable
from enum import Enum, auto


class State(Enum):
    """Where a turn has got to."""

    LISTENING = auto()
    THINKING = auto()
    SPEAKING = auto()


class Cause(Enum):
    """What moves a turn on."""

    LINE_HEARD = auto()
    FIRST_FRAME = auto()
    BARGE_IN = auto()
    ENDED = auto()  # played out, had nothing to say, failed, or was muted


TRANSITIONS = {
    (State.LISTENING, Cause.LINE_HEARD): State.THINKING,
    (State.THINKING, Cause.FIRST_FRAME): State.SPEAKING,
    (State.THINKING, Cause.BARGE_IN): State.LISTENING,
    (State.THINKING, Cause.ENDED): State.LISTENING,
    (State.SPEAKING, Cause.BARGE_IN): State.LISTENING,
    (State.SPEAKING, Cause.ENDED): State.LISTENING,
}


class InvalidTransition(RuntimeError):
    """A turn was moved in a way that its state does not allow."""


class TurnMachine:
    """The state of one turn."""

    def __init__(self, on_barge_in: Callable[[], None]) -> None:
        self.state = State.LISTENING
        self._on_barge_in = on_barge_in

    def advance(self, cause: Cause) -> None:
        before = self.state
        if (before, cause) not in TRANSITIONS:
            raise InvalidTransition(f"{cause.name} cannot happen while {before.name}")
        self.state = TRANSITIONS[before, cause]
        if before is State.SPEAKING and cause is Cause.BARGE_IN:
            self._on_barge_in()
