"""When a datagram really arrived, from the kernel's own stamp."""

import contextlib
import struct
import sys
import time
from typing import Any

_SIOCGSTAMPNS = 0x8907
_TIMESPEC = struct.Struct("@ll")


def arrival_s(socket: Any) -> float:
    """Return when the datagram that was just read came, on `time.perf_counter`'s clock. No stall of ours moves it."""
    now_s = time.perf_counter()
    if sys.platform == "linux" and socket is not None:
        import fcntl

        with contextlib.suppress(OSError):
            seconds, nanoseconds = _TIMESPEC.unpack(fcntl.ioctl(socket, _SIOCGSTAMPNS, bytes(_TIMESPEC.size)))
            age_s = time.time() - (seconds + nanoseconds / 1e9)
            # The stamp is wall-clock time, which can be stepped.
            return now_s - age_s if 0 <= age_s < 60 else now_s
    return now_s
