"""Providers that need no model and no key: they follow pipeline.script and play its recordings."""

import json
from collections import deque
from collections.abc import Iterable
from functools import cache, partial
from pathlib import Path

import soundfile

from pipeline import script
from pipeline.audio import Clip
from pipeline.cast import Character
from pipeline.events import ToolCall
from pipeline.jobs import Steps, Wait
from pipeline.providers.base import Hearing, Request, Tool
from player.codecs import Samples

SPEECH = Path(__file__).parent.parent / "speech"


@cache
def recordings() -> dict[str, Clip]:
    """Each sentence of the script, by its text."""
    index = json.loads((SPEECH / "index.json").read_text())
    return {text: Clip(*soundfile.read(SPEECH / name, dtype="int16")) for name, text in index.items()}


class ListedTranscriber:
    """Understands nothing: it gives the listed transcripts, one for each utterance, and then no words."""

    def __init__(self, transcripts: Iterable[str]) -> None:
        self._transcripts = deque(transcripts)

    def prepare(self) -> Steps[None]:
        yield None

    def listen(self, caller: str) -> Hearing:
        return self

    def feed(self, frame: Samples, voiced: bool) -> str:
        return ""

    def finish(self) -> Steps[str]:
        yield self._transcripts.popleft() if self._transcripts else ""

    def cancel(self) -> None:
        """There is no work under way to stop."""


class ScriptedReplier:
    """Replies from the script, by the number of the line."""

    def __init__(self, think_ms: float, *, short_greeting: bool = False) -> None:
        self._think_ms = think_ms
        self._greeting = script.Answer(script.GREETING.sentences[-1:]) if short_greeting else script.GREETING

    def reply(self, request: Request) -> Steps[str | ToolCall]:
        answers = script.COLLEAGUE_ANSWERS if request.character.seat else script.ANSWERS
        answer = answers[(request.line - 1) % len(answers)]
        if request.arrival and not request.character.seat:
            answer = self._greeting
        elif request.arrival:
            answer = answers[0]
        if request.rounds:
            yield from answer.after_tool
            return
        yield Wait(self._think_ms)
        yield from answer.sentences
        if answer.tool:
            yield ToolCall(answer.tool)


class RecordedVoice:
    """Plays the script's recorded sentences."""

    def speak(self, text: str, character: Character) -> Steps[Clip]:
        yield recordings()[text]


def scripted_tools(tool_time_ms: float) -> dict[str, Tool]:
    """Make the tools that the script calls."""

    def run(output: str, arguments: str) -> Steps[str]:
        yield Wait(tool_time_ms)
        yield output

    slots = '{"free": ["Tuesday 10:00", "Tuesday 15:00", "Thursday from 9:00"]}'
    return {
        "check_calendar": Tool("List the workshop's free times.", partial(run, slots)),
        "book_visit": Tool("Book the agreed time.", partial(run, '{"booked": true}'), needs_permission=True),
        "send_text": Tool(
            "Text the caller the details.", partial(run, '{"sent": true}'), needs_permission=True
        ),
    }
