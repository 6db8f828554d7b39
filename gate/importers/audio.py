"""Saves somebody's recording as a run with one side, so that it is judged and reported like any other."""

import contextlib
import shlex
from collections.abc import Iterator
from pathlib import Path

from gate.model.errors import InputError
from gate.model.records import Ended, Note, Received
from gate.model.settings import DAY_MS, MEDIA, Settings
from gate.model.wire import MAX_RATE
from gate.model.wording import printable
from gate.sound import Clip, has_speech
from gate.sound.files import AudioFile
from gate.store.agent_audio import Ingest
from gate.store.folder import RunWriter
from gate.store.timeline import header_for
from netem import load_profile
from player.codecs import Resampler, Samples


def open_recording(path: Path, channel: int | None) -> AudioFile:
    file = AudioFile(path)
    file.blocks(channel)  # refuses a channel that it does not have
    return file


def save_recording(file: AudioFile, channel: int | None, out: Path) -> Path:
    rate = file.rate if file.rate <= MAX_RATE else 48_000

    def blocks() -> Iterator[Samples]:
        return map(Resampler(file.rate, rate).convert, file.blocks(channel))

    settings = Settings(
        scenario=printable(file.path.stem),
        agent=printable(file.path.name),
        protocol="recording",
        transport="recording",
        media=MEDIA["recording"],
        link=load_profile("clean").to_dict(),
        player="immediate",
    )
    command = ["playgate", "check", str(file.path), *([] if channel is None else ["--channel", str(channel)])]
    with contextlib.closing(
        RunWriter(out, header_for(settings, printable(shlex.join(command))), [])
    ) as writer:
        if channel is None and file.channels > 1:
            message = f"its {file.channels} channels were mixed. If they hold different voices, check each: --channel 0"
            writer.write(Note(0.0, message))
        ingest, at_ms = Ingest(writer, None), 0.0
        for block in blocks():
            if audio := ingest.samples(block, rate):
                writer.write(Received(at_ms, at_ms, 0, [audio]))
                at_ms += audio.duration_ms
            if at_ms > DAY_MS / 4:
                raise InputError(f"{file.path} is over six hours long. Cut it into parts")
        if has_speech(Clip(rate, blocks)):
            writer.write(Ended(at_ms))
        else:
            writer.write(
                Ended(at_ms, "silent", "there is no speech in the recording, so nothing could be judged")
            )
    if writer.error:
        raise InputError(f"cannot save the run in {out}: {writer.error.strerror}. Choose another --out")
    return writer.dir
