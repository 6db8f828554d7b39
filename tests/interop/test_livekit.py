"""Calls to a real livekit-agents worker, which joins through the official SDK.

The room is served by `livekit-server` if that is on the path, and else by the stand-in.
"""

import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import soundfile

from tests.harness import kinds, place, write_scenario
from tests.interop.calls import INTERRUPTION, QUESTION, assert_clean
from tests.interop.livekit_rooms import ENVIRONMENT, URL, served_rooms
from tests.interop.livekit_server import SECRET, TURN_PASSWORD, token
from tests.interop.servers import BOTS

pytestmark = pytest.mark.interop


@pytest.fixture(scope="module")
def rooms(tmp_path_factory):
    with served_rooms(tmp_path_factory.mktemp("livekit")) as words:
        yield words


@pytest.fixture
def inside(rooms):
    return rooms[0]


def scenario(habits=(), lines=(), options=(), **keys):
    habits = dict(habits)
    options = {"agent_name": "martha", **dict(options)}
    agent = {"url": URL, "protocol": "livekit", "session": habits, "options": options}
    greeting = "required" if "greeting" in habits else "none"
    return {"agent": agent, "lines": list(lines), "greeting": greeting, "timeout": "10s", **keys}


def calls(inside, folder, **scenarios):
    """The results by name. The calls go side by side, with the key and secret in the environment."""
    paths = [write_scenario(folder, name, **keys) for name, keys in scenarios.items()]
    options = ("--parallel", len(paths), "--out", folder / "runs")
    done = place(*paths, *options, inside=inside, env=os.environ | ENVIRONMENT)
    assert len(done.results) == len(paths), done.stderr
    saved = b"".join(
        path.read_bytes() for path in (folder / "runs").rglob("*") if path.suffix != ".wav" and path.is_file()
    )
    for secret in (SECRET, TURN_PASSWORD, "eyJhbGci"):  # the last begins every token
        assert secret not in done.stdout + done.stderr and secret.encode() not in saved
    return [next(result for result in done.results if result["scenario"] == name) for name in scenarios]


def failures(result):
    return {(found["kind"], found["blame"]) for found in result["findings"] if found["severity"] == "fail"}


def test_an_interruption_keys_and_a_tool_pass(inside, tmp_path):
    talk, tool = calls(
        inside,
        tmp_path,
        talk=scenario({"greeting": [1]}, [INTERRUPTION, {"dtmf": "4#"}]),
        tool=scenario(
            {"tool": 3.5, "rpc": "get_location"}, [QUESTION], tools={"get_location": {"result": "Lisbon"}}
        ),
    )
    assert [(one["verdict"], failures(one)) for one in (talk, tool)] == [("pass", set())] * 2, (talk, tool)
    assert_clean(talk, 2)
    assert_clean(tool, 1)
    assert 50 < talk["turns"][0]["stop_ms"] < 1000
    assert (
        tool["unobservable"] == []
        and tool["turns"][0]["answer_ms"] > 3500 > tool["turns"][0]["voice_to_voice_ms"]
    )
    assert tool["webrtc"]["packetsLost"] == 0


def test_a_starved_voice_and_a_lossy_link_get_the_right_blame_and_pauses_pass(inside, tmp_path):
    starved, lossy, paused = calls(
        inside,
        tmp_path,
        starved=scenario({"greeting": [5], "starve": 0.32}),
        lossy=scenario({"greeting": [5]}, profile="loss gemodel 8% 15%"),
        paused=scenario({"greeting": [6, 5], "pause": 0.8}),
    )
    assert failures(starved) == {("dropout", "agent")}
    assert failures(lossy) == {("underrun", "network")}
    assert (paused["verdict"], kinds(paused) - {"rig_stall"}) == ("pass", set())
    assert paused["webrtc"]["packetsLost"] == 0


def test_background_sound_is_heard_and_the_stock_warm_up_is_named(inside, tmp_path):
    office, stock = calls(
        inside,
        tmp_path,
        office=scenario({"background": True}, [QUESTION]),
        stock=scenario({"greeting": [1], "warm_up": True}, [INTERRUPTION]),
    )
    assert (office["verdict"], kinds(office) - {"rig_stall"}) == ("pass", set())
    heard, _ = soundfile.read(Path(office["run_dir"], "heard.wav"), dtype="int16")
    speaking = np.flatnonzero(np.abs(heard[:, 1]) > 500)
    assert heard[speaking[0] : speaking[-1], 0].std() > 10, "the office is not heard while the caller speaks"
    assert office["turns"][0]["voice_to_voice_ms"] > 300
    (slow,) = [found for found in stock["findings"] if found["kind"] == "slow_stop"]
    assert "aec_warmup_duration" in slow["advice"]


def test_a_refused_token_and_an_absent_agent_are_inconclusive(inside, tmp_path):
    refused, absent = calls(
        inside,
        tmp_path,
        refused=scenario((), [QUESTION], {"api_secret": "another-phrase-of-the-usual-length-42"}),
        absent=scenario((), [QUESTION], {"agent_name": "nobody", "join_timeout": "1s"}),
    )
    assert (refused["verdict"], absent["verdict"]) == ("inconclusive", "inconclusive")
    assert "401" in refused["summary"] and "LIVEKIT_API_SECRET" in refused["summary"]
    assert "agent_name='nobody'" in absent["summary"]


def test_the_official_sdk_and_a_retell_call_hear_the_agent_through_the_same_server(rooms, tmp_path):
    inside, sdk_python = rooms
    dispatch = {"agents": [{"agentName": "martha", "metadata": json.dumps({"greeting": [5]})}]}
    sdk_token, issued = (token("caller", room, roomConfig=dispatch) for room in ("sdk", "retell"))
    created = json.dumps({"call_id": "call_1", "access_token": issued, "url": URL})
    agent = {
        "url": "http://127.0.0.1:7000",
        "protocol": "retell",
        "options": {"api_key": "a-key", "agent_id": "desk"},
    }
    piped = {"stdout": subprocess.PIPE, "text": True}
    with (
        subprocess.Popen([*sdk_python, BOTS / "livekit_caller.py", URL, sdk_token], **piped) as sdk,
        subprocess.Popen([*inside, sys.executable, BOTS / "retell_api.py", "7000", created], **piped) as api,
    ):
        try:
            assert "brake repair" in sdk.stdout.readline() and api.stdout.readline()
            (retell,) = calls(
                inside, tmp_path, retell={"agent": agent, "greeting": "required", "completion": "heard"}
            )
        finally:
            api.kill()
            sdk.kill()
    assert retell["verdict"] == "pass", retell
