import json
import re
import shutil

import numpy as np
import pytest
import soundfile
from click.testing import CliRunner

from gate.cli import main
from gate.importers.audio import save_recording
from gate.importers.options import CheckOptions
from gate.importers.sides import open_sides
from gate.jobs import listen as listening
from tests.harness import LINES


@pytest.fixture
def listen(portaudio):
    portaudio.devices[1].update(default_samplerate=24_000, takes=lambda rate, _: rate == 24_000)

    def invoke(*arguments):
        done = CliRunner().invoke(main, ["listen", *map(str, arguments)], catch_exceptions=False)
        done.sound = portaudio.streams[-1].sound()[:, 0] if portaudio.streams else None
        return done

    return invoke


@pytest.fixture
def run(saved_run, tmp_path):
    return shutil.copytree(saved_run, tmp_path / "recordings" / "run")


def heard(run):
    return soundfile.read(run / "heard.wav", dtype="int16")[0]


def same_sound(played, expected):
    return expected.any() and np.array_equal(np.trim_zeros(played), np.trim_zeros(expected))


def findings(run):
    return json.loads((run / "result.json").read_text())["findings"]


def test_the_last_run_plays_with_its_transcript_and_findings_in_order(listen, run, monkeypatch):
    monkeypatch.chdir(run.parent.parent)
    done = listen("last")
    assert done.exit_code == 0
    assert same_sound(done.sound, heard(run).sum(axis=1))
    first, second, *rest = done.stdout.splitlines()
    assert first == "  0:00.3  line 1  My brakes"
    assert "agent   Martha the Receptionist: I am sorry to hear that" in second
    places = [sorted(findings(run), key=lambda f: -f["duration_ms"]).index(f) + 1 for f in findings(run)]
    assert [re.search(r"(\S+) underrun", line)[1] for line in rest] == [f"1.{place}" for place in places]


def test_a_cue_waits_for_its_moment(run, capsys):
    saved = listening.Saved(run)
    script, at_ms = listening._Script(saved, 0.0, listening.Progress()), findings(run)[0]["at_ms"]
    saved.close()
    script.show(at_ms - 1)
    assert "underrun" not in capsys.readouterr().out
    script.show(at_ms)
    assert capsys.readouterr().out.count("underrun") == 1


def test_one_side_alone(listen, run):
    assert same_sound(listen(run, "--only", "caller").sound, heard(run)[:, 1])


@pytest.mark.parametrize(
    ("damage", "number", "place"), [(None, 1, 1), ("missing", 1.4, 4), ("garbage", 3, 3)]
)
def test_around_one_finding(listen, run, damage, number, place):
    finding, agent = sorted(findings(run), key=lambda f: -f["duration_ms"])[place - 1], heard(run)[:, 0]
    if damage == "missing":
        (run / "heard.wav").unlink()
    elif damage:
        (run / "heard.wav").write_text("no audio")
        (run / "result.json").write_text("{")
    done = listen(run, "--finding", number, "--only", "agent")
    start = round((finding["at_ms"] - 2000) * 24)
    assert same_sound(done.sound, agent[start : start + round((finding["duration_ms"] + 4000) * 24)])
    assert f"1.{place} underrun" in done.stdout
    assert "I am sorry" in done.stdout  # began earlier, and is still being said
    assert ("My brakes" in done.stdout) == (finding["at_ms"] - 2000 < 3380)


def test_a_killed_run_plays_as_far_as_it_got_and_its_text_stays_text(listen, run):
    whole = np.trim_zeros(heard(run).sum(axis=1))
    for name in ("heard.wav", "result.json", "report.html"):
        (run / name).unlink()
    text = (run / "timeline.jsonl").read_text().replace("sorry", r"\u001b]0;x\u0007\n")
    (run / "timeline.jsonl").write_text(text[: text.index('{"type":"tick","at_ms":5000')][:-9])
    done = listen(run)
    assert done.exit_code == 0
    played = np.trim_zeros(done.sound)
    assert 4.5 < len(played) / 24_000 < 5
    assert same_sound(played, whole[: len(played)])
    assert r"\x1b]0;x\x07 " in done.stdout


def test_a_long_runs_cues_come_from_another_process(listen, run, monkeypatch):
    expected = listen(run, "--finding", 1).stdout
    monkeypatch.setattr(listening, "QUICK_BYTES", 0)
    monkeypatch.setattr(
        listening, "open_run", lambda folder: pytest.fail("the sound waited for the timeline")
    )
    assert listen(run, "--finding", 1).stdout == expected


def test_a_checked_recording(listen, tmp_path):
    samples = soundfile.read(LINES / "01.flac", dtype="int16")[0]
    soundfile.write(tmp_path / "voice.wav", samples, 24_000)
    run = save_recording(
        open_sides(tmp_path / "voice.wav", CheckOptions()), CheckOptions(), tmp_path, "voice"
    )
    assert same_sound(listen(run).sound, samples)
    refused = listen(run, "--only", "caller")
    assert refused.exit_code == 2
    assert "has no caller" in refused.stderr


def test_a_finding_that_is_not_there(listen, run):
    done = listen(run, "--finding", 99)
    assert (done.exit_code, done.sound) == (2, None)
    assert "has 1 numbered finding" in done.stderr
    assert "the last of that group is 1.4" in listen(run, "--finding", 1.5).stderr


def test_a_lost_device_ends_it(listen, run, portaudio):
    portaudio.fails_after_s = 1
    (run / "heard.wav").unlink()
    done = listen(run)
    assert done.exit_code == 3
    assert "output device was lost at 0:01" in done.stderr
    assert f"run `playgate report {run}`, then open {run}/heard.wav" in done.stderr
