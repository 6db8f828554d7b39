"""What is made of a tap, and who is blamed: with no browser."""

import base64
import json

import numpy as np
import pytest

from gate.evidence.page.align import locate
from gate.model.records import RtcStats, Slip, Sounded, Stall
from player.codecs import resample
from tests.gate.judge.imitation_page import Page, imitate, paced
from tests.gate.live.browser.site import speech
from tests.harness import kinds, line

SPEECH = speech(4)
# The start of a chunk, in ms, that lies inside a loud word.
IN_A_WORD = max(
    range(800, 2400, 40), key=lambda at: min(SPEECH[(at + d) * 24 :][:480].std() for d in range(-40, 120, 20))
)


@pytest.fixture
def call(tmp_path, monkeypatch):
    opened = []

    def place(*arguments, **keys):
        opened.append(imitate(tmp_path, monkeypatch, *arguments, **keys))
        return opened[-1].result

    yield place
    for judgement in opened:
        judgement.run.close()


def failures(result):
    return [(finding.kind, finding.blame) for finding in result.findings if finding.severity == "fail"]


def with_gap(length_ms, fill=0):
    gap = np.random.default_rng(0).integers(-fill, fill + 1, round(length_ms * 24), np.int16)
    return Page(edit=lambda samples, at_ms: np.concatenate((gap, samples)) if at_ms == IN_A_WORD else samples)


@pytest.mark.parametrize(
    ("protocol", "rate", "gain"), [("pcm", 24_000, 1), ("pcm", 44_100, 0.4), ("sound", 48_000, 1)]
)
def test_a_faithful_page_passes_at_any_rate_and_usual_volume(call, protocol, rate, gain):
    page = Page(edit=lambda samples, _: (samples * gain).astype(np.int16))
    result = call(paced(SPEECH), page, protocol=protocol, rate=rate, completion=None)
    assert (result.verdict, result.findings, result.notes) == ("pass", [], [])


