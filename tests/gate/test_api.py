"""The Python functions and the pytest fixture, on the virtual clock."""

import asyncio
import contextlib
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

import gate
from gate.pytest_plugin import Gate
from tests.harness import lines, talk, write_scenario


@pytest.fixture
def project(tmp_path, monkeypatch):
    """A working folder, with a scenario and a profile in `voice/`."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("gate.jobs.place.reference_agent", lambda plan: contextlib.nullcontext(""))
    monkeypatch.setattr(
        "gate.jobs.place._call", lambda plan, url, writer, *_: asyncio.to_thread(talk, plan, writer)
    )
    (folder := Path("voice")).mkdir()
    write_scenario(folder, "call", greeting="none", agent={"reference": {"greeting": False}}, lines=lines(1))
    (folder / "net.yaml").write_text("format: 1\nboth: delay 5ms\n")
    return tmp_path


def test_a_profile_may_be_a_path_and_a_seed_any_whole_number(project):
    result = gate.run("voice/call.yaml", profile=Path("voice/net.yaml"), seed="3")
    assert (result.profile, result.seed) == ("net", 3)
    assert gate.replay(result.run_dir, profile=Path("voice/net.yaml"), seed=np.int64(4)).seed == 4


@pytest.mark.parametrize(
    "given",
    [{"profile": ["4g", "3g"]}, {"seed": "x"}, {"seed": 1.5}, {"seed": 10**30}, {"build": 7}, {"out": None}],
    ids=lambda given: str(given)[:20],
)
def test_an_argument_of_the_wrong_type_is_named(project, given):
    with pytest.raises(gate.InputError, match=f"`{next(iter(given))}` must be"):
        gate.run("voice/call.yaml", **given)


def test_the_fixture_finds_files_beside_the_test_and_its_own_last_run(project):
    def fixture():
        config = SimpleNamespace(rootpath=project, getoption=lambda _: "art", stash=pytest.Stash())
        node = SimpleNamespace(user_properties=[])
        return Gate(SimpleNamespace(config=config, node=node, path=project / "voice" / "test_voice.py"))

    placed = (playgate := fixture()).run("call.yaml", profile="uk + net.yaml")
    assert placed.profile == "uk+net"
    assert fixture().replay("last", profile="net.yaml").replay_of == Path(placed.run_dir).name
    assert playgate.replay("last").replay_of == Path(placed.run_dir).name  # though a newer run is there now
