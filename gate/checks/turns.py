"""Did the agent take each line as one turn, answer it, and finish?"""

from bisect import bisect_right
from collections.abc import Iterator
from math import inf

from gate.checks.warm_up import in_warm_up
from gate.events import CallerTurn, IdlePrompt
from gate.model.findings import Cause, Fault, Found, Unchecked
from gate.model.heard import HeardCall
from gate.model.turns import ReceivedEvent, Turn
from gate.model.wording import span

# An acknowledgement later than this after a line is not part of it.
_TRAILING_MS = 2500.0
# A turn's only reply is a filler if it begins this soon after a tool does.
_FILLER_MS = 1500.0

_NOT_HEARD = (
    "The agent's voice detection probably missed the line. Check that `agent.rate` and the audio format are those "
    "that it expects, then lower its threshold."
)
NOT_ACKNOWLEDGED = Cause(
    "missing_turn",
    "not_acknowledged",
    "the agent never acknowledged line {line}, spoken at {at}",
    _NOT_HEARD,
    advice_for={
        "realtime": "The agent's voice detection probably missed the line. Check the input audio format, then lower "
        "`turn_detection.threshold`.",
        "pipecat": "The agent's voice detection probably missed the line. Check `audio_in_sample_rate`, then lower "
        "`confidence` and `min_volume` in `VADParams`.",
    },
)
NO_REACTION = Cause(
    "missing_turn",
    "no_reaction",
    "the agent did not react to line {line}, spoken at {at}",
    "This connection does not show whether the agent heard the line. If its log has no transcript of it, check the "
    "audio format and its voice detection.",
)
_HUNG_UP = (
    "The {who} ended the call before the script did. If that is right here, end the script sooner, and if not, "
    "look in its log for a crash or a time limit."
)
HUNG_UP = Cause(
    "missing_turn", "hung_up", "the {who} hung up without taking line {line}, spoken at {at}", _HUNG_UP
)
NEVER_SPOKEN = Cause(
    "missing_turn", "hung_up", "line {line} was never spoken: the {who} hung up at {at} ({how})", _HUNG_UP
)
ENDLESS = Cause(
    "incomplete",
    "endless",
    "{reply} was still going on after {duration} (`limits.reply`)",
    "The agent is probably in a loop. If the reply is meant to be this long, raise `limits.reply`.",
)
HUNG_TOOL = Cause(
    "incomplete",
    "hung_tool",
    "the tool {tool!r} had no result after {waited_ms}, so `text` was never met",
    "The tool hung, or nobody answered it. If the client is meant to run it, list it under `tools`.",
)
_UNFINISHED = "{reply} never finished. Still unmet after {waited_ms}: {unmet}"
NOTHING_AFTER_TOOL = Cause(
    "incomplete",
    "nothing_after_tool",
    _UNFINISHED,
    "The agent said nothing once its tool had ended. Have it ask for a new response then, or mark the tool "
    "`silent: true` if none is meant to follow.",
)
UNFINISHED = Cause(
    "incomplete",
    "unfinished",
    _UNFINISHED,
    "A client that waits for that signal would wait for ever. Have the agent or its relay send it, or leave the "
    "condition out of `completion`.",
)
ONLY_FILLER = Cause(
    "incomplete",
    "only_filler",
    "{reply} ended after its filler, at {at}: no answer followed",
    "The line has `tool: true`, so an answer must follow a pause. Look in the agent's log for a tool that hung, "
    "or that ended with no new response asked for.",
)
LEFT_ON_HOLD = Cause(
    "incomplete",
    "left_on_hold",
    "after {reply}, the caller heard only music, typing or ringing for {duration} from {at}",
    "A tool or a transfer never finished. If the wait is meant to be this long, raise `timeout`.",
)
UNFINISHED_GREETING = Cause(
    "incomplete",
    "unfinished_greeting",
    "the agent began a greeting, and had neither spoken nor finished it after {waited_ms}",
    "Its model or synthesiser probably hung on the first request. Look in its log.",
)
_NO_ANSWER = "no {wanted} was heard {when}"
NO_AUDIO = Cause(
    "unanswered",
    "no_audio",
    _NO_ANSWER,
    "No audio came at all, so the model or the synthesiser probably failed or hung. Look in the agent's log.",
)
ONLY_TEXT = Cause(
    "unanswered",
    "only_text",
    _NO_ANSWER,
    "The reply's text came, with no voice. Check the synthesiser's key and quota, and that audio output is on.",
)
ONLY_QUIET = Cause(
    "unanswered",
    "only_quiet_audio",
    _NO_ANSWER,
    "Audio came, but it held no voice. Listen to `heard.wav`: if a voice is there, set `speech_level`, and if not, "
    "look in the agent's log.",
)
CANCELLED = Cause(
    "unanswered",
    "cancelled",
    "{reply} was cancelled, and no other came",
    "The agent took something for an interruption, and never spoke again. Have it resume when no words follow one.",
)
SPLIT = Cause(
    "split_turn",
    "split",
    "the agent took line {line} as {turns} turns: it ends a turn inside a pause",
    "Its wait for the end of a turn is shorter than the caller's pause. Lengthen it.",
    advice_for={
        "realtime": "Its wait for the end of a turn is shorter than the caller's pause. Raise "
        "`turn_detection.silence_duration_ms`, or use `semantic_vad`.",
    },
)
PHANTOM = Cause(
    "phantom_turn",
    "phantom",
    "the agent took a turn at {at}, when the caller had said nothing",
    "Its voice detection or its transcriber reacts to silence, noise or echo. Raise the threshold.",
)


