"""When the next line is released, from hand-made events. The first line sounds from 300 to 1300 ms."""

import pytest

from gate import events as ev
from gate.call.engine import Call
from gate.checks import timing_faults
from gate.model.findings import weigh
from gate.model.settings import SIGNALS, Limits, Line, Settings

LINE = Line("a line", 1000, 0, 1000)
ALL = ["text", "done", "heard", "quiet"]


def sound(reply, length_ms=1000.0, tail_ms=200.0):
    return ev.Audio(length_ms, ((0.0, length_ms - tail_ms),), reply=reply)


def said(at_ms, reply, length_ms=1000.0):
    return [
        (at_ms, e)
        for e in (ev.ReplyStart(reply), ev.Text("words", reply), sound(reply, length_ms), ev.AudioDone(reply))
    ]


def call_with(events, lines=(LINE,), signals=SIGNALS, **settings):
    call = Call(Settings(lines=list(lines), signals=list(signals), **{"greeting": "none"} | settings))
    for at_ms, event in sorted(events, key=lambda pair: pair[0]):
        call.receive(at_ms, at_ms, [event])
    call.advance(1e9)
    return call


def released_ms(events, **settings):
    return call_with(events, **settings).turns[1].end_ms


def found(call):
    return [
        (fault.kind, fault.severity) for fault in weigh(timing_faults(call.as_heard()), call.settings.limits)
    ]


@pytest.mark.parametrize(
    ("completion", "at_ms"),
    [(["done"], 2000), (["heard"], 6820), (["quiet"], 3200), (["text"], 2000), (ALL, 6820)],
)
def test_each_condition_alone(completion, at_ms):
    assert released_ms(said(2000, "a", 5000), completion=completion) == at_ms


def test_a_filler_and_its_tool_do_not_end_the_turn():
    events = [*said(2000, "a"), (2000, ev.ToolStart("t")), (9000, ev.ToolEnd("t")), *said(12_000, "b")]
    assert released_ms(events) == 13_200
    assert released_ms(events, completion=["done", "heard", "quiet"]) == 3200


def test_a_filler_whose_words_trail_a_fast_tool_is_not_the_answer():
    tool = [(2000, ev.ReplyStart("a")), (2010, ev.ToolStart("t")), (2020, ev.ToolEnd("t"))]
    assert released_ms([*tool, *said(2400, "a")[1:], *said(8000, "b")]) == 9200


def test_audio_after_a_tool_is_a_new_reply_under_the_old_id():
    filler = [(2000, ev.Text("one moment", "a")), (2000, sound("a", tail_ms=0)), (2000, ev.ToolStart("t"))]
    call = call_with([*filler, (6000, ev.ToolEnd("t")), *said(6100, "a")[1:]])
    assert (call.turns[1].end_ms, found(call)) == (7300, [])


def test_a_tool_call_right_behind_a_late_audio_done_is_waited_for():
    events = [
        *said(2000, "a")[:3],
        (5000, ev.AudioDone("a")),
        (5001, ev.ToolStart("t")),
        (7000, ev.ToolEnd("t")),
    ]
    assert released_ms([*events, *said(7000, "b")]) == 8200


def test_a_silent_tool_needs_no_words_after_it():
    events = [*said(2000, "a"), (2000, ev.ToolStart("t", "log")), (4000, ev.ToolEnd("t"))]
    assert released_ms(events, silent_tools=["log"]) == 4000
    assert found(call_with(events)) == [("incomplete", "fail")]


def test_with_no_signals_the_window_is_longer_and_counts_from_the_ear():
    assert released_ms([(2000, sound(None, 5000))], signals=()) == 6820 + 3000
    own = Line("a line", 1000, 0, 1000, quiet_ms=500)
    assert released_ms([(2000, sound(None, 5000))], signals=(), lines=[own]) == 6820 + 500


def test_endless_quiet_audio_resets_no_timer():
    hum = [(at_ms, ev.Audio(20.0)) for at_ms in range(3000, 30_000, 20)]
    assert released_ms([(2000, sound(None)), *hum], signals=()) == 2820 + 3000


def test_a_reply_called_over_inside_a_word_is_waited_for():
    cut = [(2000, ev.Text("wor", "a")), (2000, sound("a", tail_ms=0)), (2000, ev.AudioDone("a"))]
    assert released_ms(cut) == 7000
    assert found(call_with([*cut, *said(6000, "b")])) == [("underrun", "fail")]


def test_a_cancelled_reply_completes_nothing_and_is_no_fault():
    drawn = [(700, ev.ReplyStart("a")), (750, sound("a", 200, 0)), (900, ev.Clear()), (950, sound("a"))]
    call = call_with([*drawn, *said(4000, "b")])
    assert (call.turns[1].end_ms, found(call), len(call.dropped_after_clear)) == (5200, [], 1)


def test_an_agent_may_give_every_response_the_same_id():
    call = call_with([*said(2000, "a")[1:], *said(6000, "a")[1:]], lines=[LINE, LINE])
    assert (call.end_ms, found(call)) == (7200, [])


def test_a_transcript_may_trail_a_greeting_that_has_no_id():
    call = call_with(
        [(0, sound(None)), (0, ev.AudioDone()), (10, ev.Text("hello"))], lines=[], greeting="required"
    )
    assert (call.end_ms, found(call)) == (1200, [])


def test_an_answer_may_follow_a_whole_filler_at_once_under_its_id():
    filler = [(2000, ev.Text("One moment.", "a")), (2000, sound("a")), (2000, ev.ToolStart("t"))]
    assert found(call_with([*filler, (2050, ev.ToolEnd("t")), *said(2150, "a")[1:]])) == []


