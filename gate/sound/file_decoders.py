"""Decodes an audio file with libsndfile, or with FFmpeg where libsndfile does not know the format."""

from collections import deque
from collections.abc import Generator, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, NoReturn

import numpy as np
import soundfile
from numpy.typing import NDArray

from gate.model.errors import InputError
from gate.sound.file_bytes import FileBytes

if TYPE_CHECKING:
    import av

# One row a moment and one column a channel, with full scale at 1.
Frames = NDArray[np.float32]

BLOCK_FRAMES = 1 << 16
# Containers that hold their own audio. Playlists, which name other files and URLs, are left out.
_CONTAINERS = "aac,aiff,amr,asf,caf,flac,gsm,matroska,mov,mp3,ogg,wav"
# Phone systems save these with no header, so only the name gives the format and the rate.
HEADERLESS = {
    ".ulaw": ("mulaw", 8000), ".alaw": ("alaw", 8000), ".gsm": ("gsm", 8000), ".g722": ("g722", 16_000),
    ".sln": ("s16le", 8000), ".sln16": ("s16le", 16_000),
}  # fmt: skip
_REMEDY = "Use a WAV, FLAC, Ogg, MP3, M4A, AMR or WebM file (raw samples need a WAV header)."
# A timestamp this far ahead of the audio means that the recorder saved nothing during a silence.
_SKIPPED_S = 0.1
_LONGEST_SKIP_S = 3600
_UNKNOWN_FRAMES = 1 << 36  # more than a FLAC header can state


class NotAudio(InputError):
    """The file is in no audio format that is known, or has no audio track."""


class CutShort(InputError):
    """The file ends in the middle of its audio. All that comes before has been decoded."""


@dataclass(frozen=True)
class Block:
    """A piece of one track."""

    frames: Frames
    rate: int
    tracks: int = 1
    """How many audio tracks the file has."""


def decode(source: FileBytes, path: Path, track: int) -> Generator[Block, None, None]:
    """Yield one track from its start, in blocks of any size."""
    head = source.peek_at(0, 4)
    if path.suffix.lower() in HEADERLESS and head != b"RIFF":
        yield from _with_ffmpeg(source, path, track, HEADERLESS[path.suffix.lower()])
    # libsndfile stops an MP3 with no index at a guessed length, and its decoder prints to the terminal.
    # Of an Ogg file it reads only the first track, and takes no notice of timestamps.
    elif head[:3] in (b"ID3", b"Ogg") or head[0] == 0xFF or (sound := _open(source)) is None:
        yield from _with_ffmpeg(source, path, track)
    else:
        yield from _with_libsndfile(sound, source, path)


class _Forwards(soundfile.SoundFile):  # type: ignore[misc]
    def seekable(self) -> bool:
        # soundfile seeks after every read, which fails in a FLAC file of unknown length.
        return False


def _open(source: FileBytes) -> _Forwards | None:
    try:
        return _Forwards(source)
    except soundfile.SoundFileError:
        return None


def _with_libsndfile(sound: _Forwards, source: FileBytes, path: Path) -> Iterator[Block]:
    cut_short = CutShort(f"{path} is damaged: its end is missing. Copy or export it again.")
    with sound:
        count = 0
        while True:
            # A failed read does not say how far it got, but the rows that it filled do.
            frames = np.full((BLOCK_FRAMES, sound.channels), np.nan, np.float32)
            try:
                frames = sound.read(out=frames)
            except soundfile.LibsndfileError as error:
                frames = frames[~np.isnan(frames[:, 0])]
                if count + len(frames) == 0 or source.tell() < source.size:
                    raise _damaged(path, error.error_string.strip(".")) from None
                yield Block(frames, sound.samplerate)
                raise cut_short from None
            if not len(frames):
                if sound.format == "FLAC" and 0 < count < sound.frames < _UNKNOWN_FRAMES:
                    raise cut_short
                return
            count += len(frames)
            yield Block(frames, sound.samplerate)


