"""What one part of a profile does in one direction, as plain values. Probabilities run from 0 to 1."""

from dataclasses import dataclass
from typing import Literal

Direction = Literal["down", "up"]
DIRECTIONS: tuple[Direction, ...] = ("down", "up")

# The payload of a full TCP segment on Ethernet, with timestamps on.
SEGMENT_BYTES = 1448
# A backlog longer than this is a dead link. Schedules are not drawn that far ahead of the clock, so
# that a profile such as `rate 1bit` costs bounded time and memory.
HORIZON_MS = 600_000.0


@dataclass(frozen=True, slots=True)
class RandomTime:
    """Describes a random time: `mean_ms` plus `jitter_ms` times a draw, and never below 0."""

    mean_ms: float
    jitter_ms: float = 0.0
    distribution: str = "uniform"
    correlation: float = 0.0


@dataclass(frozen=True, slots=True)
class Chance:
    """Picks a share of the packets. A correlation picks them in runs, and keeps the share."""

    share: float
    correlation: float = 0.0


@dataclass(frozen=True, slots=True)
class GilbertElliott:
    """Describes the loss on a link that moves between a good and a bad state."""

    to_bad: float
    to_good: float
    loss_when_bad: float
    loss_when_good: float

    @property
    def share(self) -> float:
        """Return the share of packets that is lost in the long run."""
        bad = self.to_bad / (self.to_bad + self.to_good) if self.to_bad else 0.0
        return bad * self.loss_when_bad + (1 - bad) * self.loss_when_good


@dataclass(frozen=True, slots=True)
class FourState:
    """Describes netem's `loss state`: 1 is delivered, 2 delivered in a burst, 3 lost in one, 4 lost alone."""

    p13: float
    p31: float
    p32: float
    p23: float
    p14: float

    @property
    def share(self) -> float:
        """Return the share of packets that is lost in the long run."""
        # Time in each state, relative to state 1. The floor stands in for a state that is never left.
        in_3 = self.p13 / max(self.p31, 1e-12)
        in_2 = in_3 * self.p32 / max(self.p23, 1e-12)
        return (in_3 + self.p14) / (1 + in_2 + in_3 + self.p14)


Loss = Chance | GilbertElliott | FourState


@dataclass(frozen=True, slots=True)
class Rate:
    """Describes a bottleneck, with the framing that it adds to each packet."""

    bps: float
    packet_overhead: int = 0
    cell_bytes: int = 0
    cell_overhead: int = 0

    def packet_ms(self, size_bytes: int) -> float:
        """Return how long one packet takes to send."""
        size_bytes = max(0, size_bytes + self.packet_overhead)
        if self.cell_bytes:
            size_bytes = -(-size_bytes // self.cell_bytes) * (self.cell_bytes + self.cell_overhead)
        return size_bytes * 8000 / self.bps

    def message_ms(self, size_bytes: int) -> float:
        """Return how long a message takes to send as TCP segments."""
        full, rest = divmod(size_bytes, SEGMENT_BYTES)
        return full * self.packet_ms(SEGMENT_BYTES) + (self.packet_ms(rest) if rest else 0.0)


@dataclass(frozen=True, slots=True)
class Slot:
    """Packets wait for the next slot and leave together. A limit of 0 is no limit."""

    wait: RandomTime
    packets: int = 0
    size_bytes: int = 0


@dataclass(frozen=True, slots=True)
class Stall:
    """Describes the times at which nothing is delivered: once, periodically, or at random."""

    min_ms: float
    max_ms: float
    at_ms: float | None  # the first start; None leaves it to the seed
    every_ms: float | None  # from start to start; None is once
    random: bool  # `every_ms` is then a mean
    shared: bool  # both directions meet the same ones
    drops: bool  # datagrams are lost, not held

    @property
    def share(self) -> float:
        """Return the share of a long call that is spent stalled."""
        return (self.min_ms + self.max_ms) / 2 / self.every_ms if self.every_ms else 0.0


@dataclass(frozen=True, slots=True)
class Link:
    """Holds the options that one netem string sets for one direction."""

    delay: RandomTime | None = None
    loss: Loss | None = None
    corrupt: Chance | None = None
    duplicate: Chance | None = None
    reorder: Chance | None = None
    gap: int = 1
    rate: Rate | None = None
    slot: Slot | None = None
    limit: int | None = None
    stalls: tuple[Stall, ...] = ()
    seed: int | None = None
