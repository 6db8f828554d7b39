"""`playgate signoff`, and the handover check."""

import hashlib
import json

import pytest
import soundfile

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
