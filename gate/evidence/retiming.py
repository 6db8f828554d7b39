"""Other times at which the messages that were read after a stall of the gate may have come."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterator, Sequence
from math import inf

from gate.events import Audio
from gate.evidence.replay import AgentArrivals, Arrival
from gate.evidence.stalls import NOTABLE_MS, Backlog, drained_ms
from gate.model.records import Stall
from player.rules import Rule


def retimed(agent: AgentArrivals, stalls: Sequence[Stall], backlog: Backlog) -> AgentArrivals:
    """Move the messages that were read at the end of each stall, as `backlog` says."""
    starts_ms = [stall.at_ms for stall in stalls]
    rule = Rule.parse(agent.settings.player)
    # The worst that a stall can hide: just enough audio to start the player, and then nothing.
    starter_ms = inf if backlog != "split" else max(0.001, rule.wait_ms if rule.kind == "content" else 0.0)

    def retime(arrivals: list[Arrival], turn_start_ms: float) -> Iterator[Arrival]:
        shared = [
            stall
            for stall in stalls
            if backlog == "agent_too" and stall.duration_ms >= NOTABLE_MS and stall.at_ms >= turn_start_ms
        ]
        moved_ms: dict[int, float] = defaultdict(float)  # by stall: how much audio, from its first speech on
        trip_ms = -inf  # of the last packet that was read in time
        for arrived_ms, size, events, record in arrivals:
            index = bisect_right(starts_ms, arrived_ms) - 1
            sent_ms = events[0].media_ms if record.datagram and isinstance(events[0], Audio) else None
            if index < 0 or arrived_ms > drained_ms(stalls[index]):
                trip_ms = trip_ms if sent_ms is None else arrived_ms - sent_ms
            elif moved_ms[index] < starter_ms:
                # A packet's timestamp says how soon it can have come.
                arrived_ms = min(
                    arrived_ms, max(starts_ms[index], -inf if sent_ms is None else sent_ms + trip_ms)
                )
                for event in events:
                    if isinstance(event, Audio) and (event.speech or moved_ms[index]):
                        moved_ms[index] += event.duration_ms
            sooner_ms = sum(stall.duration_ms for stall in shared if stall.at_ms < arrived_ms)
            yield arrived_ms - sooner_ms, size, events, record

    return agent.retimed([list(retime(*turn)) for turn in zip(agent.turns, agent.starts_ms, strict=True)])
