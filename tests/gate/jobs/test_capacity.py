"""The search for an agent's capacity, and whose limit it met."""

import asyncio
import json
import shutil
import threading
from types import SimpleNamespace

import msgspec
import pytest
import soundfile
from aiohttp import web

import gate
from gate.jobs.capacity import Timetable, judge_step, most_calls, search
from gate.model.capacity import Step
from tests.harness import LINES, ROOT, playgate, write_scenario


def agent_that_holds(most, limited_by="agent"):
    tried = []

    def try_step(calls):
        tried.append(calls)
        return Step.of(calls, [], 0.0, limited_by if calls > most else None, "it broke")

    return try_step, tried


@pytest.mark.parametrize("most", [1, 2, 7, 16, 40])
def test_the_search_finds_the_limit_within_the_calls_that_it_announced(most):
    placed = []
    for holds in range(most + 1):
        try_step, tried = agent_that_holds(holds)
        found = search(most, None, try_step)
        assert (found.holds, found.limited_by) == (holds, "max" if holds == most else "agent")
        placed.append(sum(tried))
    assert max(placed) == most_calls(most, None)


def test_a_step_that_our_machine_spoiled_is_placed_once_more_and_is_never_the_agents_limit():
    try_step, tried = agent_that_holds(4, "rig")
    found = search(8, None, try_step)
    assert (found.holds, found.limited_by, tried) == (4, "rig", [1, 2, 4, 8, 8, 6, 5])
    assert "at least 4 calls" in found.summary


def test_machines_that_share_a_search_all_take_the_same_steps():
    for index in (1, 2, 3):
        try_step, tried = agent_that_holds(12)
        assert search(40, Timetable(index, 3, 0.0, 60.0), try_step).holds == 12
        assert tried == [3, 6, 12, 24]
    assert sum(most_calls(40, Timetable(index, 3, 0.0, 60.0)) for index in (1, 2, 3)) == 3 + 6 + 12 + 24 + 40


@pytest.mark.parametrize(
    ("verdicts", "cpu_percent", "local", "limited_by"),
    [
        (["pass", "pass"], 99, True, None),
        (["pass", "fail"], 50, True, "agent"),
        (["pass", "fail"], 99, False, "agent"),
        (["pass", "fail"], 99, True, "rig"),
        (["pass", "spoiled"], 50, False, "rig"),
        (["fail", "spoiled"], 50, False, "agent"),
        (["pass", "inconclusive"], 50, False, "agent"),  # it refused a call
    ],
)
def test_whose_limit_a_step_met(verdicts, cpu_percent, local, limited_by):
    saved = gate.load(ROOT / "recordings" / "format-1")
    results = [
        msgspec.structs.replace(saved, verdict=v.replace("spoiled", "inconclusive"), spoiled=v == "spoiled")
        for v in verdicts
    ]
    assert judge_step(2, results, cpu_percent, local_agent=local).limited_by == limited_by


def test_a_call_that_this_machine_cut_off_is_not_the_agents_limit(tmp_path):
    shutil.copytree(ROOT / "recordings" / "format-1", run := tmp_path / "run")
    timeline = (run / "timeline.jsonl").read_bytes()
    (run / "timeline.jsonl").write_bytes(timeline[: len(timeline) // 2])  # as on a full disk
    step = judge_step(1, [gate.load(run)], 50, local_agent=False)
    assert (step.limited_by, "full disk" in step.why) == ("rig", True)


@pytest.fixture
def two_line_agent():
    """Greets two callers at a time. A third gets a greeting with a stall in its loudest word."""
    voice, rate = soundfile.read(LINES / "01.flac", dtype="int16")
    voice, state = voice[: rate * 3 // 4], SimpleNamespace(callers=0, port=None)
    loudest = int(abs(voice).argmax())

    async def greet(request):
        socket = web.WebSocketResponse()
        await socket.prepare(request)
        state.callers += 1
        await socket.send_bytes(voice[:loudest].tobytes())
        await asyncio.sleep(loudest / rate + 0.6 if state.callers > 2 else 0)
        await socket.send_bytes(voice[loudest:].tobytes() + bytes(rate // 2))
        await asyncio.sleep(1.0)
        state.callers -= 1
        await socket.close()
        return socket

    app, loop = web.Application(), asyncio.new_event_loop()
    app.router.add_get("/", greet)
    loop.run_until_complete((runner := web.AppRunner(app)).setup())
    loop.run_until_complete(web.TCPSite(runner, "127.0.0.1", 0).start())
    (thread := threading.Thread(target=loop.run_forever)).start()
    yield {"url": f"ws://127.0.0.1:{runner.addresses[0][1]}/", "protocol": "pcm", "rate": rate}
    loop.call_soon_threadsafe(loop.stop)
    thread.join()
    loop.run_until_complete(runner.cleanup())
    loop.close()


@pytest.mark.live
def test_capacity_finds_where_the_voice_breaks_up(tmp_path, two_line_agent):
    limits = {"clipped_end": 9, "dropout": 9}
    scenario = write_scenario(
        tmp_path, agent=two_line_agent, greeting="required", player="fixed:100ms", limits=limits
    )
    for _ in range(3):
        done = playgate("capacity", scenario, "--max", 3, "--out", tmp_path / "runs", "--json")
        if (found := done.results[-1])["limited_by"] != "rig":
            break
    assert (found["holds"], found["limited_by"], done.returncode) == (2, "agent", 0), done.stderr
    assert "at most 6 calls" in done.stderr.splitlines()[0]
    assert found["steps"][-1]["margin_ms"] < -300
    assert json.loads((tmp_path / "runs" / "capacity.json").read_text()) == found
    assert "<polyline" in (tmp_path / "runs" / "capacity.html").read_text()
