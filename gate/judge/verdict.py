"""The one judge: from a saved run of any sort to its verdict."""

from functools import cached_property
from typing import NamedTuple

from gate.checks import check_timing, timing_faults
from gate.checks import page as page_checks
from gate.checks.endings import closed_on_cut_word
from gate.checks.samples import check_sound
from gate.checks.voice import drowned_out
from gate.evidence.direct import DirectCall
from gate.evidence.sources import source_of
from gate.evidence.stalls import Backlog
from gate.judge import counters, inconclusive, packets, page_blame, players, recorded, stalls
from gate.judge.blame import assign_blame
from gate.judge.hearing import Hearing
from gate.judge.summary import sentence
from gate.judge.underruns import explain_underruns
from gate.model.findings import Fault, Found, Unchecked, failing, faults_in, weigh
from gate.model.heard import HeardCall
from gate.model.result import Builds, Finding, Fix, Result
from gate.model.settings import Settings
from gate.store.run import Run


class _Decision(NamedTuple):
    """What settles the verdict."""

    timing: list[Found]
    faults: list[Fault]  # with their severity and blame
    unshaped: HeardCall | None  # the call without the shaper, if blame needed it
    reason: str | None  # why the call is inconclusive
    spoiled: bool  # that reason is a stall of the test machine


class Judgement:
    """A saved run, the call that it holds, and the result. Each is worked out when it is first asked for."""

    def __init__(self, run: Run) -> None:
        self.run = run
        self.source = source_of(run)

    @property
    def call(self) -> HeardCall:
        """The call as it was heard."""
        return self.source.heard

    @property
    def direct(self) -> DirectCall:
        """The source, for a run that is known to be `replayable`."""
        assert isinstance(self.source, DirectCall)
        return self.source

    @property
    def replayable(self) -> bool:
        """Whether the call can be replayed over another network."""
        return isinstance(self.source, DirectCall)

    @cached_property
    def sound_faults(self) -> list[Fault]:
        """The faults in the samples, unweighed. They take the longest to find."""
        return faults_in(self._in_sound)

    @property
    def is_inconclusive(self) -> bool:
        """Whether that is the verdict. It is known sooner than the whole `result`."""
        return self._decision.reason is not None

    def faults_of(self, replay: HeardCall) -> list[Fault]:
        """Find and weigh the faults of a replay. Those in the samples are the same as in the call itself."""
        faults = [*timing_faults(replay), *map(Fault.copy, self.sound_faults)]
        return weigh(faults, replay.settings.limits)

    @cached_property
    def _decision(self) -> _Decision:
        call, timing = self.call, self._in_timing()
        faults = [*faults_in(timing), *map(Fault.copy, self.sound_faults), *stalls.stall_warnings(call)]
        faults = weigh(faults, self.run.settings.limits)
        unshaped = self.source.without_shaper() if faults else None
        assign_blame(call, faults, timing_faults(unshaped) if unshaped else None)
        reason = inconclusive.nothing_to_judge(call) or inconclusive.page_not_heard(call, faults)
        reason = reason or drowned_out(call, failing(faults))
        stalled = (
            None
            if reason
            else stalls.inconclusive_reason(call, faults, self._failing_if if self.replayable else None)
        )
        reason = reason or stalled or (None if failing(faults) else inconclusive.left_open(call))
        return _Decision(timing, faults, unshaped, reason, spoiled=stalled is not None)

    @cached_property
    def result(self) -> Result:
        """The verdict, with all that was measured."""
        run, call, settings = self.run, self.call, self.run.settings
        timing, faults, unshaped, reason, spoiled = self._decision
        fix = self._fix(faults)
        explain_underruns(call, faults, unshaped or self._unbuffered or call, fix)
        packets.explain_real_network(call, faults)
        findings = [_finding(fault, settings) for fault in sorted(faults, key=lambda fault: fault.at_ms)]
        unchecked = list(
            dict.fromkeys(one for one in (*timing, *self._in_sound) if isinstance(one, Unchecked))
        )
        return Result(
            format=run.header.format,
            verdict="inconclusive" if reason else "fail" if failing(faults) else "pass",
            summary=sentence(call, findings, unchecked, reason),
            run_dir=str(run.dir),
            scenario=settings.scenario,
            agent=settings.agent,
            protocol=settings.protocol,
            profile=settings.profile,
            seed=settings.seed,
            player=settings.player,
            build=Builds(call.stamp, call.client_build),
            unobservable=counters.unobservable(call),
            counters=counters.count(call, faults),
            turns=[self._hearing.described(turn) for turn in counters.turn_results(call)],
            findings=findings,
            other_players=players.other_players(self.source),
            webrtc=call.rtp_stats,
            notes=list(call.notes),
            started=run.header.started,
            duration_ms=round(call.end_ms, 1),
            take=settings.take,
            parallel=settings.parallel,
            replay_of=settings.replay_of,
            command=run.header.command,
            unchecked=unchecked,
            fix=fix,
            label=settings.label,
            shard=settings.shard,
            retake_of=settings.retake_of,
            spoiled=spoiled,
        )

    @cached_property
    def _unbuffered(self) -> HeardCall | None:
        """What a page received, under a player that starts at once."""
        return self.source.under_player("immediate") if self.call.page else None

    def _in_timing(self) -> list[Found]:
        call, found = self.call, check_timing(self.call)
        if call.page:
            found = page_blame.blame_timing(call, call.page, found, self._unbuffered)
            return [*found, *page_checks.check(call)]
        return [recorded.reblamed(call, one) for one in found] if call.recorded else found

    @cached_property
    def _in_sound(self) -> list[Found]:
        call = self.call
        found = list(recorded.judge_sound(call, call.recorded)) if call.recorded else check_sound(call)
        if call.page:
            return self._hearing.with_words(page_blame.blame_sound(call, call.page, found, self._unbuffered))
        return self._hearing.with_words(
            list(packets.without_joints(call, [*closed_on_cut_word(call, found)]))
        )

    @cached_property
    def _hearing(self) -> Hearing:
        return Hearing(self.run, self.call)

    def _failing_if(self, backlog: Backlog) -> list[Fault]:
        return failing(self.faults_of(self.direct.without_stalls(backlog)))

    def _fix(self, faults: list[Fault]) -> Fix | None:
        wanted = any(fault.kind == "underrun" and fault.blame != "rig" for fault in faults)
        return players.smallest_fix(self.source) if wanted and self.replayable else None


def _finding(fault: Fault, settings: Settings) -> Finding:
    assert fault.severity and fault.blame
    at_ms, duration_ms = round(fault.at_ms + 0.0, 1), round(fault.duration_ms + 0.0, 1)
    message, advice = fault.words(settings)
    return Finding(
        fault.kind,
        fault.severity,
        at_ms,
        duration_ms,
        fault.line,
        fault.blame,
        message,
        advice,
        fault.cause.name,
    )
