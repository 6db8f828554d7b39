"""What a run's folder holds, what it must never hold, and what is made of one that is damaged or hostile."""

import base64
import json
import shutil

import numpy as np
import pytest
import soundfile
from junitparser import JUnitXml

import gate
from gate.model import ceilings
from gate.model.records import FORMAT
from gate.report.files import write_outputs
from gate.report.junit import write_junit
from pipeline import open_line
from tests.harness import LINES, ROOT, kinds, lines, playgate, virtual_call

CALL = {"greeting": "none", "timeout": "4s", "lines": lines(1)}


class Meddler:
    """The reference agent, with more messages slipped in after a second."""

    def __init__(self, messages):
        self._line, self._messages = open_line("realtime", {"greeting": False}, 0.0), messages
        self.receive, self.hung_up = self._line.receive, False

    def poll(self, now_ms):
        return [*self._line.poll(now_ms), *(self._messages if now_ms == 1000 else ())]


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    judgement = virtual_call(tmp_path_factory.mktemp("saved"), CALL, Meddler([]))
    write_outputs(judgement)
    return judgement.run.dir


@pytest.fixture
def run(saved, tmp_path):
    return shutil.copytree(saved, tmp_path / "run")


def test_malformed_and_unknown_messages_are_recorded_and_the_call_goes_on(tmp_path):
    junk = [
        "{not json", "[1]", b"\xff\x00", '{"type": "new.kind"}', '{"type": "response.output_audio.delta"}',
        '{"type": "response.output_audio.delta", "delta": "%%"}', '{"type": "error", "error": "\\u001b[2J"}',
        '{"type": "response.output_audio.delta", "delta": "AAAA", "response_id": {"a": 1}}', "[" * 5000,
        '{"type": "response.output_audio_transcript.delta", "delta": 7}', '{"type": "error", "error": "\\ud800"}',
        '{"type": "session.updated", "session": {"audio": {"output": {"format": {"type": "audio/mp3"}}}}}',
    ]  # fmt: skip
    judgement = virtual_call(tmp_path, CALL, Meddler(junk))
    assert (judgement.result.verdict, kinds(judgement.result)) == ("pass", {"protocol"})
    assert {"{not json", '{"type": "new.kind"}'} <= {record.raw for record in judgement.run.received}
    assert "\x1b" not in str(judgement.result)


@pytest.mark.parametrize("flood", ["messages", "audio"])
def test_a_flood_meets_a_ceiling(tmp_path, flood):
    minute = {"type": "response.output_audio.delta", "delta": base64.b64encode(bytes(2_880_000)).decode()}
    messages = ["{}"] * (ceilings.MESSAGES_AT_ONCE + 5000) if flood == "messages" else []
    agent = Meddler(messages)
    if flood == "audio":
        agent.poll = lambda now_ms: [json.dumps(minute)]
    result = virtual_call(tmp_path, CALL, agent).result
    assert (result.verdict, kinds(result, "fail")) == ("fail", {"overload"})


def test_no_secret_is_saved_even_if_the_agent_echoes_it(tmp_path, monkeypatch):
    secrets = {
        "env": 'sk-env/"9f8e7d6c',
        "header": "hdr-5a4b3c2d",
        "password": "pw-1a2b3c4d",
        "query": "q-0f1e2d3c",
    }
    monkeypatch.setenv("AGENT_KEY", secrets["env"])
    agent = {
        "url": f"ws://user:{secrets['password']}@127.0.0.1:1/realtime?key={secrets['query']}",
        "headers": {"X-Key": f"Bearer {secrets['header']}"},
        "session": {"instructions": "The key is ${AGENT_KEY}"},
    }
    echo = " ".join(secrets.values())
    meddler = Meddler(
        [
            json.dumps({"type": "error", "error": {"message": echo}}),
            json.dumps(
                {"type": "response.output_audio_transcript.delta", "delta": echo, "response_id": echo}
            ),
            json.dumps({"type": "x", "client_secret": {"value": "ek-issued-by-agent"}}),
            "x" * (ceilings.RAW_CHARS - 6) + secrets["header"],
        ]
    )
    meddler.stamp = secrets["query"]
    judgement = virtual_call(tmp_path, CALL | {"agent": agent}, meddler, agent_url=agent["url"])
    write_outputs(judgement)
    saved = (
        b"".join(path.read_bytes() for path in judgement.run.dir.iterdir()) + str(judgement.result).encode()
    )
    assert b"${AGENT_KEY}" in saved
    for part in ("9f8e7d6c", "hdr-5", "1a2b3c4d", "0f1e2d3c", "ek-issued"):
        assert part.encode() not in saved


