"""A real output device, through PortAudio. `Feed` decides what each block holds; `SoundCard` owns the stream."""

import atexit
import contextlib
import os
import threading
import time
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass
from math import inf
from typing import Any

import numpy as np

from player.codecs import Samples
from player.playback import BLOCK_MS

_RATE = 48_000
_BUFFER_MS = 60.0
# How long a writer may go between two writes, on top of the device's own delay.
CUSHION_MS = 50.0
# A device that takes nothing for this long is gone, and one that takes this much too soon has no clock.
PATIENCE_MS = 2000.0
_CLOSE_S = 1.0
_CLOCK_BLOCKS = 12  # the device's clock is read from this many of the latest blocks
# How far the sound may be from its time before it is moved: in a silence, a sample a block, and at once.
_NUDGE_MS, _SLIP_MS, _JUMP_MS = 1.0, 5.0, BLOCK_MS

_GET_PORTAUDIO = (
    "Install it: `apt install libportaudio2` on Debian or Ubuntu, `dnf install portaudio` on Fedora, "
    "`brew install portaudio` on macOS"
)
_GET_DEVICE = (
    "Connect speakers or headphones. On Linux, start PulseAudio or PipeWire, and install ALSA's plugin "
    "for it (`apt install libasound2-plugins`)"
)


class DeviceError(Exception):
    """No sound can be played. The message says why, and what to do."""


@dataclass(frozen=True, slots=True)
class Device:
    """An output device, as PortAudio lists it."""

    number: int
    name: str
    host_api: str
    channels: int
    rate: int  # the one it prefers
    default: bool


def _sounddevice() -> Any:
    try:
        import sounddevice
    except OSError as error:
        raise DeviceError(f"playing aloud needs the PortAudio library ({error}). {_GET_PORTAUDIO}") from None
    except Exception as error:  # the import starts PortAudio, and cannot hand over the class of its error
        raise DeviceError(f"PortAudio could not start ({error}). {_GET_DEVICE}") from None
    return sounddevice


def output_devices() -> list[Device]:
    """At least one."""
    sd = _sounddevice()
    devices = [
        Device(
            number,
            info["name"],
            sd.query_hostapis(info["hostapi"])["name"],
            info["max_output_channels"],
            round(info["default_samplerate"]),
            number == sd.default.device[1],
        )
        for number, info in enumerate(sd.query_devices())
        if info["max_output_channels"] > 0
    ]
    if not devices:
        raise DeviceError(f"this machine has no audio output device. {_GET_DEVICE}")
    return devices


def choose(devices: list[Device], wanted: str) -> Device:
    """`wanted` is `default`, a number, a name or a part of one."""
    word = wanted.strip().casefold()
    default = [device for device in devices if device.default]
    if word == "default":
        found = default
    elif word.isdecimal():
        found = [device for device in devices if str(device.number) == word]
    else:
        found = [device for device in devices if device.name.strip().casefold() == word]
        found = found or [device for device in devices if word and word in device.name.casefold()]
    if default and len({device.name for device in found}) == 1:
        # Windows lists one device under each of its host APIs.
        found = [device for device in found if device.host_api == default[0].host_api] or found
    if len(found) == 1:
        return found[0]
    problem = f"{wanted!r} fits several output devices" if found else f"there is no output device {wanted!r}"
    choices = ", ".join(f"{device.number} ({device.name})" for device in found or devices)
    raise DeviceError(f"{problem}. Choose from: {choices}")


