"""What the page holds. test_browser.py tests what it does."""

import json
from html.parser import HTMLParser

import msgspec
import numpy as np
import pytest
import soundfile

from gate.call.engine import Call
from gate.events import Audio
from gate.model.records import Received
from gate.report import lanes, sound
from gate.report.event_list import event_lines
from tests.gate.judge.imitation_page import Page, imitate, paced
from tests.gate.live.browser.site import speech
from tests.gate.report.runs import HOSTILE, block, judged, page_of, rebuilt
from tests.harness import line, virtual_call


class Parsed(HTMLParser):
    def __init__(self, folder):
        super().__init__()
        self.tags, self.attributes, self.text = set(), set(), ""
        self.feed(page_of(folder))

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.attributes.update(attributes)

    def handle_data(self, text):
        self.text += "" if self.cdata_elem else text


def test_the_page_gives_the_verdict_and_how_to_repeat_it(failing):
    result, text = judged(failing).result, Parsed(failing).text
    assert result.verdict == "fail"
    for wanted in (result.summary, result.command, result.build.client, "transatlantic", "fixed:300ms"):
        assert wanted in text
    assert judged(failing).call.replies[0].text.strip() in text


def test_the_first_screen_has_the_advice_and_the_fix(failing):
    result, first_screen = judged(failing).result, Parsed(failing).text.partition("Underruns")[0]
    assert result.findings[0].advice.replace("`", "") in first_screen and result.fix.player in first_screen


def test_the_page_refers_to_nothing_outside_itself(failing):
    assert {value for name, value in Parsed(failing).attributes if name in ("src", "href")} == {"data:,"}


def test_a_minute_of_call_takes_under_a_megabyte(failing):
    parts = [text for text in page_of(failing).split("<script") if text.startswith(' type="text/plain"')]
    assert 100_000 < sum(map(len, parts)) / (judged(failing).result.duration_ms / 60_000) < 1_000_000


def test_hostile_text_stays_text(hostile):
    page = Parsed(hostile)
    assert "img" not in page.tags and not any(name.startswith("on") for name, _ in page.attributes)
    assert page.text.count(HOSTILE) >= 8


def test_a_recording_has_no_parts_about_a_call(recording):
    text = Parsed(recording).text
    assert "03.flac" in text
    for absent in ("Player", "Profile", "Seed", "Caller turns", "Voice-to-voice", "Transcript", "observable"):
        assert absent not in text


def test_a_call_that_never_connected_shows_no_counters(unreachable):
    text = Parsed(unreachable).text
    assert "No call could be placed" in text and "Underruns" not in text


def test_webrtc_shows_losses_concealment_and_statistics(webrtc):
    assert "11 packets lost" in Parsed(webrtc).text and "concealedSamples" in Parsed(webrtc).text
    assert list(np.cumsum(np.frombuffer(block(webrtc, "kinds"), "<i4"))).count(lanes.LOST) == 11
    assert [round(b - a) for a, b, _ in json.loads(block(webrtc, "call"))["concealed"]] == [20, 200]


def test_lanes_hold_the_gap_the_tool_the_conditions_and_the_shapers_delay(failing):
    judgement, drawn = judged(failing), json.loads(block(failing, "call"))
    (underrun,) = [finding for finding in judgement.result.findings if finding.kind == "underrun"]
    assert pytest.approx([underrun.at_ms, underrun.at_ms + underrun.duration_ms], abs=0.2) in drawn["gaps"]
    assert [name for *_, name in drawn["tools"]] == ["check_calendar"]
    assert [judgement.call.turns[1].met["done"], "done", True] in drawn["conditions"]
    assert np.median(lanes.arrivals(judgement)[1]) == pytest.approx(40, abs=5)


def test_buffer_depth_follows_the_player_through_a_clear(tmp_path):
    scenario = {"lines": [line(1, interrupt="1s")]}
    judgement = virtual_call(tmp_path, scenario, stop_ms=4000)
    cleared_ms = judgement.call.clears[0][0].at_ms
    depth_ms = lanes.depth_ms(judgement)
    for at_ms in (700, cleared_ms - 100, cleared_ms + 100):
        index = round(at_ms / lanes.DEPTH_MS)
        run = judged(judgement.run.dir).run
        run.ended = msgspec.structs.replace(run.ended, at_ms=index * lanes.DEPTH_MS)
        assert depth_ms[index] == pytest.approx(queued_at_the_end_ms(run), abs=1)
    assert depth_ms.max() > 5000


@pytest.mark.parametrize("rate", [8000, 11_025, 44_100])
def test_the_outline_keeps_time_at_any_rate(tmp_path, rate):
    samples = np.zeros((rate * 12, 2), np.int16)
    samples[round(rate * 11.002), 1] = -32768
    soundfile.write(tmp_path / "heard.wav", samples, rate)
    agent, caller = sound.outline(tmp_path / "heard.wav")
    assert (
        not agent.any() and caller.max() == 255 and list(np.flatnonzero(caller)) == [11_000 // sound.PEAK_MS]
    )


def test_every_event_is_listed(failing):
    records = judged(failing).run.records
    expected = sum(max(1, len(record.events)) if isinstance(record, Received) else 1 for record in records)
    assert block(failing, "events").count(b"\n") == expected


def test_unknown_records_and_events_list_as_they_are():
    class Later(msgspec.Struct, tag="later"):
        at_ms: float
        words: list[str]

    records = [
        Later(5.0, ["a\tb"]),
        Received(1.0, 3.0, 9, [Later(0.0, []), Audio(20.0, payload=b"abc")], "x\ny"),
    ]
    assert [text.decode().rstrip("\n").split("\t") for text in event_lines(records)] == [
        ["5.0", "", "gate", "later", 'words=["a\\tb"]', ""],
        ["3.0", "2.0", "agent", "later", "at_ms=0 words=[] bytes=9", "x y"],
        ["3.0", "2.0", "agent", "audio", "duration_ms=20 payload=(3 bytes) bytes=9", ""],
    ]


def test_skipping_a_stutter_keeps_the_speech_between_its_holes(tmp_path):
    rate, holes_ms = 8000, [(500 + 200 * n, 40) for n in range(10)]
    samples = np.random.default_rng(0).integers(-9000, 9000, (3 * rate, 2), np.int16)
    for at_ms, length_ms in holes_ms:
        samples[at_ms * 8 : (at_ms + length_ms) * 8, 0] = 0
    soundfile.write(tmp_path / "heard.wav", samples, rate)
    assert sound.silences(tmp_path / "heard.wav", 500, 2340) == holes_ms
    assert sound.silences(tmp_path / "heard.wav", 4000, 4040) == []


def test_a_web_clients_run_shows_its_page_and_its_gap(tmp_path, monkeypatch):
    judgement = imitate(tmp_path, monkeypatch, paced(speech(4), 1, (1000, 700)), Page())
    judgement.run.close()
    run = rebuilt(judgement.run.dir)
    assert "http://127.0.0.1/" in Parsed(run).text and "data-depth" not in page_of(run)
    assert len(json.loads(block(run, "call"))["gaps"]) == 1
    assert b"\tpage\ttapped\t" in block(run, "events")


def queued_at_the_end_ms(run):
    call = Call(run.settings)
    for record in run.received:
        if record.at_ms <= run.ended.at_ms:
            call.receive(record.at_ms, record.arrived_ms, record.events)
    call.stop(run.ended.at_ms)
    return call.player.depth_ms(run.ended.at_ms)
