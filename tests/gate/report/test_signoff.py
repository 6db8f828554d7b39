"""`playgate signoff`, and the handover check."""

import hashlib
import json

import pytest
import soundfile
from junitparser import JUnitXml

from gate.report.signoff import not_live
from tests.gate.report.runs import HOSTILE, cli, edit_header, judged, page_of, sign


def handover(run):
    return cli("report", run, "--require-signoff")


def test_handover_needs_a_note_which_outlives_a_move_and_a_rebuild(passing, copy, tmp_path):
    run = copy(passing)
    refused = handover(run)
    assert refused.exit_code == 1 and "nobody has signed it off" in refused.stderr
    signed = sign(run, by=HOSTILE, heard=HOSTILE)
    note = json.loads(signed.stdout)
    assert (note["by"], note["from"]) == (HOSTILE, "Lisbon") and "\x1b" not in signed.stderr
    assert note["recording_sha256"] == hashlib.sha256((run / "heard.wav").read_bytes()).hexdigest()
    assert "Lisbon" in page_of(run) and "<img" not in page_of(run)
    run = run.rename(tmp_path / "moved")
    (run / "heard.wav").unlink()
    (run / "timeline.jsonl").write_bytes((run / "timeline.jsonl").read_bytes().replace(b"\n", b"\r\n"))
    assert handover(run).exit_code == 0


def test_one_rejection_outweighs_any_sign_off_and_shows_red(passing, copy, tmp_path):
    run = copy(passing)
    sign(run)
    assert json.loads(sign(run, "Desk", "Do NOT ship", "--reject").stdout)["rejected"]
    assert (
        "Do NOT ship" in page_of(run).partition('class="card verdict rejected"')[2].partition("</section>")[0]
    )
    done = cli("report", tmp_path, "--require-signoff", "--markdown", "-")
    assert done.exit_code == 1 and "Desk rejected it (Do NOT ship)" in done.stderr
    assert "❌ Rejected by Desk" in done.stdout and "✅ Signed off" not in done.stdout
    index = (tmp_path / "index.html").read_text("utf-8")
    assert "card verdict rejected" in index and 'tag pass">' not in index


def test_a_rejection_outlives_another_rendering_of_the_call(passing, copy):
    run = copy(passing)
    sign(run, "Desk", "Broke up", "--reject")
    samples, rate = soundfile.read(run / "heard.wav", dtype="int16")
    soundfile.write(run / "heard.wav", samples ^ 1, rate)
    assert sign(run).exit_code == 0 and handover(run).exit_code == 1


def test_a_refused_handover_is_a_failure_in_junit(passing, copy, tmp_path):
    run, path = copy(passing), tmp_path / "junit.xml"

    def outcome(*arguments):
        code = cli("report", *arguments, "--junit", path).exit_code
        return code, [
            bad.message for suite in JUnitXml.fromfile(str(path)) for case in suite for bad in case.result
        ]

    edit_header(run, shard={"index": 1, "count": 2, "calls": 2})
    assert outcome(run) == outcome(tmp_path) == (0, [])
    assert outcome(run, "--require-signoff") == (
        1,
        ["Handover refused: nobody has signed it off (`playgate signoff`)."],
    )
    sign(run)
    assert outcome(run, "--require-signoff") == (0, [])
    assert outcome(tmp_path, "--require-signoff") == (
        1,
        ["Handover refused: shard 2 of 2 is missing, with 1 call."],
    )


def test_a_recording_from_another_machine_keeps_its_note(passing, copy):
    run = copy(passing)
    samples, rate = soundfile.read(run / "heard.wav", dtype="int16")
    soundfile.write(run / "heard.wav", samples ^ 1, rate)
    assert sign(run).exit_code == 0
    assert handover(run).exit_code == 0


@pytest.fixture(scope="module")
def note(passing):
    from gate.report.signoff import sign

    sign(judged(passing), by="Listener", place="Lisbon", network="4G", heard="Clear.")
    (path,) = passing.glob("signoff-*")
    text = path.read_text()
    path.unlink()
    return text


def change_audio(run):
    audio = bytearray((run / "agent.wav").read_bytes())
    audio[20_000] ^= 1
    (run / "agent.wav").write_bytes(audio)


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        (change_audio, "another recording"),
        (lambda run: edit_header(run, {"client_build": "9.9"}), "another build"),
        (lambda run: edit_header(run, profile="3g"), "has changed since"),
        (lambda run: (run / "signoff-1.json").write_text("{"), "damaged"),
    ],
)
def test_a_note_is_void_once_the_run_differs(passing, note, copy, change, reason):
    run = copy(passing)
    (run / "signoff-1.json").write_text(note)
    change(run)
    refused = handover(run)
    assert refused.exit_code == 1 and reason in refused.stderr
    assert ">void<" in page_of(run)


@pytest.mark.parametrize(
    ("settings", "reason"),
    [
        ({"replay_of": "earlier"}, "a replay"),
        ({"reference": True}, "the reference agent"),
        ({"expected_build": "other"}, "its verdict is fail"),
    ],
)
def test_a_note_does_not_make_up_for_the_run(passing, copy, settings, reason):
    run = copy(passing)
    edit_header(run, **settings)
    signed, refused = sign(run), handover(run)
    assert signed.exit_code == 0 and reason in signed.stderr
    assert refused.exit_code == 1 and reason in refused.stderr


def test_a_recording_is_no_live_call(passing, recording):
    assert not_live(judged(passing)) is None
    assert "a recording" in not_live(judged(recording))


def test_what_cannot_have_been_heard_cannot_be_signed(passing, unreachable, copy):
    run = copy(passing)
    assert "--by is empty" in sign(run, by=" ").stderr
    samples, rate = soundfile.read(run / "heard.wav", dtype="int16")
    soundfile.write(run / "heard.wav", samples[::-1], rate)
    refused = sign(run)
    assert refused.exit_code == 2 and "not the recording of this call" in refused.stderr
    assert sign(unreachable).exit_code == 2
    assert not list(run.glob("signoff-*"))
