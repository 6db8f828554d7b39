"""Runs the sample-level checks on what the agent sent, and puts what they find where the caller heard it."""

from bisect import bisect_right
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import accumulate, pairwise

import numpy as np

from gate.checks import interruptions
from gate.model.findings import Cause, Fault, Found
from gate.model.heard import HeardCall, SampleReader
from gate.sound import Clip, Flaw, examine
from player.chunks import Played, Reply
from player.codecs import Samples
from player.replies import STALLED_QUIET_MS

_BLOCK_SAMPLES = 1 << 16
_LEAD_IN_MS = 500.0
_SEEN_WHOLE_MS = 1400.0  # the dropout check finds shorter holes itself
_EDGE_MS = 30
_PROBE_MS = 250
_MOST_PROBES = 240

OWN_ECHO = Cause(
    "self_interruption",
    "own_echo",
    "the agent broke off inside a word at {at}: it takes its own echo for the caller",
    interruptions.OWN_ECHO.advice,
    blame="agent",
)
RETURNED = Cause(
    "stale_audio",
    "returned",
    "the reply that line {line} interrupted {how} at {at}",
    "Its audio stayed in one of the agent's queues. Empty them all when the caller interrupts.",
    blame="agent",
)
_ADVICE = "The flaw is in the samples that the agent sent. Check each stage after the synthesiser."


@dataclass
class _Heard:
    """The audio of one reply that reached the ear, as stretches of the agent's file."""

    reply: Reply
    played: list[Played]
    audio: SampleReader

    def __post_init__(self) -> None:
        rate, first = self.audio.rate, self.played[0].chunk
        if first.sequence is None:
            self.pieces = [
                (p.chunk.offset, round((p.end_ms - p.start_ms) * rate / 1000)) for p in self.played
            ]
            self._starts = [0, *accumulate(length for _, length in self.pieces)][:-1]
        else:
            # The packets that our own shaper dropped are in the file, and are no fault of the samples.
            self._starts = [played.chunk.offset - first.offset for played in self.played]
            last_length = round(self.played[-1].chunk.duration_ms * rate / 1000)
            self.pieces = [(first.offset, max(self._starts) + last_length)]

    @property
    def seams(self) -> list[int]:
        return self._starts[1:] if len(self.pieces) > 1 else []

    def blocks(self) -> Iterator[Samples]:
        start, end = self.pieces[0][0], self.pieces[0][0]
        for offset, length in [*self.pieces, (-1, 0)]:
            if offset != end:
                for at in range(start, min(end, self.audio.length), _BLOCK_SAMPLES):
                    yield self.audio.read(at, min(_BLOCK_SAMPLES, end - at))
                start = offset
            end = offset + length

    def heard_ms(self, within_ms: float) -> float:
        index = max(0, bisect_right(self._starts, within_ms * self.audio.rate / 1000) - 1)
        return self.played[index].start_ms + within_ms - self._starts[index] * 1000 / self.audio.rate

    def hole_after(self, cut_ms: float) -> float | None:
        """How long a silence lies between a cut and the rest of the sound that it cut, if that follows."""
        per_ms = self.audio.rate / 1000
        index = max(0, bisect_right(self._starts, cut_ms * per_ms) - 1)
        onsets = (
            (start / per_ms + at_ms, played.chunk.offset + round(at_ms * per_ms))
            for played, start in zip(self.played[index:], self._starts[index:], strict=True)
            for at_ms, _ in played.chunk.speech
        )
        resumed_ms, resumed = next((onset for onset in onsets if onset[0] > cut_ms + _EDGE_MS), (0.0, 0))
        if not _SEEN_WHOLE_MS < resumed_ms - cut_ms <= STALLED_QUIET_MS:
            return None
        length, cut = (
            round(_EDGE_MS * per_ms),
            self.played[index].chunk.offset + round(cut_ms * per_ms) - self._starts[index],
        )
        before, around = (
            self.audio.read(max(0, cut - length), length),
            self.audio.read(resumed - length, 3 * length),
        )
        return resumed_ms - cut_ms if len(around) == 3 * len(before) and _goes_on(before, around) else None