def test_a_page_that_plays_too_quietly_is_the_clients_fault(call):
    page = Page(edit=lambda samples, _: samples // 20)
    assert failures(call(paced(SPEECH), page, protocol="pcm")) == [("too_quiet", "client")]


@pytest.mark.parametrize(
    ("protocol", "length_ms", "fill"), [("pcm", 2.7, 0), ("pcm", 300, 0), ("pcm", 30, 20), ("sound", 5.3, 0)]
)
def test_a_gap_in_audio_that_came_in_time_is_the_clients(call, protocol, length_ms, fill):
    result = call(paced(SPEECH), with_gap(length_ms, fill), protocol=protocol)
    assert failures(result) == [("underrun", "client")]
    assert result.counters.underrun_ms == pytest.approx(length_ms, abs=1)


@pytest.mark.parametrize("protocol", ["pcm", "sound"])
def test_a_gap_for_want_of_audio_is_the_agents_or_the_networks(call, protocol):
    stalled = call(paced(SPEECH, 1, (IN_A_WORD, 400)), Page(), protocol=protocol)
    assert failures(stalled) == [("underrun", "agent")]
    clumped = call(paced(SPEECH, 1), Page(), protocol=protocol, profile="bursty", seed=1)
    assert set(failures(clumped)) == {("underrun", "network")}
    others = {other.player: other.underruns for other in clumped.other_players}
    assert others == {} if protocol == "sound" else others["content"] == 0 < others["immediate"]


def test_silence_that_the_agent_sent_is_no_underrun(call):
    holed = SPEECH.copy()
    holed[IN_A_WORD * 24 : (IN_A_WORD + 80) * 24] = 0
    assert failures(call(paced(holed), Page())) == [("dropout", "agent")]


def test_audio_that_the_page_mutes_skips_or_never_plays_is_the_clients(call):
    def during(at_ms):
        return IN_A_WORD <= at_ms < IN_A_WORD + 120

    for edit, kind in (
        (lambda samples, at_ms: samples * (not during(at_ms)), "underrun"),
        (lambda samples, at_ms: np.zeros(1500, np.int16) if during(at_ms) else samples, "underrun"),
        (lambda samples, at_ms: samples[:0] if during(at_ms) else samples, "dropout"),
        (lambda samples, at_ms: samples[:0] if at_ms > 2000 else samples, "incomplete"),
    ):
        assert failures(call(paced(SPEECH), Page(edit=edit))) == [(kind, "client")]


def test_the_next_line_waits_for_a_page_that_holds_its_audio_back(call):
    result = call(paced(speech(3)), Page(lead_ms=4000), lines=[line(1)])
    assert result.turns[0].at_ms > 4200 + len(speech(3)) / 24 - 300 and "overlap" not in kinds(result)


def test_a_long_pause_near_the_end_releases_no_line(call):
    reply = np.concatenate((speech(1, 2), np.zeros(36_000, np.int16), speech(3)[:14_400]))
    assert "overlap" not in kinds(call(paced(reply), Page(), lines=[line(1)]))


def test_a_caller_who_does_not_wait_for_the_end_finds_no_fault_in_it(call):
    result = call(paced(speech(1, 2)), Page(), completion="text")
    assert (
        result.duration_ms < 1000 and "incomplete" not in kinds(result) and "clipped_end" not in kinds(result)
    )


class RealtimePage(Page):
    def take(self, message):
        event = json.loads(message)
        if event["type"] == "response.output_audio.delta":
            super().take(base64.b64decode(event["delta"]))
        elif event["type"] == "input_audio_buffer.speech_started":
            self.clear()


def said(at_ms, kind, response="a", **fields):
    return at_ms, json.dumps({"type": f"response.{kind}", "response_id": response, **fields})


def spoken(audio, response="a"):
    deltas = [(at_ms, base64.b64encode(data).decode()) for at_ms, data in audio]
    return [
        *(said(at_ms, "output_audio.delta", response, delta=delta) for at_ms, delta in deltas),
        said(audio[-1][0], "output_audio.done", response),
    ]


def test_text_that_a_page_had_no_time_to_play_is_not_unspoken(call):
    audio, text = paced(speech(1, 2)), "We can have a look at your brakes on Tuesday morning."
    messages = [said(100, "output_audio_transcript.delta", delta=text), *spoken(audio)]
    result = call(messages, RealtimePage(), protocol="realtime", completion="done")
    assert result.duration_ms < 40 * len(audio) / 4  # most of it was never played
    assert (result.verdict, result.findings) == ("pass", [])


@pytest.mark.parametrize(
    ("answer", "expected"), [(speech(4), []), (speech(2), [("stale_audio", "agent")])], ids=["new", "old"]
)
def test_an_interrupted_reply_is_looked_for_in_what_a_page_receives_next(call, answer, expected):
    messages = [
        *spoken(paced(speech(1, 2))),
        (1300, json.dumps({"type": "input_audio_buffer.speech_started"})),
        (4300, json.dumps({"type": "input_audio_buffer.committed", "item_id": "line"})),
        *spoken(paced(answer, start_ms=4500), "b"),
    ]
    result = call(messages, RealtimePage(), protocol="realtime", lines=[line(1, interrupt="500ms")])
    assert result.turns[0].stop_ms < 500 and failures(result) == expected


def test_a_chime_is_no_underrun(call):
    beep = (8000 * np.sin(np.arange(2400) * 2 * np.pi * 880 / 24_000)).astype(np.int16)
    chime = np.concatenate((beep, np.zeros(1200, np.int16), beep, np.zeros(12_000, np.int16), SPEECH))
    assert "underrun" not in kinds(call(paced(chime), Page(), protocol="sound"))


def test_buffers_overlap_beyond_a_crossfade(call):
    def buffers(every_ms):
        return [Sounded(500 + index * every_ms, 100, 1, buffer=True) for index in range(4)]

    assert call(paced(speech(3)), Page(), records=buffers(90)).verdict == "pass"
    result = call(paced(speech(3)), Page(), records=buffers(80))
    assert failures(result) == [("overlap", "client")] and result.counters.overlapping_chunks == 3


def test_a_gap_under_a_stall_of_the_machine_is_the_rigs(call):
    at_ms = 260 + IN_A_WORD
    for stall in (Stall(at_ms - 60, 400), Slip(at_ms - 60, 400, sounding=True)):
        result = call(paced(SPEECH, 1, (IN_A_WORD, 400)), Page(), records=[stall])
        assert result.verdict == "inconclusive" and {finding.blame for finding in result.findings} == {"rig"}
    elsewhere = call(paced(SPEECH, 1, (IN_A_WORD, 400)), Page(), records=[Stall(4500, 400)])
    assert failures(elsewhere) == [("underrun", "agent")]


def test_a_clock_that_stood_still_may_hide_a_gap(call):
    result = call(paced(SPEECH, 1), Page(), records=[Slip(1000, 300, sounding=True)])
    assert result.verdict == "inconclusive" and "may hide a gap" in result.summary


@pytest.mark.parametrize(
    ("at_ms", "length_ms", "underruns", "concealments"), [(0, 40, 0, 1), (0, 100, 1, 0), (3500, 500, 0, 0)]
)
def test_concealment_counts_inside_speech_and_fails_when_long(
    call, at_ms, length_ms, underruns, concealments
):
    start_ms = 260 + IN_A_WORD + at_ms
    readings = [(start_ms - 50, 0, 0), (start_ms + 20, 20, 1), (start_ms + length_ms, length_ms, 1)]
    records = [
        RtcStats(at, 1, {"concealedSamples": ms * 48, "concealmentEvents": n}) for at, ms, n in readings
    ]
    result = call(paced(SPEECH), Page(), protocol="sound", records=records)
    assert (result.counters.underruns, result.counters.concealments) == (underruns, concealments)
    assert result.webrtc["concealedSamples"] == length_ms * 48


@pytest.mark.parametrize("protocol", ["pcm", "sound"])
@pytest.mark.parametrize("greeting", ["required", "optional"])
def test_an_empty_tap_never_passes(call, protocol, greeting):
    keys = {"protocol": protocol, "greeting": greeting, "lines": [line(1, expect="silence")]}
    result = call(paced(speech(3)), Page(edit=lambda samples, _: samples * 0), **keys)
    assert result.verdict == "inconclusive" and "played nothing" in result.summary


def test_a_socket_that_carries_only_words_does_not_show_that_the_profile_acted(call):
    page, words = (
        Page(),
        [(at_ms, '{"caption": "' + "so many words " * 20 + '"}') for at_ms in range(200, 2000, 50)],
    )
    page.take(speech(3).tobytes())
    page.take = lambda message: None
    result = call(words, page, protocol="sound", profile="bursty")
    assert result.verdict == "inconclusive" and "did not act on it" in result.summary


def test_audio_that_is_sent_again_after_a_clear_is_found_in_the_new_reply():
    first, second = (
        resample(speech(clip), 24_000, 16_000).astype(np.float32)[8000:16_000] for clip in (4, 5)
    )
    tap, received = np.concatenate((first, np.zeros(16_000), second)), np.concatenate((first, second, second))
    places = locate(tap, received, [(0, 500), (1500, 2000)], lambda at_ms: (1000 * (at_ms > 600), 1500))
    assert places == [0, 1000]


def test_a_mute_agent_fails_as_its_own_fault(call):
    assert failures(call([], Page())) == [("unanswered", "agent")]


def test_the_wrong_protocol_is_named_and_not_laid_on_the_agent(call):
    result = call(paced(speech(3)), Page(), protocol="realtime")
    assert result.verdict == "inconclusive" and "`agent.protocol`" in result.summary


def test_a_run_that_was_cut_off_is_inconclusive(call):
    result = call(paced(SPEECH), Page(), kill_ms=1500)
    assert result.verdict == "inconclusive" and "cut off" in result.summary and not failures(result)
