"""Many calls from one command: retakes, labels, shards and folders of scenarios. Calls use the virtual clock."""

import asyncio
import contextlib
import json
import os
from concurrent.futures import ThreadPoolExecutor
from multiprocessing.connection import Connection
from pathlib import Path
from threading import Thread

import pytest
from click.testing import CliRunner
from msgspec.structs import replace

import gate
from gate.cli import main
from gate.config.overrides import Overrides
from gate.jobs.batch import plan_calls
from gate.model.batch import final_takes, missing_calls
from gate.model.records import Ended
from gate.store.search import find_runs
from tests.harness import line, talk, write_scenario

CALL = {"greeting": "required", "agent": {"reference": {"pace": 1}}, "player": "immediate"}
FATES = {
    "pass": talk,
    "spoiled": lambda plan, writer: talk(plan, writer, freeze=(1500, 2500)),
    "unreachable": lambda plan, writer: writer.write(Ended(0.0, "unreachable", "nobody answered")),
}


@pytest.fixture
def fates(tmp_path, monkeypatch):
    """What befalls each call that is placed, in order."""
    monkeypatch.chdir(tmp_path)
    fates = []
    for module in ("place", "call_pool"):
        monkeypatch.setattr(f"gate.jobs.{module}.reference_agent", lambda plan: contextlib.nullcontext(""))
    monkeypatch.setattr(
        "gate.jobs.place._call",
        lambda plan, url, writer, *_: asyncio.to_thread(FATES[fates.pop(0)], plan, writer),
    )
    monkeypatch.setattr("gate.jobs.place.write_outputs", lambda judgement: None)
    monkeypatch.setattr("gate.jobs.workers.pool", lambda *_: ThreadPoolExecutor(1))
    monkeypatch.setattr("gate.jobs.workers.process", in_a_thread)
    write_scenario(tmp_path, "call", **CALL)
    return fates


def in_a_thread(work, pipe, *arguments):
    (thread := Thread(target=work, args=(Connection(os.dup(pipe.fileno())), *arguments))).start()
    return thread


def run(*arguments):
    done = CliRunner().invoke(main, ["run", "call.yaml", "--json", *arguments], catch_exceptions=False)
    return done.exit_code, [json.loads(text) for text in done.stdout.splitlines()]


@pytest.mark.parametrize("parallel", ["1", "2"])
def test_a_spoiled_take_is_kept_and_placed_again_and_decides_nothing(fates, parallel):
    fates += ["pass", "spoiled", "pass"]
    code, results = run(*f"--takes 2 --retakes 2 --parallel {parallel} --label v2 --junit j.xml".split())
    (spoiled,), again = [result for result in results if result["spoiled"]], results[-1]
    assert (code, len(results), spoiled["verdict"]) == (0, 3, "inconclusive")
    assert (again["retake_of"], again["seed"], again["label"]) == (Path(spoiled["run_dir"]).name, 1, "v2")
    assert 'tests="2" failures="0" errors="0"' in Path("j.xml").read_text()
    saved = [gate.load(folder) for folder in find_runs(Path("recordings"))]
    assert (len(saved), [result.verdict for result in final_takes(saved)]) == (3, ["pass", "pass"])


@pytest.mark.parametrize("story", [["unreachable"], ["spoiled", "spoiled"]], ids="-".join)
def test_retakes_are_limited_and_only_for_our_own_machine(fates, story):
    fates += story
    code, results = run("--retakes", "1")
    assert (code, len(results)) == (3, len(story))


def test_the_function_returns_the_last_take(fates):
    fates += ["spoiled", "pass"]
    result = gate.run("call.yaml", retakes=1, label="v3")
    assert (result.verdict, result.label) == ("pass", "v3")


def test_missing_shards_and_calls_are_named(fates):
    fates += ["unreachable"]
    result = gate.run("call.yaml")

    def shards(takes, count, *indexes):
        plans = [p for i in indexes for p in plan_calls([Path("call.yaml")], Overrides(), takes, (i, count))]
        return [replace(result, shard=plan.settings.shard) for plan in plans]

    assert missing_calls(shards(3, 2, 1)) == ["shard 2 of 2 is missing, with 1 call"]
    assert missing_calls(shards(3, 2, 1, 2)[1:]) == ["shard 1 of 2 has only 1 of its 2 calls"]
    assert missing_calls([result, *shards(3, 2, 1, 2), *shards(2, 5, 1, 2)]) == []


def test_scenarios_of_one_name_are_told_apart_and_hidden_files_skipped(tmp_path):
    for folder in ("a", "b/c", "d"):
        (tmp_path / folder).mkdir(parents=True)
    paths = [write_scenario(tmp_path / folder, "call", lines=[line(1)]) for folder in ("a", "b/c")]
    for stem in ("x", "y"):
        write_scenario(tmp_path / "d", stem, name="twin", lines=[line(1)])
    (tmp_path / "d" / "._x.yaml").write_bytes(b"\0\5\26\7")
    names = [plan.settings.scenario for plan in plan_calls([*paths, tmp_path / "d"], Overrides())]
    assert names == ["a/call", "b/c/call", "x.yaml", "y.yaml"]
    assert {plan.settings.scenario for plan in plan_calls([paths[0]] * 2, Overrides())} == {"call"}
