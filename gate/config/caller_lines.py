"""Gets a scenario's lines ready before the call: read or synthesised, and measured."""

import re
import unicodedata
from pathlib import Path

import numpy as np

from gate.config import scenario
from gate.config.yaml_reader import Place, YamlReader
from gate.model import settings
from gate.model.errors import InputError
from gate.model.redaction import Secrets
from gate.model.wire import MAX_RATE
from gate.model.wording import counted
from gate.sound.files import AudioFile
from player.codecs import Samples, resample
from player.speech import voiced_span

MAX_LINE_MS = 600_000
DTMF_SPACING_MS = 200.0
# Where a backchannel falls in the agent's speech, unless it says otherwise.
BACKCHANNEL_AFTER_MS = 1000.0


def find_file(base: Path, written: str) -> Path:
    """A path as it may have been written on another system: with backslashes, or in another case."""
    if (base / written).exists():
        return base / written
    path = base
    for part in Path(written.replace("\\", "/")).expanduser().parts:
        if not (path / part).exists() and path.is_dir():
            alike = [entry.name for entry in path.iterdir() if _folded(entry.name) == _folded(part)]
            part = alike[0] if len(alike) == 1 else part
        path /= part
    return path


def _folded(name: str) -> str:
    return unicodedata.normalize("NFC", name).casefold()


def prepare_line(
    line: scenario.Line, voice: str | None, reader: YamlReader, place: Place, secrets: Secrets
) -> tuple[settings.Line, tuple[Samples, int]]:
    keys = re.sub(r"[\s-]", "", line.dtmf or "")
    if line.dtmf is not None:
        if not re.fullmatch(r"[0-9*#]{1,64}", keys) or line.audio:
            raise reader.error((*place, "dtmf"), "give the keys 0 to 9, * and #, in quotes, and no `audio`")
        length_ms = len(keys) * DTMF_SPACING_MS
        samples, rate, voiced = (
            np.zeros(round(length_ms * 8), np.int16),
            8000,
            (0.0, length_ms - DTMF_SPACING_MS),
        )
    else:
        samples, rate = _audio(line, line.voice or voice, reader, place)
        if (span := voiced_span(samples, rate)) is None:
            raise reader.error((*place, "audio"), "there is no speech in it. Record the line again")
        voiced = span
    expect = scenario.Expect(silence=True) if line.expect == "silence" else line.expect or scenario.Expect()
    assert isinstance(expect, scenario.Expect)
    if sum(map(bool, (expect.speaker, expect.silence, line.backchannel))) > 1:
        raise reader.error((*place, "expect"), "`speaker`, `silence` and `backchannel` exclude one another")
    interrupt_ms = BACKCHANNEL_AFTER_MS if line.backchannel and line.interrupt is None else line.interrupt
    label = line.say or (counted(len(keys), "key") if keys else Path(line.audio or "").name)
    prepared = settings.Line(
        text=secrets.blank(label),
        duration_ms=len(samples) * 1000 / rate,
        voiced_from_ms=voiced[0],
        voiced_to_ms=voiced[1],
        quiet_ms=None if line.quiet is None else float(line.quiet),
        interrupt_ms=None if interrupt_ms is None else float(interrupt_ms),
        backchannel=line.backchannel,
        expect_speaker=expect.speaker and secrets.blank(expect.speaker),
        expect_silence=expect.silence,
    )
    return prepared, (samples, rate)


def _audio(line: scenario.Line, voice: str | None, reader: YamlReader, place: Place) -> tuple[Samples, int]:
    if not line.audio and not (line.say or "").strip():
        raise reader.error(place, "a line needs `audio:` (a file) or `say:` (a text)")
    try:
        if not line.audio:
            from gate.config.synthesis import synthesise

            return synthesise(line.say or "", voice, reader.path.parent)
        file = AudioFile(find_file(reader.path.parent, line.audio))
        blocks, length = [], 0
        for block in file.blocks():
            blocks.append(block)
            if (length := length + len(block)) * 1000 / file.rate > MAX_LINE_MS:
                raise InputError(
                    f"{file.path} is over {MAX_LINE_MS // 60_000} minutes long. Cut it into lines"
                )
    except (InputError, OSError, ValueError) as error:
        raise reader.error((*place, "audio" if line.audio else "say"), str(error)) from None
    rate = file.rate if file.rate <= MAX_RATE else 48_000
    return resample(np.concatenate(blocks), file.rate, rate), rate