def _with_ffmpeg(
    source: FileBytes, path: Path, track: int, headerless: tuple[str, int] | None = None
) -> Iterator[Block]:
    import av

    def refuse(*_: object) -> NoReturn:
        raise InputError(f"{path} refers to other files. {_REMEDY}")

    unknown = NotAudio(f"{path} is not audio in a known format, or is damaged. {_REMEDY}")
    options = {"format_whitelist": _CONTAINERS, "protocol_whitelist": "none"}
    if headerless:
        options |= {"format_whitelist": headerless[0], "sample_rate": str(headerless[1])}
    source.seek(0)
    try:
        container = av.open(
            source,
            "r",
            headerless[0] if headerless else None,
            container_options=options,
            metadata_errors="replace",
            io_open=refuse,
        )
    except av.FFmpegError:
        raise unknown from None
    with container:
        if not (streams := container.streams.audio):
            raise NotAudio(f"{path} has no audio track. {_REMEDY}")
        if streams[track].codec_context is None:
            raise unknown
        # Tracks share a clock, and one of them may start late.
        origin_s = min(float((each.start_time or 0) * (each.time_base or 0)) for each in streams)
        reader = _TrackReader(origin_s if len(streams) > 1 else None)
        try:
            for packet in container.demux(streams[track]):
                for frames in reader.read(packet):
                    yield Block(frames, reader.rate, len(streams))
        except av.FFmpegError as error:
            raise _damaged(path, error.strerror or "it cannot be decoded") from None
        if reader.rejected and not reader.rate:
            raise unknown


class _TrackReader:
    """Turns one track's packets into frames of one shape, with no time left out."""

    def __init__(self, origin_s: float | None) -> None:
        self.rate = 0
        self.rejected = False
        self._origin_s = origin_s
        self._count = 0
        self._layout: av.AudioLayout | None = None
        self._converters: dict[tuple[str, str, int], av.AudioResampler] = {}
        self._latest: deque[Frames] = deque(maxlen=8)
        self._random = np.random.default_rng(0)

    def read(self, packet: "av.Packet[av.AudioStream]") -> Iterator[Frames]:
        import av

        try:
            decoded = packet.decode()
        except (av.InvalidDataError, av.PatchWelcomeError):
            # Players skip a bad packet too: a tag between two joined MP3 files, or a torn last frame.
            self.rejected = True
            if packet.stream.codec_context.name in ("amrnb", "amrwb"):
                yield self._counted(self._comfort_noise(packet.stream.codec_context.sample_rate))
            return
        for frame in decoded:
            self._layout, self.rate = self._layout or frame.layout, self.rate or frame.rate
            channels = len(self._layout.channels)
            yield from self._skipped_silence(frame, channels)
            # Joined files may change shape in mid-stream; all of it is brought to the first shape.
            if (shape := (frame.format.name, frame.layout.name, frame.rate)) not in self._converters:
                self._converters = {shape: av.AudioResampler("flt", self._layout, self.rate)}
            for converted in self._converters[shape].resample(frame):
                self._latest.append(
                    converted.to_ndarray().astype(np.float32, copy=False).reshape(-1, channels)
                )
                yield self._counted(self._latest[-1])

    def _counted(self, frames: Frames) -> Frames:
        self._count += len(frames)
        return frames

    def _skipped_silence(self, frame: "av.AudioFrame", channels: int) -> Iterator[Frames]:
        if (time_s := frame.time) is None:
            return
        if self._origin_s is None:
            self._origin_s = time_s - self._count / self.rate
        skipped_s = time_s - self._origin_s - self._count / self.rate
        if (_SKIPPED_S if self._count else 0) < skipped_s < _LONGEST_SKIP_S:
            for left in range(round(skipped_s * self.rate), 0, -BLOCK_FRAMES):
                yield self._counted(np.zeros((min(left, BLOCK_FRAMES), channels), np.float32))

    def _comfort_noise(self, rate: int) -> Frames:
        """Stand in for 20 ms of a pause in AMR, whose comfort noise FFmpeg does not decode.

        The encoder sends seven frames of the background before each pause, and they give the level.
        """
        self.rate = self.rate or rate
        level = min((float(frames.std()) for frames in self._latest), default=0.0)
        return level * self._random.standard_normal((self.rate // 50, 1), np.float32)


def _damaged(path: Path, cause: str) -> InputError:
    return InputError(f"{path} is damaged ({cause}). Export it again.")
