"""The healthy habits do what their names say, measured from the caller's side."""

import numpy as np
import pytest

from pipeline.audio import level_dbfs
from tests.pipeline.caller import Caller


def level(call, from_ms, to_ms):
    return level_dbfs(call.heard[call._at(from_ms) : call._at(to_ms)])


@pytest.mark.parametrize("ambience", ["room", "office", "crowd", "music"])
def test_ambience_never_stops(ambience):
    call = Caller("twilio", ambience=ambience).wait(3000)
    assert not call.gaps
    assert level(call, 100, 3000) == pytest.approx(-42, abs=3)


def test_ringback_rings_twice_between_the_filler_and_the_answer():
    call = Caller("realtime", tool_sound="ringback", tool_time="8s")
    answer_ms = call.say("01").wait(2000).say("02").wait(14_000).times("response.created")[-1]
    loud = [
        level(call, answer_ms - before, answer_ms - before + 500) > -30 for before in range(7700, 0, -1000)
    ]
    assert loud == [True, True, False, False, False, False, True, True]


def test_a_murmur_falls_in_the_callers_pause():
    call = Caller("twilio", murmur=True).say("paused")
    heard_ms = np.flatnonzero(np.abs(call.heard) > 300) / 8
    assert 200 < heard_ms[-1] - heard_ms[0] < 600
    assert heard_ms[-1] < call.now - 1000


def test_idle_prompts_go_on_until_the_caller_speaks():
    call = Caller("realtime", greeting=True, idle_prompt="2s").wait(18_000).say("01").wait(4000)
    words = [event["transcript"] for event in call.events("transcript.done")]
    assert [text == "Are you still there?" for text in words] == [False, True, True, False]
