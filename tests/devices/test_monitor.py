"""A whole call on the virtual clock, with a card that keeps what it is given."""

import contextlib
from types import SimpleNamespace

import numpy as np
import pytest

from gate.config.plan import make_plans
from gate.live import speaker as monitor
from gate.live.session import Session
from player.codecs import resample
from tests.harness import line, virtual_call

LATENCY_MS = 130.0


def call_aloud(monkeypatch, folder, scenario, rate, glitch_ms=np.inf, **overrides):
    """Returns the judgement, all that the card was given, and how far ahead it was after each tick."""
    written, leads_ms, monitors = [], [], []
    feed = SimpleNamespace(rate=rate, zero_ms=None, glitches=0, write=written.append)
    monkeypatch.setattr(monitor, "SoundCard", lambda name: SimpleNamespace(feed=feed, latency_ms=LATENCY_MS))

    def plans(*arguments):
        (plan,) = make_plans(*arguments)
        monitors.append(monitor.Speaker(plan))
        return [plan.changed(latency_ms=monitors[0].latency_ms)]

    class Aloud(Session):
        given = 0

        def advance(self, now_ms):
            due = super().advance(now_ms)
            feed.glitches += now_ms >= glitch_ms
            monitors[0].play(self, now_ms)
            self.given += len(written[-1])
            leads_ms.append(self.given * 1000 / rate - now_ms)
            return due

    monkeypatch.setattr("tests.harness.make_plans", plans)
    monkeypatch.setattr("tests.harness.Session", Aloud)
    return virtual_call(folder, scenario, **overrides), np.concatenate(written), leads_ms


def mix_of(judgement, rate):
    """The recording, with the caller one latency late."""
    with contextlib.closing(judgement.run):
        heard = np.concatenate(list(judgement.source.blocks()))
    agent, caller = (resample(side, judgement.source.rate, rate).astype(int) for side in heard.T)
    late = round(LATENCY_MS * rate / 1000)
    agent[late:] += caller[:-late]
    return agent.clip(-32768, 32767)


def test_the_card_gets_the_recordings_own_samples_through_gaps_and_a_clear(monkeypatch, tmp_path, stutter):
    scenario = {**stutter, "lines": [line(1), line(2), line(8, interrupt="300ms")]}
    judgement, given, leads_ms = call_aloud(monkeypatch, tmp_path, scenario, 24_000)
    assert judgement.call.clears
    assert len(judgement.call.replies) >= 2
    expected = mix_of(judgement, 24_000)
    assert np.array_equal(given[: len(expected)], expected)
    assert leads_ms == pytest.approx([LATENCY_MS] * len(leads_ms), abs=0.1)


def test_a_phone_call_is_converted_without_seams_or_delay(monkeypatch, tmp_path, stutter):
    judgement, given, leads_ms = call_aloud(monkeypatch, tmp_path, stutter, 44_100, 3000, protocol="twilio")
    (note,) = judgement.result.notes
    assert "fell behind its output device, first at 0:03.0" in note
    reply = round(judgement.call.replies[-1].first_heard_ms * 44.1)
    expected = mix_of(judgement, 44_100)[reply:].astype(float)
    assert np.sum((given[reply:][: len(expected)] - expected) ** 2) < 0.003 * np.sum(expected**2)
    assert min(leads_ms) > LATENCY_MS - 3
