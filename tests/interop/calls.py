"""Calls through the command line, as the interop tests place them."""

from tests.harness import EXAMPLE_LINES, place, write_scenario

QUESTION = {"audio": str(EXAMPLE_LINES / "follow-up.flac")}
INTERRUPTION = {"audio": str(EXAMPLE_LINES / "interrupt.flac"), "interrupt": "1s"}


def call(folder, url, protocol, lines, *, verdict, greeting="required", **keys):
    """The result of a call that must end with this verdict."""
    agent = {"url": url, "protocol": protocol}
    scenario = write_scenario(folder, agent=agent, lines=lines, greeting=greeting, timeout="10s", **keys)
    done = place(scenario, "--out", folder / "runs")
    (result,) = done.results
    code = {"pass": 0, "fail": 1}[verdict]
    assert (result["verdict"], done.returncode) == (verdict, code), done.stderr
    return result


def assert_clean(result, turns):
    counters = result["counters"]
    assert (counters["underruns"], counters["overlapping_chunks"], counters["caller_turns"]) == (
        0,
        0,
        turns,
    ), result
    assert "protocol" not in {finding["kind"] for finding in result["findings"]}, result["findings"]
