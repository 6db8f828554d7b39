"""Gathers the delay, loss and stalls that all parts of a profile cause in one direction."""

from collections.abc import Iterator, Sequence
from math import prod
from random import Random
from typing import TypeVar

from netem.draws import events
from netem.link import Direction, Loss, Stall
from netem.part import Part
from netem.slots import Slots
from netem.stalls import Window, union, windows
from netem.traces import CapacityTrace, DelayTrace

_Kind = TypeVar("_Kind", CapacityTrace, DelayTrace)


class Route:
    """Holds one direction of a profile, and makes its random sources for any seed."""

    def __init__(self, parts: Sequence[Part], direction: Direction) -> None:
        self._direction = direction
        self.links = [part.links[direction] for part in parts]
        every_link = [link for part in parts for link in part.links.values()]
        self.round_trip_ms = sum(link.delay.mean_ms for link in every_link if link.delay)
        # netem's own `seed` is mixed in: if it replaced the call's, a sweep would try one network only.
        self._salt = "".join(f"+{link.seed}" for link in every_link if link.seed is not None)

        delays = [link.delay for link in self.links if link.delay]
        self.fixed_ms = sum((delay.mean_ms for delay in delays if not delay.jitter_ms), 0.0)
        self.jitters = [delay for delay in delays if delay.jitter_ms]
        self.rates = [link.rate for link in self.links if link.rate]
        self.ms_per_byte = max((8000 / rate.bps for rate in self.rates), default=0.0)
        self.framed = any(rate.packet_overhead or rate.cell_bytes for rate in self.rates)
        # A checksum rejects a corrupt packet, so it is a lost one.
        self._losses: list[Loss] = [
            model for link in self.links for model in (link.loss, link.corrupt) if model and model.share
        ]
        self.loss_share = 1 - prod(1 - model.share for model in self._losses)
        self._slots = [link.slot for link in self.links if link.slot]
        # Numbered by kind, so that an outage has the same number whatever else each direction holds.
        stalls = [stall for link in self.links for stall in link.stalls]
        self._stalls: list[tuple[Stall, str]] = [
            (stall, f"{kind}/{number}")
            for shared, kind in ((True, "outage"), (False, f"{direction}/stall"))
            for number, stall in enumerate(stall for stall in stalls if stall.shared == shared)
        ]
        self._recordings = [part.traces for part in parts if part.traces]

    def key(self, seed: int, source: str, number: int = 0) -> str:
        """Return the text that seeds one random source."""
        return f"{seed:x}{self._salt}/{self._direction}/{source}/{number}"

    def framed_ms(self, size_bytes: int) -> float:
        """Return how long the slowest link takes to send a message, with its framing."""
        return max(rate.message_ms(size_bytes) for rate in self.rates)

    def losses(self, seed: int) -> Iterator[bool] | None:
        """Return, for each packet in turn, whether it is lost, or None if none can be."""
        sources = [events(model, self.key(seed, "loss", n)) for n, model in enumerate(self._losses)]
        if len(sources) > 1:
            return map(any, zip(*sources, strict=True))
        return sources[0] if sources else None

    def slots(self, seed: int) -> list[Slots]:
        """Make a schedule for each `slot` option."""
        return [Slots(slot, self.key(seed, "slot", n)) for n, slot in enumerate(self._slots)]

    def traces(self, seed: int, kind: type[_Kind]) -> list[tuple[_Kind, float]]:
        """Return each trace of one kind, and how far into it the call begins."""
        found = []
        for number, recording in enumerate(self._recordings):
            if isinstance(trace := recording.get(self._direction), kind):
                # Two directions that were recorded together stay in step.
                length_ms = max(one.length_ms for one in recording.values())
                found.append(
                    (trace, Random(f"{seed:x}{self._salt}/trace/{number}").random() * length_ms // 1)
                )
        return found

    def stalls(self, seed: int, dropping_only: bool = False) -> Iterator[Window]:
        """Yield the stalls in order. `dropping_only` keeps just the `outage` options that lose datagrams."""
        schedules = [
            windows(stall, f"{seed:x}{self._salt}/{name}")
            for stall, name in self._stalls
            if stall.drops or not dropping_only
        ]
        if (dropping_only or not self._recordings) and len(schedules) < 2:
            return schedules[0] if schedules else iter(())
        if not dropping_only:
            for trace, offset_ms in (*self.traces(seed, CapacityTrace), *self.traces(seed, DelayTrace)):
                schedules.append(trace.windows(offset_ms))
        return union(schedules)