class Feed:
    """The queue between one writer and a device's callback. It takes `now`, and neither side waits on a lock.

    Samples play in order as they come. Once `zero_ms` is set, each plays at its own time instead, counted
    from then: what comes too late is dropped, and the drift of the device's clock is taken up.
    """

    def __init__(self, rate: int) -> None:
        self.rate = rate
        self.zero_ms: float | None = None
        self.written_ms = 0.0
        self.taken_ms = 0.0  # by the device, silence included
        self.glitches = 0  # how often sound was dropped or broken up on its way out
        self.leads_ms: deque[float] = deque(maxlen=_CLOCK_BLOCKS)  # from taking a block to its end sounding
        self._starts_ms: deque[float] = deque(maxlen=_CLOCK_BLOCKS)
        self._incoming: deque[Samples] = deque()
        self._held: Samples = np.empty(0, np.int16)
        self._first = 0  # the number of the first sample held
        self._next: int | None = None  # and of the next to play
        self._mark = (0.0, -inf)  # how far the device has taken what was written, and when that sounds

    def write(self, samples: Samples) -> None:
        """Queue samples for the device."""
        self.written_ms += self._ms(len(samples))
        self._incoming.append(samples)

    def heard_ms(self, now_ms: float) -> float:
        """How much of what was written has sounded."""
        taken_ms, sounds_ms = self._mark
        return max(0.0, taken_ms - max(0.0, sounds_ms - now_ms))

    def take(self, now_ms: float, delay_ms: float, count: int, *, ran_dry: bool = False) -> Samples:
        """The next block, which the device says will sound in `delay_ms`."""
        if ran_dry:
            self._starts_ms.clear()
        # A callback can be late and never early, so the earliest reading of the device's clock is the truest.
        self._starts_ms.append(now_ms + delay_ms - self.taken_ms)
        sounds_ms = min(self._starts_ms) + self.taken_ms
        self.taken_ms += self._ms(count)
        self.leads_ms.append(sounds_ms + self._ms(count) - now_ms)
        self._collect()
        if self.zero_ms is None:
            start = self._next or 0
            end = min(start + count, self._first + len(self._held))
        else:
            start = self._steer(round((sounds_ms - self.zero_ms) * self.rate / 1000), count)
            end = start + count
        block = np.zeros(count, np.int16)
        samples, offset = self._between(start, end), max(0, self._first - start)
        block[offset : offset + len(samples)] = samples
        if end > start:
            self._next, self._mark = end, (self._ms(end), sounds_ms + self._ms(end - start))
            # One sample stays, for a slip backwards to repeat.
            spent = min(max(0, end - 1 - self._first), len(self._held))
            self._held, self._first = self._held[spent:], self._first + spent
        self.glitches += ran_dry and bool(block.any())
        return block

    def _collect(self) -> None:
        if self._incoming:
            end = self._first + len(self._held)
            fresh = [self._incoming.popleft() for _ in range(len(self._incoming))]
            self._held = np.concatenate((self._held, *fresh))
            self.glitches += bool(self._between(end, self._next or 0).any())

    def _steer(self, due: int, count: int) -> int:
        """The sample to go on from, given the one whose time it is."""
        start = due if self._next is None else self._next
        off_ms = abs(self._ms(due - start))
        if off_ms > _NUDGE_MS and not self._between(min(start, due), max(start, due) + count).any():
            return due
        if off_ms > _JUMP_MS:
            self.glitches += 1
            return due
        return start + (1 if due > start else -1) if off_ms > _SLIP_MS else start

    def _between(self, start: int, end: int) -> Samples:
        return self._held[max(0, start - self._first) : max(0, end - self._first)]

    def _ms(self, samples: int) -> float:
        return samples * 1000 / self.rate


def clock_ms() -> float:
    """Read the clock that a feed is timed by."""
    return time.perf_counter() * 1000


