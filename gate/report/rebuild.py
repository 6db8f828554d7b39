"""Finds saved runs, judges each again from its timeline, and rewrites the files that are made from it."""

import contextlib
import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from gate.judge.verdict import Judgement
from gate.model.errors import InputError
from gate.model.records import FORMAT
from gate.model.result import Builds, Counters, Result
from gate.report.files import write_outputs, write_report, write_result
from gate.report.signoff import Standing, handover_obstacles, is_own_recording, standings
from gate.store.folder import TIMELINE, find_run, find_runs, open_run


@dataclass(frozen=True)
class Entry:
    """All that is kept of a run once it is closed."""

    result: Result  # of a damaged run: an inconclusive stand-in, whose summary names the damage
    notes: list[Standing]
    obstacles: list[str]  # to handover
    unwritten: str | None = None  # why its files could not be rewritten
    damaged: bool = False

    @property
    def listeners(self) -> list[str]:
        return [standing.note.by for standing in self.notes if standing.note and not standing.void]


def holds_runs(argument: str) -> bool:
    """Whether it names a folder to search, rather than one run."""
    return argument != "last" and os.path.isdir(argument) and not os.path.lexists(Path(argument) / TIMELINE)


def rebuild_all(arguments: Iterable[str]) -> Iterator[Entry]:
    """A run that is named twice counts once."""
    seen = set()
    for argument in arguments:
        try:
            folders = find_runs(Path(argument)) if holds_runs(argument) else [find_run(argument)]
            if not folders:
                raise InputError(f"there is no run in or below {argument}: no folder has a {TIMELINE}")
        except (InputError, OSError) as error:
            yield _damaged(Path(argument), str(error))
            continue
        for folder in folders:
            if (place := folder.resolve()) not in seen:
                seen.add(place)
                yield _rebuild(folder)


def _rebuild(folder: Path) -> Entry:
    try:
        with contextlib.closing(open_run(folder)) as run:
            judgement = Judgement(run)
            result, unwritten = judgement.result, rewrite(judgement)
            notes = standings(judgement)
            return Entry(result, notes, handover_obstacles(judgement, notes), unwritten)
    except InputError as error:
        return _damaged(folder, str(error))
    except (
        Exception
    ) as error:  # an edited timeline can break any assumption, and must not cost the other runs
        return _damaged(folder, f"{folder} could not be judged ({type(error).__name__}: {error})"[:500])


def rewrite(judgement: Judgement) -> str | None:
    """As `write_outputs`, but the very file that somebody signed off stays: ours could differ in its last bits."""
    if all(standing.void for standing in standings(judgement)) or not is_own_recording(judgement):
        return write_outputs(judgement)
    try:
        write_result(judgement)
        write_report(judgement)
    except OSError as error:
        return f"could not write into {judgement.run.dir}: {error.strerror}"
    return None


def _damaged(folder: Path, message: str) -> Entry:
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
