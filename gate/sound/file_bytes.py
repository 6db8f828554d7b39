"""The bytes of an audio file, as the decoders are given them."""

import io
import struct
from pathlib import Path
from typing import Any

# A length from here up stands for "unknown". One that is out by less than the slack has only counted the header too.
_UNKNOWN_BYTES, _SLACK_BYTES = 1 << 30, 1024


class FileBytes(io.RawIOBase):
    """A file's bytes with a streamed WAV's length put right, and with no name to guess a format from."""

    def __init__(self, path: Path) -> None:
        self._file = io.BytesIO()  # So that there is something to close if opening fails.
        self._file = path.open("rb")  # type: ignore[assignment]
        self.size = self._file.seek(0, io.SEEK_END)
        self.lacks_end = False
        """Whether a WAV's header promises more audio than the file holds."""
        self._patch_at, self._patch = self._true_wav_length() or (0, b"")
        self._file.seek(0)

    def peek_at(self, offset: int, count: int) -> bytes:
        """Return the bytes at an offset, and go back to the file's start."""
        self._file.seek(offset)
        found = self._file.read(count)
        self._file.seek(0)
        return found

    def _true_wav_length(self) -> tuple[int, bytes] | None:
        """A header that was sent before the audio was made holds 0, a huge number or one chunk's length."""
        head = self.peek_at(0, 12)
        if head[:4] not in (b"RIFF", b"RIFX") or head[8:] != b"WAVE":
            return None
        layout = "<4sI" if head[:4] == b"RIFF" else ">4sI"
        offset = 12
        while offset + 8 <= self.size:
            name, length = struct.unpack(layout, self.peek_at(offset, 8))
            end = offset + 8 + length
            if name == b"data":
                self.lacks_end = end > self.size + _SLACK_BYTES and length < _UNKNOWN_BYTES
                if end <= self.size and any(self._ends_audio(at, layout) for at in (end, end + length % 2)):
                    return None
                return offset, struct.pack(layout, name, min(self.size - offset - 8, 0xFFFFFFFF))
            offset = end + length % 2
        return None

    def _ends_audio(self, offset: int, layout: str) -> bool:
        """Whether what stands here is the file's end or its tags, and not more samples."""
        head = self.peek_at(offset, 8)
        if len(head) < 8 or head[:3] in (b"TAG", b"ID3") or head == b"APETAGEX":
            return True
        name, length = struct.unpack(layout, head)
        named = name != b"RIFF" and all(32 <= letter < 127 for letter in name)
        return named and offset + length <= self.size

    def readinto(self, buffer: Any) -> int:
        start = self._file.tell()
        count = self._file.readinto(buffer)
        first, last = max(start, self._patch_at), min(start + count, self._patch_at + len(self._patch))
        if first < last:
            buffer[first - start : last - start] = self._patch[first - self._patch_at : last - self._patch_at]
        return count

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        # Decoders call this from C, where an exception cannot travel, with whatever a damaged header says.
        origin = (0, self._file.tell(), self.size)[whence]
        return self._file.seek(min(max(origin + offset, 0), self.size))

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def close(self) -> None:
        self._file.close()
        super().close()
