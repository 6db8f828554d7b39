"""Reads audio files, whatever they are called and however they were saved, as 16-bit samples."""

from collections.abc import Generator, Iterator
from contextlib import closing
from functools import cached_property
from pathlib import Path

import numpy as np

from gate.model.errors import InputError
from gate.sound.file_bytes import FileBytes
from gate.sound.file_decoders import BLOCK_FRAMES, Block, CutShort, Frames, decode
from player.codecs import Resampler, Samples, to_samples

_LOWEST_RATE, _HIGHEST_RATE = 1_000, 768_000


def read_audio(path: Path) -> tuple[Samples, int]:
    """Return the whole file in mono, and its rate."""
    file = AudioFile(path)
    return np.concatenate(list(file.blocks(None))), file.rate


class AudioFile:
    """An audio file that is read a block at a time, as often as needed. It keeps nothing open.

    Channels count from 0, and on through the tracks: two mono tracks are channels 0 and 1.
    """

    def __init__(self, path: Path, *, allow_cut: bool = False) -> None:
        """With `allow_cut`, a file whose end is missing is read as far as it goes, and `is_cut` is then set."""
        self.path = path
        self.is_cut = False
        self._allow_cut = allow_cut
        first = self._first_block(0)
        if first is None:
            raise InputError(f"{path} has a header but no audio. Record or export it again.")
        self.rate = first.rate
        blocks = [first, *map(self._first_block, range(1, first.tracks))]
        self.tracks = [block.frames.shape[1] if block else 1 for block in blocks]
        """How many channels each track has."""
        self.channels = sum(self.tracks)
        self._rates = [block.rate if block else first.rate for block in blocks]
        for rate in self._rates:
            if not _LOWEST_RATE <= rate <= _HIGHEST_RATE:
                raise InputError(
                    f"{path} claims {rate} samples a second: its header is damaged. Export it again."
                )

    def blocks(self, channel: int | None = None) -> Iterator[Samples]:
        """Yield one channel, or with None a mix of the first track's channels."""
        if channel is not None and not 0 <= channel < self.channels:
            choice = "only channel 0" if self.channels == 1 else f"channels 0 to {self.channels - 1}"
            raise InputError(f"{self.path} has no channel {channel}: it has {choice}.")
        if channel is None and self.tracks[0] > 1:
            return (to_samples(frames @ self._mix * 32768) for frames in self._frames(0))
        places = [(track, column) for track, count in enumerate(self.tracks) for column in range(count)]
        track, column = places[channel or 0]
        blocks = (to_samples(frames[:, column] * 32768) for frames in self._frames(track))
        return map(Resampler(self._rates[track], self.rate).convert, blocks)

    @cached_property
    def _mix(self) -> Frames:
        """Each channel's weight: a silent one must not halve the level, nor an inverted one cancel it."""
        products = np.zeros((self.tracks[0], self.tracks[0]))
        for frames in self._frames(0):
            products += frames.T @ frames
        energy = products.diagonal()
        loudest = int(energy.argmax())
        inverted = products[loudest] < -0.5 * np.sqrt(energy * energy[loudest])
        sounding = np.count_nonzero(energy >= energy[loudest] / 1000)
        return (np.where(inverted, -1, 1) / sounding).astype(np.float32)

    def _first_block(self, track: int) -> Block | None:
        with closing(self._decode(track)) as decoded:
            return next(decoded, None)

    def _frames(self, track: int) -> Iterator[Frames]:
        """Yield a track in large blocks, since a codec's own are too small to work on one by one."""
        held: list[Frames] = []
        count = 0
        for block in self._decode(track):
            held.append(block.frames)
            if (count := count + len(block.frames)) >= BLOCK_FRAMES:
                yield _joined(held)
                held, count = [], 0
        if count:
            yield _joined(held)

    def _decode(self, track: int) -> Generator[Block, None, None]:
        path = self.path
        try:
            if path.exists() and not path.is_file():
                kind = "a folder" if path.is_dir() else "a pipe or device"
                raise InputError(f"{path} is {kind}. Name an audio file.")
            with FileBytes(path) as source:
                if not source.size:
                    raise InputError(f"{path} is empty. Record or export it again.")
                self.is_cut |= source.lacks_end
                yield from decode(source, path, track)
        except CutShort:
            if not self._allow_cut:
                raise
            self.is_cut = True
        except FileNotFoundError:
            raise InputError(f"{path} does not exist. Check the path.") from None
        except OSError as error:
            raise InputError(
                f"{path} cannot be read: {error.strerror}. Check its path and permissions."
            ) from None


def _joined(blocks: list[Frames]) -> Frames:
    # A float file can hold anything at all.
    return np.clip(np.nan_to_num(np.concatenate(blocks), copy=False), -1, 1)
