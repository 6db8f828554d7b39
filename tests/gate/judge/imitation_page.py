"""A page with no browser: a player of a given kind, behind the real session and mixer on a virtual clock."""

from pathlib import Path

import numpy as np

from gate import events as ev
from gate.config import page as planning
from gate.config.overrides import Overrides
from gate.config.plan import make_plans
from gate.judge.verdict import Judgement
from gate.live.browser.relay import Socket
from gate.live.browser.session import PageSession
from gate.model.records import Ended
from gate.store.run import open_run
from gate.store.timeline import header_for
from gate.store.writer import RunWriter
from tests.harness import write_scenario

RATE = 24_000
STEP_MS = 20
STEP = RATE * STEP_MS // 1000


class Page:
    """Plays raw PCM as it comes, `lead_ms` after each time that its queue was dry."""

    def __init__(self, lead_ms=60, edit=lambda samples, played_ms: samples):
        self._lead = np.zeros(RATE * lead_ms // 1000, np.int16)
        self._edit = edit
        self._queue = np.empty(0, np.int16)
        self._taken_ms = 0

    def take(self, message):
        samples = np.frombuffer(message, "<i2")
        edited = self._edit(samples, self._taken_ms)
        self._taken_ms += len(samples) * 1000 // RATE
        self._queue = np.concatenate((self._queue if len(self._queue) else self._lead, edited))

    def clear(self):
        self._queue = self._queue[:0]

    def render(self):
        block, self._queue = self._queue[:STEP], self._queue[STEP:]
        return np.concatenate((block, np.zeros(STEP - len(block), np.int16)))


def paced(samples, pace=10, stall=(0, 0), start_ms=200):
    """Chunks of 40 ms with their times. From `stall[0]` ms of audio on, they come `stall[1]` late."""
    return [
        (
            start_ms + at / 24 / pace + (stall[1] if at / 24 >= stall[0] else 0),
            samples[at : at + 2 * STEP].tobytes(),
        )
        for at in range(0, len(samples), 2 * STEP)
    ]


def imitate(
    folder, monkeypatch, messages, page, *, protocol="pcm", records=(), rate=RATE, kill_ms=None, **keys
):
    """The Judgement on a greeting that is sent as `messages` and played by `page`, in a context at `rate`."""
    monkeypatch.setattr(planning, "find_chromium", lambda *_: "unused")
    keys = {
        "agent": {"protocol": protocol},
        "greeting": "required",
        "timeout": "2s",
        "completion": "heard",
        **keys,
    }
    (plan,) = make_plans(write_scenario(folder, client={"page": "http://127.0.0.1/"}, **keys), Overrides())
    writer = RunWriter(Path(folder) / "runs", header_for(plan.settings, plan.command), plan.line_audio)
    session, socket = PageSession(plan, plan.protocol(), writer), Socket("ws://127.0.0.1/")
    session.opened(socket)
    session.announce(0.0, ev.Ready())
    session.listen(1.0)
    for record in records:
        session.record(record)
    now_ms, messages, block = 0, list(messages), [0]
    while not session.over and now_ms != kill_ms:
        now_ms += STEP_MS
        assert now_ms < 60_000, "the call never ended"
        while messages and messages[0][0] <= now_ms:
            session.from_agent(now_ms, socket, messages.pop(0)[1])
        before, block = block[-1], page.render()
        session.mixer.add("context", rate, now_ms, block if rate == RATE else _stretch(before, block, rate))
        session.listen(now_ms)
        while not socket.to_page.empty():
            page.take(socket.to_page.get_nowait())
    if kill_ms is None:
        session.hang_up(Ended(session.call.end_ms))
    session.close()
    writer.close()
    judgement = Judgement(open_run(writer.dir))
    if kill_ms is None:
        lived, saved = (
            [(t.start_ms, t.end_ms, t.outcome) for t in c.turns] for c in (session.call, judgement.call)
        )
        assert saved == lived
    return judgement


def _stretch(before, block, rate):
    """In straight lines, as a browser plays a buffer of another rate."""
    places = np.arange(rate * STEP_MS // 1000) * RATE / rate
    return np.interp(places, np.arange(STEP + 1), np.append(before, block)).astype(np.int16)
