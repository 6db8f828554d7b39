"""Finds saved runs, judges each again from its timeline, and rewrites the files that are made from it."""

import contextlib
import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

from gate.judge.verdict import Judgement
from gate.model.errors import InputError
from gate.model.records import FORMAT
from gate.model.result import Builds, Counters, Result
from gate.report.files import write_outputs, write_report, write_result
from gate.report.signoff import Signoff, Standing, handover_obstacles, is_own_recording, rejections, standings
from gate.store.files import TIMELINE
from gate.store.run import open_run
from gate.store.search import find_run, find_runs


@dataclass(frozen=True)
class Entry:
    """All that is kept of a run once it is closed."""

    result: Result  # of a damaged run: an inconclusive stand-in, whose summary names the damage
    notes: list[Standing] = field(default_factory=list)
    obstacles: list[str] = field(default_factory=list)  # to handover
    unwritten: str | None = None  # why its files could not be rewritten
    damaged: bool = False

    @property
    def listeners(self) -> list[str]:
        """The names of those who signed it off."""
        return [s.note.by for s in self.notes if s.note and not s.void and not s.note.rejected]

    @property
    def rejections(self) -> list[Signoff]:
        """The notes of the listeners who rejected it."""
        return rejections(self.notes)

    @property
    def state(self) -> str:
        """Its verdict, unless it is `damaged` or `rejected`."""
        return "damaged" if self.damaged else "rejected" if self.rejections else self.result.verdict

    @property
    def is_call(self) -> bool:
        """Whether it is a call that playgate placed or replayed."""
        return not self.damaged and self.result.protocol not in ("recording", "capture")


def holds_runs(argument: str) -> bool:
    """Tell whether it names a folder to search, rather than one run."""
    return argument != "last" and os.path.isdir(argument) and not os.path.lexists(Path(argument) / TIMELINE)


def judge_all(arguments: Iterable[str], *, rebuild: bool) -> Iterator[Entry]:
    """Judge each run that is named, once. With `rebuild`, also rewrite its result, recording and report."""
    seen = set()
    for argument in arguments:
        try:
            folders = find_runs(Path(argument)) if holds_runs(argument) else [find_run(argument)]
            if not folders:
                raise InputError(f"there is no run in or below {argument}: no folder has a {TIMELINE}")
        except (InputError, OSError) as error:
            yield unreadable(Path(argument), str(error))
            continue
        for folder in folders:
            if (place := folder.resolve()) not in seen:
                seen.add(place)
                yield _judge(folder, rebuild)


def _judge(folder: Path, rebuild: bool) -> Entry:
    try:
        with contextlib.closing(open_run(folder)) as run:
            judgement = Judgement(run)
            result, unwritten = judgement.result, rewrite(judgement) if rebuild else None
            notes = standings(judgement)
            return Entry(result, notes, handover_obstacles(judgement, notes), unwritten)
    except InputError as error:
        return unreadable(folder, str(error))
    except (
        Exception
    ) as error:  # an edited timeline can break any assumption, and must not cost the other runs
        return unreadable(folder, f"{folder} could not be judged ({type(error).__name__}: {error})"[:500])


def rewrite(judgement: Judgement) -> str | None:
    """Call `write_outputs`, but keep a heard.wav that somebody signed: ours could differ in its last bits."""
    if all(standing.void for standing in standings(judgement)) or not is_own_recording(judgement):
        return write_outputs(judgement)
    try:
        write_result(judgement)
        write_report(judgement)
    except OSError as error:
        return f"could not write into {judgement.run.dir}: {error.strerror}"
    return None


def unreadable(folder: Path, message: str) -> Entry:
    """Return the entry for a run or a file that could not be opened, with the reason."""
    result = Result(
        format=FORMAT,
        verdict="inconclusive",
        summary=message,
        run_dir=str(folder),
        scenario=folder.name or str(folder),
        agent="",
        protocol="",
        profile="damaged",
        seed=0,
        player="none",
        build=Builds(None, "unknown"),
        unobservable=[],
        counters=Counters(*[0] * len(Counters.__struct_fields__)),
        turns=[],
        findings=[],
        other_players=[],
        webrtc=None,
        notes=[],
        started="",
        duration_ms=0.0,
        take=1,
        parallel=1,
        replay_of=None,
        command="",
    )
    return Entry(result, [], ["it could not be opened"], damaged=True)
