"""The other carriers' dialects, against Pipecat's serializers and jambonz's SDK. The calls go side by side."""

import contextlib
import json
import subprocess

import numpy as np
import pytest

from tests.gate.protocols.agent import LONG, SHORT, chunks
from tests.harness import kinds, place, write_scenario
from tests.interop.calls import INTERRUPTION, assert_clean
from tests.interop.servers import BOTS, served

pytestmark = pytest.mark.interop

CARRIERS = ("telnyx", "plivo", "exotel", "vonage")
# A greeting that is interrupted, an answer, keys, and an answer to those.
TALK = [INTERRUPTION | {"quiet": "500ms"}, {"dtmf": "4#", "quiet": "500ms"}]


def calls(folder, agents):
    """The results by name, for agents and lines by name."""
    (scenarios := folder / "scenarios").mkdir(parents=True)
    for name, (agent, lines) in agents.items():
        # One bot serves all the calls and sends at real time, so the phone's 60 ms would not cover its load.
        write_scenario(scenarios, name, agent=agent, lines=lines, greeting="required", player="fixed:800ms")
    options = ("--parallel", len(agents), "--out", folder / "runs")
    return {result["scenario"]: result for result in place(scenarios, *options).results}


def assert_talked(result):
    assert result["verdict"] == "pass", result
    assert_clean(result, 2)
    assert 50 < result["turns"][0]["stop_ms"] < 1000


def assert_starved(result):
    assert (result["verdict"], "underrun" in kinds(result, "fail")) == ("fail", True), result
    assert "protocol" not in kinds(result)


@contextlib.contextmanager
def jambonz_bot(folder):
    source = BOTS / "jambonz"
    if not (source / "node_modules").exists():
        subprocess.run(["npm", "ci", "--silent", "--ignore-scripts"], cwd=source, check=True)
    for name, number in (("long", LONG), ("short", SHORT)):
        (folder / f"{name}.raw").write_bytes(np.concatenate(chunks(number, 8000)).tobytes())
    with subprocess.Popen(["node", source / "bot.js"], cwd=folder, stdout=subprocess.PIPE) as bot:
        try:
            yield bot
        finally:
            bot.kill()


def test_each_dialect_is_healthy_interrupted_keyed_and_starved(tmp_path):
    with served("pipecat", tmp_path) as pipecat, jambonz_bot(tmp_path) as jambonz:
        port = int(jambonz.stdout.readline())

        def to_pipecat(name, query):
            return {"url": f"ws://{pipecat}/carrier/{name}?{query}", "protocol": name}

        def to_jambonz(mode):
            options = {"parameters": {"mode": mode}}
            return {"url": f"ws://127.0.0.1:{port}/audio", "protocol": "jambonz", "options": options}

        # Two rounds, because Pipecat falls behind real time with more calls than this.
        talked = calls(tmp_path / "talk", {name: (to_pipecat(name, "greeting=1"), TALK) for name in CARRIERS})
        second = {name: (to_pipecat(name, "tts_speed=0.3"), []) for name in CARRIERS}
        second |= {mode: (to_jambonz(mode), TALK) for mode in ("stream", "clips")}
        starved = calls(tmp_path / "more", second | {"starved": (to_jambonz("starved"), [])})
        jambonz.kill()
        seen = {" ".join(json.loads(line)) for line in jambonz.stdout}
    for result in (*talked.values(), starved.pop("stream"), starved.pop("clips")):
        assert_talked(result)
    for result in starved.values():
        assert_starved(result)
    assert (len(talked), len(starved)) == (4, 5)
    assert {
        "stream cleared greeting",
        "stream playout answer",
        "stream dtmf 4",
        "clips playDone keys",
    } <= seen
