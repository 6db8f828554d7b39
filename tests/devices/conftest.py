import contextlib
import sys
import tempfile
from pathlib import Path

import pytest

from gate.report.files import write_recording, write_result
from player import sound_card
from tests.devices import fake_portaudio, pulse
from tests.harness import line, virtual_call


@pytest.fixture
def portaudio(monkeypatch):
    """A fake one, on the virtual clock."""
    library = fake_portaudio.PortAudio()
    monkeypatch.setitem(sys.modules, "sounddevice", library)
    monkeypatch.setattr(sound_card, "time", library)
    monkeypatch.setattr("gate.jobs.listen.time", library)
    return library


@pytest.fixture
def server():
    # Not under tmp_path, which can be longer than a Unix socket's name may be.
    with tempfile.TemporaryDirectory() as folder, pulse.pulseaudio(Path(folder)) as process:
        yield process


@pytest.fixture
def witness(server):
    with pulse.cores_awake(), pulse.recording(server) as recorder:
        yield recorder


@pytest.fixture(scope="session")
def stutter():
    """A scenario of one line, whose reply breaks off four times."""
    agent = {"reference": {"fault": "holes", "greeting": False}}
    return {"agent": agent, "player": "immediate", "greeting": "none", "lines": [line(1, say="My brakes")]}


@pytest.fixture(scope="session")
def saved_run(tmp_path_factory, stutter):
    judgement = virtual_call(tmp_path_factory.mktemp("saved"), stutter)
    with contextlib.closing(judgement.run):
        write_result(judgement)
        write_recording(judgement)
    (judgement.run.dir / "report.html").touch()
    return judgement.run.dir
