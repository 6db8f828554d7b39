"""`underrun` and `pause`: the queue ran dry, and more audio followed."""

from collections.abc import Iterator

from gate.checks.pace import starved_pace
from gate.model.findings import Cause, Fault
from gate.model.heard import HeardCall
from gate.model.settings import PAUSE_MS
from gate.model.turns import Turn

# The judge gives an underrun a finer cause, once it knows the blame.
UNDERRUN = Cause(
    "underrun",
    "late_audio",
    "the voice broke off for {duration} at {at}, in {reply}: its audio did not come in time",
    "The audio came later than it was due to play. Give the client a larger buffer.",
)
STARVED = Cause(
    "underrun",
    "slow_agent",
    "the voice stalled for {duration} at {at}, in {reply}: its audio came at only {pace:.2f} of real time",
    "Audio came more slowly than it plays. Speed up the synthesiser, or the link.",
)
_SLOW_SENTENCE = "The next sentence was not ready when the last one ended. Start its synthesis sooner."
PAUSE = Cause("pause", "pause", "a pause grew for {duration} at {at}, in {reply}", _SLOW_SENTENCE)
_LONG_PAUSE = "a pause grew for {duration} at {at}, in {reply}, over the limit of {limit_ms}"
LONG_PAUSE = Cause("pause", "long_pause", _LONG_PAUSE, _SLOW_SENTENCE, "fail")
HIDDEN_TOOL = Cause(
    "pause",
    "long_pause_or_tool",
    _LONG_PAUSE,
    "This protocol does not show tools. If the agent waits for one here, give the line a longer `quiet`.",
    "fail",
)
REFILL = Cause(
    "pause",
    "refill",
    _LONG_PAUSE + ", but only because the `{player}` player filled up again",
    "The audio came within the limit, and the player then waited for its prebuffer. Try a smaller prebuffer.",
    blame="client",
)


def check(call: HeardCall) -> Iterator[Fault]:
    """Turn each gap that the caller heard into a fault."""
    broken = {gap.reply for gap in call.gaps if gap.kind == "underrun"}
    limits_pauses = call.settings.limits.pause_ms is not None or "pause" in call.settings.limits.allowed
    for gap in call.gaps:
        if gap.kind == "concealment":
            continue
        turn = call.turn_of(gap.reply, gap.at_ms)
        where = (gap.at_ms, gap.duration_ms, turn.number, gap.reply)
        if gap.kind == "underrun":
            yield UNDERRUN.at(*where)
        elif gap.reply and gap.reply not in broken and (pace := starved_pace(call.played, gap.reply)):
            # A starved reply runs dry wherever its buffer gives out. That this fell in a pause is luck.
            broken.add(gap.reply)
            yield STARVED.at(*where, pace=pace)
        elif "done" not in call.signals and not limits_pauses:
            # The reply may have been over, so this is `dead_air` if it is long.
            if call.settings.counts_blind_pauses and gap.duration_ms <= PAUSE_MS:
                yield PAUSE.at(*where)
        elif gap.duration_ms <= (limit_ms := _pause_limit_ms(call, turn)):
            yield PAUSE.at(*where)
        elif gap.waited_ms <= limit_ms:
            yield REFILL.at(*where, limit_ms=limit_ms)
        else:
            yield (LONG_PAUSE if "tools" in call.signals else HIDDEN_TOOL).at(*where, limit_ms=limit_ms)


def _pause_limit_ms(call: HeardCall, turn: Turn) -> float:
    if (limit_ms := call.settings.limits.pause_ms) is not None:
        return limit_ms
    # Where tools cannot be seen, a line's own quiet window is how a script says that one may run.
    if "tools" not in call.signals and turn.line and turn.line.quiet_ms:
        return max(PAUSE_MS, turn.line.quiet_ms + PAUSE_MS)
    return PAUSE_MS
