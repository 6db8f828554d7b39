"""From a page's saved run to its verdict. `Judgement(run)` gives one of these for such a run; it needs no browser."""

from functools import cached_property

import msgspec
import numpy as np

from gate.call.engine import Call
from gate.checks import timing_faults
from gate.checks.page import page_faults
from gate.checks.samples import sample_faults
from gate.evidence.page import concealment
from gate.evidence.page.build import Heard, hear
from gate.evidence.page.replay import under_player
from gate.judge import page_blame as blame
from gate.judge import stalls as rig
from gate.judge.verdict import Judgement
from gate.model.findings import Fault, failing
from gate.model.page import OPAQUE, PER_MS, RATE, SETTLED_MS, speech_ms
from gate.model.records import PageError, PageStamp, Slip, Stall
from gate.model.result import Builds, Result
from gate.model.wording import clock, counted, reply_to, span
from player.chunks import Chunk, Played
from player.device import NullDevice
from player.gaps import Gap

# No codec in use carries speech in less: 4 kbit/s.
_LEAST_BYTES_PER_MS = 0.5
_BLOCK_MS = 5000.0


class PageJudgement(Judgement):
    @cached_property
    def heard(self) -> Heard:
        return hear(self.run, self.run.tap)

    @cached_property
    def call(self) -> Call:
        return self.heard.call

    @cached_property
    def sample_faults(self) -> list[Fault]:
        """Those in the tap. One that the received audio does not have is the page's."""
        faults = sample_faults(self.call, self.run.tap, as_received=False)
        # A caller who hangs up without waiting for `heard` cuts the tap short.
        faults = [f for f in faults if f.kind != "clipped_end" or f.at_ms < self.call.end_ms - SETTLED_MS / 2]
        if self.heard.call.by_sound:
            gaps = [gap for gap in self._concealed if gap.kind == "underrun"]
            for fault in faults:
                fault.blame = "agent" if self._webrtc else "unknown"
            return [fault for fault in faults if not any(_coincide(fault, gap) for gap in gaps)]
        sent = sample_faults(self._under("immediate"), self.run.audio)
        for fault in faults:
            if not any((other.kind, other.line) == (fault.kind, fault.line) for other in sent):
                fault.blame = "client"
        return faults + [fault for fault in sent if fault.kind == "stale_audio"]

    @cached_property
    def result(self) -> Result:
        result, records = super().result, self.run.records
        stamp = next((record.build for record in records if isinstance(record, PageStamp)), None)
        concealments = sum(gap.kind == "concealment" for gap in self._concealed)
        return msgspec.structs.replace(
            result,
            build=Builds(result.build.agent, stamp or "not shown"),
            counters=msgspec.structs.replace(result.counters, concealments=concealments),
            webrtc=self._webrtc,
            notes=[*result.notes, *self._notes(overlaps=result.counters.overlapping_chunks > 0)],
        )

    @property
    def heard_rate(self) -> int:
        return RATE

    def loudspeaker(self) -> NullDevice:
        tap, starts_ms = (
            self.run.tap,
            np.arange(0.0, self.call.end_ms, _BLOCK_MS).tolist() if self.run.tap else [],
        )
        blocks = [Played(Chunk(_BLOCK_MS), None, at_ms, at_ms, at_ms + _BLOCK_MS) for at_ms in starts_ms]
        return NullDevice(
            blocks,
            lambda block: (
                tap.read(round(block.start_ms * PER_MS), round(_BLOCK_MS * PER_MS))
                if tap
                else np.empty(0, np.int16)
            ),
            RATE,
        )

    @cached_property
    def _webrtc(self) -> dict[str, float] | None:
        return concealment.totals(self.run.records)

    @cached_property
    def _concealed(self) -> list[Gap]:
        gaps = concealment.concealed_gaps(self.run.records, self.heard)
        return [gap for gap in gaps if gap.at_ms < self.call.end_ms]

    @cached_property
    def _slips(self) -> list[Stall]:
        return [Stall(r.at_ms, r.duration_ms) for r in self.run.records if isinstance(r, Slip) and r.sounding]

    def _stalls(self) -> list[Stall]:
        slips = [Stall(r.at_ms, r.duration_ms) for r in self.run.records if isinstance(r, Slip)]
        stalls = rig.stalls_of(self.run.records)
        # A freeze of the whole machine shows in the gate and in each of the page's clocks. It counts once.
        for slip in sorted(slips, key=lambda slip: -slip.duration_ms):
            if not any(_coincide(slip, s) and s.duration_ms > slip.duration_ms / 2 for s in stalls):
                stalls.append(slip)
        return sorted(stalls, key=lambda stall: stall.at_ms)

    def _timing_faults(self) -> list[Fault]:
        call, faults = self.call, timing_faults(self.call)
        blame.blame_page(self.heard, self.run.received, faults)
        over_caller = [fault for fault in faults if fault.kind == "overlap" and fault.blame is None]
        if over_caller and not self.heard.call.by_sound:
            prompt = {
                fault.line for fault in timing_faults(self._under("immediate")) if fault.kind == "overlap"
            }
            for fault in over_caller:
                fault.blame = None if fault.line in prompt else "client"
        for gap in (gap for gap in self._concealed if gap.kind == "underrun"):
            line = call.turn_of(gap.reply, gap.at_ms).number
            message = (
                f"the voice broke off for {span(gap.duration_ms)} at {clock(gap.at_ms)}, in {reply_to(line)}: "
                "its packets were lost or late, and the browser made up for them"
            )
            faults = [
                fault
                for fault in faults
                if fault.kind != "underrun" or fault.blame == "agent" or not _coincide(fault, gap)
            ]
            faults.append(
                Fault("underrun", gap.at_ms, gap.duration_ms, line, message, gap.reply, blame="agent")
            )
        own = page_faults(self.run, self.heard)
        return faults + [fault for fault in own if self.heard.pieces or fault.kind == "stale_build"]

    def _unshaped_faults(self) -> list[Fault] | None:
        if self.heard.call.by_sound or not self.run.profile.shapes:
            return None
        return timing_faults(
            under_player(self.call, self.run.received, "immediate", rig.stalls_of(self.run.records))
        )

    def _doubt(self, faults: list[Fault], stalls: list[Stall]) -> str | None:
        run, heard = self.run, self.heard
        slipped_ms = {record.at_ms for record in run.records if isinstance(record, Slip)}
        for fault in faults:
            if fault.kind == "rig_stall" and fault.at_ms in slipped_ms:
                fault.message = f"the browser fell {span(fault.duration_ms)} behind at {clock(fault.at_ms)}"
        if any(fault.kind in ("stale_build", "overload") for fault in failing(faults)):
            return None
        sent_ms = sum(speech_ms(one.chunk) for one in heard.deliveries.all)
        heard_ms = sum(piece.end_ms - piece.start_ms for piece in heard.pieces)
        # Only an agent that is known to have sent no speech can fail on an empty tap.
        if not heard_ms and (sent_ms or heard.call.by_sound or not failing(faults)):
            reached = f", though {span(sent_ms)} of speech reached it" if sent_ms else ""
            return f"the page played nothing that the tap could hear{reached}"
        if heard_ms and not sent_ms and not heard.call.by_sound:
            return (
                f"the page played sound, but no `{run.settings.protocol}` speech came on its WebSocket. Correct "
                "`agent.protocol` or `client.socket`, or drop the protocol to judge by sound alone"
            )
        shaped_bytes = sum(record.bytes for record in run.received if record.raw == OPAQUE)
        if run.profile.shapes and shaped_bytes < heard_ms * _LEAST_BYTES_PER_MS and not sent_ms:
            return (
                f"the page's audio did not come over a WebSocket, so the profile `{run.settings.profile}` "
                "did not act on it. Gate this page on `clean`"
            )
        return blame.doubt(heard, faults, stalls, self._slips)

    def _compares_players(self) -> bool:
        return bool(self.heard.deliveries.all)

    def _under(self, player: str) -> Call:
        return under_player(self.call, self.run.received, player)

    def _notes(self, *, overlaps: bool) -> list[str]:
        notes, pieces = [], self.heard.pieces
        if errors := [record for record in self.run.records if isinstance(record, PageError)]:
            notes.append(f"the page logged {counted(len(errors), 'error')}, first: {errors[0].message[:200]}")
        heard_ms = sum(piece.end_ms - piece.start_ms for piece in pieces)
        found_ms = sum(piece.end_ms - piece.start_ms for piece in pieces if piece.place_ms is not None)
        if self.heard.deliveries.all and found_ms < heard_ms / 2 and not overlaps:
            notes.append(
                f"only {found_ms / heard_ms:.0%} of what the page played was found in what it received, so "
                "sound alone decided the rest. Check that `agent.rate` is the rate that the page plays at"
            )
        return notes


def _coincide(one: Fault | Stall, other: Gap | Stall) -> bool:
    return one.at_ms < other.at_ms + other.duration_ms + 50 and other.at_ms < one.at_ms + one.duration_ms + 50
