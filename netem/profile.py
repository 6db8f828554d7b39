"""A profile is one or more parts that lie one after another on the path. It holds no state."""

from collections.abc import Iterator
from copy import deepcopy
from dataclasses import dataclass
from functools import cached_property
from itertools import takewhile
from math import prod
from typing import Any, Self

from netem.datagrams import Datagrams
from netem.draws import table_ms
from netem.errors import ProfileError
from netem.link import DIRECTIONS, SEGMENT_BYTES, Direction, Link
from netem.part import FORMAT, Part, check_format, check_keys, read_part
from netem.route import Route
from netem.stream import Stream
from netem.traces import CapacityTrace

MOST_PARTS = 32


def _shapes(link: Link) -> bool:
    delays = link.delay and (link.delay.mean_ms or link.delay.jitter_ms)
    chances = any(model and model.share for model in (link.loss, link.corrupt, link.duplicate))
    return bool(delays or chances or link.rate or link.slot or link.stalls)


def _slot_limits_bps(route: Route) -> Iterator[float]:
    for slot in (link.slot for link in route.links if link.slot):
        for packets in (slot.packets, -(-slot.size_bytes // SEGMENT_BYTES)):
            if packets:
                waits_ms = table_ms(slot.wait)
                yield packets * SEGMENT_BYTES * 8000 * len(waits_ms) / sum(waits_ms)


@dataclass(frozen=True)
class Profile:
    """Describes a network, where `down` runs from the agent to the caller.

    The same seed gives the same network on any machine.
    """

    name: str
    _parts: tuple[Part, ...]

    @cached_property
    def _routes(self) -> dict[Direction, Route]:
        return {direction: Route(self._parts, direction) for direction in DIRECTIONS}

    @property
    def shapes(self) -> bool:
        """Return False if everything arrives the moment that it is sent."""
        return any(part.traces or any(map(_shapes, part.links.values())) for part in self._parts)

    def stream(self, direction: Direction, seed: int) -> Stream:
        """Make a shaper for one direction of an ordered, reliable connection, such as a WebSocket."""
        return Stream(self._routes[direction], seed)

    def datagrams(self, direction: Direction, seed: int) -> Datagrams:
        """Make a shaper for one direction of a flow of datagrams, such as RTP."""
        return Datagrams(self._routes[direction], seed)

    def stalls(self, direction: Direction, seed: int, until_ms: float) -> list[tuple[float, float]]:
        """Return the start and end of each stall that begins before `until_ms`. Nothing arrives in one."""
        schedule = self._routes[direction].stalls(seed)
        return list(takewhile(lambda window: window[0] < until_ms, schedule))

    def rate_bps(self, direction: Direction) -> float | None:
        """Return what a full stream carries in the long run, stalls included. None is unlimited."""
        route = self._routes[direction]
        limits_bps = [trace.mean_bps for trace, _ in route.traces(0, CapacityTrace)]
        limits_bps += _slot_limits_bps(route)
        running = prod(1 - stall.share for link in route.links for stall in link.stalls)
        for rate in route.rates:
            if segment_ms := rate.packet_ms(SEGMENT_BYTES):
                limits_bps.append(round(SEGMENT_BYTES * 8000 / segment_ms * running, 6))
        return min(limits_bps, default=None)

    def to_dict(self) -> dict[str, Any]:
        """Return the whole profile, traces included, ready for JSON."""
        return {"format": FORMAT, "name": self.name, "parts": [deepcopy(part.data) for part in self._parts]}

    @classmethod
    def from_dict(cls, data: object) -> Self:
        """Rebuild a profile from `to_dict`. It checks everything and reads no file."""
        try:
            given = check_keys(check_format(data), ("name", "parts"), "a saved profile")
            name, parts = given.get("name"), given.get("parts")
            if not isinstance(name, str) or not isinstance(parts, list) or not 0 < len(parts) <= MOST_PARTS:
                raise ProfileError(f"needs a name and a list of 1 to {MOST_PARTS} parts.")
            return cls(name, tuple(map(read_part, parts)))
        except ProfileError as error:
            raise ProfileError(f"saved profile: {error}") from None
