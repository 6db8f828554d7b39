"""A call that a web page played. Reading it needs no browser."""

from bisect import bisect_right
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
from itertools import pairwise

import msgspec
import numpy as np

from gate.call.engine import Call
from gate.evidence.page import concealment
from gate.evidence.page.build import hear
from gate.evidence.saved_turns import finish
from gate.evidence.source import Source
from gate.evidence.stalls import joined_stalls
from gate.model.heard import HeardCall
from gate.model.page import PER_MS, RATE, coincide
from gate.model.records import PageError, PageStamp, Received, Slip, Stall
from gate.model.settings import Media
from gate.model.turns import Ending
from gate.model.wording import counted
from player.chunks import Chunk, Played
from player.codecs import Samples
from player.device import NullDevice

_BLOCK_MS = 5000.0


class PageSource(Source):
    """Reads a page's run. What the caller heard is the tap: the sound that the page played."""

    rate = RATE

    @cached_property
    def heard(self) -> HeardCall:
        """The call with the tap as its playback."""
        records = self.run.records
        engine, page = hear(self.run)
        call = self._with_evidence(engine.as_heard())
        page.concealed = [gap for gap in concealment.concealed_gaps(records, page) if gap.at_ms < call.end_ms]
        page.slips = [Stall(r.at_ms, r.duration_ms) for r in records if isinstance(r, Slip) and r.sounding]
        notes = [*call.notes]
        if errors := [record for record in records if isinstance(record, PageError)]:
            notes.append(f"the page logged {counted(len(errors), 'error')}, first: {errors[0].message[:200]}")
        return replace(
            call,
            page=page,
            audio=self.run.tap,
            gaps=[*call.gaps, *(gap for gap in page.concealed if gap.kind == "concealment")],
            stalls=self._with_slips([*call.stalls]),
            rtp_stats=concealment.totals(records),
            client_build=next((r.build for r in records if isinstance(r, PageStamp)), None) or "not shown",
            notes=notes,
        )

    def under_player(self, player: str) -> HeardCall | None:
        """Play what the page received with one of our own players, if its socket could be read."""
        page = self.heard.page
        return self._replay(player, lambda record: record.at_ms) if page and page.deliveries.all else None

    def without_shaper(self) -> HeardCall | None:
        """Play each message at once, as it reached the shaper, or at the start of a stall that held it."""
        if not self.run.profile.shapes or (self.heard.page and self.heard.page.by_sound):
            return None
        stalls = joined_stalls(self.run.records)

        def sent_ms(record: Received) -> float:
            index = bisect_right(stalls, record.arrived_ms, key=lambda stall: stall.at_ms)
            held = index and record.arrived_ms <= stalls[index - 1].at_ms + stalls[index - 1].duration_ms + 3
            return stalls[index - 1].at_ms if held else record.arrived_ms

        call = self._replay("immediate", sent_ms)
        for turn in call.turns:
            turn.lag_ms = turn.hold_ms = 0.0
        return call

    def agent_track(self) -> NullDevice:
        """Make a track of the tap."""
        tap = self.run.tap

        def read(block: Played) -> Samples:
            assert tap
            return tap.read(round(block.start_ms * PER_MS), round(_BLOCK_MS * PER_MS))

        starts_ms = np.arange(0.0, self.heard.end_ms, _BLOCK_MS).tolist() if tap else []
        return NullDevice(
            [Played(Chunk(_BLOCK_MS), None, at, at, at + _BLOCK_MS) for at in starts_ms], read, RATE
        )

    def _replay(self, player: str, when_ms: Callable[[Received], float]) -> HeardCall:
        """Each line stays where it was spoken."""
        heard = self.heard
        endings = [Ending(after.start_ms, turn.outcome) for turn, after in pairwise(heard.turns)]
        call = Call(msgspec.structs.replace(heard.settings, media=Media(), player=player), endings=endings)
        for record in heard.received:
            if (at_ms := when_ms(record)) <= heard.end_ms:
                call.receive(at_ms, record.arrived_ms, record.events)
        finish(call, heard.end_ms, heard.records)
        for turn, original in zip(call.turns, heard.turns, strict=False):
            turn.outcome, turn.open_tools = original.outcome, original.open_tools
            turn.tool_events = original.tool_events
        return replace(call.as_heard(), audio=self.run.audio, received=heard.received)

    def _with_slips(self, stalls: list[Stall]) -> list[Stall]:
        """A stall of the whole machine shows in the gate and in each of the page's clocks. It counts once."""
        slips = [Stall(r.at_ms, r.duration_ms) for r in self.run.records if isinstance(r, Slip)]
        for slip in sorted(slips, key=lambda slip: -slip.duration_ms):
            if not any(coincide(slip, s) and s.duration_ms > slip.duration_ms / 2 for s in stalls):
                stalls.append(slip)
        return sorted(stalls, key=lambda stall: stall.at_ms)
