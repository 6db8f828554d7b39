"""Turns the delays and losses of single packets into a delay trace and a loss model."""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from netem.traces import OUTAGE, STALL_MS


class Sample(NamedTuple):
    """Holds one received packet's delay, and the loss that followed it."""

    span_ms: float  # how much of the sender's time it speaks for
    late_ms: float  # its delay above the quickest
    lost_after: int = 0  # packets that were lost before the next sample
    lost_ms: float = 0.0  # and the time that they span


def unwrap(numbers: Iterable[int], bits: int) -> Iterator[int]:
    """Undo the wrapping of a counter, taking each step as the shorter way round."""
    half, total = 1 << (bits - 1), None
    for number in numbers:
        total = number if total is None else total + (number - total + half) % (2 * half) - half
        yield total


def trace_and_loss(samples: Sequence[Sample], bursts: bool) -> tuple[dict[str, list[int]], str]:
    """Return the trace, and a netem option for the loss that is not an outage in it.

    `bursts` says that the samples were as dense as a call's packets, so that runs of loss carry over.
    """
    chance = sum(sample.lost_after > 0 for sample in samples) / len(samples)
    spans_ms: list[int] = []
    delays_ms: list[int] = []
    clock_ms = 0.0

    def add(span_ms: float, value: int) -> None:
        nonlocal clock_ms
        # Rounding the edges, not the spans, keeps errors from adding up.
        whole_ms = round(clock_ms + span_ms) - round(clock_ms)
        clock_ms += span_ms
        if delays_ms and delays_ms[-1] == value:
            spans_ms[-1] += whole_ms
        elif whole_ms:
            spans_ms.append(whole_ms)
            delays_ms.append(value)

    lost = runs = 0
    for span_ms, late_ms, lost_after, lost_ms in samples:
        add(span_ms, round(late_ms))
        # A run of losses is an outage when it is long, and too long for bad luck.
        if lost_after >= 3 and lost_ms >= STALL_MS and len(samples) * chance**lost_after < 0.1:
            add(lost_ms, OUTAGE)
        elif lost_after:
            add(lost_ms, round(late_ms))
            lost, runs = lost + lost_after, runs + 1
    if not lost:
        loss = ""
    elif bursts and lost > 1.2 * runs:
        loss = f"loss gemodel {100 * runs / len(samples):.4g}% {100 * runs / lost:.4g}%"
    else:
        loss = f"loss {100 * lost / (lost + len(samples)):.4g}%"
    return {"spans_ms": spans_ms or [1], "delays_ms": delays_ms or [0]}, loss
