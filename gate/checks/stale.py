"""Finds an interrupted reply in what the agent sent after the interruption."""

from bisect import bisect_right
from collections.abc import Iterator

import numpy as np

from gate.checks.clips import HeardReply
from gate.checks.interruptions import STALE_MS
from gate.model.findings import Cause, Fault
from gate.model.heard import HeardCall
from gate.model.turns import Turn
from gate.sound import Clip, Flaw
from gate.sound.joints import SIDE_MS, goes_on
from player.chunks import BREAK_MS, Chunk
from player.codecs import Samples

_ADVICE = "Its audio stayed in one of the agent's queues. Empty them all when the caller interrupts."
RETURNED = Cause(
    "stale_audio", "returned", "the reply that line {line} interrupted {how} at {at}", _ADVICE, blame="agent"
)
CARRIED_OVER = Cause(
    "stale_audio",
    "carried_over",
    "after line {line} interrupted, the next speech starts in mid-word at {at}: it is the rest of the old reply",
    _ADVICE,
    blame="agent",
)

_PROBE_MS = 250
_MOST_PROBES = 240
_OPENING_MS = 150


def carried_over(
    call: HeardCall, heard: list[HeardReply], clips: list[Clip], flaws: list[Flaw]
) -> Iterator[Fault]:
    """Find the unsent rest of an interrupted sentence. It starts inside a word, or just where the old reply ended."""
    cut_starts = {
        flaw.clip: flaw
        for flaw in flaws
        if flaw.kind == "clipped_start"
        and (voice := clips[flaw.clip].voice)
        and flaw.at_ms < voice[0][0] + _OPENING_MS
        and _opens_with_words(clips[flaw.clip])
    }
    if not all(interrupted_before(call, heard, index) for index in cut_starts):
        return  # This agent loses the start of any reply.
    for index, (one, clip) in enumerate(zip(heard, clips, strict=True)):
        if not (line := interrupted_before(call, heard, index)):
            continue
        if (flaw := cut_starts.get(index)) and flaw.sure:
            yield CARRIED_OVER.at(one.heard_ms(flaw.at_ms), flaw.duration_ms, line)
        elif (
            clip.whole_start
            and _opens_with_words(clip)
            and _takes_up(call, heard[index - 1], one, call.turns[line])
        ):
            yield CARRIED_OVER.at(one.reply.first_heard_ms, SIDE_MS, line)


def interrupted_before(call: HeardCall, heard: list[HeardReply], index: int) -> int | None:
    """Return the line that cut into the reply before this one, if any did."""
    reply = heard[index].reply
    turn = call.turn_of(reply, reply.first_heard_ms)
    follows = index > 0 and heard[index - 1].reply in turn.cut_into and reply not in turn.cut_into
    return turn.number if follows else None


def _opens_with_words(clip: Clip) -> bool:
    voice = clip.voice or ()
    return sum(to_ms - from_ms for from_ms, to_ms in voice if from_ms < voice[0][0] + BREAK_MS) >= STALE_MS


def _takes_up(call: HeardCall, old: HeardReply, new: HeardReply, turn: Turn) -> bool:
    """Whether speech that follows the line and a silence goes on from the last sample that was sent before them."""
    first = next((one.chunk for one in new.played if one.chunk.speech), None)
    if first is None or new.reply.first_heard_ms < max(turn.voiced_to_ms, old.reply.last_heard_ms + BREAK_MS):
        return False
    audio, per_ms = new.audio, new.audio.rate / 1000
    start = first.offset + round(max(0.0, first.speech[0][0] - SIDE_MS) * per_ms)
    after = audio.read(start, round(4 * SIDE_MS * per_ms))
    # A stream that never stops has zeros between the two.
    back = min(start, round((new.reply.first_heard_ms - turn.start_ms) * per_ms))
    before = np.trim_zeros(audio.read(start - back, back), "b")
    if not goes_on(before, np.trim_zeros(after, "f"), audio.rate):
        return False
    # Music or talk in the background goes on from its own last sample too.
    return _holds_voice(_chunks(call), start - back + len(before) - round(SIDE_MS / 2 * per_ms), audio.rate)


def returned(call: HeardCall, heard: list[HeardReply]) -> Iterator[Fault]:
    """Find audio of an interrupted reply, heard or cleared, that turns up again sample for sample."""
    interruptions = [turn for turn in call.turns if turn.cut_into and not turn.backchannel_of]
    chunks = _chunks(call) if interruptions else []
    for turn in interruptions:
        old = turn.cut_into[-1]
        later = [one for one in heard if turn.start_ms < one.reply.first_speech_ms <= turn.end_ms]
        if not later or old.first_chunk is None or old.last_chunk is None:
            continue
        audio = later[0].audio
        probe = audio.rate * _PROBE_MS // 1000
        end = old.last_chunk.offset + round(old.last_chunk.duration_ms * audio.rate / 1000)
        offsets = range(old.first_chunk.offset, end - probe, probe)[:_MOST_PROBES]
        # A background that plays in a loop comes round again too, so only the voice is looked for.
        within = (probe // 4, probe // 2, probe * 3 // 4)
        voiced = (at for at in offsets if any(_holds_voice(chunks, at + n, audio.rate) for n in within))
        probes = [samples.tobytes() for at in voiced if _is_speech(samples := audio.read(at, probe))]
        # What comes round again within the old reply, as a tone does, identifies nothing.
        whole = audio.read(offsets.start, len(offsets) * probe + probe).tobytes()
        probes = [bytes_ for bytes_ in probes if whole.find(bytes_) == whole.rfind(bytes_)]
        for one in later:
            if one.reply in turn.cut_into:
                continue
            data = b"".join(block.tobytes() for block, _ in zip(one.blocks(), range(64), strict=False))
            found = [(index, at) for index, bytes_ in enumerate(probes) if (at := data.find(bytes_)) >= 0]
            # A canned filler or opening starts any number of replies, and is no old audio when it does.
            filler = one.reply.tool_events != turn.tool_events
            same_opening = found and found[0][0] == 0 and (filler or len(found) < 0.8 * len(probes))
            if len(found) >= 2 and not same_opening:
                at_ms = one.heard_ms(min(at for _, at in found) / 2 * 1000 / audio.rate)
                how = "started again" if found[0][0] == 0 else "came back"
                yield RETURNED.at(at_ms, len(found) * _PROBE_MS, turn.number, how=how)
                break


def _chunks(call: HeardCall) -> list[Chunk]:
    """Return the chunks of `call.audio` in its order, with those that were cleared before they played."""
    chunks = (one.chunk for one in call.played) if call.page else (one for _, one in call.received_audio())
    return sorted(chunks, key=lambda chunk: chunk.offset)


def _holds_voice(chunks: list[Chunk], offset: int, rate: int) -> bool:
    chunk = chunks[max(0, bisect_right(chunks, offset, key=lambda chunk: chunk.offset) - 1)]
    return any(from_ms <= (offset - chunk.offset) * 1000 / rate < to_ms for from_ms, to_ms in chunk.speech)


def _is_speech(samples: Samples) -> bool:
    """Loud and changing: silence and steady tones match one another without being the same audio."""
    levels = [float(part.std()) for part in np.array_split(samples, 10) if len(part)]
    return bool(levels) and max(levels) > 100 and max(levels) > 1.5 * min(levels)
