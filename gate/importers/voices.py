"""Decides which of the voice on a channel is its own speaker's: not an echo, a cough or somebody far away."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from statistics import median

import numpy as np
from numpy.typing import NDArray

from gate.importers.channel import FRAME_MS, Channel, frames
from gate.importers.echo import find_paths, own_frames
from gate.model.settings import Echo
from gate.model.stretches import Stretch, joined, overlap_ms, touching
from gate.sound.arrays import runs
from gate.sound.voice import Span
from player.speech import BELOW_LOUD_DB, ONSET_FRAMES

_WORD_GAP_MS = 250
# How much of a word must have a pitch: at least the first, and a share of it up to the second.
_LEAST_PITCHED_MS, _AMPLY_PITCHED_MS, _PITCHED_SHARE = 60, 250, 0.2
# This far under the caller's own level, a voice is a television or what an echo canceller let through.
_FAINT_DB = 18
# A last "s" or "t" may come this long after the voice, and counts if it stands this far above the background.
_TAIL_MS, _OVER_BACKGROUND_DB = 300, 2
_ECHO_LASTS_MS = 600
_LINE_MS = 3000
_OWN_VOICE_MS = 500
_STAND_IN_MS = 300  # A shorter sound is a knock on the line.
# Hiss stays this close to its lowest level, and a phrase of this length falls back to that level somewhere.
_HISS_DB, _HISS_PHRASE_MS, _SHORTEST_HISS_MS = 5, 1000, 50
# A key's two tones lie in these bands, with next to nothing outside them.
_LOW_TONES, _HIGH_TONES, _OUTSIDE_TONES, _LEAST_TONE, _KEY_FRAMES = slice(2, 4), slice(4, 6), 0.01, 0.1, 4


@dataclass(frozen=True)
class Side:
    """One party's channel, with the echo of the others taken out."""

    spans: list[Span]
    echo: Echo | None
    """How the others came back on this channel, if they did."""
    stand_in: bool = False
    """Whether it has no voice at all, so that its other sound is labelled as voice."""

    @property
    def voice(self) -> list[Stretch]:
        """Where it holds voice."""
        return [Stretch(span.start_ms, span.end_ms) for span in self.spans if span.label == "voice"]

    @property
    def sound(self) -> list[Stretch]:
        """Where it holds other sound, such as hold music."""
        return [Stretch(span.start_ms, span.end_ms) for span in self.spans if span.label == "sound"]


def without_echo(channel: Channel, others: Sequence[Channel]) -> Side:
    """Return a channel's spans, less those that only repeat another channel."""
    own, echo = np.ones(len(channel.bands), np.bool_), None
    for other in others:
        if paths := find_paths(other, channel):
            own &= own_frames(other, channel, paths)
            level_db, delay_ms = median(p.level_db for p in paths), median(p.delay_ms for p in paths)
            echo = Echo(round(level_db), delay_ms)
    return Side(list(_within(channel.spans, own)) if echo else channel.spans, echo)


def without_faint_talk(agent: Side) -> Side:
    """Drop the talk in an agent's background that passed for its voice before that was first heard."""
    own = [span for span in agent.spans if not span.faint]
    return (
        replace(agent, spans=own)
        if sum(each.length_ms for each in Side(own, None).voice) >= _OWN_VOICE_MS
        else agent
    )


def without_leading_hiss(channel: Channel, agent: Side) -> Side:
    """Start each phrase at its voice. Hiss that comes and goes with the replies is never learnt as background."""
    own = np.ones(len(channel.bands), np.bool_)
    for phrase in joined(agent.voice, _WORD_GAP_MS):
        if phrase.length_ms >= _HISS_PHRASE_MS:
            rows = frames(phrase.start_ms + FRAME_MS, phrase.end_ms - FRAME_MS)
            levels_db = channel.levels_db[rows]
            lead = int((levels_db > levels_db.min() + _HISS_DB).argmax())
            if lead * FRAME_MS >= _SHORTEST_HISS_MS:
                own[rows.start - 1 : rows.start + lead] = False
    return agent if own.all() else replace(agent, spans=list(_within(agent.spans, own)))


def with_stand_in(agent: Side) -> Side:
    """Let an agent's sound stand in for its voice if it has none, as in a live call."""
    lasting = [each for each in joined(agent.sound, _WORD_GAP_MS) if each.length_ms >= _STAND_IN_MS]
    if agent.voice or not lasting:
        return agent
    spans = [replace(s, label="voice") for s in agent.spans if touching(lasting, s.start_ms, s.end_ms)]
    return Side(spans, agent.echo, stand_in=True)


def _within(spans: Iterable[Span], own: NDArray[np.bool_]) -> Iterator[Span]:
    for span in spans:
        for first, last in runs(own[frames(span.start_ms, span.end_ms)]):
            start_ms, end_ms = first * FRAME_MS + span.start_ms, last * FRAME_MS + span.start_ms
            yield replace(span, start_ms=start_ms, end_ms=min(end_ms, span.end_ms))


