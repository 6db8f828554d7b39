"""Calls that cannot be placed, or are broken off; and what CI builds on: locks, shards, baselines, the plugin."""

import asyncio
import contextlib
import json
import os
import resource
import signal
import socket
import ssl
import subprocess
import sys
import threading
import time
from pathlib import Path

import pytest
import soundfile
import trustme
from aiohttp import web

import gate
from gate.config.overrides import Overrides
from gate.jobs.batch import plan_calls
from gate.jobs.compare import BaselineRuns
from gate.model import ceilings
from tests.harness import command, kinds, lines, playgate, virtual_call, write_scenario

pytestmark = pytest.mark.live

# Over in a third of a second, once the agent has shown its build.
BRIEF = {
    "greeting": "none",
    "timeout": "300ms",
    "lines": [{**lines(1)[0], "expect": "silence", "quiet": "100ms"}],
}


@pytest.fixture(scope="module")
def odd_agent(tmp_path_factory):
    """A TLS server under a CA of its own, with a path for each way to misbehave."""

    async def handle(request):
        path = request.match_info["path"]
        if path == "build":
            return web.json_response({"git": {"sha": "abc123"}})
        if path == "moved":
            raise web.HTTPFound(request.url.with_scheme("http").with_path("/pcm"))
        if request.headers.get("Authorization") != "Bearer right-key":
            raise web.HTTPUnauthorized
        socket = web.WebSocketResponse()
        await socket.prepare(request)
        await socket.send_json({"hello": {"build": "abc123"}})
        if path == "refuse":
            await socket.close(code=1008, message=b"no quota")
        with contextlib.suppress(ConnectionError):
            if path == "huge":
                await socket.send_bytes(bytes(ceilings.MESSAGE_BYTES + 2))
            if path == "deaf":
                request.transport.pause_reading()
            async for _ in socket:
                pass
        return socket

    ca, context = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    ca.issue_cert("127.0.0.1").configure_cert(context)
    ca.cert_pem.write_to_path(ca_file := str(tmp_path_factory.mktemp("tls") / "ca.pem"))
    app, loop = web.Application(), asyncio.new_event_loop()
    app.router.add_get("/{path}", handle)
    runner = web.AppRunner(app, shutdown_timeout=0.1)
    loop.run_until_complete(runner.setup())
    loop.run_until_complete(web.TCPSite(runner, "127.0.0.1", 0, ssl_context=context).start())
    (thread := threading.Thread(target=loop.run_forever)).start()
    yield f"127.0.0.1:{runner.addresses[0][1]}", ca_file
    asyncio.run_coroutine_threadsafe(runner.cleanup(), loop).result()
    loop.call_soon_threadsafe(loop.stop)
    thread.join()


@pytest.fixture
def dial(odd_agent, tmp_path):
    host, ca_file = odd_agent

    def place(path, scenario=None, **keys):
        agent = {"url": f"wss://{host}/{path}", "protocol": "pcm", "ca_file": ca_file}
        agent |= {"headers": {"Authorization": "Bearer right-key"}} | keys
        return gate.run(write_scenario(tmp_path, **(scenario or BRIEF), agent=agent), out=tmp_path)

    return place


@pytest.mark.parametrize(
    ("path", "keys", "words"),
    [
        ("pcm", {"ca_file": None}, "certificate"),
        ("pcm", {"headers": {"Authorization": "Bearer wrong-key"}}, "401"),
        ("moved", {}, "redirects"),
        ("refuse", {}, "code 1008, no quota"),
    ],
)
def test_a_call_that_cannot_be_placed_is_inconclusive_and_says_why(dial, path, keys, words):
    result = dial(path, **keys)
    assert (result.verdict, words in result.summary) == ("inconclusive", True), result


def test_a_refused_connection_exits_3(tmp_path):
    with socket.socket() as unlistening:
        unlistening.bind(("127.0.0.1", 0))
        url = f"ws://127.0.0.1:{unlistening.getsockname()[1]}/?key=hunter2hunter2"
        done = playgate("run", "--agent", url, "--json", "--out", tmp_path, "--junit", tmp_path / "junit.xml")
    assert (done.returncode, done.results[0]["verdict"], "refused" in done.stderr) == (
        3,
        "inconclusive",
        True,
    )
    assert "hunter2" not in done.stdout + done.stderr + (tmp_path / "junit.xml").read_text()


