"""SIP calls to other people's stacks. Calls that can share a test are placed side by side."""

import json
import re
import signal
import subprocess
from pathlib import Path

import numpy as np
import pytest
import soundfile
import trustme

from player.codecs import encode
from tests.harness import EXAMPLE_LINES, command, kinds, place, write_scenario
from tests.interop.sip_stacks import PASSWORD, Stacks, log_of, voice, wait_for

pytestmark = pytest.mark.interop

QUESTION = {"audio": str(EXAMPLE_LINES / "follow-up.flac"), "quiet": "700ms"}
BEHIND_KAMAILIO = {"proxy": "127.0.0.1:5080", "user": "ada", "password": PASSWORD}


@pytest.fixture
def stacks(tmp_path):
    with Stacks(tmp_path) as stacks:
        yield stacks


def scenario(folder, name, url, options=(), agent=(), **keys):
    agent = {"url": url, "options": dict(options), **dict(agent)}
    return write_scenario(folder, name, **{"agent": agent, "greeting": "none", "lines": [QUESTION], **keys})


def results(stacks, folder, *scenarios):
    done = place(*scenarios, "--parallel", len(scenarios), "--out", folder / "runs", inside=stacks.inside)
    assert len(done.results) == len(scenarios), done.stderr
    assert PASSWORD not in done.stdout + done.stderr
    return {result["scenario"]: result for result in done.results}


def timeline(result):
    return Path(result["run_dir"], "timeline.jsonl").read_text("utf-8")


def failures(result):
    return {(found["kind"], found["blame"]) for found in result["findings"] if found["severity"] == "fail"}


def test_baresip_behind_kamailio_passes_when_healthy_and_gets_the_right_blame_when_not(stacks, tmp_path):
    stacks.kamailio(5080)
    healthy = stacks.baresip(5100, voice())
    stacks.baresip(5110, voice(), "audio_codecs=PCMA")
    stacks.baresip(5120, voice(hole=True))
    got = results(
        stacks,
        tmp_path,
        scenario(tmp_path, "healthy", "sip:agent@127.0.0.1:5100", BEHIND_KAMAILIO),
        scenario(
            tmp_path, "loss", "sip:agent@127.0.0.1:5110", BEHIND_KAMAILIO, profile="loss gemodel 8% 15%"
        ),
        scenario(tmp_path, "hole", "sip:agent@127.0.0.1:5120", BEHIND_KAMAILIO),
    )
    assert (got["healthy"]["verdict"], kinds(got["healthy"]) - {"rig_stall"}) == ("pass", set())
    assert failures(got["loss"]) == {("underrun", "network")}
    assert failures(got["hole"]) == {("dropout", "agent")}
    wait_for(healthy, "terminated")
    sent, _ = soundfile.read(max(healthy.glob("dump-*-dec.wav")), dtype="int16")
    assert np.abs(sent).max() > 3000, "baresip did not hear the line"
    saved = b"".join(path.read_bytes() for path in (tmp_path / "runs").rglob("*") if path.is_file())
    assert not re.search(f"{PASSWORD}|nonce=".encode(), saved)


def test_tcp_tls_srtp_the_wideband_codecs_and_keys(stacks, tmp_path):
    authority = trustme.CA()
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(tmp_path / "agent.pem")
    stacks.kamailio(5080)
    keypad = stacks.baresip(5100, voice(), "audio_codecs=G722/16000/1")
    stacks.baresip(5110, voice(), "audio_codecs=opus/48000/2;mediaenc=srtp-mand", tmp_path / "agent.pem")
    keys = [{"dtmf": "4#", "quiet": "700ms"}]
    got = results(
        stacks,
        tmp_path,
        scenario(
            tmp_path,
            "g722",
            "sip:agent@127.0.0.1:5100",
            BEHIND_KAMAILIO | {"proxy": "127.0.0.1:5080;transport=tcp"},
            lines=keys,
        ),
        scenario(tmp_path, "opus", "sips:agent@127.0.0.1:5111", agent={"ca_file": "ca.pem"}),
        scenario(tmp_path, "untrusted", "sip:agent@127.0.0.1:5111;transport=tls"),
    )
    assert [got[name]["verdict"] for name in ("g722", "opus")] == ["pass", "pass"], got
    assert '"codec":"g722"' in timeline(got["g722"]) and "opus/48000" in timeline(got["opus"])
    assert re.findall(r"received event: '(.)' \(end=0\)", log_of(keypad))[-2:] == ["4", "#"]
    assert set(re.findall(r"inline:([^\\|\"]+)", timeline(got["opus"]))) == {"***"}
    assert "not trusted" in got["untrusted"]["summary"]


def test_a_call_that_is_not_connected_is_inconclusive_and_says_why(stacks, tmp_path):
    stacks.kamailio(5080)
    ringing = stacks.baresip(5100, voice(), "audio_codecs=PCMU;answermode=manual")
    silent = stacks.sipp(5110, "uas")
    calls = {
        "407": ("sip:agent@127.0.0.1:5100", BEHIND_KAMAILIO | {"password": "wrong-horse"}),
        "404": ("sip:nobody@127.0.0.1:5100", {}),
        "180 Ringing": ("sip:agent@127.0.0.1:5100", {}),
        "was refused": ("sip:agent@127.0.0.1:5999", {}),
        "NAT": ("sip:agent@127.0.0.1:5110", {}),
    }
    scenarios = [scenario(tmp_path, words, *call, timeout="1s") for words, call in calls.items()]
    for words, result in results(stacks, tmp_path, *scenarios).items():
        assert result["verdict"] == "inconclusive" and words in result["summary"], result["summary"]
    wait_for(ringing, "487 Request Terminated")
    assert silent.wait(10) == 0


def test_ctrl_c_hangs_up(stacks, tmp_path):
    far_end = stacks.baresip(5100, voice())
    words = command("run", "--agent", "sip:agent@127.0.0.1:5100", "--json", "--out", tmp_path)
    with subprocess.Popen([*stacks.inside, *words], stdout=subprocess.PIPE) as gate:
        wait_for(far_end, "Call established")
        gate.send_signal(signal.SIGINT)
        assert "Ctrl-C" in json.loads(gate.stdout.read())["summary"]
    assert "BYE sip:" in log_of(far_end)


def test_sipp_rings_back_changes_the_codec_and_transfers(stacks, tmp_path):
    turns = 2 * np.pi * np.arange(8000) / 8000
    ringback = (4000 * (np.sin(440 * turns) + np.sin(480 * turns))).astype(np.int16)
    files = {"ringback.ulaw": encode(ringback, "ulaw"), "voice.alaw": encode(voice()[:52_000], "alaw")}
    sipp = stacks.sipp(5100, Path(__file__).parent / "bots" / "sipp_transfer.xml", files)
    lines = [QUESTION | {"quiet": "3s"}, QUESTION]
    (result,) = results(
        stacks, tmp_path, scenario(tmp_path, "call", "sip:a@127.0.0.1:5100", lines=lines)
    ).values()
    assert sipp.wait(10) == 0
    assert (result["verdict"], kinds(result) - {"rig_stall"}) == ("pass", {"protocol"}), result["findings"]
    assert "line 2" in [entry["what"] for entry in result["unchecked"]]
    assert '{"type":"transfer","to":"sip:front-desk@127.0.0.1"}' in timeline(result)
    heard, rate = soundfile.read(Path(result["run_dir"], "heard.wav"), dtype="int16")
    assert heard[:rate, 0].std() > 2000, "the ringback was not played"