def callers_words(channel: Channel, caller: Side, agent: Side) -> tuple[list[Stretch], list[Stretch]]:
    """Sort what the caller's channel holds into the caller's words, and noises such as a cough."""
    pieces = joined(caller.voice, _WORD_GAP_MS)
    spoken = [piece for piece in pieces if _is_pitched(channel, piece)]
    levels_db = {piece: channel.level_db(*piece) for piece in spoken}
    agent_voice = joined(agent.voice, 1000)
    alone = [piece for piece in spoken if overlap_ms(piece, agent_voice) < piece.length_ms / 2]
    # The louder ones set the level, since a television may well talk more than the caller.
    usual_db = np.quantile([levels_db[piece] for piece in alone] or [-100], 0.85, method="lower")
    words = [
        word
        for piece in spoken
        if levels_db[piece] > usual_db - _FAINT_DB
        for word in _near_loud(channel, piece, usual_db - _FAINT_DB)
    ]
    loud = (
        sound
        for sound in joined(caller.sound, _WORD_GAP_MS)
        if channel.level_db(*sound) > usual_db - _FAINT_DB
    )
    words = list(_with_tails(channel, words, caller, agent))
    return words, sorted([*(piece for piece in pieces if piece not in levels_db), *loud])


def _near_loud(channel: Channel, piece: Stretch, faint_db: float) -> list[Stretch]:
    """Cut off the faint talk that runs into the caller's words, or on from them."""
    rows = np.flatnonzero(channel.bands[frames(*piece)].sum(axis=1) > 10 ** (faint_db / 10))
    near = (
        Stretch(max(piece.start_ms, at_ms - _TAIL_MS), min(piece.end_ms, at_ms + _TAIL_MS))
        for at_ms in (piece.start_ms + rows * FRAME_MS).tolist()
    )
    return [each for each in joined(near, _WORD_GAP_MS) if channel.level_db(*each) > faint_db]


def key_tones(channel: Channel) -> list[Stretch]:
    """Return where a telephone's keys sound."""
    power = channel.bands.sum(axis=1)
    low, high = (channel.bands[:, tones].sum(axis=1) / power for tones in (_LOW_TONES, _HIGH_TONES))
    is_key = (low + high > 1 - _OUTSIDE_TONES) & (np.minimum(low, high) > _LEAST_TONE)
    return [
        Stretch(first * FRAME_MS, last * FRAME_MS)
        for first, last in runs(is_key)
        # A vowel may have the same two peaks, but not at a steady level.
        if last - first >= _KEY_FRAMES and np.median(power[first:last]) > 0.9 * power[first:last].max()
    ]


def _with_tails(channel: Channel, words: Sequence[Stretch], caller: Side, agent: Side) -> Iterator[Stretch]:
    """End each phrase where a scripted line would end, at its last sound, which need not have a voice in it."""
    echo_ms = caller.echo.delay_ms + _ECHO_LASTS_MS if caller.echo else 0
    voice, quiet = agent.voice, np.ones(len(channel.levels_db), np.bool_)
    for start_ms, end_ms in (*caller.voice, *(voice if caller.echo else ())):
        quiet[frames(start_ms - _TAIL_MS, end_ms + max(_TAIL_MS, echo_ms))] = False
    background_db = np.quantile(channel.levels_db[quiet], 0.95) if quiet.any() else 0
    for phrase, following in zip(words, [*words[1:], None], strict=False):
        until_ms = phrase.end_ms + _TAIL_MS
        own_db = channel.levels_db[frames(phrase.end_ms - _LINE_MS, phrase.end_ms)]
        is_last = following is None or following.start_ms > until_ms
        if is_last and len(own_db) and not touching(voice, phrase.end_ms - echo_ms, until_ms):
            loud_db = np.quantile(own_db[own_db >= own_db.max() - BELOW_LOUD_DB], 0.95)
            since_ms = phrase.end_ms - (ONSET_FRAMES - 1) * FRAME_MS
            sounds = channel.levels_db[frames(since_ms, until_ms)] >= max(
                loud_db - BELOW_LOUD_DB, background_db + _OVER_BACKGROUND_DB
            )
            lasting = np.flatnonzero(np.convolve(sounds, np.ones(ONSET_FRAMES)) == ONSET_FRAMES)
            if len(lasting):
                phrase = Stretch(phrase.start_ms, since_ms + (int(lasting[-1]) + 1) * FRAME_MS)
        yield phrase


def _is_pitched(channel: Channel, piece: Stretch) -> bool:
    pitched_ms = np.count_nonzero(channel.pitched[frames(*piece)]) * FRAME_MS
    return bool(pitched_ms >= np.clip(_PITCHED_SHARE * piece.length_ms, _LEAST_PITCHED_MS, _AMPLY_PITCHED_MS))
