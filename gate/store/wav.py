"""The WAV files that hold a run's evidence."""

import os
import struct
from pathlib import Path
from typing import BinaryIO

import numpy as np

from gate.model.errors import InputError
from gate.model.wire import MAX_RATE, MIN_RATE
from player.codecs import Samples, encode

_WAV_HEADER = struct.Struct("<4sI8sIHHIIHH4sI")
_UNKNOWN_LENGTH = 0x7FFFFF00
_BUFFER_BYTES = 1 << 17  # a second of audio, after which a live call flushes it anyway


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
