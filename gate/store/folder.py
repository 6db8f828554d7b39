"""A run's folder: writing one as the call goes, and opening one that may have come from anybody."""

import contextlib
import os
import re
import shutil
import struct
import sys
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from datetime import datetime
from functools import cached_property
from itertools import count
from pathlib import Path
from typing import BinaryIO

import numpy as np

from gate.events import Audio
from gate.model.errors import InputError
from gate.model.records import Ended, Header, Received, Record, Tapped
from gate.model.redaction import Secrets
from gate.model.settings import DAY_MS, Settings
from gate.model.wire import MAX_RATE, MIN_RATE
from gate.model.wording import span
from gate.store import timeline
from gate.store.labels import settle_stand_ins
from gate.store.split_secrets import SplitSecrets
from netem import Profile, ProfileError
from player.codecs import Samples, encode
from player.rules import Rule

TIMELINE = "timeline.jsonl"
AGENT_AUDIO = "agent.wav"
TAP = "tap.wav"  # what a page played
BACKGROUND = "background.wav"  # what the caller's microphone picked up besides the lines
HEARD = "heard.wav"
RESULT = "result.json"
REPORT = "report.html"
DEFAULT_OUT = Path("recordings")

_FILES = (TIMELINE, AGENT_AUDIO, TAP, "line-1.wav", HEARD, RESULT, REPORT)
_NAME = re.compile(r"\d{8}-\d{6}-")
_WAV_HEADER = struct.Struct("<4sI8sIHHIIHH4sI")
_UNKNOWN_LENGTH = 0x7FFFFF00
_BUFFER_BYTES = 1 << 17  # a second of audio, after which a live call flushes it anyway


def line_file(number: int) -> str:
    """Name the file of a caller's line."""
    return f"line-{number}.wav"


def for_soundfile(path: Path) -> str | bytes:
    """Return a path in the form in which soundfile opens it, even if the name is not UTF-8."""
    return str(path) if sys.platform == "win32" else os.fsencode(path)