def test_text_that_the_locale_lacks_costs_no_verdict(served, tmp_path):
    scenario = {"greeting": "required", "timeout": "100ms", "agent": {"url": f"ws://{served}/pcm"}}
    path = write_scenario(tmp_path, name="Zoë 日本", **scenario)
    locale = {"LC_ALL": "C", "PYTHONCOERCECLOCALE": "0", "PYTHONUTF8": "0", "PYTHONIOENCODING": "cp1252"}
    done = playgate("run", path, "--json", "--out", tmp_path, env=os.environ | locale, errors="replace")
    assert (done.returncode, done.results[0]["scenario"]) == (1, "Zoë 日本")


def test_the_build_is_read_from_a_message_or_an_address_and_none_fails(dial, odd_agent):
    scenario = {"greeting": "required", "timeout": "200ms", "limits": {"unanswered": 1}}
    for source in ({"message": "hello.build"}, {"url": f"https://{odd_agent[0]}/build", "path": "git.sha"}):
        result = dial("pcm", scenario, build="abc123", build_from=source)
        assert (result.verdict, result.build.agent) == ("pass", "abc123")
    assert kinds(dial("pcm", scenario, build="abc123"), "fail") == {"stale_build"}


def test_one_huge_message_meets_the_ceiling(dial):
    assert kinds(dial("huge"), "fail") == {"overload"}


def test_an_agent_that_stops_reading_meets_the_ceiling(dial, monkeypatch):
    monkeypatch.setattr(ceilings, "UNREAD_MS", 300)
    result = dial("deaf", {"greeting": "required", "timeout": "30s"}, rate=384_000)
    assert (kinds(result, "fail"), "read nothing" in result.summary) == ({"overload"}, True)


def start(*arguments, **options):
    """The command, once its call is under way and the agent is being heard."""
    process = subprocess.Popen(
        command("run", *arguments, "--json"),
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        **options,
    )
    for text in process.stderr:
        if "  agent   " in text:
            return process
    raise AssertionError("the agent was never heard")


def descendants(pid):
    children = [
        int(c)
        for task in Path(f"/proc/{pid}/task").iterdir()
        for c in (task / "children").read_text().split()
    ]
    return [found for child in children for found in (child, *descendants(child))]


def gone(pid):
    for _ in range(100):
        try:
            if Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0] == "Z":
                return True
        except OSError:
            return True
        time.sleep(0.1)
    return False


@pytest.mark.parametrize(
    ("number", "more"),
    [
        (signal.SIGINT, ()),
        (signal.SIGTERM, ("--takes", 3, "--parallel", 2)),
        (signal.SIGKILL, ("--takes", 2, "--parallel", 2)),
        (signal.SIGKILL, ()),
    ],
    ids=["ctrl-c", "term in parallel", "kill in parallel", "kill"],
)
def test_a_signal_in_mid_call_keeps_the_run_and_leaves_no_process(tmp_path, number, more):
    with start("--protocol", "twilio", "--out", tmp_path, *more) as process:
        time.sleep(2)
        children = descendants(process.pid) if sys.platform == "linux" else []
        process.send_signal(number)
        process.communicate(timeout=30)
    assert process.returncode == (-signal.SIGKILL if number == signal.SIGKILL else 3)
    assert all(map(gone, children))
    done = playgate("report", *sorted(tmp_path.iterdir()), "--json", cwd=tmp_path)
    assert (done.returncode, {result["verdict"] for result in done.results}) == (3, {"inconclusive"})
    longest = max(done.results, key=lambda result: result["duration_ms"])
    heard, rate = soundfile.read(Path(longest["run_dir"]) / "heard.wav")
    assert len(heard) > rate
    assert heard[:, 0].max() > 0.1


def room_for(size):
    return lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (size, size))


def test_a_disk_that_is_full_from_the_start_exits_2_and_leaves_no_run(served, tmp_path):
    done = playgate("run", "--agent", f"ws://{served}/pcm", "--out", tmp_path, preexec_fn=room_for(50_000))
    assert (done.returncode, "cannot save a run" in done.stderr, list(tmp_path.iterdir())) == (2, True, [])


def test_a_disk_that_fills_up_in_mid_call_makes_it_inconclusive(served, tmp_path):
    url = f"ws://{served}/realtime?greeting=true&pace=2"
    done = playgate("run", "--agent", url, "--json", "--out", tmp_path, preexec_fn=room_for(200_000))
    assert (done.returncode, "could not write" in done.stderr) == (3, True)
    (result,) = playgate("report", done.results[0]["run_dir"], "--json").results
    assert (result["verdict"], result["duration_ms"] >= 1000) == ("inconclusive", True)