def test_every_commit_is_a_turn_even_under_one_id():
    events = [(1800, ev.CallerTurn("1")), *said(2000, "a"), (5000, ev.CallerTurn("1")), *said(5100, "b")]
    assert found(call_with(events, lines=[LINE, LINE])) == []


def test_a_clear_after_all_was_heard_cuts_nothing_however_the_speech_ends():
    assert found(call_with([(2000, sound(None, tail_ms=0)), (3600, ev.Clear())], signals=["clear"])) == []


def test_an_agent_that_is_busy_for_ever_is_waited_for_once():
    events = [(2000, ev.Busy(True)), *said(2000, "a"), (9000, ev.Busy(True)), *said(9000, "b")]
    assert [turn.end_ms for turn in call_with(events, lines=[LINE, LINE]).turns[1:]] == [7000, 10_200]


def test_a_timeout_names_what_was_unmet():
    call = call_with(said(2000, "a")[:3], timeout_ms=4000)
    (fault,) = timing_faults(call.as_heard())
    assert (call.turns[1].end_ms, fault.kind, "`done`" in fault.words(Settings())[0]) == (
        6820,
        "incomplete",
        True,
    )


def test_an_agent_that_sends_no_text_at_all_is_judged_by_its_speech():
    assert released_ms([(2000, sound("a")), (2000, ev.AudioDone("a"))]) == 3200


def test_a_close_ends_replies_and_tools_and_the_queue_still_plays():
    call = call_with([(2000, sound("a", 3000)), (2000, ev.ToolStart("t")), (2500, ev.Closed(1000))])
    assert (call.end_ms, call.unheard_at_close_ms, found(call)) == (4820, 2320, [])


@pytest.mark.parametrize(
    ("close", "phone", "expected"),
    [(ev.Closed(1000), True, [("clipped_end", "fail")]), (ev.Closed(1011), False, [("incomplete", "fail")])],
)
def test_a_close_in_mid_reply(close, phone, expected):
    assert found(call_with([(2000, sound("a", 3000)), (2500, close)], drops_queue_at_close=phone)) == expected


def test_an_extra_turn_elsewhere_does_not_make_up_for_a_missing_one():
    acks = [
        (800, ev.CallerTurn("1")),
        (1800, ev.CallerTurn("2")),
        (9000, ev.CallerTurn("2", "a late transcript")),
    ]
    call = call_with([*acks, *said(2000, "a")], lines=[LINE, LINE])
    assert found(call) == [("split_turn", "warn"), ("missing_turn", "fail")]


def test_an_agent_that_never_stops_meets_the_limit():
    babble = [(at_ms, sound("a", 100, 0)) for at_ms in range(2000, 90_000, 100)]
    call = call_with(babble, limits=Limits(reply_ms=30_000))
    assert (call.end_ms, found(call)) == (31_300, [("incomplete", "fail")])


@pytest.mark.parametrize(("silence_ms", "severity"), [(1900, "warn"), (2100, "fail")])
def test_a_pause_fails_only_where_the_agent_itself_took_too_long(silence_ms, severity):
    def sentence(at_ms):
        return [
            (at_ms + n * 100, sound("a", 100, 0) if n < 18 else ev.Audio(100.0, reply="a")) for n in range(20)
        ]

    events = [*sentence(2000), *sentence(4000 + silence_ms), (9000, ev.AudioDone("a"))]
    assert found(call_with(events)) == [("pause", severity)]


def test_a_starved_reply_fails_even_where_its_gap_falls_between_sentences():
    chunks = [sound("a", 100, 0) if not 30 <= n < 45 else ev.Audio(100.0, reply="a") for n in range(70)]
    events = [*((2000 + n * 125, chunk) for n, chunk in enumerate(chunks)), (11_000, ev.AudioDone("a"))]
    (fault,) = timing_faults(call_with(events).as_heard())
    assert (fault.kind, "0.80 of real time" in fault.words(Settings())[0]) == ("underrun", True)


@pytest.mark.parametrize(("allowed", "severity"), [(0, "fail"), (1, "warn")])
def test_a_limit_allows_so_many_of_a_kind(allowed, severity):
    call = call_with([(1800, ev.CallerTurn("1"))], limits=Limits(allowed={"unanswered": allowed}))
    assert found(call) == [("unanswered", severity)]


def test_the_answer_is_timed_past_the_filler():
    events = [*said(2000, "a"), (2000, ev.ToolStart("t")), (9000, ev.ToolEnd("t")), *said(9000, "b")]
    (fault,) = timing_faults(
        call_with(events, limits=Limits(voice_to_voice_ms=1000, answer_ms=6000)).as_heard()
    )
    assert (fault.kind, fault.duration_ms) == ("latency", 9020 - 1300)


@pytest.mark.parametrize(("late_ms", "kinds"), [(40, set()), (700, {"overlap", "stale_audio"})])
def test_a_last_chunk_that_follows_the_clear_is_no_stale_audio(late_ms, kinds):
    cuts_in = Line("a line", 3000, 0, 3000, interrupt_ms=500)
    old = [(2000, sound(None, 5000)), (3600, ev.Clear()), (3610, sound(None, late_ms, 0))]
    quiet = [(3620 + step * 100, ev.Audio(100)) for step in range(35)]
    answer = [(7200, sound(None)), (7200, ev.AudioDone())]
    call = call_with(
        [*old, *quiet, *answer], lines=[LINE, cuts_in], signals=["done", "clear"], player="fixed:700ms"
    )
    assert {kind for kind, severity in found(call) if severity == "fail"} == kinds
