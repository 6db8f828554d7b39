"""Plays a saved run aloud, and prints its transcript and findings as they are heard."""

import contextlib
import multiprocessing
import os
import shlex
import signal
import time
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from math import inf
from multiprocessing.connection import Connection
from pathlib import Path

import click
import msgspec
import numpy as np
import soundfile

from gate.jobs.progress import Progress
from gate.judge.verdict import Judgement
from gate.model.errors import InputError
from gate.model.result import Finding, grouped
from gate.model.wording import clock, counted, printable
from gate.store import timeline
from gate.store.files import AGENT_AUDIO, HEARD, REPORT, RESULT, TIMELINE, plain_file
from gate.store.run import open_run
from gate.store.search import find_run
from player.codecs import Resampler, Samples, to_samples
from player.sound_card import DeviceError, SoundCard, clock_ms

AROUND_MS = 2000.0  # played before and after a finding
_AHEAD_MS = 1500.0
# Nobody waits for a recording, and a break of this machine's making would pass for the agent's.
_DEVICE_BUFFER_MS = 240.0
# Evidence up to this size, a few minutes of call, is read before the sound starts. More is read meanwhile.
QUICK_BYTES = 8 << 20
_COLOURS = {"fail": "red", "warn": "yellow"}
_CHANNELS = {"agent": [0], "caller": [1], None: [0, 1]}


@dataclass(frozen=True, order=True)
class Cue:
    """A line to print when its moment is heard."""

    at_ms: float
    until_ms: float
    label: str
    text: str


class _Findings(msgspec.Struct):
    findings: list[Finding]


class Saved:
    """A run's sound and cues: from its finished files where it has them, else from its evidence."""

    def __init__(self, folder: Path) -> None:
        self.dir = folder
        self.one_sided = not timeline.read_header(self.file(TIMELINE)).settings.media.has_caller

    def file(self, name: str) -> Path:
        """Return the path of one of the run's files."""
        return plain_file(self.dir / name)

    @cached_property
    def _judgement(self) -> Judgement:
        return Judgement(open_run(self.dir))

    @cached_property
    def groups(self) -> list[list[Finding]]:
        """The findings, grouped and ordered as in the closing summary."""
        try:
            return grouped(msgspec.json.decode(self.file(RESULT).read_bytes(), type=_Findings).findings)
        except (OSError, ValueError, RecursionError):
            return grouped(self._judgement.result.findings)

    def finding(self, number: str) -> Finding:
        """Look a finding up. `2` is the worst of group 2, and `2.3` is the third of that group."""
        group, place = (int(part) for part in f"{number}.1".split(".")[:2])
        # Each finding once had a number of its own, so those past the last group go on through the others.
        others = [finding for found in self.groups for finding in found[1:]]
        if "." not in number and 0 < group - len(self.groups) <= len(others):
            return others[group - len(self.groups) - 1]
        if group > (count := len(self.groups)):
            remedy = f"Choose from 1 to {count}" if count else "Leave the option out to hear all of it"
            raise InputError(
                f"--finding {number}: {self.dir} has {counted(count, 'numbered finding')}. {remedy}"
            )
        if place > (count := len(self.groups[group - 1])):
            raise InputError(f"--finding {number}: the last of that group is {group}.{count}")
        return self.groups[group - 1][place - 1]

    def cues(self) -> Iterator[list[Cue]]:
        """Yield the transcript and then the findings, which take far longer if the run was never judged."""
        if not self.one_sided:
            call = self._judgement.call
            yield [
                Cue(turn.start_ms, turn.spoken_ms, f"line {turn.number}", turn.line.text)
                for turn in call.turns
                if turn.line
            ] + [
                Cue(reply.first_heard_ms, reply.last_heard_ms, "agent", _words(reply.speaker, reply.text))
                for reply in call.replies
                if reply.first_heard_ms <= call.end_ms
            ]
        yield [
            Cue(f.at_ms, f.at_ms + f.duration_ms, f.severity, f"{label} {f.kind} [{f.blame}]: {f.message}")
            for number, group in enumerate(self.groups, 1)
            for place, f in enumerate(group, 1)
            for label in [f"{number}.{place if group[1:] else ''}"]
        ]

    def sound(self, from_ms: float) -> tuple[int, float, Iterator[Samples]]:
        """Return its rate, its whole length, and its two channels in blocks from `from_ms` on."""
        with contextlib.suppress(soundfile.SoundFileError, OSError):
            with (path := self.file(HEARD)).open("rb") as file:
                info = soundfile.info(file)
            if info.channels == 2 and info.frames:
                start = min(round(from_ms * info.samplerate / 1000), info.frames)
                return info.samplerate, info.duration * 1000, _file_blocks(path, start)
        rate = self._judgement.source.rate
        blocks = _cut(self._judgement.source.blocks(), round(from_ms * rate / 1000), inf)
        return rate, self._judgement.call.end_ms, blocks

    def close(self) -> None:
        """Close the run's files."""
        if "_judgement" in self.__dict__:
            self._judgement.run.close()


