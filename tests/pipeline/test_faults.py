"""Each planted fault does what its name says, measured from the caller's side, and nothing more."""

import numpy as np
import pytest

from pipeline import faults, options
from pipeline.audio import level_dbfs
from tests.pipeline.caller import PROTOCOLS, ROOT, Caller


def greeting(fault, protocol="realtime", **more):
    return Caller(protocol, greeting=True, fault=fault, fault_line=0, **more)


def loud_around(call, samples, at_ms):
    at, size = round(at_ms * call.rate / 1000), call.rate // 50
    return min(level_dbfs(samples[at - size : at]), level_dbfs(samples[at : at + size])) > -32


@pytest.mark.parametrize("protocol", PROTOCOLS)
@pytest.mark.parametrize(("fault", "lengths"), [("stall", [1500]), ("holes", [150] * 4)])
def test_pauses_fall_inside_words(protocol, fault, lengths):
    call = greeting(fault, protocol).listen(1600)
    assert [length for _, length in call.gaps] == pytest.approx(lengths, abs=20)
    assert all(loud_around(call, call.received, offset) and offset > 1000 for offset, _ in call.gaps)
    assert np.array_equal(call.received, call.expected(0))


def test_an_interruption_drops_what_a_stall_held_back():
    call = greeting("stall").wait(1500).say("interrupt")
    before = len(call.received)
    assert np.array_equal(call.listen(1200).received[before:], call.expected(1))


