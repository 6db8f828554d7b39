"""Writes a run's folder as the call goes."""

import contextlib
import os
import re
import shutil
import sys
from collections.abc import Iterable, Iterator
from datetime import datetime
from itertools import count
from pathlib import Path
from typing import BinaryIO

import numpy as np

from gate.model.errors import InputError
from gate.model.records import Ended, Header, Record
from gate.model.redaction import Secrets
from gate.model.settings import Settings
from gate.store import timeline
from gate.store.files import AGENT_AUDIO, BACKGROUND, TIMELINE, line_file
from gate.store.split_secrets import SplitSecrets
from gate.store.wav import Wav
from player.codecs import Samples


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