class SoundCard:
    """An open device that plays its `feed`, in mono at `feed.rate`. Times are those of `clock_ms`.

    A sample that is written `latency_ms` before its time, give or take the cushion, sounds at that time.
    """

    def __init__(self, wanted: str, buffer_ms: float = _BUFFER_MS) -> None:
        self._sd = _sounddevice()
        self.device = choose(output_devices(), wanted)
        self.latency_ms = inf
        self._lost: str | None = None
        self._behind_ms = 0.0
        self._opened_ms = clock_ms()
        self._looked = (
            self._opened_ms,
            0.0,
            0.0,
        )  # when, the feed's `taken_ms`, and for how long it has stood
        with _hushed():
            self._stream, self.feed = self._open(buffer_ms)
        try:
            self._stream_ms = self._stream.latency * 1000
            self.latency_ms = self._warm_up() + CUSHION_MS
        except BaseException:
            self.close()
            raise

    def _open(self, buffer_ms: float) -> tuple[Any, Feed]:
        device, refusal = self.device, None
        for rate in dict.fromkeys((_RATE, device.rate, 44_100)):
            for channels in dict.fromkeys((1, min(2, device.channels), device.channels)):
                try:
                    stream = self._sd.OutputStream(
                        device=device.number,
                        samplerate=rate,
                        channels=channels,
                        dtype="int16",
                        blocksize=round(rate * BLOCK_MS / 1000),
                        latency=buffer_ms / 1000,
                        callback=self._fill,
                        finished_callback=self._finished,
                    )
                except self._sd.PortAudioError as error:
                    refusal = refusal or error
                else:
                    return stream, Feed(rate)
        raise self._unusable(str(refusal))

    def _warm_up(self) -> float:
        """Returns how far ahead the device takes its audio, which is more than the latency it declares."""
        try:
            self._stream.start()
        except self._sd.PortAudioError as error:
            raise self._unusable(str(error)) from None
        # The first blocks only fill its buffer, and tell nothing of its pace.
        while not self.lost and self.feed.taken_ms < self._stream_ms + 2 * _CLOCK_BLOCKS * BLOCK_MS:
            time.sleep(0.02)
        time.sleep(0.05)  # in which a device with no clock runs away
        if self.lost:
            raise self._unusable(self.lost)
        return float(max(self._stream_ms + BLOCK_MS, *self.feed.leads_ms.copy()))

    def _unusable(self, cause: str) -> DeviceError:
        return DeviceError(
            f"output device {self.device.number} ({self.device.name}) cannot play: {cause}. "
            "Close any program that holds it, or choose another"
        )

    def _fill(self, out: Samples, count: int, times: Any, status: Any) -> None:
        now_ms, feed = clock_ms(), self.feed
        delay_ms = (times.outputBufferDacTime - times.currentTime) * 1000
        if not (times.currentTime and times.outputBufferDacTime and 0 <= delay_ms < PATIENCE_MS):
            delay_ms = self._stream_ms  # some host APIs give no times
        block = feed.take(now_ms, delay_ms, count, ran_dry=bool(status.output_underflow))
        out[:, :2], out[:, 2:] = block[:, None], 0
        behind = feed.zero_ms is not None and feed.leads_ms[-1] > self.latency_ms
        self._behind_ms = self._behind_ms + BLOCK_MS if behind else 0.0
        if feed.taken_ms > 1.01 * (now_ms - self._opened_ms) + PATIENCE_MS:
            self._lost = "it has no clock, and swallows audio as fast as it comes"
        elif self._behind_ms > PATIENCE_MS:
            self._lost = f"its delay grew past the {self.latency_ms:.0f} ms allowed for"
        if self._lost:
            raise self._sd.CallbackAbort

    def _finished(self) -> None:
        self._lost = self._lost or "its stream stopped"

    @property
    def lost(self) -> str | None:
        """Why the device plays no more, if so. One that hangs is noticed only by asking often."""
        now_ms, (looked_ms, taken_ms, still_ms) = clock_ms(), self._looked
        # A long time between two looks is our own freeze, which stopped the callback too.
        still_ms = still_ms + min(now_ms - looked_ms, 100.0) if taken_ms == self.feed.taken_ms else 0.0
        self._looked = (now_ms, self.feed.taken_ms, still_ms)
        if still_ms > PATIENCE_MS:
            self._lost = self._lost or f"it took no audio for {PATIENCE_MS / 1000:.0f} s"
        return self._lost

    def close(self) -> None:
        """Stop at once. PortAudio can wait for ever on a device that hangs, and is then left behind."""
        self._lost = self._lost or "it was closed"
        closing = threading.Thread(target=self._stream.close, daemon=True)
        closing.start()
        closing.join(_CLOSE_S)
        if closing.is_alive() and (handler := getattr(self._sd, "_exit_handler", None)):
            atexit.unregister(handler)  # it would close the same stream again


@contextlib.contextmanager
def _hushed() -> Iterator[None]:
    """PortAudio prints its source lines to standard error for each format that a device refuses."""
    with contextlib.ExitStack() as stack:
        with contextlib.suppress(OSError), open(os.devnull, "wb") as nowhere:
            stack.callback(os.close, saved := os.dup(2))
            stack.callback(os.dup2, saved, 2)
            os.dup2(nowhere.fileno(), 2)
        yield