def test_freezing_the_gate_in_mid_reply_does_not_fail_a_healthy_agent(served, tmp_path):
    path = write_scenario(
        tmp_path, agent={"url": f"ws://{served}/pcm?pace=1"}, greeting="none", lines=lines(1)
    )
    with start(path, "--out", tmp_path) as process:
        time.sleep(0.5)
        process.send_signal(signal.SIGSTOP)
        time.sleep(1.5)
        process.send_signal(signal.SIGCONT)
        result = json.loads(process.communicate(timeout=60)[0])
    assert (result["verdict"] in ("pass", "inconclusive"), kinds(result, "fail")) == (True, set())
    assert max(f["duration_ms"] for f in result["findings"] if f["kind"] == "rig_stall") >= 1450


def test_a_second_gate_waits_for_the_account_and_a_killed_one_frees_it(served, tmp_path):
    path = write_scenario(
        tmp_path, "second", greeting="required", timeout="200ms", agent={"url": f"ws://{served}/pcm"}
    )
    with (
        start("--agent", f"ws://{served}/twilio?greeting=true", "--out", tmp_path) as first,
        subprocess.Popen(
            command("run", path, "--out", tmp_path), stderr=subprocess.PIPE, text=True
        ) as second,
    ):
        assert f"waiting for process {first.pid} (demo)" in second.stderr.readline()
        assert not list(tmp_path.glob("*-second-*"))
        first.kill()
        assert "second: calling" in second.communicate(timeout=30)[1]


def test_takes_give_a_pass_rate_and_shards_divide_the_calls(served, tmp_path):
    scenario = {"greeting": "required", "timeout": "100ms", "agent": {"url": f"ws://{served}/pcm"}}
    path = write_scenario(tmp_path, **scenario)
    done = playgate("run", path, "--takes", 5, "--shard", "2/2", "--json", "--out", tmp_path)
    assert [(result["take"], result["seed"]) for result in done.results] == [(2, 1), (4, 3)]
    assert "0 of 2 takes passed, pass rate 0% (95% interval 0% to 66%)" in done.stderr
    shards = [plan_calls([path], Overrides(profiles=("3g", "4g")), 2, (index, 3)) for index in (1, 2, 3)]
    calls = sorted((plan.settings.profile, plan.settings.take) for shard in shards for plan in shard)
    assert calls == [("3g", 1), ("3g", 2), ("4g", 1), ("4g", 2)]


@pytest.mark.parametrize(("tolerance", "failed"), [("200ms", {"latency"}), ("60%", set())])
def test_a_baseline_fails_a_slower_build(tmp_path, tolerance, failed):
    def scenario(think):
        return {
            "agent": {"reference": {"greeting": False, "think": think}},
            "greeting": "none",
            "lines": lines(1),
        }

    before = virtual_call(tmp_path, scenario("100ms")).run.dir

    def prepare(plan):
        return BaselineRuns(before.parent, tolerance).apply(plan)

    assert kinds(virtual_call(tmp_path, scenario("500ms"), prepare=prepare).result, "fail") == failed


def test_the_plugin_fails_a_test_with_the_summary_only_where_it_is_asked_for(served, tmp_path):
    agent = {"url": f"ws://{served}/pcm"}
    write_scenario(tmp_path, "mute", greeting="required", timeout="200ms", agent=agent)
    write_scenario(
        tmp_path, "allowed", greeting="required", timeout="200ms", agent=agent, limits={"unanswered": 1}
    )
    (tmp_path / "test_voice.py").write_text(
        "def test_mute(playgate):\n    playgate('mute.yaml')\n"
        "def test_allowed(playgate):\n    assert playgate.run('allowed.yaml', seed=3).seed == 3\n"
    )

    def run_pytest(*arguments):
        environment = {key: value for key, value in os.environ.items() if not key.startswith("PYTEST")}
        words = [sys.executable, "-m", "pytest", "-q", *arguments]
        return subprocess.run(
            words, cwd=tmp_path, capture_output=True, text=True, timeout=100, env=environment
        ).stdout

    assert "fixture 'playgate' not found" in run_pytest()
    (tmp_path / "conftest.py").write_text("pytest_plugins = ['gate.pytest_plugin']\n")
    output = run_pytest("-n", "2")
    assert "1 failed, 1 passed" in output
    assert "FAIL  No greeting was heard within 200 ms" in output
