"""Runs the sound checks on what the agent sent, and puts what they find where the caller heard it."""

from collections.abc import Iterator

from gate.checks import interruptions, stale, unspoken
from gate.checks.clips import HeardReply, clips_of, heard_replies
from gate.model.findings import Cause, Fault, Found, Unchecked
from gate.model.heard import HeardCall
from gate.model.turns import Turn
from gate.model.wording import clock
from gate.sound import Clip, Flaw, examine

OWN_ECHO = Cause(
    "self_interruption",
    "own_echo",
    "the agent broke off inside a word at {at}: it takes its own echo for the caller",
    interruptions.OWN_ECHO.advice,
    blame="agent",
)

_REACTION_MS = 1500.0  # An agent may stop this long after a short line is over.
_IDLE_MS = 2000.0
_SHORTEST_STOP_MS = 400.0
_SHORTEST_REPLY_MS = 300.0


def check_sound(call: HeardCall) -> list[Found]:
    """Find the faults in the audio itself, which are the same on every network and player."""
    heard = heard_replies(call)
    clips = list(clips_of(call, heard))
    flaws = examine(clips)
    faults = [fault for flaw in flaws if (fault := _fault(call, heard[flaw.clip], flaw))]
    # In a page's tap, an old reply cannot be found by its offsets.
    old = [] if call.page else list(stale.returned(call, heard))
    old += [f for f in stale.carried_over(call, heard, clips, flaws) if all(f.line != o.line for o in old)]
    # An old reply that comes back is a repeat too, and may start in mid-word.
    side_effects = {(fault.line, kind) for fault in old for kind in ("repeat", "clipped_start")}
    return [
        *old,
        *(fault for fault in faults if (fault.line, fault.kind) not in side_effects),
        *unspoken.check(call, heard, clips, flaws),
        *_unchecked(heard, clips, flaws),
    ]


def _fault(call: HeardCall, heard: HeardReply, flaw: Flaw) -> Fault | None:
    at_ms, cause = heard.heard_ms(flaw.at_ms), flaw.cause
    is_stop = flaw.kind == "clipped_end" or (cause.name == "hole" and flaw.duration_ms >= _SHORTEST_STOP_MS)
    if is_stop and _gives_way(heard, at_ms, turn := call.turn_at(at_ms)):
        return _needless_stop(call, turn, at_ms, flaw)
    if flaw.kind == "repeat" and _is_prompt(heard, at_ms):
        return None
    if flaw.kind == "clipped_end" and call.settings.echo and "clear" not in call.signals and not call.closed:
        cause = OWN_ECHO
    line = call.turn_of(heard.reply, at_ms).number
    return _as_the_agents(cause.at(at_ms, flaw.duration_ms, line, heard.reply, **flaw.facts), flaw)


def _needless_stop(call: HeardCall, turn: Turn, at_ms: float, flaw: Flaw) -> Fault | None:
    """Behind a mixer, silence goes on coming, and only the cut word shows a stop for a backchannel."""
    if not turn.backchannel_of or call.recorded or any(interruptions.needless_stop(call, turn)):
        return None
    return _as_the_agents(interruptions.stopped_for(turn, at_ms), flaw)


def _as_the_agents(fault: Fault, flaw: Flaw) -> Fault:
    """A flaw in the samples is the agent's on any network. A doubtful one only warns."""
    fault.blame = "agent"
    if not flaw.sure:
        fault.severity = "warn"
    return fault


def _is_prompt(heard: HeardReply, at_ms: float) -> bool:
    """What follows a long silence may be an idle prompt, which is the same each time."""
    return any(
        to_ms - from_ms >= _IDLE_MS and abs(at_ms - to_ms) < _IDLE_MS for from_ms, to_ms in heard.reply.breaks
    )


def _gives_way(heard: HeardReply, at_ms: float, turn: Turn) -> bool:
    """An agent that stops dead because the caller speaks does as it should."""
    return heard.reply.first_heard_ms < turn.voiced_to_ms and at_ms < turn.voiced_to_ms + _REACTION_MS


def _unchecked(heard: list[HeardReply], clips: list[Clip], flaws: list[Flaw]) -> Iterator[Unchecked]:
    garbled = {flaw.clip for flaw in flaws if flaw.kind == "garbled"}
    replies = [(one, clips[index]) for index, one in enumerate(heard) if index not in garbled]
    if voiceless := [
        one.reply.first_heard_ms
        for one, clip in replies
        if not clip.voice and one.reply.last_heard_ms - one.reply.first_heard_ms >= _SHORTEST_REPLY_MS
    ]:
        why = (
            f"no voice was heard in {_some(voiceless)}, so holes, cuts, speed and level were not judged there"
        )
        yield Unchecked("sound", why)
    if drowned := [one.heard_ms(clip.voice[0][0]) for one, clip in replies if clip.voice and not clip.clear]:
        why = f"the background is too loud in {_some(drowned)} to be sure of holes and cuts"
        yield Unchecked("dropout", why)


def _some(starts_ms: list[float]) -> str:
    if len(starts_ms) == 1:
        return f"the reply at {clock(starts_ms[0])}"
    return f"{len(starts_ms)} replies from {clock(starts_ms[0])} on"
