"""The kinds of finding. The scenario's schema, the judge and the manual's table all read these rows."""

from dataclasses import dataclass
from typing import Literal

Severity = Literal["fail", "warn"]


@dataclass(frozen=True, slots=True)
class Kind:
    """One kind of finding, and how the judge treats it."""

    name: str
    severity: Severity  # unless its cause or the scenario's `limits` say otherwise
    meaning: str
    turn_taking: bool = False  # it can follow from the agent hearing a line with a hole in it
    timed: bool = False  # it is a stretch of time, which a delay can make or lengthen
    hole: bool = False  # it is a hole in the voice
    stall_proof: bool = False  # no stall of the test machine can cause or hide it
    content: bool = False  # it depends on what the agent understood earlier in the call
    buffer_may_cure: bool = False


# The worst comes first: results list their findings in this order.
_ROWS = (
    Kind("stale_build", "fail", "The agent or the page is not the build that was expected", stall_proof=True),
    Kind(
        "overload", "fail", "The agent sent more than the gate takes, so the gate hung up", stall_proof=True
    ),
    Kind("garbled", "fail", "The audio is noise, as from a wrong encoding", stall_proof=True),
    Kind("missing_turn", "fail", "The agent did not take a line as a turn", turn_taking=True),
    Kind("unanswered", "fail", "No voice was heard in reply to a line", turn_taking=True),
    Kind("incomplete", "fail", "A reply or a tool call never finished"),
    Kind(
        "underrun", "fail", "The buffer ran empty inside speech", timed=True, hole=True, buffer_may_cure=True
    ),
    Kind("dropout", "fail", "The audio itself has silence inside a word", timed=True, hole=True),
    Kind("too_quiet", "fail", "The voice is too quiet to follow", stall_proof=True),
    Kind("overdriven", "fail", "The voice is so loud that it distorts", stall_proof=True),
    Kind("drone", "fail", "The voice sticks on one sound", stall_proof=True),
    Kind("unspoken_text", "fail", "The reply's audio lacks much of its text"),
    Kind(
        "overlap",
        "fail",
        "The agent was heard over the caller, or over itself",
        turn_taking=True,
        timed=True,
        buffer_may_cure=True,
    ),
    Kind("slow_stop", "fail", "The agent talked on after it was interrupted", turn_taking=True, timed=True),
    Kind("stale_audio", "fail", "Audio of an interrupted reply came back"),
    Kind(
        "self_interruption", "fail", "The agent cut itself off while the caller was silent", turn_taking=True
    ),
    Kind("needless_stop", "fail", "The agent stopped for a backchannel, such as 'mm-hm'", turn_taking=True),
    Kind("unexpected_speech", "fail", "The agent spoke where it should not", turn_taking=True, content=True),
    Kind(
        "wrong_speaker",
        "fail",
        "Another speaker answered than the line expects",
        turn_taking=True,
        content=True,
    ),
    Kind(
        "too_short", "fail", "The reply has less speech than the line expects", turn_taking=True, content=True
    ),
    Kind("latency", "fail", "A reply came later than the scenario's limit", timed=True),
    Kind("dead_air", "warn", "The caller waited in silence for the agent", turn_taking=True, timed=True),
    Kind(
        "wrong_speed",
        "warn",
        "The voice is too fast or too slow, as from a wrong sample rate",
        stall_proof=True,
    ),
    Kind("clipped_end", "warn", "A reply ends inside a word"),
    Kind("splice", "warn", "A piece of the speech is missing, with no silence in its place"),
    Kind("click", "warn", "There are pops in the audio"),
    Kind(
        "pause", "warn", "The buffer ran empty between words or sentences", timed=True, buffer_may_cure=True
    ),
    Kind("clipped_start", "warn", "A reply starts inside a word"),
    Kind("repeat", "warn", "The same audio or the same words came twice"),
    Kind("level_jump", "warn", "The volume changes sharply between replies", stall_proof=True),
    Kind("voice_change", "warn", "The voice changes between replies", stall_proof=True),
    Kind("no_voice", "warn", "The agent made sound but no voice, so its sound was judged", stall_proof=True),
    Kind("split_turn", "warn", "The agent took one line as several turns", turn_taking=True),
    Kind("phantom_turn", "warn", "The agent took a turn when the caller had said nothing", turn_taking=True),
    Kind("latency_growth", "warn", "Replies come later and later as the call goes on"),
    Kind("protocol", "warn", "The agent reported an error, or sent a message that its protocol forbids"),
    Kind("rig_stall", "warn", "The test machine stalled"),
)
KINDS = {kind.name: kind for kind in _ROWS}