def test_deaf_misses_one_line():
    call = Caller("realtime", fault="deaf", fault_line=2)
    for name in ("01", "02", "04"):
        call.say(name).wait(1500)
    assert [at // 1000 for at in call.times("committed")] == [3, 10]


def test_mute_acknowledges_and_says_nothing():
    call = Caller("realtime", fault="mute").say("01").listen()
    assert (len(call.events("committed")), len(call.events("response.done")), call.chunks) == (1, 1, [])


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_talk_over(protocol):
    call = Caller(protocol, fault="talk_over").say("01")
    assert level_dbfs(call.heard[call.rate : 2 * call.rate]) > -26


def test_hang_up():
    call = Caller("twilio", fault="hang_up").say("01").listen()
    assert (call.line.hung_up, call.chunks) == (True, [])


@pytest.mark.parametrize("fault", ["closed_mid_word", "failed_response"])
def test_a_reply_dies_inside_a_word(fault):
    call = greeting(fault).wait(1500)
    assert 1500 <= len(call.received) / 24 < 2000
    assert level_dbfs(call.received[-480:]) > -32
    statuses = [event["response"]["status"] for event in call.events("response.done")]
    assert statuses == ([] if call.line.hung_up else ["failed"])


def test_no_done():
    call = greeting("no_done").listen(300).say("01").wait(2500)
    assert np.array_equal(call.received, call.expected(0, 1))
    assert len(call.events("response.done")) == len(call.events("audio.done")) == 1


def test_stuck_tool():
    call = Caller("realtime", fault="stuck_tool").say("01").wait(1500).say("02").listen(4000)
    assert len(call.events("function_call_arguments.done")) == 1
    assert len(call.events("response.created")) == 2
    assert all(each["item"]["type"] == "message" for each in call.events("conversation.item.added"))


@pytest.mark.parametrize("end", ["start", "end"])
def test_clipping_cuts_a_word(end):
    call = greeting(f"clipped_{end}").wait(1500)
    whole, got = call.expected(0), call.received
    cut = len(got) if end == "end" else len(whole) - len(got)
    assert np.array_equal(got, whole[:cut] if end == "end" else whole[cut:])
    assert len(whole) - len(got) >= 0.7 * call.rate
    assert loud_around(call, whole, cut / 24)
    assert len(call.events("audio.done")) == 1


@pytest.mark.parametrize("protocol", ["realtime", "twilio"])
def test_garbled(protocol):
    call = greeting("garbled", protocol, fault_time="1s").wait(1500)
    wrong = np.flatnonzero(call.received != call.expected(0))
    assert wrong[[0, -1]] / call.rate == pytest.approx([0.5, 1.5], abs=0.04)
    assert level_dbfs(call.received[wrong]) > -12


def test_wrong_speed():
    call = greeting("wrong_speed").wait(1500)
    assert len(call.received) == pytest.approx(len(call.expected(0)) / 2, abs=3)


def test_click():
    call = greeting("click", fault_count=5).wait(1500)
    assert call.received.tobytes().count(b"RIFF") == 5


def test_dropout():
    call = greeting("dropout").wait(1500)
    wrong = np.flatnonzero(call.received != call.expected(0))
    runs = np.split(wrong, np.flatnonzero(np.diff(wrong) > 100) + 1)
    assert [(run[-1] - run[0]) / 24 for run in runs] == pytest.approx([80] * 3, abs=1)
    assert not call.received[wrong].any()
    assert all(loud_around(call, call.expected(0), run[edge] / 24) for run in runs for edge in (0, -1))


def test_skips():
    call = greeting("skips").wait(1500)
    assert len(call.expected(0)) - len(call.received) == 3 * 60 * 24


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_slow_stop(protocol):
    call = greeting("slow_stop", protocol).wait(2000).say("interrupt").listen(300)
    assert call.flushes == []
    assert np.array_equal(call.received, call.expected(0, 1))


def test_stale_audio():
    call = greeting("stale_audio").wait(2000).say("interrupt")
    before = len(call.received)
    stale = call.listen(1200).received[before : -len(call.expected(1))]
    assert len(stale) >= 1.5 * call.rate
    assert stale.tobytes() in call.expected(0).tobytes()


@pytest.mark.parametrize(
    ("fault", "echo_db", "flushes"),
    [("self_interruption", -20, 1), ("self_interruption", None, 0), ("false_clear", None, 1)],
)
@pytest.mark.parametrize("protocol", ["realtime", "twilio"])
def test_stopping_for_nobody(protocol, fault, echo_db, flushes):
    assert len(greeting(fault, protocol, echo_db=echo_db).wait(4000).flushes) == flushes


def test_repeat():
    call = greeting("repeat").wait(1500)
    assert np.array_equal(call.received, call.expected(0, 0))
    assert len({each["response_id"] for each in call.events("audio.delta")}) == 2


def test_split_turn():
    call = Caller("realtime", fault="split_turn").say("01").wait(1500)
    assert len(call.events("committed")) == 2


def test_phantom_turn():
    call = greeting("phantom_turn").wait(4000)
    assert (len(call.events("committed")), len(call.events("response.done"))) == (1, 2)


def test_latency_growth():
    call, delays = Caller("realtime", fault="latency_growth"), []
    for _ in range(3):
        call.say("04").until_audio()
        delays.append(call.now - call.times("committed")[-1])
    assert np.diff(delays) == pytest.approx([400, 400], abs=20)


def test_interleave():
    ids = [each["response_id"] for each in greeting("interleave").wait(1500).events("audio.delta")]
    assert ids[0] != ids[1]
    assert ids[:20] == ids[:2] * 10


def test_protocol():
    call = greeting("protocol").wait(1500)
    assert len(call.events("malformed")) == len(call.events("debug.log")) == 1
    assert np.array_equal(call.received, call.expected(0))


def test_all_of_them_together_do_not_crash_the_agent():
    endings = ("hang_up", "early_hang_up", "closed_mid_word", "deaf", "mute", "slow")
    names = [name for name in faults.ABOUT if name not in endings]
    call = Caller(
        "realtime", fault=names, odd_bytes=True, background=-50, late_done=True, trailing_filler=True
    )
    assert call.say("01").wait(3000).say("02").wait(9000).events("response.done")


def test_the_manual_lists_every_fault_and_option():
    manual = (ROOT / "docs/reference-agent.md").read_text()
    assert [key for key in (*faults.ABOUT, *options.ABOUT) if f"`{key}`" not in manual] == []
