"""Did the agent take each line as one turn, answer it, and finish?"""

from bisect import bisect_right
from collections.abc import Iterator
from math import inf

from gate.call.engine import Call
from gate.events import CallerTurn, Closed
from gate.model.findings import Fault
from gate.model.turns import ReceivedEvent, Turn
from gate.model.wording import clock, counted, reply_to, span

# An acknowledgement later than this after a line is not part of it.
_TRAILING_MS = 2500.0
# A turn's only reply is a filler if it begins this soon after a tool does.
_FILLER_MS = 1500.0


def acknowledgements(call: Call) -> list[list[ReceivedEvent]] | None:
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
    spoke = any(turn.answers for turn in call.turns[1:])
    if "caller_turn" not in call.signals or (not firsts and spoke):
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
    return turn.line is not None and not turn.line.backchannel and not turn.line.expect_silence


def taken(call: Call, turn: Turn, acks: list[list[ReceivedEvent]] | None) -> bool:
    return bool(acks[turn.number]) if acks is not None else _replied(call, turn)


def _replied(call: Call, turn: Turn) -> bool:
    """Whether speech followed the line, even if it was cancelled later."""
    return bool(turn.answers) or any(
        turn.voiced_to_ms < reply.first_speech_ms <= turn.end_ms
        for reply in call.replies.all[turn.first_reply :]
    )


def check(call: Call) -> Iterator[Fault]:
    if not call.ready:
        return
    acks = acknowledgements(call)
    for turn in call.turns:
        if acks is not None:
            yield from _extra_turns(turn, acks[turn.number])
        if turn.outcome == "open":
            continue
        if needs_turn(turn) and not taken(call, turn, acks):
            cause = "never acknowledged" if acks is not None else "did not react to"
            if turn.outcome == "closed":
                cause = "hung up without taking"
            message = f"the agent {cause} line {turn.number}, spoken at {clock(turn.voiced_from_ms)}"
            length_ms = turn.voiced_to_ms - turn.voiced_from_ms
            yield Fault("missing_turn", turn.voiced_from_ms, length_ms, turn.number, message)
            # With no acknowledgements, an agent that did not hear looks just like one that did not speak.
            if acks is not None or turn.outcome == "closed":
                continue
        if fault := _unfinished(call, turn):
            yield fault
    if closed := call.closed:
        assert isinstance(closed.event, Closed)
        for number in range(len(call.turns), len(call.settings.lines) + 1):
            message = (
                f"line {number} was never spoken: the agent hung up at {clock(closed.at_ms)} "
                f"({closed.event.describe()})"
            )
            yield Fault("missing_turn", closed.at_ms, 0.0, number, message)


def _unfinished(call: Call, turn: Turn) -> Fault | None:
    if turn.outcome in ("completed", "interrupted") or maybe_answered(call, turn):
        return None
    since_ms = max(0.0, turn.voiced_to_ms, *(reply.last_heard_ms for reply in turn.answers))
    subject, waited = reply_to(turn.number), span(call.settings.timeout_ms)
    kind = "incomplete"
    if turn.outcome == "endless":
        since_ms = turn.spoken_ms
        message = f"{subject} was still going on after {span(turn.end_ms - since_ms)} (`limits.reply`)"
    elif turn.open_tools and turn.outcome == "timeout":
        message = f"the tool {turn.open_tools[0]!r} had no result after {waited}, so `text` was never met"
    elif turn.answers:
        lacking = (
            "came" if turn.answers[-1].tool_events == turn.tool_events else "followed its last tool call"
        )
        causes = {"text": f"no spoken text {lacking}", "done": "the agent never called it done"}
        unmet = [f"`{name}` ({causes[name]})" for name in turn.unmet if name in causes]
        message = f"{subject} never finished. Still unmet after {waited}: {' and '.join(unmet)}"
    elif turn.line is None and call.settings.greeting not in ("required", "request"):
        if turn.outcome == "closed":
            return None
        message = f"the agent began a greeting, and had neither spoken nor finished it after {waited}"
    elif turn.line and not needs_turn(turn):
        return None
    else:
        kind, wanted = "unanswered", f"answer to line {turn.number}" if turn.number else "greeting"
        message = f"no {wanted} was heard " + (
            f"within {waited}" if turn.outcome == "timeout" else "before the hang-up"
        )
        if _replied(call, turn):
            message = f"{subject} was cancelled, and no other came"
        elif any(
            reply.first_chunk and reply.began_ms > turn.start_ms
            for reply in call.replies.all[turn.first_reply :]
        ):
            message += ". Audio came, but too quiet or too steady to be speech: see `speech_level`"
    return Fault(kind, since_ms, max(0.0, turn.end_ms - since_ms), turn.number, message)


def maybe_answered(call: Call, turn: Turn) -> bool:
    """A whole reply followed a tool that never ended: a relay hides results, or it was one more filler."""
    if turn.outcome != "timeout" or not turn.open_tools:
        return False
    if not turn.answers or any(tool.end_ms < inf for tool in call.tools.values()):
        return False
    last = turn.answers[-1]
    started_ms = max(tool.start_ms for tool in call.tools.values() if tool.start_ms <= turn.end_ms)
    return not last.open and last.began_ms > started_ms + (0 if len(turn.answers) > 1 else _FILLER_MS)


def _extra_turns(turn: Turn, acks: list[ReceivedEvent]) -> Iterator[Fault]:
    own_until_ms = turn.voiced_to_ms + turn.lag_ms + _TRAILING_MS
    # Once the line is over and its answer is under way, nothing more can belong to it.
    if answers := [
        reply.first_speech_ms for reply in turn.answers if reply.first_speech_ms > turn.voiced_to_ms
    ]:
        own_until_ms = min(own_until_ms, *answers)
    own = [seen for seen in acks if turn.line and (seen is acks[0] or seen.arrived_ms <= own_until_ms)]
    if len(own) > 1:
        message = (
            f"the agent took line {turn.number} as {counted(len(own), 'turn')}: it ends a turn inside a pause"
        )
        yield Fault(
            "split_turn", turn.voiced_from_ms, turn.voiced_to_ms - turn.voiced_from_ms, turn.number, message
        )
    for seen in acks[len(own) :]:
        message = f"the agent took a turn at {clock(seen.at_ms)}, when the caller had said nothing"
        yield Fault("phantom_turn", seen.at_ms, 0.0, turn.number, message)
