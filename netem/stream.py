"""Shapes an ordered, reliable stream, such as a WebSocket: nothing is dropped and nothing overtakes.

A message meets, in this order: the delay; the bottleneck, which pauses for stalls, so that a backlog drains
at the link's rate; the wait for lost segments, which holds up all that follows; and the slots.
"""

from collections.abc import Generator, Iterable, Iterator
from itertools import compress, repeat
from math import inf
from operator import add
from random import Random

from netem.draws import times_ms
from netem.link import HORIZON_MS, SEGMENT_BYTES
from netem.route import Route
from netem.stalls import Stalls
from netem.traces import CapacityTrace, DelayTrace

# Linux's shortest and longest retransmission timeouts, and how often it tries.
_MIN_TIMEOUT_MS = 200.0
_MAX_TIMEOUT_MS = 120_000.0
_RETRIES = 15
_LOOKAHEAD = range(1, 129)


class Stream:
    """Shapes one direction of one connection. Make it with `Profile.stream`."""

    def __init__(self, route: Route, seed: int) -> None:
        shaping = _shape(route, seed)
        next(shaping)
        self._send = shaping.send

    def send(self, now_ms: float, size_bytes: int) -> float:
        """Return when a message sent at `now_ms` arrives. `now_ms` must not go back; the result never does."""
        return self._send(((now_ms,), (size_bytes,)))[0]

    def send_all(self, times_ms: Iterable[float], sizes_bytes: Iterable[int]) -> list[float]:
        """Do as `send` for each of many messages, in less time."""
        return self._send((times_ms, sizes_bytes))


def _shape(route: Route, seed: int) -> Generator[list[float], tuple[Iterable[float], Iterable[int]], None]:
    """Take the times and sizes of some messages, and yield their arrivals.

    Seed sweeps spend their time here. A generator keeps its state in local variables, which are the quickest.
    """
    fixed_ms = route.fixed_ms
    varying_ms: Iterator[float] = repeat(0.0)
    for number, delay in enumerate(route.jitters):
        draws = times_ms(delay, route.key(seed, "delay", number))
        varying_ms = map(add, varying_ms, draws) if number else draws
    delay_traces = route.traces(seed, DelayTrace)
    capacities = [trace.sender(offset_ms) for trace, offset_ms in route.traces(seed, CapacityTrace)]
    slots, stalls = route.slots(seed), Stalls(route.stalls(seed))
    takes_all = len(slots) == 1 and not slots[0].limited
    open_ms = -inf  # whatever is ready by then leaves in the same slot as the last message
    # Losses are drawn ahead, up to a marked segment. Those before it are known to arrive.
    losses, until_mark, mark_is_lost = route.losses(seed), -1, False
    resend_ms = _Resending(route, seed).hold_ms
    clear_until_ms = -inf  # no stall lies between `free_ms` and this
    free_ms = -inf  # when the bottleneck has sent all that it was given
    sent_ms = delivered_ms = -inf
    last_bytes, work_ms, segments = -1, 0.0, 0  # most messages are the size of the one before
    arrivals_ms: list[float] = []
    while True:
        sends_ms, sizes_bytes = yield arrivals_ms
        arrivals_ms = []
        for now_ms, size_bytes, jitter_ms in zip(sends_ms, sizes_bytes, varying_ms, strict=False):
            at_ms = now_ms + fixed_ms + jitter_ms
            if delay_traces:
                for delays, offset_ms in delay_traces:
                    at_ms += delays.delay_ms(at_ms + offset_ms)
            if at_ms < free_ms:
                at_ms = free_ms
            if capacities:
                for finish in capacities:
                    at_ms = finish(at_ms, size_bytes)
            if size_bytes != last_bytes:
                work_ms = route.framed_ms(size_bytes) if route.framed else size_bytes * route.ms_per_byte
                last_bytes, segments = size_bytes, -(-size_bytes // SEGMENT_BYTES)
            free_ms = at_ms + work_ms
            if free_ms > clear_until_ms and at_ms < now_ms + HORIZON_MS:
                stalls.forget(at_ms)
                free_ms = stalls.finish(at_ms, work_ms)
                clear_until_ms = stalls.upcoming(min(free_ms, now_ms + 2 * HORIZON_MS))[0]
            at_ms = free_ms

            if losses is not None:
                until_mark -= segments
                while until_mark < 0:
                    if mark_is_lost:
                        at_ms = max(at_ms, free_ms + resend_ms(now_ms - sent_ms if until_mark == -1 else 0.0))
                    next_lost = next(compress(_LOOKAHEAD, losses), 0)
                    mark_is_lost = next_lost > 0
                    until_mark += next_lost or len(_LOOKAHEAD)
                sent_ms = now_ms
            if slots and at_ms > open_ms:
                for schedule in slots:
                    at_ms = schedule.message(now_ms, at_ms, size_bytes)
                open_ms = at_ms if takes_all else -inf
            if at_ms > delivered_ms:
                if at_ms > clear_until_ms and at_ms < now_ms + HORIZON_MS:
                    at_ms = stalls.release(at_ms)
                delivered_ms = at_ms
            arrivals_ms.append(delivered_ms)


class _Resending:
    """Works out how long lost segments take to be sent again."""

    def __init__(self, route: Route, seed: int) -> None:
        self._route, self._seed = route, seed
        self._retries: Random | None = None

    def hold_ms(self, spacing_ms: float) -> float:
        """Return how much later a lost segment arrives.

        The sender learns of the loss a round trip after its next segment, or else by a timeout. When that
        segment will come is not known yet, so the spacing before this one stands in for it.
        """
        route = self._route
        self._retries = self._retries or Random(route.key(self._seed, "retry"))
        hold_ms = route.round_trip_ms + min(spacing_ms, _MIN_TIMEOUT_MS)
        timeout_ms = route.round_trip_ms + _MIN_TIMEOUT_MS
        for _ in range(_RETRIES):
            # A burst of loss is over by now, so the copy runs the long-run risk.
            if self._retries.random() >= route.loss_share:
                break
            hold_ms += timeout_ms
            timeout_ms = min(2 * timeout_ms, _MAX_TIMEOUT_MS)
        return hold_ms
