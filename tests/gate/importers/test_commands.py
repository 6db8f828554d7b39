"""`playgate check` on a folder, and `playgate init --from`."""

import csv
import os
import shutil

import pytest
import yaml

from tests.gate.importers.calls import Call, agent_says, save
from tests.gate.importers.test_recordings import with_hole
from tests.harness import kinds, playgate, virtual_call


def test_a_folder_is_listed_worst_first_and_goes_on_past_what_it_cannot_read(tmp_path):
    calls, out, table = tmp_path / "calls", tmp_path / "calls" / "runs", tmp_path / "calls.csv"
    save(calls / "a" / "b" / "fine.WAV", Call().caller(2, at_s=0.3).agent(5).channels())
    save(calls / "=1+1.wav", Call().caller(2, at_s=0.3).agent(with_hole(agent_says(5))[0], 2).channels())
    shutil.copy(calls / "a" / "b" / "fine.WAV", calls / os.fsdecode(b"caf\xe9 [red]"))
    for name in ("notes.txt", "torn.wav", "._fine.wav"):
        (calls / name).write_bytes(b"RIFF and nothing more")
    (limits := tmp_path / "limits.yaml").write_text("agent: {url: '${UNSET}'}\nlimits: {voice_to_voice: 1ms}")
    options = ("--scenario", limits, "--limit", "voice_to_voice=1.5s", "--out", out, "--csv", table)
    done = playgate("check", calls, "--agent-channel", 1, *options, "--json")
    assert done.returncode == 1
    assert {result["scenario"]: kinds(result, "fail") for result in done.results if kinds(result)} == {
        "=1+1.wav": {"dropout", "latency"}
    }
    with table.open(encoding="utf-8-sig", newline="") as file:
        rows = [(row["file"][:12], row["verdict"]) for row in csv.DictReader(file)]
    assert rows[:3] == [("'=1+1.wav", "fail"), ("torn.wav", "unreadable"), ("a/b/fine.WAV", "pass")]
    assert "2 of 4 calls passed, 1 failed, 1 could not be read. Skipped 1 file" in done.stderr
    assert "[red]" in done.stderr
    assert "dropout" in (out / "index.html").read_text("utf-8")

    for name in ("=1+1.wav", os.fsdecode(b"caf\xe9 [red]")):
        (calls / name).unlink()
    again = playgate("check", calls, "--out", out, "--jobs", 1)
    assert (again.returncode, "1 of 2 calls passed" in again.stdout) == (2, True)


def test_a_recording_becomes_a_scenario_that_runs_with_its_timing(tmp_path):
    call = Call().agent(3, at_s=0.3).caller(1, after_s=2).agent(8)
    call.caller("backchannel", at_s=call.starts_s[-1] + 1.5).agent(3, after_s=4).caller(3).agent(
        agent_says(1)[:16_000]
    )
    call.caller("interrupt", at_s=call.starts_s[-1] + 1.5).agent(5)
    path = save(tmp_path / "it's: #1.wav", call.channels())
    done = playgate("init", tmp_path, "--from", path, "--agent-channel", 1)
    assert (done.returncode, "a real person's voice" in done.stderr) == (0, True)
    judgement = virtual_call(tmp_path, yaml.safe_load((tmp_path / "scenario.yaml").read_text("utf-8")))
    assert judgement.result.verdict == "pass"
    greeting, first, backchannel, second, interruption = judgement.call.turns
    assert [
        first.voiced_from_ms - greeting.stretches[-1][1],
        backchannel.voiced_from_ms - first.stretches[0][0],
        second.voiced_from_ms - first.stretches[-1][1],
        interruption.voiced_from_ms - second.stretches[0][0],
    ] == pytest.approx([2000, 1500, 1000 * (call.starts_s[5] - call.starts_s[4] + 4), 1500], abs=120)
    assert backchannel.backchannel_of is first


@pytest.mark.parametrize(
    ("arguments", "remedy"),
    [
        (("check", "{}", "--limit", "voice2voice=2s"), "voice_to_voice"),
        (("init", "x", "--from", "{}"), "--agent-channel"),
    ],
)
def test_bad_usage_names_the_remedy_and_writes_nothing(tmp_path, arguments, remedy):
    path = save(tmp_path / "call.wav", Call().caller(2, at_s=0.3).agent(5).channels())
    done = playgate(*(word.format(path) for word in arguments), cwd=tmp_path)
    assert (done.returncode, remedy in done.stderr, list(tmp_path.iterdir())) == (2, True, [path])
