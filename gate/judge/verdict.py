"""From a saved run to its verdict. Live calls, replays and reports all come through here."""

from dataclasses import dataclass
from functools import cached_property
from statistics import median

import msgspec
import numpy as np

from gate.call.engine import Call
from gate.call.tracks import agent_track
from gate.checks import timing_faults
from gate.checks.gaps import gaps_of
from gate.checks.interruptions import untested
from gate.checks.latency import waits
from gate.checks.samples import sample_faults
from gate.checks.turns import maybe_answered
from gate.events import AgentError, Closed
from gate.evidence.replay import AgentArrivals, Replay, as_recorded
from gate.judge import counters as measures
from gate.judge import stalls as rig
from gate.judge.blame import assign_blame
from gate.judge.summary import sentence
from gate.model.findings import Fault, failing, weigh
from gate.model.records import FORMAT, Note, Stall
from gate.model.result import Builds, Finding, PlayerResult, Result, Verdict
from gate.model.settings import Settings
from gate.store.folder import Run
from netem import Profile, load_profile
from player.device import NullDevice
from player.jitter import JitterBuffer
from player.rules import Rule

_PLAYERS = ("content", "fixed:300ms", "immediate")
_SILENT_AGENT_RATE = 16_000


@dataclass
class Judgement:
    run: Run

    def __new__(cls, run: Run | None = None) -> "Judgement":
        if cls is Judgement and run is not None and run.settings.transport == "browser":
            from gate.judge.page_verdict import PageJudgement

            return object.__new__(PageJudgement)
        return object.__new__(cls)

    @cached_property
    def call(self) -> Call:
        return as_recorded(self.run)

    @cached_property
    def tape(self) -> AgentArrivals:
        return AgentArrivals.cut(self.run, self.call)

    @cached_property
    def undoubted_tape(self) -> AgentArrivals:
        """For replays: a freeze of the gate is taken out, so that it does not pass for the agent's pacing."""
        return rig.without_freezes(self.tape, rig.stalls_of(self.run.records))

    @cached_property
    def sample_faults(self) -> list[Fault]:
        """They lie in the audio itself, and so are the same on every network and player."""
        return sample_faults(self.call, self.run.audio)

    @property
    def replayable(self) -> bool:
        return self.run.settings.transport in ("websocket", "webrtc")

    @property
    def heard_rate(self) -> int:
        return audio.rate if (audio := self.run.audio) else _SILENT_AGENT_RATE

    def loudspeaker(self) -> NullDevice:
        """A new track of the agent as heard, gaps included."""
        read = self.run.audio.read if self.run.audio else lambda *_: np.empty(0, np.int16)
        return agent_track(self.call, read, self.heard_rate)

    def settings_with(
        self, *, profile: Profile | None = None, player: str | None = None, seed: int | None = None
    ) -> Settings:
        """The run's settings, for a replay."""
        old = self.run.settings
        new = msgspec.structs.replace(
            old, player=player or old.player, seed=old.seed if seed is None else seed
        )
        if profile is not None:
            new.profile, new.link = profile.name, profile.to_dict()
        new.stop_unobservable |= new != old
        return new

    def faults_of(self, call: Call) -> list[Fault]:
        """Of this call or a replay of it."""
        return weigh([*timing_faults(call), *map(Fault.copy, self.sample_faults)], call.settings.limits)

    @cached_property
    def result(self) -> Result:
        run, call, settings = self.run, self.call, self.run.settings
        stalls, own = self._stalls(), self._timing_faults()
        faults = weigh(
            [*own, *map(Fault.copy, self.sample_faults), *rig.rig_warnings(call, stalls)], settings.limits
        )
        assign_blame(call, faults, self._unshaped_faults() if faults else None)
        reason = self._nothing_to_judge() or self._doubt(faults, stalls)
        if reason is None and not failing(faults):
            reason = self._left_open()
        verdict: Verdict = "inconclusive" if reason else "fail" if failing(faults) else "pass"
        findings = [_finding(fault) for fault in sorted(faults, key=lambda fault: fault.at_ms)]
        counters = measures.count(run, call, faults)
        return Result(
            format=FORMAT,
            verdict=verdict,
            summary=sentence(settings, findings, counters, reason),
            run_dir=str(run.dir),
            scenario=settings.scenario,
            agent=settings.agent,
            protocol=settings.protocol,
            profile=settings.profile,
            seed=settings.seed,
            player=settings.player,
            build=Builds(call.stamp, run.header.client_build),
            unobservable=measures.unobservable(call),
            counters=counters,
            turns=measures.turn_results(run, call),
            findings=findings,
            other_players=self._other_players(),
            webrtc=call.player.stats() if isinstance(call.player, JitterBuffer) else None,
            notes=[record.message for record in run.records if isinstance(record, Note)],
            started=run.header.started,
            duration_ms=round(call.end_ms, 1),
            take=settings.take,
            parallel=settings.parallel,
            replay_of=settings.replay_of,
            command=run.header.command,
        )

    def _stalls(self) -> list[Stall]:
        return rig.stalls_of(self.run.records)

    def _timing_faults(self) -> list[Fault]:
        return timing_faults(self.call) if self.run.settings.transport != "recording" else []

    def _doubt(self, faults: list[Fault], stalls: list[Stall]) -> str | None:
        return rig.doubt(self.call, faults, stalls, self.tape, self._faults_on) if self.replayable else None

    def _faults_on(self, tape: AgentArrivals) -> list[Fault]:
        return self.faults_of(Replay(tape, self.run.settings, self.run.profile).run())

    def _unshaped_faults(self) -> list[Fault] | None:
        if not self.replayable or not self.run.profile.shapes:
            return None
        clean = load_profile("clean")
        settings = self.settings_with(profile=clean)
        settings.stop_unobservable = self.run.settings.stop_unobservable
        return timing_faults(Replay(self.tape, settings, clean).run())

    def _nothing_to_judge(self) -> str | None:
        call, ended = self.call, self.run.ended
        if ended.outcome != "complete":
            return ended.message or "the call was broken off"
        errors = [seen.event.message for seen in call.events if isinstance(seen.event, AgentError)]
        said = f": {errors[-1][:300]}" if errors else ""
        if call.closed and len(call.turns) <= 2 and not call.player.played:
            closed = call.closed.event
            assert isinstance(closed, Closed)
            heard_caller = len(call.turns) == 2 and call.closed.arrived_ms > call.turns[1].voiced_to_ms
            if not heard_caller and (errors or not closed.orderly or not call.ready):
                return f"the agent closed the connection before the call began ({closed.describe()}){said}"
        if not call.ready:
            return f"the agent never finished the `{call.settings.protocol}` handshake{said}"
        return None

    def _compares_players(self) -> bool:
        return self.replayable and bool(self.call.player.played)

    def _under(self, player: str) -> Call:
        return Replay(self.undoubted_tape, self.settings_with(player=player), self.run.profile).run()

    def _left_open(self) -> str | None:
        """Why a call with no failing fault is still no pass."""
        if turns := untested(self.call):
            return (
                f"line {turns[0].number} was to interrupt, but found nothing playing. Shorten its `interrupt`"
            )
        for turn in self.call.turns:
            if maybe_answered(self.call, turn):
                return (
                    f"the agent spoke after calling {turn.open_tools[0]!r} for line {turn.number}, but never showed "
                    "a result, so the tool may have hung. If a `realtime` relay hides results, set "
                    "`agent.options: {hidden_results: true}`"
                )
        return None

    def _other_players(self) -> list[PlayerResult]:
        settings = self.run.settings
        if not self._compares_players():
            return []
        others = []
        for name in ("jitter", *_PLAYERS) if settings.transport == "webrtc" else _PLAYERS:
            if settings.page or Rule.parse(name) != Rule.parse(settings.player):
                call = self._under(name)
                gaps_ms = [gap.duration_ms for gap in gaps_of(call) if gap.kind == "underrun"]
                waits_ms = [wait_ms for _, wait_ms in waits(call)]
                typical_ms = round(median(waits_ms), 1) if waits_ms else None
                others.append(PlayerResult(name, len(gaps_ms), round(sum(gaps_ms) + 0.0, 1), typical_ms))
        return others


def _finding(fault: Fault) -> Finding:
    assert fault.severity and fault.blame
    at_ms, duration_ms = round(fault.at_ms + 0.0, 1), round(fault.duration_ms + 0.0, 1)
    return Finding(fault.kind, fault.severity, at_ms, duration_ms, fault.line, fault.blame, fault.message)
