"""Turns the caller's microphone and key presses into RTP packets."""

import struct
from collections import deque

import numpy as np

from player.codecs import Samples, to_samples
from player.opus import OpusEncoder
from player.rtp import CODECS, KEYS, Packet
from player.telephony import PhoneEncoder

_EVENTS = "0123456789*#"  # in the order of RFC 4733's numbers
_KEYPAD = "123456789*0#"
_ROWS_HZ, _COLUMNS_HZ = (697, 770, 852, 941), (1209, 1336, 1477)
_PRESS_FRAMES = 5
_END_REPEATS = 2  # the packet that ends a press is sent again, in case it is lost
_KEY_DBM0 = 10  # below zero
_TONE_PEAK = 7000


class RtpSender:
    """Makes one packet of each 20 ms frame. Sequence numbers and timestamps count from 0."""

    def __init__(self, codec: str = "opus") -> None:
        self._codec = ""
        self._sequence = self._timestamp = self._pressed_at = 0
        self._presses: deque[tuple[str, int]] = deque()  # a key and a frame of its press
        self.use(codec)

    @property
    def rate(self) -> int:
        """The sample rate of the frames that `packets` takes."""
        return CODECS[self._codec].rate

    def use(self, codec: str, *, key_events: bool = False) -> None:
        """Go on in this codec. Without `key_events`, keys are sent as tones in the audio."""
        self._key_events = key_events
        if codec != self._codec:
            self._codec = codec
            self._encoder = OpusEncoder() if codec == "opus" else PhoneEncoder(codec)

    def press(self, key: str) -> None:
        """Hold a key down for 100 ms, in place of the microphone's next frames."""
        self._presses += [(key, frame) for frame in range(_PRESS_FRAMES + _END_REPEATS)]

    def packets(self, samples: Samples) -> list[Packet]:
        """Return what is to be sent for the microphone's next frame."""
        ticks = len(samples) * CODECS[self._codec].clock_hz // self.rate
        self._timestamp += ticks
        timestamp = self._timestamp - ticks
        if self._presses:
            key, frame = self._presses.popleft()
            if self._key_events:
                self._pressed_at = self._pressed_at if frame else timestamp
                held = min(frame + 1, _PRESS_FRAMES)
                flags = (held == _PRESS_FRAMES) << 7 | _KEY_DBM0
                payload = struct.pack(">BBH", _EVENTS.index(key), flags, held * ticks)
                return [self._numbered(self._pressed_at, payload, KEYS, marker=frame == 0)]
            if frame < _PRESS_FRAMES:
                samples = self._tones(key, frame * len(samples), len(samples))
        return [self._numbered(timestamp, payload, self._codec) for payload in self._encoder.encode(samples)]

    def _numbered(self, timestamp: int, payload: bytes, codec: str, *, marker: bool = False) -> Packet:
        self._sequence += 1
        return Packet(0, self._sequence - 1, timestamp, payload, codec, marker)

    def _tones(self, key: str, start: int, count: int) -> Samples:
        row, column = divmod(_KEYPAD.index(key), len(_COLUMNS_HZ))
        turns = 2 * np.pi * np.arange(start, start + count) / self.rate
        return to_samples(_TONE_PEAK * (np.sin(_ROWS_HZ[row] * turns) + np.sin(_COLUMNS_HZ[column] * turns)))
