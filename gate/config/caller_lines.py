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
from gate.model.wording import counted, span
from gate.sound.files import AudioFile
from player.codecs import Samples, resample, to_samples
from player.speech import ALWAYS_QUIET_DBFS, BELOW_LOUD_DB, frame_levels, voiced_span

_BACKGROUND_MS = 120_000  # of a longer file, the start is looped
_USUAL_VOICE_DBFS = -23  # for a script in which nothing is said
MAX_LINE_MS = 600_000
DTMF_SPACING_MS = 200.0
# Where a backchannel falls in the agent's speech, unless it says otherwise.
BACKCHANNEL_AFTER_MS = 1000.0


def find_file(base: Path, written: str) -> Path:
    """Find a file whose path may have been written on another system: with backslashes, or in another case."""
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
    """Return what the judge must know of a line, and its samples with their rate."""
    _check_keys(line, reader, place)
    keys = line.keys
    if line.silence is not None:
        samples, rate, voiced = np.zeros(round(line.silence * 8), np.int16), 8000, (0.0, 0.0)
    elif line.dtmf is not None:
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
        if (found := voiced_span(samples, rate)) is None:
            raise reader.error((*place, "audio"), "there is no speech in it. Record the line again")
        voiced = found
    expect = _expectation(line)
    interrupt_ms = BACKCHANNEL_AFTER_MS if line.backchannel and line.interrupt is None else line.interrupt
    label = line.say or (counted(len(keys), "key") if keys else Path(line.audio or "").name)
    prepared = settings.Line(
        text=secrets.blank(label) if line.silence is None else f"(silent for {span(line.silence)})",
        duration_ms=len(samples) * 1000 / rate,
        voiced_from_ms=voiced[0],
        voiced_to_ms=voiced[1],
        quiet_ms=None if line.quiet is None else float(line.quiet),
        interrupt_ms=None if interrupt_ms is None else float(interrupt_ms),
        backchannel=line.backchannel,
        expect_speaker=expect.speaker and secrets.blank(expect.speaker),
        expect_silence=expect.silence,
        wait_ms=float(line.wait or 0),
        tool=line.tool,
        expect_speech_ms=None if expect.speech is None else float(expect.speech),
        silent=line.silence is not None,
        expect_prompt=line.expect == "prompt",
    )
    return prepared, (samples, rate)


def _expectation(line: scenario.Line) -> scenario.Expect:
    return (
        line.expect
        if isinstance(line.expect, scenario.Expect)
        else scenario.Expect(silence=line.expect == "silence")
    )


def _check_keys(line: scenario.Line, reader: YamlReader, place: Place) -> None:
    """Refuse keys that contradict one another."""
    expect = _expectation(line)
    cuts_in = line.interrupt is not None or line.backchannel
    says_something = line.audio or line.say or line.dtmf is not None
    problems = (
        (
            sum(map(bool, (expect.speaker, expect.silence, line.backchannel))) > 1,
            "expect",
            "`speaker`, `silence` and `backchannel` exclude one another",
        ),
        (
            (expect.speech or line.tool) and (expect.silence or line.backchannel),
            "tool" if line.tool else "expect",
            "this asks for an answer, and a backchannel or `expect: silence` has none",
        ),
        (
            line.wait is not None and cuts_in,
            "wait",
            "a line either waits for the agent or interrupts it. Drop `wait`, or `interrupt` and `backchannel`",
        ),
        (
            line.expect == "prompt" and line.silence is None,
            "expect",
            "`prompt` is for a caller who says nothing. Put it on a line such as `silence: 8s`",
        ),
        (
            line.silence is not None and (says_something or cuts_in or line.tool or expect.speech),
            "silence",
            "this is a line of its own, with at most `expect: prompt` or `expect: silence`. To pause before a "
            "line, use `wait`",
        ),
        (
            line.silence is not None and not 1 <= line.silence <= MAX_LINE_MS,
            "silence",
            f"give a duration above zero and up to {MAX_LINE_MS // 60_000}min",
        ),
    )
    for is_wrong, key, problem in problems:
        if is_wrong:
            raise reader.error((*place, key), problem)


def _audio(line: scenario.Line, voice: str | None, reader: YamlReader, place: Place) -> tuple[Samples, int]:
    if not line.audio and not (line.say or "").strip():
        raise reader.error(place, "a line needs `audio:` (a file) or `say:` (a text)")
    try:
        if not line.audio:
            from gate.config.synthesis import synthesise

            return synthesise(line.say or "", voice, reader.path.parent)
        samples, rate = _read(find_file(reader.path.parent, line.audio), MAX_LINE_MS)
        if len(samples) * 1000 / rate > MAX_LINE_MS:
            raise InputError(f"{line.audio} is over {MAX_LINE_MS // 60_000} minutes long. Cut it into lines")
    except (InputError, OSError, ValueError) as error:
        raise reader.error((*place, "audio" if line.audio else "say"), str(error)) from None
    return samples, rate


def _read(path: Path, enough_ms: float) -> tuple[Samples, int]:
    """Read a file, and stop once it has proved longer than `enough_ms`."""
    file, blocks, length = AudioFile(path), [], 0
    for block in file.blocks():
        blocks.append(block)
        if (length := length + len(block)) * 1000 / file.rate > enough_ms:
            break
    rate = file.rate if file.rate <= MAX_RATE else 48_000
    return resample(np.concatenate(blocks), file.rate, rate), rate


def prepare_background(
    caller: scenario.Caller, lines: list[tuple[Samples, int]], reader: YamlReader
) -> tuple[Samples, int]:
    """Read the caller's background, and set its level `snr` below the voiced frames of the lines."""
    place = ("caller", "background")
    try:
        samples, rate = _read(find_file(reader.path.parent, caller.background), _BACKGROUND_MS)
    except (InputError, OSError, ValueError) as error:
        raise reader.error(place, str(error)) from None
    wave = samples - samples.mean()
    if (strength := wave.std() / 32768) == 0:
        raise reader.error(place, f"{caller.background} is silent. Give a recording of the place")
    levels_db = np.array([level for line, hz in lines for level in frame_levels(line, hz // 100)] or [-200.0])
    voiced_db = levels_db[levels_db > max(levels_db.max() - BELOW_LOUD_DB, ALWAYS_QUIET_DBFS)]
    voice = np.sqrt(np.mean(10 ** (voiced_db / 10))) if len(voiced_db) else 10 ** (_USUAL_VOICE_DBFS / 20)
    return to_samples(wave * voice / strength / 10 ** (caller.snr / 20)), rate
