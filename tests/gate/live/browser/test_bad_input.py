"""What can be wrong with a scenario's `client`, and with the way a call to it ends."""

import os
import re
import signal
import socket
import subprocess
import time
from pathlib import Path

import pytest

from gate.config import chromium
from gate.config import page as planning
from gate.config.overrides import Overrides
from gate.config.plan import make_plans
from gate.judge.verdict import Judgement
from gate.model.errors import InputError
from gate.store.run import open_run
from tests.harness import command, line, write_scenario

PAGE = "http://127.0.0.1:5173/"
TAPPED_SPEECH = re.compile(rb'"tapped".*"speech".*\n')


def plan(folder, client=(), overrides=(), **keys):
    path = write_scenario(folder, client={"page": PAGE, **dict(client)}, lines=[line(1)], **keys)
    return make_plans(path, Overrides(**dict(overrides)))[0]


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ({"client": {"page": "localhost:5173"}}, "http:// or https://"),
        ({"client": {"page": "file:///etc/hosts"}}, "http:// or https://"),
        ({"client": {"start": [{"click": "a", "wait": "b"}]}}, "exactly one of"),
        ({"client": {"start": [{"fill": "a"}]}}, "give both"),
        ({"client": {"start": [{"wait": "500"}]}}, "not a duration"),
        ({"client": {"build": "4f2a9c"}}, "in `stamp`"),
        ({"agent": {"url": "ws://127.0.0.1/"}}, "the page dials"),
        ({"agent": {"reference": {"pace": 1}}}, "`page: /`"),
        ({"player": "content"}, "the page is the player"),
        ({"overrides": {"player": "content"}}, "--player does not go"),
        ({"echo": True}, "echo canceller"),
    ],
)
def test_a_bad_client_gets_one_message(tmp_path, keys, words):
    with pytest.raises(InputError, match=words):
        plan(tmp_path, **keys)


def test_a_missing_extra_or_browser_is_named(tmp_path, monkeypatch):
    monkeypatch.setattr(chromium, "find_spec", lambda _: None)
    with pytest.raises(InputError, match=r"playgate\[browser\]"):
        plan(tmp_path)
    monkeypatch.setattr(chromium, "find_spec", lambda _: True)
    monkeypatch.setattr(chromium, "_playwrights_own", lambda: None)
    monkeypatch.setattr(chromium.shutil, "which", lambda _: None)
    monkeypatch.delenv(chromium.SETTING, raising=False)
    with pytest.raises(InputError, match="no Chromium was found"):
        plan(tmp_path)
    with pytest.raises(InputError, match="not a program"):
        plan(tmp_path, {"chromium": "nowhere"})


def test_the_pages_address_is_saved_without_its_secrets(tmp_path, monkeypatch):
    monkeypatch.setattr(planning, "find_chromium", lambda *_: "unused")
    made = plan(tmp_path, {"page": f"{PAGE}?key=first-secret#token=second-secret"})
    assert made.settings.agent == made.settings.page.address == f"{PAGE}?key=***"
    assert made.secrets.blank("first-secret second-secret") == "*** ***"
    assert made.settings.protocol == "sound"


@pytest.mark.browser
@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ({"client": {"start": "#nothing"}, "timeout": "1s"}, "click '#nothing': nothing on the page matched"),
        ({"client": {"start": "##"}}, "could not click '##'"),
        ({"client": {"stamp": "##"}}, "`client.stamp` is not a selector"),
        ({"lines": [line(1)], "timeout": "2s"}, "asked for no microphone"),
    ],
)
def test_a_page_that_cannot_be_started_is_inconclusive(gate, site, keys, words):
    result = gate(site.page("fetched"), **keys).result
    assert result.verdict == "inconclusive" and words in result.summary


@pytest.mark.browser
def test_a_page_or_an_agent_that_is_down_is_named(gate, site):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{closed.getsockname()[1]}"
        assert "CONNECTION_REFUSED" in gate(f"http://{address}/").result.summary
        assert "was refused" in gate(site.page("ours", agent=f"ws://{address}")).result.summary


def processes():
    """The parent of each living process."""
    rows = subprocess.run(
        ["ps", "-eo", "pid=,ppid=,stat="], capture_output=True, text=True, check=True
    ).stdout
    return {
        int(pid): int(parent) for pid, parent, state in map(str.split, rows.splitlines()) if state[0] != "Z"
    }


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.1)


@pytest.mark.browser
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_no_browser_outlives_the_gate(scenario, site, tmp_path, number):
    arguments = command("run", scenario(site.page("ours", clips="1,2,4")), "--out", tmp_path / "runs")
    with subprocess.Popen(arguments, stderr=subprocess.PIPE, text=True, start_new_session=True) as process:
        wait_until(
            lambda: any(map(TAPPED_SPEECH.search, map(Path.read_bytes, tmp_path.glob("runs/*/*.jsonl"))))
        )
        parents, family = processes(), {process.pid}
        while children := {pid for pid, parent in parents.items() if parent in family} - family:
            family |= children
        # A terminal sends Ctrl-C to the whole group.
        (os.killpg if number == signal.SIGINT else os.kill)(process.pid, number)
        _, errors = process.communicate(timeout=60)
    assert len(family) > 4 and "Traceback" not in errors
    assert process.returncode == (-number if number == signal.SIGKILL else 3)
    wait_until(lambda: not family & processes().keys())
    judgement = Judgement(open_run(next((tmp_path / "runs").iterdir())))
    assert judgement.result.verdict == "inconclusive" and judgement.call.page.pieces
    judgement.run.close()
