"""Reads mahimahi traces, in which each line is a millisecond at which one 1500-byte packet may pass."""

from collections import Counter
from itertools import pairwise

from netem.errors import ProfileError
from netem.importers.recording import Recording
from netem.link import HORIZON_MS
from netem.traces import PACKET_BYTES

# Gaps from this length on are kept to the millisecond. Between them, capacity is evened out over spans of
# `_SPAN_MS`, so that a profile's size follows the trace's length and not its rate.
_GAP_MS = 30
_SPAN_MS = 100
# Room for a command line or a title above the numbers, and for a prompt below.
_STRAY_LINES = 5


def _is_time(line: str) -> bool:
    return line.isascii() and line.isdigit() and len(line) < 20


def is_mahimahi(text: str) -> bool:
    """Return whether the text is mostly whole numbers, one a line."""
    lines = [line.strip() for line in text[:4000].split("\n") if line.strip() and line[0] != "#"]
    numbers = sum(map(_is_time, lines))
    return numbers > 0 and (numbers >= len(lines) / 2 or numbers > _STRAY_LINES)


def _times_ms(text: str) -> list[int]:
    lines = text.split("\n")
    times_ms: list[int] = []
    stray: list[int] = []
    for number, line in enumerate(map(str.strip, lines), 1):
        if not _is_time(line):
            if line and line[0] != "#" and times_ms:
                stray.append(number)
        elif stray:
            break
        elif not times_ms or int(line) >= times_ms[-1]:
            times_ms.append(int(line))
        elif number < len(lines):  # else the file was cut off inside this number
            raise ProfileError(
                f"line {number}: the times of a mahimahi trace never decrease, and this one does."
            )
    else:
        if len(stray) <= _STRAY_LINES:
            return times_ms
    raise ProfileError(f"line {stray[0]}: a mahimahi trace holds one whole number of milliseconds a line.")


def read_mahimahi(text: str) -> Recording:
    """Read a link's capacity over time from a mahimahi trace."""
    times_ms = _times_ms(text)
    if not times_ms or not times_ms[-1]:
        raise ProfileError("a mahimahi trace must end at a time above 0.")
    if times_ms[0] > HORIZON_MS or times_ms[-1] >= 2**31:
        raise ProfileError(
            "a mahimahi trace counts milliseconds from its start, and these times are too large."
        )
    length_ms = times_ms[-1]
    # A chance at time t fills the millisecond that ends at t. The trace loops, so 0 is also its end.
    chances = Counter(time_ms or length_ms for time_ms in times_ms)
    spans_ms, packets = [0], [0]
    for last_ms, time_ms in pairwise([0, *sorted(chances)]):
        step_ms = time_ms - last_ms
        if step_ms >= _GAP_MS:
            spans_ms += (step_ms - 1, 1)
            packets += (0, chances[time_ms])
        elif spans_ms[-1] >= _SPAN_MS:
            spans_ms.append(step_ms)
            packets.append(chances[time_ms])
        else:
            spans_ms[-1] += step_ms
            packets[-1] += chances[time_ms]
    if not spans_ms[0]:
        del spans_ms[0], packets[0]

    gap_start_ms, gap_end_ms = max(pairwise([0, *times_ms]), key=lambda pair: pair[1] - pair[0])
    mean_bps = len(times_ms) * PACKET_BYTES * 8000 / length_ms
    recording = Recording(
        "mahimahi",
        source=f"{length_ms / 1000:.1f} s at a mean rate of {mean_bps / 1000:,.0f} kbit/s. "
        f"The longest gap is {gap_end_ms - gap_start_ms:,} ms, at {gap_start_ms / 1000:.1f} s.",
        chosen="A mahimahi trace holds neither delay nor loss, so there is none. Add a distance with '+'.",
        figures={
            "duration_ms": length_ms,
            "mean_rate_bps": round(mean_bps),
            "longest_gap_ms": gap_end_ms - gap_start_ms,
            "longest_gap_at_ms": gap_start_ms,
        },
        trace={"spans_ms": spans_ms, "packets": packets},
    )
    recording.warn_if_short_or_coarse()
    return recording
