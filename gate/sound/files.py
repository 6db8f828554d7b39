"""Reads audio files, whatever they are called and however they were saved, as 16-bit samples."""

import io
import struct
from collections.abc import Generator, Iterator
from contextlib import closing
from functools import cached_property
from pathlib import Path
from typing import Any, NoReturn

import numpy as np
import soundfile
from numpy.typing import NDArray

from gate.model.errors import InputError
from player.codecs import Samples, to_samples

# One row a moment and one column a channel, with full scale at 1.
_Frames = NDArray[np.float32]
_Decoded = Generator[tuple[_Frames, int], None, None]

_BLOCK_FRAMES = 1 << 16
_LOWEST_RATE, _HIGHEST_RATE = 1_000, 768_000
# Containers that hold their own audio. Playlists, which name other files and URLs, are left out.
_CONTAINERS = "aac,aiff,amr,asf,caf,flac,matroska,mov,mp3,ogg,wav"
_REMEDY = "Use a WAV, FLAC, Ogg, MP3, M4A or WebM file (raw samples need a WAV header)."


def read_audio(path: Path) -> tuple[Samples, int]:
    """The whole file in mono, and its rate."""
    file = AudioFile(path)
    return np.concatenate(list(file.blocks(None))), file.rate


class AudioFile:
    """An audio file that is read a block at a time, as often as needed. It keeps nothing open."""

    def __init__(self, path: Path) -> None:
        self.path = path
        with closing(self._decode()) as decoded:
            first = next(decoded, None)
        if first is None:
            raise InputError(f"{path} has a header but no audio. Record or export it again.")
        self.rate: int = first[1]
        self.channels: int = first[0].shape[1]
        if not _LOWEST_RATE <= self.rate <= _HIGHEST_RATE:
            raise InputError(
                f"{path} claims {self.rate} samples a second: its header is damaged. Export it again."
            )

    def blocks(self, channel: int | None = None) -> Iterator[Samples]:
        """One channel, counted from 0, or with None a mix of them all."""
        if channel is not None and not 0 <= channel < self.channels:
            choice = "only channel 0" if self.channels == 1 else f"channels 0 to {self.channels - 1}"
            raise InputError(f"{self.path} has no channel {channel}: it has {choice}.")
        if channel is None and self.channels > 1:
            return (to_samples(frames @ self._mix * 32768) for frames in self._frames())
        return (to_samples(frames[:, channel or 0] * 32768) for frames in self._frames())

    @cached_property
    def _mix(self) -> _Frames:
        """Each channel's weight: a silent one must not halve the level, nor an inverted one cancel it."""
        products = np.zeros((self.channels, self.channels))
        for frames in self._frames():
            products += frames.T @ frames
        energy = products.diagonal()
        loudest = int(energy.argmax())
        inverted = products[loudest] < -0.5 * np.sqrt(energy * energy[loudest])
        sounding = np.count_nonzero(energy >= energy[loudest] / 1000)
        return (np.where(inverted, -1, 1) / sounding).astype(np.float32)

    def _frames(self) -> Iterator[_Frames]:
        for frames, _ in self._decode():
            # A float file can hold anything at all.
            yield np.clip(np.nan_to_num(frames), -1, 1)

    def _decode(self) -> _Decoded:
        path = self.path
        try:
            if path.exists() and not path.is_file():
                kind = "a folder" if path.is_dir() else "a pipe or device"
                raise InputError(f"{path} is {kind}. Name an audio file.")
            with _Source(path) as source:
                if not source.size:
                    raise InputError(f"{path} is empty. Record or export it again.")
                sound = _open_with_libsndfile(source)
                yield from _read_with_libsndfile(sound, path) if sound else _read_with_ffmpeg(source, path)
        except FileNotFoundError:
            raise InputError(f"{path} does not exist. Check the path.") from None
        except OSError as error:
            raise InputError(
                f"{path} cannot be read: {error.strerror}. Check its path and permissions."
            ) from None


class _Source(io.RawIOBase):
    """A file's bytes with a streamed WAV's length put right, and with no name to guess a format from."""

    def __init__(self, path: Path) -> None:
        self._file = io.BytesIO()  # So that there is something to close if opening fails.
        self._file = path.open("rb")  # type: ignore[assignment]
        self.size = self._file.seek(0, io.SEEK_END)
        self._patch_at, self._patch = self._true_wav_length() or (0, b"")
        self._file.seek(0)

    def peek_at(self, offset: int, count: int) -> bytes:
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


class _Forwards(soundfile.SoundFile):  # type: ignore[misc]
    def seekable(self) -> bool:
        # soundfile seeks after every read, which fails in a FLAC file of unknown length.
        return False


def _open_with_libsndfile(source: _Source) -> _Forwards | None:
    head = source.peek_at(0, 3)
    # libsndfile stops an MP3 with no index at a guessed length, and its decoder prints to the terminal.
    if head == b"ID3" or head[0] == 0xFF:
        return None
    try:
        return _Forwards(source)
    except soundfile.SoundFileError:
        return None


def _read_with_libsndfile(sound: _Forwards, path: Path) -> _Decoded:
    with sound:
        try:
            while len(frames := sound.read(_BLOCK_FRAMES, dtype="float32", always_2d=True)):
                yield frames, sound.samplerate
        except soundfile.LibsndfileError as error:
            raise InputError(
                f"{path} is damaged ({error.error_string.strip('.')}). Export it again."
            ) from None


def _read_with_ffmpeg(source: _Source, path: Path) -> _Decoded:
    import av

    def refuse(*_: object) -> NoReturn:
        raise InputError(f"{path} refers to other files. {_REMEDY}")

    source.seek(0)
    limits = {"format_whitelist": _CONTAINERS, "protocol_whitelist": "none"}
    try:
        container = av.open(source, "r", container_options=limits, io_open=refuse)
    except (av.FFmpegError, UnicodeError):
        raise InputError(f"{path} is not audio in a known format, or is damaged. {_REMEDY}") from None
    with container:
        if not container.streams.audio:
            raise InputError(f"{path} has no audio track. {_REMEDY}")
        converter, shape = None, None
        layout, rate = None, 0
        rejected = False
        try:
            for packet in container.demux(container.streams.audio[0]):
                try:
                    decoded = packet.decode()
                except av.InvalidDataError:
                    # Players skip a bad packet too: a tag between two joined MP3 files, or a torn last frame.
                    rejected = True
                    continue
                for frame in decoded:
                    assert isinstance(frame, av.AudioFrame)
                    layout, rate = layout or frame.layout, rate or frame.rate
                    # Joined files may change shape in mid-stream; all of it is brought to the first shape.
                    if converter is None or shape != (frame.format.name, frame.layout.name, frame.rate):
                        shape = (frame.format.name, frame.layout.name, frame.rate)
                        converter = av.AudioResampler("flt", layout, rate)
                    for converted in converter.resample(frame):
                        values = converted.to_ndarray().astype(np.float32, copy=False)
                        yield values.reshape(-1, len(layout.channels)), rate
        except av.FFmpegError as error:
            raise InputError(f"{path} is damaged ({error.strerror}). Export it again.") from None
        if rejected and not rate:
            raise InputError(f"{path} is not audio in a known format, or is damaged. {_REMEDY}")
