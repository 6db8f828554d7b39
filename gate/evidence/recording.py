"""A recording of a call that somebody else played. What was found in it is read from the timeline."""

import contextlib
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from math import inf
from pathlib import Path

import numpy as np

from gate.events import Audio
from gate.evidence.source import Source
from gate.model.errors import InputError
from gate.model.heard import HeardCall
from gate.model.records import LineStarted, OtherChannel, Recorded, TurnEnded
from gate.model.turns import Turn
from gate.store.files import TIMELINE
from gate.store.wav import Wav
from player.chunks import Played, Reply
from player.codecs import Samples, to_samples
from player.verbatim import Verbatim

_BLOCK_SAMPLES = 1 << 16


def side_file(channel: int | None) -> str:
    """Name the file of the caller's side, or of a further channel that was checked apart."""
    return "caller.wav" if channel is None else f"channel-{channel}.wav"


class Recording(Source):
    """Reads a run that `playgate check` saved from an audio file."""

    @cached_property
    def heard(self) -> HeardCall:
        """The call, with the turns that were found in it when it was saved."""
        run = self.run
        chunks = ((r.at_ms, event) for r in run.received for event in r.events if isinstance(event, Audio))
        call = self._with_evidence(self._one_side(chunks))
        if (recorded := call.recorded) is None:  # format 1 saved the audio as one long reply
            reply = Reply(None, 0.0, 0)
            for played in call.played:
                played.reply = reply
            return replace(call, replies=[reply])
        try:
            turns = self._turns(recorded, call.replies) if call.media.has_caller else call.turns
        except (KeyError, IndexError):
            raise InputError(f"{run.dir / TIMELINE}: its records of the turns are incomplete") from None
        others = [
            replace(
                self._one_side(
                    (r.at_ms, r.audio) for r in run.records if type(r) is OtherChannel and r.channel == n
                ),
                audio=self._file(n),
            )
            for n in recorded.channels[1:]
        ]
        return replace(call, turns=turns, other_channels=others)

    def blocks(self) -> Iterator[Samples]:
        """Yield the recording itself: the agent and the caller, or the first channel and a mix of the rest."""
        call = self.heard
        right = (
            [self._file(None)] if call.media.has_caller else [other.audio for other in call.other_channels]
        )
        length = round(call.end_ms * self.rate / 1000)
        for offset in range(0, length, _BLOCK_SAMPLES):
            block = np.zeros((min(_BLOCK_SAMPLES, length - offset), 2))
            for column, audio in ((0, call.audio), *((1, audio) for audio in right)):
                if audio:
                    samples = audio.read(offset, len(block))
                    block[: len(samples), column] += samples
            yield to_samples(block)

    def _file(self, channel: int | None) -> "_SavedSide":
        return _SavedSide(self.run.file(side_file(channel)))

    def _one_side(self, chunks: Iterable[tuple[float, Audio]]) -> HeardCall:
        player, replies = Verbatim(), dict[str, Reply]()
        for at_ms, audio in chunks:
            reply = (
                None if audio.reply is None else replies.setdefault(audio.reply, Reply(audio.reply, at_ms, 0))
            )
            player.feed(at_ms, audio, reply)
            if reply:
                _note(reply, player.played[-1])
        end_ms = self.run.ended.at_ms
        turns = [Turn(0, None, 0.0, 0.0, -inf, 0.0, 0, end_ms=end_ms)]
        return HeardCall(
            settings=self.run.settings,
            end_ms=end_ms,
            turns=turns,
            replies=[*replies.values()],
            played=player.played,
        )

    def _turns(self, recorded: Recorded, replies: Sequence[Reply]) -> list[Turn]:
        records = self.run.records
        starts_ms = {record.line: record.at_ms for record in records if isinstance(record, LineStarted)}
        turns = [Turn(0, None, 0.0, 0.0, -inf, 0.0, 0)]
        for number, line in enumerate(self.run.settings.lines, 1):
            at_ms, before = starts_ms[number], turns[-1]
            turns.append(
                Turn(
                    number,
                    line,
                    start_ms=at_ms,
                    voiced_from_ms=at_ms + line.voiced_from_ms,
                    voiced_to_ms=at_ms + line.voiced_to_ms,
                    spoken_ms=at_ms + line.duration_ms,
                    first_reply=sum(reply.last_heard_ms <= at_ms for reply in replies),
                    backchannel_of=(before.backchannel_of or before) if line.backchannel else None,
                    cut_into=[replies[index] for index in recorded.cut_into[number - 1]],
                )
            )
        ends = {record.line: record for record in records if isinstance(record, TurnEnded)}
        for turn in turns:
            turn.answers = [
                replies[index] for index in recorded.answers[(turn.backchannel_of or turn).number]
            ]
            turn.outcome, turn.end_ms = ends[turn.number].outcome, ends[turn.number].at_ms
        return turns


def _note(reply: Reply, played: Played) -> None:
    """In a recording, audio arrives at the moment that it is heard."""
    reply.first_chunk, reply.last_chunk = reply.first_chunk or played.chunk, played.chunk
    reply.first_speech_ms, reply.last_speech_ms = reply.first_heard_ms, reply.last_heard_ms
    reply.last_chunk_ms, reply.done_ms = played.start_ms, played.end_ms
    reply.stand_in |= played.chunk.stand_in
    reply.unclear_ms += played.chunk.duration_ms * played.chunk.unclear


class _SavedSide:
    """A run's audio file that is open only while it is read."""

    def __init__(self, path: Path) -> None:
        self._path = path
        with self._open() as wav:
            self.rate, self.length = wav.rate, wav.length

    def _open(self) -> contextlib.closing[Wav]:
        if (wav := Wav.open(self._path)) is None:
            raise InputError(f"{self._path.parent} has no {self._path.name}: copy the whole folder")
        return contextlib.closing(wav)

    def read(self, offset: int, length: int) -> Samples:
        with self._open() as wav:
            return wav.read(offset, length)
