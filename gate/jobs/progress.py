"""What a call is doing, on standard error: a live status line on a terminal, plain lines anywhere else."""

import contextlib
import os
import shutil
import sys

import click

from gate.call.engine import Call
from gate.config.plan import Plan
from gate.model.result import Result, closing_lines
from gate.model.wording import clock, counted, printable, span
from gate.store.builds import client_build

_COLOURS = {"pass": "green", "fail": "red", "inconclusive": "yellow"}
_REFRESH_MS = 200.0
# After this much silence, or this much speech, say what the caller is waiting for.
_LONG_WAIT_MS, _LONG_SPEECH_MS = 6000.0, 14_000.0
_AWAITED = {
    "answer": "the agent to answer",
    "text": "the agent's tool to end, and the words that follow it",
    "done": "the agent to call its reply done",
    "heard": "the agent to stop speaking",
    "quiet": "the agent to stay quiet",
}


class Progress:
    """Prints the course of a call, and its verdict."""

    def __init__(self, *, quiet: bool = False, live: bool = True, label: str = "") -> None:
        self._quiet = quiet
        self.live = (
            live and sys.stderr.isatty() and os.environ.get("TERM") != "dumb" and not os.environ.get("CI")
        )
        self._label = label
        self._status_shown = False
        self._plan: Plan | None = None
        self._next_ms = self._said_ms = 0.0
        self._lines = 0
        self._told: set[object] = set()
        self._underruns = self._breaks = 0

    def for_worker(self, label: str) -> "Progress":
        """For one of several calls that share the terminal."""
        return Progress(quiet=self._quiet, live=False, label=label)

    def say(self, text: str) -> None:
        """Print one line."""
        self._write(f"{printable(self._label + text)}\n")

    def status(self, text: str) -> None:
        """A line that the next one replaces. It is shown on a terminal only."""
        if self.live:
            self._write(click.style(printable(text)[: shutil.get_terminal_size().columns - 1], dim=True))
            self._status_shown = True

    def _write(self, text: str) -> None:
        if not self._quiet:
            wipe = "\r\x1b[K" if self._status_shown else ""
            self._status_shown = False
            with contextlib.suppress(OSError):  # a closed pipe must not cost the call
                click.echo(
                    wipe + (click.unstyle(text) if os.environ.get("NO_COLOR") else text), err=True, nl=False
                )

    def dialling(self, plan: Plan) -> None:
        """Announce a new call."""
        self._plan, self._next_ms, self._lines, self._told = plan, 0.0, 0, set()
        self._underruns = self._breaks = 0
        self._said_ms = 0.0
        settings = plan.settings
        self.say(
            f"{settings.scenario}: calling {settings.agent} ({settings.protocol}) over {settings.profile}, "
            f"seed {settings.seed}, player {settings.player}"
        )

    def tick(self, call: Call, now_ms: float) -> None:
        """Print what has happened in the call since the last tick."""
        if self._quiet or now_ms < self._next_ms or self._plan is None:
            return
        self._next_ms = now_ms + _REFRESH_MS
        blank = self._plan.secrets.blank
        builds = f"agent {blank(call.stamp or '?')[:40]}, client {client_build()}"
        if call.stamp and "stamp" not in self._told:
            self._told.add("stamp")
            self.say(f"  {clock(now_ms)}  builds  {builds}")
        for reply in call.replies.all[-4:]:
            worded = not reply.open or "text" not in call.signals or reply.last_heard_ms < now_ms
            if reply.first_heard_ms <= now_ms and worded and reply not in self._told:
                self._told.add(reply)
                self._said_ms = now_ms
                self.say(
                    f"  {clock(reply.first_heard_ms)}  agent   {blank(reply.text.strip())[:200] or '(speaks)'}"
                )
        for turn in call.turns[self._lines + 1 :]:
            self._lines, self._said_ms = turn.number, turn.spoken_ms
            self.say(
                f"  {clock(turn.start_ms)}  line {turn.number:<2} {turn.line.text[:200] if turn.line else ''}"
            )
        spoke_ms = min(call.player.speech_until_ms, self._said_ms + _LONG_SPEECH_MS)
        if now_ms >= max(self._said_ms, spoke_ms) + _LONG_WAIT_MS:
            self._said_ms = now_ms
            self.say(f"  {clock(now_ms)}  {_doing(call, now_ms)}")
        if self.live:
            if len(call.player.breaks) > self._breaks:
                self._underruns += sum(gap.kind == "underrun" for gap in call.gaps(self._breaks))
                self._breaks = len(call.player.breaks)
            buffered = f"buffer {span(call.player.depth_ms(now_ms))}"
            underruns = counted(self._underruns, "underrun")
            self.status(f"{clock(now_ms)} | {builds} | {underruns} | {buffered} | {_doing(call, now_ms)}")

    def verdict(self, result: Result) -> None:
        """Print the closing summary."""
        first, *rest = closing_lines(result)
        word, _, sentence = first.partition(" ")
        headline = click.style(word, fg=_COLOURS[result.verdict], bold=True)
        self._write("\n".join([f"{printable(self._label)}{headline} {sentence}", *rest, ""]))


def _doing(call: Call, now_ms: float) -> str:
    turn = call.turns[-1]
    if turn.line and now_ms < turn.spoken_ms:
        return f"speaking line {turn.number} of {len(call.settings.lines)}"
    if not call.ready:
        return "waiting for the agent to open the session"
    if call.waiting.is_on_hold:
        return "waiting for the music, typing or ringing to end"
    if not turn.line and not turn.answers:
        return "waiting for a greeting"
    unmet = (what for name, what in _AWAITED.items() if turn.met.get(name, 0.0) > now_ms)
    return f"waiting for {next(unmet, 'the next line to be due')}"
