"""Saves somebody's recording as a run, with what was found in it, so that it is judged like any other call."""

import contextlib
import shutil
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain
from pathlib import Path

import numpy as np

from gate.evidence.recording import side_file
from gate.importers.channel import measure
from gate.importers.chunks import labelled_chunks
from gate.importers.conversation import Conversation, find_conversation, open_end
from gate.importers.options import CheckOptions
from gate.importers.sides import Sides, Track
from gate.importers.turn_taking import FoundReply, find_replies, open_edges_ms
from gate.importers.voices import Side, without_echo
from gate.model.errors import InputError
from gate.model.findings import Unchecked
from gate.model.records import Ended, OtherChannel, Received, Recorded
from gate.model.settings import DAY_MS, Media, Settings
from gate.model.stretches import Stretch, joined
from gate.model.wire import MAX_RATE
from gate.model.wording import printable, span
from gate.sound import Clip, has_speech
from gate.store.timeline import header_for
from gate.store.wav import Wav
from gate.store.writer import RunWriter
from netem import load_profile
from player.codecs import Resampler, Samples

# A longer file is a call, which may start or end in mid-word. A shorter one may be a single reply, which must not.
_LONGEST_REPLY_MS = 30_000


@dataclass(frozen=True)
class _Judged:
    """A channel that gets the sound checks, and what was found in it."""

    channel: int
    clip: Clip
    side: Side
    replies: list[FoundReply]


def save_recording(sides: Sides, options: CheckOptions, out: Path, name: str) -> Path:
    """Find the voices and the turns, save them with the audio, and return the run's folder."""
    path, rate = sides.files[0].path, sides.judged[0].clip.rate
    rate = 48_000 if rate > MAX_RATE else max(rate, 8000)
    clips = [_at_rate(track, rate, path) for track in (*sides.judged, *sides.others)]
    talk = None
    if sides.caller:
        talk = find_conversation(clips[0], _at_rate(sides.caller, rate, path), options.limits)
        judged = [_Judged(sides.judged[0].channel, clips[0], talk.agent, talk.replies)]
    else:
        judged = list(_apart(sides, clips, options))
    settings = Settings(
        scenario=name,
        agent=printable(path.name),
        protocol="recording",
        transport="recording",
        media=Media(played_by="unknown", has_caller=talk is not None),
        link=load_profile("clean").to_dict(),
        player="immediate",
        limits=options.limits,
    )
    if talk:
        settings.lines, settings.timeout_ms = talk.lines, talk.timeout_ms
    writer = RunWriter(out, header_for(settings, options.command(path)), talk.line_audio() if talk else [])
    try:
        with contextlib.closing(writer):
            _write(writer, sides, judged, talk)
        if writer.error:
            raise writer.error
    except BaseException as error:
        shutil.rmtree(writer.dir, ignore_errors=True)  # the recording itself is still there
        if isinstance(error, OSError):
            raise InputError(
                f"cannot save the run in {out}: {error.strerror}. Choose another --out"
            ) from None
        raise
    return writer.dir


def _at_rate(track: Track, rate: int, path: Path) -> Clip:
    def blocks() -> Iterator[Samples]:
        resampler, count = Resampler(track.clip.rate, rate), 0
        for block in track.clip.blocks():
            if (count := count + len(block)) * 1000 / track.clip.rate > DAY_MS / 4:
                raise InputError(f"{path} is over six hours long. Cut it into parts")
            yield resampler.convert(block)
        yield resampler.convert(np.zeros(0, np.int16), last=True)

    return Clip(rate, blocks)


def _apart(sides: Sides, clips: list[Clip], options: CheckOptions) -> Iterator[_Judged]:
    """Find the speech on each channel, with no knowledge of whose it is."""
    channels = [measure(clip) for clip in clips]
    found = [without_echo(each, [other for other in channels if other is not each]) for each in channels]
    for track, clip, channel, side in zip(sides.judged, clips, channels, found, strict=False):
        others = [stretch for other in found if other is not side for stretch in other.voice]
        end_ms = channel.duration_ms
        replies = find_replies(side.voice, others, end_ms, options.limits.stop_ms)
        if not others:  # with no turns to go by, it is heard in one piece
            whole = end_ms <= _LONGEST_REPLY_MS and options.agent_channel is None
            replies = [FoundReply(Stretch(0, end_ms), whole, whole and not sides.files[0].is_cut)]
        yield _Judged(track.channel, clip, side, replies)


def _write(writer: RunWriter, sides: Sides, judged: list[_Judged], talk: Conversation | None) -> None:
    first, *others = judged
    rate, lengths = first.clip.rate, [0]
    for block in first.clip.blocks():
        lengths[0] = writer.add_audio(block, rate) + len(block)
    lengths += [_copy(each.clip, writer.dir / side_file(each.channel)) for each in others]
    if talk:
        _copy(talk.caller, writer.dir / side_file(None))
    end_ms = talk.end_ms if talk else max(lengths) * 1000 / rate
    unchecked = [*sides.unchecked, *(talk.unchecked() if talk else ())]
    open_ended = [each.side.voice for each in judged if each.replies and not each.replies[-1].whole_end]
    if not any(file.is_cut for file in sides.files):
        unchecked += open_end(joined(chain(*open_ended), 1), lengths[0] * 1000 / rate)
    unchecked += [
        Unchecked(
            "the end",
            f"{printable(file.path.name)} is cut short, so only its first {span(end_ms)} were judged",
        )
        for file in sides.files
        if file.is_cut
    ]
    writer.write(
        Recorded(
            0.0,
            channels=[each.channel for each in judged],
            open_edges_ms=[open_edges_ms(each.replies) for each in judged],
            cut_into=talk.cut_into if talk else [],
            answers=talk.answers if talk else [],
            echo=talk.echo if talk else None,
            unchecked=[(each.what, each.why) for each in unchecked],
            doubt=_doubt(judged, talk),
        )
    )
    records = [
        Received(at_ms, at_ms, 0, [audio]) if each is first else OtherChannel(at_ms, each.channel, audio)
        for each, length in zip(judged, lengths, strict=True)
        for at_ms, audio in labelled_chunks(each.side, each.replies, length, rate)
    ]
    for record in sorted([*records, *(talk.records() if talk else ())], key=lambda record: record.at_ms):
        writer.write(record)
    writer.write(Ended(end_ms))


def _copy(clip: Clip, path: Path) -> int:
    with contextlib.closing(Wav.create(path, clip.rate)) as wav:
        for block in clip.blocks():
            wav.append(block)
        return wav.length


def _speaks(judged: _Judged) -> bool:
    """Whether a channel holds speech of its own, and not only the echo of another."""
    return bool(judged.side.voice) or (not judged.side.echo and has_speech(judged.clip))


def _doubt(judged: list[_Judged], talk: Conversation | None) -> str | None:
    """Say why a recording in which no fault is found is still no pass."""
    silent = [each.channel for each in judged if not _speaks(each)]
    if talk and talk.agent.stand_in and not any(talk.answers[1:]):
        return "there is sound but no voice on the agent's side, and it answers no line of the caller's"
    if not silent:
        return None
    if talk:
        return (
            "there is no speech on the agent's side, and no line of the caller's that it should have answered"
        )
    if len(silent) == len(judged):
        return "there is no speech in the recording, so nothing could be judged"
    speaking = next(each.channel for each in judged if each.channel not in silent)
    return (
        f"there is no speech on channel {silent[0]}. If it is the agent's, give --agent-channel {silent[0]}. "
        f"If it is meant to be empty, give --channel {speaking}"
    )
