"""What a call is doing, on standard error: a live status line on a terminal, plain lines anywhere else."""

import contextlib
import os
import shutil
import sys
from math import inf

import click

from gate.call.engine import Call
from gate.config.plan import Plan
from gate.model.result import Result, closing_lines
from gate.model.wording import clock, counted, printable, span
from gate.store.builds import client_build

_COLOURS = {"pass": "green", "fail": "red", "inconclusive": "yellow"}
_REFRESH_MS = 200.0


class Progress:
    def __init__(self, *, quiet: bool = False, live: bool = True, label: str = "") -> None:
        self._quiet = quiet
        self.live = (
            live and sys.stderr.isatty() and os.environ.get("TERM") != "dumb" and not os.environ.get("CI")
        )
        self._label = label
        self._status_shown = False
        self._plan: Plan | None = None
        self._next_ms = 0.0
        self._lines = 0
        self._told: set[object] = set()
        self._underruns = self._breaks = 0

    def for_worker(self, label: str) -> "Progress":
        """For one of several calls that share the terminal."""
        return Progress(quiet=self._quiet, live=False, label=label)

    def say(self, text: str) -> None:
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
        self._plan, self._next_ms, self._lines, self._told = plan, 0.0, 0, set()
        self._underruns = self._breaks = 0
        settings = plan.settings
        self.say(
            f"{settings.scenario}: calling {settings.agent} ({settings.protocol}) over {settings.profile}, "
            f"seed {settings.seed}, player {settings.player}"
        )

    def tick(self, call: Call, now_ms: float) -> None:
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
                self.say(
                    f"  {clock(reply.first_heard_ms)}  agent   {blank(reply.text.strip())[:200] or '(speaks)'}"
                )
        for turn in call.turns[self._lines + 1 :]:
            self._lines = turn.number
            self.say(
                f"  {clock(turn.start_ms)}  line {turn.number:<2} {turn.line.text[:200] if turn.line else ''}"
            )
        if self.live:
            if len(call.player.breaks) > self._breaks:
                self._underruns += sum(gap.kind == "underrun" for gap in call.gaps(self._breaks))
                self._breaks = len(call.player.breaks)
            buffered = f"buffer {span(call.player.depth_ms(now_ms))}"
            underruns = counted(self._underruns, "underrun")
            self.status(f"{clock(now_ms)} | {builds} | {underruns} | {buffered} | {_doing(call, now_ms)}")

    def verdict(self, result: Result) -> None:
        first, *rest = closing_lines(result)
        word, _, sentence = first.partition(" ")
        headline = click.style(word, fg=_COLOURS[result.verdict], bold=True)
        self._write("\n".join([f"{printable(self._label)}{headline} {sentence}", *rest, ""]))


def _doing(call: Call, now_ms: float) -> str:
    turn = call.turns[-1]
    if turn.line and now_ms < turn.spoken_ms:
        return f"speaking line {turn.number} of {len(call.settings.lines)}"
    unmet = [name for name, at_ms in turn.met.items() if at_ms > now_ms or at_ms == inf]
    return f"waiting for {', '.join(unmet)}" if unmet else "listening"
