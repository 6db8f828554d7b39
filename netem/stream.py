"""Shapes an ordered, reliable stream, such as a WebSocket: nothing is dropped and nothing overtakes.

A message meets, in this order: the delay; the bottleneck, which pauses for stalls, so that a backlog drains
at the link's rate; the wait for lost segments, which holds up all that follows; and the slots.
"""

from collections.abc import Iterator
from itertools import compress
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
        self._route, self._seed = route, seed
        self._fixed_ms, self._ms_per_byte, self._framed = route.fixed_ms, route.ms_per_byte, route.framed
        self._varying_ms: Iterator[float] | None = None
        for number, delay in enumerate(route.jitters):
            draws = times_ms(delay, route.key(seed, "delay", number))
            self._varying_ms = map(add, self._varying_ms, draws) if self._varying_ms else draws
        self._delay_traces = route.traces(seed, DelayTrace)
        self._capacity_traces = route.traces(seed, CapacityTrace)
        self._traced = bool(self._delay_traces or self._capacity_traces)
        self._losses = route.losses(seed)
        # Losses are drawn ahead, up to a marked segment. Those before it are known to arrive.
        self._until_mark = -1
        self._mark_is_lost = False
        self._retries: Random | None = None
        self._slots = route.slots(seed)
        self._stalls = Stalls(route.stalls(seed))
        self._clear_until_ms = -inf  # no stall lies between `_free_ms` and this
        self._free_ms = -inf  # when the bottleneck has sent all that it was given
        self._sent_ms = -inf
        self._delivered_ms = -inf

    def send(self, now_ms: float, size_bytes: int) -> float:
        """Return when a message sent at `now_ms` arrives. `now_ms` must not go back; the result never does."""
        # Seed sweeps spend their time here, so the common case makes no call of its own.
        at_ms = now_ms + self._fixed_ms
        if self._varying_ms is not None:
            at_ms += next(self._varying_ms)
        if self._traced:
            at_ms = self._through_traces(at_ms, size_bytes)
        if at_ms < self._free_ms:
            at_ms = self._free_ms
        work_ms = self._framed_ms(size_bytes) if self._framed else size_bytes * self._ms_per_byte
        if at_ms + work_ms > self._clear_until_ms and at_ms < now_ms + HORIZON_MS:
            self._stalls.forget(at_ms)
            at_ms = self._stalls.finish(at_ms, work_ms)
            self._clear_until_ms = self._stalls.upcoming(min(at_ms, now_ms + 2 * HORIZON_MS))[0]
        else:
            at_ms += work_ms
        self._free_ms = at_ms

        if self._losses is not None:
            self._until_mark -= (size_bytes + SEGMENT_BYTES - 1) // SEGMENT_BYTES
            if self._until_mark < 0:
                at_ms += self._hold_ms(self._losses, now_ms - self._sent_ms)
            self._sent_ms = now_ms
        if self._slots:
            for slots in self._slots:
                at_ms = slots.message(now_ms, at_ms, size_bytes)
        if at_ms <= self._delivered_ms:
            return self._delivered_ms
        if at_ms > self._clear_until_ms and at_ms < now_ms + HORIZON_MS:
            at_ms = self._stalls.release(at_ms)
        self._delivered_ms = at_ms
        return at_ms

    def _through_traces(self, at_ms: float, size_bytes: int) -> float:
        for delays, offset_ms in self._delay_traces:
            at_ms += delays.delay_ms(at_ms + offset_ms)
        for capacity, offset_ms in self._capacity_traces:
            at_ms = capacity.finish(max(at_ms, self._free_ms) + offset_ms, size_bytes) - offset_ms
        return at_ms

    def _framed_ms(self, size_bytes: int) -> float:
        return max(rate.message_ms(size_bytes) for rate in self._route.rates)

    def _hold_ms(self, losses: Iterator[bool], spacing_ms: float) -> float:
        """How long the message that has just passed the mark waits for its lost segments."""
        hold_ms = 0.0
        while self._until_mark < 0:
            if self._mark_is_lost:
                is_last = self._until_mark == -1
                hold_ms = max(hold_ms, self._resend_ms(spacing_ms if is_last else 0.0))
            next_lost = next(compress(_LOOKAHEAD, losses), 0)
            self._mark_is_lost = next_lost > 0
            self._until_mark += next_lost or len(_LOOKAHEAD)
        return hold_ms

    def _resend_ms(self, spacing_ms: float) -> float:
        """How much later a lost segment arrives.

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
