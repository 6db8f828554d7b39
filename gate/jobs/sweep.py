"""One saved call over many networks: how often it fails, and the smallest buffer that holds."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ProcessPoolExecutor, wait
from dataclasses import dataclass, field, replace
from math import ceil
from pathlib import Path
from typing import Self

import msgspec

from gate.checks.latency import waits
from gate.jobs import workers
from gate.judge.verdict import Judgement
from gate.model.findings import Fault, failing
from gate.model.kinds import KINDS
from gate.report.rates import interval
from gate.store.run import open_run
from netem import Profile

BATCH_SEEDS = 10
# With less call time than this to replay, starting processes costs more than they save.
_WORTH_A_POOL_MS = 3_000_000


@dataclass
class Tally:
    """Whole numbers only, so that the sum is the same in any order."""

    seeds: int = 0
    failed: int = 0
    curable: list[int] = field(default_factory=list)  # seeds that failed in a way that a buffer might cure
    underruns: int = 0
    waits_ms: Counter[int] = field(default_factory=Counter)
    kinds: Counter[str] = field(default_factory=Counter)  # seeds that each kind failed
    worst: tuple[int, int, int, int] | None = None  # failed, underrun µs, failing findings, minus the seed

    def add(self, other: "Tally") -> None:
        """Add the counts of other seeds."""
        self.seeds += other.seeds
        self.failed += other.failed
        self.curable += other.curable
        self.underruns += other.underruns
        self.waits_ms.update(other.waits_ms)
        self.kinds.update(other.kinds)
        self.worst = max(filter(None, (self.worst, other.worst)), default=None)

    def wait_ms(self, share: float) -> float | None:
        """A percentile of voice-to-voice, over every turn of every seed."""
        rank = ceil(share * self.waits_ms.total())
        for wait_ms, turns in sorted(self.waits_ms.items()):
            if (rank := rank - turns) <= 0:
                return float(wait_ms)
        return None


class Row(msgspec.Struct):
    """The outcome of a sweep for one profile and one player."""

    profile: str
    player: str
    seeds: int
    failed: int
    fail_rate: float
    fail_rate_interval: tuple[float, float]  # Wilson's, at 95%
    mean_underruns: float
    voice_to_voice_p95_ms: float | None
    worst_seed: int
    failing_kinds: dict[str, int]

    @classmethod
    def of(cls, profile: str, player: str, tally: Tally) -> Self:
        """Sum a tally up."""
        assert tally.worst
        return cls(
            profile,
            player,
            tally.seeds,
            tally.failed,
            tally.failed / tally.seeds,
            interval(tally.failed, tally.seeds),
            tally.underruns / tally.seeds,
            tally.wait_ms(0.95),
            -tally.worst[3],
            dict(sorted(tally.kinds.items())),
        )


def tally_seeds(judgement: Judgement, profile: Profile, player: str, seeds: Sequence[int]) -> Tally:
    """Replay a call under each of these seeds, and count the outcomes."""
    tally = Tally()
    settings = judgement.direct.settings_with(profile=profile, player=player)
    for seed in seeds:
        changed = settings.stop_unobservable or seed != settings.seed
        seeded = msgspec.structs.replace(settings, seed=seed, stop_unobservable=changed)
        call = judgement.direct.replay(seeded, profile)
        faults = judgement.faults_of(call)
        failed = failing(faults)
        gaps_ms = [fault.duration_ms for fault in faults if fault.kind == "underrun"]
        tally.add(
            Tally(
                seeds=1,
                failed=int(bool(failed)),
                curable=[seed] if any(KINDS[fault.kind].buffer_may_cure for fault in failed) else [],
                underruns=len(gaps_ms),
                waits_ms=Counter(round(wait_ms) for _, wait_ms in waits(call)),
                kinds=Counter({fault.kind for fault in failed}),
                worst=(int(bool(failed)), round(sum(gaps_ms) * 1000), len(failed), -seed),
            )
        )
    return tally


class Sweeper:
    """Replays in this process, with workers on the other cores where that is quicker. The figures are the same."""

    def __init__(self, judgement: Judgement, replays: int, jobs: int | None = None) -> None:
        """`replays` is about how many are coming."""
        self.on_progress: Callable[[int], None] = lambda seeds_done: None
        self._judgement = judgement
        worth_it = replays * judgement.call.end_ms > _WORTH_A_POOL_MS
        self._jobs = jobs or (workers.cores() if worth_it else 1)
        self._pool: ProcessPoolExecutor | None = None

    def __enter__(self) -> Self:
        if self._jobs > 1:
            self._pool = workers.pool(self._jobs - 1, _open_in_worker, self._judgement.run.dir)
            for _ in range(self._jobs - 1):
                self._pool.submit(int)  # so that the workers start while this process judges the sound
        return self

    def __exit__(self, *_: object) -> None:
        if self._pool:
            self._pool.shutdown(cancel_futures=True)

    def sweep(
        self, profile: Profile, player: str, seeds: Sequence[int], *, name_seeds: bool = False
    ) -> Tally:
        """Without `name_seeds`, `curable` is left empty, so that memory does not grow with the seeds."""
        total, size = Tally(), min(BATCH_SEEDS, len(seeds) // (4 * self._jobs) + 1)
        batches = (seeds[at : at + size] for at in range(0, len(seeds), size))
        for tally in self._tallies(profile, player, batches):
            total.add(tally if name_seeds else replace(tally, curable=[]))
            self.on_progress(total.seeds)
        return total

    def _tallies(self, profile: Profile, player: str, batches: Iterator[Sequence[int]]) -> Iterator[Tally]:
        """Each worker has a batch to do and one waiting. This process does the others."""
        running: set[Future[Tally]] = set()
        for batch in batches:
            if self._pool and len(running) < 2 * (self._jobs - 1):
                sound_faults = self._judgement.sound_faults
                running.add(self._pool.submit(_tally_in_worker, sound_faults, profile, player, batch))
            else:
                yield tally_seeds(self._judgement, profile, player, batch)
                done, running = wait(running, 0)
                yield from (future.result() for future in done)
        yield from (future.result() for future in running)


_opened: list[Judgement] = []


def _open_in_worker(folder: Path) -> None:
    _opened.append(Judgement(open_run(folder)))


def _tally_in_worker(sound_faults: list[Fault], profile: Profile, player: str, seeds: Sequence[int]) -> Tally:
    _opened[0].sound_faults = sound_faults
    return tally_seeds(_opened[0], profile, player, seeds)