@pytest.mark.parametrize("share", [0.02, 0.5, 0.98])
def test_a_run_that_was_cut_off_opens_as_inconclusive(run, share):
    header, rest = (run / "timeline.jsonl").read_bytes().split(b"\n", 1)
    (run / "timeline.jsonl").write_bytes(header + b"\n" + rest[: int(len(rest) * share)])
    audio = (run / "agent.wav").read_bytes()
    (run / "agent.wav").write_bytes(audio[: int(len(audio) * share) | 1])
    result = gate.replay(run, out=run.parent)
    assert (result.verdict, kinds(result, "fail"), "cut off" in result.summary) == (
        "inconclusive",
        set(),
        True,
    )


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"format":2', '"format":3', "format 3.*Upgrade"),
        ('"type":"header"', '"type":"other"', "not the header"),
        ('"type":"tick"', '"type":tick', "line .* damaged"),
        ('"duration_ms":40.0', '"duration_ms":-40.0', "damaged"),
        ('"player":"content"', '"player":"eval(1)"', "not a player"),
        ('"parts":', '"file":"/etc/hostname","parts":', "profile"),
    ],
)
def test_a_damaged_or_newer_run_is_refused_with_the_cause(run, old, new, message):
    text = (run / "timeline.jsonl").read_text()
    assert old in text
    (run / "timeline.jsonl").write_text(text.replace(old, new, 1))
    with pytest.raises(gate.InputError, match=message):
        gate.load(run)


@pytest.mark.parametrize("name", ["timeline.jsonl", "agent.wav", "line-1.wav"])
def test_a_link_in_a_run_is_never_read(run, name):
    (run / name).rename(run.parent / name)
    (run / name).symlink_to(run.parent / name)
    with pytest.raises(gate.InputError, match="not a plain file"):
        gate.replay(run, out=run.parent / "out")


def test_a_link_in_a_run_is_never_written_through(run):
    (outside := run.parent / "outside").write_text("mine")
    for name in ("heard.wav", "result.json", "report.html"):
        (run / name).unlink()
        (run / name).symlink_to(outside)
    playgate("report", run)
    assert outside.read_text() == "mine"


def test_a_run_of_every_format_still_opens_reports_and_replays(tmp_path):
    for version in range(1, FORMAT + 1):
        run = shutil.copytree(ROOT / "recordings" / f"format-{version}", tmp_path / str(version))
        before = json.loads((run / "result.json").read_text())
        for command in (("report", run), ("replay", run, "--out", tmp_path / "out")):
            (after,) = playgate(*command, "--json").results
            assert after.keys() >= before.keys()
            assert after["verdict"] == before["verdict"] == "fail"
            assert after["counters"].items() >= before["counters"].items()
        assert gate.replay(run, profile="clean", out=tmp_path / "out").verdict == "pass"


def test_junit_has_a_case_a_call_and_keeps_text_as_text(saved, tmp_path):
    error = json.dumps({"type": "error", "error": "<b>\u0000]]>"})
    failed = virtual_call(
        tmp_path, CALL | {"name": "a<b&\x07", "limits": {"protocol": 0}}, Meddler([error])
    ).result
    cut = virtual_call(tmp_path, CALL, stop_ms=500).result
    write_junit(tmp_path / "ci" / "junit.xml", [gate.load(saved), failed, cut])
    (suite,) = JUnitXml.fromfile(str(tmp_path / "ci" / "junit.xml"))
    assert (suite.tests, suite.failures, suite.errors) == (3, 1, 1)
    assert [[type(r).__name__ for r in case.result] for case in suite] == [[], ["Failure"], ["Error"]]
    assert "<b>\\x00]]>" in list(suite)[1].result[0].text


def test_check_gives_a_recording_the_same_verdicts(tmp_path):
    voice, rate = soundfile.read(LINES / "03.flac", dtype="int16")
    holed = voice.copy()
    loudest = int(np.argmax(np.convolve(np.abs(voice.astype(float)), np.ones(rate // 5), "same")))
    holed[loudest : loudest + rate // 20] = 0
    soundfile.write(tmp_path / "call.flac", np.column_stack((voice, holed, 0 * voice)), rate)
    done = [
        playgate("check", tmp_path / "call.flac", "--channel", n, "--json", "--out", tmp_path)
        for n in range(4)
    ]
    assert [one.returncode for one in done] == [0, 1, 3, 2]
    (finding,) = done[1].results[0]["findings"]
    assert (finding["kind"], finding["at_ms"]) == ("dropout", pytest.approx(loudest * 1000 / rate, abs=10))
    assert (tmp_path / done[1].results[0]["run_dir"] / "report.html").exists()