class Wav:
    """Mono 16-bit WAV that can be read while it grows, and still opens if its writer is killed."""

    def __init__(self, file: BinaryIO, rate: int, length: int = 0) -> None:
        self.rate = rate
        self.length = length
        self._file = file

    @classmethod
    def create(cls, path: Path, rate: int) -> "Wav":
        """Start a new file."""
        wav = cls(path.open("x+b", _BUFFER_BYTES), rate)
        wav._write_header(_UNKNOWN_LENGTH)
        return wav

    @classmethod
    def open(cls, path: Path) -> "Wav | None":
        """Open a file. Return None if it is missing, or was cut off before its first sample."""
        if not path.exists() or (size := path.stat().st_size) < _WAV_HEADER.size:
            return None
        file = path.open("rb")
        riff, _, _, _, _, channels, rate, _, _, bits, data, _ = _WAV_HEADER.unpack(
            file.read(_WAV_HEADER.size)
        )
        if (riff, channels, bits, data) != (b"RIFF", 1, 16, b"data") or not MIN_RATE <= rate <= MAX_RATE:
            file.close()
            raise InputError(f"{path} is not as playgate wrote it: restore the original file")
        return cls(file, rate, (size - _WAV_HEADER.size) // 2)

    def _write_header(self, size: int) -> None:
        self._file.seek(0)
        fields = (b"WAVEfmt ", 16, 1, 1, self.rate, self.rate * 2, 2, 16, b"data", size)
        self._file.write(_WAV_HEADER.pack(b"RIFF", size + 36, *fields))

    def append(self, samples: Samples) -> int:
        """Add samples, and return the offset of the first."""
        self._file.write(encode(samples, "pcm16"))
        self.length += len(samples)
        return self.length - len(samples)

    def read(self, offset: int, length: int) -> Samples:
        """Read `length` samples, or fewer where the file ends."""
        self._file.seek(_WAV_HEADER.size + 2 * min(offset, self.length))
        data = self._file.read(2 * max(0, min(length, self.length - offset)))
        self._file.seek(0, os.SEEK_END)
        return np.frombuffer(data, "<i2", len(data) // 2)

    def flush(self) -> None:
        """Write out what is buffered."""
        self._file.flush()

    def close(self) -> None:
        """Close the file, with its true length in the header."""
        with self._file:
            if self._file.writable():
                self._write_header(min(2 * self.length, _UNKNOWN_LENGTH))


class RunWriter:
    """Appends the evidence. After a failed write it keeps `error` and drops the rest, so the call can end."""

    def __init__(
        self, out: Path, header: Header, lines: Iterable[tuple[Samples, int]], secrets: Secrets | None = None
    ) -> None:
        self._split_secrets = SplitSecrets(secrets or Secrets())
        self.error: OSError | None = None
        self.audio: Wav | None = None
        try:
            with contextlib.ExitStack() as undo:  # half a folder would become `last`
                self.dir = _new_folder(out, header.settings)
                undo.callback(shutil.rmtree, self.dir, ignore_errors=True)
                self._timeline = undo.enter_context((self.dir / TIMELINE).open("xb"))
                self._timeline.write(timeline.encode(header))
                self._timeline.flush()
                for number, (samples, rate) in enumerate(lines, 1):
                    with contextlib.closing(Wav.create(self.dir / line_file(number), rate)) as wav:
                        wav.append(samples)
                undo.pop_all()
        except OSError as error:
            raise InputError(f"cannot save a run in {out}: {error.strerror}. Choose another --out") from None

    def write(self, record: Record) -> None:
        """Append a record to the timeline."""
        self._append(self._split_secrets.add(record))

    def _append(self, records: Iterable[Record]) -> None:
        for record in records:
            if isinstance(record, Ended):
                self.flush()  # a run whose audio did not fit on the disk must not look complete
            if self.error is None:
                with self._guard():
                    self._timeline.write(timeline.encode(record))

    def add_background(self, samples: Samples, rate: int) -> None:
        """Save the sound that loops behind the caller."""
        with self._guard(), contextlib.closing(Wav.create(self.dir / BACKGROUND, rate)) as wav:
            wav.append(samples)

    def add_audio(self, samples: Samples, rate: int) -> int:
        """Append to the agent's audio, and return the offset of the first sample."""
        if self.error is None:
            with self._guard():
                self.audio = self.audio or Wav.create(self.dir / AGENT_AUDIO, rate)
                return self.audio.append(samples)
        return 0

    def read_audio(self, offset: int, length: int) -> Samples:
        """Read back some of the agent's audio."""
        if self.audio and self.error is None:
            with self._guard():
                return self.audio.read(offset, length)
        return np.empty(0, np.int16)

    def flush(self) -> None:
        """Write out what is buffered, so that a killed run keeps it."""
        for file in self._files():
            with self._guard():
                file.flush()

    def close(self) -> None:
        """Finish the run's files."""
        self._append(self._split_secrets.rest())
        for file in self._files():
            with self._guard():
                file.close()

    def _files(self) -> list[Wav | BinaryIO]:
        """The audio first, so that the timeline does not point past its end."""
        return [self.audio, self._timeline] if self.audio else [self._timeline]

    @contextlib.contextmanager
    def _guard(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            self.error = self.error or error


def _new_folder(out: Path, settings: Settings) -> Path:
    words = [settings.scenario, settings.profile, "replay" if settings.replay_of else ""]
    slug = "-".join(re.sub(r"[^\w+]+", "-", word)[:32].strip("-") for word in words if word)
    slug = os.fsdecode(slug.encode(sys.getfilesystemencoding(), "ignore"))
    out.mkdir(parents=True, exist_ok=True)
    stem = f"{datetime.now():%Y%m%d-%H%M%S}-{slug}"
    for number in count(1):
        with contextlib.suppress(FileExistsError):
            (folder := out / (stem if number == 1 else f"{stem}-{number}")).mkdir()
            break
    return folder


@contextlib.contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Write to the path given, which then takes `path`'s place: whole or not at all, and never through a link."""
    draft = path.with_name(f".{os.urandom(6).hex()}-{path.name}")
    try:
        yield draft
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


@dataclass
class Run:
    """A saved run, opened."""

    dir: Path
    header: Header
    records: list[Record] = field(repr=False)

    @property
    def settings(self) -> Settings:
        """How the call was placed."""
        return self.header.settings

    @cached_property
    def profile(self) -> Profile:
        """The network that the call went through."""
        try:
            return Profile.from_dict(self.settings.link)
        except ProfileError as error:
            raise InputError(f"{self.dir / TIMELINE}, line 1: {error}") from None

    @cached_property
    def received(self) -> list[Received]:
        """The agent's messages, in the order in which they left the shaper."""
        return [record for record in self.records if type(record) is Received]

    @cached_property
    def ended(self) -> Ended:
        """How the call ended. A run with no last record counts as interrupted."""
        if (end := next((r for r in reversed(self.records) if isinstance(r, Ended)), None)) is not None:
            return end
        last_ms = max((r.arrived_ms if isinstance(r, Received) else r.at_ms for r in self.records), default=0)
        return Ended(last_ms, "interrupted", "the run was cut off, as by a kill or a full disk")

    @cached_property
    def audio(self) -> Wav | None:
        """The agent's audio as received, if there was any."""
        return Wav.open(self.file(AGENT_AUDIO))

    @cached_property
    def tap(self) -> Wav | None:
        """What a page played, if a page took part."""
        return Wav.open(self.file(TAP))

    def line_audio(self, number: int) -> tuple[Samples, int]:
        """Read a line's samples, with their rate."""
        return self._whole(line_file(number))

    def background(self) -> tuple[Samples, int] | None:
        """Read the sound that looped behind the caller, if the scenario had one."""
        return None if self.settings.caller_snr_db is None else self._whole(BACKGROUND)

    def _whole(self, name: str) -> tuple[Samples, int]:
        if (wav := Wav.open(self.file(name))) is None:
            raise InputError(f"{self.dir} has no {name}: copy the whole folder")
        with contextlib.closing(wav):
            return wav.read(0, wav.length), wav.rate

    def file(self, name: str) -> Path:
        """A file of this run, which may be missing but must not lead anywhere else."""
        return _plain_file(self.dir / name)

    def close(self) -> None:
        """Close the files that were opened."""
        for name in ("audio", "tap"):
            if (audio := self.__dict__.pop(name, None)) is not None:
                audio.close()


def _plain_file(path: Path) -> Path:
    if path.is_symlink() or (path.exists() and not path.is_file()):
        raise InputError(f"{path} is not a plain file. A run holds no links: copy the file itself there")
    return path


def open_run(path: Path | str) -> Run:
    """Open and check a saved run. `path` is its folder, a file in it, or `last`."""
    folder = find_run(path)
    header, records = timeline.read(_plain_file(folder / TIMELINE))
    run = Run(folder, header, records)
    try:
        if run.settings.media.played_by != "page":
            Rule.parse(run.settings.player)
    except ValueError as error:
        raise InputError(f"{folder / TIMELINE}, line 1: {error}") from None
    rtp = run.settings.media.rtp
    chunks = [event for message in run.received for event in message.events if type(event) is Audio]
    tapped = [record.audio for record in records if type(record) is Tapped]
    for chunk in (*chunks, *tapped):
        sized = 0 < chunk.duration_ms <= DAY_MS and chunk.offset >= 0
        if not sized or (rtp and (chunk.sequence is None or chunk.media_ms is None)):
            raise InputError(f"{folder / TIMELINE}: an audio event is damaged: {chunk}"[:400])
    _require_audio(run, AGENT_AUDIO, chunks)
    _require_audio(run, TAP, tapped)
    settle_stand_ins(chunks)
    settle_stand_ins(tapped)
    return run


def _require_audio(run: Run, name: str, chunks: list[Audio]) -> None:
    """Refuse a run whose timeline points past the end of its audio: the missing part could hold a fault."""
    if not chunks:
        return
    if not (path := run.file(name)).exists():
        raise InputError(f"{run.dir} has no {name}: copy the whole folder")
    if run.ended.outcome != "complete":
        return  # a killed run may lack its last samples, and is inconclusive anyway
    needed_ms, held_ms = chunks[-1].duration_ms, 0.0
    if wav := Wav.open(path):
        wav.close()
        needed_ms = max(chunk.offset * 1000 / wav.rate + chunk.duration_ms for chunk in chunks)
        held_ms = wav.length * 1000 / wav.rate
    if held_ms < needed_ms - 1:
        raise InputError(
            f"{path} is cut off: it ends after {span(held_ms)}, and the timeline refers to audio beyond that. "
            "Copy the whole file again"
        )


def find_run(path: Path | str) -> Path:
    """Return the folder of the run that a user named: by its folder, by a file in it, or as `last`."""
    folder = Path(path)
    if str(path) == "last" and not (folder / TIMELINE).exists():
        path = folder = newest_run(DEFAULT_OUT)
    if os.path.isfile(folder):
        folder = folder.parent
    if os.path.lexists(folder / TIMELINE):
        return folder
    try:
        lost = _is_run(folder, os.listdir(folder))
    except (FileNotFoundError, NotADirectoryError):
        problem = "there is no such folder"
    except OSError as error:
        raise InputError(f"{path} cannot be opened: {error.strerror}") from None
    else:
        if lost:
            raise InputError(f"{path} cannot be opened: it has lost its {TIMELINE}. Copy the whole folder")
        problem = f"it holds no {TIMELINE}"
    raise InputError(f"{path} is not a run: {problem}. Give a folder that playgate run made, or `last`")


def newest_run(folder: Path) -> Path:
    """Return the run in or below a folder that was saved last."""

    def saved_ns(run: Path) -> int:
        return next(((run / name).lstat().st_mtime_ns for name in _FILES if os.path.lexists(run / name)), 0)

    if not (runs := find_runs(folder)):
        raise InputError(f"there is no run in {folder}/. Give a run's folder, or make one: playgate run")
    return max(runs, key=saved_ns)


def find_runs(folder: Path) -> list[Path]:
    """Return every run in or below a folder. Links are not followed.

    A run that has lost its timeline is among them, and so is a folder that cannot be read but is named like
    a run. Opening either says what is wrong, so that no failure is skipped in silence.
    """
    unreadable: list[OSError] = []
    walk = os.walk(folder, onerror=unreadable.append)
    runs = [Path(parent) for parent, _, names in walk if _is_run(Path(parent), names)]
    return sorted(runs + [path for error in unreadable if _NAME.match((path := Path(error.filename)).name)])


def _is_run(folder: Path, names: list[str]) -> bool:
    # Other tools write a result.json and a report.html too.
    own = set(names) & set(_FILES)
    return TIMELINE in own or len(own) >= (1 if _NAME.match(folder.name) else 3)
