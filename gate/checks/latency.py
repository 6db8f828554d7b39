"""How long the caller waits for an answer: against the limits, against a baseline, and as the call goes on."""

from collections.abc import Iterator
from itertools import combinations
from math import inf
from statistics import median

from gate.call.engine import Call
from gate.model.findings import Fault
from gate.model.turns import Turn
from gate.model.wording import span

_GROWTH_MS = 400.0
_GROWTH_TURNS = 4
# The share of pairs of turns in which the later one must be the slower.
_GROWTH_AGREEMENT = 0.85
_GROWTH_SAMPLE = 40


def voice_to_voice_ms(turn: Turn) -> float | None:
    """From the line's last voiced sample to the first speech heard in reply."""
    return _wait_ms(turn, min((reply.first_heard_ms for reply in turn.answers), default=inf))


def answer_ms(turn: Turn) -> float | None:
    """To the first speech after the turn's last tool, so that a filler cannot hide a slow tool."""
    after_tools = (reply.first_heard_ms for reply in turn.answers if reply.tool_events == turn.tool_events)
    return _wait_ms(turn, min(after_tools, default=inf))


def _wait_ms(turn: Turn, heard_ms: float) -> float | None:
    if turn.line is None or turn.backchannel_of or heard_ms == inf:
        return None
    return max(0.0, heard_ms - turn.voiced_to_ms)


def waits(call: Call) -> list[tuple[Turn, float]]:
    return [(turn, wait_ms) for turn in call.turns if (wait_ms := voice_to_voice_ms(turn)) is not None]


def check(call: Call) -> Iterator[Fault]:
    limits, measured = call.settings.limits, waits(call)
    for turn, first_ms in measured:
        for what, wait_ms, limit_ms in (
            ("first speech", first_ms, limits.voice_to_voice_ms),
            ("answer", answer_ms(turn), limits.answer_ms),
        ):
            if wait_ms is not None and limit_ms is not None and wait_ms > limit_ms:
                message = (
                    f"the {what} came {span(wait_ms)} after line {turn.number}, "
                    f"over the limit of {span(limit_ms)}"
                )
                yield Fault("latency", turn.voiced_to_ms, wait_ms, turn.number, message)
    if measured and (baseline := call.settings.baseline):
        typical_ms = median(wait_ms for _, wait_ms in measured)
        if typical_ms > baseline.voice_to_voice_ms + baseline.tolerance_ms:
            turn, wait_ms = max(measured, key=lambda pair: pair[1])
            message = (
                f"median voice-to-voice rose from {span(baseline.voice_to_voice_ms)} in the baseline to "
                f"{span(typical_ms)}, beyond the tolerance of {span(baseline.tolerance_ms)}"
            )
            yield Fault("latency", turn.voiced_to_ms, wait_ms, turn.number, message)
    yield from _growth([(turn, wait_ms) for turn, wait_ms in measured if wait_ms > 0])


def _growth(measured: list[tuple[Turn, float]]) -> Iterator[Fault]:
    if len(measured) < _GROWTH_TURNS - 1:
        return
    sample = measured[:: -(-len(measured) // _GROWTH_SAMPLE)]
    slopes = [(b - a) / (late.number - early.number) for (early, a), (late, b) in combinations(sample, 2)]
    (first, first_ms), (last, last_ms) = measured[0], measured[-1]
    # Three turns fall in rising order by chance too often to count for as much.
    needed_ms = _GROWTH_MS if len(measured) >= _GROWTH_TURNS else 1.5 * _GROWTH_MS
    steady = sum(slope > 0 for slope in slopes) >= _GROWTH_AGREEMENT * len(slopes)
    if steady and median(slopes) * (last.number - first.number) >= needed_ms:
        message = (
            f"replies start later and later, from {span(first_ms)} after line {first.number} to "
            f"{span(last_ms)} after line {last.number}: a queue or a context is growing"
        )
        yield Fault("latency_growth", last.voiced_to_ms, last_ms, last.number, message)
