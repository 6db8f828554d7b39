"""Places one planned call and sees it through: dial, record, judge, save."""

import asyncio
import contextlib
from concurrent.futures import ThreadPoolExecutor, wait
from pathlib import Path
from typing import TYPE_CHECKING

from gate.config.plan import Plan
from gate.jobs.progress import Progress
from gate.jobs.reference_agent import reference_agent
from gate.jobs.transcribe import transcribe_call
from gate.judge.verdict import Judgement
from gate.live.clock import steady_process
from gate.live.shutdown import Interrupt
from gate.model.records import Ended, Note
from gate.model.result import Result
from gate.model.settings import Settings
from gate.model.wire import Unreachable
from gate.report.files import write_outputs
from gate.store.run import open_run
from gate.store.timeline import header_for
from gate.store.writer import RunWriter
from netem import Direction, Profile

if TYPE_CHECKING:
    from gate.live.session import Session
    from gate.live.speaker import Speaker


def place_call(plan: Plan, out: Path, interrupt: Interrupt, progress: Progress) -> Result:
    """Place one call in this process, and judge it."""
    try:
        with reference_agent(plan) if plan.settings.reference else contextlib.nullcontext(plan.url) as url:
            # In a thread of its own, because the caller may be running an event loop already.
            with ThreadPoolExecutor(1) as thread:
                call = thread.submit(lambda: asyncio.run(record_call(plan, url, out, interrupt, progress)))
                while not wait([call], 0.25).done:  # in short waits, so that signal handlers get to run
                    pass
            folder = call.result()
    except Unreachable as error:
        folder = save_unplaced(plan, out, str(error))
    return conclude(folder, progress)


async def record_call(
    plan: Plan, url: str | None, out: Path, interrupt: Interrupt, progress: Progress
) -> Path:
    """Place a call on the running event loop, and return the folder that holds its evidence."""
    with contextlib.ExitStack() as stack:
        speaker = None
        if plan.settings.device != "null":
            from gate.live.speaker import Speaker

            speaker = stack.enter_context(contextlib.closing(Speaker(plan)))
            plan = plan.changed(latency_ms=round(speaker.latency_ms, 3))
        writer = stack.enter_context(contextlib.closing(await asyncio.to_thread(start_run, plan, out)))
        progress.dialling(plan)
        for warning in narrow_link_warnings(plan.settings, plan.profile):
            progress.say(f"warning: {warning}")
            writer.write(Note(0.0, warning))
        await _call(plan, url, writer, interrupt, speaker, progress)
    return writer.dir


async def _call(
    plan: Plan,
    url: str | None,
    writer: RunWriter,
    interrupt: Interrupt,
    speaker: "Speaker | None",
    progress: Progress,
) -> None:
    from gate.live.loop import LiveCall

    def on_tick(session: "Session", now_ms: float) -> None:
        progress.tick(session.call, now_ms)

    if plan.settings.media.played_by == "page":
        from gate.live.browser.loop import PageLiveCall

        call: LiveCall = PageLiveCall(plan, url, writer, interrupt, on_tick)
    else:
        call = LiveCall(plan, url or "", writer, interrupt, speaker, on_tick)
    with steady_process():
        await call.place()


def save_unplaced(plan: Plan, out: Path, reason: str) -> Path:
    """Save the run of a call that could not even be dialled."""
    with contextlib.closing(start_run(plan, out)) as writer:
        writer.write(Ended(0.0, "unreachable", plan.secrets.blank(f"no call could be placed: {reason}")))
    return writer.dir


def start_run(plan: Plan, out: Path) -> RunWriter:
    """Make a call's folder, with its header and the caller's audio."""
    writer = RunWriter(out, header_for(plan.settings, plan.command), plan.line_audio, plan.secrets)
    if plan.background:
        writer.add_background(*plan.background)
    return writer


def conclude(folder: Path, progress: Progress) -> Result:
    """Judge a run from what was saved, say the verdict, and make its other files."""
    with contextlib.closing(open_run(folder)) as run:
        judgement = Judgement(run)
        if problem := transcribe_call(judgement):
            progress.say(f"warning: {problem}")
        progress.verdict(judgement.result)
        if problem := write_outputs(judgement):
            progress.say(f"warning: {problem}")
    return judgement.result


def narrow_link_warnings(settings: Settings, profile: Profile) -> list[str]:
    """Warn of each direction in which the profile carries less than the audio needs."""
    ways: tuple[tuple[Direction, str], ...] = (("down", "the agent's"), ("up", "the caller's"))
    return [
        f"{settings.profile} is too narrow for {whose} audio: it carries {rate_bps / 1000:.0f} kbit/s "
        f"{direction}, and the format needs {need_bps / 1000:.0f}"
        for (direction, whose), need_bps in zip(ways, settings.wire_bps, strict=True)
        if (rate_bps := profile.rate_bps(direction)) is not None and rate_bps < need_bps
    ]
