"""The right verdict on real sockets and the real clock. The calls are placed several at once, by one command."""

from urllib.parse import urlencode

import pytest

from tests.harness import EXAMPLE_LINES, kinds, line, lines, place, playgate, write_scenario

pytestmark = pytest.mark.live

PAUSED = {"audio": str(EXAMPLE_LINES / "paused.flac")}
TOOL_TURN = {"lines": lines(2)}
# name: the address's path, the agent's options, more of the scenario, and the finding that must fail it
CALLS = {
    "slow with a tool": ("realtime", {"tool_time": "3s"}, TOOL_TURN, None),
    "trailing a filler": ("realtime", {"trailing_filler": "true"}, TOOL_TURN, None),
    "too slow": (
        "realtime",
        {"pace": 0.8, "greeting": "true"},
        {"greeting": "required", "lines": []},
        "underrun",
    ),
    "smooth": ("realtime", {"pace": 1, "names": "beta"}, {}, None),
    "batched": ("twilio", {"batch": "1s"}, {}, None),
    "late with audio-done": ("realtime", {"late_done": "true"}, {}, None),
    "split at odd bytes": ("pcm", {"odd_bytes": "true"}, {}, None),
    "paused between sentences": ("realtime", {"sentence_pause": "1s", "pace": 1}, {}, None),
    "silence without end": ("pcm", {"endless_silence": "true"}, {}, None),
    "cancelling a drawn reply": ("realtime", {"eager": "true"}, {"lines": [PAUSED]}, None),
    "hanging up after a goodbye": ("twilio", {"hang_up_after": 1}, {}, None),
    "stalled on realtime": ("realtime", {"fault": "stall"}, {}, "underrun"),
    "stalled on twilio": ("twilio", {"fault": "stall"}, {}, "underrun"),
    "stalled on pcm": ("pcm", {"fault": "stall"}, {}, "underrun"),
    "talking over the caller": ("realtime", {"fault": "talk_over"}, {}, "overlap"),
    "deaf": ("realtime", {"fault": "deaf"}, {"timeout": "3s"}, "missing_turn"),
    "mute": ("realtime", {"fault": "mute"}, {"timeout": "3s"}, "unanswered"),
    "hanging up early": ("twilio", {"fault": "hang_up"}, {"lines": lines(2)}, "missing_turn"),
    "of the wrong build": (
        "realtime",
        {"build": "0ld"},
        {"lines": [], "greeting": "forbidden"},
        "stale_build",
    ),
}


@pytest.fixture(scope="module")
def results(served, tmp_path_factory):
    folder = tmp_path_factory.mktemp("live")
    for number, (name, (path, options, keys, _)) in enumerate(CALLS.items()):
        agent = {"url": f"ws://{served}/{path}?{urlencode(options)}", "build": "4f2a9c"}
        scenario = {"agent": agent, "greeting": "none", "lines": [line(1)]} | keys
        write_scenario(folder, f"{number:02}", **scenario).rename(folder / f"{number:02} {name}.yaml")
    done = place(folder, "--parallel", 6, "--out", folder / "runs", timeout=220)
    assert done.returncode == 1, done.stderr
    return {result["scenario"].partition(" ")[2]: result for result in done.results}


@pytest.mark.parametrize("name", CALLS)
def test_verdict(results, name):
    result, kind = results[name], CALLS[name][3]
    assert result["verdict"] == ("fail" if kind else "pass"), result["summary"]
    assert kind is None or kind in kinds(result, "fail")


def test_a_call_to_the_reference_agents_url_hands_nothing_over(results):
    done = playgate("report", results["batched"]["run_dir"], "--require-signoff")
    assert (done.returncode, "reference agent" in done.stderr) == (1, True)
