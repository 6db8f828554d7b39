"""Whole calls for tests: on the virtual clock against an agent with no socket, or live through the command."""

import contextlib
import json
import subprocess
import sys
from pathlib import Path

import yaml

import gate
from gate.config.overrides import Overrides
from gate.config.plan import make_plans
from gate.events import Closed
from gate.jobs.place import start_run
from gate.judge.verdict import Judgement
from gate.live.session import Session
from gate.model.records import Ended, Stall
from gate.store.run import open_run
from pipeline import open_line

ROOT = Path(gate.__file__).parent.parent
LINES = ROOT / "gate" / "demo" / "lines"
EXAMPLE_LINES = ROOT / "examples" / "lines"
STEP_MS = 10.0
LONGEST_MS = 3 * 3_600_000


def line(number, **keys):
    """One of the demo's eight lines. The reference agent answers lines 2, 4, 6 and 7 with a tool."""
    return {"audio": str(LINES / f"{number:02}.flac"), **keys}


def lines(count):
    return [line(number) for number in range(1, count + 1)]


def write_scenario(folder, stem="scenario", **keys):
    path = Path(folder) / f"{stem}.yaml"
    path.write_text(yaml.safe_dump(keys), "utf-8")
    return path


def virtual_call(
    folder, scenario, agent=None, *, freeze=None, stop_ms=None, prepare=None, agent_url=None, **overrides
):
    """Place a call through the real session, save it, and return its Judgement.

    The agent has `receive(now_ms, message)`, `poll(now_ms)` and `hung_up`; by default it is the reference
    agent, with the options under `agent.reference`. `freeze` is a start and an end between which the gate
    does not run, and `stop_ms` the moment of a Ctrl-C. `prepare` may change the plan.
    """
    (plan,) = make_plans(write_scenario(folder, **scenario), Overrides(agent_url, **overrides))
    plan = prepare(plan) if prepare else plan
    writer = start_run(plan, Path(folder) / "runs")
    with contextlib.closing(writer):
        talk(plan, writer, agent, freeze, stop_ms)
    return Judgement(open_run(writer.dir))


def talk(plan, writer, agent=None, freeze=None, stop_ms=None):
    """What the live shell does, on the virtual clock."""
    agent = agent or open_line(plan.settings.protocol, plan.scenario.agent.reference, 0.0)
    session = Session(plan, plan.protocol(), writer)
    session.open(0.0, getattr(agent, "stamp", None))
    now_ms, unread = 0.0, []
    while not session.over and now_ms != stop_ms:
        assert now_ms < LONGEST_MS, "the call never ended"
        now_ms += STEP_MS
        unread += agent.poll(now_ms)
        if freeze and freeze[0] < now_ms < freeze[1]:
            continue
        if freeze and now_ms == freeze[1]:
            session.record(Stall(freeze[0], freeze[1] - freeze[0]))
        for message in unread:
            session.receive(now_ms, message)
        unread = []
        if agent.hung_up:
            session.announce(now_ms, Closed(getattr(agent, "close_code", 1000)))
        for message in session.advance(now_ms):
            agent.receive(now_ms, message)
    end = Ended(session.call.end_ms) if session.over else Ended(now_ms, "interrupted", "stopped by the test")
    for message in session.hang_up(end):
        agent.receive(now_ms, message)


def kinds(result, severity=None):
    """The kinds of finding in a Result, or in its JSON."""
    findings = (result if isinstance(result, dict) else json.loads(result.to_json()))["findings"]
    return {finding["kind"] for finding in findings if severity in (None, finding["severity"])}


def command(*arguments):
    return [sys.executable, "-P", "-m", "gate", *map(str, arguments)]


def playgate(*arguments, timeout=150, inside=(), **options):
    """Run the command as a user would. `.results` holds what `--json` printed. `inside` goes before it."""
    words = [*inside, *command(*arguments)]
    done = subprocess.run(words, capture_output=True, text=True, timeout=timeout, **options)
    assert "Traceback" not in done.stderr, done.stderr
    done.results = [json.loads(text) for text in done.stdout.splitlines()] if "--json" in arguments else []
    return done


def place(*arguments, **options):
    """`playgate run`, placing a call again, twice at most, where the gate says that this machine stalled.

    `.results` holds the last take of each call, as it was printed.
    """
    done = playgate("run", *arguments, "--retakes", 2, "--json", **options)
    replaced = {result["retake_of"] for result in done.results}
    done.results = [result for result in done.results if Path(result["run_dir"]).name not in replaced]
    return done