def _words(speaker: str | None, text: str) -> str:
    return (f"{speaker}: " if speaker else "") + (text.strip() or "(speaks)")


def _file_blocks(path: Path, start: int) -> Iterator[Samples]:
    with path.open("rb") as file:
        yield from soundfile.blocks(file, 1 << 15, start=start, dtype="int16")


def _cut(blocks: Iterable[Samples], start: int, end: float) -> Iterator[Samples]:
    at = 0
    for block in blocks:
        if len(part := block[max(0, start - at) : int(min(len(block), end - at))]):
            yield part
        if (at := at + len(block)) >= end:
            return


def listen_to(run: str, device: str, finding: str | None, only: str | None, progress: Progress) -> bool:
    """Play a run, and return whether the device lasted to the end."""
    with contextlib.ExitStack() as stack:
        saved = stack.enter_context(contextlib.closing(Saved(find_run(run))))
        if saved.one_sided and only == "caller":
            raise InputError(f"--only caller: {saved.dir} is a checked recording, which has no caller")
        from_ms, to_ms = _around(saved.finding(finding)) if finding else (0.0, inf)
        rate, length_ms, blocks = saved.sound(from_ms)
        if not length_ms:
            raise InputError(f"{saved.dir} holds no sound: its call never began")
        from_ms, to_ms = min(from_ms, length_ms), min(to_ms, length_ms)
        script = stack.enter_context(contextlib.closing(_Script(saved, from_ms, progress)))
        try:
            card = stack.enter_context(contextlib.closing(SoundCard(device, _DEVICE_BUFFER_MS)))
        except DeviceError as error:
            raise InputError(f"{printable(str(error))}.\n{printable(_by_hand(saved, finding))}") from None
        side = f", the {only} alone," if only else ""
        progress.say(f"{saved.dir}: playing {clock(from_ms)} to {clock(to_ms)}{side} on {card.device.name}")
        blocks = _cut(blocks, 0, round((to_ms - from_ms) * rate / 1000))
        for heard_ms in _play(card, _mixed(blocks, only, Resampler(rate, card.feed.rate))):
            script.show(from_ms + heard_ms)
            progress.status(f"{clock(from_ms + heard_ms)} of {clock(length_ms)} | Ctrl-C stops")
        progress.status("")
        if card.lost:
            at = clock(from_ms + card.feed.heard_ms(clock_ms()))
            progress.say(f"the output device was lost at {at} ({card.lost}). {_by_hand(saved, finding)}")
            return False
        script.show(to_ms if to_ms < length_ms else inf, wait=True)
        return True


def _around(finding: Finding) -> tuple[float, float]:
    return max(0.0, finding.at_ms - AROUND_MS), finding.at_ms + finding.duration_ms + AROUND_MS


