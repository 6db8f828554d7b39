"""Runs every check over a call, and boils what they find down to one flaw for each cause."""

from collections.abc import Iterable
from dataclasses import replace

from gate.sound.check import Check
from gate.sound.click import Click, LoneClick
from gate.sound.clip import Clip, Flaw
from gate.sound.cuts import ClippedEnd, ClippedStart, Dropout, LoneSplice, Splices
from gate.sound.drone import Drone
from gate.sound.garbled import Garbled
from gate.sound.levels import LevelJump, Overdriven, TooQuiet
from gate.sound.repeat import Repeat
from gate.sound.voice import find_spans, is_clear
from gate.sound.voice_change import VoiceChange
from gate.sound.window import windows
from gate.sound.wrong_speed import WrongSpeed

# A check comes before those whose flaws it explains.
CHECKS: tuple[type[Check], ...] = (
    Garbled, Drone, Repeat, Dropout, Overdriven, TooQuiet, WrongSpeed, ClippedStart, ClippedEnd, Click, Splices,
    LoneClick, LoneSplice, LevelJump, VoiceChange,
)  # fmt: skip

_SAME_PLACE_MS = 40


def examine(clips: Iterable[Clip]) -> list[Flaw]:
    """Return the flaws of one call or recording, in order. Give the clips in the order that they were sent."""
    found: dict[Check, list[Flaw]] = {check(): [] for check in CHECKS}
    for index, clip in enumerate(clips):
        for window in windows(labelled(clip), index):
            for check, flaws in found.items():
                flaws += (flaw for flaw in check.hear(window) if window.owns(flaw))
    reported: list[Flaw] = []
    causes: dict[tuple[str, int], list[Flaw]] = {}
    for check, flaws in found.items():
        own = [
            flaw
            for flaw in (*flaws, *check.finish())
            if not any(_touch(flaw, cause) for cause in causes.get((flaw.kind, flaw.clip), ()))
        ]
        for run in _runs(own, check.joins_ms):
            for flaw in check.tell(run):
                reported.append(flaw)
                for kind in check.explains:
                    causes.setdefault((kind, flaw.clip), []).append(flaw)
    return sorted(reported, key=_place)


def labelled(clip: Clip) -> Clip:
    """Return the clip with its voice found, unless that was done during the call."""
    if clip.voice is not None:
        return clip
    spans = find_spans(clip.blocks(), clip.rate)
    voice = [(span.start_ms, span.end_ms) for span in spans if span.label == "voice"]
    return replace(clip, voice=voice, clear=is_clear(spans))


def has_speech(clip: Clip) -> bool:
    """Return whether there is anything to judge: a voice, or the static that garbled speech turns into."""
    clip = labelled(clip)
    return bool(clip.voice) or any(any(Garbled().hear(window)) for window in windows(clip))


def _place(flaw: Flaw) -> tuple[int, float]:
    return flaw.clip, flaw.at_ms


def _touch(flaw: Flaw, cause: Flaw) -> bool:
    return flaw.end_ms >= cause.at_ms - _SAME_PLACE_MS and flaw.at_ms <= cause.end_ms + _SAME_PLACE_MS


def _runs(flaws: list[Flaw], joins_ms: float) -> list[list[Flaw]]:
    runs: list[list[Flaw]] = []
    latest: dict[tuple[int, str], list[Flaw]] = {}
    for flaw in sorted(flaws, key=_place):
        run = latest.get((flaw.clip, flaw.cause.message))
        if run is None or flaw.at_ms - run[-1].end_ms > joins_ms:
            latest[flaw.clip, flaw.cause.message] = run = []
            runs.append(run)
        run.append(flaw)
    return runs