def _goes_on(before: Samples, around: Samples) -> bool:
    """Whether the sound that starts in `around` is the rest of `before`. A new word starts more softly."""
    length = len(before)
    edge = length // 3
    strength = before[-edge:].std()
    start = int(np.argmax(np.abs(around[: 2 * length] - around[: edge // 2].mean()) > strength / 5))
    after = around[start : start + length]
    a, b = (np.abs(np.fft.rfft((x - x.mean()) * np.hanning(length))) for x in (before, after))
    return bool(
        0.5 * strength < after[:edge].std() < 3 * strength
        and a @ b > 0.4 * np.linalg.norm(a) * np.linalg.norm(b)
    )


def _by_reply(call: HeardCall, audio: SampleReader) -> list[_Heard]:
    heard: dict[Reply, list[Played]] = {}
    lead_in: list[Played] = []  # quiet audio with no reply: the next one's first, soft sound may lie in it
    for played in call.played:
        # The caller hangs up on the last speech. Without the soft tail after it, the word would seem cut.
        tail = played.reply is not None and played.reply.last_heard_ms <= call.end_ms
        if played.start_ms >= call.end_ms and not tail:
            break
        if played.concealed or (played.chunk.sequence is not None and not played.chunk.payload):
            continue
        if played.reply is None:
            lead_in = [entry for entry in lead_in if entry.end_ms > played.end_ms - _LEAD_IN_MS] + [played]
        else:
            heard.setdefault(played.reply, lead_in).append(played)
            lead_in = []
    return [
        _Heard(reply, played, audio) for reply, played in heard.items() if reply.first_heard_ms < call.end_ms
    ]


def check_sound(call: HeardCall) -> list[Found]:
    """Find the faults in the audio itself, which are the same on every network and player."""
    if (audio := call.audio) is None:
        return []
    heard = _by_reply(call, audio)
    if not call.media.has_caller:
        clips = [Clip(audio.rate, whole.blocks) for whole in heard]
    else:
        clips = list(_clips(call, heard))
    faults = [_fault(call, heard[flaw.clip], flaw) for flaw in _long_holes(examine(clips), heard)]
    # In a page's tap, an old reply cannot be found by its offsets.
    returned = [] if call.page else list(_returned(call, heard))
    # An old reply that comes back is a repeat too, and may start in mid-word.
    echoes = {(fault.line, kind) for fault in returned for kind in ("repeat", "clipped_start")}
    return [*returned, *(fault for fault in faults if (fault.line, fault.kind) not in echoes)]


def _long_holes(flaws: list[Flaw], heard: list[_Heard]) -> Iterator[Flaw]:
    """Speech that is cut off and later goes on with the same sound is one dropout, too long to be seen whole."""
    covered = (-1, 0.0)
    for flaw in sorted(flaws, key=lambda flaw: (flaw.clip, flaw.at_ms)):
        if flaw.kind == "clipped_end" and (hole_ms := heard[flaw.clip].hole_after(flaw.end_ms)):
            message = (
                "the speech stops dead at {at} and goes on later: the sender filled a stall with silence"
            )
            covered = (flaw.clip, flaw.end_ms + hole_ms + _EDGE_MS)
            yield Flaw("dropout", flaw.clip, flaw.end_ms, hole_ms, message)
        elif (flaw.clip, flaw.at_ms) > covered:
            yield flaw


def _clips(call: HeardCall, heard: list[_Heard]) -> Iterator[Clip]:
    interrupted = {reply for turn in call.turns if not turn.backchannel_of for reply in turn.cut_into}
    # A reply that was called over in the middle of an underrun goes on in the next one.
    broken = {gap.reply for gap in call.gaps if gap.reply and gap.at_ms >= gap.reply.last_heard_ms}
    # So does one that was only parted from the next by a tool's end, with no break in the audio.
    broken |= {
        one.reply
        for one, following in pairwise(heard)
        if one.reply.done_ms == following.reply.began_ms
        and one.reply.id == following.reply.id
        and one.played[-1].end_ms == following.played[0].start_ms
    }
    for index, one in enumerate(heard):
        reply = one.reply
        cut = reply.cancelled or reply in interrupted or reply in broken or reply.last_heard_ms > call.end_ms
        yield Clip(
            one.audio.rate,
            one.blocks,
            one.seams,
            whole_start=index == 0 or heard[index - 1].reply not in broken,
            whole_end=not cut and call.turn_of(reply, reply.first_heard_ms).outcome != "open",
            text="" if cut else reply.text,
            turn=call.turn_of(reply, reply.first_heard_ms).number,
        )


def _fault(call: HeardCall, heard: _Heard, flaw: Flaw) -> Fault:
    at_ms = heard.heard_ms(flaw.at_ms)
    cause = Cause(flaw.kind, flaw.kind, flaw.message, _ADVICE, blame="agent")
    if flaw.kind == "clipped_end" and call.settings.echo and "clear" not in call.signals and not call.closed:
        cause = OWN_ECHO
    return cause.at(at_ms, flaw.duration_ms, call.turn_of(heard.reply, at_ms).number, heard.reply)


def _returned(call: HeardCall, heard: list[_Heard]) -> Iterator[Fault]:
    """Audio of an interrupted reply, heard or cleared, that turns up again sample for sample."""
    for turn in call.turns:
        if turn.backchannel_of or not turn.cut_into:
            continue
        old = turn.cut_into[-1]
        later = [one for one in heard if turn.start_ms < one.reply.first_speech_ms <= turn.end_ms]
        if not later or old.first_chunk is None or old.last_chunk is None:
            continue
        audio = later[0].audio
        probe = audio.rate * _PROBE_MS // 1000
        end = old.last_chunk.offset + round(old.last_chunk.duration_ms * audio.rate / 1000)
        offsets = range(old.first_chunk.offset, end - probe, probe)[:_MOST_PROBES]
        probes = [samples.tobytes() for at in offsets if _is_speech(samples := audio.read(at, probe))]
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


def _is_speech(samples: Samples) -> bool:
    """Loud and changing: silence and steady tones match one another without being the same audio."""
    levels = [float(part.std()) for part in np.array_split(samples, 10) if len(part)]
    return bool(levels) and max(levels) > 100 and max(levels) > 1.5 * min(levels)
