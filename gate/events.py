"""What an agent did, in words that no vendor owns. Protocols make these; the timeline saves them."""

from msgspec import Struct

from player.chunks import Chunk


class _Event(Struct, tag_field="type", omit_defaults=True):
    pass


class Audio(Chunk, tag_field="type", tag="audio"):
    """A decoded chunk. Its samples are in the run's `agent.wav`, from `offset` on."""

    reply: str | None = None


class Ready(_Event, tag="ready"):
    """The handshake is over, and the agent takes audio."""


class Observed(_Event, tag="observed"):
    """This agent turns out to send signals that its protocol does not promise."""

    signals: list[str]


class ReplyStart(_Event, tag="reply_start"):
    """The agent has begun a response."""

    reply: str | None = None
    speaker: str | None = None


class Text(_Event, tag="text"):
    """Words that the agent is speaking. The pieces of a reply are joined as they come."""

    text: str
    reply: str | None = None
    answer: bool = False  # the protocol knows that they were made after the last tool ended


class AudioDone(_Event, tag="audio_done"):
    """The agent has sent all of a reply's audio."""

    reply: str | None = None


class Busy(_Event, tag="busy"):
    """Whether the agent says that it is still working on the turn, whatever audio-done it has sent."""

    busy: bool


class Clear(_Event, tag="clear"):
    """Stop playing. With a reply's id: that reply was cancelled."""

    reply: str | None = None


class ToolStart(_Event, tag="tool_start"):
    """The agent has called a tool."""

    call: str
    name: str = ""


class ToolEnd(_Event, tag="tool_end"):
    """A tool has returned, or was withdrawn."""

    call: str


class CallerTurn(_Event, tag="caller_turn"):
    """The agent acknowledges something that the caller said. Events with one id are one turn."""

    id: str | None = None
    text: str = ""


class Mark(_Event, tag="mark"):
    """The agent wants to be told when playback gets here."""

    name: str


class Stamp(_Event, tag="stamp"):
    """The agent shows which build it is."""

    build: str


class Reference(_Event, tag="reference"):
    """The agent says that it is playgate's own, whose calls hand nothing over."""


class AgentError(_Event, tag="error"):
    """The agent reports an error."""

    message: str


class CutOff(_Event, tag="cut_off"):
    """A reply failed or was cut off before its end, and the caller did not cause it."""

    message: str  # the cause, as the agent gave it
    reply: str | None = None


class IdlePrompt(_Event, tag="idle_prompt"):
    """The agent says that it has heard nothing. What it says next is a prompt, and answers no line."""


class Blocked(_Event, tag="blocked"):
    """A fault of the account, the service or the scenario ends the call, which is then inconclusive."""

    message: str  # the cause and the remedy


class Transfer(_Event, tag="transfer"):
    """The agent asks for the call to be passed on to somebody else."""

    to: str = ""


class BackgroundSound(_Event, tag="background_sound"):
    """Sound that is no steady ambience, such as typing, has played on a track beside the agent's voice."""

    began_ms_ago: float
    duration_ms: float


class Malformed(_Event, tag="malformed"):
    """A message that the protocol does not allow."""

    message: str
    audio: bool = False  # it held audio, which was therefore not played


class Overload(_Event, tag="overload"):
    """The agent went past one of the gate's own limits, which ends the call."""

    message: str


class Closed(_Event, tag="close"):
    """The far end has closed the connection."""

    code: int | None = None
    reason: str = ""

    @property
    def orderly(self) -> bool:
        """Whether it was a hang-up, and not a crash or a lost connection."""
        return self.code in (None, 1000, 1001, 1005)

    def describe(self) -> str:
        """Put the code and the reason in words."""
        return (
            ", ".join(filter(None, [f"code {self.code}" if self.code else "", self.reason]))
            or "no reason given"
        )


Event = (
    Audio | Ready | Observed | ReplyStart | Text | AudioDone | Busy | Clear | ToolStart | ToolEnd | CallerTurn
    | Mark | Stamp | Reference | AgentError | CutOff | IdlePrompt | Blocked | Transfer | Malformed
    | BackgroundSound | Overload | Closed
)  # fmt: skip