def acknowledgements(call: HeardCall) -> list[list[ReceivedEvent]] | None:
    """The agent's acknowledgements, by turn. None if it sends none, so that its replies must stand in."""
    firsts: list[ReceivedEvent] = []
    known: dict[str | None, Turn] = {}
    for seen in call.events:
        if isinstance(event := seen.event, CallerTurn):
            # A transcript belongs to the turn of its id. A bare id that comes back for another line is new.
            turn = call.turn_at(seen.arrived_ms)
            if event.id is None or event.id not in known or (not event.text and known[event.id] is not turn):
                known[event.id] = turn
                firsts.append(seen)
    spoke = any(turn.answers for turn in call.turns if needs_turn(turn))
    prompted = any(isinstance(seen.event, IdlePrompt) for seen in call.events)
    if "caller_turn" not in call.signals or (not firsts and spoke and not prompted):
        return None
    starts_ms = [turn.voiced_from_ms for turn in call.turns]
    by_turn: list[list[ReceivedEvent]] = [[] for _ in starts_ms]
    for seen in firsts:
        number = max(0, bisect_right(starts_ms, seen.arrived_ms) - 1)
        before = call.turns[number - 1]
        # A transcript can trail the answer so far that the next line has begun.
        trails = number > 1 and before.answers and not by_turn[number - 1] and needs_turn(before)
        by_turn[
            number - 1 if trails and seen.arrived_ms < call.turns[number].voiced_to_ms else number
        ].append(seen)
    return by_turn


def needs_turn(turn: Turn) -> bool:
    """Tell whether the agent must take this line as a turn."""
    if turn.transferred and not turn.answers:
        return False
    return (line := turn.line) is not None and not (line.backchannel or line.expect_silence or line.silent)


def taken(call: HeardCall, turn: Turn, acks: list[list[ReceivedEvent]] | None) -> bool:
    """Tell whether the agent took a line as a turn."""
    return bool(acks[turn.number]) if acks is not None else _replied(call, turn)


def _replied(call: HeardCall, turn: Turn) -> bool:
    """Whether speech followed the line, even if it was cancelled later."""
    return bool(turn.answers) or any(
        turn.voiced_to_ms < reply.first_speech_ms <= turn.end_ms and not reply.is_prompt
        for reply in call.replies[turn.first_reply :]
    )


def check(call: HeardCall) -> Iterator[Found]:
    """Find lines that were not taken or not answered, and replies that did not finish."""
    if not call.ready:
        return
    acks, who = acknowledgements(call), "page" if call.page_hung_up else "agent"
    for turn in call.turns:
        if acks is not None:
            yield from _extra_turns(turn, acks[turn.number])
        if turn.outcome == "open":
            continue
        if turn.outcome == "interrupted" and not _replied(call, turn):
            continue  # the caller cut in on what proved to be background, which makes the call inconclusive
        if needs_turn(turn) and not taken(call, turn, acks):
            cause = HUNG_UP if turn.outcome == "closed" else NO_REACTION if acks is None else NOT_ACKNOWLEDGED
            cause = cause if cause is HUNG_UP else in_warm_up(cause, call, turn)
            yield cause.at(turn.voiced_from_ms, turn.voiced_to_ms - turn.voiced_from_ms, turn.number, who=who)
            # With no acknowledgements, an agent that did not hear looks just like one that did not speak.
            if acks is not None or turn.outcome == "closed":
                continue
        if fault := _unfinished(call, turn):
            yield fault
    if handed_on := next((turn for turn in call.turns if turn.transferred), None):
        for number in range(handed_on.number + 1, len(call.settings.lines) + 1):
            if number >= len(call.turns) or not call.turns[number].answers:
                yield Unchecked(f"line {number}", "the agent had transferred the call before it")
    elif call.closed and call.close:
        for number in range(len(call.turns), len(call.settings.lines) + 1):
            yield NEVER_SPOKEN.at(call.closed.at_ms, 0.0, number, who=who, how=call.close.describe())