def _by_hand(saved: Saved, finding: str | None) -> str:
    heard, report = saved.dir / HEARD, saved.dir / REPORT
    how = f"open {heard} in any audio player, or {report} in a browser"
    if not (heard.exists() and report.exists()):
        how = f"run `playgate report {shlex.quote(str(saved.dir))}`, then {how}"
    place = f". Finding {finding} is at {clock(saved.finding(finding).at_ms)}" if finding else ""
    return f"To hear the run another way, {how}{place}"


def _mixed(blocks: Iterable[Samples], only: str | None, resampler: Resampler) -> Iterator[Samples]:
    for block in blocks:
        yield resampler.convert(to_samples(block[:, _CHANNELS[only]].sum(axis=1, dtype=np.float32)))
    yield resampler.convert(np.empty(0, np.int16), last=True)


def _play(card: SoundCard, blocks: Iterator[Samples]) -> Iterator[float]:
    """Keeps the card a little ahead, and yields how much has been heard, until all has or the card is lost."""
    feed = card.feed
    while not card.lost:
        heard_ms = feed.heard_ms(clock_ms())
        while feed.written_ms < heard_ms + _AHEAD_MS + card.latency_ms:
            if (block := next(blocks, None)) is not None:
                feed.write(block)
            elif heard_ms >= feed.written_ms - 0.01:
                return
            else:
                break
        yield heard_ms
        time.sleep(0.03)


class _Script:
    """Prints cues in time. A long run's come from another process, so that the sound waits for none of it."""

    def __init__(self, saved: Saved, from_ms: float, progress: Progress) -> None:
        self._from_ms = from_ms
        self._progress = progress
        self._cues: list[Cue] = []  # the next one last
        self._pipe: Connection | None = None
        self._reader = None
        evidence = [saved.file(name) for name in (TIMELINE, AGENT_AUDIO)]
        if sum(path.stat().st_size for path in evidence if path.exists()) <= QUICK_BYTES:
            self._add([cue for cues in saved.cues() for cue in cues])
            return
        context = multiprocessing.get_context("spawn")
        self._pipe, theirs = context.Pipe(duplex=False)
        self._reader = context.Process(target=_send_cues, args=(saved.dir, theirs), daemon=True)
        before = signal.signal(signal.SIGINT, signal.SIG_IGN)  # it inherits this: Ctrl-C is ours to handle
        try:
            self._reader.start()
        finally:
            signal.signal(signal.SIGINT, before)
            theirs.close()

    def _add(self, cues: list[Cue]) -> None:
        self._cues = sorted(self._cues + [cue for cue in cues if cue.until_ms >= self._from_ms], reverse=True)

    def show(self, heard_ms: float, *, wait: bool = False) -> None:
        """Print what is due. `wait` is for cues that are still being read."""
        while self._pipe and (wait or self._pipe.poll()):
            try:
                sent = self._pipe.recv()
            except EOFError:
                self.close()
            else:
                if isinstance(sent, str):
                    self._progress.say(f"warning: the transcript could not be read: {sent}")
                else:
                    self._add(sent)
        while self._cues and self._cues[-1].at_ms <= heard_ms:
            cue = self._cues.pop()
            line = printable(f"{clock(cue.at_ms):>8}  {cue.label:<8}{cue.text}")
            self._progress.status("")
            colour = None if os.environ.get("NO_COLOR") else _COLOURS.get(cue.label)
            click.echo(click.style(line, fg=colour) if colour else line)

    def close(self) -> None:
        if self._reader and self._pipe:
            self._reader.terminate()
            self._reader.join()
            self._pipe.close()
            self._pipe = None


def _send_cues(folder: Path, pipe: Connection) -> None:
    with contextlib.suppress(BrokenPipeError):
        try:
            for cues in Saved(folder).cues():
                pipe.send(cues)
        except InputError as error:
            pipe.send(str(error))