def _unfinished(call: HeardCall, turn: Turn) -> Fault | None:
    # Sound that stood in for a voice may have ended the turn, before the agent turned out to have one.
    is_over = turn.outcome == "interrupted" or (
        turn.outcome == "completed" and (turn.answers or not _is_owed(call, turn))
    )
    if is_over or maybe_answered(call, turn):
        return None
    since_ms = max(0.0, turn.voiced_to_ms, *(reply.last_heard_ms for reply in turn.answers))
    facts: dict[str, object] = {"waited_ms": call.settings.timeout_ms}
    if turn.outcome == "endless":
        cause, since_ms = ENDLESS, turn.spoken_ms
    elif turn.open_tools and turn.outcome == "timeout":
        cause, facts["tool"] = HUNG_TOOL, turn.open_tools[0]
    elif turn.answers and ("answer" in turn.unmet or turn.outcome == "closed"):
        cause = ONLY_FILLER
    elif turn.answers and not turn.unmet:
        cause = LEFT_ON_HOLD
    elif turn.answers:
        after_tools = turn.answers[-1].tool_events == turn.tool_events
        lacking = "came" if after_tools else "followed its last tool call"
        why = {"text": f"no spoken text {lacking}", "done": "the agent never called it done"}
        facts["unmet"] = " and ".join(f"`{name}` ({why[name]})" for name in turn.unmet if name in why)
        cause = UNFINISHED if after_tools else NOTHING_AFTER_TOOL
    elif turn.line is None and not call.settings.must_greet:
        if turn.outcome == "closed":
            return None
        cause = UNFINISHED_GREETING
    elif turn.line and not needs_turn(turn):
        return None
    else:
        cause = _why_unanswered(call, turn)
        facts["wanted"] = f"answer to line {turn.number}" if turn.number else "greeting"
        waited_ms = min(call.settings.timeout_ms, turn.end_ms - since_ms)
        facts["when"] = "before the hang-up" if turn.outcome == "closed" else f"within {span(waited_ms)}"
    return cause.at(since_ms, max(0.0, turn.end_ms - since_ms), turn.number, **facts)


def _is_owed(call: HeardCall, turn: Turn) -> bool:
    """Whether the agent had to speak in this turn. A human caller's line may need no answer."""
    must_greet = turn.line is None and call.settings.must_greet
    return call.media.played_by != "unknown" and (must_greet or needs_turn(turn))


def _why_unanswered(call: HeardCall, turn: Turn) -> Cause:
    if _replied(call, turn):
        return CANCELLED
    own = [
        reply for reply in call.replies[turn.first_reply :] if turn.start_ms < reply.began_ms < turn.end_ms
    ]
    if any(reply.text for reply in own) and not any(reply.first_chunk for reply in own):
        return ONLY_TEXT
    waited = (max(0.0, turn.voiced_to_ms), turn.end_ms)
    return ONLY_QUIET if any(waited[0] < entry.arrived_ms < waited[1] for entry in call.played) else NO_AUDIO


def maybe_answered(call: HeardCall, turn: Turn) -> bool:
    """A whole reply followed a tool that never ended: a relay hides results, or it was one more filler."""
    if turn.outcome != "timeout" or not turn.open_tools:
        return False
    if not turn.answers or any(tool.end_ms < inf for tool in call.tools):
        return False
    last = turn.answers[-1]
    started_ms = max(tool.start_ms for tool in call.tools if tool.start_ms <= turn.end_ms)
    return not last.open and last.began_ms > started_ms + (0 if len(turn.answers) > 1 else _FILLER_MS)


def _extra_turns(turn: Turn, acks: list[ReceivedEvent]) -> Iterator[Fault]:
    own_until_ms = turn.voiced_to_ms + turn.lag_ms + _TRAILING_MS
    # Once the line is over and its answer is under way, nothing more can belong to it.
    if answers := [
        reply.first_speech_ms for reply in turn.answers if reply.first_speech_ms > turn.voiced_to_ms
    ]:
        own_until_ms = min(own_until_ms, *answers)
    is_spoken = turn.line and not turn.line.silent
    own = [seen for seen in acks if is_spoken and (seen is acks[0] or seen.arrived_ms <= own_until_ms)]
    if len(own) > 1:
        yield SPLIT.at(
            turn.voiced_from_ms, turn.voiced_to_ms - turn.voiced_from_ms, turn.number, turns=len(own)
        )
    for seen in acks[len(own) :]:
        yield PHANTOM.at(seen.at_ms, 0.0, turn.number)
